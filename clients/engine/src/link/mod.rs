//! Packets between two devices: numbering them, keeping them, and choosing their route.

mod packets;
mod route;
mod timer;
mod work;

use restante_db::Row;
use restante_protocol::{Address, Bytes, DeviceId, Time};

use crate::{
    account::load_me,
    error::{ErrorCode, Result},
    identity::{Contact, Peer, load_peer, own_identity, peer_key},
    jobs::Job,
    tx::Tx,
    wire::{OwnNote, Payload},
};

pub(crate) use packets::{
    CopyOf, Packet, add_packet, delete_packets, forget_old_packets, has_pending_packets,
    has_stored_copy, load_packet, mark_posted, next_packet, numbered_packet, partly_stored,
    pending_copies, pending_packets, replace_letter, save_packet, take_packets, take_unaddressed,
    withdraw_packets,
};
pub(crate) use route::{PostRoute, choose_route, planned_route, uses_mailboxes_both_ways};
pub use timer::check_link;
pub(crate) use timer::{await_ack, take_ack};
pub(crate) use work::{
    LinkWork, ask_contacts, ask_devices, compare_with_own_devices, link_work_due, offer_later,
    offer_to, owe_work,
};

pub(crate) fn enqueue_for(
    tx: &Tx<'_>,
    to: &Address,
    device: DeviceId,
    payload: Payload,
) -> Result<()> {
    address_packet(tx, to, device, &Packet::single(payload))
}

/// Queues a copy of `packet` as the next one to `device`.
pub(crate) fn address_packet(
    tx: &Tx<'_>,
    to: &Address,
    device: DeviceId,
    packet: &Packet,
) -> Result<()> {
    let mut peer = load_peer(tx, to, device)?;
    append_packet(tx, &mut peer, packet.clone())?;
    tx.put(&peer)
}

/// As [`address_packet`], for a peer that the caller holds and will store.
pub(crate) fn append_packet(tx: &Tx<'_>, peer: &mut Peer, packet: Packet) -> Result<()> {
    let nonce = u16::from_be_bytes(Bytes::random(&mut tx.rng()).0);
    let (device, number) = (Some(peer.device), peer.link.next_number(nonce));
    let nonces = (nonce, peer.link.sent_sum);
    let next =
        Packet { device, number, nonces, pending: true, posted: None, ciphertext: None, ..packet };
    add_packet(tx, &peer.address, &next)
}

pub(crate) fn tell_own_devices(tx: &Tx<'_>, note: OwnNote, message: Option<Row>) -> Result<()> {
    if !has_other_devices(tx)? {
        return Ok(());
    }
    let packet = Packet { message, ..Packet::new(tx, Payload::Own(note)) };
    add_packet(tx, &load_me(tx)?.address, &packet)
}

/// A device that waits for approval has none. They learn of its choices when they next compare.
pub(crate) fn has_other_devices(tx: &Tx<'_>) -> Result<bool> {
    match own_identity(tx) {
        Err(error) if error.error_code() == ErrorCode::NotApproved => Ok(false),
        identity => Ok(identity?.devices.len() > 1),
    }
}

/// Something has changed that may let a contact's waiting packets through.
pub(crate) fn retry_now(tx: &Tx<'_>, contact: &mut Contact) -> Result<()> {
    contact.retry_at = Time::default();
    tx.hurry(Job::Post(contact.address.clone()))
}

pub(crate) fn forget_device(tx: &Tx<'_>, address: &Address, device: DeviceId) -> Result<()> {
    tx.delete::<Peer>(peer_key(address, device))?;
    tx.take::<LinkWork>(peer_key(address, device))?;
    delete_packets(tx, address, Some(device))
}
