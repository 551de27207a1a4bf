//! Files in the cache and in the backup.

use std::fs;

use restante::{Draft, MessageId};
use restante_protocol::{api::media::SignDownloads, limits};

use super::{objects, problems, restored, world_with_quota};
use crate::support::{Person, World, contains, files_under, trace::requests};

const KIB: usize = 1024;

fn content(letter: u8, size: usize) -> Vec<u8> {
    vec![letter; size]
}

async fn send_file(world: &World, from: &Person, to: &Person, bytes: &[u8]) -> MessageId {
    fs::write(world.path("original"), bytes).unwrap();
    let id = from.send(&to.chat(), Draft::file(world.path("original"))).await.unwrap().id;
    to.sync().await.unwrap();
    world.advance(limits::MINUTE);
    id
}

async fn fetch(world: &World, person: &Person, id: MessageId) -> Result<Vec<u8>, String> {
    let downloaded = person.download(id, &world.path("copy")).await;
    downloaded.map(|_| fs::read(world.path("copy")).unwrap()).map_err(|it| it.code().to_owned())
}

fn cached_bytes(person: &Person) -> usize {
    files_under(&person.options.home.join("files")).iter().map(|(_, bytes)| bytes.len()).sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn files_that_were_sent_or_fetched_outlast_the_relays_thirty_days() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let (large, small) = (content(b'l', 5 * KIB * KIB), content(b's', KIB));
    let sent = send_file(&world, &alice, &bob, &large).await;
    let fetched = send_file(&world, &bob, &alice, &small).await;
    let ignored = send_file(&world, &bob, &alice, b"never opened").await;
    fetch(&world, &alice, fetched).await.unwrap();
    let media = files_under(&world.stack.media_folder());
    world.advance(limits::DAY);
    alice.sync().await.unwrap();
    alice.resume_uploads().await.unwrap();
    assert!(objects(&world).iter().all(|(_, saved)| media.iter().all(|(_, it)| it != saved)));

    world.advance(limits::days(40));
    let phone = restored(&world, &alice, "new").await;
    world.stack.clear_trace();
    assert!(fetch(&world, &phone, sent).await == Ok(large));
    assert_eq!(fetch(&world, &phone, fetched).await, Ok(small));
    assert_eq!(fetch(&world, &phone, ignored).await, Err("file_expired".to_owned()));

    phone.delete_message(sent).unwrap();
    phone.sync().await.unwrap();
    assert!(phone.backup_status().await.unwrap().bytes < 100 * KIB as u64);
    assert!(cached_bytes(&phone) < 100 * KIB);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cache_is_encrypted_and_drops_what_has_been_unused_longest() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let alice = alice.reopen(|options| options.file_cache_bytes = 150 * KIB as u64);
    let mut ids = Vec::new();
    for (letter, kib) in [(b'a', 64), (b'b', 64), (b'c', 64), (b'd', 200)] {
        ids.push(send_file(&world, &bob, &alice, &content(letter, kib * KIB)).await);
    }
    let mut went_to_relay = Vec::new();
    for at in [0, 1, 0, 2, 3, 0, 2, 1] {
        world.advance(limits::MINUTE);
        world.stack.clear_trace();
        assert_eq!(fetch(&world, &alice, ids[at]).await.unwrap()[0], b"abcd"[at]);
        went_to_relay.push(!requests::<SignDownloads>(&world.stack).is_empty());
        assert!((1..=150 * KIB).contains(&cached_bytes(&alice)));
    }
    assert_eq!(went_to_relay, [true, true, false, true, true, false, false, true]);
    assert!(
        files_under(&alice.options.home).iter().all(|(_, it)| !contains(it, content(b'b', 32)))
    );

    for (path, _) in files_under(&alice.options.home.join("files")) {
        fs::write(path, "damaged").unwrap();
    }
    assert!(fetch(&world, &alice, ids[1]).await == Ok(content(b'b', 64 * KIB)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_disappearing_file_enters_no_backup_and_leaves_the_cache() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    alice.set_disappearing(&bob.chat(), Some(limits::HOUR)).await.unwrap();
    send_file(&world, &alice, &bob, &content(b'x', 200 * KIB)).await;
    alice.back_up().await.unwrap();
    assert!(
        alice.backup_status().await.unwrap().bytes < 100 * KIB as u64 && cached_bytes(&alice) > 0
    );
    world.advance(limits::HOUR);
    alice.sync().await.unwrap();
    assert_eq!(cached_bytes(&alice), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn at_the_quota_the_oldest_files_go_and_the_text_stays() {
    let world = world_with_quota(1).await;
    let (alice, bob) = world.pair().await;
    let mut ids = Vec::new();
    for (letter, kib) in [(b'a', 400), (b'b', 400), (b'c', 400), (b'd', 2_000)] {
        ids.push(send_file(&world, &alice, &bob, &content(letter, kib * KIB)).await);
        assert_eq!(alice.back_up().await.unwrap(), 2 + ids.len() as u64);
        assert!(alice.backup_status().await.unwrap().bytes <= 1 << 20);
        assert_eq!(problems(&alice) == ["files_dropped"], ids.len() > 2);
        world.advance(limits::DAY);
    }
    world.advance(limits::days(40));
    let phone = restored(&world, &alice, "new").await;
    let mut are_kept = Vec::new();
    for id in &ids {
        are_kept.push(fetch(&world, &phone, *id).await.is_ok());
    }
    assert_eq!(are_kept, [false, true, true, false]);
    assert!(fetch(&world, &alice, ids[0]).await.is_ok(), "the device that had it still has");
}
