//! Reactions, edits and retractions: none is made up, each reaches everyone, and all end alike.

use std::collections::{BTreeMap, BTreeSet};

use restante::{Address, Message, MessageChange, MessageId, State, Time};

use super::{Model, Moment, Place};

pub(super) struct Amendment {
    pub(super) id: MessageId,
    letter: usize,
    device: usize,
    change: MessageChange,
    written: Moment,
    step: u64,
    pub(super) time: Time,
    pub(super) expired: bool,
}

impl Model {
    pub(crate) fn amend(
        &mut self,
        device: usize,
        letter: usize,
        id: MessageId,
        change: MessageChange,
        time: Time,
    ) {
        let (written, step) = (self.moment(), self.step);
        self.amendments.push(Amendment {
            id,
            letter,
            device,
            change,
            written,
            step,
            time,
            expired: false,
        });
    }

    /// Those of a device's newest letters that have had tick 1, and are in a chat that it may write to.
    pub(crate) fn amendable(&self, device: usize, count: usize) -> Vec<(usize, Place)> {
        let (person, shows) = (self.owner(device), &self.devices[device].store.shows);
        let mut letters = Vec::new();
        for (number, _) in self.newest(device, count) {
            let Some(place) = self.letters[number].place_for(person) else { continue };
            let may_write = match place {
                Place::Person(to) => !self.has_blocked(person, to),
                Place::Group(group) => self.is_member(group, person),
            };
            letters.extend(
                (may_write && shows[&number].state != Some(State::Failed))
                    .then_some((number, place)),
            );
        }
        letters
    }

    pub(crate) fn author_of(&self, number: usize) -> usize {
        self.letters[number].author
    }

    pub(crate) fn amendment_count(&self) -> usize {
        self.amendments.len()
    }

    pub(crate) fn amended(&self) -> BTreeSet<usize> {
        self.amendments.iter().map(|it| it.letter).collect()
    }

    /// Each amendment's number, device and id.
    pub(crate) fn amendment_makers(&self) -> impl Iterator<Item = (usize, usize, MessageId)> {
        self.amendments.iter().enumerate().map(|(at, it)| (at, it.device, it.id))
    }

    pub(crate) fn stuck_amendment(&self, at: usize) -> String {
        let Amendment { device, letter, change, .. } = &self.amendments[at];
        self.finding(&format!("change stuck in the outbox ({change:?})"), *device, *letter)
    }

    /// Whom an amendment is for, if it is direct and `device` has made it.
    pub(crate) fn amendment_recipient(&self, at: usize, device: usize) -> Option<usize> {
        let amendment = Some(&self.amendments[at]).filter(|it| it.device == device)?;
        match self.letters[amendment.letter].place_for(self.owner(device))? {
            Place::Person(to) => Some(to),
            Place::Group(_) => None,
        }
    }

    pub(crate) fn may_be_retracted(&self, number: usize) -> bool {
        self.amendments_of(number).any(|it| it.change == MessageChange::Retract)
    }

    /// A device that lacks one cannot know that it was no message.
    pub(super) fn amendments_in(&self, person: usize, place: Option<Place>) -> u64 {
        let is_there =
            |it: &&Amendment| place.is_some() && self.letters[it.letter].place_for(person) == place;
        self.amendments.iter().filter(is_there).count() as u64
    }

    /// Whether people have given a letter this text and these reactions.
    pub(super) fn is_as_people_left_it(&self, number: usize, message: &Message) -> bool {
        if message.retracted {
            let is_empty =
                message.text.is_empty() && message.file.is_none() && message.reactions.is_empty();
            return is_empty && self.may_be_retracted(number);
        }
        let has_made = |who: &Address, change: MessageChange| {
            self.amendments_of(number)
                .any(|it| it.change == change && self.people[self.owner(it.device)] == *who)
        };
        let has_its_text = match message.edited {
            true => has_made(&message.from, MessageChange::Edit(message.text.clone())),
            false => message.text == self.letters[number].text,
        };
        let mut reactions = message.reactions.iter();
        has_its_text
            && reactions.all(|(emoji, people)| {
                people.iter().all(|who| has_made(who, MessageChange::React(emoji.clone())))
            })
    }

    /// Takes a letter as each device shows it, and each amendment's state where it was made.
    pub(crate) fn missing_amendments(
        &self,
        number: usize,
        shown: &[(usize, Message)],
        states: &BTreeMap<usize, State>,
    ) -> Vec<String> {
        let (mut found, mut whole) = (Vec::new(), Vec::new());
        for (device, message) in shown {
            let all = self.amendments.iter().enumerate().filter(|(_, it)| it.letter == number);
            let (owed, others): (Vec<_>, Vec<_>) = all.partition(|(at, it)| {
                states
                    .get(at)
                    .is_some_and(|state| state.has_reached(State::DeliveredRecipientRelay))
                    && self.is_owed_amendment(*device, it)
                    && !self.has_no_holder(*device, it, shown)
            });
            for (_, it) in owed.into_iter().filter(|(_, it)| !self.shows_amendment(message, it)) {
                let what = format!(
                    "change lost ({:?} by {} in step {})",
                    it.change,
                    self.device_name(it.device),
                    it.step
                );
                found.push(self.finding(&what, *device, number));
            }
            whole.extend(others.is_empty().then_some((*device, message)));
        }
        found.extend(self.differences("changes differ", number, &whole));
        found
    }

    /// With the backup, what has been done to a letter follows the person as the letter does.
    pub(crate) fn unshared_amendments(
        &self,
        number: usize,
        shown: &[(usize, Message)],
        backed_up: &BTreeSet<usize>,
    ) -> Vec<String> {
        let letter = &self.letters[number];
        let of_person = |person: &usize| {
            let own = shown.iter().filter(|(device, message)| {
                self.owner(*device) == *person
                    && !matches!(message.state, Some(State::Queued | State::Failed))
            });
            let own: Vec<_> = own.map(|(device, message)| (*device, message)).collect();
            self.differences("changes not shared", number, &own)
        };
        backed_up.iter().filter(|_| !letter.timed && !letter.blocked).flat_map(of_person).collect()
    }

    fn differences(&self, what: &str, number: usize, shown: &[(usize, &Message)]) -> Vec<String> {
        let look = |it: &Message| format!("{:.20} {:?}", it.text, (it.retracted, &it.reactions));
        let Some(((first, expected), others)) = shown.split_first() else { return Vec::new() };
        let differing = others.iter().filter(|(_, message)| look(message) != look(expected));
        let describe = |(device, message): &(usize, &Message)| {
            let (finding, first) = (self.finding(what, *device, number), self.device_name(*first));
            format!("{finding}: {}, and on {first} {}", look(message), look(expected))
        };
        differing.map(describe).collect()
    }

    fn amendments_of(&self, number: usize) -> impl Iterator<Item = &Amendment> {
        self.amendments.iter().filter(move |it| it.letter == number)
    }

    /// As for a letter, but that the device which made it has to be there to give it.
    fn is_owed_amendment(&self, device: usize, amendment: &Amendment) -> bool {
        let (letter, reader) = (&self.letters[amendment.letter], &self.devices[device]);
        let has_its_way = match letter.place {
            Place::Person(to) => [to, letter.author].iter().all(|it| {
                !letter.blocked
                    && !self.has_ever_ended(*it)
                    && !reader.discarded_until.contains_key(it)
            }),
            Place::Group(group) => [reader.person, self.owner(amendment.device)].iter().all(|it| {
                self.member_since(group, *it).is_some_and(|from| from < amendment.written)
            }),
        };
        has_its_way && !amendment.expired && amendment.written > reader.linked
    }

    /// Whether `device` has been restored since a direct reaction or edit, its maker has deleted the
    /// letter and so the change, and nobody else has it.
    fn has_no_holder(
        &self,
        device: usize,
        amendment: &Amendment,
        shown: &[(usize, Message)],
    ) -> bool {
        let letter = &self.letters[amendment.letter];
        // A copy from after the change lacks it too, if it was still on the relay then.
        let undoes = |(step, _): &(u64, u64)| amendment.step <= *step;
        amendment.change != MessageChange::Retract
            && matches!(letter.place, Place::Person(_))
            && self.devices[device].restores.iter().any(undoes)
            && letter.deleted_by.contains(&self.owner(amendment.device))
            && !shown.iter().any(|(_, message)| self.shows_amendment(message, amendment))
    }

    /// Or shows another that may have replaced it.
    fn shows_amendment(&self, message: &Message, amendment: &Amendment) -> bool {
        let person = self.owner(amendment.device);
        let has = |emoji| {
            message.reactions.get(emoji).is_some_and(|it| it.contains(&self.people[person]))
        };
        let is_rival = |it: &Amendment| {
            let is_reaction =
                matches!(it.change, MessageChange::React(_) | MessageChange::Unreact(_));
            is_reaction && it.id != amendment.id && self.owner(it.device) == person
        };
        message.retracted
            || match &amendment.change {
                MessageChange::Edit(_) => message.edited,
                MessageChange::React(emoji) => {
                    has(emoji) || self.amendments_of(amendment.letter).any(is_rival)
                }
                MessageChange::Unreact(emoji) => {
                    !has(emoji) || self.amendments_of(amendment.letter).any(is_rival)
                }
                _ => false,
            }
    }
}
