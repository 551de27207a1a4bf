//! Putting a violation into words.

use restante::MessageId;

use super::{Model, Place};

impl Model {
    pub(crate) fn violate(&mut self, what: &str, device: usize, number: usize) {
        self.violations.insert(self.finding(what, device, number));
    }

    pub(super) fn violate_by_inventing(&mut self, device: usize, id: MessageId) {
        self.violations.insert(format!("invented: {} shows {id}", self.device_name(device)));
    }

    pub(super) fn finding(&self, what: &str, device: usize, number: usize) -> String {
        format!("{what}: on {}, {}", self.device_name(device), self.describe(number))
    }

    pub(super) fn describe(&self, number: usize) -> String {
        let letter = &self.letters[number];
        let (from, to) = (self.device_name(letter.device), self.place_name(letter.place));
        format!("m{number} ({}) from {from} to {to} in step {}", letter.id, letter.step)
    }

    /// The active devices that show a letter, each with its tick, and those that have deleted it.
    pub(super) fn holders(&self, number: usize) -> String {
        let (mut held, mut deleted) = (Vec::new(), Vec::new());
        for device in self.active() {
            if let Some(shown) = self.devices[device].store.shows.get(&number) {
                let tick = shown.state.map_or("", restante::State::glyph);
                held.push(format!("{}{tick}", self.device_name(device)));
            } else if self.has_deleted(device, number) {
                deleted.push(self.device_name(device));
            }
        }
        format!("held by [{}], deleted by [{}]", held.join(", "), deleted.join(", "))
    }

    /// A line for each device: when it was linked and restored, and what it shows.
    pub(crate) fn biographies(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (device, reader) in self.devices.iter().enumerate() {
            let name = self.device_name(device);
            let mut parts = vec![format!("{name} was set up in step {}", reader.linked_in_step)];
            for (step, copy) in &reader.restores {
                parts.push(format!("restored in step {step} to step {copy}"));
            }
            let gaps: u64 = self.gaps(device).values().sum();
            parts.push(format!("shows {} messages and {gaps} missing", reader.store.shows.len()));
            parts.extend(reader.retired.then(|| "is retired".to_owned()));
            lines.push(parts.join(", "));
        }
        lines
    }

    pub(crate) fn device_name(&self, device: usize) -> String {
        format!("{}/{device}", self.person_name(self.owner(device)))
    }

    pub(crate) fn person_name(&self, person: usize) -> String {
        self.people[person].name().to_owned()
    }

    pub(crate) fn place_name(&self, place: Place) -> String {
        match place {
            Place::Person(person) => self.person_name(person),
            Place::Group(group) => format!("group {group}"),
        }
    }
}
