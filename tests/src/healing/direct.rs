//! Direct messages, and devices that were full, restored, away or lost.

use std::sync::atomic::{AtomicUsize, Ordering};

use restante::{ArchiveLocation, Route, Standing, State};
use restante_dev::Fault;
use restante_protocol::{
    api::{Call, post::PostAnonymous},
    limits::{DAY, MINUTE},
};

use super::{ALL, announced, back_up, converse, fill, make_room, restore, rows};
use crate::{
    devices::recover,
    login::App,
    support::{
        Person, World,
        queues::{drop_posts_after_the_first, kill_mailboxes, kill_tokens},
    },
};

#[tokio::test(flavor = "multi_thread")]
async fn a_full_device_gets_the_message_from_its_sibling_without_the_sender() {
    for route in [Route::Identified, Route::Sealed] {
        let world = World::new().await;
        let (alice, bob) = (world.person("alice").await, world.person("bob").await);
        let laptop = link_laptop(&world, &bob, &[]).await;
        if route == Route::Sealed {
            alice.befriend(&bob).await;
            converse(&world, &[&alice, &bob, &laptop]).await;
            kill_mailboxes(&world.stack).await;
        }
        laptop.take_events();
        fill(&world, &laptop, ALL).await;
        assert_eq!(alice.say(&bob, "for both").await.route, route);
        make_room(&world, &laptop, ALL).await;
        laptop.sync().await.unwrap();
        assert_eq!(announced(&laptop, &alice.chat()), [""; 0], "{route:?}");

        converse(&world, &[&bob, &laptop]).await;
        assert_eq!(announced(&laptop, &alice.chat()), ["for both"], "{route:?}");
        assert_eq!(rows(&laptop, &alice.chat()), rows(&bob, &alice.chat()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_device_shows_a_gap_for_a_message_that_its_author_has_deleted_since() {
    let world = World::new().await;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    let laptop = link_laptop(&world, &bob, &[]).await;
    fill(&world, &laptop, ALL).await;
    let sent = alice.say(&bob, "for both").await;
    alice.delete_message(sent.id).unwrap();
    make_room(&world, &laptop, ALL).await;
    converse(&world, &[&alice, &laptop]).await;
    assert_eq!(rows(&laptop, &alice.chat()), ["1 missing"]);

    converse(&world, &[&bob, &laptop]).await;
    assert_eq!(rows(&laptop, &alice.chat()), ["for both"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_that_is_shown_a_gap_asks_its_sibling() {
    let world = World::new().await;
    let (alice, bob) = settled_pair(&world).await;
    let laptop = link_laptop(&world, &bob, &[&alice]).await;
    drop_posts_after_the_first(&world.stack);
    let half = alice.try_once(&bob, "half").await;
    world.stack.clear_faults();
    alice.delete_message(half.id).unwrap();
    world.advance(MINUTE);
    converse(&world, &[&alice, &bob, &laptop]).await;
    for device in [&bob, &laptop] {
        assert_eq!(rows(device, &alice.chat()).last().unwrap(), "half");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_first_device_writes_no_backup_under_the_key_of_a_revoked_one() {
    let world = World::new().await;
    let (alice, bob) = settled_pair(&world).await;
    let bob = back_up(bob);
    let stolen = link_laptop(&world, &bob, &[&alice]).await;
    bob.revoke_device(stolen.device()).await.unwrap();
    let tablet = world.link(&bob, "tablet").await;
    converse(&world, &[&bob, &tablet, &alice]).await;
    tablet.back_up().await.unwrap();

    let bob = restore(bob);
    converse(&world, &[&bob]).await;
    bob.say(&alice, "after the restore").await;
    bob.back_up().await.unwrap();
    // It would take a list of contents under an older key for a rollback.
    tablet.back_up().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_first_device_that_has_missed_a_whole_revocation_replaces_the_archive_key() {
    let world = World::new().await;
    let bob = back_up(settled_pair(&world).await.1);
    let stolen = link_laptop(&world, &bob, &[]).await;
    // The record stays under the key that the laptop has.
    world.stack.on_call(|call| (call.operation == "POST /recovery/record").then_some(Fault::Drop));
    bob.revoke_device(stolen.device()).await.ok();
    world.stack.clear_faults();
    assert_eq!(stolen.sync().await.unwrap_err().code(), "unknown_device");

    let (bob, place) = (restore(bob), ArchiveLocation::Folder(world.path("archive")));
    converse(&world, &[&bob]).await;
    assert_eq!(bob.save_archive(&place).await.unwrap(), 2);
    stolen.restore_archive(&place).await.unwrap_err();
}

#[tokio::test(flavor = "multi_thread")]
async fn tick_2_is_held_back_while_another_devices_copy_is_unposted() {
    let world = World::new().await;
    let (alice, bob) = settled_pair(&world).await;
    let laptop = link_laptop(&world, &bob, &[&alice]).await;
    let holders = || {
        [&bob, &laptop].iter().filter(|it| it.texts(&alice).contains(&"for both".into())).count()
    };
    // Each device has a mailbox of its own, and only the first copy gets through.
    let copies = AtomicUsize::new(0);
    world.stack.on_call(move |call| {
        let is_copy = call.operation == PostAnonymous::ROUTE
            && serde_json::from_str::<PostAnonymous>(&call.body).is_ok_and(|post| post.wake);
        (is_copy && copies.fetch_add(1, Ordering::SeqCst) > 0).then_some(Fault::Drop)
    });
    let id = alice.try_once(&bob, "for both").await.id;
    world.settle(&[&bob, &laptop]).await;
    alice.sync().await.unwrap_err();
    assert_eq!((holders(), alice.state(id)), (1, State::Queued));

    // Neither of Bob's devices has run since, so this tick is the one that was held back.
    world.stack.clear_faults();
    alice.sync().await.unwrap();
    assert_eq!(alice.state(id), State::DeliveredClient);
    world.settle(&[&bob, &laptop]).await;
    assert_eq!(holders(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_store_gets_back_from_the_contact_what_its_later_self_had() {
    let world = World::new().await;
    let (alice, bob) = settled_pair(&world).await;
    let bob = back_up(bob);
    alice.say(&bob, "one").await;
    let id = alice.say(&bob, "two").await.id;
    world.settle(&[&bob, &alice]).await;
    assert_eq!(alice.state(id), State::DeliveredClient);

    let bob = restore(bob);
    converse(&world, &[&bob, &alice]).await;
    assert_eq!(rows(&bob, &alice.chat()), ["hello", "hi", "one", "two"]);
    assert_eq!(announced(&bob, &alice.chat()), ["one", "two"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_store_shows_a_gap_for_its_own_messages_that_only_the_contact_has() {
    let world = World::new().await;
    let (alice, bob) = settled_pair(&world).await;
    let bob = back_up(bob);
    bob.say(&alice, "one").await;
    bob.say(&alice, "two").await;
    world.settle(&[&alice, &bob]).await;
    alice.say(&bob, "answer").await;
    world.settle(&[&bob, &alice]).await;

    let bob = restore(bob);
    converse(&world, &[&bob, &alice]).await;
    assert_eq!(rows(&bob, &alice.chat()), ["hello", "hi", "2 missing", "answer"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sibling_of_a_restored_store_also_shows_a_gap_for_what_only_the_contact_has() {
    let world = World::new().await;
    let (alice, bob) = settled_pair(&world).await;
    let laptop = link_laptop(&world, &bob, &[&alice]).await;
    let bob = back_up(bob);
    // Only the first post, which is to Alice, gets through.
    drop_posts_after_the_first(&world.stack);
    bob.say(&alice, "one").await;
    let bob = restore(bob);
    world.stack.clear_faults();

    converse(&world, &[&alice, &bob, &laptop]).await;
    assert_eq!(rows(&laptop, &alice.chat()), ["hello", "hi", "1 missing"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_store_gets_both_sides_back_from_a_sibling_without_the_contact() {
    let world = World::new().await;
    let (alice, bob) = settled_pair(&world).await;
    let laptop = link_laptop(&world, &bob, &[&alice]).await;
    let bob = back_up(bob);
    alice.say(&bob, "question").await;
    bob.say(&alice, "answer").await;
    world.settle(&[&bob, &laptop, &alice]).await;

    let bob = restore(bob);
    converse(&world, &[&bob, &laptop]).await;
    assert_eq!(rows(&bob, &alice.chat()), ["hello", "hi", "question", "answer"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_store_gets_its_block_back_from_the_recovery_record() {
    let world = World::new().await;
    let (alice, bob) = settled_pair(&world).await;
    let bob = back_up(bob);
    bob.block(alice.address()).await.unwrap();
    write_while_blocked(&world, &alice, &bob).await;

    let bob = restore(bob);
    converse(&world, &[&bob, &alice]).await;
    let standings: Vec<_> = bob.contacts().unwrap().iter().map(|it| it.standing).collect();
    assert_eq!(standings, [Standing::Blocked]);
    assert_eq!(rows(&bob, &alice.chat()), ["hello", "hi"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_store_hears_from_a_forgotten_contact_in_lockdown_whose_token_is_dead() {
    let world = World::new().await;
    let (alice, bob) = (world.person("alice").await, back_up(world.person("bob").await));
    world.advance(MINUTE);
    alice.befriend(&bob).await;
    alice.configure(|settings| settings.lockdown = true).await.unwrap();
    world.settle(&[&alice, &bob]).await;
    kill_tokens(&world.stack, &bob).await;

    let bob = restore(bob);
    let id = alice.say(&bob, "still there?").await.id;
    converse(&world, &[&bob, &alice]).await;
    // Only a device of his own could give Bob his "hi" back.
    assert_eq!(rows(&bob, &alice.chat()), ["hello", "1 missing", "still there?"]);
    let status = alice.status(id).unwrap();
    assert_eq!(status.state, State::DeliveredClient);
    assert_ne!(status.route, Route::Identified);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_from_just_after_an_unblocking_gets_the_next_message_and_none_from_the_block() {
    let world = World::new().await;
    let (alice, bob) = settled_pair(&world).await;
    bob.block(alice.address()).await.unwrap();
    write_while_blocked(&world, &alice, &bob).await;
    bob.sync().await.unwrap();
    world.advance(MINUTE);
    bob.accept(alice.address()).await.unwrap();
    let bob = back_up(bob);
    converse(&world, &[&alice, &bob]).await;

    let bob = restore(bob);
    alice.say(&bob, "next").await;
    converse(&world, &[&bob, &alice]).await;
    assert_eq!(rows(&bob, &alice.chat()), ["hello", "hi", "next"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_that_was_away_for_40_days_gets_what_has_expired() {
    come_back_after(40).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_that_was_away_for_100_days_gets_what_has_expired() {
    come_back_after(100).await;
}

async fn come_back_after(days: u32) {
    let world = World::new().await;
    let (alice, bob) = settled_pair(&world).await;
    alice.say(&bob, "one").await;
    let id = alice.say(&bob, "two").await.id;
    for _ in 0..days / 10 {
        world.advance(10 * DAY);
        alice.sync().await.unwrap();
    }

    converse(&world, &[&bob, &alice]).await;
    assert_eq!(rows(&bob, &alice.chat()), ["hello", "hi", "one", "two"]);
    assert_eq!(alice.state(id), State::DeliveredClient);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_backup_a_recovery_gets_the_waiting_mail_and_none_that_was_signed_for() {
    let world = World::new().await;
    let (alice, lost) = settled_pair(&world).await;
    lost.set_backup(false).await.unwrap();
    let stranger = world.person("carol").await;
    alice.say(&lost, "signed for").await;
    world.settle(&[&lost, &alice]).await;
    let waiting = alice.say(&lost, "waiting").await.id;
    let knock = stranger.say(&lost, "may I?").await.id;
    world.advance(MINUTE);

    let bob = recover(&world, &lost, "recovered").await;
    converse(&world, &[&bob, &alice, &stranger]).await;
    assert_eq!(rows(&bob, &alice.chat()), ["waiting"]);
    assert_eq!(rows(&bob, &stranger.chat()), ["may I?"]);
    assert_eq!([alice.state(waiting), stranger.state(knock)], [State::DeliveredClient; 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_its_sender_has_deleted_is_a_gap_until_a_sibling_supplies_it() {
    let world = World::new().await;
    let (alice, bob) = settled_pair(&world).await;
    let (laptop, chat) = (link_laptop(&world, &bob, &[&alice]).await, alice.chat());
    let bob = back_up(bob);
    let id = alice.say(&bob, "one").await.id;
    alice.say(&bob, "two").await;
    world.settle(&[&bob, &laptop, &alice]).await;
    alice.delete_message(id).unwrap();

    let bob = restore(bob);
    converse(&world, &[&bob, &alice]).await;
    assert_eq!(rows(&bob, &chat), ["hello", "hi", "1 missing", "two"]);
    assert_eq!(announced(&bob, &chat), ["1 missing", "two"]);

    converse(&world, &[&laptop, &bob]).await;
    assert_eq!(rows(&bob, &chat), ["hello", "hi", "one", "two"]);
    assert_eq!(announced(&bob, &chat), ["0 missing", "one"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_message_comes_back_neither_from_the_contact_nor_from_a_sibling() {
    let world = World::new().await;
    let (alice, bob) = settled_pair(&world).await;
    let laptop = link_laptop(&world, &bob, &[&alice]).await;
    let id = alice.say(&bob, "unwanted").await.id;
    world.settle(&[&bob, &laptop, &alice]).await;
    bob.delete_message(id).unwrap();
    let bob = back_up(bob);
    alice.say(&bob, "wanted").await;
    world.settle(&[&bob, &laptop, &alice]).await;

    let bob = restore(bob);
    converse(&world, &[&bob, &laptop, &alice]).await;
    assert_eq!(rows(&bob, &alice.chat()), ["hello", "hi", "wanted"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_contacts_new_keys_get_only_the_old_messages_that_nobody_signed_for() {
    let app = App::new().await;
    let (ann, lost) = (app.user("ann").await, app.user("cy").await);
    ann.befriend(&lost).await;
    ann.say(&lost, "signed for").await;
    app.settle(&[&lost, &ann]).await;
    let unsigned = ann.say(&lost, "for the old keys").await.id;
    let cy = app.reset("cy").await;
    cy.say(&ann, "new phone").await;
    app.settle(&[&ann, &cy]).await;
    ann.trust(cy.address()).await.unwrap();
    app.settle(&[&ann, &cy]).await;

    // A restored store asks for everything that it lacks.
    let cy = back_up(cy);
    ann.say(&cy, "for the new keys").await;
    app.settle(&[&cy, &ann]).await;
    let cy = restore(cy);
    converse(&app, &[&cy, &ann]).await;
    assert_eq!(rows(&cy, &ann.chat()), ["new phone", "for the old keys", "for the new keys"]);
    assert_eq!(ann.state(unsigned), State::DeliveredClient);
}

/// Alice and Bob, with nothing on its way and no events left.
async fn settled_pair(world: &World) -> (Person, Person) {
    let (alice, bob) = world.pair().await;
    world.settle(&[&alice, &bob]).await;
    world.advance(MINUTE);
    (alice, bob)
}

/// A second device that its owner's `contacts` know of.
async fn link_laptop(world: &World, owner: &Person, contacts: &[&Person]) -> Person {
    let laptop = world.link(owner, "laptop").await;
    converse(world, &[&[&laptop, owner][..], contacts].concat()).await;
    world.advance(MINUTE);
    laptop
}

/// Once their token has been dead for ten minutes, a blocked sender writes by name.
async fn write_while_blocked(world: &World, blocked: &Person, to: &Person) {
    let id = blocked.try_once(to, "during the block").await.id;
    world.advance(11 * MINUTE);
    blocked.sync().await.unwrap();
    assert_eq!(blocked.state(id), State::DeliveredRecipientRelay);
}
