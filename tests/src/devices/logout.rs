//! Any device can leave the account.

use restante::{Client, Draft};

use super::{device_ids, recover};
use crate::support::{Person, World, copy_folder, files_under};

#[tokio::test(flavor = "multi_thread")]
async fn a_device_that_logs_out_is_refused_at_once_and_then_revoked() {
    let world = World::new().await;
    let (phone, bob) = world.pair().await;
    let laptop = world.link(&phone, "laptop").await;
    world.settle(&[&laptop, &phone, &bob]).await;
    std::fs::write(world.path("photo"), "pixels").unwrap();
    laptop.send(&bob.chat(), Draft::file(world.path("photo"))).await.unwrap();
    laptop.say(&bob, "last words").await;
    copy_folder(&laptop.options.home, &world.path("copy"));

    laptop.log_out().await.unwrap();
    assert_eq!(Client::open(laptop.options.clone()).unwrap_err().code(), "not_initialized");
    assert!(
        files_under(&laptop.options.home)
            .iter()
            .all(|(path, _)| path.parent() == Some(&laptop.options.home))
    );
    let copy = Client::open(world.options("copy")).unwrap();
    assert_eq!(copy.sync().await.unwrap_err().code(), "unknown_device");
    assert_eq!(copy.backup_status().await.unwrap_err().code(), "unknown_device");

    phone.sync().await.unwrap();
    let account = world.stack.store().account(phone.address()).await.unwrap().unwrap();
    assert_eq!(Vec::from_iter(account.identity.device_ids()), [phone.device()]);
    assert_eq!(phone.texts(&bob).last().unwrap(), "last words");
    // One that the relay refuses can still clear its home.
    copy.log_out().await.unwrap();
    world.link(&phone, "laptop").await.sync().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_first_device_hands_its_place_to_another_as_it_logs_out() {
    let world = World::new().await;
    let (phone, bob) = world.pair().await;
    let laptop = world.link(&phone, "laptop").await;
    world.settle(&[&laptop, &phone, &bob]).await;
    phone.log_out().await.unwrap();

    world.advance(restante_protocol::limits::days(45));
    bob.say(&laptop, "still there?").await;
    world.settle(&[&laptop, &bob]).await;
    assert_eq!(device_ids(&laptop), [laptop.device()]);
    let tablet: Person = world.link(&laptop, "tablet").await;
    tablet.sync().await.unwrap();
    assert_eq!(tablet.texts(&bob), ["hello", "hi", "still there?"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_device_saves_its_history_and_leaves_no_message_unsent() {
    let world = World::new().await;
    let (phone, bob) = world.pair().await;
    std::fs::write(world.path("photo"), "pixels").unwrap();
    let unsent = phone.queue(&bob.chat(), Draft::file(world.path("photo"))).unwrap().id;
    assert_eq!(phone.log_out().await.unwrap_err().code(), "outbox_not_empty");
    phone.cancel(unsent).unwrap();
    phone.log_out().await.unwrap();

    bob.say(&phone, "meanwhile").await;
    let new = recover(&world, &phone, "new").await;
    world.settle(&[&new, &bob]).await;
    assert_eq!(new.texts(&bob), ["hello", "hi", "meanwhile"]);
}
