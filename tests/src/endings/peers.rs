//! Each ending of one of Bob's devices, against each kind of peer.

use restante::{Chat, Route};
use restante_protocol::{
    api::{
        Call,
        conversation::AnnounceKeys,
        federation::Forward,
        mailbox::{CloseMailboxes, DrainMailboxes},
        post::{PostAnonymous, PostIdentified, PostSealed},
    },
    capability::SendAddress,
    limits::MINUTE,
};

use super::relays::{OUTAGE, Relays, group_of, has_read, refusal};
use crate::support::{
    Person,
    queues::{first_page, inbox},
    trace::requests,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Revocation { announced: bool },
    Recovery { announced: bool },
    Reset,
    Suspension,
    DeletionByOwner,
    DeletionByManager,
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revoked_device_is_sent_nothing() {
    check(Ending::Revocation { announced: true }).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revoked_device_is_sent_nothing_though_only_the_log_tells() {
    check(Ending::Revocation { announced: false }).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_lost_to_a_recovery_is_sent_nothing() {
    check(Ending::Recovery { announced: true }).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_lost_to_a_recovery_is_sent_nothing_though_only_the_log_tells() {
    check(Ending::Recovery { announced: false }).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_lost_to_a_reset_is_sent_nothing() {
    check(Ending::Reset).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_suspended_account_is_sent_nothing() {
    check(Ending::Suspension).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_account_that_its_owner_deleted_is_sent_nothing() {
    check(Ending::DeletionByOwner).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_account_that_a_manager_deleted_is_sent_nothing() {
    check(Ending::DeletionByManager).await;
}

async fn check(ending: Ending) {
    Box::pin(async {
        let scene = Scene::new(ending).await;
        let [away, connected, far, forwarding] = &scene.peers;
        let connections = [connected, far].map(|peer| peer.person.connect());
        for connection in &connections {
            connection.ready().await.unwrap();
        }

        let survivor = scene.end().await;
        scene.assert_left_out(away).await;
        scene.relays.advance(5 * MINUTE);
        scene.relays.sites[1].stack.clear_trace();
        for peer in [connected, far, forwarding] {
            scene.assert_left_out(peer).await;
        }
        assert!(!requests::<Forward>(&scene.relays.sites[1].stack).is_empty());

        if let Some(survivor) = &survivor {
            scene.wait_until_read(survivor, "after").await;
        }
    })
    .await;
}

struct Scene {
    relays: Relays,
    ending: Ending,
    bob: Person,
    /// The device that ends, and its mailboxes.
    ended: Person,
    mailboxes: Vec<SendAddress>,
    peers: [Peer; 4],
}

/// Each has a group of their own with Bob, so that none learns of the ending from another.
struct Peer {
    person: Person,
    group: Chat,
}

impl Scene {
    async fn new(ending: Ending) -> Self {
        let relays = Relays::start::<2>().await;
        let bob = relays.user("bob").await;
        let mut people = Vec::new();
        for (site, name) in [(0, "away"), (0, "connected"), (1, "far"), (1, "forwarding")] {
            let person = relays.user_with(site, name, |registration| registration).await;
            let person = person.reopen(|options| options.via_home_relay = name == "forwarding");
            person.befriend(&bob).await;
            people.push(person);
        }
        let ended = match ending {
            // The owner's deletion erases the store, so what lives on is a second device.
            Ending::Revocation { .. } | Ending::DeletionByOwner => relays.second_device(&bob).await,
            _ => bob.clone(),
        };
        let everyone: Vec<_> = people.iter().chain([&bob, &ended]).collect();
        relays.settle(&everyone).await;

        let mut peers = Vec::new();
        for (person, founds) in people.iter().zip([false, true, true, false]) {
            let (founder, guest) = if founds { (person, &bob) } else { (&bob, person) };
            peers.push(Peer { person: person.clone(), group: group_of(founder, &[guest]).await });
        }
        let peers = peers.try_into().unwrap_or_else(|_| panic!("there are four peers"));

        relays.stack.clear_trace();
        ended.sync().await.unwrap();
        let probes = requests::<DrainMailboxes>(&relays.stack).remove(0).mailboxes;
        let mailboxes = probes.iter().map(|probe| probe.drain_key.send_address()).collect();
        let scene = Self { relays, ending, bob, ended, mailboxes, peers };

        for Peer { person, group } in &scene.peers {
            scene.relays.stack.clear_trace();
            assert_eq!(person.say(&scene.bob, "before").await.route, Route::Anonymous);
            assert!(scene.was_posted_to());
            person.say_in(group, "before").await;
        }
        scene.wait_until_read(&scene.ended, "before").await;
        // Takes in the receipts, so that no peer has anything left to post.
        scene.wait_until_read(&scene.bob, "before").await;
        scene
    }

    /// Returns the device that should get Bob's mail from now on.
    async fn end(&self) -> Option<Person> {
        let Self { relays, bob, ended, .. } = self;
        let survivor = match self.ending {
            Ending::Revocation { announced } => {
                self.lose_announcements(!announced);
                let outcome = bob.revoke_device(ended.device()).await;
                assert_eq!(outcome.is_ok(), announced, "{outcome:?}");
                Some(bob.clone())
            }
            Ending::Recovery { announced } => {
                self.lose_announcements(!announced);
                let (recovered, outcome) = relays.recover(bob).await;
                assert_eq!(outcome.is_ok(), announced, "{outcome:?}");
                Some(recovered)
            }
            Ending::Reset => {
                relays.reset(bob).await;
                None
            }
            Ending::Suspension => {
                relays.suspend(bob, true).await;
                None
            }
            Ending::DeletionByOwner => {
                bob.delete_account().await.unwrap();
                None
            }
            Ending::DeletionByManager => {
                relays.manager().await.delete_account(bob.address()).await.unwrap();
                None
            }
        };
        self.lose_announcements(false);
        survivor
    }

    /// While they are lost, nobody is told of a new device list, and no mailbox closes.
    fn lose_announcements(&self, lost: bool) {
        let routes = [
            PostAnonymous::ROUTE,
            PostSealed::ROUTE,
            PostIdentified::ROUTE,
            AnnounceKeys::ROUTE,
            CloseMailboxes::ROUTE,
        ];
        for site in &self.relays.sites {
            site.stack.on_call(move |call| {
                (lost && routes.contains(&call.operation.as_str())).then_some(OUTAGE)
            });
        }
    }

    /// Has a peer write directly and to their group, and checks that neither is for the ended device.
    async fn assert_left_out(&self, Peer { person, group }: &Peer) {
        let (stack, ended, who) = (&self.relays.stack, &self.ended, person.address());
        let expected = match self.ending {
            Ending::Revocation { .. } | Ending::Recovery { .. } => None,
            Ending::Reset => Some("identity_changed"),
            Ending::Suspension => Some("recipient_suspended"),
            Ending::DeletionByOwner | Ending::DeletionByManager => Some("unknown_recipient"),
        };
        let waiting = first_page(stack, inbox(ended)).await;
        stack.clear_trace();
        assert_eq!(refusal(person, ended, "after").await.as_deref(), expected, "{who}");
        person.say_in(group, "after").await;
        for site in self.relays.sites.iter().rev() {
            site.stack.settle().await;
        }

        assert!(!self.was_posted_to(), "{who}");
        assert!(ended.sync().await.is_err());
        for chat in [&person.chat(), group] {
            assert!(!has_read(ended, chat, "after"), "{who}");
        }
        // A suspended member keeps the seat, and finds the group's mail after a resumption.
        if self.ending != Ending::Suspension {
            for entry in first_page(stack, inbox(ended)).await {
                assert!(waiting.iter().any(|earlier| earlier.id == entry.id), "{who}");
            }
        }
        if matches!(expected, Some("identity_changed" | "unknown_recipient")) {
            let Chat::Group(uri) = group else { panic!("not a group") };
            assert_eq!(person.group(uri).unwrap().members, std::slice::from_ref(who));
        }
    }

    /// Whether the trace has a post to a mailbox of the ended device.
    fn was_posted_to(&self) -> bool {
        let posts = requests::<PostAnonymous>(&self.relays.stack);
        posts.iter().any(|post| self.mailboxes.contains(&post.mailbox))
    }

    /// Waits until one of Bob's devices has `text` from every peer, directly and in their group.
    async fn wait_until_read(&self, reader: &Person, text: &str) {
        let peers = self.peers.iter().map(|peer| &peer.person);
        let people: Vec<_> = [reader].into_iter().chain(peers).collect();
        let has_both = |peer: &Peer| {
            has_read(reader, &peer.person.chat(), text) && has_read(reader, &peer.group, text)
        };
        let what = format!("Bob has read {text:?}");
        self.relays.sync_until(&what, &people, || self.peers.iter().all(has_both)).await;
    }
}
