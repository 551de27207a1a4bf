//! History follows the person: through the backup, or else from the device that approves a new one.

use std::collections::BTreeSet;

use restante::State;

use super::Model;

impl Model {
    pub(crate) fn time_last_letter(&mut self) {
        self.letters.last_mut().into_iter().for_each(|letter| letter.timed = true);
    }

    /// `device` has just been approved by `first`, which showed `letters` before that.
    pub(crate) fn hand_over(&mut self, first: usize, device: usize, letters: BTreeSet<usize>) {
        self.devices[device].handover = Some((first, letters));
    }

    /// The letters that a device shows, and that a backup or a handover has to carry.
    pub(crate) fn lasting(&self, device: usize) -> BTreeSet<usize> {
        let Self { letters, devices, .. } = self;
        let shows = devices[device].store.shows.iter().filter(|(number, shown)| {
            !letters[**number].timed && !matches!(shown.state, Some(State::Queued | State::Failed))
        });
        shows.map(|(number, _)| *number).collect()
    }

    /// A finding for each letter that a device lacks, and its account's history holds.
    pub(crate) fn missing_history(&self, person: usize, has_backup: bool) -> Vec<String> {
        let devices = self.devices_of(person);
        let shared = devices.iter().filter(|_| has_backup).flat_map(|device| self.lasting(*device));
        let shared: BTreeSet<_> = shared.collect();
        let mut found = Vec::new();
        for device in devices {
            let is_missing = |number: &&usize| {
                let letter = &self.letters[**number];
                !self.shows(device, **number)
                    && !letter.blocked
                    && !letter.deleted_by.contains(&person)
            };
            let handed = self.handed_to(device);
            let missing = shared.union(&handed).filter(is_missing);
            found.extend(missing.map(|number| self.finding("history differs", device, *number)));
        }
        found
    }

    /// A handover can end with its giver, be undone by a restore, or expire on the relay.
    fn handed_to(&self, device: usize) -> BTreeSet<usize> {
        let Some((first, letters)) = &self.devices[device].handover else { return BTreeSet::new() };
        let is_whole = self.is_active(*first)
            && [*first, device].iter().all(|it| self.devices[*it].restores.is_empty());
        letters.iter().copied().filter(|it| is_whole && !self.letters[*it].expired).collect()
    }

    /// A device that has a letter only as history has no key to give for it, and sends no copy.
    pub(super) fn has_as_history(&self, device: usize, number: usize) -> bool {
        let reader = &self.devices[device];
        self.letters[number].written < reader.linked
            && reader.store.shows.get(&number).is_some_and(|shown| !shown.announced)
    }
}
