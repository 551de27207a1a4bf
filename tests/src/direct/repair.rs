//! Repairs that go wrong themselves.

use restante::State;
use restante_dev::Fault;
use restante_protocol::{
    api::{
        Call,
        post::{PostAnonymous, PostIdentified, PostSealed},
    },
    limits,
};

use super::helpers::damaged;
use crate::support::{
    Person, World, copy_folder,
    queues::{kill_mailboxes, kill_tokens, put_back, withhold},
    trace::requests,
    while_closed,
};

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_that_is_garbled_too_is_asked_for_again() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    world.settle(&[&alice, &bob]).await;
    let id = alice.say(&bob, "garbled twice").await.id;
    for _ in 0..2 {
        put_back(&world.stack, damaged(&withhold(&world.stack).await)).await;
        bob.sync().await.unwrap();
        alice.sync().await.unwrap();
    }
    alice.say(&bob, "later").await;
    world.settle(&[&bob, &alice]).await;

    world.advance(limits::HOUR);
    world.settle(&[&bob, &alice]).await;
    assert_eq!(bob.texts(&alice), ["hello", "hi", "garbled twice", "later"]);
    assert_eq!(alice.state(id), State::DeliveredClient);
    assert!(!bob.unreadable().contains(&"lost".to_owned()));
}

/// Has `from` write a message that the relay stores and `to` discards, and then ends the block.
async fn write_until_unblocked(world: &World, from: &Person, to: &Person) {
    let id = from.try_once(to, "blocked").await.id;
    // By then the dropped token has been given up for the identified route.
    world.advance(11 * limits::MINUTE);
    from.sync().await.unwrap();
    assert_eq!(from.state(id), State::DeliveredRecipientRelay);
    to.sync().await.unwrap();
    world.advance(limits::MINUTE);
    to.accept(from.address()).await.unwrap();
    from.sync().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_linked_during_a_block_is_not_asked_for_what_it_wrote_then() {
    let world = World::frozen().await;
    let (alice, bob) = world.pair().await;
    world.settle(&[&alice, &bob]).await;
    bob.block(alice.address()).await.unwrap();
    let tablet = world.link(&alice, "tablet").await;
    tablet.sync().await.unwrap();
    world.settle(&[&alice, &tablet]).await;
    write_until_unblocked(&world, &tablet, &bob).await;
    tablet.say(&bob, "afterwards").await;
    for _ in 0..2 {
        world.settle(&[&bob, &tablet]).await;
    }
    assert_eq!(bob.texts(&alice), ["hello", "hi", "afterwards"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repair_just_after_a_block_brings_what_followed_it_and_nothing_that_it_discarded() {
    let world = World::frozen().await;
    let (alice, bob) = world.pair().await;
    world.settle(&[&alice, &bob]).await;
    bob.block(alice.address()).await.unwrap();
    write_until_unblocked(&world, &alice, &bob).await;
    alice.say(&bob, "garbled").await;
    put_back(&world.stack, damaged(&withhold(&world.stack).await)).await;
    for _ in 0..2 {
        world.settle(&[&bob, &alice]).await;
    }
    assert_eq!(bob.texts(&alice), ["hello", "hi", "garbled"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_copys_garbled_message_is_sent_again_although_its_number_was_used() {
    let world = World::new().await;
    let (home, backup) = (world.path("alice"), world.path("backup"));
    let (alice, bob) = world.pair().await;
    world.settle(&[&alice, &bob]).await;
    let alice = while_closed(alice, || copy_folder(&home, &backup));
    for _ in 0..3 {
        alice.say(&bob, "forgotten").await;
    }
    world.settle(&[&bob, &alice]).await;
    let alice = while_closed(alice, || copy_folder(&backup, &home));
    let id = alice.say(&bob, "garbled").await.id;
    put_back(&world.stack, damaged(&withhold(&world.stack).await)).await;
    for _ in 0..2 {
        world.settle(&[&bob, &alice]).await;
    }
    assert!(bob.texts(&alice).contains(&"garbled".to_owned()));
    assert_eq!(alice.state(id), State::DeliveredClient);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reset_with_no_private_route_left_goes_by_name_unless_in_lockdown() {
    for lockdown in [false, true] {
        let world = World::frozen().await;
        let (stack, (alice, bob)) = (&world.stack, world.pair().await);
        bob.configure(|settings| settings.lockdown = lockdown).await.unwrap();
        world.settle(&[&alice, &bob]).await;
        alice.say(&bob, "garbled").await;
        put_back(stack, damaged(&withhold(stack).await)).await;
        stack.on_call(|call| {
            let refused = [PostAnonymous::ROUTE, PostSealed::ROUTE].contains(&&*call.operation);
            refused.then_some(Fault::Error { status: 503, code: "ServiceUnavailable" })
        });
        bob.sync().await.ok();

        stack.clear_faults();
        kill_mailboxes(stack).await;
        kill_tokens(stack, &alice).await;
        stack.clear_trace();
        bob.sync().await.unwrap();
        assert!(!requests::<PostSealed>(stack).is_empty());
        assert_eq!(requests::<PostIdentified>(stack).is_empty(), lockdown);
    }
}
