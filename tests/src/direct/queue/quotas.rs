//! How much a queue takes, how fast, and at what cost.

use std::time::Duration;

use aws_sdk_dynamodb::types::{AttributeValue, PutRequest, WriteRequest};
use restante::{Route, State};
use restante_dev::{Fault, Gate, Stack};
use restante_protocol::{
    Bytes, Clock, Code, EntryId, QueueId,
    api::{Call as _, post::PostIdentified, queue::ReleaseInbox},
    limits,
};
use restante_store::{
    budgets::Budget,
    heads::{Admission, Lane},
};

use super::{accounts, release, status_of, waiting};
use crate::{
    direct::helpers::{drain, letter, once, post, reached},
    support::{
        World,
        queues::{key, set_counters},
        raw::request,
    },
};

const SENDS: Budget =
    Budget { name: "identified sends", limit: limits::POSTS_PER_MINUTE, period: limits::MINUTE };

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_that_only_looks_full_is_recounted_but_not_on_every_post() {
    let (world, alice, bob) = accounts().await;
    let stack = &world.stack;
    post(stack, &alice, &bob, 1).await.unwrap();
    release(stack, &bob, &drain(stack, &bob).await.messages).await;
    assert_eq!(counter(stack, bob.inbox(), "c").await, 1, "a release lowers no counter");
    post(stack, &alice, &bob, 2).await.unwrap();

    set_counters(stack, bob.inbox(), &[("c", limits::QUEUE_ENTRIES)]).await;
    assert!(post(stack, &alice, &bob, 3).await.unwrap().stored);
    assert_eq!(counter(stack, bob.inbox(), "c").await, 2);

    set_counters(stack, bob.inbox(), &[("c", limits::QUEUE_ENTRIES)]).await;
    assert_eq!(post(stack, &alice, &bob, 4).await.unwrap_err().error, Code::QueueFull);
    world.advance(limits::MINUTE);
    assert!(post(stack, &alice, &bob, 5).await.unwrap().stored);
    assert_eq!(waiting(stack, &bob).await, [2, 3, 5]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_takes_its_last_entry_and_is_recounted_once_in_ten_seconds() {
    let (world, _, bob) = accounts().await;
    let (stack, inbox, interval) = (&world.stack, bob.inbox(), Duration::from_secs(10));
    let now = stack.clock().now();
    world.advance((now + interval).round_up(interval).since(now));
    let slot = stack.clock().now().periods(interval);
    let nearly_full = [("c", limits::QUEUE_ENTRIES - 1), ("rs", slot), ("rd", slot)];
    set_counters(stack, inbox, &nearly_full).await;
    assert!(matches!(admit_sealed(stack, inbox).await, Admission::Admitted(_)));

    world.advance(interval - Duration::from_secs(1));
    assert!(matches!(admit_sealed(stack, inbox).await, Admission::Full));
    world.advance(Duration::from_secs(1));
    assert!(matches!(admit_sealed(stack, inbox).await, Admission::Admitted(_)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_post_takes_the_room_that_another_posts_recount_has_just_made() {
    let (world, alice, bob) = accounts().await;
    let (stack, gate) = (&world.stack, Gate::default());
    stack.clock().freeze();
    set_counters(stack, bob.inbox(), &[("c", limits::QUEUE_ENTRIES)]).await;
    once(stack, Fault::Hold(gate.clone()), |call| call.body.contains("rs < :lapsed"));
    let overtake = async {
        reached(&gate).await;
        assert!(post(stack, &alice, &bob, 1).await.unwrap().stored);
        gate.open();
    };
    let (slow, ()) = tokio::join!(post(stack, &alice, &bob, 2), overtake);
    assert!(slow.unwrap().stored);
    assert_eq!(waiting(stack, &bob).await, [1, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recount_that_dies_does_not_leave_the_queue_full() {
    let (world, alice, bob) = accounts().await;
    let stack = &world.stack;
    set_counters(stack, bob.inbox(), &[("c", limits::QUEUE_ENTRIES)]).await;
    once(stack, Fault::CrashAfter, |call| call.operation == "Query");
    assert_eq!(status_of(stack, &alice, &letter(&bob.identity, 1)).await, 500);
    assert!(post(stack, &alice, &bob, 2).await.unwrap_err().error.is_retryable());

    world.advance(limits::MINUTE);
    assert!(post(stack, &alice, &bob, 3).await.unwrap().stored);
    assert_eq!(waiting(stack, &bob).await, [3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn strangers_fill_only_their_share_and_a_release_makes_room_again() {
    let (world, alice, bob) = accounts().await;
    let (stack, inbox) = (&world.stack, bob.inbox());
    let held = limits::LANE_ENTRIES - 1;
    for numbers in Vec::from_iter(1..=held).chunks(25) {
        let put = |number: &u64| {
            let mut row = key(inbox, &EntryId::new(*number, Bytes([0; 8])).to_string());
            row.insert("l".to_owned(), AttributeValue::S("co".to_owned()));
            let put = PutRequest::builder().set_item(Some(row)).build().unwrap();
            WriteRequest::builder().put_request(put).build()
        };
        let puts = numbers.iter().map(put).collect();
        let batch =
            stack.dynamodb().batch_write_item().request_items(stack.table("TransitTable"), puts);
        Box::pin(batch.send()).await.unwrap();
    }
    set_counters(stack, inbox, &[("n", held), ("c", held), ("co", held)]).await;

    assert!(post(stack, &alice, &bob, 1).await.unwrap().stored);
    assert_eq!(post(stack, &alice, &bob, 2).await.unwrap_err().error, Code::QueueFull);
    assert!(matches!(admit_sealed(stack, inbox).await, Admission::Admitted(_)));

    bob.call(stack, &ReleaseInbox { entries: vec![EntryId::new(1, Bytes([0; 8]))], mark: None })
        .await
        .unwrap();
    world.advance(limits::MINUTE);
    assert!(post(stack, &alice, &bob, 3).await.unwrap().stored);
    assert_eq!(post(stack, &alice, &bob, 4).await.unwrap_err().error, Code::QueueFull);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sender_gets_exactly_its_identified_sends_each_minute() {
    let (world, alice, bob) = accounts().await;
    let (stack, store) = (&world.stack, world.stack.store());
    let (address, now) = (&alice.identity.address, stack.clock().now());
    assert!(store.charge(address, SENDS, SENDS.limit - 1, now).await.unwrap());

    // A request that only claims to be hers costs her nothing.
    let body = serde_json::to_vec(&letter(&bob.identity, 0)).unwrap();
    let mismatched = alice.authorize(stack, PostIdentified::ROUTE, b"another body");
    assert_eq!(request(stack, PostIdentified::ROUTE, Some(mismatched), body).await.0, 401);

    assert!(post(stack, &alice, &bob, 1).await.unwrap().stored);
    assert_eq!(post(stack, &alice, &bob, 2).await.unwrap_err().error, Code::RateLimited);
    assert!(post(stack, &bob, &alice, 3).await.unwrap().stored);
    world.advance(limits::MINUTE);
    assert!(post(stack, &alice, &bob, 4).await.unwrap().stored);
    assert_eq!(waiting(stack, &bob).await, [1, 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_over_the_rate_waits_in_the_outbox_and_arrives_once() {
    let world = World::frozen().await;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    let (store, now) = (world.stack.store(), world.stack.clock().now());
    assert!(store.charge(alice.address(), SENDS, SENDS.limit, now).await.unwrap());
    let sent = alice.try_once(&bob, "patient").await;
    assert_eq!(sent.state, State::Queued);

    world.advance(limits::MINUTE);
    world.settle(&[&alice, &bob]).await;
    assert_eq!(alice.state(sent.id), State::DeliveredClient);
    assert_eq!(bob.texts(&alice), ["patient"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_takes_exactly_its_sealed_posts_each_minute() {
    let (world, _, bob) = accounts().await;
    let (stack, inbox) = (&world.stack, bob.inbox());
    assert!(matches!(admit_sealed(stack, inbox).await, Admission::Admitted(_)));
    set_counters(stack, inbox, &[("r", limits::POSTS_PER_MINUTE - 1)]).await;
    assert!(matches!(admit_sealed(stack, inbox).await, Admission::Admitted(_)));
    assert!(matches!(admit_sealed(stack, inbox).await, Admission::OverRate));
    world.advance(limits::MINUTE);
    assert!(matches!(admit_sealed(stack, inbox).await, Admission::Admitted(_)));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_more_message_to_an_offline_device_costs_at_most_five_write_units() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let carol = world.person("carol").await;
    let first = carol.say(&bob, "we have not met").await;
    world.settle(&[&bob, &alice, &carol]).await;
    assert_eq!(carol.state(first.id), State::DeliveredClient);

    for (sender, route) in [(&carol, Route::Identified), (&alice, Route::Anonymous)] {
        let before = world.stack.meter().await;
        assert_eq!(sender.say(&bob, "Are we still on for lunch at noon?").await.route, route);
        let cost = world.stack.meter().await - before;
        assert!((2.0..=5.0).contains(&cost.write_units), "{route:?}: {cost:?}");
    }
}

async fn admit_sealed(stack: &Stack, queue: QueueId) -> Admission {
    stack.store().admit(queue, Lane::Sealed, stack.clock().now()).await.unwrap()
}

async fn counter(stack: &Stack, queue: QueueId, name: &str) -> u64 {
    let get = stack.dynamodb().get_item().table_name(stack.table("TransitTable"));
    let head = Box::pin(get.set_key(Some(key(queue, "H"))).send()).await.unwrap().item.unwrap();
    head[name].as_n().unwrap().parse().unwrap()
}
