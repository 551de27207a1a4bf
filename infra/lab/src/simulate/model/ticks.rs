//! Ticks only rise, and each has its witnesses.

use std::collections::BTreeSet;

use restante::State;

use super::{Model, Place};

impl Model {
    pub(super) fn claim(&mut self, number: usize, state: State) {
        if !matches!(state, State::Queued | State::Failed) {
            let now = self.moment();
            self.letters[number].accepted.get_or_insert(now);
            self.letters[number].confirmed |= state != State::DeliveredRecipientRelay;
            self.claims.push((number, state));
        }
    }

    /// Whether a tick of this step has no witness among what has been observed so far.
    pub(crate) fn doubts_a_tick(&self) -> bool {
        self.claims.iter().any(|(number, state)| !self.absent_witnesses(*number, *state).is_empty())
    }

    /// Must come after every device that took part in the step has been observed.
    pub(crate) fn check_ticks(&mut self) {
        for (number, state) in std::mem::take(&mut self.claims) {
            let absent = self.absent_witnesses(number, state);
            if !absent.is_empty() {
                let names: Vec<_> = absent.iter().map(|it| self.people[*it].name()).collect();
                let (letter, names) = (self.describe(number), names.join(", "));
                self.violations.insert(format!("false tick {state:?}: {letter}, without {names}"));
            }
        }
    }

    /// A member who has left since is no witness.
    fn absent_witnesses(&self, number: usize, state: State) -> Vec<usize> {
        let letter = &self.letters[number];
        let witnesses = match state {
            State::DeliveredClient => &letter.held_by,
            State::Read => &letter.read_by,
            _ => return Vec::new(),
        };
        let is_absent = |person: &usize| {
            *person != letter.author
                && !witnesses.contains(person)
                && self.is_party(letter, *person)
        };
        (0..self.people.len()).filter(is_absent).collect()
    }

    /// A finding for each letter that waits in an outbox.
    pub(crate) fn stuck(&self) -> Vec<String> {
        let mut found = Vec::new();
        for device in self.active() {
            let findings = |number| self.finding("stuck in the outbox", device, number);
            found.extend(self.outbox(device).into_iter().map(findings));
        }
        found
    }

    /// The people for whom a letter waits in a device's outbox.
    pub(crate) fn stuck_with(&self, device: usize) -> BTreeSet<usize> {
        let recipient = |number: usize| match self.letters[number].place {
            Place::Person(to) => Some(to),
            Place::Group(_) => None,
        };
        self.outbox(device).into_iter().filter_map(recipient).collect()
    }

    fn outbox(&self, device: usize) -> Vec<usize> {
        let shows = self.devices[device].store.shows.iter();
        let queued = shows.filter(|(_, shown)| shown.state == Some(State::Queued));
        queued.map(|(number, _)| *number).collect()
    }
}

/// Staying is allowed.
pub(super) fn may_turn(from: State, to: State) -> bool {
    from == to
        || matches!(
            (from, to),
            (State::Queued, _)
                | (State::DeliveredRecipientRelay, State::DeliveredClient | State::Read)
                | (State::DeliveredClient, State::Read)
        )
}
