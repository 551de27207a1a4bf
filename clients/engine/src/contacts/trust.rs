//! Comparing a contact's keys, and trusting new ones.

use restante_crypto::safety::safety_number;
use restante_protocol::{Address, PublicKey, Time, identity::Identity};

use super::{
    mailboxes::close_mailboxes_for,
    standing::{decide, record_decision},
};
use crate::{
    catch_up::resend_unconfirmed,
    deferred::wake_mail_of,
    error::{Error, ErrorCode, ErrorKind, Result},
    history::{abandon_outbox, begin_era, note_new_keys},
    identity::{Contact, load_contact, own_identity},
    link::forget_device,
    model::Chat,
    tx::Tx,
};

/// After a change of identity it is the new one's.
pub fn show_safety_number(tx: &Tx<'_>, address: &Address) -> Result<String> {
    let (mut contact, own) = (load_contact(tx, address)?, own_identity(tx)?);
    let theirs = contact.newest_key().ok_or_else(|| {
        Error::invalid(ErrorCode::UnknownContact, format!("{address} is not known here"))
    })?;
    if contact.shown.replace(theirs) != Some(theirs) {
        tx.put(&contact)?;
    }
    Ok(safety_number((&own.address, &own.recovery_key), (address, &theirs)))
}

/// The key that the user can have in mind: the one whose safety number they saw, or else the one that they were warned of.
pub fn key_to_trust(tx: &Tx<'_>, address: &Address) -> Result<Option<PublicKey>> {
    let Contact { shown, pin, changed, .. } = load_contact(tx, address)?;
    let warned = changed.map(|identity| identity.recovery_key);
    Ok(if shown == pin { warned.or(shown) } else { shown.or(warned) })
}

/// `expected` is what [`key_to_trust`] gave when the user decided.
pub fn trust_contact(tx: &Tx<'_>, address: &Address, expected: Option<PublicKey>) -> Result<()> {
    decide(tx, address, |contact| {
        let Some(identity) = contact.changed.clone() else { return Ok(()) };
        if expected.is_some_and(|key| key != identity.recovery_key) {
            let message = format!(
                "the keys of {address} have changed since they were shown; compare the new safety number, then trust it"
            );
            return Err(Error::new(
                ErrorKind::IdentityChanged,
                ErrorCode::IdentityChanged,
                message,
            ));
        }
        replace_identity(tx, contact, identity)?;
        record_trust(tx, contact)
    })
}

pub(super) fn record_trust(tx: &Tx<'_>, contact: &mut Contact) -> Result<()> {
    contact.trusted = Some(tx.stamp(contact.trusted.unwrap_or_default()));
    record_decision(tx, contact)
}

/// Starts afresh with a new identity under the same address. The history stays.
pub(crate) fn replace_identity(
    tx: &Tx<'_>,
    contact: &mut Contact,
    identity: Identity,
) -> Result<()> {
    abandon_outbox(tx, &contact.address, "identity_changed")?;
    adopt_new_keys(tx, contact, identity)
}

pub(crate) fn adopt_new_keys(tx: &Tx<'_>, contact: &mut Contact, identity: Identity) -> Result<()> {
    for device in contact.other_devices(tx)? {
        forget_device(tx, &contact.address, device)?;
    }
    close_mailboxes_for(tx, contact)?;
    let key = identity.recovery_key;
    note_new_keys(tx, contact, key)?;
    let is_new = contact.pin != Some(key) && !contact.former_pins.contains(&key);
    let former_pins = contact.pins_before(key);
    *contact = Contact {
        pin: Some(identity.recovery_key),
        identity: Some(identity),
        standing: contact.standing,
        unblocked: contact.unblocked,
        shown: contact.shown.and(Some(key)),
        decisions: contact.decisions,
        trusted: contact.trusted,
        engaged: contact.engaged,
        broken: contact.broken,
        link: contact.link.take(),
        former_pins,
        due: Some(Time::default()),
        ..Contact::new(contact.address.clone())
    };
    begin_era(tx, &Chat::Direct(contact.address.clone()), is_new.then_some(key))?;
    resend_unconfirmed(tx, contact)?;
    wake_mail_of(tx, &contact.address)
}

#[cfg(test)]
mod tests {
    use restante_protocol::Bytes;

    use super::*;
    use crate::fixture::Fixture;

    #[test]
    fn a_contacts_last_eight_former_keys_are_known() {
        let (alice, bob) = (Fixture::new("alice"), Fixture::new("bob").with(own_identity));
        let mut contact = alice.with(|tx| load_contact(tx, &bob.address));
        for change in 0..=9 {
            let identity = Identity { recovery_key: Bytes([change; 32]), ..bob.clone() };
            alice.with(|tx| adopt_new_keys(tx, &mut contact, identity));
            assert_eq!(contact.former_pins.contains(&Bytes([0; 32])), (1..=8).contains(&change));
        }
    }
}
