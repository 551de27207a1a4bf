//! What this device and its relay remember about its inbox, beside the mail.

use restante_protocol::{
    Time,
    api::queue::{Mark, MoveMark},
    limits,
};
use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    tx::{Record, Tx},
};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct InboxState {
    /// As the relay last showed or took it.
    mark: Option<Mark>,
    /// Mail has been taken, or a decision made, since the last mark was made.
    has_moved_on: bool,
    /// The relay has yet to take the last mark.
    is_unconfirmed: bool,
    pub(crate) overflow: u64,
    /// So many strangers wait for an answer that the relay is to refuse more.
    pub(crate) crowded: bool,
    /// When it was last drained, to within a day.
    pub(crate) drained: Option<Time>,
    /// When the last absence began that was longer than mail is kept.
    pub(crate) absent_since: Option<Time>,
    /// When this device was made, unless that was in format 1.
    #[serde(default)]
    pub(crate) made: Option<Time>,
    /// When the store was brought forward from format 1.
    pub(crate) migrated: Option<Time>,
    /// When this device last found that it may have missed what the account's others have told it.
    #[serde(default)]
    pub(crate) behind: Option<Time>,
}

impl Record for InboxState {
    const KIND: &'static str = "inbox";
}

/// When this device was linked or recovered. It is owed no earlier message that has arrived elsewhere.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Joined(pub(crate) Time);

impl Record for Joined {
    const KIND: &'static str = "joined";
}

/// Has the next drain leave a new mark, by which any earlier copy of this store can tell that it is one.
pub fn outdate_mark(tx: &Tx<'_>) -> Result<()> {
    let state: InboxState = tx.single()?;
    if state.has_moved_on { Ok(()) } else { tx.put(&InboxState { has_moved_on: true, ..state }) }
}

pub fn needs_mark(tx: &Tx<'_>) -> Result<bool> {
    let state: InboxState = tx.single()?;
    Ok(state.has_moved_on || state.is_unconfirmed)
}

pub fn new_mark(tx: &Tx<'_>) -> Result<MoveMark> {
    let to = Mark::random(&mut tx.rng());
    tx.first_sight("mark", to)?;
    tx.update(|state: &mut InboxState| {
        (state.has_moved_on, state.is_unconfirmed) = (false, true);
        MoveMark { from: state.mark, to }
    })
}

/// Records the relay's mark. `offered` is the one that the request gave it.
pub fn note_mark(tx: &Tx<'_>, mark: Option<Mark>, offered: Option<Mark>) -> Result<()> {
    tx.update(|state: &mut InboxState| {
        state.is_unconfirmed &= mark.is_some() && mark != offered;
        state.mark = mark;
    })
}

pub(crate) fn is_known_mark(tx: &Tx<'_>, mark: Option<Mark>) -> Result<bool> {
    Ok(tx.single::<InboxState>()?.mark == mark)
}

/// Whether a later copy of this store must have made `mark`.
pub(crate) fn is_foreign_mark(tx: &Tx<'_>, mark: Mark) -> Result<bool> {
    Ok(!is_known_mark(tx, Some(mark))? && !tx.has_seen("mark", mark)?)
}

pub fn is_crowded(tx: &Tx<'_>) -> Result<bool> {
    Ok(tx.single::<InboxState>()?.crowded)
}

/// Whether the news that a message has been read may have gone by before the message came.
pub(crate) fn may_be_read_elsewhere(tx: &Tx<'_>, sent_at: Time) -> Result<bool> {
    let behind = tx.single::<InboxState>()?.behind;
    Ok(behind.is_some_and(|at| sent_at <= at && tx.now.since(at) < limits::RETENTION))
}
