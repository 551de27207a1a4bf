//! Reactions, edits, retractions and replies, through the SDK.

use restante::{ArchiveLocation, Attachment, Chat, Draft, Event, MessageChange, Query, State};
use restante_dev::{Fault, Gate};
use restante_protocol::{
    api::{Call, conversation::PostMessage},
    limits,
};
use restante_ui::ChatList;

use super::{Scene, group_of, in_both};
use crate::{
    devices::recover,
    federation::site::sites_with,
    support::{Person, World},
};

in_both!(
    a_retraction_leaves_no_word,
    a_long_edit_reaches_a_device_that_was_away,
    a_later_device_has_every_change
);

const SECRET: &str = "xylophone";

fn assert_forgotten(person: &Person) {
    let all =
        format!("{:?}", (person.history(&Query::default()), person.chats(), person.take_events()));
    assert!(!all.contains(SECRET), "{all}");
    assert_eq!(person.history(&Query::search(SECRET)).unwrap(), []);
}

async fn a_retraction_leaves_no_word(scene: Scene) {
    let Scene { world, alice, tablet, bob, laptop, .. } = &scene;
    let mut draft = Draft::text(format!("the {SECRET}"));
    draft.attachments = vec![Attachment::bytes(format!("{SECRET}.txt"), "notes")];
    let id = alice.send(&scene.chat(alice), draft).await.unwrap().id;
    alice.edit(id, &format!("my {SECRET}")).await.unwrap();
    scene.settle().await;
    let mut reply = Draft::text("really?");
    reply.refers_to = Some(id);
    let reply = bob.send(&scene.chat(bob), reply).await.unwrap().id;
    scene.settle().await;
    assert_eq!(tablet.message(reply).unwrap().quote.unwrap().text, format!("my {SECRET}"));
    bob.download(id, &world.path("copy")).await.unwrap();
    bob.back_up().await.unwrap();
    let archive = ArchiveLocation::Folder(world.path("archive"));
    bob.save_archive(&archive).await.unwrap();

    tablet.retract(id).await.unwrap();
    scene.settle().await;
    for person in scene.all() {
        assert_forgotten(person);
        assert!(person.message(reply).unwrap().quote.unwrap().retracted);
        assert_eq!(person.download(id, &world.path("again")).await.unwrap_err().code(), "no_file");
        let list = ChatList::open(&person.client).await.unwrap().updates().next().await.unwrap();
        assert!(!format!("{list:?}").contains(SECRET));
    }
    assert_eq!(laptop.chats().unwrap()[0].unread, 0);

    world.advance(limits::days(2));
    scene.settle().await;
    // Alice is away, so the new phone has only the backup, and then an archive from before.
    let phone = recover(world, bob, "phone").await;
    phone.sync().await.unwrap();
    assert!(phone.message(id).unwrap().retracted);
    assert_forgotten(&phone);
    phone.restore_archive(&archive).await.unwrap();
    assert_forgotten(&phone);
}

async fn a_long_edit_reaches_a_device_that_was_away(scene: Scene) {
    let Scene { alice, bob, .. } = &scene;
    let (id, long) = (alice.say_in(&scene.chat(alice), "short").await.id, "long ".repeat(5_000));
    for text in ["first", &long] {
        assert_eq!(alice.edit(id, text).await.unwrap().state, State::DeliveredRecipientRelay);
    }
    bob.react(id, "👍").await.unwrap();
    scene.settle().await;
    for person in scene.all() {
        let message = person.message(id).unwrap();
        assert!(message.text == long && message.edited && message.reactions.len() == 1);
        assert_eq!(person.history(&Query::search("long")).unwrap(), [message]);
        assert_eq!(person.history(&Query::search("short")).unwrap(), []);
    }
    assert_eq!(bob.chats().unwrap()[0].unread, 1);
}

async fn a_later_device_has_every_change(scene: Scene) {
    let Scene { world, alice, bob, .. } = &scene;
    let (kept, gone) = (
        alice.say_in(&scene.chat(alice), "one").await.id,
        alice.say_in(&scene.chat(alice), "two").await.id,
    );
    bob.sync().await.unwrap();
    bob.back_up().await.unwrap();
    alice.edit(kept, "one!").await.unwrap();
    alice.retract(gone).await.unwrap();
    bob.react(kept, "👍").await.unwrap();
    super::set_name(alice, "Alice Ash").await;
    scene.settle().await;

    let watch = world.link(bob, "watch").await;
    world.settle(&[&watch, bob]).await;
    let shown = watch.message(kept).unwrap();
    assert_eq!((shown.text.as_str(), shown.reactions.len()), ("one!", 1));
    assert!(watch.message(gone).unwrap().retracted);
    assert_eq!(watch.title(&alice.chat()).unwrap(), "Alice Ash");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_admin_retracts_a_members_message_and_all_see_who_did() {
    let scene = Scene::new(true).await;
    let id = scene.bob.say_in(&scene.chat(&scene.bob), SECRET).await.id;
    scene.settle().await;
    scene.tablet.retract(id).await.unwrap();
    scene.settle().await;
    for person in scene.all() {
        assert!(person.message(id).unwrap().retracted_by_admin);
        assert_forgotten(person);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_shows_at_once_and_is_undone_when_it_fails() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let id = alice.say(&bob, "before").await.id;
    alice.take_events();
    let edit = alice.queue_change(id, &MessageChange::Edit("after".into())).unwrap();
    assert_eq!(alice.message(id).unwrap().text, "after");
    assert_eq!(alice.cancel(edit.id).unwrap().state, State::Failed);
    let is_undone =
        |event: &Event| matches!(event, Event::MessageChanged(it) if it.text == "before");
    assert!(alice.take_events().iter().any(is_undone));
    world.settle(&[&alice, &bob]).await;
    assert_eq!(bob.message(id).unwrap().text, "before");
}

#[tokio::test(flavor = "multi_thread")]
async fn changes_names_and_titles_cross_relays() {
    let [a, b] = sites_with::<2>(|_| {}).await;
    let (alice, bob) = (a.resident("alice").await, b.resident("bob").await);
    alice.befriend(&bob).await;
    let group = Chat::Group(group_of(&alice, &bob).await);
    super::set_name(&bob, "Bob Birch").await;
    for chat in [alice.chat(), group] {
        let id = bob.say_in(&chat, "one").await.id;
        bob.edit(id, "two").await.unwrap();
        a.settle(&[&alice]).await;
        alice.react(id, "👍").await.unwrap();
        a.settle(&[&alice]).await;
        b.settle(&[&bob]).await;
        for person in [&alice, &bob] {
            let message = person.message(id).unwrap();
            assert_eq!((message.text.as_str(), message.reactions.len()), ("two", 1));
        }
    }
    assert_eq!(alice.title(&bob.chat()).unwrap(), "Bob Birch");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_was_given_up_while_its_post_arrived_ends_as_the_group_has_it() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let chat = Chat::Group(group_of(&alice, &bob).await);
    let first = alice.say_in(&chat, "one").await.id;
    world.settle(&[&alice, &bob]).await;
    let mut given_up = Vec::new();
    for queue in [&(|| alice.queue(&chat, Draft::text("two"))) as &dyn Fn() -> _, &|| {
        alice.queue_change(first, &MessageChange::Edit("one!".into()))
    }] {
        let (gate, id) = (Gate::default(), queue().unwrap().id);
        let held = gate.clone();
        world.stack.on_call(move |call| {
            (call.operation == PostMessage::ROUTE).then(|| Fault::Hold(held.clone()))
        });
        let cancel = async {
            gate.reached().await;
            assert_eq!(alice.cancel(id).unwrap().state, State::Failed);
            gate.open();
        };
        tokio::join!(alice.sync(), cancel).0.unwrap();
        world.stack.clear_faults();
        world.settle(&[&alice, &bob]).await;
        given_up.push(id);
    }
    assert_eq!(alice.retry(given_up[0]).unwrap().state, State::DeliveredRecipientRelay);
    alice.say_in(&chat, "three").await;
    world.settle(&[&alice, &bob]).await;
    assert_eq!([alice.texts_in(&chat), bob.texts_in(&chat)], [["one!", "two", "three"]; 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_message_does_not_stay_a_groups_last_or_leave_its_edit_behind() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let chat = Chat::Group(group_of(&alice, &bob).await);
    let [failed, deleted] =
        ["failed", "deleted"].map(|it| alice.queue(&chat, Draft::text(it)).unwrap().id);
    alice.cancel(failed).unwrap();
    let edit = alice.queue_change(deleted, &MessageChange::Edit(SECRET.into())).unwrap().id;
    alice.delete_message(deleted).unwrap();
    assert_eq!(alice.state(edit), State::Failed);
    assert_eq!(alice.chats().unwrap()[0].last.text, "failed");
    bob.say_in(&chat, "later").await;
    world.settle(&[&alice]).await;
    assert_eq!(alice.chats().unwrap()[0].last.text, "later");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retraction_that_a_recovery_has_lost_leaves_a_gap() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let id = alice.say(&bob, SECRET).await.id;
    alice.back_up().await.unwrap();
    alice.retract(id).await.unwrap();
    world.settle(&[&alice, &bob]).await;
    let phone = recover(&world, &alice, "phone").await;
    world.settle(&[&phone, &bob]).await;
    assert_eq!(phone.history(&Query::default()).unwrap().pop().unwrap().missing, Some(1));
}
