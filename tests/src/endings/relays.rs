//! Relays on which an account can end in every way: they federate, take logins and list a manager.

use std::{
    convert::Infallible,
    future::ready,
    ops::Deref,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use restante::{
    Chat, Client, Clock, ContactInfo, Draft, Event, GroupOptions, Manager, ManagerKey, Options,
    Registration, State,
};
use restante_dev::Fault;
use serde_json::json;

use crate::{
    federation::site::{Site, sites_with},
    login::{
        MANAGER,
        issuer::{Issuer, Key},
    },
    support::{Person, World, eventually},
};

pub(super) const OUTAGE: Fault = Fault::Error { status: 503, code: "ServiceUnavailable" };

/// It stands for the first relay, unless a site is named. The clock is frozen.
pub(super) struct Relays {
    pub(super) sites: Vec<Site>,
    issuer: Issuer,
    key: Key,
    homes: AtomicUsize,
}

impl Relays {
    pub(super) async fn start<const N: usize>() -> Self {
        let key = Key::ec("first");
        let issuer = Issuer::start(&key).await;
        let parameters = [
            ("OidcIssuer", issuer.url.clone()),
            ("OidcAudience", "phone".to_owned()),
            ("OidcNameClaim", "sub".to_owned()),
            ("ManagerKeys", ManagerKey::of(&MANAGER).to_string()),
        ];
        let parameters = parameters.map(|(name, value)| (name.to_owned(), value));
        let sites = sites_with::<N>(|options| options.parameters.extend(parameters.clone())).await;
        Self { sites: sites.into(), issuer, key, homes: AtomicUsize::new(0) }
    }

    /// An empty home, which can reach every relay.
    pub(super) fn home(&self) -> Options {
        let number = self.homes.fetch_add(1, Ordering::SeqCst);
        let mut options = self.options(&format!("home-{number}"));
        options.relays = Some(self.sites[0].map.parse().unwrap());
        options
    }

    /// Registers with a login that is later than every other.
    pub(super) async fn user_with(
        &self,
        site: usize,
        name: &str,
        configure: impl FnOnce(Registration) -> Registration,
    ) -> Person {
        self.advance(Duration::from_secs(2));
        let now = self.stack.clock().now().secs();
        let token = self.key.sign(&json!({
            "iss": self.issuer.url, "aud": "phone", "sub": name,
            "iat": now, "auth_time": now, "exp": now + 3600,
        }));
        let login = move || ready(Ok::<_, Infallible>(token.clone()));
        let registration = Registration::with_login(self.sites[site].stack.http(), login);
        self.register(self.home(), configure(registration)).await
    }

    pub(super) async fn user(&self, name: &str) -> Person {
        self.user_with(0, name, |registration| registration).await
    }

    /// A new user who is on the anonymous route with `other`.
    pub(super) async fn friend_of(&self, other: &Person, name: &str) -> Person {
        let friend = self.user(name).await;
        friend.befriend(other).await;
        self.settle(&[&friend, other]).await;
        friend
    }

    pub(super) async fn reset(&self, lost: &Person) -> Person {
        let resetting = |mut registration: Registration| {
            registration.reset = true;
            registration
        };
        self.user_with(0, lost.address().name(), resetting).await
    }

    /// Links a device to `first`, and has it collect its welcome.
    pub(super) async fn second_device(&self, first: &Person) -> Person {
        let (options, name) = (self.home(), first.address().name());
        let (client, code) =
            Client::request_device(options.clone(), name, self.stack.http()).await.unwrap();
        first.approve_device(&code).await.unwrap();
        client.sync().await.unwrap();
        Person { client, options, phrase: first.phrase.clone() }
    }

    /// The new device, and whether its recovery ran to the end.
    pub(super) async fn recover(&self, lost: &Person) -> (Person, restante::Result<()>) {
        let (options, phrase, name) = (self.home(), lost.phrase.clone(), lost.address().name());
        let outcome =
            Client::recover(options.clone(), name, self.stack.http(), &phrase).await.map(drop);
        let client = Client::open(options.clone())
            .unwrap_or_else(|error| panic!("{error}, after a recovery that gave {outcome:?}"));
        (Person { client, options, phrase }, outcome)
    }

    pub(super) async fn manager(&self) -> Manager {
        Manager::with_clock(self.stack.http(), &MANAGER, self.stack.clock().clone()).await.unwrap()
    }

    pub(super) async fn suspend(&self, person: &Person, suspended: bool) {
        self.manager().await.suspend_account(person.address(), suspended).await.unwrap();
    }

    /// Has `people` sync, while time passes, until `check` holds.
    pub(super) async fn sync_until(
        &self,
        what: &str,
        people: &[&Person],
        check: impl Fn() -> bool,
    ) {
        eventually(what, async || {
            for site in &self.sites {
                site.stack.settle().await;
            }
            for person in people {
                person.sync().await.unwrap();
            }
            if check() {
                return Some(());
            }
            self.advance(Duration::from_secs(10));
            None
        })
        .await;
    }

    /// Has each write `text` to the other, and read it.
    pub(super) async fn exchange(&self, one: &Person, other: &Person, text: &str) {
        for (from, to) in [(one, other), (other, one)] {
            let text = format!("{text}, from {}", from.address());
            from.say(to, &text).await;
            let what = format!("{} has read {text:?}", to.address());
            self.sync_until(&what, &[to, from], || has_read(to, &from.chat(), &text)).await;
        }
    }
}

impl Deref for Relays {
    type Target = World;
    fn deref(&self) -> &World {
        &self.sites[0]
    }
}

/// A new group, on its founder's relay.
pub(super) async fn group_of(founder: &Person, guests: &[&Person]) -> Chat {
    let uri = founder.create_group(GroupOptions::new("Trip")).await.unwrap().uri;
    for guest in guests {
        founder.bring_in(&uri, guest).await;
    }
    Chat::Group(uri)
}

/// Sends text. Unless it gets tick 1, this gives the code that its sender sees.
pub(super) async fn refusal(from: &Person, to: &Person, text: &str) -> Option<String> {
    match from.send(&to.chat(), Draft::text(text)).await {
        Ok(status) => {
            assert_ne!(status.state, State::Queued, "{status:?}");
            (status.state == State::Failed).then(|| status.reason.unwrap())
        }
        Err(error) => Some(error.code().to_owned()),
    }
}

pub(super) fn has_read(reader: &Person, chat: &Chat, text: &str) -> bool {
    reader.texts_in(chat).iter().any(|known| known == text)
}

pub(super) fn contact(person: &Person, other: &Person) -> ContactInfo {
    let mut contacts = person.contacts().unwrap().into_iter();
    contacts.find(|contact| contact.address == *other.address()).unwrap()
}

/// How often `person` has been told that `other` has new keys. It takes all events.
pub(super) fn warnings(person: &Person, other: &Person) -> usize {
    let warns = |event: &Event| match event {
        Event::IdentityChanged { address, .. } => address == other.address(),
        _ => false,
    };
    person.take_events().into_iter().filter(warns).count()
}
