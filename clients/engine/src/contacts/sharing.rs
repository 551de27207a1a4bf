//! Contacts as the account's other devices, and its recovery record, learn of them.

use restante_protocol::{PublicKey, Time, identity::Identity};

use super::{keys::adopt_identity, standing::apply_standing, trust::replace_identity};
use crate::{
    account::load_me,
    deferred::wake_mail_of,
    error::Result,
    history::{merge_chat, renumber_era},
    identity::{Contact, VerifiedIdentity, load_contact, load_peers},
    link::tell_own_devices,
    replica::shared_contact,
    tx::Tx,
    wire::{OwnNote, Remembered, SharedContact, Stamp},
};

pub(crate) fn share_contact(tx: &Tx<'_>, contact: &mut Contact) -> Result<()> {
    contact.unshared = false;
    tell_own_devices(tx, OwnNote::Contacts(vec![shared_contact(tx, contact)?]), None)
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
    // A device that has since been revoked may have claimed any serial for its tokens.
    let is_outdated =
        identity.as_ref().zip(contact.identity.as_ref()).is_some_and(|(theirs, ours)| {
            theirs.recovery_key == ours.recovery_key
                && theirs.list < ours.list
                && contact.tokens.is_some()
        });
    let wins = (basics.decisions, basics.standing) > (contact.decisions, contact.standing);
    // Format 1 counted trust as one decision among the others.
    let trust_wins =
        basics.trusted > contact.trusted || (wins && basics.trusted.or(contact.trusted).is_none());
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
        } else if trust_wins && !contact.former_pins.contains(&identity.recovery_key) {
            replace_identity(tx, &mut contact, identity.into_inner())?;
        }
    }
    contact.pin = contact.pin.or(basics.pin);
    if let Some(key) = basics.pin.filter(|_| trust_wins) {
        merge_trust(tx, &mut contact, key, basics.trusted)?;
    }
    if wins {
        contact.decisions = basics.decisions;
        apply_standing(tx, &mut contact, basics.standing)?;
        contact.unblocked = basics.unblocked.or(contact.unblocked);
    }
    if contact.pin == basics.pin {
        contact.engaged |= basics.engaged;
        if !is_outdated
            && contact.tokens.as_ref().map(|tokens| tokens.serial)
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
        renumber_era(tx, &chat.chat, contact.pin, chat.era)?;
        merge_chat(tx, &chat)?;
    }
    contact.touch();
    tx.put(&contact)?;
    wake_mail_of(tx, &contact.address)
}

/// The user has trusted `key` on another device. The caller stores `contact`.
fn merge_trust(
    tx: &Tx<'_>,
    contact: &mut Contact,
    key: PublicKey,
    at: Option<Stamp>,
) -> Result<()> {
    let is_news = at.is_some() || contact.pin != Some(key);
    if let Some(identity) = contact.changed.clone().filter(|new| is_news && new.recovery_key == key)
    {
        replace_identity(tx, contact, identity)?;
    }
    if contact.pin == Some(key) {
        contact.trusted = at;
    } else if contact.trusted_elsewhere.is_none_or(|(_, earlier)| earlier < at) && at.is_some() {
        contact.trusted_elsewhere = Some((key, at));
        contact.checked = Time::default();
    }
    Ok(())
}

/// Whether another device knows of a decision about this person that this one does not.
pub(crate) fn is_later_decision(tx: &Tx<'_>, theirs: &Remembered) -> Result<bool> {
    let ours = load_contact(tx, &theirs.address)?;
    let trusted = ours.trusted.max(ours.trusted_elsewhere.and_then(|(_, at)| at));
    Ok((theirs.decisions, theirs.standing) > (ours.decisions, ours.standing)
        || theirs.trusted > trusted)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fixture::Fixture,
        history::{load_chat, sent_message},
        model::Chat,
    };

    #[test]
    fn messages_follow_their_key_into_the_era_that_another_device_gives_it() {
        let (alice, bob) = (Fixture::new("alice"), Fixture::new("bob"));
        alice.meet(&bob);
        let chat = Chat::Direct(bob.address().clone());
        let id = alice.queue(&chat, "first").unwrap();
        alice.with(|tx| {
            let mut shared = shared_contact(tx, &load_contact(tx, bob.address())?)?;
            (shared.chat.era, shared.chat.counter) = (1, 0);
            merge_contact(tx, shared)
        });
        let (message, state) = alice.with(|tx| Ok((sent_message(tx, id)?, load_chat(tx, &chat)?)));
        assert_eq!((message.era, state.era, state.counter), (1, 1, message.counter));
    }
}
