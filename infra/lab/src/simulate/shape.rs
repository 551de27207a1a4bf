//! The cast of one seed. Most are small, since a message costs in proportion to its devices.

use restante_dev::random_faults::Dice;
use restante_protocol::limits;

/// They take turns between the relays. The first two each make a group on theirs.
pub(super) const NAMES: [&str; 4] = ["ann", "bob", "cy", "dee"];
/// The first group begins with three of the named people, so this many more make it 30.
const CROWD: usize = 27;
/// A long burst has its full length if it goes to this many other devices, and is shorter for more.
const CHEAP_REACH: usize = 2;
const SHORT_BURST: usize = 4;

/// How likely each kind of person and action is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mix {
    Usual,
    /// No long bursts, large groups or accounts with many devices.
    Small,
    /// As small, with far more private people, endings, blocks and restores.
    Eventful,
}

pub(super) struct Shape {
    pub(super) habits: [Habits; NAMES.len()],
    /// Further members of the first group, with one device each, who use nothing else.
    pub(super) crowd: usize,
    pub(super) mix: Mix,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Habits {
    /// The devices that they link before the first step.
    pub(super) first_links: usize,
    pub(super) most_devices: usize,
    pub(super) lockdown: bool,
    pub(super) invite_only: bool,
}

impl Shape {
    pub(super) fn draw(dice: &mut Dice, mix: Mix) -> Self {
        let private_one_in = if mix == Mix::Eventful { 3 } else { 8 };
        let mut habits = NAMES.map(|_| Habits {
            first_links: 0,
            most_devices: 2 + usize::from(dice.below("most devices", 3) == 0),
            lockdown: dice.below("lockdown", private_one_in) == 0,
            invite_only: dice.below("invite only", private_one_in) == 0,
        });
        for _ in 0..=dice.below("first links", 2) {
            habits[dice.below("linker", NAMES.len())].first_links = 1;
        }
        if mix == Mix::Usual && dice.below("many devices", 8) == 0 {
            let collector = &mut habits[dice.below("collector", NAMES.len())];
            collector.most_devices = limits::DEVICES;
            collector.first_links = limits::DEVICES - 1 - dice.below("room", 2);
        }
        let crowd = if mix == Mix::Usual && dice.below("crowd", 12) == 0 { CROWD } else { 0 };
        Self { habits, crowd, mix }
    }

    /// A member of the crowd has none.
    pub(super) fn habits_of(&self, person: usize) -> Habits {
        self.habits.get(person).copied().unwrap_or_default()
    }

    pub(super) fn short_burst(dice: &mut Dice) -> usize {
        1 + dice.below("burst", SHORT_BURST)
    }

    /// How many messages to write at once, when each goes to `reach` other devices.
    pub(super) fn burst(&self, dice: &mut Dice, reach: usize) -> usize {
        if self.mix != Mix::Usual || dice.below("is long", 2) == 0 {
            return Self::short_burst(dice);
        }
        let least = if dice.below("is very long", 16) == 0 { 110 } else { 30 };
        ((least + dice.below("length", 40)) * CHEAP_REACH / reach.max(CHEAP_REACH)).max(1)
    }
}
