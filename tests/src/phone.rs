//! A phone's life: suspended, woken by a push, and moved between networks.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use restante::{
    Chat, Client, ConnectionState, Draft, Event, GroupOptions, GroupPreferences, LinkOptions,
    Options, Phone, Rights, State, StoreKey, Wakeup, background_sync,
};
use restante_dev::{Fault, Gate, Service};
use restante_protocol::limits::CHUNK_BYTES;

use crate::support::{PATIENCE, Person, World, eventually, files_under, until};

/// Bob as a phone, and the options with which another process opens his store.
fn phone_of(Person { client, options, .. }: Person) -> (Phone, Options) {
    (Phone::new(client), options)
}

async fn live(phone: &Phone) {
    let state = phone.state();
    until("it is live", || matches!(*state.borrow(), ConnectionState::Live)).await;
}

/// Handles events up to the next message, which it leaves unhandled.
async fn next_text(phone: Phone) -> String {
    let mut handled = None;
    loop {
        match tokio::time::timeout(PATIENCE, phone.next_event(handled)).await.unwrap().unwrap() {
            (_, Event::Message(message)) => return message.text,
            (id, _) => handled = Some(id),
        }
    }
}

async fn wake(options: &Options) -> Wakeup {
    let wakeup = background_sync(options.clone(), PATIENCE).await.unwrap();
    assert!(wakeup.error.is_none(), "{wakeup:?}");
    wakeup
}

fn texts<'a>(events: impl Iterator<Item = &'a Event>) -> Vec<&'a str> {
    let text = |event: &'a Event| match event {
        Event::Message(message) => Some(message.text.as_str()),
        _ => None,
    };
    events.filter_map(text).collect()
}

fn shown(wakeup: &Wakeup) -> Vec<&str> {
    texts(wakeup.notices.iter().map(|notice| &notice.event))
}

/// SQLite removes its shared-memory file when the last connection, and so the last lock, goes.
fn store_is_open(options: &Options) -> bool {
    options.home.join("store.db-shm").exists()
}

fn hold(world: &World, service: Service, suffix: &'static str) -> Gate {
    let gate = Gate::default();
    let fault = Fault::Hold(gate.clone());
    world.stack.on_call(move |call| {
        (call.service == service && call.body.ends_with(suffix)).then(|| fault.clone())
    });
    gate
}

async fn group_of(creator: &Person, member: &Person, title: &str) -> restante::ConversationUri {
    let uri = creator.create_group(GroupOptions::new(title)).await.unwrap().uri;
    let mut options = LinkOptions::default();
    options.invite = true;
    let link = member.create_link(options).await.unwrap();
    creator.invite(&uri, &link, Rights::MEMBER).await.unwrap();
    uri
}

#[tokio::test(flavor = "multi_thread")]
async fn a_suspended_phone_has_no_socket_or_lock_and_misses_nothing() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let (to_bob, (phone, options)) = (bob.chat(), phone_of(bob));
    phone.connect().await.unwrap();
    live(&phone).await;
    let waiting = tokio::spawn(next_text(phone.clone()));
    assert!(store_is_open(&options) && !world.stack.connections().is_empty());

    phone.suspend().await.unwrap();
    assert!(!store_is_open(&options));
    assert!(matches!(*phone.state().borrow(), ConnectionState::Suspended));
    until("the sockets have closed", || world.stack.connections().is_empty()).await;
    let sent = alice.say_in(&to_bob, "while you were out").await;

    world.stack.settle().await;
    world.stack.clear_trace();
    phone.network_changed().await.unwrap();
    let refused = phone.run(|client| async move { client.sync().await }).await.unwrap_err();
    assert_eq!(refused.code(), "app_suspended");
    assert!(world.stack.trace().is_empty() && !store_is_open(&options));

    phone.resume().await.unwrap();
    assert_eq!(waiting.await.unwrap(), "while you were out");
    let status = alice.wait_for(sent.id, State::DeliveredClient).await.unwrap();
    assert_eq!(status.state, State::DeliveredClient);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_comes_again_until_it_is_handled() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    alice.say(&bob, "one").await;
    alice.say(&bob, "two").await;
    bob.sync().await.unwrap();
    let (phone, _) = phone_of(bob);
    assert_eq!(next_text(phone.clone()).await, "one");
    let (one, _) = phone.next_event(None).await.unwrap();

    // The new key must be the one that resuming uses.
    phone.protect(StoreKey::Raw([7; 32])).await.unwrap();
    phone.suspend().await.unwrap();
    phone.resume().await.unwrap();
    assert_eq!(next_text(phone.clone()).await, "one");
    assert_ne!(phone.next_event(Some(one)).await.unwrap().0, one);
    assert_eq!(next_text(phone).await, "two");
}

#[tokio::test(flavor = "multi_thread")]
async fn suspending_says_so_if_a_client_has_been_kept() {
    let world = World::new().await;
    let bob = world.person("bob").await;
    let phone = Phone::new(bob.client.clone());
    assert_eq!(phone.suspend().await.unwrap_err().code(), "still_in_use");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_network_change_replaces_sockets_that_have_gone_silent() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let (to_bob, mut options) = (bob.chat(), bob.options.clone());
    // No heartbeat comes to the rescue.
    options.heartbeat = 2 * PATIENCE;
    let phone = Phone::new(Client::open(options).unwrap());
    phone.connect().await.unwrap();
    live(&phone).await;
    let old = world.stack.connections();
    world.stack.on_call(|call| (call.service == Service::FrameOut).then_some(Fault::Drop));
    alice.say_in(&to_bob, "into the void").await;
    world.stack.settle().await;
    world.stack.clear_faults();

    phone.network_changed().await.unwrap();
    assert_eq!(next_text(phone.clone()).await, "into the void");
    live(&phone).await;
    let replaced = || world.stack.connections().iter().all(|id| !old.contains(id));
    until("the old sockets have gone", replaced).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_background_sync_shows_each_message_once_and_leaves_the_app_its_events() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    bob.read(&alice.chat()).unwrap();
    let sent = alice.say(&bob, "first").await;
    let wakeup = wake(&bob.options).await;
    assert_eq!((shown(&wakeup), wakeup.unread), (vec!["first"], 1));
    alice.sync().await.unwrap();
    assert_eq!(alice.state(sent.id), State::DeliveredClient);

    alice.say(&bob, "second").await;
    let wakeup = wake(&bob.options).await;
    assert_eq!((shown(&wakeup), wakeup.unread), (vec!["second"], 2));
    assert_eq!(bob.chats().unwrap()[0].unread, 2);

    alice.say(&bob, "read in the app").await;
    bob.sync().await.unwrap();
    bob.read(&alice.chat()).unwrap();
    let wakeup = wake(&bob.options).await;
    assert_eq!((wakeup.notices.len(), wakeup.unread), (0, 0));
    assert_eq!(texts(bob.take_events().iter()), ["first", "second", "read in the app"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_notification_respects_mute_quarantine_and_block() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    bob.read(&alice.chat()).unwrap();
    let uri = group_of(&alice, &bob, "Choir").await;
    let group = Chat::Group(uri.clone());
    let notices = wake(&bob.options).await.notices;
    assert!(matches!(notices[..], [ref only] if matches!(only.event, Event::Invitation { .. })));
    bob.accept_invitation(&uri).await.unwrap();
    alice.say_in(&group, "heard").await;
    world.stack.settle().await;
    let wakeup = wake(&bob.options).await;
    assert_eq!((shown(&wakeup), wakeup.unread), (vec!["heard"], 1));
    assert_eq!(wakeup.notices[0].group_title.as_deref(), Some("Choir"));

    // Each is already in the store when the choice is made, so only the notification can hide it.
    let choices: [fn(&mut GroupPreferences); 3] =
        [|it| it.muted = true, |it| it.quarantined = true, |it| it.blocked = true];
    for choice in choices {
        bob.set_group_preferences(&uri, |it| *it = GroupPreferences::default()).await.unwrap();
        alice.say_in(&group, "unheard").await;
        world.stack.settle().await;
        bob.sync().await.unwrap();
        bob.set_group_preferences(&uri, choice).await.unwrap();
        let wakeup = wake(&bob.options).await;
        assert_eq!((wakeup.notices.len(), wakeup.unread), (0, 0));
    }
    assert_eq!(bob.texts_in(&group).len(), 4);

    alice.say(&bob, "unwanted").await;
    bob.block(alice.address()).await.unwrap();
    let wakeup = wake(&bob.options).await;
    assert_eq!((wakeup.notices.len(), wakeup.unread), (0, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_background_sync_ends_with_its_budget_and_shows_what_it_has() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    alice.say(&bob, "already here").await;
    bob.sync().await.unwrap();
    let (phone, options) = phone_of(bob);
    phone.suspend().await.unwrap();

    let gate = hold(&world, Service::Http, "");
    let wakeup = background_sync(options.clone(), Duration::from_millis(200)).await.unwrap();
    assert_eq!(wakeup.error.as_ref().map(restante::Error::code), Some("timeout"));
    assert_eq!(shown(&wakeup), ["already here"]);
    assert!(!store_is_open(&options));
    gate.open();
}

#[tokio::test(flavor = "multi_thread")]
async fn transfers_report_progress_outlast_a_suspension_and_can_be_cancelled() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let (done, mut options) = (Arc::new(AtomicU64::new(0)), bob.options.clone());
    let reported = Arc::clone(&done);
    options.on_progress = Some(Arc::new(move |progress: restante::Progress| {
        reported.store(progress.done, Ordering::Relaxed);
    }));
    options.file_cache_bytes = 0;
    drop(bob);
    let phone = Phone::new(Client::open(options.clone()).unwrap());
    let first_chunk_moved = async || {
        until("a chunk has moved", || done.load(Ordering::Relaxed) == CHUNK_BYTES).await;
        done.store(0, Ordering::Relaxed);
    };
    let (original, copy) = (world.path("original"), world.path("copy"));
    std::fs::write(&original, vec![7; usize::try_from(CHUNK_BYTES).unwrap() + 1]).unwrap();
    let queue = async || {
        let (chat, draft) = (alice.chat(), Draft::file(&original));
        phone.run(move |client| async move { client.queue(&chat, draft) }).await.unwrap().id
    };
    phone.connect().await.unwrap();

    let gate = hold(&world, Service::S3, "/1");
    let withdrawn = queue().await;
    first_chunk_moved().await;
    let status = phone.run(move |client| async move { client.cancel(withdrawn) }).await.unwrap();
    assert_eq!(status.state, State::Failed);
    // The upload would stop after the chunk in flight, which is held for ever.
    phone.network_changed().await.unwrap();

    let id = queue().await;
    first_chunk_moved().await;
    phone.suspend().await.unwrap();
    for (lock, _) in files_under(&options.home.join("locks")) {
        std::fs::File::open(lock).unwrap().try_lock().unwrap();
    }
    gate.open();
    phone.resume().await.unwrap();
    let files = eventually("the file has been sent", async || {
        alice.sync().await.unwrap();
        let history = alice.history(&restante::Query::default()).unwrap();
        let files: Vec<_> = history.iter().filter(|it| it.file.is_some()).map(|it| it.id).collect();
        Some(files).filter(|files| !files.is_empty())
    })
    .await;
    assert_eq!(files, [id]);

    done.store(0, Ordering::Relaxed);
    let gate = hold(&world, Service::S3, "/1");
    let (cancelled, ()) = tokio::join!(phone.download(id, copy.clone()), async {
        first_chunk_moved().await;
        phone.cancel_download(id);
    });
    assert_eq!(cancelled.unwrap_err().code(), "cancelled");
    assert!(!copy.exists());

    phone.suspend().await.unwrap();
    let (size, ()) = tokio::join!(phone.download(id, copy.clone()), async {
        gate.open();
        phone.resume().await.unwrap();
    });
    assert_eq!(size.unwrap(), CHUNK_BYTES + 1);
    assert!(std::fs::read(copy).unwrap() == std::fs::read(&original).unwrap());
}
