//! The user's decisions about people: accept and block.

use restante_protocol::Address;

use super::{mailboxes::close_mailboxes_for, sharing::share_contact};
use crate::{
    account::{RecordState, load_me, rotate_tokens},
    deferred::wake_mail_of,
    error::{Error, ErrorCode, Result},
    history::{abandon_outbox, mark_chat_read},
    identity::{Contact, end_request, load_contact},
    link::{ask_devices, retry_now},
    model::{AccountState, Chat, Message, ReadReceiptPolicy, Standing},
    replica::set_chat_preferences,
    tx::Tx,
};

pub fn accept_contact(tx: &Tx<'_>, address: &Address) -> Result<()> {
    decide(tx, address, |contact| set_standing(tx, contact, Standing::Accepted))
}

/// Their mailboxes close, and the tokens that they hold are replaced at once.
pub fn block_contact(tx: &Tx<'_>, address: &Address) -> Result<()> {
    decide(tx, address, |contact| {
        let held_tokens = contact.is_correspondent();
        set_standing(tx, contact, Standing::Blocked)?;
        if held_tokens { rotate_tokens(tx, false) } else { Ok(()) }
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
    set_chat_preferences(tx, chat, |preferences| preferences.marked_unread = false)?;
    if let Chat::Direct(address) = chat
        && !shown.is_empty()
        && load_contact(tx, address)?.standing == Standing::Stranger
    {
        accept_contact(tx, address)?;
    }
    Ok(shown)
}

pub(crate) fn decide(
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
    // It may have ended while they were blocked.
    if contact.account == AccountState::Suspended {
        contact.doubt();
    }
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
    // A name that may be mistyped waits for its lookup, but a block and its end do not.
    if contact.identity.is_some()
        || contact.standing == Standing::Blocked
        || contact.unblocked.is_some()
    {
        share_contact(tx, contact)
    } else {
        Ok(())
    }
}
