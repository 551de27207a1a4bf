//! The devices of one account see the same things.

use restante::{Draft, Event, Query, ReadReceiptPolicy, Standing, State};
use restante_dev::{Fault, Service};
use restante_protocol::api::{
    Call,
    post::{PostAnonymous, PostIdentified, PostSealed},
};

use super::standings;
use crate::support::{Person, World};

/// Alice's two devices, then Bob's two. The first ones have exchanged "hello" and "hi".
async fn two_each(world: &World) -> [Person; 4] {
    let (alice, bob) = world.pair().await;
    let (alice2, bob2) = (world.link(&alice, "alice-2").await, world.link(&bob, "bob-2").await);
    world.settle(&[&alice, &alice2, &bob, &bob2]).await;
    [alice, alice2, bob, bob2]
}

#[tokio::test(flavor = "multi_thread")]
async fn every_device_has_every_new_message_once_and_in_the_same_order() {
    let world = World::new().await;
    let [alice, alice2, bob, bob2] = &two_each(&world).await;
    let writers = [(alice, bob), (bob2, alice), (alice2, bob), (bob, alice)];

    for (turn, (from, to)) in writers.iter().enumerate() {
        from.say(to, &format!("in turn {turn}")).await;
    }
    world.settle(&[bob2, alice, bob, alice2]).await;
    // None of these has seen another.
    for (turn, (from, to)) in writers.iter().enumerate() {
        from.queue(&to.chat(), Draft::text(format!("crossing {turn}"))).unwrap();
    }
    world.settle(&[bob2, alice, bob, alice2]).await;

    let order = alice2.texts(bob);
    assert_eq!(order[..6], ["hello", "hi", "in turn 0", "in turn 1", "in turn 2", "in turn 3"]);
    let mut crossing = order[6..].to_vec();
    crossing.sort();
    assert_eq!(crossing, ["crossing 0", "crossing 1", "crossing 2", "crossing 3"]);
    assert_eq!(bob2.texts(alice), order);
    for (first, other) in [(alice, bob), (bob, alice)] {
        assert_eq!(first.texts(other), order);
    }
    for (device, _) in writers {
        assert_eq!(device.unreadable(), [""; 0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn ticks_and_read_state_agree() {
    let world = World::new().await;
    let [alice, alice2, bob, bob2] = &two_each(&world).await;
    let unread = |device: &Person| {
        let history = device.history(&Query::chat(alice.chat())).unwrap();
        history.iter().find(|message| message.text == "news").unwrap().unread
    };

    let id = alice2.say(bob, "news").await.id;
    world.settle(&[bob, bob2, alice, alice2]).await;
    assert_eq!([alice.state(id), alice2.state(id)], [State::DeliveredClient; 2]);
    assert_eq!([unread(bob), unread(bob2)], [true; 2]);

    bob2.read(&alice.chat()).unwrap();
    world.settle(&[bob2, bob, alice, alice2]).await;
    assert_eq!([alice.state(id), alice2.state(id)], [State::Read; 2]);
    assert_eq!([unread(bob), unread(bob2)], [false; 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn contacts_agree_whichever_device_decides() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let carol = world.person("carol").await;
    let alice2 = world.link(&alice, "alice-2").await;
    alice2.sync().await.unwrap();
    assert_eq!(standings(&alice2), [("bob".to_owned(), Standing::Accepted)]);

    alice2.say(&carol, "from the laptop").await;
    alice2.block(bob.address()).await.unwrap();
    world.settle(&[&alice, &alice2]).await;

    for device in [&alice, &alice2] {
        assert_eq!(
            standings(device),
            [("bob".to_owned(), Standing::Blocked), ("carol".to_owned(), Standing::Accepted)]
        );
        assert_eq!(device.texts(&carol), ["from the laptop"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_read_receipt_policy_reaches_old_and_new_devices() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let mut policy = ReadReceiptPolicy::default();
    policy.disabled_for.insert(alice.address().clone());
    bob.set_read_receipt_policy(&policy).await.unwrap();
    let bob2 = world.link(&bob, "bob-2").await;

    let id = alice.say(&bob, "seen this?").await.id;
    world.settle(&[&bob2]).await;
    assert_eq!(bob2.read_receipt_policy().unwrap(), policy);
    assert_eq!(bob2.read(&alice.chat()).unwrap().len(), 2);
    world.settle(&[&bob2, &bob, &alice]).await;
    assert_eq!(alice.state(id), State::DeliveredClient);

    let file = bob2.options.home.join("relay/inbox-policy.json");
    std::fs::write(file, r#"{"read_receipts": {"enabled": false}}"#).unwrap();
    world.settle(&[&bob2, &bob]).await;
    let shared = bob.read_receipt_policy().unwrap();
    assert_eq!((shared.enabled, shared.disabled_for.len()), (false, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn receipts_that_come_before_their_message_are_kept_across_a_restart() {
    let world = World::new().await;
    let [alice, alice2, bob, bob2] = two_each(&world).await;

    // The copy for her other device follows tick 1, and so does not get through.
    let id = alice.queue(&bob.chat(), Draft::text("early")).unwrap().id;
    let sender = alice.clone();
    world.stack.on_call(move |call| {
        let posts = [PostAnonymous::ROUTE, PostSealed::ROUTE, PostIdentified::ROUTE];
        let is_post = call.service == Service::Http && posts.contains(&call.operation.as_str());
        (is_post && sender.state(id) != State::Queued).then_some(Fault::Drop)
    });
    alice.sync().await.unwrap_err();
    world.stack.clear_faults();

    // One of Bob's devices says "read", and only then does the other say "delivered".
    bob.sync().await.unwrap();
    bob.read(&alice.chat()).unwrap();
    for device in [&bob, &alice2, &bob2, &alice2] {
        device.sync().await.unwrap();
    }
    assert_eq!(alice2.texts(&bob), ["hello", "hi"]);

    let alice2 = alice2.reopen(|_| {});
    world.settle(&[&alice, &alice2]).await;
    assert_eq!(alice2.texts(&bob), ["hello", "hi", "early"]);
    assert_eq!([alice.state(id), alice2.state(id)], [State::Read; 2]);
    for device in [&alice, &alice2] {
        let tick = |event| match event {
            Event::Status(status) if status.id == id => Some(status.state),
            _ => None,
        };
        let ticks: Vec<_> = device.take_events().into_iter().filter_map(tick).collect();
        assert!(ticks.is_sorted(), "{ticks:?}");
    }
}
