//! Whether the account has a backup, and when this device sees to it.

use std::time::Duration;

use restante_protocol::{Time, api::backup::BackupHead, limits};
use serde::{Deserialize, Serialize};

use super::{
    files::FileToSave,
    manifest::{KnownManifest, Reach},
    saved::{Staleness, collect_changes, forget_saved, has_waiting, stale_segments},
};
use crate::{
    account::{Keyring, Settings},
    error::{Error, ErrorCode, Result},
    events::emit,
    jobs::Job,
    link::has_other_devices,
    model::Event,
    tx::{Record, Tx},
    wire::{SharedSetting, Stamp},
};

/// The entry of the replica that turns it on. An account of format 1 has none.
pub(crate) const SETTING: &str = "backup";
/// Between two writes, so that none marks the moment of a message.
pub(super) const PAUSE: Duration = limits::DAY;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct BackupState {
    /// When the next daily run is.
    pub(crate) due: Time,
    /// Counts the user's deletions that the backup has yet to be cleared of.
    pub(super) deletions: u64,
    /// The last version that the relay has shown, or that another device has named.
    pub(crate) version: u64,
    /// The changes to the history up to this revision have been looked at.
    pub(super) revision: u64,
    /// When this device, which has just joined the account, is to merge the backup.
    pub(crate) restore_at: Option<Time>,
    /// It has been recovered, so the backup may be all that is left of the history.
    pub(crate) is_recovered: bool,
    pub(super) has_files_due: bool,
    /// The choices for which this device has last deleted the backup.
    erased_for: Option<[Stamp; 2]>,
    /// What the app was last told, unless a run has gone well since.
    problem: Option<String>,
}

impl Record for BackupState {
    const KIND: &'static str = "backup";

    fn jobs(&self) -> Vec<Job> {
        vec![Job::SaveBackup, Job::SaveFiles]
    }
}

impl BackupState {
    /// That of a new device.
    pub(crate) fn starting(now: Time) -> Self {
        Self { due: now + PAUSE, ..Self::default() }
    }
}

/// What the relay holds of the account's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BackupStatus {
    /// Whether it is written. The user, Lockdown and the relay's operator can each turn it off.
    pub enabled: bool,
    /// Its size, files included.
    pub bytes: u64,
    /// The most that it may hold.
    pub quota: u64,
    /// When any device last wrote it.
    #[serde(serialize_with = "crate::model::times::optional")]
    pub saved_at: Option<Time>,
    /// The last problem that `Event::Backup` has named, until a write goes well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// Why the backup is being seen to.
pub struct BackupRun {
    /// The app has asked for it.
    pub is_wanted_now: bool,
    pub(super) is_daily: bool,
    pub(super) deletions: u64,
    pub(super) reach: Reach,
    /// Without another device or a change, it needs no request.
    pub has_work: bool,
}

pub fn backup_status(tx: &Tx<'_>, head: &BackupHead) -> Result<BackupStatus> {
    let BackupHead { bytes, quota, saved_at, .. } = *head;
    let (enabled, problem) = (wants_backup(tx)? && quota > 0, tx.single::<BackupState>()?.problem);
    Ok(BackupStatus { enabled, bytes, quota, saved_at, problem })
}

pub fn wants_backup(tx: &Tx<'_>) -> Result<bool> {
    Ok(is_on(tx, SETTING)?.is_some_and(|(is_on, _)| is_on) && !tx.single::<Settings>()?.lockdown)
}

/// When the backup was turned on, unless it is off.
pub(super) fn wanted_since(tx: &Tx<'_>) -> Result<Option<Time>> {
    let since = is_on(tx, SETTING)?.map(|(_, stamp)| stamp.time());
    Ok(if wants_backup(tx)? { since } else { None })
}

pub(super) fn check_wanted(tx: &Tx<'_>) -> Result<()> {
    if wants_backup(tx)? {
        return Ok(());
    }
    let reason = if tx.single::<Settings>()?.lockdown { "in Lockdown" } else { "for this account" };
    Err(Error::refused(ErrorCode::BackupOff, format!("the backup is off {reason}")))
}

/// The choices that have turned the backup off, unless it has been deleted since. Only the replica's
/// entries count: what stands in for damaged settings deletes nothing.
fn refusal(tx: &Tx<'_>) -> Result<Option<[Stamp; 2]>> {
    let Some((backup, chosen)) = is_on(tx, SETTING)? else { return Ok(None) };
    let (lockdown, locked) = is_on(tx, "lockdown")?.unwrap_or_default();
    let choices = Some([chosen, locked]).filter(|_| lockdown || !backup);
    let erased_for = tx.single::<BackupState>()?.erased_for;
    Ok(choices.filter(|_| choices != erased_for))
}

pub fn erasure_wanted(tx: &Tx<'_>) -> Result<bool> {
    Ok(refusal(tx)?.is_some())
}

pub fn note_erased(tx: &Tx<'_>, version: u64) -> Result<()> {
    forget_saved(tx)?;
    tx.delete::<KnownManifest>("")?;
    tx.all::<FileToSave>()?.iter().try_for_each(|file| tx.delete::<FileToSave>(file.key()))?;
    let BackupState { restore_at, .. } = tx.single()?;
    tx.put(&BackupState { version, restore_at, erased_for: refusal(tx)?, ..BackupState::default() })
}

fn is_on(tx: &Tx<'_>, name: &str) -> Result<Option<(bool, Stamp)>> {
    Ok(tx.get::<SharedSetting>(name)?.map(|setting| (setting.value == "true", setting.stamp)))
}

/// A device that knows of a revocation waits for the key that follows it.
fn may_write(tx: &Tx<'_>) -> Result<bool> {
    Ok(wants_backup(tx)? && tx.get::<Keyring>("")?.is_some_and(|it| it.has_fresh_archive_key()))
}

pub(crate) fn backup_due(tx: &Tx<'_>) -> Result<Option<Time>> {
    if refusal(tx)?.is_some() {
        return Ok(tx.get::<Keyring>("")?.map(|_| Time::default()));
    }
    let state: BackupState = tx.single()?;
    let due = if state.deletions > 0 { Time::default() } else { state.due };
    Ok((may_write(tx)? && state.restore_at.is_none()).then_some(due))
}

/// Whether a run waits, which is more urgent than any file.
pub fn is_run_due(tx: &Tx<'_>) -> Result<bool> {
    Ok(backup_due(tx)?.is_some_and(|due| due <= tx.now))
}

pub(crate) fn has_files_due(tx: &Tx<'_>) -> Result<bool> {
    Ok(tx.single::<BackupState>()?.has_files_due && may_write(tx)?)
}

/// What the user has deleted leaves the backup at once.
pub(crate) fn note_deletion(tx: &Tx<'_>) -> Result<()> {
    if wants_backup(tx)? {
        tx.update(|state: &mut BackupState| state.deletions += 1)
    } else {
        Ok(())
    }
}

pub fn begin_run(tx: &Tx<'_>, is_wanted_now: bool, reach: Reach) -> Result<BackupRun> {
    check_wanted(tx)?;
    collect_changes(tx)?;
    let BackupState { due, deletions, .. } = tx.single()?;
    let is_daily = is_wanted_now || due <= tx.now;
    let has_work = is_wanted_now
        || has_other_devices(tx)?
        || deletions > 0
        || (is_daily && (has_waiting(tx)? || !stale_segments(tx, Staleness::Changed)?.is_empty()));
    Ok(BackupRun { is_wanted_now, is_daily, deletions, reach, has_work })
}

/// `problem` is what the run has met, whether or not it has put that right.
pub fn finish_run(tx: &Tx<'_>, run: &BackupRun, problem: Option<&Error>) -> Result<()> {
    let has_files = run.is_daily && tx.count::<FileToSave>()? > 0;
    tx.update(|state: &mut BackupState| {
        state.deletions = state.deletions.saturating_sub(run.deletions);
        if run.is_daily {
            (state.due, state.has_files_due) = (tx.now + PAUSE, has_files);
            state.problem.take_if(|_| run.has_work && problem.is_none());
        }
    })?;
    problem.map_or(Ok(()), |error| report_problem(tx, error))
}

pub(super) fn report_problem(tx: &Tx<'_>, error: &Error) -> Result<()> {
    if error.error_code() == ErrorCode::BackupOff {
        return Ok(());
    }
    let problem = error.code().to_owned();
    let last = tx.update(|state: &mut BackupState| state.problem.replace(problem.clone()))?;
    if last.as_ref() == Some(&problem) { Ok(()) } else { emit(tx, &Event::Backup { problem }) }
}
