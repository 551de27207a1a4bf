//! `restante-lab simulate`: real clients and two real relays, under faults that a seed chooses.

mod actions;
mod agreement;
mod amending;
mod audit;
mod availability;
mod changes;
mod connected_peer;
mod counts;
mod device;
mod endings;
mod groups;
mod injector;
mod mail;
mod model;
mod outages;
mod populate;
mod pushes;
mod relays;
mod restores;
mod seeds;
mod shape;
mod world;

use std::{
    io::{self, Write},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Mutex,
    thread,
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use clap::{Args, value_parser};
use counts::Counts;
use restante_dev::{fields, lock};
use serde_json::Value;
use shape::Mix;
use tokio::runtime::{Builder, Runtime};
use world::World;

/// A seed's clients and relays all run on one thread, and a debug build's futures are large.
const STACK_BYTES: usize = 64 * 1024 * 1024;
/// In real time, a run that takes longer than this for each step has hung.
const HUNG_PER_STEP: Duration = Duration::from_secs(5);
/// Setting up and checking count as this many steps.
const EXTRA_STEPS: u32 = 60;
const HISTORY_LINES: usize = 400;
/// Of each kind. One fault can cost a whole burst.
const FINDING_LINES: usize = 12;
/// `--messages` gives up after this many runs without a message.
const EMPTY_RUNS: u64 = 100;

#[derive(Args)]
pub(crate) struct Simulate {
    /// Fixes the actions, the faults and the clients' random bytes
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The actions in each run
    #[arg(long, value_name = "N", default_value_t = 100)]
    steps: u32,
    /// Run this many seeds, from --seed on, and end with a line of totals
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u64).range(1..))]
    seeds: Option<u64>,
    /// Run seeds, from --seed on, until this many messages have had tick 1, and end with totals
    #[arg(long, value_name = "N", conflicts_with = "seeds", value_parser = value_parser!(u64).range(1..))]
    messages: Option<u64>,
    /// Leave out long bursts, large groups and accounts with many devices
    #[arg(long)]
    small: bool,
    /// As --small, with far more endings, blocks and restores, and more people in Lockdown or invite-only
    #[arg(long, conflicts_with = "small")]
    eventful: bool,
    /// Run this many seeds at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(1..))]
    jobs: u8,
    /// Measure instead how many sends get through in time while 5% of AWS calls fail
    #[arg(long, conflicts_with_all = ["steps", "seeds", "messages", "small", "eventful", "jobs"])]
    availability: bool,
    /// The sends that --availability makes, at 50 a second [default: 6000]
    #[arg(long, value_name = "N", requires = "availability", value_parser = value_parser!(u32).range(1..=1_000_000))]
    sends: Option<u32>,
    /// Print one line of JSON for each result
    #[arg(long)]
    json: bool,
    /// Print the clients' and relays' logs on stderr, and the history of a run that passes
    #[arg(long)]
    pub(crate) verbose: bool,
}

impl Simulate {
    pub(crate) fn run(&self, runtime: &Runtime) -> Result<()> {
        if self.availability {
            let sends = self.sends.unwrap_or(6000);
            let (report, met) = runtime.block_on(Box::pin(availability::run(self.seed, sends)))?;
            self.print(&report)?;
            ensure!(met, "under 99.95% were accepted in time, or under 99.9% delivered");
            return Ok(());
        }
        let (started, total) = (Mutex::new(0), Mutex::new(Counts::default()));
        let work = || -> Result<()> {
            while let Some(seed) = self.next_seed(&started, &total) {
                let counts = self.survive_seed(seed)?;
                self.print(&counts.line("seed", seed))?;
                lock(&total).add(&counts);
            }
            Ok(())
        };
        thread::scope(|scope| -> Result<()> {
            let start =
                |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
            for job in (0..self.jobs).map(start).collect::<io::Result<Vec<_>>>()? {
                job.join().map_err(|_| anyhow!("a run panicked"))??;
            }
            Ok(())
        })?;
        let total = lock(&total);
        if self.seeds.is_some() || self.messages.is_some() {
            self.print(&total.line("seeds", total.runs))?;
        }
        ensure!(total.violations == 0, "the simulation found violations: {}", total.violations);
        ensure!(total.messages >= self.messages.unwrap_or(0), "the runs carry no messages");
        Ok(())
    }

    fn next_seed(&self, started: &Mutex<u64>, total: &Mutex<Counts>) -> Option<u64> {
        let (mut started, total) = (lock(started), lock(total));
        let is_wanted = match self.messages {
            Some(messages) => total.messages < messages && total.empty_runs < EMPTY_RUNS,
            None => *started < self.seeds.unwrap_or(1),
        };
        let seed = self.seed.wrapping_add(*started);
        *started += u64::from(is_wanted);
        is_wanted.then_some(seed)
    }

    /// However a seed fails, the others go on.
    fn survive_seed(&self, seed: u64) -> io::Result<Counts> {
        let run = || -> Result<Counts> {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(Box::pin(self.run_seed(seed)))
        };
        match catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
            Ok(counts) => Ok(counts),
            Err(error) => {
                writeln!(io::stderr(), "{}\nseed {seed}: {error:#}", self.command(seed))?;
                Ok(Counts::broken())
            }
        }
    }

    async fn run_seed(&self, seed: u64) -> Result<Counts> {
        let mut world = World::start(seed, self.mix().0).await?;
        let patience = HUNG_PER_STEP * self.steps.saturating_add(EXTRA_STEPS);
        let ended = tokio::time::timeout(patience, Box::pin(world.run(self.steps.into()))).await;
        if let Err(error) = ended.unwrap_or_else(|_| Err(anyhow!("it hung"))) {
            world.model.violations.insert(format!("step {} did not end: {error:#}", world.step));
        }
        world.log_faults();
        if self.verbose || !world.model.violations.is_empty() {
            self.print_story(seed, &world)?;
        }
        Ok(Counts::of(&world))
    }

    /// The command that repeats a run, its history, its devices and its findings.
    fn print_story(&self, seed: u64, world: &World) -> io::Result<()> {
        let mut stderr = io::stderr().lock();
        writeln!(stderr, "{}", self.command(seed))?;
        let recent = &world.history[world.history.len().saturating_sub(HISTORY_LINES)..];
        for line in recent.iter().chain(&world.model.biographies()) {
            writeln!(stderr, "{line}")?;
        }
        // Findings are sorted, and begin with their kind and device.
        let findings: Vec<&String> = world.model.violations.iter().collect();
        for alike in findings.chunk_by(|a, b| a.split(',').next() == b.split(',').next()) {
            for line in alike.iter().take(FINDING_LINES) {
                writeln!(stderr, "seed {seed}: {line}")?;
            }
            if alike.len() > FINDING_LINES {
                writeln!(stderr, "seed {seed}: and {} more like it", alike.len() - FINDING_LINES)?;
            }
        }
        Ok(())
    }

    fn command(&self, seed: u64) -> String {
        format!("restante-lab simulate --seed {seed} --steps {}{}", self.steps, self.mix().1)
    }

    /// With the option that selects it.
    fn mix(&self) -> (Mix, &'static str) {
        match (self.small, self.eventful) {
            (_, true) => (Mix::Eventful, " --eventful"),
            (true, _) => (Mix::Small, " --small"),
            _ => (Mix::Usual, ""),
        }
    }

    fn print(&self, result: &Value) -> io::Result<()> {
        if self.json {
            return writeln!(io::stdout(), "{result}");
        }
        let parts: Vec<_> = fields(result).map(|(name, value)| format!("{name} {value}")).collect();
        writeln!(io::stdout(), "{}", parts.join(", "))
    }
}
