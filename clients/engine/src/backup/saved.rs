//! Which segment of the backup holds each of this device's messages, and which segments are out of date.

use restante_db::Row;
use restante_protocol::api::backup::ObjectId;
use serde::{Deserialize, Serialize};

use super::state::BackupState;
use crate::{
    error::Result,
    tx::{Record, Tx},
};

/// It stays the same when the segment is written anew. In the table `backup`, 0 stands for none.
pub(super) type SegmentId = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Staleness {
    Changed,
    /// It holds a message that has gone, or words that have been retracted.
    Deleted,
}

/// A segment that this device has merged.
#[derive(Serialize, Deserialize)]
pub(super) struct MergedSegment {
    pub(super) id: SegmentId,
    /// Its first object, as it then was.
    pub(super) object: Option<ObjectId>,
    pub(super) stale: Option<Staleness>,
}

impl Record for MergedSegment {
    const KIND: &'static str = "backup-segment";

    fn key(&self) -> Vec<u8> {
        self.id.to_be_bytes().to_vec()
    }
}

/// Goes through the log of changes. It is done only when the backup is, so that storing a message costs no more.
pub(super) fn collect_changes(tx: &Tx<'_>) -> Result<()> {
    let after = tx.single::<BackupState>()?.revision;
    if after == tx.last_revision()? {
        return Ok(());
    }
    let sql = "SELECT segment, max(NOT EXISTS (SELECT 1 FROM messages WHERE row = message AND kind NOT IN (1, 5))) \
               FROM changes CROSS JOIN backup USING (message) WHERE revision > ? AND segment != 0 GROUP BY segment";
    for (id, has_lost) in tx.rows(sql, [after], |row| Ok((row.get::<_, i64>(0)?, row.get(1)?)))? {
        let stale = Some(if has_lost { Staleness::Deleted } else { Staleness::Changed });
        tx.amend(id.to_be_bytes(), |it: &mut MergedSegment| it.stale = it.stale.max(stale))?;
    }
    let sql = "INSERT OR IGNORE INTO backup SELECT message, 0 FROM changes WHERE revision > ?";
    tx.execute(sql, [after])?;
    pass_changes(tx)
}

/// Passes over the changes that have come from the backup itself.
pub(super) fn pass_changes(tx: &Tx<'_>) -> Result<()> {
    let revision = tx.last_revision()?;
    tx.update(|state: &mut BackupState| state.revision = revision)
}

/// Those with a deletion come first.
pub(super) fn stale_segments(tx: &Tx<'_>, least: Staleness) -> Result<Vec<SegmentId>> {
    let mut segments = tx.all::<MergedSegment>()?;
    segments.retain(|segment| segment.stale >= Some(least));
    segments.sort_by_key(|segment| std::cmp::Reverse(segment.stale));
    Ok(segments.into_iter().map(|segment| segment.id).collect())
}

/// Returns false if another segment holds the message already.
pub(super) fn note_held(tx: &Tx<'_>, message: Row, segment: SegmentId) -> Result<bool> {
    let sql = "INSERT INTO backup VALUES (?1, ?2) ON CONFLICT DO UPDATE SET segment = ?2 WHERE segment = 0";
    Ok(tx.execute(sql, (message, segment))? > 0)
}

pub(super) fn is_saved(tx: &Tx<'_>, message: Row) -> Result<bool> {
    Ok(tx.number("SELECT max(segment) FROM backup WHERE message = ?", [message])? > 0)
}

/// Has the messages of a segment wait to be saved again.
pub(super) fn forget_segment(tx: &Tx<'_>, id: SegmentId) -> Result<()> {
    tx.delete::<MergedSegment>(id.to_be_bytes())?;
    tx.execute("UPDATE backup SET segment = 0 WHERE segment = ?", [id]).map(drop)
}

pub(super) fn forget_saved(tx: &Tx<'_>) -> Result<()> {
    tx.all::<MergedSegment>()?.iter().try_for_each(|it| tx.delete::<MergedSegment>(it.key()))?;
    tx.execute("DELETE FROM backup", []).map(drop)
}

pub(super) fn has_waiting(tx: &Tx<'_>) -> Result<bool> {
    Ok(!waiting_rows(tx, Row::MIN..=Row::MAX, 1)?.is_empty())
}

/// Oldest first. Some may have gone, or may not be ready to be saved.
pub(super) fn waiting_rows(
    tx: &Tx<'_>,
    rows: std::ops::RangeInclusive<Row>,
    limit: usize,
) -> Result<Vec<Row>> {
    let sql = "SELECT message FROM backup INDEXED BY backup_segment \
               WHERE segment = 0 AND message BETWEEN ? AND ? ORDER BY message LIMIT ?";
    tx.rows(sql, (rows.start(), rows.end(), limit), |row| Ok(row.get(0)?))
}

/// Its next change brings it up again.
pub(super) fn stop_waiting(tx: &Tx<'_>, message: Row) -> Result<()> {
    tx.execute("DELETE FROM backup WHERE message = ?", [message]).map(drop)
}
