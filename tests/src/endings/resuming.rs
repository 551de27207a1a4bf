//! Mail goes on after a reset is trusted, or a suspension lifted.

use restante::{AccountState, Draft, Event, IdentityChange, Route, State};
use restante_protocol::{
    api::{lookup::Lookup, post::PostAnonymous},
    limits::{DAY, MINUTE},
};

use super::relays::{Relays, contact, has_read, refusal, warnings};
use crate::support::{
    Person, copy_folder,
    queues::{drop_posts_after_the_first, withhold},
    raw,
    trace::requests,
    while_closed,
};

#[tokio::test(flavor = "multi_thread")]
async fn what_was_written_before_a_reset_was_known_reaches_the_new_keys() {
    let relays = Relays::start::<1>().await;
    for (policy, names) in
        [(IdentityChange::Block, ["ann", "bob"]), (IdentityChange::Notify, ["cy", "dan"])]
    {
        let lost = relays.user(names[0]).await;
        let peer = relays.friend_of(&lost, names[1]).await;
        let peer = peer.reopen(|options| options.on_identity_change = policy);
        // A connected peer has just read the log, and does not read it again to send.
        let connection = peer.connect();
        connection.ready().await.unwrap();
        let new = relays.reset(&lost).await;
        let sent = peer.say(&lost, "between").await;
        assert_eq!((sent.state, sent.route), (State::DeliveredRecipientRelay, Route::Anonymous));

        if policy == IdentityChange::Block {
            let is_known = || contact(&peer, &new).identity_changed;
            relays.sync_until("the reset is known", &[&peer], is_known).await;
            relays.settle(&[&peer, &new]).await;
            assert!(!has_read(&new, &peer.chat(), "between"));
            peer.trust(new.address()).await.unwrap();
        }
        let has_tick = || peer.state(sent.id) == State::DeliveredClient;
        relays.sync_until("it has tick 2", &[&peer, &new], has_tick).await;
        // Not "hello", which the lost phone has confirmed.
        assert_eq!(new.texts(&peer), ["between"]);
        assert_eq!(warnings(&peer, &new), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn mail_of_a_lost_phone_that_comes_after_the_reset_is_never_shown() {
    let relays = Relays::start::<1>().await;
    let lost = relays.user("bob").await;
    let ann = relays.friend_of(&lost, "ann").await;
    let early = held_back(&relays, &lost, &ann, "before trust").await;
    let late = held_back(&relays, &lost, &ann, "after trust").await;
    let bob = relays.reset(&lost).await;
    ann.sync().await.unwrap();
    assert!(contact(&ann, &bob).identity_changed);

    raw::call(&relays.stack, &early).await.unwrap();
    ann.sync().await.unwrap();
    ann.trust(bob.address()).await.unwrap();
    raw::call(&relays.stack, &late).await.unwrap();
    relays.exchange(&ann, &bob, "new phone").await;
    for text in ["before trust", "after trust"] {
        assert!(!has_read(&ann, &bob.chat(), text), "{text}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_suspended_contact_is_reported_and_their_mail_works_again_after_a_resumption() {
    let relays = Relays::start::<1>().await;
    let bob = relays.user("bob").await;
    let ann = relays.friend_of(&bob, "ann").await;
    for (suspended, state, refused) in [
        (true, AccountState::Suspended, Some("recipient_suspended")),
        (false, AccountState::Active, None),
    ] {
        relays.suspend(&bob, suspended).await;
        ann.sync().await.unwrap();
        assert_eq!(contact(&ann, &bob).account, state);
        assert_eq!(refusal(&ann, &bob, &format!("{suspended}")).await.as_deref(), refused);
        let change = |event| match event {
            Event::AccountChanged { address, account, .. } => Some((address, account)),
            _ => None,
        };
        let changes: Vec<_> = ann.take_events().into_iter().filter_map(change).collect();
        assert_eq!(changes, [(bob.address().clone(), state)]);
    }

    relays.exchange(&bob, &ann, "back").await;
    assert_eq!(["true", "false"].map(|text| has_read(&bob, &ann.chat(), text)), [false, true]);
    relays.settle(&[&ann, &bob]).await;
    for (from, to) in [(&ann, &bob), (&bob, &ann)] {
        assert_eq!(from.say(to, "private again").await.route, Route::Anonymous);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_one_device_got_before_a_suspension_reaches_the_other_afterwards() {
    let relays = Relays::start::<1>().await;
    let phone = relays.user("bob").await;
    let ann = relays.friend_of(&phone, "ann").await;
    let laptop = relays.second_device(&phone).await;
    relays.advance(MINUTE);
    relays.exchange(&ann, &laptop, "both").await;
    relays.settle(&[&phone, &laptop, &ann]).await;

    drop_posts_after_the_first(&relays.stack);
    ann.queue(&phone.chat(), Draft::text("half")).unwrap();
    ann.sync().await.unwrap_err();
    relays.stack.clear_faults();
    let holders =
        || [&phone, &laptop].iter().filter(|it| has_read(it, &ann.chat(), "half")).count();
    relays.settle(&[&phone, &laptop]).await;
    assert_eq!(holders(), 1);

    relays.suspend(&phone, true).await;
    relays.advance(5 * MINUTE);
    ann.sync().await.unwrap();
    relays.suspend(&phone, false).await;
    relays.sync_until("both devices have it", &[&phone, &laptop], || holders() == 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_catches_up_with_a_resumed_contact_at_another_relay_though_neither_writes() {
    let relays = Relays::start::<2>().await;
    let (bob, ann) = (relays.user("bob").await, relays.user_with(1, "ann", |it| it).await);
    relays.exchange(&ann, &bob, "first").await;
    relays.exchange(&ann, &bob, "second").await;
    let home = ann.options.home.clone();
    let ann = while_closed(ann, || copy_folder(&home, &home.with_extension("backup")));
    let id = bob.say(&ann, "undone by the restore").await.id;
    let has_tick = || bob.state(id) == State::DeliveredClient;
    relays.sync_until("it has tick 2", &[&ann, &bob], has_tick).await;

    relays.suspend(&bob, true).await;
    let ann = while_closed(ann, || copy_folder(&home.with_extension("backup"), &home));
    let is_known = || contact(&ann, &bob).account == AccountState::Suspended;
    relays.sync_until("the suspension is known", &[&ann], is_known).await;
    relays.suspend(&bob, false).await;
    relays.advance(DAY);
    let has_come = || has_read(&ann, &bob.chat(), "undone by the restore");
    relays.sync_until("it has come again", &[&ann, &bob], has_come).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_suspended_contact_at_another_relay_is_looked_up_daily_for_sixty_days() {
    let relays = Relays::start::<2>().await;
    let (bob, ann) = (relays.user("bob").await, relays.user_with(1, "ann", |it| it).await);
    relays.exchange(&ann, &bob, "first").await;
    relays.suspend(&bob, true).await;
    relays.advance(10 * MINUTE);
    assert_eq!(refusal(&ann, &bob, "refused").await.as_deref(), Some("recipient_suspended"));
    for (pause, lookups) in [(DAY, 1), (DAY / 2, 0), (DAY / 2, 1), (58 * DAY, 1), (DAY, 0)] {
        relays.stack.clear_trace();
        relays.advance(pause);
        ann.sync().await.unwrap();
        assert_eq!(requests::<Lookup>(&relays.stack).len(), lookups, "after {pause:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stranger_or_a_blocked_person_does_not_stay_suspended() {
    let relays = Relays::start::<1>().await;
    let (ann, stranger) = (relays.user("ann").await, relays.user("cy").await);
    let blocked = relays.friend_of(&ann, "bob").await;
    stranger.say(&ann, "hello").await;
    ann.sync().await.unwrap();
    for other in [&stranger, &blocked] {
        relays.suspend(other, true).await;
        ann.sync().await.unwrap();
        ann.safety_number(other.address()).await.unwrap();
        assert_eq!(contact(&ann, other).account, AccountState::Suspended);
    }
    ann.block(blocked.address()).await.unwrap();
    for other in [&stranger, &blocked] {
        relays.suspend(other, false).await;
    }
    relays.advance(10 * MINUTE);
    ann.sync().await.unwrap();
    ann.accept(blocked.address()).await.unwrap();
    ann.sync().await.unwrap();
    for other in [&stranger, &blocked] {
        assert_eq!(contact(&ann, other).account, AccountState::Active);
    }
}

/// The post that carries `text`, taken out of its mailbox unread.
async fn held_back(relays: &Relays, from: &Person, to: &Person, text: &str) -> PostAnonymous {
    relays.stack.clear_trace();
    from.say(to, text).await;
    withhold(&relays.stack).await;
    requests::<PostAnonymous>(&relays.stack).into_iter().find(|post| post.wake).unwrap()
}
