//! Taking in a handover, and then the backup, with the progress that the app is told of.

use restante_protocol::{Address, ConversationUri};
use serde::{Deserialize, Serialize};

use super::{
    manifest::SegmentEntry,
    reading::OpenBackup,
    state::{BackupState, SETTING},
};
use crate::{
    account::load_me,
    error::Result,
    events::{emit, emit_unreadable},
    history::{Restorer, StoredMessage, read_segment},
    jobs::Job,
    link::compare_with_own_devices,
    model::Event,
    tx::{Record, Tx},
    wire::{HistoryPart, MediaRef, SharedSetting, Stamp},
};

/// A segment that waits on the relay of whoever has left it.
#[derive(Serialize, Deserialize)]
pub struct IncomingPart {
    pub(crate) from: Address,
    pub media: MediaRef,
    /// Set if it is a group's shared history, and not the account's own.
    pub group: Option<ConversationUri>,
    pub(crate) messages: u64,
}

impl Record for IncomingPart {
    const KIND: &'static str = "incoming-history";

    fn key(&self) -> Vec<u8> {
        self.media.download.hash().to_vec()
    }

    fn scope(&self) -> Option<Vec<u8>> {
        Some(self.from.as_ref().to_vec())
    }

    fn jobs(&self) -> Vec<Job> {
        vec![Job::FetchHistory(self.from.clone())]
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    done: u64,
    /// In parts that have yet to be announced, and in the backup.
    left: u64,
}

impl Record for Progress {
    const KIND: &'static str = "history-progress";
}

/// Has the backup merged, which is at `version` or later.
pub(crate) fn begin_restore(tx: &Tx<'_>, version: u64) -> Result<()> {
    tx.touch(Job::FetchHistory(load_me(tx)?.address));
    tx.update(|state: &mut BackupState| {
        (state.is_restoring, state.version) = (true, state.version.max(version));
    })
}

pub(crate) fn take_part(
    tx: &Tx<'_>,
    HistoryPart { media, messages, left, backup }: HistoryPart,
) -> Result<()> {
    backup.map_or(Ok(()), |version| begin_restore(tx, version))?;
    tx.update(|progress: &mut Progress| progress.left = left)?;
    match media {
        Some(media) => {
            tx.put(&IncomingPart { from: load_me(tx)?.address, media, group: None, messages })
        }
        None => report_progress(tx, 0),
    }
}

pub fn is_restoring(tx: &Tx<'_>) -> Result<bool> {
    Ok(tx.single::<BackupState>()?.is_restoring)
}

pub(crate) fn has_history_waiting(tx: &Tx<'_>, from: &Address) -> Result<bool> {
    Ok(tx.any_within::<IncomingPart>(from)? || (*from == load_me(tx)?.address && is_restoring(tx)?))
}

pub fn next_incoming(tx: &Tx<'_>, from: &Address) -> Result<Option<IncomingPart>> {
    Ok(tx.within(from)?.into_iter().next())
}

/// Takes a part of the account's own history.
pub fn apply_part(tx: &Tx<'_>, part: &IncomingPart, plaintext: &[u8]) -> Result<()> {
    let Some(messages) = read_segment::<StoredMessage>(plaintext) else {
        return drop_part(tx, part, "unsupported");
    };
    let mut restorer = Restorer::new(tx)?;
    messages.into_iter().try_for_each(|mut message| restorer.restore(&mut message).map(drop))?;
    restorer.finish()?;
    end_part(tx, part)
}

/// For one that will never be had.
pub fn drop_part(tx: &Tx<'_>, part: &IncomingPart, reason: &str) -> Result<()> {
    emit_unreadable(tx, reason, Some(&part.from))?;
    end_part(tx, part)
}

fn end_part(tx: &Tx<'_>, part: &IncomingPart) -> Result<()> {
    let is_own = tx.take::<IncomingPart>(part.key())?.is_some_and(|part| part.group.is_none());
    if is_own { report_progress(tx, part.messages) } else { Ok(()) }
}

/// `merged` has just been, and `rest` are still to be.
pub fn advance_restore(tx: &Tx<'_>, merged: &SegmentEntry, rest: &[SegmentEntry]) -> Result<()> {
    let left = rest.iter().map(|segment| segment.messages).sum();
    tx.update(|progress: &mut Progress| progress.left = left)?;
    report_progress(tx, merged.messages)
}

pub fn finish_restore(tx: &Tx<'_>, backup: &OpenBackup) -> Result<()> {
    // The recovery record may have been lost, and the choice with it.
    if backup.head.manifest.is_some() && tx.get::<SharedSetting>(SETTING)?.is_none() {
        let (name, value) = (SETTING.to_owned(), true.to_string());
        tx.put(&SharedSetting { name, stamp: Stamp::default(), value })?;
    }
    tx.update(|state: &mut BackupState| state.is_restoring = false)?;
    tx.update(|progress: &mut Progress| progress.left = 0)?;
    report_progress(tx, 0)
}

/// The last event comes once, when nothing is left.
fn report_progress(tx: &Tx<'_>, more: u64) -> Result<()> {
    let parts = tx.within::<IncomingPart>(load_me(tx)?.address)?;
    let Progress { done, left } = tx.single()?;
    let (done, waiting) = (done + more, parts.iter().map(|part| part.messages).sum::<u64>());
    let total = done + waiting + left;
    if total > done || is_restoring(tx)? {
        tx.put(&Progress { done, left })?;
        return if more > 0 && total > done {
            emit(tx, &Event::History { done, total })
        } else {
            Ok(())
        };
    }
    tx.delete::<Progress>("")?;
    if done == 0 {
        return Ok(());
    }
    // Some of it may have been read since it was saved.
    compare_with_own_devices(tx)?;
    emit(tx, &Event::History { done, total })
}
