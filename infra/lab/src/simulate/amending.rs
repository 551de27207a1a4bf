//! Reacting to letters, editing them and retracting them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use restante::{MessageChange, State};

use super::{model::Place, world::World};

/// One step in so many ends with some changes.
const AMEND_EVERY: usize = 4;
/// They go to the newest letters, which other devices are the likeliest to lack.
const RECENT: usize = 5;
const EMOJI: [&str; 2] = ["👍", "🎉"];

impl World {
    pub(super) async fn amend_sometimes(&mut self) -> Result<()> {
        if self.dice.below("amend", AMEND_EVERY) != 0 {
            return Ok(());
        }
        let device = self.any_device()?;
        for _ in 0..=self.dice.below("amendments", 4) {
            let targets = self.model.amendable(device, RECENT);
            let Some((number, place)) = self.dice.pick("target", &targets) else { break };
            self.amend(device, number, place)?;
        }
        self.try_sync(device).await
    }

    fn amend(&mut self, device: usize, number: usize, place: Place) -> Result<()> {
        let (person, name) = (self.model.owner(device), self.model.device_name(device));
        let (is_own, emoji) = (self.model.author_of(number) == person, self.dice.below("emoji", 2));
        let (change, counted) = match self.dice.below("change", 8) {
            0..=2 if is_own => {
                let text = format!("m{number}, edit {}", self.model.amendment_count());
                (MessageChange::Edit(text), "edits")
            }
            // Only an admin may retract another's, and a device is left to know whether it is one.
            3 if is_own || matches!(place, Place::Group(_)) => {
                (MessageChange::Retract, "retractions")
            }
            4 => (MessageChange::Unreact(EMOJI[emoji].into()), "reactions"),
            _ => (MessageChange::React(EMOJI[emoji].into()), "reactions"),
        };
        match self.devices[device].client.queue_change(self.model.id_of(number), &change) {
            Ok(status) => {
                self.log(format!("{name} makes {change:?} of m{number}, as {}", status.id));
                self.count(counted);
                self.model.amend(device, number, status.id, change, self.relays.now());
            }
            // A sibling's deletion raises no event.
            Err(error) if matches!(error.code(), "retracted" | "unknown_message") => {}
            Err(error) if error.code() == "forbidden" && !is_own => {}
            Err(error) if self.may_refuse(device, place, &error) => {}
            Err(error) => return Err(error).context(format!("{name} cannot change m{number}")),
        }
        Ok(())
    }

    /// By amendment, its state on the device that made it, if that is active and still has it.
    fn amendment_states(&self) -> BTreeMap<usize, State> {
        let made =
            self.model.amendment_makers().filter(|(_, device, _)| self.model.is_active(*device));
        made.filter_map(|(at, device, id)| {
            Some((at, self.devices[device].client.status(id).ok()?.state))
        })
        .collect()
    }

    fn queued_amendments(&self) -> impl Iterator<Item = usize> {
        self.amendment_states()
            .into_iter()
            .filter(|(_, state)| *state == State::Queued)
            .map(|(at, _)| at)
    }

    pub(super) fn stuck_amendments(&self) -> Vec<String> {
        self.queued_amendments().map(|at| self.model.stuck_amendment(at)).collect()
    }

    /// The people for whom a change waits in a device's outbox.
    pub(super) fn amending_with(&self, device: usize) -> BTreeSet<usize> {
        self.queued_amendments()
            .filter_map(|at| self.model.amendment_recipient(at, device))
            .collect()
    }

    /// Describes each change that a device is owed and does not show.
    pub(super) fn missing_amendments(&self) -> Result<Vec<String>> {
        let (states, mut found) = (self.amendment_states(), Vec::new());
        let mut backed_up = BTreeSet::new();
        for device in self.model.active() {
            backed_up.extend(
                self.devices[device].client.has_backup()?.then_some(self.model.owner(device)),
            );
        }
        for number in self.model.amended() {
            let show = |it: usize| {
                Some((it, self.devices[it].client.message(self.model.id_of(number)).ok()?))
            };
            let shown: Vec<_> = self.model.active().into_iter().filter_map(show).collect();
            found.extend(self.model.missing_amendments(number, &shown, &states));
            found.extend(self.model.unshared_amendments(number, &shown, &backed_up));
        }
        Ok(found)
    }
}
