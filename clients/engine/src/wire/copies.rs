//! How a device says which direct messages it has, and is given the others.

use std::ops::Range;

use restante_protocol::{Address, Blob, Bytes, MessageId, Time};
use serde::{Deserialize, Serialize};

use super::Letter;
use crate::model::{Route, State};

/// A device's messages whose tags lie in `range`. A long list takes several.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    /// It covers what was written after this.
    pub(crate) since: Time,
    /// When the device joined its account. It does not want what was written before.
    pub(crate) joined: Time,
    pub(crate) range: Range<u64>,
    /// Eight bytes each.
    pub(crate) tags: Blob,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct MessageCopy {
    pub(crate) held: Held,
    /// When it first reached a relay, as near as the sender knows.
    pub(crate) posted: Time,
    /// Only between the devices of one account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) view: Option<OwnView>,
}

/// What a device still has of a message.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Held {
    Letter(Box<Letter>),
    Deleted {
        id: MessageId,
        counter: u64,
        sent_at: Time,
    },
    /// The reader's own account wrote it. A contact could forge its text, so only its place is given.
    Yours {
        id: MessageId,
        counter: u64,
        sent_at: Time,
    },
}

/// How a message stands on another device of the same account.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OwnView {
    pub(crate) with: Address,
    /// Its ticks, if the account wrote it.
    pub(crate) state: Option<State>,
    pub(crate) unread: bool,
    pub(crate) route: Route,
    pub(crate) era: u32,
    /// The start of the key that `with` had in that era.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pin: Option<Bytes<8>>,
    /// It was written on the device that sends this.
    pub(crate) wrote: bool,
}

/// Stands for a message in a summary or a gap. It is less than `u64::MAX`.
pub(crate) fn message_tag(id: impl AsRef<[u8]>) -> u64 {
    id.as_ref().first_chunk().map_or(0, |start| u64::from_be_bytes(*start) >> 1)
}
