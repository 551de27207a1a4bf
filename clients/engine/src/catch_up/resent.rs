//! Sending a contact's new keys what no device of their old ones has signed for.

use restante_protocol::{Address, MessageId, Time};
use serde::{Deserialize, Serialize};

use super::WINDOW;
use crate::{
    account::load_me,
    error::Result,
    history::{MessageTrace, awaiting_ticks, find_message, identity_of, load_chat, reach_position},
    identity::Contact,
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
    let to = &contact.address;
    let chat = Chat::Direct(to.clone());
    let (era, mut messages) = (load_chat(tx, &chat)?.era, awaiting_ticks(tx, &chat)?);
    messages.retain(|it| {
        contact.standing != Standing::Blocked
            && it.state() == Some(State::DeliveredRecipientRelay)
            && it.missing.is_none()
            && it.sent_at > tx.now - WINDOW
            && it.expires.is_none_or(|at| at > tx.now)
    });
    messages.sort_by_key(|message| (message.era, message.counter));
    for message in &messages {
        add_packet(tx, to, &message.packet(tx))?;
        // So that what is written next follows them for the recipient too.
        reach_position(tx, &chat, era, message.counter)?;
    }
    let messages = messages.iter().map(|message| message.id).collect();
    tx.put(&Resent { to: to.clone(), messages, until: tx.now + WINDOW })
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
