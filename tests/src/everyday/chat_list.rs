//! Every group is in the chat list of every device.

use restante::{Chat, GroupOptions};
use restante_protocol::limits::HOUR;
use serde_json::json;

use super::store_of;
use crate::{
    devices::recover,
    support::{Person, World},
};

fn unread(person: &Person) -> Vec<(Chat, u64)> {
    person.chats().unwrap().into_iter().map(|summary| (summary.chat, summary.unread)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_is_listed_on_first_linked_and_recovered_devices() {
    let world = World::new().await;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    let before = world.link(&bob, "before").await;
    let uri = alice.create_group(GroupOptions::new("Lunch")).await.unwrap().uri;
    alice.bring_in(&uri, &bob).await;
    let (after, chat) = (world.link(&bob, "after").await, Chat::Group(uri));
    world.settle(&[&bob, &before, &after]).await;

    alice.say_in(&chat, "news").await;
    world.settle(&[&bob, &before, &after]).await;
    for device in [&bob, &before, &after] {
        assert_eq!(unread(device), [(chat.clone(), 1)]);
    }
    // An earlier release kept no state for a group that another device had joined.
    store_of(&before).execute("DELETE FROM records WHERE kind = 'chat'", []).unwrap();
    assert_eq!(unread(&before), [(chat.clone(), 1)]);

    let phone = recover(&world, &bob, "phone").await;
    world.settle(&[&phone]).await;
    alice.say_in(&chat, "more news").await;
    world.settle(&[&phone]).await;
    // The first message came after the recovery record was last saved.
    assert_eq!(unread(&phone), [(chat, 2)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_lists_an_empty_group_until_it_is_left() {
    let world = World::new().await;
    let alice = world.person("alice").await;
    let laptop = world.link(&alice, "laptop").await;
    let uri = alice.create_group(GroupOptions::new("Lunch")).await.unwrap().uri;
    alice.set_disappearing(&Chat::Group(uri.clone()), Some(HOUR)).await.unwrap();
    world.settle(&[&alice, &laptop]).await;
    for device in [&alice, &laptop] {
        let expected =
            json!({ "chat": uri, "unread": 0, "title": "Lunch", "disappear_after_secs": 3600 });
        assert_eq!(device.cli().one(&["chats"]).await, expected);
    }
    alice.leave_group(&uri).await.unwrap();
    assert!(alice.cli().ok(&["chats"]).await.is_empty());
}
