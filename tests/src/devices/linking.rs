//! Linking and revoking, and senders whose device list is behind.

use aws_sdk_dynamodb::types::AttributeValue;
use restante::{Client, Draft, MessageId};
use restante_crypto::device_code::DeviceCode;
use restante_dev::{Fault, Gate, Service};
use restante_protocol::{
    Clock, Code,
    api::{
        Call,
        account::{PublishPrekeys, RequestDevice},
        post::{PostAnonymous, PostIdentified},
        queue::DrainInbox,
    },
    limits,
};
use serde_json::json;

use super::device_ids;
use crate::support::{
    PATIENCE, World,
    process::Cli,
    raw::{RawAccount, addressed, filler},
    until,
};

/// A new device in the home `label` that asks to join the account `name`, and its code.
async fn request(world: &World, name: &str, label: &str) -> (Client, String) {
    Client::request_device(world.options(label), name, world.stack.http()).await.unwrap()
}

fn inject(world: &World, route: &'static str, fault: Fault) {
    world.stack.on_call(move |call| {
        (call.service == Service::Http && call.operation == route).then(|| fault.clone())
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_send_right_after_a_link_reaches_the_device_and_one_right_after_revoking_does_not() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;

    let bob2 = world.link(&bob, "bob-2").await;
    alice.say(&bob, "after linking").await;
    bob2.sync().await.unwrap();
    assert_eq!(bob2.texts(&alice), ["hello", "hi", "after linking"]);

    // Once Alice has heard from it, she writes to its mailbox, which the relay cannot tie to it.
    world.settle(&[&alice, &bob, &bob2]).await;
    bob.revoke_device(bob2.device()).await.unwrap();
    alice.say(&bob, "after revoking").await;

    assert_eq!(bob2.sync().await.unwrap_err().code(), "unknown_device");
    assert_eq!(bob2.texts(&alice), ["hello", "hi", "after linking"]);
    bob.sync().await.unwrap();
    assert_eq!(bob.texts(&alice), ["hello", "hi", "after linking", "after revoking"]);
    assert_eq!(alice.contacts().unwrap()[0].devices, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_send_for_a_stale_list_is_refused_before_any_write() {
    let world = World::new().await;
    let (stack, bob) = (&world.stack, world.person("bob").await);
    let sender = RawAccount::register(stack, "carol").await;
    let post = async || {
        let identity = stack.store().account(bob.address()).await.unwrap().unwrap().identity;
        PostIdentified {
            id: MessageId::random(&mut rand::rng()),
            mail: addressed(&identity, &filler(1)),
            link: None,
        }
    };
    let stale = post().await;
    world.link(&bob, "bob-2").await;

    let before = stack.meter().await;
    assert_eq!(sender.call(stack, &stale).await.unwrap_err().error, Code::StaleDeviceList);
    assert_eq!((stack.meter().await - before).write_units, 0.0);

    assert_eq!(sender.call(stack, &post().await).await.unwrap().devices.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sender_who_is_told_of_no_change_refreshes_the_list_by_itself() {
    let world = World::new().await;
    // Bob never accepts Carol, so he announces nothing to her.
    let (bob, carol) = (world.person("bob").await, world.person("carol").await);
    carol.say(&bob, "one").await;
    // So she has read the change log just before the change.
    let connection = carol.connect();
    connection.ready().await.unwrap();

    let bob2 = world.link(&bob, "bob-2").await;
    world.stack.clear_trace();
    carol.say(&bob, "two").await;
    let posts =
        world.stack.trace().into_iter().filter(|traced| traced.route == PostIdentified::ROUTE);
    let mut lists: Vec<_> = posts
        .map(|traced| {
            serde_json::from_str::<PostIdentified>(&traced.body).unwrap().mail.list.version
        })
        .collect();
    lists.dedup();
    assert_eq!(lists, [1, 2]);
    bob2.sync().await.unwrap();

    bob.revoke_device(bob2.device()).await.unwrap();
    carol.say(&bob, "three").await;
    bob.sync().await.unwrap();
    bob2.sync().await.unwrap_err();
    assert_eq!(bob.texts(&carol), ["one", "two", "three"]);
    assert_eq!(bob2.texts(&carol), ["one", "two"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sender_that_learns_of_a_device_late_sends_it_what_it_missed() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    world.settle(&[&alice, &bob]).await;
    let gate = Gate::default();
    inject(&world, PostAnonymous::ROUTE, Fault::Hold(gate.clone()));

    let link_meanwhile = async {
        gate.reached().await;
        world.stack.clear_faults();
        let bob2 = world.link(&bob, "bob-2").await;
        gate.open();
        bob2
    };
    let (_, bob2) = tokio::join!(alice.say(&bob, "on its way"), link_meanwhile);
    world.settle(&[&alice, &bob, &bob2]).await;

    assert_eq!(bob.texts(&alice), ["hello", "hi", "on its way"]);
    assert_eq!(bob2.texts(&alice), ["hello", "hi", "on its way"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ninth_device_is_refused_until_one_is_revoked() {
    let world = World::new().await;
    let alice = world.person("alice").await;
    for number in 2..=8 {
        world.link(&alice, &format!("alice-{number}")).await;
    }
    let (ninth, code) = request(&world, "alice", "alice-9").await;

    let error = alice.approve_device(&code).await.unwrap_err();
    assert!(error.to_string().contains("limit is 8"), "{error}");
    assert_eq!(device_ids(&alice).len(), 8);
    assert_eq!(ninth.sync().await.unwrap_err().code(), "not_approved");

    alice.revoke_device(device_ids(&alice)[1]).await.unwrap();
    assert_eq!(alice.approve_device(&code).await.unwrap(), ninth.device());
    ninth.sync().await.unwrap();
    assert_eq!(ninth.devices().unwrap().len(), 8);
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_that_the_relay_has_swapped_are_not_linked() {
    let world = World::new().await;
    let (stack, alice) = (&world.stack, world.person("alice").await);
    let (_, code) = request(&world, "alice", "genuine").await;
    let (other, other_code) = request(&world, "alice", "other").await;
    let (store, now) = (stack.store(), stack.clock().now());
    let stored = async |code: &str| {
        let id = code.parse::<DeviceCode>().unwrap().id();
        store.device_request(id, now).await.unwrap().unwrap()
    };
    let RequestDevice { id, binding, .. } = stored(&code).await;

    let delete = stack.dynamodb().delete_item().table_name(stack.table("TransitTable"));
    let delete = delete.key("pk", AttributeValue::S(format!("D#{id}")));
    delete.key("sk", AttributeValue::S("D".into())).send().await.unwrap();
    let swapped = RequestDevice { id, binding, ..stored(&other_code).await };
    store.put_device_request(&swapped, now).await.unwrap();

    assert_eq!(alice.approve_device(&code).await.unwrap_err().code(), "invalid_code");
    assert_eq!(device_ids(&alice), [alice.device()]);
    assert_eq!(other.sync().await.unwrap_err().code(), "not_approved");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_code_works_only_on_the_first_device_of_its_account_and_only_for_a_while() {
    let world = World::new().await;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    let alice2 = world.link(&alice, "alice-2").await;
    let (_, code) = request(&world, "alice", "alice-3").await;

    assert_eq!(bob.approve_device(&code).await.unwrap_err().code(), "invalid_code");
    assert_eq!(alice2.approve_device(&code).await.unwrap_err().code(), "not_first_device");
    assert_eq!(alice2.revoke_device(alice.device()).await.unwrap_err().code(), "not_first_device");
    world.advance(limits::DEVICE_CODE_LIFE + limits::MINUTE);
    assert_eq!(alice.approve_device(&code).await.unwrap_err().code(), "not_found");
    assert_eq!(device_ids(&alice), [alice.device(), alice2.device()]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revoked_device_loses_its_socket_and_is_refused() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    // No heartbeat will find out for it.
    let bob2 = world.link(&bob, "bob-2").await.reopen(|options| options.heartbeat = limits::HOUR);
    let connection = bob2.connect();
    connection.ready().await.unwrap();
    assert!(!world.stack.connections().is_empty());

    bob.revoke_device(bob2.device()).await.unwrap();

    let reason = tokio::time::timeout(PATIENCE, connection.closed()).await.unwrap();
    assert_eq!(reason.code(), "unknown_device");
    until("its sockets are gone", || world.stack.connections().is_empty()).await;
    let error = bob2.send(&alice.chat(), Draft::text("still here")).await.unwrap_err();
    assert_eq!(error.code(), "unknown_device");
    alice.sync().await.unwrap();
    assert_eq!(alice.texts(&bob), ["hello", "hi"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revoked_devices_link_is_dead_even_if_it_could_not_be_deleted() {
    let world = World::new().await;
    let (alice, bob) = (world.invite_only("alice").await, world.person("bob").await);
    let alice2 = world.link(&alice, "alice-2").await;
    alice2.sync().await.unwrap();
    let (theirs, hers) = (alice2.invitable().await, alice.invitable().await);
    let stored_links = async || {
        let rows = world.stack.dump("DurableTable").await.unwrap();
        rows.iter().filter(|row| row.contains_key("made_by")).count()
    };
    let before = stored_links().await;

    world.stack.on_call(|call| {
        (call.operation == "DeleteItem" && call.body.contains("made_by")).then_some(Fault::Drop)
    });
    alice.revoke_device(alice2.device()).await.unwrap();
    world.stack.clear_faults();

    assert!(stored_links().await >= before);
    bob.add_contact(&theirs).await.unwrap_err();
    bob.add_contact(&hers).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn revoking_takes_hold_even_when_mail_cannot_be_collected() {
    let world = World::new().await;
    let alice = world.person("alice").await;
    let alice2 = world.link(&alice, "alice-2").await;
    alice2.sync().await.unwrap();

    inject(&world, DrainInbox::ROUTE, Fault::Drop);
    alice.revoke_device(alice2.device()).await.ok();
    world.stack.clear_faults();

    assert_eq!(device_ids(&alice), [alice.device()]);
    assert_eq!(alice2.sync().await.unwrap_err().code(), "unknown_device");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_whose_setup_was_cut_short_holds_up_nothing_and_misses_nothing() {
    let world = World::new().await;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    let bob2 = world.link(&bob, "bob-2").await;
    inject(&world, PublishPrekeys::ROUTE, Fault::Drop);
    bob2.sync().await.unwrap();
    world.stack.clear_faults();

    alice.say(&bob, "during setup").await;
    bob.sync().await.unwrap();
    assert_eq!(bob.texts(&alice), ["during setup"]);

    bob2.sync().await.unwrap();
    alice.say(&bob, "afterwards").await;
    bob2.sync().await.unwrap();
    assert_eq!(bob2.texts(&alice), ["during setup", "afterwards"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_without_keys_holds_up_no_other_and_gets_mail_once_it_has_them() {
    let world = World::new().await;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    let bob2 = world.link(&bob, "bob-2").await;
    let change_keys = async |expression: &str| {
        let update =
            world.stack.dynamodb().update_item().table_name(world.stack.table("DurableTable"));
        let update = update
            .key("pk", AttributeValue::S("A#bob.localhost".into()))
            .key("sk", AttributeValue::S(format!("K#{}", bob2.device())));
        update.update_expression(expression).send().await.unwrap();
    };

    change_keys("SET withheld = prekeys REMOVE prekeys").await;
    alice.say(&bob, "first").await;
    bob.sync().await.unwrap();
    assert_eq!(bob.texts(&alice), ["first"]);

    change_keys("SET prekeys = withheld REMOVE withheld").await;
    world.advance(limits::HOUR);
    alice.say(&bob, "later").await;
    bob2.sync().await.unwrap();
    assert_eq!(bob2.texts(&alice).pop().as_deref(), Some("later"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_commands_link_list_and_revoke_a_device() {
    let world = World::new().await;
    let (folder, relay) = (world.folder.path(), world.stack.http());
    let (alice, bob) =
        (Cli::init(folder, "alice", relay).await, Cli::init(folder, "bob", relay).await);
    let laptop = Cli::at(world.path("laptop"));

    let request = laptop.one(&["device", "request", "bob", "--relay", relay]).await;
    assert_eq!(laptop.run(&["inbox"]).await.error(), (1, "not_approved".into()));
    let approved = bob.one(&["device", "approve", request["code"].as_str().unwrap()]).await;
    let device = approved["device"].as_str().unwrap();
    alice.ok(&["send", "bob", "to both"]).await;

    assert_eq!(laptop.one(&["read", "alice"]).await["text"], "to both");
    assert_eq!(
        laptop.one(&["whoami"]).await,
        json!({ "address": "bob.localhost", "device": device })
    );
    let listed = bob.ok(&["device", "list"]).await;
    assert_eq!((listed.len(), &listed[1]["device"]), (2, &approved["device"]));

    assert_eq!(bob.one(&["device", "revoke", device]).await["device"], device);
    assert_eq!(bob.one(&["device", "list"]).await["device"], listed[0]["device"]);
    assert_eq!(laptop.run(&["inbox"]).await.error(), (1, "unknown_device".into()));
}
