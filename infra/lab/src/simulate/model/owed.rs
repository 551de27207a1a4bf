//! Which device is owed which letter, and when a copy may be missing.

use std::collections::{BTreeMap, BTreeSet};

use restante::State;

use super::{Model, Place};

/// Why a device does not have a letter that it is owed, and need not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    /// A device that could have given it has deleted it, and no other has it. It takes a gap.
    GapDeleted,
    /// No member of its group has it any more, or only the contact to whom the reader wrote it. It takes a gap.
    GapNoHolder,
    Expired,
    /// It is direct, and no device of either person knows of it.
    NoTrace,
    Blocked,
    /// It is direct, and a reset, suspension or deletion has cut off its way.
    Ended,
}

impl Cause {
    pub(crate) const ALL: [Self; 6] = [
        Self::GapDeleted,
        Self::GapNoHolder,
        Self::Expired,
        Self::NoTrace,
        Self::Blocked,
        Self::Ended,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::GapDeleted => "gap_deleted",
            Self::GapNoHolder => "gap_no_holder",
            Self::Expired => "expired",
            Self::NoTrace => "no_trace",
            Self::Blocked => "blocked",
            Self::Ended => "ended",
        }
    }
}

/// What a device has yet to show. Once faults stop, it must.
enum Debt {
    Copy(usize),
    /// The chat, the count that its gaps have, and the letters that they must stand for.
    Gap(Place, u64, Vec<usize>),
}

impl Model {
    /// The devices that have yet to show a letter or a gap.
    pub(crate) fn waiting(&self) -> Vec<usize> {
        self.active().into_iter().filter(|device| !self.debts(*device).is_empty()).collect()
    }

    /// Ends an audit: each debt is a violation, and each copy that may be missing is counted.
    pub(crate) fn check_copies(&mut self) {
        for device in self.active() {
            for debt in self.debts(device) {
                let (what, number) = match debt {
                    Debt::Copy(number) => ("lost".to_owned(), number),
                    Debt::Gap(place, shown, letters) => {
                        let (chat, wanted) = (self.place_name(place), letters.len());
                        (format!("no gap ({shown} of {wanted} with {chat})"), letters[0])
                    }
                };
                let finding = self.finding(&what, device, number);
                self.violations.insert(format!("{finding}; {}", self.holders(number)));
            }
            for (number, cause) in self.lacking(device) {
                // It keeps its first cause, since everything expires in the end.
                if let Some(cause) = cause {
                    self.missing.entry((device, number)).or_insert(cause);
                }
            }
        }
    }

    /// How many copies audits have found missing for this cause, and have not come since.
    pub(crate) fn count_missing(&self, cause: Cause) -> u64 {
        self.missing.values().filter(|it| **it == cause).count() as u64
    }

    /// What the gaps of all active devices count.
    pub(crate) fn count_gaps(&self) -> u64 {
        self.active().into_iter().flat_map(|device| self.gaps(device).into_values()).sum()
    }

    fn debts(&self, device: usize) -> Vec<Debt> {
        let mut debts = Vec::new();
        let mut wanted: BTreeMap<Place, Vec<usize>> = BTreeMap::new();
        for (number, cause) in self.lacking(device) {
            match (cause, self.letters[number].place_for(self.owner(device))) {
                (None, _) => debts.push(Debt::Copy(number)),
                (Some(Cause::GapDeleted | Cause::GapNoHolder), Some(place)) => {
                    wanted.entry(place).or_default().push(number);
                }
                _ => {}
            }
        }
        let gaps = self.gaps(device);
        for (place, letters) in wanted {
            let shown = gaps.get(&Some(place)).copied().unwrap_or(0);
            if shown < letters.len() as u64 {
                debts.push(Debt::Gap(place, shown, letters));
            }
        }
        debts
    }

    /// The letters that a device is owed and lacks. One that has no cause is within its reach.
    fn lacking(&self, device: usize) -> Vec<(usize, Option<Cause>)> {
        (0..self.letters.len())
            .filter(|number| self.lacks(device, *number) && self.is_owed(device, *number))
            .map(|number| (number, self.cause(device, number)))
            .collect()
    }

    fn is_owed(&self, device: usize, number: usize) -> bool {
        let (letter, reader) = (&self.letters[number], &self.devices[device]);
        if letter.deleted_by.contains(&reader.person) {
            return false;
        }
        if letter.for_old_keys && letter.place == Place::Person(reader.person) {
            return self.is_due_to_new_keys(device, number);
        }
        letter.accepted.is_some()
            && self.is_party(letter, reader.person)
            && (letter.written > reader.linked || reader.inherited.contains(&number))
    }

    fn cause(&self, device: usize, number: usize) -> Option<Cause> {
        let (letter, reader) = (&self.letters[number], &self.devices[device]);
        let discarded = match letter.place_for(reader.person) {
            Some(Place::Person(other)) => reader.discarded_until.get(&other).copied(),
            _ => None,
        };
        if letter.blocked || discarded.is_some_and(|until| letter.written < until) {
            return Some(Cause::Blocked);
        }
        if letter.expired {
            return Some(Cause::Expired);
        }
        if letter.from_old_keys && matches!(letter.place, Place::Person(_)) {
            // Mail of the old keys is set aside, but a sibling still makes up for a restore.
            let is_owed = reader.once_shown.contains(&number)
                && self
                    .devices_of(reader.person)
                    .into_iter()
                    .any(|it| self.shows(it, number) && !self.has_as_history(it, number));
            return (!is_owed).then_some(Cause::Ended);
        }
        // A contact never gives an author their own letters back.
        let is_source = |other: &usize| match letter.place {
            Place::Person(_) => [reader.person, letter.author].contains(&self.owner(*other)),
            Place::Group(group) => self.is_member(group, self.owner(*other)),
        };
        let is_witness = |other| {
            (self.shows(other, number) && !self.has_as_history(other, number))
                || self.has_deleted(other, number)
        };
        let sources: BTreeSet<usize> = self
            .active()
            .into_iter()
            .filter(|it| is_source(it) && !self.has_as_history(*it, number))
            .collect();
        let copies = sources.iter().filter_map(|it| self.devices[*it].store.shows.get(&number));
        let states: Vec<Option<State>> = copies.map(|shown| shown.state).collect();
        // A restore has put it back in the outbox, where it has met the ending.
        let has_failed = matches!(letter.place, Place::Person(to) if self.has_ever_ended(to))
            && !states.is_empty()
            && states.iter().all(|state| *state == Some(State::Failed));
        if has_failed || (states.is_empty() && letter.for_old_keys) {
            Some(Cause::Ended)
        } else if !states.is_empty() {
            None
        } else if sources.iter().any(|source| self.has_deleted(*source, number)) {
            Some(Cause::GapDeleted)
        } else if matches!(letter.place, Place::Group(_))
            || self.active().into_iter().any(is_witness)
        {
            Some(Cause::GapNoHolder)
        } else {
            Some(Cause::NoTrace)
        }
    }
}

#[cfg(test)]
mod tests {
    use restante::{Address, MessageId, Time};
    use restante_protocol::{Bytes, limits};

    use super::{super::NOTICE, *};

    const ANN: usize = 0;
    const BOB: usize = 1;

    /// Ann and Bob have a device each, with their own numbers, and are in one group.
    fn model() -> Model {
        let people =
            ["ann.a.test", "bob.a.test"].map(|name| name.parse::<Address>().unwrap()).to_vec();
        let mut model = Model { people, ..Model::default() };
        for person in [ANN, BOB] {
            model.link(person);
            model.join(0, person);
        }
        model
    }

    /// Ann writes a letter, and it gets tick 1.
    fn send(model: &mut Model, place: Place) -> usize {
        let number = model.next_letter();
        let id = MessageId::from(Bytes([number as u8; 16]));
        model.write(ANN, place, id, String::new(), Time::default());
        model.advance(ANN, number, Some(State::DeliveredRecipientRelay), Some(1));
        number
    }

    fn receive(model: &mut Model, device: usize, number: usize) {
        let person = model.owner(device);
        model.letters[number].held_by.insert(person);
        model.advance(device, number, None, Some(1));
    }

    #[test]
    fn a_copy_is_owed_while_a_source_has_it_and_a_gap_once_it_is_deleted() {
        let mut model = model();
        let number = send(&mut model, Place::Person(BOB));
        assert_eq!(model.lacking(BOB), [(number, None)]);
        model.delete(ANN, number);
        assert_eq!(model.lacking(BOB), [(number, Some(Cause::GapDeleted))]);
        assert_eq!(model.waiting(), [BOB]);
        let gap = (model.chat(Place::Person(ANN)), 1);
        model.devices[BOB].store.gaps.insert(MessageId::from(Bytes([9; 16])), gap);
        assert!(model.waiting().is_empty());
        model.expire(Time::default() + limits::RETENTION);
        assert_eq!(model.lacking(BOB), [(number, Some(Cause::Expired))]);
    }

    #[test]
    fn a_restored_author_gets_a_groups_letter_back_and_a_gap_for_a_direct_one() {
        let mut model = model();
        model.back_up(ANN);
        model.back_up(BOB);
        let direct = send(&mut model, Place::Person(BOB));
        let shared = send(&mut model, Place::Group(0));
        receive(&mut model, BOB, direct);
        receive(&mut model, BOB, shared);
        model.roll_back(ANN);
        assert_eq!(model.lacking(ANN), [(direct, Some(Cause::GapNoHolder)), (shared, None)]);
        model.leave(0, BOB);
        assert_eq!(model.lacking(ANN)[1], (shared, Some(Cause::GapNoHolder)));
        model.roll_back(BOB);
        assert_eq!(model.lacking(ANN)[0], (direct, Some(Cause::NoTrace)));
    }

    #[test]
    fn a_recovered_device_is_owed_what_no_lost_one_had_shown_and_a_linked_one_nothing() {
        let mut model = model();
        let seen = send(&mut model, Place::Person(BOB));
        let unseen = send(&mut model, Place::Person(BOB));
        receive(&mut model, BOB, seen);
        let linked = model.link(BOB);
        assert!(model.lacking(linked).is_empty());
        let recovered = model.link(BOB);
        model.recover(recovered, Time::default());
        assert_eq!(model.lacking(recovered), [(unseen, None)]);
    }

    #[test]
    fn new_keys_are_owed_only_what_had_no_tick_2() {
        let mut model = model();
        let confirmed = send(&mut model, Place::Person(BOB));
        model.advance(ANN, confirmed, Some(State::DeliveredClient), None);
        let unconfirmed = send(&mut model, Place::Person(BOB));
        model.empty_account(BOB, None, Time::default());
        model.reopen_account(BOB, true);
        let new = model.link(BOB);
        assert_eq!(model.lacking(new), [(unconfirmed, None)]);
        assert!(model.has_yet_to_trust(ANN, BOB));
        model.trust(ANN, BOB);
        assert!(!model.has_yet_to_trust(ANN, BOB));
    }

    #[test]
    fn a_suspended_device_may_read_for_five_minutes_and_is_owed_the_rest() {
        let mut model = model();
        model.suspend(BOB, Time::default());
        let from_away = send(&mut model, Place::Person(BOB));
        model.connected = Some(ANN);
        let [early, late] = [(); 2].map(|()| send(&mut model, Place::Person(BOB)));
        model.letters[late].time = Time::default() + NOTICE;
        let barred = |model: &Model| {
            [from_away, early, late].map(|it| model.is_past_the_end(BOB, &model.letters[it]))
        };
        assert_eq!(barred(&model), [true, false, true]);
        model.resume(BOB);
        assert_eq!(barred(&model), [false; 3]);
        assert_eq!(model.lacking(BOB), [(from_away, None), (early, None), (late, None)]);
    }

    #[test]
    fn an_old_block_excuses_a_restored_store_only_until_it_has_synced() {
        let mut model = model();
        model.begin_block(BOB, ANN);
        model.back_up(BOB);
        model.end_block();
        model.roll_back(BOB);
        let before = send(&mut model, Place::Person(BOB));
        model.synced(BOB);
        let after = send(&mut model, Place::Person(BOB));
        assert_eq!(model.lacking(BOB), [(before, Some(Cause::Blocked)), (after, None)]);
    }
}
