//! Contacts as the account's other devices, and its recovery record, learn of them.

use restante_protocol::{DeviceId, Time, capability::SendAddress, cbor, identity::Identity};

use super::{keys::adopt_identity, standing::apply_standing, trust::replace_identity};
use crate::{
    account::{load_keyring, load_me},
    deferred::wake_mail_of,
    error::Result,
    groups::shared_groups,
    history::{load_chat, merge_chat},
    identity::{Contact, VerifiedIdentity, load_contact, load_peers},
    link::tell_own_devices,
    model::Chat,
    tx::Tx,
    wire::{INLINE_BYTES, OwnNote, SharedContact, SharedPolicy},
};

pub(crate) fn share_contact(tx: &Tx<'_>, contact: &mut Contact) -> Result<()> {
    contact.unshared = false;
    tell_own_devices(tx, OwnNote::Contacts(vec![shared_contact(tx, contact)?]), None)
}

/// Everything that the account's devices share, but the history. A device that `is_new` has the
/// archive keys already, and is told where its groups' messages begin.
pub(crate) fn shared_state(tx: &Tx<'_>, is_new: bool) -> Result<Vec<OwnNote>> {
    let own = load_me(tx)?.address;
    let mut notes = vec![OwnNote::Policy(tx.single::<SharedPolicy>()?)];
    if !is_new {
        let keyring = load_keyring(tx)?;
        notes.extend(keyring.current_archive_key().cloned().map(OwnNote::ArchiveKey));
    }
    notes.extend(shared_groups(tx, is_new)?.into_iter().map(OwnNote::Group));
    let (mut batch, mut bytes) = (Vec::new(), 0);
    for contact in tx.all::<Contact>()?.iter().filter(|contact| contact.address != own) {
        let shared = shared_contact(tx, contact)?;
        let size = cbor::encode(&shared).len();
        if bytes + size > INLINE_BYTES {
            notes.push(OwnNote::Contacts(std::mem::take(&mut batch)));
            bytes = 0;
        }
        batch.push(shared);
        bytes += size;
    }
    notes.extend((!batch.is_empty()).then_some(OwnNote::Contacts(batch)));
    Ok(notes)
}

pub(crate) fn mailboxes_of(tx: &Tx<'_>, contact: &Contact) -> Result<Vec<(DeviceId, SendAddress)>> {
    Ok(load_peers(tx, contact)?
        .into_iter()
        .filter_map(|peer| Some((peer.device, peer.mailbox?)))
        .collect())
}

fn shared_contact(tx: &Tx<'_>, contact: &Contact) -> Result<SharedContact> {
    Ok(SharedContact {
        mailboxes: mailboxes_of(tx, contact)?,
        identity: contact.identity.clone(),
        chat: load_chat(tx, &Chat::Direct(contact.address.clone()))?,
        basics: contact.clone().basics(),
    })
}

/// The later decision wins; between two that crossed, the more careful one.
pub(crate) fn merge_contact(tx: &Tx<'_>, shared: SharedContact) -> Result<()> {
    let SharedContact { basics, identity, mailboxes, chat } = shared;
    if basics.address == load_me(tx)?.address {
        return Ok(());
    }
    let mut contact = load_contact(tx, &basics.address)?;
    if contact.from_group && contact.changed.is_none() && basics.pin.is_some() {
        (contact.pin, contact.from_group, contact.seen_in_group) = (None, false, None);
    }
    let wins = (basics.decisions, basics.standing) > (contact.decisions, contact.standing);
    if let Some(identity) =
        identity.and_then(|identity| VerifiedIdentity::check(identity, &contact.address))
    {
        let drops_a_device = contact
            .identity
            .iter()
            .flat_map(Identity::device_ids)
            .any(|device| identity.device(device).is_none());
        if contact.pins(&identity) && drops_a_device {
            // That device's earlier mail may still wait in another queue. The contact's own
            // announcement comes after it, and so does the lookup before the next send.
            contact.checked = Time::default();
        } else if contact.pin.is_none() || contact.pins(&identity) {
            adopt_identity(tx, &mut contact, identity)?;
        } else if wins {
            replace_identity(tx, &mut contact, identity.into_inner())?;
        }
    }
    if wins {
        contact.decisions = basics.decisions;
        apply_standing(tx, &mut contact, basics.standing)?;
        contact.unblocked = basics.unblocked.or(contact.unblocked);
    }
    contact.pin = contact.pin.or(basics.pin);
    if contact.pin == basics.pin {
        contact.engaged |= basics.engaged;
        if contact.tokens.as_ref().map(|tokens| tokens.serial)
            <= basics.tokens.as_ref().map(|tokens| tokens.serial)
        {
            contact.tokens = basics.tokens;
            contact.link = basics.link.or(contact.link);
        }
        for mut peer in load_peers(tx, &contact)?.into_iter().filter(|peer| peer.mailbox.is_none())
        {
            peer.mailbox = mailboxes
                .iter()
                .find(|(device, _)| *device == peer.device)
                .map(|(_, mailbox)| mailbox.clone());
            tx.put(&peer)?;
        }
        merge_chat(tx, &chat)?;
    }
    contact.touch();
    tx.put(&contact)?;
    wake_mail_of(tx, &contact.address)
}
