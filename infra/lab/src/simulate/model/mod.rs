//! What must be true, worked out from what people did and what their apps showed them.
//!
//! It knows nothing of sessions, routes or queues, and calls neither the SDK nor a relay. People,
//! devices, groups and letters are numbered in the order in which they appear.

mod accounts;
mod admins;
mod amendments;
mod facts;
mod findings;
mod history;
mod observe;
mod order;
mod owed;
mod ticks;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use accounts::Past;
pub(super) use accounts::{Closure, NOTICE};
pub(super) use owed::Cause;
use restante::{Address, Chat, ConversationUri, MessageId, State, Time};
use restante_protocol::limits;

/// Orders the facts that the model is told.
type Moment = u64;

#[derive(Default)]
pub(super) struct Model {
    pub(super) people: Vec<Address>,
    pub(super) groups: Vec<ConversationUri>,
    pub(super) block: Option<Block>,
    /// The person whose account is suspended or deleted.
    pub(super) closed: Option<(usize, Closure)>,
    /// The device that stays connected through an ending.
    pub(super) connected: Option<usize>,
    pub(super) violations: BTreeSet<String>,
    /// The run's step, by which findings point into its history.
    pub(super) step: u64,
    devices: Vec<Reader>,
    /// By group and person, oldest first.
    seats: BTreeMap<(usize, usize), Vec<Seat>>,
    /// Pairs of a group and a person.
    admins: BTreeSet<(usize, usize)>,
    /// By person.
    pasts: BTreeMap<usize, Past>,
    letters: Vec<Letter>,
    amendments: Vec<amendments::Amendment>,
    numbers: HashMap<MessageId, usize>,
    /// For each life of a store, the letters in the order in which they got their place in it.
    timelines: Vec<Vec<usize>>,
    /// Ticks that devices have begun to show in this step, by letter.
    claims: Vec<(usize, State)>,
    /// The copies that an audit found rightly missing, by device and letter.
    missing: BTreeMap<(usize, usize), Cause>,
    now: Moment,
}

/// Where a letter is sent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Person(usize),
    Group(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) by: usize,
    pub(super) whom: usize,
}

/// A device.
#[derive(Default)]
struct Reader {
    person: usize,
    linked: Moment,
    linked_in_step: u64,
    /// If it was recovered: the earlier letters that no device of its account had shown.
    inherited: BTreeSet<usize>,
    /// If it was linked: the device that approved it, and the letters that this had to hand over.
    handover: Option<(usize, BTreeSet<usize>)>,
    retired: bool,
    /// Since when it must read nothing new, because it is retired or its account is suspended.
    stopped: Option<(Moment, Time)>,
    /// The letters that it showed before a restore.
    once_shown: BTreeSet<usize>,
    store: Store,
    timeline: usize,
    backup: Option<Backup>,
    /// The steps in which it was restored, each with the step of the copy.
    restores: Vec<(u64, u64)>,
    /// From a restore until the next successful sync: whom the old copy may take for blocked.
    old_blocks: Option<BTreeSet<usize>>,
    /// By person: until when it may have thrown their mail away under an old block.
    discarded_until: BTreeMap<usize, Moment>,
    /// Since when it has known of the present block. Its siblings may not have heard yet.
    blocking_since: Option<Moment>,
    /// The people for whom it has asked to use the identified route.
    needs_route: BTreeSet<usize>,
    needs_acceptance: BTreeSet<usize>,
}

/// What a device's store holds, and so what a restore takes back.
#[derive(Clone, Default)]
struct Store {
    /// By letter.
    shows: BTreeMap<usize, Shown>,
    deleted: BTreeSet<usize>,
    /// By row, as the events have told them.
    gaps: BTreeMap<MessageId, (Chat, u64)>,
    /// By person: when it last trusted their keys.
    trusted: BTreeMap<usize, Moment>,
}

#[derive(Clone)]
struct Backup {
    store: Store,
    timeline: Vec<usize>,
    blocks: BTreeSet<usize>,
    taken: Moment,
    step: u64,
}

#[derive(Clone, Copy, Default)]
struct Shown {
    state: Option<State>,
    /// The state in its last status event. A message's own event can be ahead of those.
    reported: Option<State>,
    /// It has its final place in its chat. A group's draft has none yet.
    placed: bool,
    announced: bool,
}

struct Seat {
    from: Moment,
    until: Option<Moment>,
}

struct Letter {
    id: MessageId,
    text: String,
    author: usize,
    device: usize,
    place: Place,
    written: Moment,
    step: u64,
    time: Time,
    /// What its author could see while writing: a timeline, and how much of it.
    follows: (usize, usize),
    /// When it was first seen with a tick.
    accepted: Option<Moment>,
    /// It has been seen with tick 2.
    confirmed: bool,
    /// Its writer stayed connected through an ending.
    connected: bool,
    /// It was written under a timer, so no backup or handover has it.
    timed: bool,
    /// It is direct, and for an account that has been reset or deleted.
    for_old_keys: bool,
    /// A later account of that person has shown it.
    resent: bool,
    /// Its author's account has been reset or deleted since.
    from_old_keys: bool,
    /// A restore has put it back in an outbox.
    requeued: bool,
    expired: bool,
    /// It is direct, and one of the two has blocked the other after or while it was written.
    blocked: bool,
    /// The people of whom a device has ever shown it.
    held_by: BTreeSet<usize>,
    read_by: BTreeSet<usize>,
    /// The people of whom a device has deleted it. It may go from any of their devices.
    deleted_by: BTreeSet<usize>,
}

impl Letter {
    /// The chat in which this person would see it. An outsider has none for a direct one.
    fn place_for(&self, person: usize) -> Option<Place> {
        match self.place {
            Place::Person(to) if to == person => Some(Place::Person(self.author)),
            Place::Person(_) if self.author != person => None,
            place => Some(place),
        }
    }
}

impl Model {
    fn moment(&mut self) -> Moment {
        self.now += 1;
        self.now
    }

    pub(super) fn owner(&self, device: usize) -> usize {
        self.devices[device].person
    }

    /// Those that have been neither revoked nor lost, nor ended with their account.
    pub(super) fn active(&self) -> Vec<usize> {
        (0..self.devices.len()).filter(|device| self.is_active(*device)).collect()
    }

    /// Active or not.
    pub(super) fn newest_device(&self, person: usize) -> usize {
        self.devices.iter().rposition(|reader| reader.person == person).unwrap_or_default()
    }

    pub(super) fn is_active(&self, device: usize) -> bool {
        !self.devices[device].retired
    }

    /// Whether it has been restored, and has not synced since.
    pub(super) fn is_stale(&self, device: usize) -> bool {
        self.devices[device].old_blocks.is_some()
    }

    /// The first device comes first.
    pub(super) fn devices_of(&self, person: usize) -> Vec<usize> {
        self.active().into_iter().filter(|device| self.owner(*device) == person).collect()
    }

    /// How many devices are to show what this person writes there.
    pub(super) fn audience(&self, author: usize, place: Place) -> usize {
        let is_party = |person: usize| match place {
            Place::Person(to) => person == to || person == author,
            Place::Group(group) => self.is_member(group, person),
        };
        self.active().into_iter().filter(|device| is_party(self.owner(*device))).count()
    }

    pub(super) fn is_member(&self, group: usize, person: usize) -> bool {
        self.member_since(group, person).is_some()
    }

    fn member_since(&self, group: usize, person: usize) -> Option<Moment> {
        let seat = self.seats.get(&(group, person))?.last()?;
        seat.until.is_none().then_some(seat.from)
    }

    /// Its author or recipient. In a group, whoever has kept their seat since before it was written.
    fn is_party(&self, letter: &Letter, person: usize) -> bool {
        match letter.place {
            Place::Person(to) => person == to || person == letter.author,
            Place::Group(group) => {
                self.member_since(group, person).is_some_and(|from| from < letter.written)
            }
        }
    }

    /// In a group: whether they had a seat at any moment at which it may have been accepted.
    fn may_see(&self, letter: &Letter, person: usize) -> bool {
        let overlaps = |seat: &Seat| {
            seat.until.is_none_or(|until| until > letter.written)
                && (letter.requeued || letter.accepted.is_none_or(|accepted| seat.from < accepted))
        };
        person == letter.author
            || match letter.place {
                Place::Person(to) => to == person,
                Place::Group(group) => {
                    self.seats.get(&(group, person)).is_some_and(|seats| seats.iter().any(overlaps))
                }
            }
    }

    pub(super) fn has_blocked(&self, by: usize, whom: usize) -> bool {
        self.block.is_some_and(|block| (block.by, block.whom) == (by, whom))
    }

    /// Whether this device must know that they are blocked.
    pub(super) fn blocked_on(&self, device: usize, whom: usize) -> bool {
        self.has_blocked(self.owner(device), whom) && self.devices[device].blocking_since.is_some()
    }

    /// Whether this device is an old copy that may still take them for blocked.
    pub(super) fn blocked_on_old_copy(&self, device: usize, whom: usize) -> bool {
        self.devices[device].old_blocks.as_ref().is_some_and(|blocks| blocks.contains(&whom))
    }

    pub(super) fn chat(&self, place: Place) -> Chat {
        match place {
            Place::Person(person) => Chat::Direct(self.people[person].clone()),
            Place::Group(group) => Chat::Group(self.groups[group].clone()),
        }
    }

    fn place(&self, chat: &Chat) -> Option<Place> {
        match chat {
            Chat::Direct(address) => self.person(address).map(Place::Person),
            Chat::Group(uri) => self.groups.iter().position(|it| it == uri).map(Place::Group),
            _ => None,
        }
    }

    fn person(&self, address: &Address) -> Option<usize> {
        self.people.iter().position(|known| known == address)
    }

    pub(super) fn next_letter(&self) -> usize {
        self.letters.len()
    }

    pub(super) fn id_of(&self, number: usize) -> MessageId {
        self.letters[number].id
    }

    /// How many letters have had tick 1.
    pub(super) fn accepted(&self) -> u64 {
        self.letters.iter().filter(|letter| letter.accepted.is_some()).count() as u64
    }

    /// The newest letters that a device shows, but for those in its outbox.
    pub(super) fn newest(&self, device: usize, count: usize) -> Vec<(usize, MessageId)> {
        let shows = self.devices[device].store.shows.iter().rev();
        let sent = shows.filter(|(_, shown)| shown.state != Some(State::Queued));
        sent.take(count).map(|(number, _)| (*number, self.letters[*number].id)).collect()
    }

    /// The devices that show an accepted letter, unless its age or a retraction may have taken its file.
    pub(super) fn downloaders(&self, number: usize, now: Time) -> Vec<usize> {
        let letter = &self.letters[number];
        let kept = letter.accepted.is_some()
            && now.since(letter.time) < limits::RETENTION
            && !self.may_be_retracted(number);
        self.active().into_iter().filter(|device| kept && self.shows(*device, number)).collect()
    }

    /// A letter that this device shows, and another of the account has deleted.
    pub(super) fn undeleted(&self, device: usize) -> Option<usize> {
        let siblings = self.devices_of(self.owner(device));
        let mut deleted = siblings.into_iter().flat_map(|it| &self.devices[it].store.deleted);
        deleted.find(|number| self.shows(device, **number)).copied()
    }

    /// The devices that, when last seen, showed a letter which their owner has deleted.
    pub(super) fn showing_deleted(&self) -> Vec<usize> {
        let shows_deleted = |device: &usize| {
            let Reader { person, store, .. } = &self.devices[*device];
            store.shows.keys().any(|number| self.letters[*number].deleted_by.contains(person))
        };
        self.active().into_iter().filter(shows_deleted).collect()
    }

    /// Whether the last letter has failed on `device`, and none from `other` to its owner has ever had tick 1.
    pub(super) fn has_only_an_invitation(&self, device: usize, other: usize) -> bool {
        let Reader { person, store, .. } = &self.devices[device];
        let last = self.letters.len().checked_sub(1).and_then(|number| store.shows.get(&number));
        let mut answers = self
            .letters
            .iter()
            .filter(|it| it.author == other && it.place == Place::Person(*person));
        last.is_some_and(|shown| shown.state == Some(State::Failed))
            && answers.all(|it| it.accepted.is_none())
    }

    fn shows(&self, device: usize, number: usize) -> bool {
        self.devices[device].store.shows.contains_key(&number)
    }

    /// Without a place in its group, where a gap may stand for the same message.
    fn shows_as_draft(&self, device: usize, number: usize) -> bool {
        self.devices[device].store.shows.get(&number).is_some_and(|shown| !shown.placed)
    }

    fn has_deleted(&self, device: usize, number: usize) -> bool {
        self.devices[device].store.deleted.contains(&number)
    }

    fn lacks(&self, device: usize, number: usize) -> bool {
        !self.shows(device, number) && !self.has_deleted(device, number)
    }
}
