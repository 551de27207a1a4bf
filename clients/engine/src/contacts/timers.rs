//! Keeping both sides of a direct chat to one timer.

use restante_protocol::{DeviceId, limits};

use crate::{
    account::RecordState,
    error::Result,
    history::{adopt_timer, load_chat},
    identity::{Contact, Peer},
    link::{Packet, append_packet, enqueue_for},
    model::Chat,
    tx::Tx,
    wire::{Payload, Timer},
};

/// Takes the timer of a contact's `device`, or corrects it.
pub(crate) fn take_timer(
    tx: &Tx<'_>,
    from: &Contact,
    device: DeviceId,
    timer: Timer,
) -> Result<()> {
    // Or they could set one that no later choice replaces.
    let timer = Timer { version: timer.version.min((tx.now + limits::DAY).millis()), ..timer };
    if adopt_timer(tx, &Chat::Direct(from.address.clone()), timer)? {
        tx.update(|record: &mut RecordState| record.change_later(tx.now))?;
    }
    check_timer(tx, from, device, timer.secs)
}

/// A contact's `device` writes with the timer `secs`. If that is not the chat's, it is sent this
/// side's, and the later of the two then holds on both.
pub(crate) fn check_timer(
    tx: &Tx<'_>,
    from: &Contact,
    device: DeviceId,
    secs: Option<u64>,
) -> Result<()> {
    let timer = load_chat(tx, &Chat::Direct(from.address.clone()))?.timer;
    if timer.secs == secs || !from.is_trusted_with_routes() {
        return Ok(());
    }
    let reminder = [device.as_ref(), &timer.version.to_be_bytes()].concat();
    if tx.within_budget("timer", reminder, (1, limits::HOUR))? {
        enqueue_for(tx, &from.address, device, Payload::Timer(timer))?;
    }
    Ok(())
}

/// Tells a device that is new, or may have forgotten it, the chat's timer. The caller stores `peer`.
pub(super) fn send_timer(tx: &Tx<'_>, contact: &Contact, peer: &mut Peer) -> Result<()> {
    let timer = load_chat(tx, &Chat::Direct(contact.address.clone()))?.timer;
    if timer == Timer::default() || !contact.is_trusted_with_routes() {
        return Ok(());
    }
    append_packet(tx, peer, Packet::single(Payload::Timer(timer)))
}
