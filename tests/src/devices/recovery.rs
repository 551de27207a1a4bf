//! Recovering an account, deleting one, and what contacts make of either.

use restante::{Client, Draft, ErrorKind, Event, LinkOptions, Standing, State};
use restante_dev::{Fault, Service};
use restante_protocol::{QueueId, frame::inbox_listener};

use super::{device_ids, recover, standings};
use crate::support::{Person, World, contains, process::Cli};

/// The keys of the items, in both tables, that belong to these devices or to their account.
async fn held_under(world: &World, devices: &[&Person]) -> Vec<String> {
    let address = devices[0].address();
    let mut partitions = vec![format!("A#{}", address.name())];
    for device in devices {
        let inbox = QueueId::inbox(address, device.device());
        partitions.extend([format!("Q#{inbox}"), format!("N#{}", inbox_listener(inbox))]);
    }
    world.stack.settle().await;
    let mut held = Vec::new();
    for table in ["DurableTable", "TransitTable"] {
        for item in world.stack.dump(table).await.unwrap() {
            let (partition, sort) = (item["pk"].as_s().unwrap(), item["sk"].as_s().unwrap());
            let names_it = item.values().any(|value| {
                value.as_b().is_ok_and(|bytes| contains(bytes.as_ref(), address.as_str()))
            });
            if names_it || partitions.contains(partition) {
                held.push(format!("{partition} {sort}"));
            }
        }
    }
    held
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_recovery_the_old_devices_can_neither_read_nor_take_the_account_back() {
    let world = World::new().await;
    let (stolen, bob) = world.pair().await;
    let linked = world.link(&stolen, "linked").await;
    world.settle(&[&stolen, &linked, &bob]).await;

    let alice = recover(&world, &stolen, "recovered").await;
    bob.say(&alice, "for your eyes only").await;

    for old in [&stolen, &linked] {
        assert_eq!(old.sync().await.unwrap_err().code(), "unknown_device");
        assert!(!old.texts(&bob).contains(&"for your eyes only".to_owned()));
        old.send(&bob.chat(), Draft::text("it is me")).await.unwrap_err();
    }
    // This signs a new device list with the old identity key.
    assert_eq!(stolen.revoke_device(linked.device()).await.unwrap_err().code(), "unknown_device");
    let (_, code) =
        Client::request_device(world.options("third"), "alice", world.stack.http()).await.unwrap();
    assert_eq!(stolen.approve_device(&code).await.unwrap_err().code(), "unknown_device");
    stolen.delete_account().await.ok();

    world.settle(&[&alice, &bob]).await;
    // The first row is the gap for her own greeting, which no backup had yet.
    assert_eq!(alice.texts(&bob), ["", "hi", "for your eyes only"]);
    assert_eq!(bob.texts(&alice), ["hello", "hi", "for your eyes only"]);
    let identity = world.stack.store().account(alice.address()).await.unwrap().unwrap().identity;
    assert_eq!(identity.list.generation, 2);
    assert_eq!(identity.device_ids().collect::<Vec<_>>(), [alice.device()]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recovery_brings_back_contacts_and_the_mail_that_the_lost_device_never_took() {
    let world = World::new().await;
    let (lost, bob) = world.pair().await;
    let carol = world.person("carol").await;
    lost.block(carol.address()).await.unwrap();
    let number = bob.safety_number(lost.address()).await.unwrap();
    let id = bob.say(&lost, "where are you?").await.id;

    let alice = recover(&world, &lost, "recovered").await;
    assert_eq!(
        standings(&alice),
        [("bob".to_owned(), Standing::Accepted), ("carol".to_owned(), Standing::Blocked)]
    );
    world.settle(&[&bob, &alice]).await;
    alice.say(&bob, "on a new phone").await;
    bob.sync().await.unwrap();

    assert_eq!(alice.texts(&bob), ["", "hi", "where are you?", "on a new phone"]);
    assert_eq!(bob.texts(&alice), ["hello", "hi", "where are you?", "on a new phone"]);
    assert_eq!(bob.state(id), State::DeliveredClient);
    assert!(!bob.take_events().iter().any(|event| matches!(event, Event::IdentityChanged { .. })));
    assert_eq!(bob.safety_number(alice.address()).await.unwrap(), number);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_phrase_recovers_nothing() {
    let world = World::new().await;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);

    for (phrase, code) in [(bob.phrase.as_str(), "forbidden"), ("not a phrase", "invalid_phrase")] {
        let attempt = Client::recover(world.options("new"), "alice", world.stack.http(), phrase);
        assert_eq!(attempt.await.unwrap_err().code(), code);
    }

    alice.sync().await.unwrap();
    assert_eq!(device_ids(&alice), [alice.device()]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_safety_number_is_the_same_on_every_device_of_one_pair_only() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let (alice2, carol) = (world.link(&alice, "alice-2").await, world.person("carol").await);
    alice2.sync().await.unwrap();

    let number = alice.safety_number(bob.address()).await.unwrap();
    assert_eq!(number.chars().filter(char::is_ascii_digit).count(), 60);
    assert_eq!(bob.safety_number(alice.address()).await.unwrap(), number);
    assert_eq!(alice2.safety_number(bob.address()).await.unwrap(), number);
    assert_ne!(alice.safety_number(carol.address()).await.unwrap(), number);
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_passes_to_or_from_a_changed_identity_until_it_is_trusted() {
    let world = World::new().await;
    let (old, bob) = world.pair().await;
    let old_number = bob.safety_number(old.address()).await.unwrap();
    old.delete_account().await.unwrap();
    world.free_name("alice").await;
    let alice = world.person("alice").await;

    alice.say(&bob, "new here").await;
    bob.sync().await.unwrap();
    let warns = |event: &Event| match event {
        Event::IdentityChanged { address, .. } => address == alice.address(),
        _ => false,
    };
    assert!(bob.take_events().iter().any(warns));
    assert_eq!(bob.texts(&alice), ["hello", "hi"]);
    let error = bob.send(&alice.chat(), Draft::text("a secret")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::IdentityChanged);

    let number = bob.safety_number(alice.address()).await.unwrap();
    assert_ne!(number, old_number);
    assert_eq!(alice.safety_number(bob.address()).await.unwrap(), number);
    bob.trust(alice.address()).await.unwrap();
    bob.say(&alice, "welcome").await;
    alice.sync().await.unwrap();

    assert_eq!(bob.texts(&alice), ["hello", "hi", "new here", "welcome"]);
    assert_eq!(alice.texts(&bob), ["new here", "welcome"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn deleting_an_account_leaves_nothing_under_it() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let (asleep, revoked) =
        (world.link(&alice, "asleep").await, world.link(&alice, "revoked").await);
    alice.revoke_device(revoked.device()).await.unwrap();
    alice.create_link(LinkOptions::default()).await.unwrap();
    asleep.connect().ready().await.unwrap();
    world.settle(&[&alice, &asleep, &bob]).await;
    bob.say(&alice, "waits in a mailbox").await;
    world.person("carol").await.say(&alice, "waits in an inbox").await;
    let devices = [&alice, &asleep, &revoked];
    assert!(!held_under(&world, &devices).await.is_empty());

    assert_eq!(asleep.delete_account().await.unwrap_err().code(), "not_first_device");
    bob.say(&alice, "waits too").await;
    alice.delete_account().await.unwrap();

    // What Alice sent is Bob's until he collects it.
    bob.sync().await.unwrap();
    assert_eq!(held_under(&world, &devices).await, [""; 0]);
    let transit = world.stack.dump("TransitTable").await.unwrap();
    let entries = transit.iter().filter(|item| item["sk"].as_s().unwrap().starts_with("e_"));
    assert_eq!(entries.count(), 0);
    assert_eq!(asleep.sync().await.unwrap_err().code(), "unknown_device");
    assert_eq!(Client::open(alice.options.clone()).unwrap_err().code(), "not_initialized");
    let status = bob.try_once(&alice, "anyone there?").await;
    assert_eq!(
        (status.state, status.reason.as_deref()),
        (State::Failed, Some("unknown_recipient"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deletion_that_was_cut_short_can_be_finished() {
    let world = World::new().await;
    let alice = world.person("alice").await;
    world.stack.on_call(|call| {
        let deletes = call.service == Service::DynamoDb && call.operation == "DeleteItem";
        (deletes && call.function == "directory").then_some(Fault::CrashBefore)
    });
    alice.delete_account().await.unwrap_err();
    world.stack.clear_faults();

    alice.delete_account().await.unwrap();

    assert_eq!(held_under(&world, &[&alice]).await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_commands_recover_and_delete_an_account_and_trust_its_next_owner() {
    let world = World::new().await;
    let (folder, relay) = (world.folder.path(), world.stack.http());
    let (lost, found) = (Cli::at(world.path("lost")), Cli::at(world.path("found")));
    let created = lost.one(&["init", "alice", "--relay", relay]).await;
    let bob = Cli::init(folder, "bob", relay).await;
    let file = world.path("phrase.txt");
    std::fs::write(&file, format!("{}\r\n", created["recovery_phrase"].as_str().unwrap())).unwrap();

    let recovered = found
        .one(&["recover", "alice", "--relay", relay, "--phrase-file", file.to_str().unwrap()])
        .await;
    assert_eq!(recovered["address"], created["address"]);
    assert_ne!(recovered["device"], created["device"]);
    assert_eq!(lost.run(&["inbox"]).await.error(), (1, "unknown_device".into()));

    assert_eq!(found.run(&["account", "delete"]).await.code, 2);
    bob.ok(&["send", "alice", "to the recovered"]).await;
    assert_eq!(found.one(&["read", "bob"]).await["text"], "to the recovered");
    found.ok(&["account", "delete", "--yes"]).await;
    world.free_name("alice").await;

    let next = Cli::init(folder, "alice", relay).await;
    assert_eq!(
        bob.run(&["send", "alice", "a secret"]).await.error(),
        (4, "identity_changed".into())
    );
    bob.ok(&["contact", "trust", "alice"]).await;
    bob.ok(&["send", "alice", "to the next owner"]).await;
    assert_eq!(next.one(&["read", "bob"]).await["text"], "to the next owner");
}
