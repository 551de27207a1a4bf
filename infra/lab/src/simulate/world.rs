//! One seed's run: its relays, people and devices, and the ways in which a device is made to act.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use restante::{Client, Error, ErrorKind, Event, MessageId, Query, Time};
use restante_dev::{
    TestClock,
    random_faults::{Dice, Spec},
};

use super::{
    device::{Device, PAST_ANY_BACKOFF, Setup, sync},
    injector::Injector,
    model::Model,
    outages::Full,
    relays::{DOMAINS, Item, Relays},
    shape::{Mix, NAMES, Shape},
};

pub(super) const GROUPS: usize = DOMAINS.len();
/// The seed picks a moment in 2027, since budgets, tokens and keys turn over at fixed times.
const EARLIEST_START_SECS: u64 = 1_798_761_600;
const YEAR_SECS: usize = 365 * 24 * 60 * 60;
/// Before each try without faults, after the one with them.
const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_secs(61), Duration::from_secs(61), PAST_ANY_BACKOFF];
/// The tables of a store that a full disk can strike.
const TABLES: [&str; 6] = ["messages", "records", "packets", "events", "jobs", "deferred"];

pub(super) struct World {
    pub(super) shape: Shape,
    pub(super) devices: Vec<Device>,
    pub(super) phrases: Vec<String>,
    pub(super) model: Model,
    pub(super) dice: Dice,
    pub(super) injector: Arc<Injector>,
    /// An old copy of each relay's durable table.
    pub(super) copies: Vec<Vec<Item>>,
    /// The files that nobody has downloaded yet, with their letters.
    pub(super) files: Vec<(usize, MessageId, PathBuf)>,
    /// For each group, the sequence up to which all obligations have ended.
    pub(super) ended: [u64; GROUPS],
    /// By device.
    pub(super) full: BTreeMap<usize, Full>,
    /// How often a device in Lockdown had to allow the identified route.
    pub(super) consents: u64,
    /// How often each ending, and what goes with it, has happened.
    pub(super) actions: BTreeMap<&'static str, u64>,
    pub(super) history: Vec<String>,
    pub(super) faults: u64,
    pub(super) step: u64,
    pub(super) relays: Relays,
}

pub(super) fn relay_of(person: usize) -> usize {
    person % DOMAINS.len()
}

impl World {
    pub(super) async fn start(seed: u64, mix: Mix) -> Result<Self> {
        let mut dice = Dice::new(seed);
        let start = Time::from_secs(EARLIEST_START_SECS + dice.below("start", YEAR_SECS) as u64);
        let relays = Relays::start(TestClock::frozen_at(start), seed).await?;
        let injector = Injector::new(Spec::mixed(&mut dice), seed);
        for stack in &relays.stacks {
            injector.attach(stack);
        }
        Ok(Self {
            shape: Shape::draw(&mut dice, mix),
            devices: Vec::new(),
            phrases: Vec::new(),
            model: Model::default(),
            dice,
            injector,
            copies: vec![Vec::new(); DOMAINS.len()],
            files: Vec::new(),
            ended: [0; GROUPS],
            full: BTreeMap::new(),
            consents: 0,
            actions: BTreeMap::new(),
            history: Vec::new(),
            faults: 0,
            step: 0,
            relays,
        })
    }

    /// It stops after the first step that shows a violation.
    pub(super) async fn run(&mut self, steps: u64) -> Result<()> {
        Box::pin(self.populate()).await?;
        for step in 1..=steps + 1 {
            (self.step, self.model.step) = (step, step);
            self.dice.turn_to(step);
            self.injector.turn_to(step);
            if step <= steps {
                let pause = self.dice.below("pause", 8) as u64;
                self.relays.pass(Duration::from_secs(pause)).await;
                self.make_room_where_due().await?;
                Box::pin(self.act()).await?;
                Box::pin(self.amend_sometimes()).await?;
            } else {
                Box::pin(self.conclude()).await?;
            }
            // A witness may hold a message that raised no event.
            if self.model.doubts_a_tick() {
                self.observe_everyone()?;
            }
            self.model.check_ticks();
            self.log_faults();
            if !self.model.violations.is_empty() {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn log(&mut self, line: impl AsRef<str>) {
        self.history.push(format!("{:>4} {}", self.step, line.as_ref()));
    }

    pub(super) fn count(&mut self, action: &'static str) {
        *self.actions.entry(action).or_default() += 1;
    }

    /// The named people who are neither suspended nor deleted.
    pub(super) fn open_people(&self) -> Vec<usize> {
        (0..NAMES.len()).filter(|person| self.model.is_open(*person)).collect()
    }

    pub(super) fn log_faults(&mut self) {
        let struck = self.injector.take_struck();
        self.faults += struck.values().sum::<u64>();
        if let Some(line) = self.history.last_mut() {
            line.extend(struck.iter().map(|(name, count)| format!(" [{count} {name}]")));
        }
    }

    pub(super) fn url(&self, person: usize) -> String {
        self.relays.stacks[relay_of(person)].http().to_owned()
    }

    pub(super) fn first_device(&self, person: usize) -> usize {
        self.model.devices_of(person)[0]
    }

    /// The first device, once it knows the account's decisions, so that it can make another.
    pub(super) async fn decider(&mut self, person: usize) -> Result<usize> {
        let device = self.first_device(person);
        if self.model.is_stale(device) {
            self.catch_up(&[device]).await?;
        }
        Ok(device)
    }

    /// For the next device.
    pub(super) fn setup(&self) -> Setup {
        Setup::new(&self.relays, &format!("device-{}", self.devices.len()))
    }

    pub(super) fn add_device(&mut self, person: usize, client: Client, setup: Setup) -> usize {
        self.devices.push(Device { client, setup, backup: None });
        self.model.link(person)
    }

    /// Gives a new device its owner's settings.
    pub(super) async fn finish_setup(&mut self, device: usize) -> Result<()> {
        if self.shape.habits_of(self.model.owner(device)).lockdown {
            let lock_down = async |client: Client| -> Result<()> {
                client.configure(|settings| settings.lockdown = true).await?;
                Ok(())
            };
            self.insist(device, lock_down).await?;
        }
        // What it is owed begins at a time, so no letter may share that time.
        self.relays.pass(Duration::from_secs(1)).await;
        Ok(())
    }

    /// Tells the model of a device's new events.
    pub(super) fn observe(&mut self, device: usize) -> Result<()> {
        let (mut stream, mut events) = (self.devices[device].client.events(), Vec::new());
        let mut reports = BTreeMap::new();
        while let Some(event) = stream.try_next()? {
            if let Event::Unreadable { reason, from, .. } = &event {
                let sender = from.as_ref().map_or("nobody", restante::Address::as_str);
                *reports.entry(format!("{reason}, from {sender}")).or_insert(0_u32) += 1;
            }
            events.push(event);
        }
        for (report, count) in reports {
            self.log(format!("{} reports {count} {report}", self.model.device_name(device)));
        }
        self.model.observe_events(device, &events);
        Ok(())
    }

    /// Tells it of the whole history too, which is costly.
    pub(super) fn observe_all(&mut self, device: usize) -> Result<()> {
        self.observe(device)?;
        let history = self.devices[device].client.history(&Query::default())?;
        self.model.observe_history(device, &history);
        Ok(())
    }

    pub(super) fn observe_everyone(&mut self) -> Result<()> {
        self.model.active().into_iter().try_for_each(|device| self.observe_all(device))
    }

    /// One sync, which may fail.
    pub(super) async fn try_sync(&mut self, device: usize) -> Result<()> {
        if self.attempt(device, sync).await?.is_ok() {
            self.model.synced(device);
        }
        Ok(())
    }

    /// Has a device try something once. While faults are active it may be killed, or find its
    /// disk full. The inner result is the device's; the outer one fails if its store is broken.
    pub(super) async fn attempt<T>(
        &mut self,
        device: usize,
        work: impl AsyncFn(Client) -> Result<T>,
    ) -> Result<Result<T>> {
        let (mut full_disk, mut fuse) = (None, None);
        match self.injector.is_active().then(|| self.dice.below("mishap", 20)) {
            Some(0) => {
                let table = TABLES[self.dice.below("table", TABLES.len())];
                full_disk = Some(self.devices[device].fill_disk(table)?);
            }
            Some(1 | 2) => fuse = Some(self.dice.below("fuse", 6)),
            _ => {}
        }
        let working = Box::pin(work(self.devices[device].client.clone()));
        let outcome = self.injector.unless_killed(fuse, working).await;
        let error = outcome.as_ref().and_then(|outcome| outcome.as_ref().err());
        let kind = error.and_then(|error| error.downcast_ref::<Error>()).map(Error::kind);
        if full_disk.is_some() && kind == Some(ErrorKind::Storage) {
            self.injector.note("disk-full");
        }
        drop(full_disk);
        if outcome.is_none() {
            self.devices[device].reopen()?;
        }
        self.relays.settle().await;
        self.observe(device)?;
        Ok(outcome.unwrap_or_else(|| Err(anyhow::anyhow!("the client was killed"))))
    }

    /// Tries until it works, as a person would, so that the model knows how it ended. Only the
    /// first try meets faults, of which a full inbox is one.
    pub(super) async fn insist<T>(
        &mut self,
        device: usize,
        work: impl AsyncFn(Client) -> Result<T>,
    ) -> Result<T> {
        let mut outcome = self.attempt(device, &work).await?;
        let active = self.injector.set_active(false);
        for pause in RETRY_PAUSES {
            if outcome.is_ok() {
                break;
            }
            Box::pin(self.make_room_for_all()).await?;
            self.relays.pass(pause).await;
            outcome = self.attempt(device, &work).await?;
        }
        self.injector.set_active(active);
        outcome.with_context(|| format!("{} fails without faults", self.model.device_name(device)))
    }

    /// Has each of these devices catch up, without faults.
    pub(super) async fn catch_up(&mut self, devices: &[usize]) -> Result<()> {
        let active = self.injector.set_active(false);
        for device in devices {
            self.insist(*device, sync).await?;
            self.model.synced(*device);
        }
        self.injector.set_active(active);
        Ok(())
    }
}
