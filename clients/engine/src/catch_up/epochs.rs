//! Starting a link afresh, and what goes again when either side has.

use restante_protocol::{Address, Time, limits};

use super::{WINDOW, copies::send_copies, first_shared_era, is_shared_key, shared_chats};
use crate::{
    account::load_me,
    error::Result,
    history::{load_message, tags_since},
    identity::Peer,
    link::{CopyOf, Packet, append_packet, numbered_packet, owe_work, take_ack, take_packets},
    link_state::{Header, Link},
    model::{Chat, State},
    tx::Tx,
    wire::{OwnNote, Payload},
};

/// Epochs that this device begins with one other in an hour, so that nobody can make it loop.
const RESTARTS_PER_HOUR: usize = 6;
/// How often a packet that holds no message goes again.
const RESENDS: u8 = 8;

/// Takes the header of a packet that has decrypted. The caller stores `peer`.
pub(crate) fn take_header(tx: &Tx<'_>, peer: &mut Peer, header: Header) -> Result<()> {
    let before = peer.link;
    let acks_more =
        header.epoch == before.epoch && (before.acked + 1..=before.sent).contains(&header.ack);
    let last_acked = if acks_more { numbered_packet(tx, peer, header.ack)? } else { None };
    if peer.link.receive(header, last_acked.map(|packet| packet.nonces.1)) {
        // The packet came on the session that the other side now uses.
        peer.channel.retire(1);
        // It may be an old copy, which lacks the keys that are known here.
        peer.prekeys = None;
        requeue(tx, peer, before)?;
    } else if peer.link.acked > before.acked {
        take_ack(tx, peer)?;
    }
    note_trouble(tx, peer)
}

/// Takes a packet that did not decrypt, with its epoch if that is known. The caller stores `peer`.
pub(crate) fn take_unreadable(tx: &Tx<'_>, peer: &mut Peer, epoch: Option<u64>) -> Result<()> {
    peer.link.note_unreadable(epoch);
    note_trouble(tx, peer)
}

fn note_trouble(tx: &Tx<'_>, peer: &mut Peer) -> Result<()> {
    // The other device is there, and has not joined the epoch, so it may never have heard of it.
    if peer.link.unanswered && peer.restarts.iter().all(|at| tx.now.since(*at) >= limits::HOUR) {
        peer.link.break_off(0);
    }
    if peer.link.broken.is_some() {
        owe_work(tx, &peer.address, peer.device, |_| {})
    } else {
        Ok(())
    }
}

/// Begins a new epoch on a new session, or returns the time until which that must wait.
pub(crate) fn restart_link(tx: &Tx<'_>, peer: &mut Peer) -> Result<Option<Time>> {
    peer.restarts.retain(|at| *at <= tx.now && tx.now.since(*at) < limits::HOUR);
    if peer.restarts.len() >= RESTARTS_PER_HOUR {
        return Ok(Some(peer.restarts[0] + limits::HOUR));
    }
    peer.restarts.push(tx.now);
    peer.channel.retire(0);
    peer.pairs.renew(tx.now, &mut tx.rng());
    peer.knows_us = false;
    let before = peer.link;
    peer.link.restart(tx.now.millis());
    requeue(tx, peer, before).map(|()| None)
}

/// Numbers for the new epoch whatever `before` had not seen acknowledged.
fn requeue(tx: &Tx<'_>, peer: &mut Peer, before: Link) -> Result<()> {
    let (packets, me) = (take_packets(tx, &peer.address, peer.device)?, load_me(tx)?.address);
    (peer.awaited, peer.offered) = (None, None);
    if peer.link.unanswered {
        append_packet(tx, peer, Packet::single(Payload::Hello {}))?;
    }
    let first_kept =
        packets.iter().map(|packet| packet.number).find(|number| *number > before.acked);
    let has_expired = first_kept.unwrap_or(before.sent + 1) > before.acked + 1;
    let mut copies = if has_expired { expired_messages_to(tx, peer, &me)? } else { Vec::new() };
    for packet in packets {
        let message = packet.message.map(|row| load_message(tx, row)).transpose()?.flatten();
        let is_queued = message.is_some_and(|message| message.state() == Some(State::Queued));
        match &packet.payload {
            // The greeting takes the place of these.
            Payload::Hello {}
            | Payload::Summary(_)
            | Payload::Offer { .. }
            | Payload::Own(OwnNote::Compare(_))
            | Payload::Void => {}
            Payload::Grant(_) | Payload::Prekeys { .. } | Payload::Call(_) if !packet.pending => {}
            Payload::Copies(_) => copies.extend(packet.copies),
            Payload::Letter(letter) if !packet.pending && !is_queued => {
                let (with, from) = (peer.address.clone(), me.clone());
                copies.push(CopyOf { with, from, id: letter.id, posted: packet.posted });
            }
            _ if packet.pending || is_queued || packet.resends < RESENDS => {
                if matches!(packet.payload, Payload::Letter(_)) {
                    send_copies(tx, peer, std::mem::take(&mut copies))?;
                }
                let resends = packet.resends.saturating_add(u8::from(!packet.pending));
                append_packet(tx, peer, Packet { resends, ..packet })?;
            }
            _ => {}
        }
    }
    send_copies(tx, peer, copies)?;
    owe_work(tx, &peer.address, peer.device, |work| work.greeting = true)
}

/// The account's messages whose packets `peer` never acknowledged, and which are too old for a summary.
fn expired_messages_to(tx: &Tx<'_>, peer: &Peer, me: &Address) -> Result<Vec<CopyOf>> {
    let (since, mut copies) = (peer.acked_until.max(peer.known_since - limits::MINUTE), Vec::new());
    let is_shared = is_shared_key(tx, peer)?;
    for with in shared_chats(tx, peer)? {
        let chat = Chat::Direct(with.clone());
        for (row, _) in tags_since(tx, &chat, first_shared_era(tx, peer, &chat)?, since)? {
            let message = load_message(tx, row)?
                .filter(|it| is_shared(it.key))
                .filter(|it| it.from == *me && it.sent_at <= tx.now - WINDOW + limits::DAY);
            copies.extend(message.map(|it| CopyOf {
                with: with.clone(),
                from: it.from,
                id: it.id,
                posted: None,
            }));
        }
    }
    Ok(copies)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        fixture::{Fixture, address},
        identity::load_peer,
        link::{mark_posted, pending_packets},
        wire::Timer,
    };

    fn pair() -> (Fixture, Peer) {
        let alice = Fixture::new("alice");
        let peer = alice.with(|tx| load_peer(tx, &address("bob"), alice.device()));
        (alice, peer)
    }

    #[test]
    fn a_link_is_restarted_six_times_an_hour() {
        let ((alice, mut peer), instant) = (pair(), Duration::from_millis(1));
        let mut restarts_after = |pause| {
            alice.advance(pause);
            alice.with(|tx| restart_link(tx, &mut peer)).is_none()
        };
        assert_eq!(
            [Duration::ZERO; 7].map(&mut restarts_after),
            [true, true, true, true, true, true, false]
        );
        assert_eq!([limits::HOUR - instant, instant].map(restarts_after), [false, true]);
    }

    #[test]
    fn a_packet_without_a_message_goes_again_eight_times() {
        let (alice, mut peer) = pair();
        alice.with(|tx| {
            append_packet(tx, &mut peer, Packet::single(Payload::Timer(Timer::default())))
        });
        for epoch in 1..=9 {
            let waiting = alice.with(|tx| {
                pending_packets(tx, &peer.address)?
                    .into_iter()
                    .try_for_each(|it| mark_posted(tx, it))?;
                take_header(
                    tx,
                    &mut peer,
                    Header { epoch, number: 1, nonce: 0, ack: 0, ack_sum: 0 },
                )?;
                pending_packets(tx, &peer.address)
            });
            assert_eq!(waiting.len(), usize::from(epoch <= 8));
        }
    }
}
