//! What the private routes take without credentials, and the one answer to all that they drop.

use restante_dev::Stack;
use restante_protocol::{
    Clock, QueueId,
    api::{
        Call,
        mailbox::{CloseMailboxes, Retention},
        post::PostSealed,
        queue::{DrainInbox, Mail},
    },
    capability::{DeliveryToken, DrainKey, ListenerKey, SendAddress},
    frame::Action,
    limits::{self, HOUR, MINUTE, days},
};
use serde_json::{Value, json};

use super::waiting;
use crate::{
    privacy::{heard, make_mailboxes, post_to, set_tokens, takes_posts},
    support::{
        World,
        queues::set_counters,
        raw::{self, RawAccount, RawSocket},
    },
};

#[tokio::test(flavor = "multi_thread")]
async fn a_sealed_post_needs_no_credentials_by_http_or_by_socket() {
    let world = World::new().await;
    let stack = &world.stack;
    let bob = RawAccount::register(stack, "bob").await;
    let (token, _) = set_tokens(stack, &bob, false).await;
    let post = |byte| PostSealed {
        mail: raw::addressed(&bob.identity, &raw::filler(byte)),
        token: token.clone(),
    };

    assert!(raw::call(stack, &post(1)).await.unwrap().stored);
    let mut socket = RawSocket::open(stack).await;
    assert_eq!(socket.ask(&post(2), None).await["body"]["stored"], true);

    let page = bob.call(stack, &DrainInbox::default()).await.unwrap();
    let fill = |mail: &Mail| if let Mail::Sealed { body } = mail { Some(body[0]) } else { None };
    let fills: Vec<_> = page.messages.iter().map(|entry| fill(&entry.mail)).collect();
    assert_eq!(fills, [Some(1), Some(2)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_drop_of_a_sealed_post_looks_the_same() {
    let world = World::frozen().await;
    let stack = &world.stack;
    let bob = RawAccount::register(stack, "bob").await;
    let post = |token: &DeliveryToken| PostSealed {
        mail: raw::addressed(&bob.identity, &raw::filler(1)),
        token: token.clone(),
    };
    let (old, _) = set_tokens(stack, &bob, false).await;
    let (token, _) = set_tokens(stack, &bob, true).await;

    let mut unknown = post(&token);
    unknown.mail.to = "nobody.localhost".parse().unwrap();
    assert_dropped(stack, "unknown", &unknown).await;
    let mut wrong = post(&DeliveryToken::random(&mut rand::rng()));
    assert_dropped(stack, "wrong token", &wrong).await;
    wrong.mail.list.version += 1;
    assert_dropped(stack, "wrong token and wrong device list", &wrong).await;

    world.advance(days(7) - MINUTE);
    assert!(raw::call(stack, &post(&old)).await.unwrap().stored, "within its grace");
    world.advance(2 * HOUR);
    assert_dropped(stack, "expired", &post(&old)).await;

    leave_one_post_this_minute(stack, bob.inbox()).await;
    assert!(raw::call(stack, &post(&token)).await.unwrap().stored, "the 600th");
    assert_dropped(stack, "over rate", &post(&token)).await;
    world.advance(MINUTE);
    assert!(raw::call(stack, &post(&token)).await.unwrap().stored, "in the next minute");

    fill(stack, bob.inbox()).await;
    assert_dropped(stack, "full", &post(&token)).await;
    assert_eq!(bob.call(stack, &DrainInbox::default()).await.unwrap().messages.len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_drop_of_a_mailbox_post_looks_the_same() {
    let world = World::frozen().await;
    let stack = &world.stack;
    let bob = RawAccount::register(stack, "bob").await;
    let listener = ListenerKey::random(&mut rand::rng());
    let keys = make_mailboxes(stack, &bob, &listener, Retention::Month, 4).await;
    let [closed, busy, full, aged] = <[DrainKey; 4]>::try_from(keys).unwrap();

    let mut socket = RawSocket::open(stack).await;
    assert_eq!(
        socket.ask(&post_to(aged.send_address()), None).await["body"],
        json!({ "stored": true })
    );
    assert_dropped(stack, "unknown", &post_to(SendAddress::random(&mut rand::rng()))).await;
    assert_dropped(stack, "a drain key is no address", &post_to(SendAddress(aged.0.clone()))).await;

    raw::call(stack, &CloseMailboxes { drain_keys: vec![closed.clone()], grace: false })
        .await
        .unwrap();
    assert_dropped(stack, "closed", &post_to(closed.send_address())).await;

    leave_one_post_this_minute(stack, busy.queue()).await;
    assert!(takes_posts(stack, &busy.send_address()).await);
    assert_dropped(stack, "over rate", &post_to(busy.send_address())).await;

    fill(stack, full.queue()).await;
    assert_dropped(stack, "full", &post_to(full.send_address())).await;

    world.advance(days(39));
    assert_dropped(stack, "expired", &post_to(aged.send_address())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_send_address_neither_drains_nor_closes_its_mailbox() {
    let world = World::new().await;
    let stack = &world.stack;
    let bob = RawAccount::register(stack, "bob").await;
    let keys =
        make_mailboxes(stack, &bob, &ListenerKey::random(&mut rand::rng()), Retention::Month, 1)
            .await;
    assert!(takes_posts(stack, &keys[0].send_address()).await);

    let posing = vec![DrainKey(keys[0].send_address().0)];
    assert_eq!(waiting(stack, &posing).await, 0);
    raw::call(stack, &CloseMailboxes { drain_keys: posing, grace: false }).await.unwrap();
    assert_eq!(waiting(stack, &keys).await, 1);
}

/// As if the queue had just been counted and found full.
async fn fill(stack: &Stack, queue: QueueId) {
    let counted = stack.clock().now().secs();
    set_counters(stack, queue, &[("c", limits::QUEUE_ENTRIES), ("rs", counted), ("rd", counted)])
        .await;
}

async fn leave_one_post_this_minute(stack: &Stack, queue: QueueId) {
    set_counters(stack, queue, &[("r", 599), ("w", stack.clock().now().periods(MINUTE))]).await;
}

async fn assert_dropped<P: Call + Action>(stack: &Stack, why: &str, post: &P) {
    let answer = raw::request(stack, P::ROUTE, None, serde_json::to_vec(post).unwrap()).await;
    assert_eq!(answer, (202, b"{}".to_vec()), "{why}");
    let mut socket = RawSocket::open(stack).await;
    socket.send(1, post, None).await;
    assert_eq!(heard(stack, &mut socket).await, Vec::<Value>::new(), "{why}");
}
