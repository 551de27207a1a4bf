//! How far this device has read each relay's change log.

use restante_protocol::{
    Blob, Domain, PublicKey,
    changes::{self, LogHead, TAG_BYTES, Tag, tags_in},
};
use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    tx::{Record, Tx},
};

/// More entries than can come while a lookup is under way. If more do, it is repeated.
const RECENT: usize = 256;

#[derive(Serialize, Deserialize)]
pub(crate) struct ChangeLog {
    relay: Domain,
    /// Absent until it is first read, and after its chain has broken.
    pub(crate) head: Option<LogHead>,
    /// What the relay signs with.
    pub(crate) keys: Vec<PublicKey>,
    /// Counts the tags that have been taken, whether they had a number or not.
    pub(crate) taken: u64,
    /// The last of them, end to end.
    recent: Blob,
}

impl Record for ChangeLog {
    const KIND: &'static str = "change-log";

    fn key(&self) -> Vec<u8> {
        self.relay.as_ref().to_vec()
    }
}

impl ChangeLog {
    pub(crate) fn remember(&mut self, tags: &[Tag]) {
        self.taken += tags.len() as u64;
        self.recent.0.extend(tags.iter().flat_map(|tag| tag.0));
        self.recent.0.drain(..self.recent.len().saturating_sub(RECENT * TAG_BYTES));
    }

    /// Goes on from `head`, with no knowledge of what came before it.
    pub(crate) fn restart(&mut self, head: LogHead) {
        (self.head, self.taken, self.recent) = (Some(head), self.taken + 1, Blob::default());
    }

    /// Whether the account with `key` may have changed since [`Self::taken`] was `taken`.
    pub(crate) fn may_name(&self, key: &PublicKey, taken: u64) -> bool {
        let (recent, tag) = (tags_in(&self.recent), changes::tag(key));
        let new = usize::try_from(self.taken.wrapping_sub(taken)).unwrap_or(usize::MAX);
        recent.len().checked_sub(new).is_none_or(|old| recent.skip(old).any(|it| it == tag))
    }
}

pub(crate) fn load_change_log(tx: &Tx<'_>, relay: &Domain) -> Result<ChangeLog> {
    Ok(tx.get(relay)?.unwrap_or_else(|| ChangeLog {
        relay: relay.clone(),
        head: None,
        keys: Vec::new(),
        taken: 0,
        recent: Blob::default(),
    }))
}
