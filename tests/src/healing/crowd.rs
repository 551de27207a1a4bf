//! The relay refuses, where a device would otherwise have to throw mail away.

use restante::State;
use restante_protocol::{
    Code, Problem,
    api::{Call, queue::DrainInbox},
    limits::MINUTE,
};
use rusqlite::Connection;

use crate::support::{
    Person, World,
    raw::{RawAccount, request},
};

#[tokio::test(flavor = "multi_thread")]
async fn a_stranger_stays_queued_while_a_thousand_wait_and_gets_through_after_an_answer() {
    let world = World::new().await;
    let (contact, desk) = world.pair().await;
    let (last, next) = (world.person("carol").await, world.person("dave").await);
    add_requests(&desk, 999);
    last.say(&desk, "the thousandth").await;
    world.settle(&[&desk]).await;
    assert_eq!(desk.texts(&last), ["the thousandth"]);

    let id = next.try_once(&desk, "one too many").await.id;
    contact.say(&desk, "no stranger").await;
    world.settle(&[&desk]).await;
    assert_eq!(next.state(id), State::Queued);
    assert!(desk.texts(&next).is_empty());
    assert_eq!(desk.texts(&contact), ["hello", "hi", "no stranger"]);

    desk.accept(last.address()).await.unwrap();
    world.advance(MINUTE);
    world.settle(&[&desk, &next]).await;
    assert_eq!(desk.texts(&next), ["one too many"]);
    assert_eq!(next.state(id), State::DeliveredClient);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_names_no_protocol_is_told_to_upgrade() {
    let world = World::new().await;
    let (stack, body) = (&world.stack, b"{}".to_vec());
    let old = RawAccount::register(stack, "old").await;
    let authorization = old.authorize(stack, DrainInbox::ROUTE, &body);
    let (status, answer) = request(stack, DrainInbox::ROUTE, Some(authorization), body).await;
    let problem: Problem = serde_json::from_slice(&answer).unwrap();
    assert_eq!((status, problem.error), (426, Code::UpgradeRequired));
    assert!(String::from_utf8(answer).unwrap().contains("upgrade the app"));
    old.call(stack, &DrainInbox::default()).await.unwrap();
}

/// Stands in for so many strangers who have written.
fn add_requests(person: &Person, strangers: u32) {
    let sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) \
               INSERT INTO records (kind, key, value) SELECT 'request', randomblob(16), x'' FROM n";
    let store = Connection::open(person.options.home.join("store.db")).unwrap();
    store.execute(sql, [strangers]).unwrap();
}
