//! A recovery that keeps the other devices.

use restante::{Client, Clock, GroupOptions, Recovery, Route};
use restante_crypto::recovery::{RecoverySecret, parse_phrase};
use restante_protocol::api::{
    mailbox::{CloseMailboxes, DrainMailboxes, token_epoch},
    post::PostAnonymous,
};

use super::device_ids;
use crate::support::{Person, World, trace::requests};

async fn recover_keeping(world: &World, lost: &Person, label: &str) -> restante::Result<Person> {
    let mut recovery = Recovery::with_phrase("alice", world.stack.http(), &lost.phrase)?;
    recovery.keep_devices = true;
    let options = world.options(label);
    let client = Client::recover_with(options.clone(), recovery).await?;
    Ok(Person { client, options, phrase: lost.phrase.clone() })
}

#[tokio::test(flavor = "multi_thread")]
async fn kept_devices_go_on_working_and_give_the_new_one_their_history() {
    let world = World::new().await;
    let (lost, bob) = world.pair().await;
    let laptop = world.link(&lost, "laptop").await;
    let uri = bob.create_group(GroupOptions::new("Choir")).await.unwrap().uri;
    bob.bring_in(&uri, &lost).await;
    let group = uri.into();
    world.settle(&[&laptop, &lost, &bob]).await;

    let phone = recover_keeping(&world, &lost, "new").await.unwrap();
    world.settle(&[&laptop, &phone, &bob]).await;
    assert_eq!(device_ids(&laptop), [phone.device(), lost.device(), laptop.device()]);
    assert_eq!(lost.revoke_device(laptop.device()).await.unwrap_err().code(), "not_first_device");
    laptop.say(&bob, "from the laptop").await;
    laptop.say_in(&group, "from the laptop").await;
    bob.say(&phone, "to both").await;
    bob.say_in(&group, "to both").await;
    world.settle(&[&laptop, &phone, &bob]).await;
    for person in [&phone, &laptop] {
        assert_eq!(person.texts(&bob), ["hello", "hi", "from the laptop", "to both"]);
        assert_eq!(person.texts_in(&group), ["from the laptop", "to both"]);
        assert_eq!(person.back_up().await.unwrap(), 6);
    }
    assert_eq!(bob.texts_in(&group), ["from the laptop", "to both"]);
    assert!([&phone, &laptop, &bob].iter().all(|person| person.unreadable().is_empty()));
}

#[tokio::test(flavor = "multi_thread")]
async fn revoking_a_kept_device_closes_the_mailboxes_of_its_own_generation() {
    let world = World::new().await;
    let (lost, _bob) = world.pair().await;
    world.stack.clear_trace();
    lost.sync().await.unwrap();
    let drained = requests::<DrainMailboxes>(&world.stack);
    let mailbox = drained[0].mailboxes[0].drain_key.queue();

    recover_keeping(&world, &lost, "second").await.unwrap();
    let phone = recover_keeping(&world, &lost, "third").await.unwrap();
    phone.revoke_device(lost.device()).await.unwrap();
    let closed = requests::<CloseMailboxes>(&world.stack);
    assert!(closed.iter().flat_map(|call| &call.drain_keys).any(|key| key.queue() == mailbox));
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_devices_cannot_all_be_kept() {
    let world = World::new().await;
    let phone = world.person("alice").await;
    for number in 1..8 {
        world.link(&phone, &number.to_string()).await;
    }
    assert_eq!(recover_keeping(&world, &phone, "new").await.err().unwrap().code(), "too_large");
    phone.sync().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kept_device_moves_to_mailboxes_that_the_lost_one_cannot_derive() {
    let world = World::new().await;
    let (lost, bob) = world.pair().await;
    let laptop = world.link(&lost, "laptop").await;
    world.settle(&[&laptop, &lost, &bob]).await;
    let phone = recover_keeping(&world, &lost, "new").await.unwrap();
    world.settle(&[&laptop, &phone, &bob]).await;

    world.stack.clear_trace();
    assert_eq!(bob.say(&phone, "after").await.route, Route::Anonymous);
    let posts = requests::<PostAnonymous>(&world.stack);
    let secret = RecoverySecret::new(&parse_phrase(&lost.phrase).unwrap(), lost.address());
    let epoch = token_epoch(world.stack.clock().now());
    let is_written_to = |generation| {
        let seed = secret.generation(generation).mailbox_seed(laptop.device());
        let mut queues = (0..16).map(|index| seed.drain_key(epoch, index).queue());
        queues.any(|queue| posts.iter().any(|post| post.mailbox.queue() == queue))
    };
    assert_eq!([1, 2].map(is_written_to), [false, true]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kept_device_that_is_promoted_revokes_the_lost_one_and_deletes_the_account() {
    let world = World::new().await;
    let (lost, bob) = world.pair().await;
    let laptop = world.link(&lost, "laptop").await;
    world.settle(&[&laptop, &lost, &bob]).await;
    let phone = recover_keeping(&world, &lost, "new").await.unwrap();
    world.settle(&[&laptop, &phone, &bob]).await;
    phone.promote_device(laptop.device()).await.unwrap();
    world.settle(&[&laptop, &phone]).await;

    laptop.revoke_device(lost.device()).await.unwrap();
    world.settle(&[&laptop, &phone]).await;
    assert_eq!(device_ids(&phone), [laptop.device(), phone.device()]);
    laptop.delete_account().await.unwrap();
}
