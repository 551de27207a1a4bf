//! What is remembered of a deleted message for a day: its place and its ticks, and no content.
//!
//! An app may still hold its id, to page from it or to wait for its ticks.

use restante_protocol::{MessageId, Time, limits};
use serde::{Deserialize, Serialize};

use super::{
    erased::note_erased,
    stored::{Place, StoredMessage},
};
use crate::{
    error::Result,
    model::Status,
    tx::{Record, Tx},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct Tombstone {
    pub(crate) place: Place,
    status: Option<Status>,
}

/// Authors choose their ids, so several messages can share one.
#[derive(Serialize, Deserialize)]
struct Tombstones {
    id: MessageId,
    messages: Vec<Tombstone>,
    until: Time,
}

impl Record for Tombstones {
    const KIND: &'static str = "tombstones";

    fn key(&self) -> Vec<u8> {
        self.id.as_ref().to_vec()
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

pub(crate) fn add_tombstone(tx: &Tx<'_>, message: &StoredMessage) -> Result<()> {
    if !message.is_listed() {
        return Ok(());
    }
    note_erased(tx, message)?;
    let mut messages = load_tombstones(tx, message.id)?;
    messages.push(Tombstone { place: message.place(), status: message.status() });
    tx.put(&Tombstones { id: message.id, messages, until: tx.now + limits::DAY })
}

pub(crate) fn load_tombstones(tx: &Tx<'_>, id: MessageId) -> Result<Vec<Tombstone>> {
    let recent = tx.get::<Tombstones>(id)?.filter(|found| found.until > tx.now);
    Ok(recent.map(|found| found.messages).unwrap_or_default())
}

/// The last ticks of a sent message that has been deleted.
pub(crate) fn deleted_status(tx: &Tx<'_>, id: MessageId) -> Result<Option<Status>> {
    Ok(load_tombstones(tx, id)?.into_iter().rev().find_map(|tombstone| tombstone.status))
}
