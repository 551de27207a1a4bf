//! What the user has deleted. It is remembered for good, so that no device and no archive brings it back.

use super::stored::{StoredMessage, identity_of};
use crate::{
    error::Result,
    tx::{Record, Tx},
    wire::{Cleared, Deletion},
};

impl Record for Deletion {
    const KIND: &'static str = "deletion";

    fn key(&self) -> Vec<u8> {
        identity_of(&self.chat, &self.from, self.id).as_ref().to_vec()
    }
}

impl Record for Cleared {
    const KIND: &'static str = "cleared";

    fn key(&self) -> Vec<u8> {
        self.chat.to_string().into_bytes()
    }
}

pub(super) fn is_deleted(tx: &Tx<'_>, message: &StoredMessage) -> Result<bool> {
    let cleared = tx.get::<Cleared>(message.chat.to_string())?;
    Ok(cleared.is_some_and(|cleared| message.stored_at < cleared.before)
        || tx.get::<Deletion>(identity_of(&message.chat, &message.from, message.id))?.is_some())
}
