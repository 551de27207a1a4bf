//! Summaries, and the copies that answer them.

use std::ops::Range;

use restante_protocol::{Blob, Time, limits};

use super::{INSTANT, new_message};
use crate::{
    catch_up::send_summary,
    contacts::tend_links,
    deferred::{Wait, defer},
    fixture::Fixture,
    history::{StoredMessage, delete_message, save_message},
    identity::admit_stranger,
    identity::{load_contact, load_peer},
    ingest::{Input, Waiting, apply_after_drain},
    link::{Packet, ask_devices, link_work_due, take_packets},
    model::Chat,
    tx::forget_expired_records,
    wire::{Payload, Summary},
};

const EVERY_TAG: Range<u64> = 0..u64::MAX;

/// Alice's store, in which Bob is a contact.
struct Pair {
    alice: Fixture,
    bob: Fixture,
}

impl Pair {
    fn new() -> Self {
        let pair = Self { alice: Fixture::new("alice"), bob: Fixture::new("bob") };
        pair.alice.meet(&pair.bob);
        pair.alice.with(|tx| tend_links(tx, pair.bob.address()));
        pair.alice.with(|tx| tx.put(&load_peer(tx, pair.bob.address(), pair.bob.device())?));
        pair.take_packets();
        pair.alice.advance(limits::HOUR);
        pair
    }

    fn store(&self, author: &Fixture, count: usize) -> Vec<StoredMessage> {
        let chat = Chat::Direct(self.bob.address().clone());
        let own = author.address() == self.alice.address();
        self.alice.with(|tx| {
            let store = |_| {
                let mut message = new_message(tx, &chat, author.address(), own);
                save_message(tx, &mut message).map(|()| message)
            };
            (0..count).map(store).collect()
        })
    }

    fn take_packets(&self) -> Vec<Packet> {
        self.alice.with(|tx| take_packets(tx, self.bob.address(), self.bob.device()))
    }

    fn take_summaries(&self) -> Vec<Summary> {
        let summary = |packet: Packet| match packet.payload {
            Payload::Summary(summary) => Some(summary),
            _ => None,
        };
        self.take_packets().into_iter().filter_map(summary).collect()
    }

    /// How many messages each packet of a full summary lists.
    fn listed(&self) -> Vec<usize> {
        self.alice.with(|tx| {
            let mut peer = load_peer(tx, self.bob.address(), self.bob.device())?;
            send_summary(tx, &mut peer, Time::default())?;
            tx.put(&peer)
        });
        self.take_summaries().iter().map(|summary| summary.tags.len() / 8).collect()
    }

    /// How many copies Bob gets for a summary which says that he has nothing in `range`.
    fn copied(&self, range: Range<u64>) -> usize {
        let (from, device, never) = (self.bob.address(), self.bob.device(), Time::default());
        let summary = Summary { since: never, joined: never, range, tags: Blob::default() };
        self.alice.with(|tx| {
            let waiting =
                Waiting::new(Input::Summary { from: from.clone(), device, summary }, tx.now);
            defer(tx, None, &Wait::Packet(from), None, &waiting)?;
            apply_after_drain(tx)
        });
        self.take_packets().iter().map(|packet| packet.copies.len()).sum()
    }
}

#[test]
fn summaries_and_copies_reach_back_sixty_days() {
    let pair = Pair::new();
    pair.store(&pair.alice, 1);
    pair.store(&pair.bob, 1);
    for (pause, count) in [(limits::days(60) - INSTANT, 2), (INSTANT, 0)] {
        pair.alice.advance(pause);
        assert_eq!(pair.listed(), [count]);
        assert_eq!(pair.copied(EVERY_TAG), count);
    }
}

#[test]
fn a_long_summary_takes_several_packets() {
    let pair = Pair::new();
    pair.store(&pair.bob, 1_280);
    assert_eq!(pair.listed(), [1_280]);
    pair.store(&pair.bob, 1);
    assert_eq!(pair.listed(), [1_280, 1]);
}

#[test]
fn a_deleted_message_leaves_a_trace_for_thirty_days() {
    let pair = Pair::new();
    let messages = [&pair.alice, &pair.bob].map(|author| pair.store(author, 1).remove(0));
    pair.alice.advance(limits::DAY);
    pair.alice.with(|tx| messages.iter().try_for_each(|message| delete_message(tx, message)));
    for (pause, count) in [(limits::days(30) - INSTANT, 2), (INSTANT, 0)] {
        pair.alice.advance(pause);
        pair.alice.with(forget_expired_records);
        assert_eq!(pair.listed(), [count]);
        assert_eq!(pair.copied(EVERY_TAG), count);
    }
}

#[test]
fn a_device_is_sent_thirty_summaries_an_hour_and_the_next_waits() {
    let pair = Pair::new();
    let (alice, bob) = (&pair.alice, pair.bob.address());
    let tend = || {
        alice.with(|tx| tend_links(tx, bob));
        pair.take_summaries().len()
    };
    for asked in 1..=31 {
        alice.with(|tx| ask_devices(tx, &load_contact(tx, bob)?));
        assert_eq!(tend(), usize::from(asked <= 30), "{asked}");
    }
    let (due, now) = alice.with(|tx| Ok((link_work_due(tx, bob)?, tx.now)));
    assert_eq!(due, Some(now + limits::HOUR));
    for (pause, sent) in [(limits::HOUR - INSTANT, 0), (INSTANT, 1)] {
        alice.advance(pause);
        assert_eq!(tend(), sent);
    }
}

#[test]
fn two_hundred_summaries_of_a_contacts_device_are_answered_in_an_hour() {
    let pair = Pair::new();
    pair.store(&pair.alice, 1);
    // These ask for nothing, so that the bound on copies of one message is not reached first.
    for _ in 0..199 {
        assert_eq!(pair.copied(0..0), 0);
    }
    assert_eq!(pair.copied(EVERY_TAG), 1);
    assert_eq!(pair.copied(EVERY_TAG), 0);
    // What had no answer is invited again, but not sooner.
    for (pause, count) in [(limits::HOUR - INSTANT, 0), (INSTANT, 1)] {
        pair.alice.advance(pause);
        pair.alice.with(|tx| tend_links(tx, pair.bob.address()));
        let is_offer = |packet: &Packet| matches!(packet.payload, Payload::Offer { .. });
        assert_eq!(pair.take_packets().into_iter().filter(is_offer).count(), count);
        assert_eq!(pair.copied(EVERY_TAG), count);
    }
}

#[test]
fn a_stranger_is_told_of_five_hundred_of_their_own_messages() {
    let pair = Pair::new();
    pair.alice.with(|tx| admit_stranger(tx, pair.bob.address()));
    pair.store(&pair.bob, 501);
    assert_eq!(pair.copied(EVERY_TAG), 500);
}

#[test]
fn a_summary_lists_no_message_that_is_unsent() {
    let pair = Pair::new();
    pair.store(&pair.alice, 1);
    pair.alice.queue(&Chat::Direct(pair.bob.address().clone()), "unsent").unwrap();
    assert_eq!(pair.listed(), [1]);
}
