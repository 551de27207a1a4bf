//! The user's decisions about people: accept, block, trust.

use restante_protocol::{Address, Time, identity::Identity};

use super::{mailboxes::close_mailboxes_for, sharing::share_contact};
use crate::{
    account::{RecordState, load_me, rotate_tokens},
    deferred::wake_mail_of,
    error::{Error, ErrorCode, Result},
    history::{abandon_outbox, begin_era, mark_chat_read},
    identity::{Contact, end_request, load_contact},
    link::{ask_devices, forget_device, retry_now},
    model::{Chat, Message, ReadReceiptPolicy, Standing},
    tx::Tx,
};

const FORMER_PINS: usize = 8;

pub fn accept_contact(tx: &Tx<'_>, address: &Address) -> Result<()> {
    decide(tx, address, |contact| set_standing(tx, contact, Standing::Accepted))
}

/// Their mailboxes close, and the tokens that they hold are replaced at once.
pub fn block_contact(tx: &Tx<'_>, address: &Address) -> Result<()> {
    decide(tx, address, |contact| {
        let held_tokens = contact.standing == Standing::Accepted && contact.engaged;
        set_standing(tx, contact, Standing::Blocked)?;
        if held_tokens { rotate_tokens(tx, false) } else { Ok(()) }
    })
}

pub fn trust_contact(tx: &Tx<'_>, address: &Address) -> Result<()> {
    decide(tx, address, |contact| {
        let Some(identity) = contact.changed.clone() else { return Ok(()) };
        replace_identity(tx, contact, identity)?;
        record_decision(tx, contact)
    })
}

pub fn allow_identified(tx: &Tx<'_>, address: &Address) -> Result<()> {
    decide(tx, address, |contact| {
        contact.consent = true;
        retry_now(tx, contact)
    })
}

/// Marks a chat's unread messages as read, and returns them. Reading a stranger accepts them.
pub fn read_chat(tx: &Tx<'_>, chat: &Chat, policy: &ReadReceiptPolicy) -> Result<Vec<Message>> {
    let shown = mark_chat_read(tx, chat, policy)?;
    if let Chat::Direct(address) = chat
        && !shown.is_empty()
        && load_contact(tx, address)?.standing == Standing::Stranger
    {
        accept_contact(tx, address)?;
    }
    Ok(shown)
}

fn decide(
    tx: &Tx<'_>,
    address: &Address,
    change: impl FnOnce(&mut Contact) -> Result<()>,
) -> Result<()> {
    if *address == load_me(tx)?.address {
        return Err(Error::invalid(ErrorCode::OwnAddress, "that is this account's own address"));
    }
    let mut contact = load_contact(tx, address)?;
    change(&mut contact)?;
    tx.put(&contact)
}

/// Carries out the user's decision, made on this device.
pub(crate) fn set_standing(tx: &Tx<'_>, contact: &mut Contact, standing: Standing) -> Result<()> {
    if contact.standing == standing {
        return Ok(());
    }
    apply_standing(tx, contact, standing)?;
    record_decision(tx, contact)
}

pub(crate) fn apply_standing(tx: &Tx<'_>, contact: &mut Contact, standing: Standing) -> Result<()> {
    if contact.standing == Standing::Blocked && standing != Standing::Blocked {
        // Another device may have ended the block earlier, and kept what this one threw away.
        ask_devices(tx, &load_contact(tx, &load_me(tx)?.address)?)?;
        (contact.unblocked, contact.link_registered) = (Some(tx.now), false);
    }
    contact.standing = standing;
    contact.touch();
    if standing == Standing::Blocked {
        abandon_outbox(tx, &contact.address, "blocked")?;
        close_mailboxes_for(tx, contact)?;
        wake_mail_of(tx, &contact.address)?;
        contact.broken = false;
        // Another device may have registered it.
        contact.link_registered = true;
    }
    if standing == Standing::Stranger { Ok(()) } else { end_request(tx, &contact.address) }
}

/// The other devices hear of it at once, before any new token that a blocked person must not get.
pub(crate) fn record_decision(tx: &Tx<'_>, contact: &mut Contact) -> Result<()> {
    contact.decisions += 1;
    contact.unshared = true;
    tx.update(RecordState::change_now)?;
    if contact.identity.is_some() || contact.standing == Standing::Blocked {
        share_contact(tx, contact)
    } else {
        Ok(())
    }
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
    *contact = Contact {
        pin: Some(identity.recovery_key),
        identity: Some(identity),
        standing: contact.standing,
        unblocked: contact.unblocked,
        decisions: contact.decisions,
        engaged: contact.engaged,
        broken: contact.broken,
        link: contact.link.take(),
        former_pins: contact
            .pin
            .into_iter()
            .chain(contact.former_pins.iter().copied())
            .take(FORMER_PINS)
            .collect(),
        due: Some(Time::default()),
        ..Contact::new(contact.address.clone())
    };
    begin_era(tx, &Chat::Direct(contact.address.clone()))?;
    wake_mail_of(tx, &contact.address)
}

#[cfg(test)]
mod tests {
    use restante_protocol::Bytes;

    use super::*;
    use crate::{fixture::Fixture, identity::own_identity};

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
