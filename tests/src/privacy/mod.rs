//! Hiding who talks to whom: the private routes, and everything around them.

mod calls;
mod contacts;
mod costs;
mod database;
mod group_wakes;
mod logs;
mod presence;
mod renewal;
mod routes;
mod wake;

use futures_util::{StreamExt, stream};
use restante::Route;
use restante_crypto::blind::Blinding;
use restante_dev::{Stack, Traced};
use restante_protocol::{
    Bytes, Clock, Problem, QueueId,
    api::{
        Call,
        account::SetTokens,
        mailbox::{CreateMailbox, FetchTokenKey, MailboxToken, Retention},
        post::{PostAcks, PostAnonymous, PostIdentified, PostSealed},
    },
    capability::{DeliveryToken, DrainKey, ListenerKey, PresenceToken, SendAddress},
    frame::{Action, Heartbeat},
    limits,
};
use serde_json::Value;

use crate::support::{
    Person, World,
    push::PushServices,
    queues::kill_mailboxes,
    raw::{self, RawAccount, RawSocket},
    trace::requests,
};

/// The frames of one kind in the trace.
fn frames<A: Action>(stack: &Stack) -> Vec<A> {
    let body = |entry: Traced| {
        let frame: Value = serde_json::from_str(&entry.body).unwrap();
        serde_json::from_value(frame["body"].clone()).unwrap()
    };
    stack.trace().into_iter().filter(|entry| kind(entry) == A::NAME).map(body).collect()
}

/// A frame's action, or else the route key.
fn kind(entry: &Traced) -> String {
    if entry.connection.is_none() || entry.body.is_empty() {
        return entry.route.clone();
    }
    serde_json::from_str::<Value>(&entry.body).unwrap()["action"].as_str().unwrap().to_owned()
}

fn count(stack: &Stack, wanted: &str) -> usize {
    stack.trace().iter().filter(|entry| kind(entry) == wanted).count()
}

/// No post in the trace names both parties.
#[track_caller]
fn assert_no_edge(stack: &Stack) {
    for named in [PostIdentified::ROUTE, PostIdentified::NAME, PostAcks::ROUTE, PostAcks::NAME] {
        assert_eq!(count(stack, named), 0, "{named}");
    }
}

/// The trace has posts, and each of them names only a mailbox.
#[track_caller]
fn assert_only_mailbox_posts(stack: &Stack) {
    assert_no_edge(stack);
    assert_eq!(count(stack, PostSealed::ROUTE) + count(stack, PostSealed::NAME), 0);
    assert_ne!(count(stack, PostAnonymous::ROUTE), 0);
}

#[track_caller]
fn assert_names_nobody(entry: &Traced, people: &[&Person]) {
    let text = format!("{} {:?} {}", entry.path, entry.headers, entry.body);
    assert!(!entry.headers.contains_key("authorization"), "{} is signed", kind(entry));
    assert!(!entry.body.contains("Restante "), "{} is signed", kind(entry));
    for person in people {
        for name in [person.address().to_string(), person.device().to_string()] {
            assert!(!text.contains(&name), "{} names {name}", kind(entry));
        }
    }
}

/// A frozen world whose wakes go to push services on loopback.
pub(crate) async fn with_push() -> (World, PushServices) {
    let services = PushServices::start().await;
    let world = World::with(|options| {
        options.clock.freeze();
        options.push_credentials = Some(services.credentials());
    })
    .await;
    services.set_clock(world.stack.clock().clone());
    (world, services)
}

/// Sends `text`, and returns the mailbox that took it. It clears the trace first.
async fn mailbox_used(world: &World, from: &Person, to: &Person, text: &str) -> SendAddress {
    world.stack.clear_trace();
    assert_eq!(from.say(to, text).await.route, Route::Anonymous);
    let posts = requests::<PostAnonymous>(&world.stack);
    posts.into_iter().find(|post| post.wake).unwrap().mailbox
}

/// The delivery token that `from` holds for `to`, seen when a mailbox drops a post.
async fn token_held(world: &World, from: &Person, to: &Person) -> DeliveryToken {
    kill_mailboxes(&world.stack).await;
    world.stack.clear_trace();
    assert_eq!(from.say(to, "sealed").await.route, Route::Sealed);
    let posts = requests::<PostSealed>(&world.stack);
    posts.into_iter().find(|post| post.mail.to == *to.address()).unwrap().token
}

async fn is_honoured(stack: &Stack, owner: &Person, token: &DeliveryToken) -> bool {
    let account = stack.store().account(owner.address()).await.unwrap().unwrap();
    account.accepts_delivery(token.hash(), stack.clock().now())
}

async fn set_tokens(
    stack: &Stack,
    account: &RawAccount,
    grace: bool,
) -> (DeliveryToken, PresenceToken) {
    let delivery = DeliveryToken::random(&mut rand::rng());
    let presence = PresenceToken::random(&mut rand::rng());
    let call = SetTokens { delivery: delivery.hash(), presence: presence.hash(), grace };
    account.call(stack, &call).await.unwrap();
    (delivery, presence)
}

async fn blind_tokens(
    stack: &Stack,
    account: &RawAccount,
    queues: Vec<QueueId>,
) -> Result<Vec<MailboxToken>, Problem> {
    let key = raw::call(stack, &FetchTokenKey {}).await.unwrap();
    let (blinding, request) = Blinding::new(key, queues).unwrap();
    Ok(blinding.finish(&account.call(stack, &request).await?).unwrap())
}

async fn make_mailboxes(
    stack: &Stack,
    account: &RawAccount,
    listener: &ListenerKey,
    retention: Retention,
    count: usize,
) -> Vec<DrainKey> {
    let keys: Vec<_> = (0..count).map(|_| DrainKey::random(&mut rand::rng())).collect();
    for batch in keys.chunks(limits::MAILBOX_TOKENS_PER_REQUEST) {
        let queues = batch.iter().map(DrainKey::queue).collect();
        let tokens = blind_tokens(stack, account, queues).await.unwrap();
        let calls = batch.iter().zip(tokens).map(|(key, token)| CreateMailbox {
            drain_key: key.clone(),
            token,
            listener: listener.clone(),
            retention,
            nonce: Bytes::random(&mut rand::rng()),
        });
        let create = |call: CreateMailbox| async move {
            raw::call(stack, &call).await.unwrap();
        };
        stream::iter(calls).for_each_concurrent(4, create).await;
    }
    keys
}

fn post_to(mailbox: SendAddress) -> PostAnonymous {
    PostAnonymous { mailbox, body: raw::filler(1), wake: false }
}

async fn takes_posts(stack: &Stack, mailbox: &SendAddress) -> bool {
    raw::call(stack, &post_to(mailbox.clone())).await.unwrap().stored
}

/// Every frame that the relay has for a socket by now. The first heartbeat shows that the earlier
/// frames were read, and the second follows whatever they caused.
async fn heard(stack: &Stack, socket: &mut RawSocket) -> Vec<Value> {
    const MARK: u64 = 999;
    let mut frames = Vec::new();
    for _ in 0..2 {
        stack.settle().await;
        socket.send(MARK, &Heartbeat { listener: None }, None).await;
        loop {
            let frame = socket.next().await;
            assert!(frame.get("closed").is_none(), "{frame}");
            if frame["id"] == MARK {
                break;
            }
            frames.push(frame);
        }
    }
    frames
}
