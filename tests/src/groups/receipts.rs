//! Ticks in a group: one for each member, and the message's own once all have theirs.

use restante::{
    MessageId, Profile, ReadReceiptPolicy, Rights,
    State::{self, DeliveredClient, DeliveredRecipientRelay, Read},
};
use restante_protocol::{
    Blob, Code,
    api::{
        conversation::{News, Note, PostNote},
        post::DeviceCopy,
    },
};

use super::{
    Group,
    authority::{hand, intercept, peek},
    raw::{raw_pair, refusal},
    trio,
};
use crate::support::{Person, World, queues::inbox};

#[tokio::test(flavor = "multi_thread")]
async fn a_tick_turns_when_every_other_member_has_sent_theirs() {
    let world = World::new().await;
    let (group, [alice, bob, carol]) = trio(&world).await;
    let id = group.say(&alice, "hello").await.id;
    world.stack.settle().await;
    for (reader, reads, each, all) in [
        (&bob, false, [DeliveredClient, DeliveredRecipientRelay], DeliveredRecipientRelay),
        (&bob, true, [Read, DeliveredRecipientRelay], DeliveredRecipientRelay),
        (&carol, false, [Read, DeliveredClient], DeliveredClient),
        (&carol, true, [Read, Read], Read),
    ] {
        if reads {
            assert_eq!(reader.read(&group.chat).unwrap().len(), 1);
        }
        reader.sync().await.unwrap();
        alice.sync().await.unwrap();
        assert_eq!(ticks(&alice, id), each);
        assert_eq!(alice.state(id), all);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tick_does_not_wait_for_a_member_who_has_gone() {
    for bob_reads_first in [true, false] {
        let world = World::new().await;
        let (group, [alice, bob, carol]) = trio(&world).await;
        let laptop = world.link(&alice, "laptop").await;
        world.settle(&[&laptop, &alice, &laptop]).await;
        let id = group.say(&alice, "hello").await.id;
        let bob_reads = async || {
            world.settle(&[&bob]).await;
            bob.read(&group.chat).unwrap();
            world.settle(&[&bob, &alice]).await;
        };
        if bob_reads_first {
            bob_reads().await;
        }
        // Carol's own tick 2 must not count in Bob's place.
        world.settle(&[&carol]).await;
        alice.remove_member(&group.uri, carol.address()).await.unwrap();
        if !bob_reads_first {
            assert_eq!(alice.state(id), DeliveredRecipientRelay);
            bob_reads().await;
        }
        world.settle(&[&laptop]).await;
        laptop.refresh_group(&group.uri).await.unwrap();
        assert_eq!([alice.state(id), laptop.state(id)], [Read; 2], "{bob_reads_first}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_tick_turns_when_every_member_has_gone_without_one() {
    let world = World::new().await;
    let (group, [alice, bob, carol]) = trio(&world).await;
    let id = group.say(&alice, "hello").await.id;
    for member in [&bob, &carol] {
        alice.remove_member(&group.uri, member.address()).await.unwrap();
    }
    assert_eq!(alice.state(id), DeliveredRecipientRelay);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backlog_gets_one_receipt_which_goes_to_the_author_and_counts_once() {
    let world = World::new().await;
    let (group, [alice, bob, carol]) = trio(&world).await;
    let mut ids = Vec::new();
    for text in ["one", "two", "three"] {
        ids.push(group.say(&alice, text).await.id);
    }
    world.stack.settle().await;
    bob.sync().await.unwrap();

    assert!(receipts(&world, &carol).await.is_empty());
    let [receipt] = <[News; 1]>::try_from(receipts(&world, &alice).await).unwrap();
    hand(&world.stack, inbox(&alice), &group.uri, receipt).await;
    alice.sync().await.unwrap();
    for id in ids {
        assert_eq!(ticks(&alice, id), [DeliveredClient, DeliveredRecipientRelay]);
        assert_eq!(alice.state(id), DeliveredRecipientRelay);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_receipt_that_is_altered_or_moved_to_another_group_turns_no_tick() {
    let world = World::new().await;
    let (group, [alice, bob, _]) = trio(&world).await;
    let other = Group::of(&alice, &[&bob]).await;
    let id = group.say(&alice, "hello").await.id;
    world.settle(&[&bob]).await;
    let [receipt] = <[News; 1]>::try_from(receipts(&world, &alice).await).unwrap();
    intercept(&world.stack, inbox(&alice)).await;

    let News::Receipt { mut body } = receipt.clone() else { unreachable!() };
    *body.0.last_mut().unwrap() ^= 1;
    hand(&world.stack, inbox(&alice), &group.uri, News::Receipt { body }).await;
    hand(&world.stack, inbox(&alice), &other.uri, receipt.clone()).await;
    alice.sync().await.unwrap();
    assert_eq!(ticks(&alice, id), [DeliveredRecipientRelay; 2]);

    hand(&world.stack, inbox(&alice), &group.uri, receipt).await;
    alice.sync().await.unwrap();
    assert_eq!(ticks(&alice, id), [DeliveredClient, DeliveredRecipientRelay]);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_readers_policy_decides_their_read_receipt() {
    let world = World::new().await;
    let (group, [alice, bob, carol]) = trio(&world).await;
    let mut policy = ReadReceiptPolicy::default();
    policy.disabled_for.insert(alice.address().clone());
    carol.set_read_receipt_policy(&policy).await.unwrap();
    let (hers, his) = (group.say(&alice, "hers").await.id, group.say(&bob, "his").await.id);
    world.settle(&[&alice, &bob, &carol]).await;
    for reader in [&alice, &bob, &carol] {
        reader.read(&group.chat).unwrap();
    }
    world.settle(&[&alice, &bob, &carol]).await;

    assert_eq!(ticks(&alice, hers), [Read, DeliveredClient]);
    assert_eq!((alice.state(hers), bob.state(his)), (DeliveredClient, Read));
}

#[tokio::test(flavor = "multi_thread")]
async fn notes_pass_only_between_an_author_and_those_the_message_was_for() {
    let world = World::new().await;
    let (group, [alice, bob, carol]) = raw_pair(&world.stack, Profile::Identity).await;
    let sequence = group.post(&alice).await.unwrap().sequence;
    group.join(&alice, &carol, Rights::MEMBER).await.unwrap();
    let receipt = Note::Receipt(group.message().await.body);
    let [key_to_alice, key_to_bob, key_to_carol] = [&alice, &bob, &carol].map(|to| Note::Key {
        to: to.identity.address.clone(),
        parcel: DeviceCopy { device: to.device(), body: Blob(vec![1; 64]) },
    });
    let call = |note| PostNote { conversation: group.uri.id, sequence, note };
    let request =
        Note::KeyRequest { to: alice.identity.address.clone(), sequences: vec![sequence] };

    for (from, note) in
        [(&carol, receipt.clone()), (&carol, request.clone()), (&alice, key_to_carol)]
    {
        assert_eq!(refusal(group.call(Some(from), None, &call(note)).await), Code::Forbidden);
    }
    for (from, note) in
        [(&bob, receipt), (&bob, request), (&alice, key_to_bob), (&bob, key_to_alice)]
    {
        group.call(Some(from), None, &call(note)).await.unwrap();
    }
    assert!(peek(&world.stack, carol.inbox()).await.is_empty());
}

/// In the order of the other members' addresses.
fn ticks(author: &Person, id: MessageId) -> Vec<State> {
    author.member_ticks(id).unwrap().iter().map(|tick| tick.state).collect()
}

async fn receipts(world: &World, person: &Person) -> Vec<News> {
    let mut mail = peek(&world.stack, inbox(person)).await;
    mail.retain(|news| matches!(news, News::Receipt { .. }));
    mail
}
