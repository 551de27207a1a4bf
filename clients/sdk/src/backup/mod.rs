//! The account's backup on its relay. The engine's `backup` module has the rules.

pub(crate) mod files;
mod objects;

use futures_util::{StreamExt, stream};
use restante_engine::{
    backup::{self, BackupRun, OpenBackup, SegmentEntry},
    devices,
    jobs::Job,
    replica,
    tx::Tx,
};
use restante_protocol::{Code, api::backup::FetchBackup};

use crate::{BackupStatus, Client, Error, ErrorCode, Result, client::Core};

/// How often one run begins again because another device has written meanwhile.
const ATTEMPTS: usize = 8;
const SEGMENTS_AT_ONCE: usize = 3;

/// How a run has ended, unless it is to be tried again.
#[derive(Default)]
pub(crate) struct Saved {
    messages: u64,
    pub(crate) problem: Option<Error>,
}

impl Client {
    /// Checks all the text in the backup, writes what it lacks, files included, and returns how many
    /// messages it then holds. A sync or a connection writes it once a day without being asked.
    ///
    /// It fails with `backup_damaged` or `backup_rolled_back` if it has found the backup so. By then
    /// it has saved again whatever this device has. `backup_full` means that the text does not fit.
    pub async fn back_up(&self) -> Result<u64> {
        self.sync().await?;
        let Saved { messages, problem } = self.0.save_backup(true).await?;
        if problem.as_ref().is_none_or(|problem| !is_lasting(problem)) {
            self.0.save_files().await?;
        }
        problem.map_or(Ok(messages), Err)
    }

    /// Asks the relay about the backup.
    pub async fn backup_status(&self) -> Result<BackupStatus> {
        self.0.finish_linking().await?;
        let head = self.0.signed(&FetchBackup {}).await?;
        self.0.store.read(|tx| backup::backup_status(tx, &head))
    }

    /// Whether the account has chosen a backup, and Lockdown allows it. It uses no network.
    pub fn has_backup(&self) -> Result<bool> {
        self.0.store.read(backup::wants_backup)
    }

    /// Turns the backup on or off, for all of the account's devices. Turning it off deletes it. It is
    /// on for a new account, and off for one that a release without backups made.
    pub async fn set_backup(&self, enabled: bool) -> Result<()> {
        self.0.catch_up().await?;
        self.0.store.write(|tx| replica::set_backup(tx, enabled))?;
        self.0.flush(&[Job::SaveBackup]).await
    }
}

impl Core {
    /// `is_wanted_now` is false for a run that has come due.
    pub(crate) async fn save_backup(&self, is_wanted_now: bool) -> Result<Saved> {
        if self.store.read(backup::erasure_wanted)? {
            again_if_overtaken(|| self.erase_backup()).await?;
        }
        if !is_wanted_now && !self.store.read(backup::wants_backup)? {
            return Ok(Saved::default());
        }
        let _lock = self.lock_backup().await?;
        let run = self.store.write_unsynced(|tx| {
            backup::begin_run(tx, is_wanted_now, devices::present_reach(tx)?)
        })?;
        let saved = match again_if_overtaken(|| self.write_backup(&run)).await {
            Err(error) if is_lasting(&error) => Saved { messages: 0, problem: Some(error) },
            saved => saved?,
        };
        self.store.write_unsynced(|tx| backup::finish_run(tx, &run, saved.problem.as_ref()))?;
        Ok(saved)
    }

    async fn write_backup(&self, run: &BackupRun) -> Result<Saved> {
        if !run.has_work {
            return Ok(Saved::default());
        }
        let mut open = self.open_backup(run.is_wanted_now).await?;
        if open.head.quota == 0 {
            return Err(Error::refused(ErrorCode::BackupOff, "this relay keeps no backups"));
        }
        // Once one object has been lost, others may have been.
        let checks_all = run.is_wanted_now || open.problem.is_some();
        self.merge_backup(&mut open, checks_all, |_, _, _| Ok(())).await?;
        self.write_segments(&mut open, run).await?;
        Ok(Saved { messages: open.manifest.messages(), problem: open.problem })
    }

    async fn write_segments(&self, open: &mut OpenBackup, run: &BackupRun) -> Result<()> {
        self.store.write_unsynced(|tx| open.begin_writing(tx, run))?;
        loop {
            let change = match self.store.read(|tx| open.next_segment(tx))? {
                Some(entry) => {
                    let plaintext = self.read_segment(open.head.version, &entry).await?;
                    self.store
                        .write_unsynced(|tx| open.rewrite(tx, &entry, plaintext.as_deref()))?
                }
                None => match self.store.write_unsynced(|tx| open.extend(tx))? {
                    None => return Ok(()),
                    change => change,
                },
            };
            if let Some(change) = change {
                self.commit_change(open, change).await?;
            }
        }
    }

    /// Merges the backup for a device that has just joined the account, and returns what was wrong with it.
    pub(crate) async fn restore_backup(&self) -> Result<Option<Error>> {
        let _lock = self.lock_backup().await?;
        if !self.store.read(backup::is_restoring)? {
            return Ok(None);
        }
        let restore = || async {
            let mut open = self.open_backup(false).await?;
            self.merge_backup(&mut open, false, backup::advance_restore).await?;
            self.store.write(|tx| {
                let reach = backup::finish_restore(tx, &open)?;
                reach.map_or(Ok(()), |reach| devices::ask_for_the_rest(tx, &reach))
            })?;
            Ok(open.problem)
        };
        again_if_overtaken(restore).await
    }

    /// Newest first, and one transaction for each segment, so that it resumes where it was cut short.
    async fn merge_backup(
        &self,
        open: &mut OpenBackup,
        checks_all: bool,
        after_each: impl Fn(&Tx<'_>, &SegmentEntry, &[SegmentEntry]) -> Result<()>,
    ) -> Result<()> {
        let (version, segments) =
            (open.head.version, self.store.read(|tx| open.unmerged(tx, checks_all))?);
        let mut plaintexts = stream::iter(0..segments.len())
            .map(|at| self.read_segment(version, &segments[at]))
            .buffered(SEGMENTS_AT_ONCE)
            .enumerate();
        while let Some((at, plaintext)) = plaintexts.next().await {
            let plaintext = plaintext?;
            self.store.write_unsynced(|tx| {
                open.merge(tx, &segments[at], plaintext.as_deref())?;
                after_each(tx, &segments[at], &segments[at + 1..])
            })?;
        }
        Ok(())
    }
}

/// Whether trying again before the next day would change nothing.
fn is_lasting(error: &Error) -> bool {
    use ErrorCode::{ArchiveTooNew, BackupFull, BackupOff, OverBudget};
    matches!(error.error_code(), ArchiveTooNew | BackupFull | BackupOff | OverBudget)
}

/// Runs `work` again while another device's write gets in ahead of its own.
async fn again_if_overtaken<T, F: Future<Output = Result<T>>>(work: impl Fn() -> F) -> Result<T> {
    for _ in 1..ATTEMPTS {
        match work().await {
            Err(error) if error.is(Code::Conflict) => {}
            outcome => return outcome,
        }
    }
    work().await
}
