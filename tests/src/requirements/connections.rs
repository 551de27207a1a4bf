//! A connection that has named its device would give away every anonymous request on it.

use restante::Route;

use super::wiretap::Wiretap;
use crate::support::{World, queues::kill_mailboxes};

/// A routing signature, and an ack, which names both parties without one.
const NAMED: [&str; 2] = [": Restante ", "POST /acks "];
const ANONYMOUS: [&str; 6] = [
    "POST /sealed ",
    "POST /mailboxes/noop ",
    "POST /mailboxes ",
    "POST /mailboxes/post ",
    "POST /mailboxes/drain ",
    "POST /mailboxes/release ",
];

#[tokio::test(flavor = "multi_thread")]
async fn no_connection_carries_both_named_and_anonymous_requests() {
    let world = World::new().await;
    let tap = Wiretap::before(&world).await;
    let (alice, bob) = (tap.person(&world, "alice").await, tap.person(&world, "bob").await);
    alice.say(&bob, "by name").await;
    bob.sync().await.unwrap();
    alice.befriend(&bob).await;
    assert_eq!(alice.say(&bob, "unnamed").await.route, Route::Anonymous);
    bob.sync().await.unwrap();
    alice.send_cover().await.unwrap();
    kill_mailboxes(&world.stack).await;
    assert_eq!(alice.say(&bob, "by token").await.route, Route::Sealed);

    let connections = tap.requests();
    for &mark in NAMED.iter().chain(&ANONYMOUS) {
        assert!(connections.iter().any(|sent| sent.contains(mark)), "nothing had {mark:?}");
    }
    for sent in &connections {
        let named = NAMED.into_iter().find(|mark| sent.contains(*mark));
        let anonymous = ANONYMOUS.into_iter().find(|mark| sent.contains(*mark));
        assert_eq!(named.zip(anonymous), None);
    }
}
