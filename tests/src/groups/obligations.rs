//! Every obligation ends in a visible state.

use std::time::Duration;

use restante::{
    DeadLetter, FanoutState,
    ObligationState::{Cancelled, Delivered, Exhausted, Pending},
};
use restante_dev::{Fault, Gate};
use restante_protocol::{Clock, limits};
use restante_store::obligations::MessageRef;

use super::{break_inbox, on_fanout_jobs, trio};
use crate::support::{
    Person, World,
    queues::{inbox, set_counters},
};

/// A full queue is counted again at most this often.
const RECOUNT: Duration = Duration::from_secs(10);

#[tokio::test(flavor = "multi_thread")]
async fn a_message_is_owed_to_the_members_of_its_revision_and_to_its_author() {
    let world = World::new().await;
    let (group, [alice, bob, carol]) = trio(&world).await;
    let (gate, dave) = (Gate::default(), world.person("dave").await);
    on_fanout_jobs(&world.stack, Fault::Hold(gate.clone()));
    let id = group.say(&bob, "hello").await.id;
    assert_eq!(bob.fanout(&group.uri, id).await.unwrap().state, FanoutState::Queued);

    group.add(&alice, &dave).await;
    alice.remove_member(&group.uri, carol.address()).await.unwrap();
    assert_eq!(group.obligations(&bob, id).await, [Pending; 3]);
    gate.open();
    let fanout = bob.wait_for_fanout(&group.uri, id).await.unwrap();
    assert_eq!(fanout.state, FanoutState::Delivered);
    let recipients: Vec<_> = fanout.obligations.iter().map(|owed| owed.recipient.name()).collect();
    assert_eq!(recipients, ["alice", "bob", "carol"]);

    world.settle(&[&alice, &carol, &dave]).await;
    assert_eq!(group.texts(&carol), ["hello"]);
    assert!(group.texts(&dave).is_empty());
    assert_eq!(alice.fanout(&group.uri, id).await.unwrap(), fanout);
    assert_eq!(carol.fanout(&group.uri, id).await.unwrap_err().code(), "forbidden");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_inbox_is_told_to_fetch_and_a_block_is_cancelled() {
    let world = World::new().await;
    let (group, [alice, bob, carol]) = trio(&world).await;
    world.stack.clock().freeze();
    fill_inbox(&world, &bob).await;
    carol.set_group_preferences(&group.uri, |own| own.blocked = true).await.unwrap();
    let id = group.say(&alice, "one").await.id;
    world.stack.settle().await;
    assert_eq!(group.obligations(&alice, id).await, [Delivered, Delivered, Cancelled]);
    assert_eq!(alice.fanout(&group.uri, id).await.unwrap().state, FanoutState::Partial);

    alice.set_group_preferences(&group.uri, |own| own.blocked = true).await.unwrap();
    let nowhere = group.say(&alice, "two").await.id;
    assert_eq!(
        alice.wait_for_fanout(&group.uri, nowhere).await.unwrap().state,
        FanoutState::Partial
    );

    // Both states are final. What follows arrives, though its key went with the first message.
    for person in [&alice, &carol] {
        person.set_group_preferences(&group.uri, |own| own.blocked = false).await.unwrap();
    }
    world.advance(2 * limits::MINUTE);
    group.say(&alice, "three").await;
    world.settle(&[&bob, &carol, &alice]).await;
    assert_eq!(group.obligations(&alice, id).await, [Delivered, Delivered, Cancelled]);
    assert!(alice.dead_letters(&group.uri).await.unwrap().is_empty());
    assert_eq!(group.texts(&bob), ["one", "two", "three"]);
    assert_eq!(group.texts(&carol), ["three"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_block_cancels_a_pending_delivery_and_leaves_the_recipients_as_they_were() {
    let world = World::new().await;
    let (group, [alice, _, carol]) = trio(&world).await;
    let gate = Gate::default();
    on_fanout_jobs(&world.stack, Fault::Hold(gate.clone()));
    let id = group.say(&alice, "hello").await.id;
    carol.set_group_preferences(&group.uri, |own| own.blocked = true).await.unwrap();
    assert_eq!(group.obligations(&alice, id).await, [Pending; 3]);
    gate.open();
    world.settle(&[&carol]).await;
    assert_eq!(group.obligations(&alice, id).await, [Delivered, Delivered, Cancelled]);
    assert!(group.texts(&carol).is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_failed_attempts_make_a_dead_letter_that_the_owner_can_retry() {
    let world = World::new().await;
    let (group, [alice, bob, carol]) = trio(&world).await;
    world.stack.clock().freeze();
    break_inbox(&world.stack, &carol);
    let id = group.say(&bob, "at last").await.id;
    let at = MessageRef { conversation: group.uri.id, sequence: 1 };
    for (earlier, pause) in limits::DELIVERY_BACKOFF.into_iter().enumerate() {
        world.stack.settle().await;
        let result = world.stack.store().page_results(at, &[0]).await.unwrap().remove(0);
        assert_eq!(result.states, [Delivered, Delivered, Pending]);
        assert_eq!((result.attempts, result.next.since(result.tried)), (earlier + 1, pause));
        world.advance(pause + limits::MINUTE);
    }
    world.stack.settle().await;
    assert_eq!(group.obligations(&bob, id).await, [Delivered, Delivered, Exhausted]);
    for person in [&alice, &bob] {
        assert_eq!(person.dead_letters(&group.uri).await.unwrap(), [DeadLetter::new(id, 1)]);
    }
    assert!(carol.dead_letters(&group.uri).await.unwrap().is_empty());

    world.stack.clear_faults();
    world.advance(limits::DAY);
    world.settle(&[&carol]).await;
    assert_eq!(group.texts(&carol), ["at last"], "the daily check has fetched it");
    assert_eq!(group.obligations(&bob, id).await, [Delivered, Delivered, Exhausted]);
    alice.retry_fanout(&group.uri, id).await.unwrap();
    world.settle(&[&alice, &carol]).await;
    assert_eq!(group.obligations(&alice, id).await, [Delivered; 3]);
    assert!(alice.dead_letters(&group.uri).await.unwrap().is_empty());
    for person in [&alice, &carol] {
        assert_eq!(group.texts(person), ["at last"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_no_worker_ever_tries_is_given_up_visibly_and_listed_for_30_days() {
    let world = World::new().await;
    let (group, [alice, ..]) = trio(&world).await;
    on_fanout_jobs(&world.stack, Fault::Drop);
    let id = group.say(&alice, "stuck").await.id;
    world.stack.settle().await;
    world.advance(limits::days(4));
    world.stack.settle().await;
    assert_eq!(group.obligations(&alice, id).await, [Exhausted; 3]);
    assert_eq!(alice.fanout(&group.uri, id).await.unwrap().state, FanoutState::Failed);
    assert_eq!(alice.dead_letters(&group.uri).await.unwrap().len(), 1);

    world.advance(limits::days(27));
    assert!(alice.dead_letters(&group.uri).await.unwrap().is_empty());
}

/// Gives an inbox the head of one that has just been counted and found full.
async fn fill_inbox(world: &World, person: &Person) {
    let slot = world.stack.clock().now().periods(RECOUNT);
    let counters = [("c", limits::QUEUE_SHARED_ENTRIES), ("rs", slot), ("rd", slot)];
    set_counters(&world.stack, inbox(person), &counters).await;
}
