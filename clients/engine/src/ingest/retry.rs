//! Trying deferred input again.

use std::time::Duration;

use restante_db::Row;
use restante_protocol::{Address, api::conversation::News, limits};

use super::input::{Cause, Input, Waiting, attempt_input};
use crate::{
    deferred::{
        Deferred, Wait, WaitKind, count_of_kinds, due_rows, postpone_deferred, remove_deferred,
        rows_of_kind, waiting_rows, woken_rows,
    },
    error::{ErrorCode, Result},
    tx::Tx,
};

/// An input whose application failed waits this long, and holds up no other.
const AFTER_FAILURE: Duration = Duration::from_mins(10);

/// Applies what has been woken, and what that wakes in turn.
pub(crate) fn apply_woken(tx: &Tx<'_>) -> Result<()> {
    while tx.woken.take() {
        retry_rows(tx, woken_rows(tx)?, Cause::Woken)?;
    }
    Ok(())
}

pub fn retry_due(tx: &Tx<'_>) -> Result<()> {
    retry_rows(tx, due_rows(tx)?, Cause::Timer)
}

/// Whether any packet is ahead of its turn, or any summary unanswered. Only a full drain settles that.
pub fn needs_drain(tx: &Tx<'_>) -> Result<bool> {
    Ok(count_of_kinds(tx, &[WaitKind::Packet])? > 0)
}

/// Takes the packets that were ahead of their turn, now that every queue has been drained.
pub fn apply_after_drain(tx: &Tx<'_>) -> Result<()> {
    // Twice, for the summaries among them.
    (0..2).try_for_each(|_| retry_rows(tx, rows_of_kind(tx, WaitKind::Packet)?, Cause::Drained))
}

/// Settles the mail of `from` up to row `through`, which was there before they were looked up.
/// If the lookup was `refused`, it waits a day, since another device may bring their link.
pub fn apply_after_lookup(tx: &Tx<'_>, from: &Address, through: Row, refused: bool) -> Result<()> {
    let mut rows = waiting_rows::<Waiting>(tx, &Wait::Lookup(from))?;
    rows.retain(|it| {
        it.row <= through && (!refused || tx.certain.since(it.value.since) >= limits::DAY)
    });
    retry_rows(tx, rows, Cause::LookedUp)
}

/// Keys first, then packets and messages in their order, and last the notes about them.
fn retry_rows(tx: &Tx<'_>, mut rows: Vec<Deferred<Waiting>>, cause: Cause) -> Result<()> {
    rows.sort_by_key(|Deferred { value, .. }| match &value.input {
        Input::News { news: News::Key { .. }, .. } => (0, 0),
        Input::News { news: News::Message(message), .. } => (0, message.sequence),
        _ => value.turn.unwrap_or((u64::MAX, 0)),
    });
    for Deferred { row, value } in rows {
        let applied = tx.attempt(|| {
            remove_deferred(tx, row)?;
            attempt_input(tx, Some(row), value, cause)
        });
        match applied {
            Err(error) if error.error_code() == ErrorCode::StoreDamaged => {
                tracing::warn!("some mail cannot be applied for now: {error}");
                postpone_deferred(tx, row, tx.now + AFTER_FAILURE)?;
            }
            applied => applied?,
        }
    }
    Ok(())
}
