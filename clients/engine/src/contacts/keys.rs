//! Learning a contact's keys: pinning, newer device lists, and changes of identity.

use std::collections::HashSet;

use restante_protocol::{Address, DeviceId, Time, identity::Identity};

use super::{
    mailboxes::close_mailboxes_for,
    own::own_list_changed,
    timers::send_timer,
    trust::{adopt_new_keys, record_trust, replace_identity},
};
use crate::{
    account::load_me,
    catch_up::send_unconfirmed,
    error::Result,
    groups::reshare_sender_keys,
    history::{
        abandon_outbox, confirm_stored, load_uploads, next_in_chat, note_new_keys, queued_messages,
        save_message,
    },
    identity::{
        Contact, VerifiedIdentity, load_contact, load_peer, report_account, report_identity_change,
    },
    link::{
        add_packet, append_packet, ask_contacts, ask_devices, delete_packets, forget_device,
        owe_work, pending_packets,
    },
    model::{AccountState, Chat, IdentityChange, Standing},
    tx::Tx,
    wire::Payload,
};

/// Takes an identity of `contact`, whom the caller stores afterwards. An older list is
/// ignored, and one under another recovery key is a change of identity.
pub(crate) fn adopt_identity(
    tx: &Tx<'_>,
    contact: &mut Contact,
    identity: VerifiedIdentity,
) -> Result<()> {
    let identity = identity.into_inner();
    if *contact.pin.get_or_insert(identity.recovery_key) == identity.recovery_key {
        contact.from_group = false;
    }
    if !contact.pins(&identity) {
        return note_new_identity(tx, contact, identity);
    }
    let Some(old) = contact.identity.take_if(|old| old.list < identity.list) else {
        contact.identity.get_or_insert(identity);
        return Ok(());
    };
    let added: Vec<_> =
        identity.device_ids().filter(|device| old.device(*device).is_none()).collect();
    let removed: Vec<_> =
        old.device_ids().filter(|device| identity.device(*device).is_none()).collect();

    contact.identity = Some(identity.clone());

    let is_own = contact.address == load_me(tx)?.address;
    for device in contact.other_devices(tx)?.into_iter().filter(|device| added.contains(device)) {
        welcome_device(tx, &contact.address, old.first_device(), device)?;
    }
    removed.iter().try_for_each(|device| forget_device(tx, &contact.address, *device))?;
    confirm_stored(tx, &contact.address)?;

    contact.granted = None;
    contact.touch();
    if !removed.is_empty() {
        reshare_sender_keys(tx, &identity.recovery_key)?;
        // The device that left knew this mailbox, and may have claimed any serial.
        contact.renew_mailbox();
        contact.tokens.iter_mut().for_each(|tokens| tokens.serial = 0);
        contact.link_registered &= !is_own;
        // It may have had messages to send again, of which the others have copies.
        for device in
            contact.other_devices(tx)?.into_iter().filter(|device| !added.contains(device))
        {
            owe_work(tx, &contact.address, device, |work| work.summarize(Time::default()))?;
        }
        if is_own {
            ask_contacts(tx)?;
        } else {
            ask_devices(tx, &load_contact(tx, &load_me(tx)?.address)?)?;
        }
    }
    if is_own {
        tx.put(&*contact)?;
        own_list_changed(tx, (&old, &identity), &added, &removed)?;
    }
    Ok(())
}

/// Gives a device that is new here what was sent without it: whatever has yet to leave, and the
/// messages that may have reached nobody.
fn welcome_device(
    tx: &Tx<'_>,
    address: &Address,
    first: Option<DeviceId>,
    device: DeviceId,
) -> Result<()> {
    let mut peer = load_peer(tx, address, device)?;
    if *address == load_me(tx)?.address {
        owe_work(tx, address, device, |work| work.make_offer(Time::default()))?;
    } else if load_contact(tx, address)?.standing != Standing::Blocked {
        send_timer(tx, &load_contact(tx, address)?, &mut peer)?;
        send_unconfirmed(tx, &mut peer)?;
    }
    let mut copied = HashSet::new();
    for packet in pending_packets(tx, address)?.into_iter().filter(|packet| packet.device.is_some())
    {
        let is_wanted = packet.device == first || matches!(packet.payload, Payload::Letter(_));
        if packet.broadcast.is_some_and(|id| is_wanted && copied.insert(id)) {
            append_packet(tx, &mut peer, packet)?;
        }
    }
    tx.put(&peer)
}

/// Takes an identity that the contact's relay vouches for, under another key than the pinned one.
fn note_new_identity(tx: &Tx<'_>, contact: &mut Contact, identity: Identity) -> Result<()> {
    let key = identity.recovery_key;
    let is_blocked = contact.standing == Standing::Blocked;
    report_account(tx, contact, AccountState::Active)?;
    contact.pin.iter().try_for_each(|pin| reshare_sender_keys(tx, pin))?;
    if let Some((_, at)) = contact.later_trust().filter(|(it, _)| *it == key) {
        contact.trusted = at;
        return replace_identity(tx, contact, identity);
    }
    if !is_blocked && contact.changed.as_ref().is_none_or(|known| known.recovery_key != key) {
        report_identity_change(tx, contact, key)?;
        note_new_keys(tx, contact, key)?;
    }
    // A key that was replaced may be in a thief's hands, so it never comes back unasked.
    if tx.config.on_identity_change == IdentityChange::Notify
        && !is_blocked
        && !contact.former_pins.contains(&key)
        && contact.address != load_me(tx)?.address
    {
        return trust_at_once(tx, contact, identity);
    }
    contact.changed = Some(identity);
    // The devices of the old keys hold these.
    close_mailboxes_for(tx, contact)?;
    abandon_outbox(tx, &contact.address, "identity_changed")
}

/// Messages that have not reached tick 1 go to the new identity.
fn trust_at_once(tx: &Tx<'_>, contact: &mut Contact, identity: Identity) -> Result<()> {
    delete_packets(tx, &contact.address, None)?;
    adopt_new_keys(tx, contact, identity)?;
    record_trust(tx, contact)?;
    tx.put(&*contact)?;
    let chat = Chat::Direct(contact.address.clone());
    for mut message in queued_messages(tx)?.into_iter().filter(|it| it.chat == chat) {
        (message.era, message.counter, _) = next_in_chat(tx, &chat)?;
        save_message(tx, &mut message)?;
        if load_uploads(tx, message.row)?.is_none() {
            add_packet(tx, &contact.address, &message.packet(tx))?;
        }
    }
    Ok(())
}
