//! Who is given a sender key, when it is replaced, and how a lost one is repaired.

use std::time::Duration;

use restante::{MessageId, State};
use restante_crypto::group::{KeyId, key_id};
use restante_protocol::{
    api::conversation::{Delivered, News, Note, PostMessage, PostNote},
    limits,
};

use super::{
    Group,
    authority::{hand, intercept, only_message, peek},
    three_people, trio,
};
use crate::support::{Person, World, copy_folder, queues::inbox, trace::requests, while_closed};

/// After this long, a message whose key has not come is reported.
const REPORTED_AFTER: Duration = Duration::from_secs(31);

/// The text of a row that stands for missing messages.
const GAP: &str = "";

#[tokio::test(flavor = "multi_thread")]
async fn a_removed_member_cannot_decrypt_later_ciphertext_that_is_handed_to_them() {
    let world = World::new().await;
    let (group, [alice, bob, carol]) = trio(&world).await;
    group.say(&bob, "before").await;
    world.settle(&[&alice, &bob, &carol]).await;
    let old_key = last_key(&world);
    alice.remove_member(&group.uri, carol.address()).await.unwrap();
    carol.sync().await.unwrap();

    group.say(&bob, "after").await;
    assert_ne!(last_key(&world), old_key);
    assert!(peek(&world.stack, inbox(&carol)).await.is_empty());
    let message = only_message(peek(&world.stack, inbox(&alice)).await);
    ask_in_vain(&world, &group, &bob, &carol, message).await;
    assert_eq!(group.texts(&carol), ["before", GAP]);
    assert_eq!(carol.unreadable(), ["missing_key"]);
    alice.sync().await.unwrap();
    assert_eq!(group.texts(&alice), ["before", "after"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_member_cannot_decrypt_earlier_ciphertext_that_is_handed_to_them() {
    let world = World::new().await;
    let [alice, bob, carol] = three_people(&world).await;
    let group = Group::of(&alice, &[&bob]).await;
    group.say(&alice, "before").await;
    let message = only_message(peek(&world.stack, inbox(&bob)).await);
    group.add(&alice, &carol).await;
    group.say(&alice, "after").await;
    world.settle(&[&carol]).await;

    ask_in_vain(&world, &group, &alice, &carol, message).await;
    assert_eq!(group.texts(&carol), ["after"]);
    assert_eq!(carol.unreadable(), [""; 0], "it was never hers to miss");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_key_is_reported_and_then_repaired_by_the_author() {
    let world = World::new().await;
    let (group, [alice, bob, carol]) = trio(&world).await;
    let sent = group.say(&alice, "one").await;
    let message = only_message(intercept(&world.stack, inbox(&bob)).await);
    let keyless = News::Message(Delivered { parcel: None, ..message });
    hand(&world.stack, inbox(&bob), &group.uri, keyless).await;
    group.say(&alice, "two").await;

    world.settle(&[&bob]).await;
    world.advance(REPORTED_AFTER);
    bob.sync().await.unwrap();
    assert_eq!(bob.unreadable(), ["missing_key", "missing_key"]);
    assert_eq!(group.texts(&bob), [GAP]);
    assert!(peek(&world.stack, inbox(&bob)).await.is_empty(), "it does not block the queue");

    world.settle(&[&alice, &bob, &carol]).await;
    assert!(keys_given(&world) > 0);
    assert_eq!(group.texts(&bob), ["one", "two"]);
    assert_eq!(alice.state(sent.id), State::DeliveredClient);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_copy_does_not_call_a_key_forged_that_a_later_copy_asked_a_new_member_for() {
    let world = World::new().await;
    let (home, backup) = (world.path("bob"), world.path("backup"));
    let [alice, bob, carol] = three_people(&world).await;
    let group = Group::of(&alice, &[&bob]).await;
    let bob = while_closed(bob, || copy_folder(&home, &backup));
    group.add(&alice, &carol).await;
    world.settle(&[&bob]).await;
    group.say(&carol, "forgotten").await;
    let message = only_message(intercept(&world.stack, inbox(&bob)).await);
    let keyless = News::Message(Delivered { parcel: None, ..message });
    hand(&world.stack, inbox(&bob), &group.uri, keyless).await;
    world.settle(&[&bob]).await;

    let bob = while_closed(bob, || copy_folder(&backup, &home));
    world.settle(&[&carol]).await;
    assert_eq!(keys_given(&world), 1);
    world.settle(&[&bob]).await;
    assert_eq!(bob.unreadable(), [""; 0]);

    group.say(&carol, "later").await;
    for _ in 0..2 {
        world.settle(&[&bob, &carol]).await;
    }
    assert_eq!(group.texts(&bob), ["forgotten", "later"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_overtakes_its_key_waits_for_it() {
    let world = World::new().await;
    let (group, [alice, bob, _]) = trio(&world).await;
    group.say(&alice, "one").await;
    let first = only_message(intercept(&world.stack, inbox(&bob)).await);
    group.say(&alice, "two").await;
    world.settle(&[&bob]).await;

    hand(&world.stack, inbox(&bob), &group.uri, News::Message(first)).await;
    bob.sync().await.unwrap();
    assert_eq!(group.texts(&bob), ["one", "two"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_altered_or_reattributed_message_is_reported_and_never_shown() {
    let world = World::new().await;
    let (group, [alice, bob, carol]) = trio(&world).await;
    group.say(&alice, "mine").await;
    let message = only_message(intercept(&world.stack, inbox(&bob)).await);
    let mut damaged = message.clone();
    damaged.body.0[100] ^= 1;
    for altered in [
        damaged,
        Delivered { id: MessageId::random(&mut rand::rng()), ..message.clone() },
        Delivered { author: Some(carol.address().clone()), ..message.clone() },
    ] {
        hand(&world.stack, inbox(&bob), &group.uri, News::Message(altered)).await;
    }
    bob.sync().await.unwrap();
    world.advance(REPORTED_AFTER);
    bob.sync().await.unwrap();
    assert_eq!(bob.unreadable(), ["undecryptable", "unsupported", "missing_key"]);
    assert_eq!(group.texts(&bob), [GAP]);

    hand(&world.stack, inbox(&bob), &group.uri, News::Message(message)).await;
    bob.sync().await.unwrap();
    assert_eq!(group.texts(&bob), ["mine"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sender_key_is_sent_once_and_replaced_after_a_week() {
    let world = World::new().await;
    let (group, [alice, bob, _]) = trio(&world).await;
    group.say(&alice, "one").await;
    group.say(&alice, "two").await;
    let first = last_key(&world);
    world.stack.settle().await;
    world.advance(limits::days(7));
    group.say(&alice, "three").await;

    assert_ne!(last_key(&world), first);
    let posts = requests::<PostMessage>(&world.stack);
    let carried: Vec<_> = posts.iter().map(|post| post.parcels.is_some()).collect();
    assert_eq!(carried, [true, false, true]);
    world.settle(&[&bob]).await;
    assert_eq!(group.texts(&bob), ["one", "two", "three"]);
}

/// The sender key of the last message that was posted.
pub(super) fn last_key(world: &World) -> KeyId {
    key_id(&requests::<PostMessage>(&world.stack).last().unwrap().body).unwrap()
}

fn keys_given(world: &World) -> usize {
    let notes = requests::<PostNote>(&world.stack);
    notes.iter().filter(|call| matches!(call.note, Note::Key { .. })).count()
}

/// The authority hands `reader` a message, and asks its author for the key in the reader's name.
async fn ask_in_vain(
    world: &World,
    group: &Group,
    author: &Person,
    reader: &Person,
    message: Delivered,
) {
    let (from, device) = (reader.address().clone(), reader.device());
    let request = News::KeyRequest { from, device, sequences: vec![message.sequence] };
    hand(&world.stack, inbox(author), &group.uri, request).await;
    hand(&world.stack, inbox(reader), &group.uri, News::Message(message)).await;
    world.settle(&[reader, author]).await;
    world.advance(REPORTED_AFTER);
    reader.sync().await.unwrap();
    assert_eq!(keys_given(world), 0);
    assert!(peek(&world.stack, inbox(reader)).await.is_empty(), "the message was fetched");
}
