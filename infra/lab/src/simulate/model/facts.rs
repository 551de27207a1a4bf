//! What the model is told that people did.

use std::collections::BTreeSet;

use restante::{MessageId, State, Time};
use restante_protocol::limits;

use super::{Backup, Block, Letter, Model, Place, Reader, Seat, Shown};

impl Model {
    /// Returns the new device.
    pub(crate) fn link(&mut self, person: usize) -> usize {
        let (linked, linked_in_step, timeline) = (self.moment(), self.step, self.timelines.len());
        self.timelines.push(Vec::new());
        self.devices.push(Reader { person, linked, linked_in_step, timeline, ..Reader::default() });
        self.devices.len() - 1
    }

    /// The person's other devices are lost, and this one is owed what none of them had shown.
    pub(crate) fn recover(&mut self, device: usize, now: Time) {
        let person = self.owner(device);
        for lost in self.devices_of(person).into_iter().filter(|other| *other != device) {
            self.retire(lost, now);
        }
        let unseen = |number: &usize| !self.letters[*number].held_by.contains(&person);
        let inherited = (0..self.letters.len()).filter(unseen).collect();
        self.devices[device].inherited = inherited;
    }

    pub(crate) fn retire(&mut self, device: usize, now: Time) {
        self.devices[device].retired = true;
        self.devices[device].stopped = Some((self.moment(), now));
    }

    pub(crate) fn back_up(&mut self, device: usize) {
        let taken = self.moment();
        let reader = &mut self.devices[device];
        let mut blocks = reader.old_blocks.clone().unwrap_or_default();
        blocks.extend(self.block.filter(|block| block.by == reader.person).map(|block| block.whom));
        let (store, timeline) = (reader.store.clone(), self.timelines[reader.timeline].clone());
        reader.backup = Some(Backup { store, timeline, blocks, taken, step: self.step });
    }

    /// The device shows what its backup did. It stays owed everything since it was linked.
    pub(crate) fn roll_back(&mut self, device: usize) {
        let reader = &mut self.devices[device];
        let Some(backup) = reader.backup.clone() else { return };
        for (number, shown) in &backup.store.shows {
            self.letters[*number].requeued |= shown.state == Some(State::Queued);
        }
        reader.once_shown.extend(reader.store.shows.keys());
        reader.store = backup.store;
        reader.timeline = self.timelines.len();
        self.timelines.push(backup.timeline);
        reader.old_blocks = Some(backup.blocks);
        reader.blocking_since = reader.blocking_since.filter(|since| *since < backup.taken);
        reader.restores.push((self.step, backup.step));
    }

    /// A sync has succeeded, so a restored store now knows the account's decisions.
    pub(crate) fn synced(&mut self, device: usize) {
        let now = self.moment();
        let reader = &mut self.devices[device];
        let Some(old_blocks) = reader.old_blocks.take() else { return };
        reader.discarded_until.extend(old_blocks.into_iter().map(|whom| (whom, now)));
        if self.block.is_some_and(|block| block.by == reader.person) {
            reader.blocking_since.get_or_insert(now);
        }
    }

    pub(crate) fn join(&mut self, group: usize, person: usize) {
        let from = self.moment();
        self.seats.entry((group, person)).or_default().push(Seat { from, until: None });
    }

    pub(crate) fn leave(&mut self, group: usize, person: usize) {
        let now = self.moment();
        for seat in self.seats.entry((group, person)).or_default() {
            seat.until.get_or_insert(now);
        }
        self.set_admin(group, person, false);
    }

    pub(crate) fn begin_block(&mut self, device: usize, whom: usize) {
        self.block = Some(Block { by: self.owner(device), whom });
        self.devices[device].blocking_since = Some(self.moment());
    }

    /// Whatever was on its way between the two has been thrown away.
    pub(crate) fn end_block(&mut self) {
        let Some(Block { by, whom }) = self.block.take() else { return };
        for letter in &mut self.letters {
            letter.blocked |= letter.place_for(by) == Some(Place::Person(whom));
        }
        for reader in &mut self.devices {
            reader.blocking_since = None;
        }
    }

    pub(crate) fn expire(&mut self, now: Time) {
        for letter in &mut self.letters {
            letter.expired |= now.since(letter.time) >= limits::RETENTION;
        }
        for amendment in &mut self.amendments {
            amendment.expired |= now.since(amendment.time) >= limits::RETENTION;
        }
    }

    /// The letter is in the device's outbox.
    pub(crate) fn write(
        &mut self,
        device: usize,
        place: Place,
        id: MessageId,
        text: String,
        time: Time,
    ) {
        let (written, number) = (self.moment(), self.letters.len());
        let connected = self.connected == Some(device);
        let for_old_keys = matches!(place, Place::Person(to)
            if self.is_deleted(to) || (connected && self.has_yet_to_trust(device, to)));
        let reader = &mut self.devices[device];
        self.numbers.insert(id, number);
        self.letters.push(Letter {
            id,
            text,
            author: reader.person,
            device,
            place,
            written,
            step: self.step,
            time,
            follows: (reader.timeline, self.timelines[reader.timeline].len()),
            accepted: None,
            confirmed: false,
            connected,
            timed: false,
            for_old_keys,
            resent: false,
            from_old_keys: false,
            requeued: false,
            expired: false,
            blocked: false,
            held_by: BTreeSet::from([reader.person]),
            read_by: BTreeSet::new(),
            deleted_by: BTreeSet::new(),
        });
        reader.store.shows.insert(number, Shown::default());
        self.advance(device, number, Some(State::Queued), None);
    }

    pub(crate) fn read(&mut self, person: usize, id: MessageId) {
        if let Some(number) = self.numbers.get(&id) {
            self.letters[*number].read_by.insert(person);
        }
    }

    pub(crate) fn delete(&mut self, device: usize, number: usize) {
        let person = self.owner(device);
        self.letters[number].deleted_by.insert(person);
        let store = &mut self.devices[device].store;
        store.shows.remove(&number);
        store.deleted.insert(number);
    }
}
