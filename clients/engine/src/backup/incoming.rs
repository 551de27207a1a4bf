//! Taking in a handover, and then the backup, with the progress that the app is told of.

use std::{collections::BTreeMap, time::Duration};

use restante_protocol::{Address, ConversationUri, Time};
use serde::{Deserialize, Serialize};

use super::{
    manifest::{Reach, SegmentEntry},
    reading::OpenBackup,
    state::{BackupState, SETTING, wanted_since},
};
use crate::{
    account::load_me,
    catch_up::resend_regained,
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

/// The handover goes first, but a device does not wait for long on one that has stopped.
const HANDOVER_WAIT: Duration = Duration::from_secs(30);

/// Has the backup merged at once, which is at `version` or later.
pub(crate) fn begin_restore(tx: &Tx<'_>, version: u64) -> Result<()> {
    tx.update(|state: &mut BackupState| state.version = state.version.max(version))?;
    restore_at(tx, Some(Time::default()))
}

pub(crate) fn await_handover(tx: &Tx<'_>) -> Result<()> {
    restore_at(tx, Some(tx.now + HANDOVER_WAIT))
}

fn restore_at(tx: &Tx<'_>, time: Option<Time>) -> Result<()> {
    tx.touch(Job::FetchHistory(load_me(tx)?.address));
    tx.update(|state: &mut BackupState| state.restore_at = time)
}

pub(crate) fn take_part(tx: &Tx<'_>, part: HistoryPart) -> Result<()> {
    let HistoryPart { media, messages, left, backup } = part;
    let is_waiting = tx.single::<BackupState>()?.restore_at > Some(Time::default());
    match backup {
        Some(version) => begin_restore(tx, version)?,
        None if is_waiting && left == 0 => restore_at(tx, None)?,
        None if is_waiting => await_handover(tx)?,
        None => {}
    }
    tx.update(|progress: &mut Progress| progress.left = left)?;
    match media {
        Some(media) => {
            tx.put(&IncomingPart { from: load_me(tx)?.address, media, group: None, messages })
        }
        None => report_progress(tx, 0),
    }
}

pub fn is_restoring(tx: &Tx<'_>) -> Result<bool> {
    Ok(tx.single::<BackupState>()?.restore_at.is_some_and(|at| at <= tx.now))
}

pub(crate) fn history_due(tx: &Tx<'_>, from: &Address) -> Result<Option<Time>> {
    if tx.any_within::<IncomingPart>(from)? {
        return Ok(Some(Time::default()));
    }
    let is_own = *from == load_me(tx)?.address;
    Ok(tx.single::<BackupState>()?.restore_at.filter(|_| is_own))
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
    resend_regained(tx, &restorer.finish()?)?;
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

/// For a recovered device, it returns the place from which messages may be missing.
pub fn finish_restore(tx: &Tx<'_>, backup: &OpenBackup) -> Result<Option<Reach>> {
    // The recovery record may have been lost, and the choice with it.
    if backup.head.manifest.is_some() && tx.get::<SharedSetting>(SETTING)?.is_none() {
        let (name, value) = (SETTING.to_owned(), true.to_string());
        tx.put(&SharedSetting { name, stamp: Stamp::default(), value })?;
    }
    restore_at(tx, None)?;
    let is_recovered =
        tx.update(|state: &mut BackupState| std::mem::take(&mut state.is_recovered))?;
    tx.update(|progress: &mut Progress| progress.left = 0)?;
    report_progress(tx, 0)?;
    // Until its first write, a backup reaches to the moment that it was turned on.
    let is_unwritten = backup.head.version == 0 && backup.head.quota > 0;
    let start = wanted_since(tx)?.filter(|_| is_unwritten);
    let start = start.map(|time| Reach { time, groups: BTreeMap::new() });
    Ok(backup.manifest.reach.clone().or(start).filter(|_| is_recovered))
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
