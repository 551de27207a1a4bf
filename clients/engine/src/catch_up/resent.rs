//! Sending a contact's new keys what no device of their old ones has signed for.

use restante_db::Row;
use restante_protocol::{Address, MessageId, Time};
use serde::{Deserialize, Serialize};

use super::WINDOW;
use crate::{
    account::load_me,
    deferred::{Wait, count_waiting},
    error::Result,
    history::{
        MessageTrace, Regained, StoredMessage, awaiting_ticks, find_message, identity_of,
        is_other_key, load_chat, load_message, reach_position,
    },
    identity::{Contact, load_contact},
    link::add_packet,
    model::{Chat, Standing, State},
    tx::{Record, Tx},
};

/// These keep their place in the history, and are all of an earlier era that the new keys are given.
#[derive(Serialize, Deserialize)]
struct Resent {
    to: Address,
    messages: Vec<MessageId>,
    until: Time,
}

impl Record for Resent {
    const KIND: &'static str = "resent";

    fn key(&self) -> Vec<u8> {
        self.to.as_ref().to_vec()
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

/// For a chat whose new era has just begun.
pub(crate) fn resend_unconfirmed(tx: &Tx<'_>, contact: &Contact) -> Result<()> {
    let (to, until) = (contact.address.clone(), tx.now + WINDOW);
    let messages = awaiting_ticks(tx, &Chat::Direct(to.clone()))?;
    resend(tx, contact, Resent { to, messages: Vec::new(), until }, messages)
}

/// For messages from the backup or a handover, which may come after the contact's new keys were trusted.
pub(crate) fn resend_regained(tx: &Tx<'_>, regained: &Regained) -> Result<()> {
    regained.unconfirmed.iter().try_for_each(|(to, rows)| resend_rows(tx, to, rows))
}

fn resend_rows(tx: &Tx<'_>, to: &Address, rows: &[Row]) -> Result<()> {
    let Some(resent) = tx.get::<Resent>(to)? else { return Ok(()) };
    let (contact, mut messages) = (load_contact(tx, to)?, Vec::new());
    // Another device may have written to keys that are newer still.
    let was_for_former_keys = |it: &StoredMessage| {
        let is_known = contact.former_pins.iter().any(|pin| it.key == Some(pin.prefix()));
        is_other_key(it.key, contact.pin) && (is_known || it.sent_at < resent.until - WINDOW)
    };
    for row in rows {
        let Some(message) = load_message(tx, *row)?.filter(was_for_former_keys) else { continue };
        // Its tick 2 may be here already, and yet to be applied.
        if count_waiting(tx, &Wait::Message(&message.chat, message.id))? == 0 {
            messages.push(message);
        }
    }
    resend(tx, &contact, resent, messages)
}

fn resend(
    tx: &Tx<'_>,
    contact: &Contact,
    mut resent: Resent,
    mut messages: Vec<StoredMessage>,
) -> Result<()> {
    let chat = Chat::Direct(contact.address.clone());
    let era = load_chat(tx, &chat)?.era;
    messages.retain(|it| {
        contact.standing != Standing::Blocked
            && it.state() == Some(State::DeliveredRecipientRelay)
            && it.missing.is_none()
            && it.sent_at > tx.now - WINDOW
            && it.expires.is_none_or(|at| at > tx.now)
    });
    messages.sort_by_key(|message| (message.era, message.counter));
    for message in &messages {
        add_packet(tx, &contact.address, &message.packet(tx))?;
        // So that what is written next follows them for the recipient too.
        reach_position(tx, &chat, era, message.counter)?;
    }
    resent.messages.extend(messages.iter().map(|message| message.id));
    tx.put(&resent)
}

/// The messages that went again to the present keys of `to`, deleted ones too.
pub(crate) fn resent_to(tx: &Tx<'_>, to: &Address) -> Result<Vec<MessageTrace>> {
    let (chat, me, mut traces) = (Chat::Direct(to.clone()), load_me(tx)?.address, Vec::new());
    for id in tx.get::<Resent>(to)?.into_iter().flat_map(|resent| resent.messages) {
        traces.extend(match find_message(tx, &chat, &me, id)? {
            Some(message) => MessageTrace::of(tx, &message),
            None => tx.get(identity_of(&chat, &me, id))?,
        });
    }
    Ok(traces)
}
