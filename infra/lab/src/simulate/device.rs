//! One client, and what can befall its process, its disk and its clock.

use std::{
    fs,
    path::{Path, PathBuf},
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use restante::{Client, Options};
use restante_dev::TestClock;
use restante_protocol::{Clock, Time};

use super::{relays::Relays, seeds::Seeds};

/// In real time, so it is short.
pub(super) const HEARTBEAT: Duration = Duration::from_millis(30);
/// After a timeout or a refusal, a sync skips a chore or a job for another relay for less than this.
pub(super) const PAST_ANY_BACKOFF: Duration = Duration::from_mins(31);

pub(super) struct Device {
    pub(super) client: Client,
    pub(super) setup: Setup,
    /// An old copy of its home.
    pub(super) backup: Option<PathBuf>,
}

pub(super) struct Setup {
    /// Without a seed. Clients are opened with [`Self::fresh_options`].
    options: Options,
    name: String,
    seeds: Rc<Seeds>,
    clock: Arc<SkewedClock>,
}

struct SkewedClock {
    right: Arc<TestClock>,
    booted: Time,
    minutes: AtomicI64,
}

/// While it exists, every transaction that adds a row to one table of a store fails.
pub(super) struct FullDisk(rusqlite::Connection);

impl Setup {
    pub(super) fn new(relays: &Relays, home: &str) -> Self {
        let right = Arc::clone(&relays.clock);
        let clock =
            Arc::new(SkewedClock { right, booted: relays.started, minutes: AtomicI64::new(0) });
        let mut options = relays.options(home);
        options.clock = clock.clone();
        options.heartbeat = HEARTBEAT;
        Self { options, name: home.to_owned(), seeds: Rc::clone(&relays.seeds), clock }
    }

    /// For opening one client.
    pub(super) fn fresh_options(&self) -> Options {
        let mut options = self.options.clone();
        options.seed = Some(self.seeds.fresh(&self.name));
        options
    }
}

impl Device {
    /// Forgets all that is not in the store, as a new process has.
    pub(super) fn reopen(&mut self) -> Result<()> {
        self.client = Client::open(self.setup.fresh_options())?;
        Ok(())
    }

    pub(super) fn skew(&self, minutes: i64) {
        self.setup.clock.minutes.store(minutes, Ordering::Relaxed);
    }

    /// No transaction is open between two steps, so the database and its log are a whole copy.
    pub(super) fn back_up(&mut self, to: &Path) -> Result<()> {
        copy_folder(&self.setup.options.home, to)?;
        if let Some(older) = self.backup.replace(to.to_owned()) {
            fs::remove_dir_all(older)?;
        }
        Ok(())
    }

    /// Goes on in `home` with a copy of the backup, which can thus be restored again.
    pub(super) fn roll_back(&mut self, home: &Path) -> Result<()> {
        copy_folder(self.backup.as_ref().context("there is no backup")?, home)?;
        self.setup.options.home = home.to_owned();
        self.reopen()
    }

    pub(super) fn fill_disk(&self, table: &str) -> Result<FullDisk> {
        let sql = rusqlite::Connection::open(self.setup.options.home.join("store.db"))?;
        sql.execute_batch(&format!(
            "CREATE TRIGGER no_room BEFORE INSERT ON {table} \
             BEGIN SELECT RAISE(ABORT, 'the disk is full'); END"
        ))?;
        Ok(FullDisk(sql))
    }
}

impl Drop for FullDisk {
    fn drop(&mut self) {
        self.0.execute_batch("DROP TRIGGER no_room").ok();
    }
}

impl Clock for SkewedClock {
    fn now(&self) -> Time {
        let skew = self.minutes.load(Ordering::Relaxed) * 60_000;
        Time::from_millis(self.right.now().millis().saturating_add_signed(skew))
    }

    fn uptime(&self) -> Option<Duration> {
        Some(self.right.now().since(self.booted))
    }
}

/// With its subfolders, which hold the files that wait to be uploaded.
fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()))?;
        } else if entry.file_name() != "store.db-shm" {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}

/// One attempt at everything that a device has to do, but for jobs that it is backing off from.
pub(super) async fn sync(client: Client) -> Result<()> {
    client.sync().await?;
    Ok(client.resume_uploads().await?)
}
