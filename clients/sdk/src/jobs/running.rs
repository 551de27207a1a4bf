//! The jobs that one runner has under way.

use std::{collections::BTreeMap, time::Duration};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use restante_engine::jobs::{self, DueJob, Job, JobClass};
use restante_protocol::Domain;

use crate::{Result, client::Core};

/// With a longer list of due jobs, the table is read again only every [`RESCAN`].
const SHORT_LIST: usize = 64;
const RESCAN: Duration = Duration::from_millis(100);

pub(super) struct Running<'a> {
    core: &'a Core,
    tasks: FuturesUnordered<BoxFuture<'a, (Job, Result<bool>)>>,
    /// Each with the number of its earlier failures.
    pub(super) active: BTreeMap<Job, u32>,
    /// Due, and not started yet.
    pub(super) waiting: Vec<DueJob>,
    scanned: Duration,
}

impl<'a> Running<'a> {
    pub(super) fn new(core: &'a Core) -> Self {
        let (tasks, active, waiting, scanned) = Default::default();
        Self { core, tasks, active, waiting, scanned }
    }

    /// Brings [`Self::waiting`] up to date.
    pub(super) fn scan(&mut self) -> Result<()> {
        let now = self.core.platform.elapsed();
        if self.waiting.len() < SHORT_LIST || self.active.is_empty() || now >= self.scanned + RESCAN
        {
            (self.waiting, self.scanned) = (self.core.store.read(|tx| jobs::due_jobs(tx))?, now);
            self.waiting.retain(|due| !self.active.contains_key(&due.job));
        }
        Ok(())
    }

    /// Starts the waiting jobs that there is room for and that `may_start` lets through.
    pub(super) fn start(&mut self, mut may_start: impl FnMut(&DueJob) -> bool) {
        let mut lanes: BTreeMap<_, usize> = BTreeMap::new();
        self.active.keys().for_each(|job| *lanes.entry(lane_of(job)).or_default() += 1);
        let core = self.core;
        self.waiting.retain(|due| {
            let busy = lanes.entry(lane_of(&due.job)).or_default();
            if *busy >= at_once(due.job.class()) || !may_start(due) {
                return true;
            }
            *busy += 1;
            let job = due.job.clone();
            self.active.insert(job.clone(), due.failures);
            self.tasks.push(
                async move {
                    let outcome = core.run_job(&job).await;
                    (job, outcome)
                }
                .boxed(),
            );
            false
        });
    }

    /// The next job to end. It waits for ever if none is under way. Safe to cancel.
    pub(super) async fn next(&mut self) -> (Job, Result<bool>) {
        let Some((job, outcome)) = self.tasks.next().await else {
            return std::future::pending().await;
        };
        self.active.remove(&job);
        if outcome.is_err() {
            // It may have delayed others.
            self.waiting.clear();
        }
        (job, outcome)
    }

    /// Stops every job, and returns them.
    pub(super) fn abandon(&mut self) -> Vec<Job> {
        self.tasks.clear();
        self.waiting.clear();
        std::mem::take(&mut self.active).into_keys().collect()
    }
}

fn lane_of(job: &Job) -> (JobClass, Option<Domain>) {
    (job.class(), job.relay())
}

fn at_once(class: JobClass) -> usize {
    match class {
        JobClass::Receipts => 16,
        JobClass::Files | JobClass::BackupFiles => 1,
        JobClass::History => 4,
        JobClass::Sending | JobClass::Receiving | JobClass::Chores => 8,
    }
}
