//! Handing out events, also while the disk is too full to record anything.

use std::{
    collections::VecDeque,
    sync::{MutexGuard, PoisonError},
    time::Duration,
};

use restante_db::Row;
use restante_engine::history;

use super::Store;
use crate::{Error, ErrorCode, Event, Result};

/// The row of [`Event::DiskFull`], which is in no table.
const DISK_FULL: Row = 0;
/// A disk that is full again within this time has been full all along.
const SAME_SHORTAGE: Duration = Duration::from_mins(1);

/// What this process knows about events, and could not write down.
#[derive(Default)]
pub(super) struct Unwritten {
    last_full: Option<Duration>,
    /// The app has yet to take [`Event::DiskFull`].
    announce_full: bool,
    /// Events that the app has taken.
    taken: Vec<Row>,
    /// Events that are never stored, each with a negative row and the moment at which it is stale.
    passing: VecDeque<(Row, Duration, Event)>,
    last_passing: Row,
}

impl Store {
    /// The oldest event that the app has not taken.
    pub(crate) fn next_event(&self) -> Result<Option<(Row, Event)>> {
        let first = {
            let mut unwritten = self.unwritten();
            unwritten.passing.retain(|(_, until, _)| *until > self.platform.elapsed());
            if let Some((row, _, event)) = unwritten.passing.front() {
                return Ok(Some((*row, event.clone())));
            }
            if unwritten.announce_full {
                return Ok(Some((DISK_FULL, Event::DiskFull)));
            }
            unwritten.taken.iter().max().map_or(0, |row| row + 1)
        };
        if first > 0 {
            self.delete_taken()?;
        }
        self.read(|tx| history::next_event(tx, first))
    }

    pub(crate) fn take_event(&self, row: Row) -> Result<()> {
        if row == DISK_FULL {
            self.unwritten().announce_full = false;
            return Ok(());
        }
        if row < 0 {
            self.unwritten().passing.retain(|(passing, ..)| *passing != row);
            return Ok(());
        }
        self.unwritten().taken.push(row);
        self.delete_taken()
    }

    /// Has the app told of `event`, if it asks before `until`. It replaces an equal one.
    pub(crate) fn announce_until(&self, event: Event, until: Duration) {
        let (now, mut unwritten) = (self.platform.elapsed(), self.unwritten());
        unwritten.passing.retain(|(_, until, other)| *until > now && *other != event);
        unwritten.last_passing -= 1;
        let row = unwritten.last_passing;
        unwritten.passing.push_back((row, until, event));
        self.written.send_replace(());
    }

    /// Has the app told if `error` is the first of a full disk.
    pub(crate) fn note_failure(&self, error: &Error) {
        if error.error_code() != ErrorCode::DiskFull {
            return;
        }
        let (now, mut unwritten) = (self.platform.elapsed(), self.unwritten());
        if unwritten
            .last_full
            .replace(now)
            .is_none_or(|last| now.saturating_sub(last) > SAME_SHORTAGE)
        {
            unwritten.announce_full = true;
            self.written.send_replace(());
        }
    }

    fn delete_taken(&self) -> Result<()> {
        let taken = self.unwritten().taken.clone();
        match self
            .write_unsynced(|tx| taken.iter().try_for_each(|row| history::delete_event(tx, *row)))
        {
            Err(error) if error.error_code() == ErrorCode::DiskFull => Ok(()),
            deleted => {
                self.unwritten().taken.retain(|row| !taken.contains(row));
                deleted
            }
        }
    }

    fn unwritten(&self) -> MutexGuard<'_, Unwritten> {
        self.unwritten.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
