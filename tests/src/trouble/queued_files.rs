//! A queued file belongs to the client from the moment of the call.

use std::fs;

use restante::{MessageId, State};

use super::{downloaded, file_draft};
use crate::support::{Person, World, contains, files_under};

const LINE: &str = "the minutes of a private meeting\n";

#[tokio::test(flavor = "multi_thread")]
async fn a_queued_file_arrives_as_it_was_although_the_original_is_deleted_or_changed() {
    let world = World::frozen().await;
    let (alice, bob) = without_cache(&world).await;
    for replacement in [None, Some(content().to_uppercase()), Some(String::new())] {
        let id = queue_file(&world, &alice, &bob);
        match replacement {
            Some(text) => fs::write(world.path("original"), text).unwrap(),
            None => fs::remove_file(world.path("original")).unwrap(),
        }

        alice.reopen(|_| {}).resume_uploads().await.unwrap();
        assert_eq!(alice.state(id), State::DeliveredRecipientRelay);
        assert_eq!(copied_bytes(&alice), 0);
        bob.sync().await.unwrap();
        assert_eq!(downloaded(&world, &bob, id).await, content().as_bytes());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_copy_holds_no_plaintext() {
    let world = World::frozen().await;
    let (alice, bob) = world.pair().await;
    queue_file(&world, &alice, &bob);
    for (path, bytes) in files_under(&alice.options.home) {
        assert!(!contains(&bytes, LINE), "{path:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_copy_goes_when_its_message_is_sent_cancelled_or_deleted() {
    let world = World::frozen().await;
    let (alice, bob) = without_cache(&world).await;

    alice.cancel(queue_file(&world, &alice, &bob)).unwrap();
    assert_eq!(copied_bytes(&alice), 0);

    alice.delete_message(queue_file(&world, &alice, &bob)).unwrap();
    assert_eq!(copied_bytes(&alice), 0);

    let sent = alice.send(&bob.chat(), file_draft(&world, content().as_bytes())).await.unwrap();
    assert_eq!((sent.state, copied_bytes(&alice)), (State::DeliveredRecipientRelay, 0));
    bob.sync().await.unwrap();
    assert_eq!(bob.texts(&alice), ["hello", "hi", ""]);
}

/// The cache would keep the copy of a sent file.
async fn without_cache(world: &World) -> (Person, Person) {
    let (alice, bob) = world.pair().await;
    (alice.reopen(|options| options.file_cache_bytes = 0), bob)
}

fn content() -> String {
    LINE.repeat(1_000)
}

fn queue_file(world: &World, from: &Person, to: &Person) -> MessageId {
    let id = from.queue(&to.chat(), file_draft(world, content().as_bytes())).unwrap().id;
    assert!(copied_bytes(from) >= content().len());
    id
}

fn copied_bytes(person: &Person) -> usize {
    files_under(&person.options.home.join("files")).iter().map(|(_, bytes)| bytes.len()).sum()
}
