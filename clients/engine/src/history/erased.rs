//! Which direct messages this device has deleted lately, so that one which lacks them can be shown a gap.

use std::time::Duration;

use restante_protocol::{Address, Bytes, MessageId, Time, limits};
use serde::{Deserialize, Serialize};

use super::stored::{Kind, StoredMessage, identity_of};
use crate::{
    error::Result,
    link::{owe_work, pending_copies},
    model::{Chat, State},
    tx::{Record, Tx},
};

/// What a message is known by, without its content.
#[derive(Serialize, Deserialize)]
pub(crate) struct MessageTrace {
    chat: Chat,
    pub(crate) from: Address,
    pub(crate) id: MessageId,
    pub(crate) era: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<Bytes<8>>,
    pub(crate) counter: u64,
    pub(crate) sent_at: Time,
    pub(crate) stored_at: Time,
    /// This account wrote it, and it had no tick 2.
    pub(crate) unconfirmed: bool,
    /// An edit, reaction or retraction. Its author may have replaced it since.
    #[serde(default)]
    pub(crate) is_update: bool,
    until: Time,
}

impl Record for MessageTrace {
    const KIND: &'static str = "erased";

    fn key(&self) -> Vec<u8> {
        identity_of(&self.chat, &self.from, self.id).as_ref().to_vec()
    }

    fn scope(&self) -> Option<Vec<u8>> {
        Some(self.chat.to_string().into_bytes())
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

impl MessageTrace {
    /// Nothing for a gap, a notice, a spent update, a group's message, or one that has not been sent.
    pub(crate) fn of(tx: &Tx<'_>, message: &StoredMessage) -> Option<Self> {
        let StoredMessage { id, era, key, counter, sent_at, stored_at, .. } = *message;
        let is_sent = !matches!(message.state(), Some(State::Queued | State::Failed));
        (is_sent
            && message.missing.is_none()
            && !matches!(message.kind(), Kind::Notice | Kind::Spent)
            && matches!(message.chat, Chat::Direct(_)))
        .then(|| Self {
            chat: message.chat.clone(),
            from: message.from.clone(),
            id,
            era,
            key,
            counter,
            sent_at,
            stored_at,
            unconfirmed: message.state() == Some(State::DeliveredRecipientRelay),
            is_update: message.update.is_some(),
            until: tx.now + limits::RETENTION,
        })
    }
}

pub(crate) fn note_erased(tx: &Tx<'_>, message: &StoredMessage) -> Result<()> {
    MessageTrace::of(tx, message).map_or(Ok(()), |erased| tx.put(&erased))
}

/// A message can have tick 1 while one device's packet still waits. That packet is about to be emptied,
/// so the device is made to ask, and then shows a gap until a sibling fills it.
pub(super) fn offer_in_place_of(tx: &Tx<'_>, message: &StoredMessage) -> Result<()> {
    let Chat::Direct(to) = &message.chat else { return Ok(()) };
    if !message.is_listed() || message.ticks.is_none() || MessageTrace::of(tx, message).is_none() {
        return Ok(());
    }
    let since = message.sent_at - Duration::from_millis(1);
    let mut devices = pending_copies(tx, to, message.row)?.into_iter().filter_map(|it| it.device);
    devices.try_for_each(|device| owe_work(tx, to, device, |work| work.make_offer(since)))
}

pub(crate) fn erased_in(tx: &Tx<'_>, chat: &Chat) -> Result<Vec<MessageTrace>> {
    tx.within(chat.to_string())
}
