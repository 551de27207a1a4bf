//! A linked device gets the history, with or without a backup.

use restante::{Draft, Event, GroupOptions};
use restante_dev::{Fault, Gate, Service};
use restante_protocol::{api::media::CreateMedia, limits};

use super::{all_texts, long_text, objects};
use crate::support::{Person, World, trace::requests};

fn summary(person: &Person) -> Vec<(restante::Chat, u64, String)> {
    person.chats().unwrap().into_iter().map(|it| (it.chat, it.unread, it.last.text)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_linked_device_shows_the_same_chats_with_or_without_a_backup() {
    for has_backup in [true, false] {
        let world = World::new().await;
        let (phone, bob) = world.pair().await;
        phone.set_backup(has_backup).await.unwrap();
        let uri = bob.create_group(GroupOptions::new("Choir")).await.unwrap().uri;
        bob.bring_in(&uri, &phone).await;
        let group = uri.into();
        for number in 0..60 {
            bob.queue(&phone.chat(), Draft::text(number.to_string())).unwrap();
        }
        world.settle(&[&bob, &phone]).await;
        assert_eq!(phone.back_up().await.is_ok(), has_backup);
        phone.read(&bob.chat()).unwrap();
        world.advance(limits::MINUTE);
        bob.say_in(&group, "not saved yet").await;
        world.settle(&[&phone]).await;
        world.advance(limits::MINUTE);

        let laptop = world.link(&phone, "laptop").await;
        laptop.sync().await.unwrap();
        assert_eq!((all_texts(&laptop).len(), summary(&laptop)), (63, summary(&phone)));
        assert_eq!(laptop.texts(&bob), phone.texts(&bob));
        let events = laptop.take_events();
        assert!(events.iter().all(|event| matches!(event, Event::History { .. })), "{events:?}");
        assert!(matches!(events.last(), Some(Event::History { done, total, .. }) if done == total));
        assert_eq!(objects(&world).is_empty(), !has_backup);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_newest_come_first_and_a_device_that_is_killed_resumes() {
    let world = World::new().await;
    let (phone, bob) = world.pair().await;
    for letter in ['a', 'b', 'c', 'd'] {
        phone.say(&bob, &long_text(letter, 600)).await;
        world.advance(limits::MINUTE);
    }
    for number in 0..50 {
        bob.queue(&phone.chat(), Draft::text(number.to_string())).unwrap();
    }
    world.settle(&[&bob, &phone]).await;
    phone.back_up().await.unwrap();
    world.advance(limits::MINUTE);
    world.stack.clear_trace();
    let laptop = world.link(&phone, "laptop").await;
    assert_eq!(requests::<CreateMedia>(&world.stack).len(), 1, "the backup has the rest");

    let gate = Gate::default();
    let hold = Fault::Hold(gate.clone());
    world.stack.on_call(move |call| {
        (call.service == Service::S3 && call.body.contains("/backups/")).then(|| hold.clone())
    });
    tokio::select! {
        synced = laptop.sync() => panic!("it has not read the backup: {synced:?}"),
        () = gate.reached() => {}
    }
    assert_eq!(laptop.texts(&bob), phone.texts(&bob)[6..]);
    assert!(matches!(laptop.take_events()[..], [Event::History { done: 50, total: 106, .. }]));

    world.stack.clear_faults();
    gate.open();
    let laptop = laptop.reopen(|_| {});
    laptop.sync().await.unwrap();
    assert!(laptop.texts(&bob) == phone.texts(&bob));
    assert!(matches!(
        laptop.take_events().last(),
        Some(Event::History { done: 106, total: 106, .. })
    ));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handover_in_several_parts_goes_on_after_the_first_device_is_killed() {
    let world = World::new().await;
    let (phone, bob) = world.pair().await;
    phone.set_backup(false).await.unwrap();
    for letter in ['a', 'b', 'c', 'd', 'e'] {
        phone.say(&bob, &long_text(letter, 600)).await;
    }
    let gate = Gate::default();
    let (hold, puts) = (Fault::Hold(gate.clone()), std::sync::atomic::AtomicU32::new(0));
    world.stack.on_call(move |call| {
        let is_put = call.service == Service::S3 && call.operation == "PUT";
        (is_put && puts.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 1)
            .then(|| hold.clone())
    });
    let options = world.options("laptop");
    let (client, code) =
        restante::Client::request_device(options.clone(), "alice", world.stack.http())
            .await
            .unwrap();
    tokio::select! {
        approved = phone.approve_device(&code) => panic!("there is only one part: {approved:?}"),
        () = gate.reached() => {}
    }
    gate.open();
    let (phone, laptop) = (phone.reopen(|_| {}), Person { client, options, phrase: String::new() });
    world.settle(&[&phone, &laptop]).await;
    assert!(laptop.texts(&bob) == phone.texts(&bob));
}
