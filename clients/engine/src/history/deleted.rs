//! What the user has deleted. It is remembered for good, so that no device and no archive brings it back.

use super::stored::{StoredMessage, identity_of};
use crate::{
    tx::Record,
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

impl Deletion {
    pub(crate) fn of(message: &StoredMessage) -> Self {
        let StoredMessage { chat, from, id, .. } = message;
        Self { chat: chat.clone(), from: from.clone(), id: *id, sequence: message.sequence() }
    }
}
