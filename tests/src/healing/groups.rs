//! Groups' messages, keys, notices and receipts that have missed a device.

use std::time::Duration;

use restante::{Chat, ConversationUri, Draft, GroupOptions, GroupStanding, State};
use restante_dev::Fault;
use restante_protocol::{
    api::{
        Call,
        conversation::{News, Note, PostMessage, PostNote},
        queue::Mail,
    },
    limits::{DAY, HOUR, MINUTE, RETENTION},
};

use super::{ALL, MESSAGES, NOTES, announced, back_up, converse, fill, make_room, restore, rows};
use crate::privacy::with_push;
use crate::{
    devices::recover,
    login::{App, MANAGER},
    support::{
        Person, World,
        push::Service,
        queues::{first_page, inbox, plant, withhold},
        trace::requests,
    },
};

#[tokio::test(flavor = "multi_thread")]
async fn what_a_full_inbox_has_refused_comes_in_order() {
    // With no later message, and with one that is ahead of its turn.
    for texts in [&["one", "two"][..], &["one", "two", "three"][..]] {
        let world = World::new().await;
        let (alice, bob, chat) = group_of_two(&world).await;
        fill(&world, &bob, MESSAGES).await;
        for text in &texts[..2] {
            alice.say_in(&chat, text).await;
        }
        make_room(&world, &bob, MESSAGES).await;
        assert!(first_page(&world.stack, inbox(&bob)).await.is_empty());
        for text in &texts[2..] {
            alice.say_in(&chat, text).await;
        }

        world.settle(&[&bob]).await;
        assert_eq!(rows(&bob, &chat), texts);
        assert_eq!(announced(&bob, &chat), texts);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_quiet_group_is_not_crowded_out_and_wakes_the_phone() {
    let (world, services) = with_push().await;
    let (alice, bob, quiet) = group_of_two(&world).await;
    let busy = create_group(&world, &alice, &[&bob]).await;
    bob.set_group_preferences(&busy, |own| own.muted = true).await.unwrap();
    let (busy, token) = (Chat::Group(busy), services.token(Service::Fcm, "phone"));
    bob.configure(|settings| settings.wake_token = Some(token)).await.unwrap();

    fill(&world, &bob, MESSAGES).await;
    for (chat, text, wakes) in [(&busy, "chatter", 0), (&quiet, "the shed is on fire", 1)] {
        alice.say_in(chat, text).await;
        world.stack.settle().await;
        world.advance(MINUTE);
        world.stack.settle().await;
        assert_eq!(services.accepted().len(), wakes);
    }
    bob.sync().await.unwrap();
    assert_eq!(rows(&bob, &quiet), ["the shed is on fire"]);
    assert_eq!(rows(&bob, &busy), ["chatter"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recovered_phone_gets_the_waiting_messages_even_if_their_author_has_left() {
    for has_left in [false, true] {
        let world = World::new().await;
        let (alice, lost) = (world.person("alice").await, world.person("bob").await);
        let carol = world.person("carol").await;
        let uri = create_group(&world, &alice, &[&lost, &carol]).await;
        let chat = Chat::Group(uri.clone());
        carol.say_in(&chat, "seen").await;
        world.settle(&[&lost]).await;
        // The daily check puts the phone's position in the recovery record.
        world.advance(DAY + MINUTE);
        world.settle(&[&lost]).await;
        carol.say_in(&chat, "waiting").await;
        world.settle(&[&alice]).await;
        if has_left {
            carol.leave_group(&uri).await.unwrap();
        }

        let bob = recover(&world, &lost, "recovered").await;
        converse(&world, &[&bob, if has_left { &alice } else { &carol }]).await;
        assert_eq!(rows(&bob, &chat), ["seen", "waiting"], "{has_left}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn someone_who_joined_later_is_given_no_earlier_message_or_key() {
    let world = World::new().await;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    let (uri, carol) = (create_group(&world, &alice, &[&bob]).await, world.person("carol").await);
    let chat = Chat::Group(uri.clone());
    let before = alice.say_in(&chat, "before").await.sequence.unwrap();
    alice.bring_in(&uri, &carol).await;
    let after = alice.say_in(&chat, "after").await.sequence.unwrap();
    world.settle(&[&alice, &bob, &carol]).await;
    carol.refresh_group(&uri).await.unwrap();

    // The authority asks the author and another member in Carol's name.
    for (sequence, given) in [(before, 0), (after, 2)] {
        for member in [&alice, &bob] {
            let (from, device) = (carol.address().clone(), carol.device());
            let news = News::KeyRequest { from, device, sequences: vec![sequence] };
            plant(&world.stack, inbox(member), &Mail::Conversation { uri: uri.clone(), news })
                .await;
        }
        world.settle(&[&alice, &bob, &carol]).await;
        let notes = requests::<PostNote>(&world.stack);
        assert_eq!(notes.iter().filter(|it| matches!(it.note, Note::Key { .. })).count(), given);
    }
    assert_eq!(rows(&carol, &chat), ["after"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_store_gets_back_what_its_later_self_had_and_can_write() {
    let world = World::new().await;
    let (alice, bob, chat) = group_of_two(&world).await;
    bob.say_in(&chat, "early").await;
    world.settle(&[&alice, &bob]).await;
    let bob = back_up(bob);
    alice.say_in(&chat, "theirs").await;
    bob.say_in(&chat, "mine").await;
    world.settle(&[&bob, &alice]).await;

    let bob = restore(bob);
    converse(&world, &[&bob, &alice]).await;
    assert_eq!(rows(&bob, &chat), ["early", "theirs", "mine"]);
    bob.say_in(&chat, "back").await;
    world.settle(&[&alice]).await;
    assert_eq!(rows(&alice, &chat), ["early", "theirs", "mine", "back"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_whose_later_self_replaced_its_prekeys_gets_keys_after_each_restore() {
    let world = World::new().await;
    let (alice, bob, chat) = group_of_two(&world).await;
    world.settle(&[&alice, &bob]).await;
    let mut bob = back_up(bob);
    world.advance(33 * DAY);
    world.settle(&[&alice, &bob]).await;
    let mut expected = Vec::new();
    for text in ["one", "two", "three"] {
        alice.say_in(&chat, text).await;
        expected.push(text);
        world.settle(&[&bob, &alice]).await;
        bob = restore(bob);
        world.advance(HOUR);
        converse(&world, &[&bob, &alice]).await;
        assert_eq!(rows(&bob, &chat), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_its_authority_may_have_forgotten_gets_no_second_place() {
    for is_restored in [true, false] {
        let world = World::new().await;
        let (alice, mut bob, chat) = group_of_two(&world).await;
        world.settle(&[&alice, &bob]).await;
        let id = bob.queue(&chat, Draft::text("once")).unwrap().id;
        if is_restored {
            bob = back_up(bob);
            world.settle(&[&bob, &alice]).await;
            bob = restore(bob);
        } else {
            let loses = |route: &str| (route == PostMessage::ROUTE).then_some(Fault::LoseAnswer);
            world.stack.on_call(move |call| loses(&call.operation));
            bob.sync().await.ok();
            world.stack.clear_faults();
            world.settle(&[&alice]).await;
        }
        assert_eq!(bob.state(id), State::Queued);
        world.advance(RETENTION + 2 * DAY);

        converse(&world, &[&bob, &alice]).await;
        assert_eq!(bob.status(id).unwrap().reason.as_deref(), Some("unconfirmed"), "{is_restored}");
        assert_eq!(bob.say_in(&chat, "next").await.sequence, Some(2));
        world.settle(&[&alice]).await;
        assert_eq!(rows(&alice, &chat), ["once", "next"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_draft_that_was_never_posted_is_sent_however_old() {
    let world = World::new().await;
    let (alice, bob, chat) = group_of_two(&world).await;
    bob.queue(&chat, Draft::text("late")).unwrap();
    world.advance(RETENTION + 2 * DAY);
    converse(&world, &[&bob, &alice]).await;
    assert_eq!(rows(&alice, &chat), ["late"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expired_backlog_is_one_gap_with_its_count() {
    let world = World::new().await;
    let (alice, bob, chat) = group_of_two(&world).await;
    alice.say_in(&chat, "seen").await;
    world.settle(&[&bob]).await;
    bob.take_events();
    for text in ["one", "two", "three"] {
        alice.say_in(&chat, text).await;
    }
    world.stack.settle().await;
    world.advance(RETENTION + 2 * DAY);
    alice.say_in(&chat, "fresh").await;

    converse(&world, &[&bob, &alice]).await;
    assert_eq!(rows(&bob, &chat), ["seen", "3 missing", "fresh"]);
    assert_eq!(announced(&bob, &chat), ["3 missing", "fresh"]);
    assert_eq!(bob.chats().unwrap()[0].unread, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_without_its_key_is_a_gap_after_30_seconds_until_the_key_comes() {
    let world = World::frozen().await;
    let (alice, bob, chat) = group_of_two(&world).await;
    alice.say_in(&chat, "one").await;
    world.stack.settle().await;
    let mut mail = first_page(&world.stack, inbox(&bob)).await.remove(0).mail;
    let Mail::Conversation { news: News::Message(message), .. } = &mut mail else {
        panic!("the message is not first in the inbox");
    };
    message.parcel = None;
    withhold(&world.stack).await;
    plant(&world.stack, inbox(&bob), &mail).await;

    bob.sync().await.unwrap();
    for (seconds, shown) in [(29, &[][..]), (2, &["1 missing"][..])] {
        world.advance(Duration::from_secs(seconds));
        bob.sync().await.unwrap();
        assert_eq!(rows(&bob, &chat), shown);
        assert_eq!(announced(&bob, &chat), shown);
    }

    world.settle(&[&alice, &bob]).await;
    assert_eq!(rows(&bob, &chat), ["one"]);
    assert_eq!(announced(&bob, &chat), ["0 missing", "one"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missed_notice_of_being_added_is_made_up_for() {
    for was_full in [true, false] {
        let app = App::new().await;
        let (ann, bob) = (app.user("ann").await, app.user("bob").await);
        app.settle(&[&ann, &bob]).await;
        if was_full {
            fill(&app, &bob, ALL).await;
        }
        let chat = app.set_group(&["ann", "bob"]).await;
        app.settle(&[&ann]).await;
        ann.say_in(&chat, "welcome").await;
        if was_full {
            make_room(&app, &bob, ALL).await;
        } else {
            // Nothing shows that mail is lost, so it takes the weekly listing.
            app.stack.settle().await;
            withhold(&app.stack).await;
            app.advance(7 * DAY + MINUTE);
        }

        converse(&app, &[&bob, &ann]).await;
        let standings: Vec<_> = bob.groups().unwrap().iter().map(|it| it.standing).collect();
        assert_eq!(standings, [GroupStanding::Member], "{was_full}");
        assert_eq!(rows(&bob, &chat), ["welcome"], "{was_full}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tick_stops_waiting_for_a_member_who_was_deleted_or_has_reset() {
    for is_deleted in [true, false] {
        let app = App::new().await;
        let (ann, bob, cy) = (app.user("ann").await, app.user("bob").await, app.user("cy").await);
        let chat = app.set_group(&["ann", "bob", "cy"]).await;
        let Chat::Group(uri) = &chat else { panic!("{chat} is no group") };
        app.settle(&[&ann, &bob, &cy]).await;
        let id = ann.say_in(&chat, "anyone?").await.id;
        app.settle(&[&bob, &ann]).await;
        ann.refresh_group(uri).await.unwrap();
        assert_eq!(ann.state(id), State::DeliveredRecipientRelay, "Cy is only silent");

        if is_deleted {
            app.manager(&MANAGER).await.delete_account(cy.address()).await.unwrap();
        } else {
            app.reset("cy").await;
        }
        app.advance(DAY + MINUTE);
        app.settle(&[&ann]).await;
        assert_eq!(ann.state(id), State::DeliveredClient, "{is_deleted}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn receipts_wait_until_the_author_has_room_for_them() {
    let world = World::new().await;
    let (alice, bob, chat) = group_of_two(&world).await;
    let id = alice.say_in(&chat, "one").await.id;
    fill(&world, &alice, NOTES).await;
    world.settle(&[&bob]).await;
    assert_eq!(bob.read(&chat).unwrap().len(), 1);
    world.settle(&[&bob, &alice]).await;
    assert_eq!(alice.state(id), State::DeliveredRecipientRelay);

    make_room(&world, &alice, NOTES).await;
    world.advance(12 * HOUR);
    world.settle(&[&bob, &alice]).await;
    assert_eq!(alice.state(id), State::Read);
}

/// A group in which everyone is up to date.
async fn create_group(world: &World, creator: &Person, others: &[&Person]) -> ConversationUri {
    let uri = creator.create_group(GroupOptions::new("Allotment")).await.unwrap().uri;
    for other in others {
        creator.bring_in(&uri, other).await;
    }
    world.settle(&[&[creator][..], others].concat()).await;
    uri
}

async fn group_of_two(world: &World) -> (Person, Person, Chat) {
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    let uri = create_group(world, &alice, &[&bob]).await;
    (alice, bob, Chat::Group(uri))
}
