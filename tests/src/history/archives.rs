//! Saving to an archive, and restoring from it.

use std::fs;

use restante::{ArchiveLocation, Draft, Query, State};

use super::{folder_archive, linked, search};
use crate::{
    devices::recover,
    support::{World, files_under},
};

#[tokio::test(flavor = "multi_thread")]
async fn an_archive_in_a_folder_or_a_bucket_grows_by_what_is_new_and_restores_once() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let places = [folder_archive(&world), ArchiveLocation::Bucket(world.bucket())];
    for place in &places {
        assert_eq!(alice.restore_archive(place).await.unwrap_err().code(), "no_archive");
        assert_eq!(alice.save_archive(place).await.unwrap(), 2);
        assert_eq!(alice.save_archive(place).await.unwrap(), 0);
    }
    let mut segments = files_under(&world.path("archive"));
    segments.retain(|(path, _)| !path.ends_with("manifest.restante"));
    assert_eq!(segments.len(), 1);

    alice.say(&bob, "one more").await;
    bob.sync().await.unwrap();
    bob.read(&alice.chat()).unwrap();
    world.settle(&[&bob, &alice]).await;
    let history = alice.history(&Query::chat(bob.chat())).unwrap();
    for (number, place) in places.iter().enumerate() {
        assert_eq!(alice.save_archive(place).await.unwrap(), 1);
        let device = world.link(&alice, &format!("device-{number}")).await;
        assert_eq!(device.restore_archive(place).await.unwrap(), 3);
        assert_eq!(device.restore_archive(place).await.unwrap(), 0);
        assert_eq!(device.history(&Query::chat(bob.chat())).unwrap(), history);
        assert_eq!(search(&device, "more"), ["one more"]);
    }
    assert!(files_under(&world.path("archive")).contains(&segments[0]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_was_queued_during_one_save_is_added_by_the_next() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let archive = folder_archive(&world);
    fs::write(world.path("photo"), "pixels").unwrap();
    alice.queue(&bob.chat(), Draft::file(world.path("photo"))).unwrap();
    alice.say(&bob, "overtakes the photo").await;
    let first = alice.save_archive(&archive).await.unwrap();

    alice.resume_uploads().await.unwrap();
    let second = alice.save_archive(&archive).await.unwrap();

    let device = world.link(&alice, "alice-2").await;
    assert_eq!(device.restore_archive(&archive).await.unwrap(), 4);
    assert_eq!(first + second, 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn restoring_an_older_archive_turns_back_neither_sessions_nor_ticks() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let id = alice.say(&bob, "before").await.id;
    alice.save_archive(&folder_archive(&world)).await.unwrap();
    bob.say(&alice, "between").await;
    alice.say(&bob, "between too").await;

    assert_eq!(alice.restore_archive(&folder_archive(&world)).await.unwrap(), 0);
    assert_eq!(alice.state(id), State::DeliveredClient);
    alice.say(&bob, "after").await;
    bob.sync().await.unwrap();

    assert_eq!(bob.texts(&alice), ["hello", "hi", "before", "between", "between too", "after"]);
    assert_eq!([alice.unreadable(), bob.unreadable()].concat(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_or_foreign_archive_is_refused_and_harms_nothing() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let archive = folder_archive(&world);
    alice.save_archive(&archive).await.unwrap();
    let device = linked(&world, &alice, "alice-2").await;
    device.say(&bob, "its own").await;
    alice.say(&bob, "in a second segment").await;
    alice.save_archive(&archive).await.unwrap();
    let mut files = files_under(&world.path("archive"));
    files.sort();
    assert_eq!(files.len(), 3);

    for (position, (path, intact)) in files.iter().enumerate() {
        let mut altered = intact.clone();
        altered[intact.len() / 2] ^= 1;
        let (truncated, other) = (&intact[..intact.len() - 1], &files[(position + 1) % 3].1[..]);
        for damaged in [&altered[..], truncated, other, &[]] {
            fs::write(path, damaged).unwrap();
            assert_eq!(
                device.restore_archive(&archive).await.unwrap_err().code(),
                "archive_damaged"
            );
        }
        fs::remove_file(path).unwrap();
        device.restore_archive(&archive).await.unwrap_err();
        assert_eq!(device.texts(&bob), ["hello", "hi", "its own"]);
        fs::write(path, intact).unwrap();
    }
    assert_eq!(bob.restore_archive(&archive).await.unwrap_err().code(), "archive_damaged");
    assert_eq!(bob.save_archive(&archive).await.unwrap_err().code(), "archive_damaged");

    assert_eq!(device.restore_archive(&archive).await.unwrap(), 1);
    assert_eq!(device.texts(&bob), ["hello", "hi", "its own", "in a second segment"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_restores_an_archive_as_its_first_call_after_approval() {
    let world = World::new().await;
    let (alice, _bob) = world.pair().await;
    alice.save_archive(&folder_archive(&world)).await.unwrap();

    let device = world.link(&alice, "alice-2").await;

    assert_eq!(device.restore_archive(&folder_archive(&world)).await.unwrap(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn revoking_and_recovering_change_the_archive_key_and_lose_no_history() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let archive = folder_archive(&world);
    alice.set_backup(false).await.unwrap();
    alice.save_archive(&archive).await.unwrap();
    let (revoked, kept) =
        (world.link(&alice, "revoked").await, linked(&world, &alice, "kept").await);
    assert_eq!(revoked.restore_archive(&archive).await.unwrap(), 2);

    alice.revoke_device(revoked.device()).await.unwrap();
    kept.say(&bob, "after revoking").await;
    assert_eq!(kept.save_archive(&archive).await.unwrap(), 3);
    revoked.restore_archive(&archive).await.unwrap_err();
    assert_eq!(revoked.texts(&bob), ["hello", "hi"]);
    assert_eq!(kept.restore_archive(&archive).await.unwrap(), 0);

    let recovered = recover(&world, &alice, "recovered").await;
    assert_eq!(recovered.restore_archive(&archive).await.unwrap(), 3);
    recovered.say(&bob, "after recovering").await;
    assert_eq!(recovered.texts(&bob), ["hello", "hi", "after revoking", "after recovering"]);
    recovered.save_archive(&archive).await.unwrap();
    alice.restore_archive(&archive).await.unwrap_err();
    assert_eq!(search(&alice, "recovering"), [""; 0]);
}
