//! Typing is never stored, and takes no route less private than the chat's.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use restante::{Chat, Event};
use restante_dev::Service;
use restante_protocol::{api::post::PostTyping, limits};
use restante_ui::{ChatList, Place, Timeline};

use super::{Scene, group_of, in_both, set_name};
use crate::support::{World, raw, trace::requests};

in_both!(
    views_show_who_is_typing_until_their_message_comes,
    typing_writes_nothing_and_can_be_turned_off
);

fn posts(world: &World) -> usize {
    world.stack.trace().iter().filter(|entry| entry.route.ends_with("/typing")).count()
}

async fn views_show_who_is_typing_until_their_message_comes(scene: Scene) {
    let Scene { alice, bob, .. } = &scene;
    set_name(alice, "Alice Ash").await;
    scene.settle().await;
    let connection = bob.connect();
    connection.ready().await.unwrap();
    let mut timeline =
        Timeline::open(&bob.client, scene.chat(bob), Place::Newest).await.unwrap().updates();
    let mut list = ChatList::open(&bob.client).await.unwrap().updates();
    alice.typing(&scene.chat(alice)).await.unwrap();
    while timeline.next().await.unwrap().header.typing.is_empty() {}
    assert_eq!(list.next().await.unwrap().rows[0].typing[0].name, "Alice Ash");

    alice.say_in(&scene.chat(alice), "done").await;
    loop {
        let update = timeline.next().await.unwrap();
        if update.rows.last().unwrap().message.as_ref().is_some_and(|it| it.text == "done") {
            break assert_eq!(update.header.typing, []);
        }
    }
}

async fn typing_writes_nothing_and_can_be_turned_off(scene: Scene) {
    let Scene { world, alice, bob, .. } = &scene;
    let tables = async || {
        let mut items = [
            world.stack.dump("DurableTable").await.unwrap(),
            world.stack.dump("TransitTable").await.unwrap(),
        ]
        .concat();
        items.sort_by_key(|item| format!("{:?}", (item.get("pk"), item.get("sk"))));
        items
    };
    let (chat, before) = (scene.chat(alice), tables().await);
    alice.typing(&chat).await.unwrap();
    let posted = posts(world);
    world.stack.settle().await;
    assert!(posted > 0 && tables().await == before);
    scene.settle().await;
    assert!(!bob.take_events().iter().any(|event| matches!(event, Event::Typing { .. })));

    for (hide, lockdown) in [(true, false), (false, true)] {
        alice.configure(|it| (it.hide_typing, it.lockdown) = (hide, lockdown)).await.unwrap();
        alice.reopen(|_| {}).typing(&chat).await.unwrap();
        assert_eq!(posts(world), posted);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn typing_to_someone_who_has_given_no_mailbox_posts_nothing() {
    let world = World::new().await;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    alice.say(&bob, "hello").await;
    let before = world.stack.trace().len();
    alice.typing(&bob.chat()).await.unwrap();
    assert_eq!(world.stack.trace().len(), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn typing_is_throttled_and_only_for_small_groups() {
    let world = World::frozen().await;
    let (alice, bob) = world.pair().await;
    let uri = group_of(&alice, &bob).await;
    world.settle(&[&alice, &bob]).await;
    let connection = bob.connect();
    connection.ready().await.unwrap();
    let pushes = Arc::new(AtomicU32::new(0));
    let counted = Arc::clone(&pushes);
    world.stack.on_call(move |call| {
        counted.fetch_add(
            (call.service == Service::Connections && call.function != "socket").into(),
            SeqCst,
        );
        None
    });

    let chat = bob.chat();
    tokio::try_join!(alice.typing(&chat), alice.typing(&chat)).unwrap();
    let [post] = <[PostTyping; 1]>::try_from(requests(&world.stack)).unwrap();
    for _ in 0..limits::TYPING_PER_MINUTE + 5 {
        raw::call(&world.stack, &post).await.unwrap();
    }
    assert_eq!(pushes.load(SeqCst), limits::TYPING_PER_MINUTE);

    let pushes_for_group = async || {
        world.stack.settle().await;
        pushes.store(0, SeqCst);
        alice.reopen(|_| {}).typing(&Chat::Group(uri.clone())).await.unwrap();
        pushes.load(SeqCst)
    };
    for number in 2..=limits::TYPING_MEMBERS {
        if number == limits::TYPING_MEMBERS {
            assert_eq!(pushes_for_group().await, 1);
        }
        alice.bring_in(&uri, &world.person(&format!("member{number}")).await).await;
        world.stack.settle().await;
        alice.sync().await.unwrap();
    }
    // The authority drops it, and a client that knows the group's size does not post it.
    assert_eq!(pushes_for_group().await, 0);
    alice.refresh_group(&uri).await.unwrap();
    let before = posts(&world);
    assert_eq!((pushes_for_group().await, posts(&world)), (0, before));
}

#[tokio::test(flavor = "multi_thread")]
async fn typing_is_shown_for_a_while() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let connection = bob.connect();
    connection.ready().await.unwrap();
    let mut timeline =
        Timeline::open(&bob.client, alice.chat(), Place::Newest).await.unwrap().updates();
    alice.typing(&bob.chat()).await.unwrap();
    while timeline.next().await.unwrap().header.typing.is_empty() {}
    let ended = async { while !timeline.next().await.unwrap().header.typing.is_empty() {} };
    tokio::time::timeout(crate::support::PATIENCE, ended).await.unwrap();
}
