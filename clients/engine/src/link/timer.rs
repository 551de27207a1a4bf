//! Following up a packet that has had no ack.
//!
//! A device cannot tell that the last packet to it is lost. So the sender says hello, and the number
//! of that shows it.

use std::time::Duration;

use restante_protocol::{Address, DeviceId, limits};

use super::{
    append_packet,
    packets::{Packet, forget_acked, next_packet},
};
use crate::{
    error::Result,
    identity::{Awaited, Peer, load_contact, peer_key},
    jobs::Job,
    model::Standing,
    tx::Tx,
    wire::Payload,
};

const FIRST_PAUSE: Duration = limits::HOUR;
const LONGEST_PAUSE: Duration = limits::days(4);

/// Notes that `packet` is about to be posted to `peer`, whom the caller stores.
pub(crate) fn await_ack(tx: &Tx<'_>, peer: &mut Peer, packet: &Packet) {
    let message = match &packet.payload {
        Payload::Letter(letter) => Some(letter.id),
        // One that follows up another packet must not start the wait again.
        Payload::Hello {} if peer.awaited.is_some() => return,
        other if other.wants_ack() => None,
        _ => return,
    };
    peer.awaited = Some(Awaited { number: packet.number, since: tx.now, message });
    if peer.check_at.is_none_or(|at| at > tx.now + FIRST_PAUSE) {
        peer.check_at = Some(tx.now + FIRST_PAUSE);
        tx.touch(Job::CheckLink(peer.address.clone(), peer.device));
    }
}

/// Takes the ack in a header that `peer`'s link has accepted.
pub(crate) fn take_ack(tx: &Tx<'_>, peer: &mut Peer) -> Result<()> {
    peer.acked_until = forget_acked(tx, peer)?.unwrap_or_default().max(peer.acked_until);
    let acked = peer.link.acked;
    peer.awaited.take_if(|awaited| awaited.number <= acked);
    Ok(())
}

/// Whether a packet before number `next` should have had its ack by now.
pub(crate) fn is_overdue(tx: &Tx<'_>, peer: &Peer, next: u64) -> bool {
    peer.awaited
        .is_some_and(|awaited| awaited.number < next && tx.now.since(awaited.since) >= FIRST_PAUSE)
}

/// Says hello if an ack is overdue. The pauses double, for as long as mail is kept.
pub fn check_link(tx: &Tx<'_>, address: &Address, device: DeviceId) -> Result<()> {
    let Some(mut peer) = tx.get::<Peer>(peer_key(address, device))? else { return Ok(()) };
    let contact = load_contact(tx, address)?;
    let is_in_vain = contact.standing == Standing::Blocked || !contact.is_reachable();
    peer.awaited.take_if(|awaited| is_in_vain || tx.now.since(awaited.since) >= limits::RETENTION);
    peer.check_at = peer.awaited.map(|Awaited { since, .. }| {
        let waited = tx.now.since(since);
        if waited < FIRST_PAUSE {
            since.min(tx.now) + FIRST_PAUSE
        } else {
            tx.now + waited.min(LONGEST_PAUSE)
        }
    });
    // A packet that waits to leave does as well.
    if is_overdue(tx, &peer, u64::MAX) && next_packet(tx, address, device)?.is_none() {
        append_packet(tx, &mut peer, Packet::single(Payload::Hello {}))?;
    }
    tx.put(&peer)
}
