//! Reading a relay's change log. It is anonymous.

use serde::{Deserialize, Serialize};

use crate::{
    Blob, Signature,
    changes::{Check, LogHead},
};

calls! {
    "POST /changes": ReadChanges => 200 Changes;
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ReadChanges {
    /// How many entries the caller has read. Absent if it has never read this log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<u64>,
}

/// Unless there is `more`, it holds every change that was made before the request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Changes {
    /// Where the log is now, for a caller who gave no place in it, or one that it does not have.
    /// There are no `tags` then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart: Option<LogHead>,
    /// The next entries, end to end.
    #[serde(default, skip_serializing_if = "<[u8]>::is_empty")]
    pub tags: Blob,
    /// The pages that end among them, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pages: Vec<PageEnd>,
    /// Of the head after the last of them.
    pub check: Check,
    /// Entries that have no number yet. They come again in `tags`.
    #[serde(default, skip_serializing_if = "<[u8]>::is_empty")]
    pub unnumbered: Blob,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub more: bool,
}

/// The relay's signature of the log's head at the end of a page.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PageEnd {
    pub size: u64,
    pub signature: Signature,
}
