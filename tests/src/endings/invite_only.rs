//! The contact links that a device made end with it, and an invite-only account must still be found.

use std::sync::Mutex;

use futures_util::future::join;
use restante::{Client, Clock, LinkOptions, Registration};
use restante_dev::{Fault, Gate, Service};
use restante_protocol::{
    Bytes, DeviceId,
    api::{
        account::{CreateLink, LinkScope},
        lookup::LinkUse,
    },
    capability::LinkToken,
    limits::DAY,
};

use super::relays::{Relays, contact, has_read, refusal};
use crate::{
    restore::{copy, restore},
    support::Person,
};

async fn invite_only_bob(relays: &Relays) -> Person {
    let invite_only = |mut registration: Registration| {
        registration.invite_only = true;
        registration
    };
    relays.user_with(0, "bob", invite_only).await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_invite_only_contact_who_seemed_gone_is_found_by_the_link_in_their_answer() {
    let relays = Relays::start::<1>().await;
    let ann = relays.user("ann").await;
    let bob = invite_only_bob(&relays).await;
    let link = bob.create_link(restante::LinkOptions::default()).await.unwrap();
    ann.add_contact(&link).await.unwrap();
    ann.say(&bob, "hello").await;
    bob.revoke_link(link.id()).await.unwrap();
    relays.second_device(&bob).await;
    ann.sync().await.unwrap();
    assert_eq!(contact(&ann, &bob).account, restante::AccountState::Gone);
    bob.say(&ann, "welcome").await;
    ann.sync().await.unwrap();
    assert!(has_read(&ann, &bob.chat(), "welcome"));
    assert_eq!(contact(&ann, &bob).account, restante::AccountState::Active);
}

#[tokio::test(flavor = "multi_thread")]
async fn lockdown_says_that_new_keys_cannot_find_a_recovered_invite_only_account() {
    let relays = Relays::start::<1>().await;
    let old_ann = relays.user("ann").await;
    let lost = invite_only_bob(&relays).await;
    let link = lost.create_link(LinkOptions::default()).await.unwrap();
    old_ann.add_contact(&link).await.unwrap();
    old_ann.befriend(&lost).await;
    lost.configure(|settings| settings.lockdown = true).await.unwrap();

    let ann = relays.reset(&old_ann).await;
    ann.add_contact(&link).await.unwrap();
    ann.say(&lost, "it is me").await;
    // It holds the message back until the new keys are trusted, and is lost before that.
    lost.sync().await.unwrap();
    let (bob, recovered) = relays.recover(&lost).await;
    recovered.unwrap();
    bob.sync().await.unwrap();
    bob.take_events();

    bob.trust(ann.address()).await.unwrap();
    assert_eq!(bob.unreadable(), ["needs_identified_route"]);
    bob.allow_identified(ann.address()).await.unwrap();
    relays
        .sync_until("it has come", &[&ann, &bob], || has_read(&bob, &ann.chat(), "it is me"))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recovered_invite_only_account_gets_a_strangers_mail_once_it_accepts_them() {
    let relays = Relays::start::<1>().await;
    let (heard, unheard) = (relays.user("ann").await, relays.user("cy").await);
    let lost = invite_only_bob(&relays).await;
    let link = lost.create_link(LinkOptions::default()).await.unwrap();
    heard.add_contact(&link).await.unwrap();
    heard.say(&lost, "first").await;
    lost.sync().await.unwrap();
    unheard.add_contact(&link).await.unwrap();
    for stranger in [&heard, &unheard] {
        stranger.say(&lost, "waiting").await;
    }

    let (bob, recovered) = relays.recover(&lost).await;
    recovered.unwrap();
    relays.settle(&[&bob, &heard, &unheard]).await;
    assert_eq!(bob.unreadable(), ["needs_acceptance"; 2]);
    for stranger in [&heard, &unheard] {
        assert_eq!(contact(&bob, stranger).standing, restante::Standing::Stranger);
        assert!(refusal(stranger, &bob, "by the dead link").await.is_some());
        bob.accept(stranger.address()).await.unwrap();
        let has_come = || has_read(&bob, &stranger.chat(), "waiting");
        relays.sync_until("it has come", &[stranger, &bob], has_come).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recovery_that_is_cut_short_and_repeated_still_knows_who_had_written() {
    let relays = Relays::start::<1>().await;
    let (ann, cy) = (relays.user("ann").await, relays.user("cy").await);
    let lost = invite_only_bob(&relays).await;
    lost.add_contact(&cy.create_link(LinkOptions::default()).await.unwrap()).await.unwrap();
    lost.sync().await.unwrap();
    for sender in [&ann, &cy] {
        sender.add_contact(&lost.create_link(LinkOptions::default()).await.unwrap()).await.unwrap();
        sender.say(&lost, "waiting").await;
    }

    relays.stack.on_call(|call| {
        (call.service == Service::Http && call.operation == "POST /inbox/drain")
            .then_some(Fault::Drop)
    });
    let (cut_short, first) = relays.recover(&lost).await;
    first.unwrap_err();
    cut_short.take_events();
    let Person { client, options, phrase } = cut_short;
    drop(client);
    relays.stack.clear_faults();
    relays.stack.settle().await;
    let client =
        Client::recover(options.clone(), "bob", relays.stack.http(), &phrase).await.unwrap();
    let bob = Person { client, options, phrase };

    assert_eq!(bob.unreadable(), ["needs_acceptance"]);
    bob.accept(ann.address()).await.unwrap();
    for sender in [&ann, &cy] {
        let has_come = || has_read(&bob, &sender.chat(), "waiting");
        relays.sync_until("it has come", &[sender, &bob], has_come).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn invite_only_contacts_find_each_other_after_both_have_recovered() {
    let relays = Relays::start::<1>().await;
    let hidden = |mut registration: Registration| {
        registration.invite_only = true;
        registration
    };
    let (ann, bob) =
        (relays.user_with(0, "ann", hidden).await, relays.user_with(0, "bob", hidden).await);
    ann.add_contact(&bob.create_link(LinkOptions::default()).await.unwrap()).await.unwrap();
    ann.befriend(&bob).await;
    relays.advance(2 * DAY);
    relays.settle(&[&ann, &bob]).await;

    // Ann cannot look Bob up when she recovers, and his link to her has died when he does.
    relays.suspend(&bob, true).await;
    let (ann, _) = relays.recover(&ann).await;
    relays.suspend(&bob, false).await;
    let (bob, _) = relays.recover(&bob).await;
    relays.settle(&[&ann, &bob]).await;
    relays.exchange(&bob, &ann, "found again").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_who_lifts_a_block_can_answer_an_invite_only_account_that_was_recovered_meanwhile() {
    for tries_first in [false, true] {
        let relays = Relays::start::<1>().await;
        let (ann, lost) = (relays.user("ann").await, invite_only_bob(&relays).await);
        ann.add_contact(&lost.create_link(LinkOptions::default()).await.unwrap()).await.unwrap();
        ann.block(lost.address()).await.unwrap();
        lost.say(&ann, "blocked").await;
        relays.settle(&[&ann, &lost]).await;
        let (bob, recovered) = relays.recover(&lost).await;
        recovered.unwrap();
        bob.say(&ann, "still blocked").await;
        relays.settle(&[&ann, &bob]).await;

        ann.accept(bob.address()).await.unwrap();
        relays.settle(&[&ann, &bob]).await;
        if tries_first {
            assert_eq!(refusal(&ann, &bob, "by the dead link").await.unwrap(), "unknown_recipient");
        }
        bob.say(&ann, "hello").await;
        relays.settle(&[&ann, &bob]).await;
        assert!(has_read(&ann, &bob.chat(), "hello"));
        assert_eq!(refusal(&ann, &bob, "an answer").await, None);
        relays
            .sync_until("it has come", &[&ann, &bob], || has_read(&bob, &ann.chat(), "an answer"))
            .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_contact_who_was_suspended_during_a_revocation_still_finds_an_invite_only_account() {
    let relays = Relays::start::<1>().await;
    let (ann, bob) = (relays.user("ann").await, invite_only_bob(&relays).await);
    ann.add_contact(&bob.create_link(LinkOptions::default()).await.unwrap()).await.unwrap();
    // The laptop answers first, so it is the maker of Ann's lasting link.
    let laptop = relays.second_device(&bob).await;
    ann.befriend(&laptop).await;
    relays.settle(&[&bob, &laptop, &ann]).await;

    relays.suspend(&ann, true).await;
    relays.advance(DAY);
    relays.settle(&[&bob, &laptop]).await;
    assert_eq!(contact(&bob, &ann).account, restante::AccountState::Suspended);
    bob.revoke_device(laptop.device()).await.unwrap();
    bob.sync().await.unwrap();

    relays.suspend(&ann, false).await;
    relays.advance(DAY);
    relays.settle(&[&ann, &bob]).await;
    assert_eq!(contact(&ann, &bob).account, restante::AccountState::Active);
    relays.exchange(&bob, &ann, "welcome back").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn first_mail_that_a_lost_device_held_for_trust_reaches_the_recovered_one() {
    let relays = Relays::start::<1>().await;
    let (old_ann, lost) = (relays.user("ann").await, invite_only_bob(&relays).await);
    lost.add_contact(&old_ann.create_link(LinkOptions::default()).await.unwrap()).await.unwrap();
    lost.sync().await.unwrap();
    let ann = relays.reset(&old_ann).await;
    ann.add_contact(&lost.create_link(LinkOptions::default()).await.unwrap()).await.unwrap();
    ann.say(&lost, "it is me").await;
    relays.settle(&[&lost]).await;

    let (bob, recovered) = relays.recover(&lost).await;
    recovered.unwrap();
    bob.sync().await.unwrap();
    bob.trust(ann.address()).await.unwrap();
    let has_come = || has_read(&bob, &ann.chat(), "it is me");
    relays.sync_until("it has come", &[&ann, &bob], has_come).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_is_made_again_although_its_ended_makers_copy_is_still_stored() {
    let relays = Relays::start::<1>().await;
    let bob = invite_only_bob(&relays).await;
    // With this many, the relay no longer reads them all before it stores another.
    for _ in 0..17 {
        bob.create_link(LinkOptions::default()).await.unwrap();
    }
    let (store, now) = (relays.stack.store(), relays.stack.clock().now());
    let account = store.account(bob.address()).await.unwrap().unwrap();
    let token = LinkToken::random(&mut rand::rng());
    let scope = LinkScope { message: true, ..LinkScope::default() };
    let link = CreateLink { hash: token.hash(), scope, expires: None, uses: None };
    let ended = DeviceId::of(&Bytes([1; 32]));

    for (maker, is_valid) in [(ended, false), (bob.device(), true), (ended, true)] {
        assert!(store.create_link(&account.identity, maker, &link, now).await.unwrap());
        let shown = LinkUse::by(&token, bob.address());
        let used = store.use_link(bob.address(), &shown, now).await.unwrap().unwrap();
        assert_eq!(used.scope(Some(&account)).is_some(), is_valid);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_revocation_undoes_nothing_that_was_done_to_a_link_meanwhile() {
    let relays = Relays::start::<1>().await;
    let bob = invite_only_bob(&relays).await;
    let laptop = relays.second_device(&bob).await;
    let (store, now) = (relays.stack.store(), relays.stack.clock().now());
    let register = async |token: &LinkToken, maker: DeviceId| {
        let account = store.account(bob.address()).await.unwrap().unwrap();
        let scope = LinkScope { message: true, ..LinkScope::default() };
        let link = CreateLink { hash: token.hash(), scope, expires: None, uses: None };
        assert!(store.create_link(&account.identity, maker, &link, now).await.unwrap());
    };
    let [renewed, withdrawn, left] = [(); 3].map(|()| LinkToken::random(&mut rand::rng()));
    for token in [&renewed, &withdrawn, &left] {
        register(token, laptop.device()).await;
    }

    let gate = Gate::default();
    let hold = Mutex::new(Some(Fault::HoldAfter(gate.clone())));
    relays.stack.on_call(move |call| {
        let lists_links = call.operation == "Query" && call.body.contains("\"L#");
        hold.lock().unwrap().take_if(|_| call.function == "directory" && lists_links)
    });
    let overtake = async {
        gate.reached().await;
        register(&renewed, bob.device()).await;
        register(&withdrawn, bob.device()).await;
        let old = copy(&relays).await;
        store.revoke_link(bob.address(), withdrawn.hash().prefix().into(), now).await.unwrap();
        gate.open();
        old
    };
    let (revoked, old) = join(bob.revoke_device(laptop.device()), overtake).await;
    revoked.unwrap();

    let is_stored = async |token: &LinkToken| {
        let shown = LinkUse::by(token, bob.address());
        store.use_link(bob.address(), &shown, now).await.unwrap().is_some()
    };
    assert!(is_stored(&renewed).await);
    assert!(!is_stored(&left).await);
    restore(&relays, old).await;
    assert!(is_stored(&renewed).await);
    assert!(!is_stored(&withdrawn).await);
}
