//! One record of each person's keys, for direct chats and groups alike.

use restante::{Chat, Query, Registration, State};
use restante_protocol::limits::MINUTE;

use super::relays::{Relays, contact, group_of, has_read, refusal, warnings};
use crate::support::{
    copy_folder,
    queues::{drop_posts_after_the_first, first_page, inbox, plant},
    while_closed,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_contact_under_another_key_in_a_group_is_reported_once_and_unverified_until_trusted() {
    let relays = Relays::start::<1>().await;
    let (lost, cy) = (relays.user("bob").await, relays.user("cy").await);
    let ann = relays.friend_of(&lost, "ann").await;
    let bob = relays.reset(&lost).await;
    let group = group_of(&cy, &[&ann, &bob]).await;

    for (text, trusted) in [("it is me", false), ("thank you", true)] {
        if trusted {
            ann.trust(bob.address()).await.unwrap();
        }
        bob.say_in(&group, text).await;
        relays.sync_until("Ann has read it", &[&ann, &bob], || has_read(&ann, &group, text)).await;
        let message = ann.history(&Query::chat(group.clone())).unwrap().pop().unwrap();
        assert_eq!((&message.from, message.unverified), (bob.address(), !trusted), "{text}");
    }
    assert_eq!(warnings(&ann, &bob), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_first_seen_in_a_group_is_compared_with_what_the_directory_gives_later() {
    let relays = Relays::start::<1>().await;
    let (ann, cy) = (relays.user("ann").await, relays.user("cy").await);
    let lost = relays.user("bob").await;
    group_of(&cy, &[&lost, &ann]).await;
    relays.settle(&[&ann]).await;
    assert_eq!(warnings(&ann, &lost), 0);

    let bob = relays.reset(&lost).await;
    refusal(&ann, &bob, "we met in the group").await;
    assert_eq!(warnings(&ann, &bob), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn trust_takes_only_the_key_whose_safety_number_was_shown() {
    let relays = Relays::start::<1>().await;
    let lost = relays.user("bob").await;
    let ann = relays.friend_of(&lost, "ann").await;
    let second = relays.reset(&lost).await;
    ann.sync().await.unwrap();
    let shown = ann.safety_number(second.address()).await.unwrap();
    assert_eq!(shown, second.safety_number(ann.address()).await.unwrap());

    let third = relays.reset(&second).await;
    third.say(&ann, "unseen").await;
    // At the second try the key is known, and has still not been shown.
    for _ in 0..2 {
        assert_eq!(ann.trust(third.address()).await.unwrap_err().code(), "identity_changed");
    }
    assert_eq!(refusal(&ann, &third, "unsent").await.as_deref(), Some("identity_changed"));
    assert!(!has_read(&ann, &third.chat(), "unseen"));

    let shown = ann.safety_number(third.address()).await.unwrap();
    assert_eq!(shown, third.safety_number(ann.address()).await.unwrap());
    ann.trust(third.address()).await.unwrap();
    relays.exchange(&ann, &third, "compared").await;
    assert!(has_read(&ann, &third.chat(), "unseen"));
    assert!(!has_read(&third, &ann.chat(), "unsent"));
}

#[tokio::test(flavor = "multi_thread")]
async fn trust_takes_no_key_that_another_relay_has_replaced_since_the_warning() {
    let relays = Relays::start::<2>().await;
    let bob = async |reset| {
        let configure = |mut registration: Registration| {
            registration.reset = reset;
            registration
        };
        relays.user_with(1, "bob", configure).await
    };
    let (ann, first) = (relays.user("ann").await, bob(false).await);
    relays.exchange(&ann, &first, "hello").await;
    let second = bob(true).await;
    relays.advance(5 * MINUTE);
    assert_eq!(refusal(&ann, &second, "warned").await.as_deref(), Some("identity_changed"));

    let third = bob(true).await;
    assert_eq!(ann.trust(third.address()).await.unwrap_err().code(), "identity_changed");
    ann.safety_number(third.address()).await.unwrap();
    ann.trust(third.address()).await.unwrap();
    relays.exchange(&ann, &third, "compared").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeated_trust_takes_no_key_that_came_after_the_one_compared() {
    let relays = Relays::start::<1>().await;
    let lost = relays.user("bob").await;
    let ann = relays.friend_of(&lost, "ann").await;
    let second = relays.reset(&lost).await;
    ann.safety_number(second.address()).await.unwrap();
    ann.sync().await.unwrap();
    ann.safety_number(second.address()).await.unwrap();
    ann.trust(second.address()).await.unwrap();
    let third = relays.reset(&second).await;
    assert_eq!(ann.trust(third.address()).await.unwrap_err().code(), "identity_changed");
}

#[tokio::test(flavor = "multi_thread")]
async fn trust_in_a_key_that_replaces_one_from_a_group_holds_on_every_device() {
    let relays = Relays::start::<1>().await;
    let (ann, cy) = (relays.user("ann").await, relays.user("cy").await);
    let (laptop, lost) = (relays.second_device(&ann).await, relays.user("bob").await);
    group_of(&cy, &[&lost, &ann]).await;
    relays.settle(&[&ann, &laptop]).await;
    let bob = relays.reset(&lost).await;
    bob.say(&ann, "it is me").await;
    relays.settle(&[&ann, &laptop]).await;
    assert!(contact(&laptop, &bob).identity_changed);
    ann.trust(bob.address()).await.unwrap();
    relays
        .sync_until("the laptop has read it", &[&ann, &laptop], || {
            has_read(&laptop, &bob.chat(), "it is me")
        })
        .await;
    assert!(!contact(&laptop, &bob).identity_changed);
}

#[tokio::test(flavor = "multi_thread")]
async fn mail_for_new_keys_keeps_its_place_and_lockdown_says_that_it_waits() {
    let relays = Relays::start::<1>().await;
    let lost = relays.user("bob").await;
    let ann = relays.friend_of(&lost, "ann").await;
    ann.configure(|settings| settings.lockdown = true).await.unwrap();
    ann.say(&lost, "unsigned").await;
    relays.manager().await.delete_account(lost.address()).await.unwrap();
    assert_eq!(refusal(&ann, &lost, "failed").await.as_deref(), Some("unknown_recipient"));
    let (bob, before) = (relays.user("bob").await, ann.texts(&lost));
    ann.trust(bob.address()).await.unwrap();
    assert_eq!(ann.texts(&bob), before);
    assert_eq!(ann.unreadable(), ["needs_identified_route"]);

    ann.allow_identified(bob.address()).await.unwrap();
    // The device that it was posted to is lost too, before it has synced.
    let (found, recovered) = relays.recover(&bob).await;
    recovered.unwrap();
    relays
        .sync_until("it has come", &[&ann, &found], || has_read(&found, &ann.chat(), "unsigned"))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_late_copy_of_mail_to_the_old_keys_keeps_its_place_on_the_writers_other_device() {
    let relays = Relays::start::<1>().await;
    let lost = relays.user("bob").await;
    let phone = relays.friend_of(&lost, "ann").await;
    let laptop = relays.second_device(&phone).await;
    relays.settle(&[&phone, &laptop, &lost]).await;

    // Only the first post, which is to Bob, gets through.
    drop_posts_after_the_first(&relays.stack);
    phone.say(&lost, "question").await;
    relays.stack.clear_faults();
    lost.sync().await.unwrap();
    lost.say(&phone, "answer").await;
    laptop.sync().await.unwrap();
    let bob = relays.reset(&lost).await;
    assert_eq!(refusal(&laptop, &bob, "refused").await.as_deref(), Some("identity_changed"));
    laptop.trust(bob.address()).await.unwrap();
    assert!(!has_read(&laptop, &bob.chat(), "question"));

    let has_come = || has_read(&laptop, &bob.chat(), "question");
    relays.sync_until("the copy has come", &[&phone, &laptop], has_come).await;
    let mut texts = laptop.texts(&bob);
    texts.retain(|text| ["question", "answer"].contains(&text.as_str()));
    assert_eq!(texts, ["question", "answer"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn undelivered_mail_that_returns_from_the_backup_after_the_trust_goes_to_the_new_keys() {
    let relays = Relays::start::<1>().await;
    let lost = relays.user("bob").await;
    let ann = relays.friend_of(&lost, "ann").await;
    let (home, old_copy) = (ann.options.home.clone(), relays.path("old-copy"));
    let ann = while_closed(ann, || copy_folder(&home, &old_copy));
    relays.advance(MINUTE);
    ann.say(&lost, "delivered").await;
    relays.settle(&[&lost, &ann]).await;
    let sent = ann.say(&lost, "undelivered").await;
    ann.back_up().await.unwrap();

    let bob = relays.reset(&lost).await;
    let ann = while_closed(ann, || copy_folder(&old_copy, &home));
    assert_eq!(refusal(&ann, &bob, "refused").await.as_deref(), Some("identity_changed"));
    ann.trust(bob.address()).await.unwrap();
    assert!(!has_read(&ann, &bob.chat(), "undelivered"));

    ann.back_up().await.unwrap();
    assert!(has_read(&ann, &bob.chat(), "delivered"));
    relays.settle(&[&ann, &bob]).await;
    assert_eq!(bob.texts(&ann), ["undelivered"]);
    bob.accept(ann.address()).await.unwrap();
    let has_tick_2 = || ann.state(sent.id) == State::DeliveredClient;
    relays.sync_until("it has tick 2", &[&bob, &ann], has_tick_2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn mail_from_the_backup_whose_tick_2_came_first_stays_from_the_new_keys() {
    let relays = Relays::start::<1>().await;
    let lost = relays.user("bob").await;
    let phone = relays.friend_of(&lost, "ann").await;
    let laptop = relays.second_device(&phone).await;
    relays.settle(&[&phone, &laptop, &lost]).await;
    let (home, old_copy) = (laptop.options.home.clone(), relays.path("old-copy"));
    let laptop = while_closed(laptop, || copy_folder(&home, &old_copy));
    let sent = phone.say(&lost, "delivered").await;
    phone.back_up().await.unwrap();
    laptop.sync().await.unwrap();
    let laptop = while_closed(laptop, || copy_folder(&old_copy, &home));
    relays.settle(&[&lost, &laptop]).await;

    let bob = relays.reset(&lost).await;
    assert_eq!(refusal(&laptop, &bob, "refused").await.as_deref(), Some("identity_changed"));
    laptop.trust(bob.address()).await.unwrap();
    assert!(!has_read(&laptop, &bob.chat(), "delivered"));
    laptop.back_up().await.unwrap();
    relays.settle(&[&laptop, &bob]).await;
    assert_eq!(laptop.state(sent.id), State::DeliveredClient);
    assert_eq!(bob.texts(&laptop), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn mail_of_a_device_that_came_and_went_unseen_is_fetched_from_the_others() {
    let relays = Relays::start::<1>().await;
    let bob = relays.user("bob").await;
    let phone = relays.user("ann").await;
    let laptop = relays.second_device(&phone).await;
    relays.settle(&[&phone, &laptop]).await;
    relays.advance(MINUTE);
    let tablet = relays.second_device(&bob).await;
    tablet.say(&phone, "from the tablet").await;
    relays.settle(&[&bob, &phone]).await;
    bob.revoke_device(tablet.device()).await.unwrap();
    phone.say(&bob, "answer").await;
    relays.settle(&[&bob, &phone]).await;

    let has_come = || has_read(&laptop, &bob.chat(), "from the tablet");
    relays.sync_until("the laptop has it", &[&laptop, &phone, &bob], has_come).await;
    assert!(laptop.unreadable().contains(&"unknown_device".to_owned()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_late_group_message_for_the_former_keys_makes_no_gap() {
    let relays = Relays::start::<1>().await;
    let (ann, lost) = (relays.user("ann").await, relays.user("bob").await);
    let group = group_of(&ann, &[&lost]).await;
    ann.say_in(&group, "for the old keys").await;
    relays.stack.settle().await;
    let late = first_page(&relays.stack, inbox(&lost)).await;
    assert!(!late.is_empty());

    let bob = relays.reset(&lost).await;
    relays.settle(&[&ann]).await;
    ann.trust(bob.address()).await.unwrap();
    let Chat::Group(uri) = &group else { unreachable!() };
    ann.bring_in(uri, &bob).await;
    for entry in late {
        plant(&relays.stack, inbox(&bob), &entry.mail).await;
    }
    ann.say_in(&group, "for the new keys").await;
    for _ in 0..2 {
        relays.settle(&[&bob, &ann]).await;
        relays.advance(10 * MINUTE);
    }
    let history = bob.history(&Query::chat(group)).unwrap();
    assert!(history.iter().any(|row| row.text == "for the new keys"));
    assert_eq!(history.iter().find_map(|row| row.missing), None);
    assert_eq!(bob.unreadable(), [""; 0]);
}
