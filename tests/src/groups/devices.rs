//! Several devices in a group: linking, revoking and recovering.

use restante::{GroupPreferences, GroupStanding, State};
use restante_protocol::{api::conversation::PostNote, limits};

use super::{authority::peek, break_inbox, keys::last_key, sending::take_authority_down, trio};
use crate::{
    devices::recover,
    support::{World, queues::inbox, trace::requests},
};

#[tokio::test(flavor = "multi_thread")]
async fn a_linked_device_reads_writes_and_sees_the_ticks() {
    let world = World::new().await;
    let (group, [alice, bob, carol]) = trio(&world).await;
    group.say(&alice, "before").await;
    world.stack.settle().await;
    let laptop = world.link(&bob, "laptop").await;
    group.say(&alice, "at once").await;
    world.settle(&[&laptop]).await;
    assert_eq!(group.texts(&laptop), ["before", "at once"]);
    assert_eq!(laptop.group(&group.uri).unwrap().title, "Allotment");

    let id = group.say(&laptop, "from the laptop").await.id;
    world.settle(&[&alice, &carol, &bob, &laptop]).await;
    for person in [&alice, &bob, &carol] {
        assert_eq!(group.texts(person), ["before", "at once", "from the laptop"]);
    }
    assert_eq!([bob.state(id), laptop.state(id)], [State::DeliveredClient; 2]);
    assert_eq!(group.obligations(&laptop, id).await.len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_passing_fault_on_one_devices_inbox_does_not_cost_it_the_message() {
    let world = World::new().await;
    let (group, [alice, bob, _]) = trio(&world).await;
    let laptop = world.link(&bob, "laptop").await;
    world.settle(&[&bob, &laptop]).await;
    break_inbox(&world.stack, &laptop);
    group.say(&alice, "for every device").await;
    world.stack.settle().await;

    world.stack.clear_faults();
    world.advance(3 * limits::MINUTE);
    world.settle(&[&bob, &laptop]).await;
    for device in [&bob, &laptop] {
        assert_eq!(group.texts(device), ["for every device"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn revoking_a_device_replaces_the_secret_and_the_sender_keys() {
    let world = World::new().await;
    let (group, [alice, bob, _]) = trio(&world).await;
    let laptop = world.link(&bob, "laptop").await;
    group.say(&alice, "before").await;
    world.settle(&[&bob, &laptop]).await;
    let old_key = last_key(&world);

    bob.revoke_device(laptop.device()).await.unwrap();
    group.say(&alice, "after").await;
    assert_ne!(last_key(&world), old_key);
    assert_eq!(alice.group(&group.uri).unwrap().epoch, 2);
    assert!(peek(&world.stack, inbox(&laptop)).await.is_empty());
    assert!(laptop.leave_group(&group.uri).await.is_err());
    bob.sync().await.unwrap();
    assert_eq!(group.texts(&bob), ["before", "after"]);
    assert_eq!(group.texts(&laptop), ["before"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_epoch_that_waits_for_the_authority_survives_news_from_another_device() {
    let world = World::new().await;
    let (group, [alice, bob, _]) = trio(&world).await;
    let (lost, tablet) = (world.link(&bob, "lost").await, world.link(&bob, "tablet").await);
    world.settle(&[&bob, &tablet]).await;
    take_authority_down(&world.stack);
    bob.revoke_device(lost.device()).await.ok();
    assert_eq!(bob.devices().unwrap().len(), 2);

    world.stack.clear_faults();
    tablet.set_group_preferences(&group.uri, |own| own.muted = true).await.unwrap();
    world.settle(&[&bob, &tablet]).await;
    assert!(alice.refresh_group(&group.uri).await.unwrap().epoch > 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recovered_account_keeps_its_groups_and_its_role_and_shuts_the_lost_device_out() {
    let world = World::new().await;
    let (group, [alice, bob, carol]) = trio(&world).await;
    group.say(&bob, "before").await;
    world.settle(&[&alice]).await;
    let old_key = last_key(&world);

    let recovered = recover(&world, &alice, "recovered").await;
    recovered.sync().await.unwrap();
    assert_eq!(group.standing(&recovered), GroupStanding::Member);
    group.say(&bob, "after").await;
    assert_ne!(last_key(&world), old_key);
    assert_eq!(bob.group(&group.uri).unwrap().epoch, 2);
    group.say(&recovered, "back").await;
    world.settle(&[&recovered, &bob]).await;
    assert_eq!(group.texts(&recovered), ["before", "after", "back"]);
    assert_eq!(group.texts(&bob), ["before", "after", "back"]);

    assert!(alice.remove_member(&group.uri, bob.address()).await.is_err());
    recovered.remove_member(&group.uri, carol.address()).await.unwrap();
    assert_eq!(group.roster(&recovered), ["alice", "bob"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn collections_and_tags_reach_ones_own_devices_and_nobody_else() {
    let world = World::new().await;
    let (group, [alice, bob, _]) = trio(&world).await;
    let laptop = world.link(&bob, "laptop").await;
    let file = |own: &mut GroupPreferences| {
        own.collection = Some("Gardening".into());
        own.tags.insert("weekly".into());
    };
    let chosen = bob.set_group_preferences(&group.uri, file).await.unwrap().preferences;
    world.settle(&[&laptop, &alice]).await;
    assert_eq!(chosen.collection.as_deref(), Some("Gardening"));
    assert_eq!(laptop.group(&group.uri).unwrap().preferences, chosen);
    assert_eq!(
        alice.refresh_group(&group.uri).await.unwrap().preferences,
        GroupPreferences::default()
    );
    assert!(!format!("{:?}", world.stack.trace()).contains("Gardening"));
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_still_arrive_once_the_prekeys_that_a_member_joined_with_are_gone() {
    let world = World::new().await;
    let (group, [alice, bob, _]) = trio(&world).await;
    for _ in 0..4 {
        world.advance(limits::ROTATION + limits::DAY);
        bob.sync().await.unwrap();
    }
    group.say(&alice, "months later").await;
    world.settle(&[&bob]).await;
    assert_eq!(group.texts(&bob), ["months later"]);
    assert_eq!(
        requests::<PostNote>(&world.stack).len(),
        1,
        "a receipt, and no request for the key"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn deleting_an_account_leaves_its_groups() {
    let world = World::new().await;
    let (group, [alice, bob, _]) = trio(&world).await;
    bob.delete_account().await.unwrap();
    assert_eq!(alice.refresh_group(&group.uri).await.unwrap().epoch, 2);
    assert_eq!(group.roster(&alice), ["alice", "carol"]);
}
