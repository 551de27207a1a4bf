//! Devices that take no mail: full for a while, away for long, or gone for good.

use std::time::Duration;

use anyhow::Result;
use restante_protocol::{QueueId, limits};

use super::{
    model::Place,
    shape::NAMES,
    world::{World, relay_of},
};
use crate::quota;

/// The last is longer than mail is kept.
const ABSENCE_DAYS: [u64; 4] = [3, 12, 24, 40];
/// How often the others write during an absence.
const ABSENCE_ROUNDS: u32 = 4;

/// A device whose queues refuse mail.
pub(super) struct Full {
    queues: Vec<QueueId>,
    last_step: u64,
}

impl World {
    /// For some steps its inbox is full, and mostly its mailboxes too.
    pub(super) async fn fill_inbox(&mut self, device: usize) -> Result<()> {
        self.make_room(&[device]).await?;
        let client = &self.devices[device].client;
        let mut queues = vec![QueueId::inbox(client.address(), client.device())];
        if self.dice.below("inbox only", 3) > 0 {
            // Only the device knows which mailboxes are its own, and it names them when it drains.
            self.injector.watch_drains();
            self.catch_up(&[device]).await?;
            queues.extend(self.injector.take_drained());
        }
        let last_step = self.step + 2 + self.dice.below("full for", 12) as u64;
        let (name, count) = (self.model.device_name(device), queues.len());
        self.log(format!("{count} queues of {name} are full until step {last_step}"));
        self.injector.note("full-inbox");
        for queue in &queues {
            quota::hold_full(&self.relays.stacks[relay_of(self.model.owner(device))], *queue)
                .await?;
        }
        self.full.insert(device, Full { queues, last_step });
        Ok(())
    }

    pub(super) async fn make_room(&mut self, devices: &[usize]) -> Result<()> {
        for device in devices {
            let Some(full) = self.full.remove(device) else { continue };
            self.log(format!("{} has room again", self.model.device_name(*device)));
            for queue in full.queues {
                quota::release(&self.relays.stacks[relay_of(self.model.owner(*device))], queue)
                    .await?;
            }
        }
        Ok(())
    }

    pub(super) async fn make_room_for_all(&mut self) -> Result<()> {
        let full: Vec<_> = self.full.keys().copied().collect();
        self.make_room(&full).await
    }

    pub(super) async fn make_room_where_due(&mut self) -> Result<()> {
        let due = self.full.iter().filter(|(_, full)| full.last_step < self.step);
        let due: Vec<_> = due.map(|(device, _)| *device).collect();
        self.make_room(&due).await
    }

    /// A device sends, often past a full one, and is at once revoked or lost.
    pub(super) async fn send_and_vanish(&mut self, device: usize) -> Result<()> {
        let person = self.model.owner(device);
        let place = self.any_place(person)?;
        if let Place::Person(to) = place
            && self.model.is_open(to)
            && self.dice.below("past a full device", 2) == 0
            && let [_, .., last] = self.model.devices_of(to)[..]
        {
            self.fill_inbox(last).await?;
        }
        self.send_few(device, place).await?;
        if device == self.first_device(person) {
            Box::pin(self.recover(person)).await
        } else {
            Box::pin(self.revoke(device)).await
        }
    }

    /// Up to three devices are offline for days or weeks, while the others go on writing.
    pub(super) async fn go_away(&mut self, device: usize) -> Result<()> {
        // Otherwise expiry would excuse whatever has been lost so far.
        Box::pin(self.audit()).await?;
        if !self.model.violations.is_empty() {
            return Ok(());
        }
        let mut away = vec![device];
        for _ in 0..self.dice.below("more away", 3) {
            away.push(self.any_device()?);
        }
        let days = ABSENCE_DAYS[self.dice.below("days", ABSENCE_DAYS.len())];
        let names: Vec<_> = away.iter().map(|it| self.model.device_name(*it)).collect();
        self.log(format!("{} go offline for {days} days", names.join(", ")));
        let mut present = self.model.active();
        present.retain(|other| !away.contains(other));
        let mut writers = present.clone();
        writers.retain(|other| self.model.owner(*other) < NAMES.len());
        let pause: Duration = limits::days(days) / ABSENCE_ROUNDS;
        for _ in 0..ABSENCE_ROUNDS {
            self.catch_up(&present).await?;
            let absent = self.model.owner(away[self.dice.below("absent", away.len())]);
            for is_aimed in [true, false] {
                let Some(from) = self.dice.pick("writer", &writers) else { continue };
                let author = self.model.owner(from);
                let place = if is_aimed && author != absent {
                    Place::Person(absent)
                } else {
                    self.any_place(author)?
                };
                self.send(from, place).await?;
            }
            self.log_faults();
            self.log(format!("{} hours pass", pause.as_secs() / 3600));
            self.relays.pass(pause).await;
        }
        // Point-in-time recovery does not reach back this far.
        self.copy_relays().await
    }
}
