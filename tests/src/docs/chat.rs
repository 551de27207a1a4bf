//! The examples of docs/chat.md.

use std::{error::Error, sync::Arc};

use restante::{Attachment, Client, Draft, Message, ProfileUpdate, Query};
use restante_ui::TimelineRow;
use tokio::sync::mpsc;

use crate::support::{Person, World};

fn newest(person: &Person, other: &Person) -> Message {
    person.history(&Query::chat(other.chat())).unwrap().pop().unwrap()
}

async fn follow(client: Client, show_chat: impl Fn(&str, &[Arc<TimelineRow>])) -> Result<(), Box<dyn Error>> {
    use restante_ui::{Place, Timeline}; // the crate in clients/ui

    let timeline = Timeline::open(&client, client.parse_chat("bob")?, Place::FirstUnread).await?;
    let mut updates = timeline.updates();
    loop {
        let update = updates.next().await?;
        show_chat(&update.header.title, &update.rows);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_timeline_is_shown() {
    let world = World::new().await;
    let (alice, _bob) = world.pair().await;
    let (shown, mut screen) = mpsc::unbounded_channel();
    let following = follow(alice.client.clone(), |_, rows| shown.send(rows.len()).unwrap());
    tokio::select! {
        ended = following => panic!("{ended:?}"),
        rows = screen.recv() => assert!(rows >= Some(2)),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_is_changed_and_its_chat_pinned() -> Result<(), Box<dyn Error>> {
    let world = World::new().await;
    let (client, bob) = world.pair().await;
    client.say(&bob, "Lunch at noon?").await;
    let (message, chat) = (newest(&client, &bob), bob.chat());
    client.react(&message, "👍").await?;
    client.edit(&message, "Lunch at one?").await?;
    client.retract(&message).await?;
    client.set_chat_preferences(&chat, |it| it.pinned = true)?;
    bob.sync().await?;
    assert!(newest(&bob, &client).retracted);
    assert!(client.chat_preferences(&chat)?.pinned);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_and_a_poll_arrive() -> Result<(), Box<dyn Error>> {
    let world = World::new().await;
    let (client, bob) = world.pair().await;
    let message = newest(&client, &bob);
    let mut draft = Draft::text("Yes. Carol, are you coming?");
    draft.refers_to = Some(message.id);
    draft.mentions.push(client.parse_address("carol")?);
    client.send(&bob.chat(), draft).await?;
    bob.sync().await?;
    assert_eq!(newest(&bob, &client).refers_to, Some(message.id));

    let mut draft = Draft::default();
    draft.content_type = Some("application/vnd.example.poll".into());
    draft.data = Some(serde_json::json!({ "question": "Lunch?" }));
    draft.fallback = Some("Poll: Lunch?".into());
    draft.silent = true;
    client.send(&bob.chat(), draft).await?;
    bob.sync().await?;
    assert_eq!(newest(&bob, &client).data.unwrap()["question"], "Lunch?");
    Ok(())
}

#[expect(dead_code, reason = "it reads the working folder, which all tests share")]
async fn with_pictures(client: Client) -> Result<Draft, Box<dyn Error>> {
    let mut update = ProfileUpdate::default();
    update.name = Some("Alice".into());
    update.avatar = Some(std::fs::read("me.jpg")?);
    client.set_profile(update).await?;

    let mut photo = Attachment::path("beach.jpg");
    photo.details.caption = Some("Low tide".into());
    let mut draft = Draft::default();
    draft.attachments = vec![photo, Attachment::bytes("route.txt", "North, then west")];
    Ok(draft)
}
