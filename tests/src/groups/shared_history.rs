//! Groups whose newcomers are given the earlier messages.

use restante::{Chat, ConversationUri, Event, GroupOptions, Query};
use restante_protocol::{
    api::{
        conversation::{Note, PostNote},
        media::CreateMedia,
    },
    limits,
};

use crate::support::{Person, World, trace::requests};

/// Alice and Bob, each of whom has written once.
async fn group(world: &World, shared_history: bool) -> (Person, Person, ConversationUri, Chat) {
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    let mut options = GroupOptions::new("Allotment");
    options.shared_history = shared_history;
    let uri = alice.create_group(options).await.unwrap().uri;
    alice.bring_in(&uri, &bob).await;
    let chat = Chat::Group(uri.clone());
    alice.say_in(&chat, "by Alice").await;
    bob.say_in(&chat, "by Bob").await;
    world.settle(&[&alice, &bob]).await;
    (alice, bob, uri, chat)
}

fn shown(person: &Person, chat: &Chat) -> Vec<(String, bool)> {
    let history = person.history(&Query::chat(chat.clone())).unwrap();
    history.into_iter().map(|message| (message.text, message.passed_on)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn any_member_gives_a_newcomer_what_was_said_however_long_ago() {
    let world = World::new().await;
    let (alice, bob, uri, chat) = group(&world, true).await;
    alice.set_disappearing(&chat, Some(limits::days(365))).await.unwrap();
    alice.say_in(&chat, "timed").await;
    world.settle(&[&bob]).await;
    world.advance(limits::days(45));
    let cy = world.person("cy").await;
    alice.bring_in(&uri, &cy).await;
    assert!(cy.group(&uri).unwrap().shared_history);
    cy.take_events();

    world.stack.settle().await;
    bob.sync().await.unwrap();
    cy.sync().await.unwrap();
    assert_eq!(shown(&cy, &chat), [("by Alice".to_owned(), true), ("by Bob".to_owned(), false)]);
    assert!(matches!(cy.take_events()[..], [Event::SharedHistory { messages: 2, .. }]));
    assert_eq!(cy.chats().unwrap()[0].unread, 0);

    world.stack.clear_trace();
    alice.sync().await.unwrap();
    assert!(requests::<CreateMedia>(&world.stack).is_empty(), "the request has been taken back");
    bob.say_in(&chat, "welcome").await;
    world.settle(&[&cy]).await;
    assert_eq!(cy.texts_in(&chat), ["by Alice", "by Bob", "welcome"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn by_default_a_newcomer_neither_asks_nor_gets_anything() {
    let world = World::new().await;
    let (alice, bob, uri, chat) = group(&world, false).await;
    let cy = world.person("cy").await;
    alice.bring_in(&uri, &cy).await;
    world.settle(&[&cy, &alice, &bob]).await;
    assert_eq!(shown(&cy, &chat), []);
    let notes = requests::<PostNote>(&world.stack);
    assert!(notes.iter().all(|post| matches!(post.note, Note::Receipt(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn someone_who_leaves_before_a_member_answers_gets_nothing() {
    let world = World::new().await;
    let (alice, bob, uri, chat) = group(&world, true).await;
    let cy = world.person("cy").await;
    alice.bring_in(&uri, &cy).await;
    cy.leave_group(&uri).await.unwrap();
    world.stack.clear_trace();
    world.settle(&[&alice, &bob, &cy]).await;
    assert_eq!(shown(&cy, &chat), []);
    assert!(requests::<CreateMedia>(&world.stack).is_empty());
}
