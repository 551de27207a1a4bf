//! Three relays as separate processes, used through the command line.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use restante_dev::Traced;
use restante_protocol::{
    Address, Clock, Code, ConversationUri, SystemClock,
    api::{
        Call,
        conversation::ObligationState,
        federation::{Consignment, Forward, Provide},
        post::{PostAcks, PostIdentified},
    },
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    front::{Front, fronts},
    wire::{Signer, Target, delivery, post},
};
use crate::support::{
    PATIENCE, eventually,
    process::{Cli, Running, command, finish},
    scratch,
    trace::{requests_in, trace_at},
};

/// `restante-dev up`, behind its front.
struct Relay {
    process: Option<Running>,
    front: Front,
    map: String,
    folder: TempDir,
}

/// `restante`, with `RESTANTE_RELAYS` set.
struct User {
    cli: Cli,
    map: String,
}

async fn relays() -> [Relay; 3] {
    let (fronts, map) = fronts::<3>();
    let mut relays =
        fronts.map(|front| Relay { process: None, front, map: map.clone(), folder: scratch() });
    for relay in &mut relays {
        relay.start().await;
    }
    relays
}

impl Relay {
    fn data(&self) -> PathBuf {
        self.folder.path().join("relay")
    }

    async fn start(&mut self) {
        let mut up = command("restante-dev");
        up.args(["up", "--port", "0", "--domain", self.front.domain, "--data"]).arg(self.data());
        up.env("RESTANTE_RELAYS", &self.map).stderr(Stdio::null());
        let mut process = Running::start(&mut up);
        let ready = process.line().await;
        self.front.open(text(&ready["http"]).strip_prefix("http://").unwrap().parse().unwrap());
        self.process = Some(process);
    }

    async fn kill(&mut self) {
        self.front.close();
        self.process.take().unwrap().kill().await;
    }

    async fn user(&self, name: &str) -> User {
        let user = User { cli: Cli::at(self.folder.path().join(name)), map: self.map.clone() };
        user.one(&["init", name, "--relay", &self.front.url]).await;
        user
    }

    async fn trace(&self) -> Vec<Traced> {
        trace_at(&self.front.url).await
    }

    fn target(&self) -> Target<'_> {
        Target { domain: self.front.domain, url: &self.front.url, now: SystemClock.now() }
    }
}

impl User {
    async fn ok(&self, args: &[&str]) -> Vec<Value> {
        let mut command = self.cli.command(args);
        command.args(["--timeout", &PATIENCE.as_secs().to_string()]);
        let ran = finish(command.env("RESTANTE_RELAYS", &self.map), b"").await;
        assert_eq!(ran.code, 0, "{args:?}: {ran:?}");
        ran.lines()
    }

    async fn one(&self, args: &[&str]) -> Value {
        let [line] = <[Value; 1]>::try_from(self.ok(args).await).unwrap();
        line
    }

    /// The texts of the messages that are new.
    async fn inbox(&self) -> Vec<String> {
        let events = self.ok(&["inbox"]).await;
        assert!(events.iter().all(|event| event["event"] != "unreadable"), "{events:?}");
        let messages = events.iter().filter(|event| event["event"] == "message");
        messages.map(|message| text(&message["text"]).to_owned()).collect()
    }

    /// Makes a group, invites `guests` to it, and returns its URI.
    async fn gather(&self, guests: &[&User]) -> String {
        let uri = text(&self.one(&["group", "create", "Three relays"]).await["uri"]).to_owned();
        for guest in guests {
            let link = guest.one(&["contact", "link", "--allow", "invite"]).await;
            self.ok(&["group", "invite", &uri, text(&link["link"])]).await;
        }
        uri
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn path(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_chat_reaches_tick_3_turns_anonymous_and_carries_a_file_with_no_third_relay() {
    let [a, b, c] = relays().await;
    let (alice, bob) = (a.user("alice").await, b.user("bob").await);

    let first = alice.one(&["send", "bob.b.test", "hello"]).await;
    assert_eq!([&first["state"], &first["route"]], ["delivered_recipient_relay", "identified"]);
    assert_eq!(bob.one(&["read", "alice.a.test"]).await["text"], "hello");
    let status = alice.one(&["messages", "status", "--id", text(&first["id"])]).await;
    assert_eq!(status["state"], "read");
    assert_eq!(bob.one(&["send", "alice.a.test", "hi"]).await["route"], "anonymous");

    let (sent, saved) = (a.folder.path().join("minutes.txt"), b.folder.path().join("saved.txt"));
    std::fs::write(&sent, "the minutes\n".repeat(10_000)).unwrap();
    let file = alice.one(&["send", "bob.b.test", "--file", path(&sent)]).await;
    assert_eq!(file["route"], "anonymous");
    bob.one(&["download", text(&file["id"]), "--out", path(&saved)]).await;
    assert!(std::fs::read(saved).unwrap() == std::fs::read(sent).unwrap());

    // Nothing is forwarded until the flag or the setting asks for it.
    let forwarded = async || requests_in::<Forward>(&a.trace().await).len();
    assert_eq!(forwarded().await, 0);
    alice.one(&["send", "bob.b.test", "by flag", "--via-home-relay"]).await;
    let by_flag = forwarded().await;
    assert_ne!(by_flag, 0);
    alice.one(&["send", "bob.b.test", "straight"]).await;
    assert_eq!(forwarded().await, by_flag);
    alice.ok(&["settings", "--always-via-home-relay", "on"]).await;
    alice.one(&["send", "bob.b.test", "by setting"]).await;
    assert!(forwarded().await > by_flag);
    let arrived = bob.inbox().await;
    assert_eq!(arrived[arrived.len() - 3..], ["by flag", "straight", "by setting"]);

    // The third relay has had no part in it, and will take none.
    assert_eq!(c.trace().await, []);
    let message = requests_in::<PostIdentified>(&b.trace().await).remove(0);
    let ack = serde_json::to_string(&requests_in::<PostAcks>(&a.trace().await)[0]).unwrap();
    let (visitor, third) = (Signer::impostor("alice.a.test"), c.target());
    assert_eq!(visitor.call(&third, &message).await, Err(Code::NotLocal));
    assert_eq!(post::<PostAcks>(third.url, None, &ack).await, Err(Code::NotLocal));
    let errand = requests_in::<Forward>(&a.trace().await).remove(0);
    assert_eq!(visitor.call(&third, &errand).await.err(), Some(Code::UnknownDevice));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_message_is_partial_while_a_relay_is_down_and_delivered_when_it_returns() {
    let [a, b, mut c] = relays().await;
    let (alice, bob, carol) = (a.user("alice").await, b.user("bob").await, c.user("carol").await);
    let uri = alice.gather(&[&bob, &carol]).await;
    for guest in [&bob, &carol] {
        guest.ok(&["group", "accept", &uri]).await;
    }

    c.kill().await;
    let sent = alice.one(&["send", &uri, "for everyone"]).await;
    let fanout = ["group", "fanout", &uri, "--id", text(&sent["id"])];
    let has = |fanout: &Value, recipient: &str, state: &str| {
        let obligation = json!({ "recipient": recipient, "state": state });
        fanout["obligations"].as_array().unwrap().contains(&obligation)
    };
    let partial = eventually("Bob's relay has it", async || {
        Some(alice.one(&fanout).await).filter(|fanout| has(fanout, "bob.b.test", "delivered"))
    })
    .await;
    assert_eq!(partial["state"], "partial");
    assert!(has(&partial, "carol.c.test", "pending"), "{partial}");

    c.start().await;
    assert_eq!(alice.one(&[&fanout[..], &["--wait"][..]].concat()).await["state"], "delivered");
    for member in [&bob, &carol] {
        assert_eq!(member.inbox().await, ["for everyone"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forged_authority_a_replay_and_a_delivery_to_someone_who_never_accepted_are_refused() {
    let [a, b, c] = relays().await;
    let (alice, bob, dave) = (a.user("alice").await, b.user("bob").await, b.user("dave").await);
    let group = alice.gather(&[&bob, &dave]).await;
    bob.ok(&["group", "accept", &group]).await;
    let sent = alice.one(&["send", &group, "genuine"]).await;
    alice.one(&["group", "fanout", &group, "--id", text(&sent["id"]), "--wait"]).await;

    let uri: ConversationUri = group.parse().unwrap();
    let [member, invited]: [Address; 2] =
        ["bob.b.test", "dave.b.test"].map(|address| address.parse().unwrap());
    for (forger, refusal) in [
        (Signer::relay("c.test", &c.data()), Code::Forbidden),
        (Signer::relay("a.test", &c.data()), Code::InvalidSignature),
    ] {
        let answer = forger.call(&b.target(), &delivery(&uri, &[&member])).await;
        assert_eq!(answer.err(), Some(refusal), "{}", forger.address);
    }

    let is_message = |entry: &Traced| {
        entry.route == Provide::ROUTE
            && matches!(
                serde_json::from_str::<Provide>(&entry.body).unwrap().consignment,
                Consignment::Message { .. }
            )
    };
    let genuine = b.trace().await.into_iter().find(is_message).unwrap();
    for (relay, refusal) in [(&b, Code::Conflict), (&c, Code::InvalidSignature)] {
        let header = genuine.headers["authorization"].as_str();
        let replayed = post::<Provide>(&relay.front.url, Some(header), &genuine.body).await;
        assert_eq!(replayed.err(), Some(refusal), "{}", relay.front.domain);
    }

    let authority = Signer::relay("a.test", &a.data());
    let unasked = authority.call(&b.target(), &delivery(&uri, &[&invited])).await.unwrap();
    assert_eq!(unasked.states, [ObligationState::Rejected]);
    assert_eq!(bob.inbox().await, ["genuine"]);
    assert!(dave.inbox().await.is_empty());
}
