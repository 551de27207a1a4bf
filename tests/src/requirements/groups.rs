//! What a group's members share, and what stays each one's own.

use restante::{Chat, GroupOptions, Profile, Rights};
use restante_protocol::limits;

use super::wiretap::Wiretap;
use crate::support::{
    World,
    queues::{first_page, inbox, set_counters},
};

#[tokio::test(flavor = "multi_thread")]
async fn members_hold_one_secret_and_each_group_has_its_own() {
    let world = World::new().await;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    let mut secrets = Vec::new();
    for _ in 0..2 {
        let mut options = GroupOptions::new("Tips");
        options.profile = Profile::Bearer;
        let uri = alice.create_group(options).await.unwrap().uri;
        let secret = alice.group_secret(&uri).await.unwrap().to_string();
        alice.bring_in(&uri, &bob).await;
        assert_eq!(bob.group_secret(&uri).await.unwrap().to_string(), secret);
        secrets.push(secret);
    }
    assert_ne!(secrets[0], secrets[1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_inviter_learns_nothing_of_the_invitees_other_groups_or_links() {
    let world = World::new().await;
    let tap = Wiretap::before(&world).await;
    let (alice, bob) = (tap.person(&world, "alice").await, world.person("bob").await);
    let other_group = bob.create_group(GroupOptions::new("Private")).await.unwrap().uri;
    let (link, other_link) = (bob.invitable().await, bob.invitable().await);

    let uri = alice.create_group(GroupOptions::new("Allotment")).await.unwrap().uri;
    alice.invite(&uri, &link, Rights::MEMBER).await.unwrap();
    bob.sync().await.unwrap();
    alice.sync().await.unwrap();
    alice.refresh_group(&uri).await.unwrap();

    let answers = tap.answers();
    assert!(answers.contains(bob.address().as_str()), "the tap saw his directory entry");
    for private in [other_group.id.to_string(), other_link.id().to_string()] {
        assert!(!answers.contains(&private), "{private}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_that_is_stored_once_still_takes_room_in_each_members_inbox() {
    let world = World::new().await;
    let stack = &world.stack;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    let uri = alice.create_group(GroupOptions::new("Allotment")).await.unwrap().uri;
    alice.bring_in(&uri, &bob).await;
    world.settle(&[&bob]).await;
    stack.clock().freeze();

    // One entry short of full, and marked as counted, so that no recount finds it empty.
    let nearly_full = [("c", limits::QUEUE_SHARED_ENTRIES - 1), ("rs", 1 << 40), ("rd", 1 << 40)];
    set_counters(stack, inbox(&bob), &nearly_full).await;
    let chat = Chat::Group(uri.clone());
    let long = "x".repeat(limits::CONVERSATION_BODY_SIZES[1]);
    for _ in 0..2 {
        alice.say_in(&chat, &long).await;
        stack.settle().await;
        assert_eq!(first_page(stack, inbox(&bob)).await.len(), 1);
    }
}
