//! Two devices, the queues between them, and every step that can come next.

use std::rc::Rc;

use super::device::{Device, Mail, Payload, Period, Rule};

/// Far enough on the clock that a new epoch is not just the last plus one.
const HOUR: u64 = 10;

/// An undisturbed run comes to rest within this many steps.
pub(super) const MAX_RUN: usize = 120;

/// What may still happen. Pairs are for device 0 and device 1.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(super) struct Budget {
    pub(super) messages: [u8; 2],
    pub(super) restores: [u8; 2],
    pub(super) blocks: [u8; 2],
    pub(super) losses: u8,
    pub(super) garblings: u8,
    pub(super) crashes: u8,
    pub(super) delays: u8,
    /// Timers that fire though there is work to do, as when a device is away.
    pub(super) early_timers: u8,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Scenario {
    pub(super) budget: Budget,
    /// How many hours the clock of device 1 is ahead.
    pub(super) skew: u64,
    /// One step posts all that is pending or, once no packet can be harmed, fetches all that waits.
    /// That leaves far fewer states.
    pub(super) batched: bool,
    /// The steps before the search begins: which device takes which.
    pub(super) opening: &'static [(usize, Step)],
    pub(super) without: Option<Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Post,
    Fetch,
    /// The queue is drained, so what was ahead of its turn is taken.
    OpenHeld,
    Restart,
    NoticeRestore,
    /// A delayed packet turns up.
    Arrive,
    Unblock,
    Timer,

    Write,
    EarlyTimer,
    Lose,
    Garble,
    GarbleHeader,
    /// The next packet lies in another queue, where any number of later ones may pass it.
    Delay,
    /// A packet is posted, and the device crashes before it records that.
    Crash,
    Block,
    BackUp,
    Restore,
    RestoreStale,
}

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct World {
    sides: [Side; 2],
    budget: Budget,
    clock: u64,
}

/// A device, and what a restore of its store leaves as it is.
#[derive(Clone, Debug, Default, Hash)]
struct Side {
    device: Device,
    inbox: Vec<Mail>,
    delayed: Option<Mail>,
    period: Period,
    backup: Option<Rc<Device>>,
    /// The inbox's mark is past that of the backup, or of the store that was restored from it.
    mark_moved: bool,
}

impl Side {
    fn is_blocking(&self) -> bool {
        self.period % 2 == 1
    }

    fn take_mail(&mut self) -> Mail {
        self.mark_moved = self.backup.is_some();
        self.inbox.remove(0)
    }
}

impl World {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let start = Self { budget: scenario.budget, ..Self::default() };
        scenario.opening.iter().fold(start, |world, step| world.after(*step, scenario))
    }

    /// The steps that come by themselves. A world without any is at rest.
    pub(super) fn work(&self, scenario: &Scenario) -> Vec<(usize, Step)> {
        let mut steps = Vec::new();
        for (who, side) in self.sides.iter().enumerate() {
            let mut allow = |step, enabled| steps.extend(bool::then_some(enabled, (who, step)));
            let (device, drained) = (&side.device, side.inbox.is_empty());
            // The mark comes with the first fetch, but a device may post before that.
            let unaware = side.mark_moved && side.backup.is_none();
            allow(Step::Post, device.has_pending());
            allow(Step::NoticeRestore, unaware);
            allow(Step::Fetch, !unaware && !drained);
            allow(Step::OpenHeld, !unaware && drained && !device.held.is_empty());
            allow(Step::Restart, device.link.broken.is_some() && !side.is_blocking());
            allow(Step::Arrive, side.delayed.is_some());
            allow(Step::Unblock, side.is_blocking() && drained && side.delayed.is_none());
        }
        if steps.is_empty() {
            let due = (0..2).filter(|who| self.has_timer(*who, scenario));
            steps.extend(due.map(|who| (who, Step::Timer)));
        }
        steps
    }

    /// The faults and the users' actions that the budget allows.
    pub(super) fn disturbances(&self, scenario: &Scenario) -> Vec<(usize, Step)> {
        let (mut steps, left) = (Vec::new(), &self.budget);
        for (who, side) in self.sides.iter().enumerate() {
            let mut allow = |step, enabled| steps.extend(bool::then_some(enabled, (who, step)));
            let (open, saved) = (!side.is_blocking(), side.backup.is_some());
            let has_mail = open && !side.inbox.is_empty() && (saved || !side.mark_moved);
            allow(Step::Write, left.messages[who] > 0 && open);
            allow(Step::EarlyTimer, left.early_timers > 0 && self.has_timer(who, scenario));
            allow(Step::Lose, left.losses > 0 && has_mail);
            allow(Step::Garble, left.garblings > 0 && has_mail);
            allow(Step::GarbleHeader, left.garblings > 0 && has_mail);
            allow(Step::Delay, left.delays > 0 && has_mail && side.delayed.is_none());
            allow(Step::Crash, left.crashes > 0 && side.device.has_pending());
            allow(Step::Block, left.blocks[who] > 0 && open);
            allow(Step::BackUp, left.restores[who] > 0 && open && !saved && !side.mark_moved);
            allow(Step::Restore, open && saved);
            allow(Step::RestoreStale, open && saved);
        }
        steps
    }

    pub(super) fn after(&self, (who, step): (usize, Step), scenario: &Scenario) -> Self {
        let (mut world, without) = (self.clone(), scenario.without);
        let Self { sides: [first, second], budget, clock } = &mut world;
        let (side, other) = if who == 0 { (first, second) } else { (second, first) };
        match step {
            Step::Write => {
                budget.messages[who] -= 1;
                side.device.enqueue(Payload::Message(budget.messages[who].into()));
            }
            Step::Post => loop {
                other.inbox.push(side.device.post(other.period, 0));
                side.device.record_post(other.period);
                if !scenario.batched || !side.device.has_pending() {
                    break;
                }
            },
            Step::Crash => {
                budget.crashes -= 1;
                other.inbox.push(side.device.post(other.period, 1 << budget.crashes));
            }
            Step::Fetch => loop {
                let mail = side.take_mail();
                if !side.is_blocking() {
                    side.device.fetch(mail, without);
                }
                let can_harm = budget.losses + budget.garblings + budget.delays > 0;
                if !scenario.batched || can_harm || side.inbox.is_empty() {
                    break;
                }
            },
            Step::OpenHeld => side.device.open_held(without),
            Step::Restart => {
                side.device.restart(*clock + who as u64 * scenario.skew * HOUR, without);
            }
            Step::Timer | Step::EarlyTimer => {
                budget.early_timers -= u8::from(step == Step::EarlyTimer);
                *clock += HOUR;
                side.device.enqueue(Payload::Hello);
                for device in [&mut side.device, &mut other.device] {
                    device.overdue = device.link.unanswered;
                }
            }
            Step::Lose => {
                budget.losses -= 1;
                side.inbox.remove(0);
            }
            Step::Garble => {
                budget.garblings -= 1;
                let mut mail = side.take_mail();
                mail.garbled = true;
                side.device.fetch(mail, without);
            }
            Step::GarbleHeader => {
                budget.garblings -= 1;
                side.take_mail();
                side.device.fetch_unopenable();
            }
            Step::Delay => {
                budget.delays -= 1;
                side.delayed = Some(side.inbox.remove(0));
            }
            Step::Arrive => side.inbox.extend(side.delayed.take()),
            Step::Block => {
                budget.blocks[who] -= 1;
                side.period += 1;
                side.device.held.clear();
                while side.device.has_pending() {
                    side.device.record_post(other.period);
                }
            }
            Step::Unblock => {
                side.period += 1;
                side.device.unblocked = side.period;
                side.device.send_summary(without);
            }
            Step::BackUp => side.backup = Some(Rc::new(side.device.clone())),
            Step::Restore | Step::RestoreStale => {
                budget.restores[who] -= 1;
                *clock += HOUR;
                let nonce = side.device.nonce + 1;
                side.device = Rc::unwrap_or_clone(side.backup.take().unwrap());
                side.device.nonce = nonce;
                side.device.stale |= step == Step::RestoreStale;
            }
            Step::NoticeRestore => {
                side.mark_moved = false;
                // The recovery record has the time of the last unblocking.
                side.device.unblocked = side.period & !1;
                side.device.link.break_off(0);
            }
        }
        world
    }

    /// Names the first property that does not hold.
    pub(super) fn check(&self, at_rest: bool, scenario: &Scenario) -> Result<(), &'static str> {
        let require = |holds: bool, fault| holds.then_some(()).ok_or(fault);
        let [first, second] = &self.sides;
        for (sender, receiver) in [(first, second), (second, first)] {
            for (posted, shown) in sender.device.posted.into_iter().zip(receiver.device.shown) {
                require(shown.is_none_or(|period| period & 1 == 0), "a blocked message is shown")?;
                let is_owed = at_rest && posted == Some(receiver.period);
                require(!is_owed || shown.is_some(), "a message is lost")?;
            }
        }
        let agree = || self.links_agree() || self.after_restored_speak(scenario).links_agree();
        require(!at_rest || agree(), "the links disagree")
    }

    /// Only receipts and acks may be missing at the end. The next packet shows that hole.
    fn links_agree(&self) -> bool {
        [(0, 1), (1, 0)].into_iter().all(|(from, to)| {
            let (sender, theirs) = (&self.sides[from].device, self.sides[to].device.link);
            sender.link.epoch == theirs.epoch
                && !sender.link.unanswered
                && (sender.link.acked..=sender.link.sent).contains(&theirs.received)
                && !sender.awaits_answer()
        })
    }

    /// A store whose later self took no mail cannot know that it is old until it sends a packet.
    fn after_restored_speak(&self, scenario: &Scenario) -> Self {
        let mut world = self.clone();
        for side in world.sides.iter_mut().filter(|side| side.device.nonce > 0) {
            side.device.enqueue(Payload::Hello);
        }
        for _ in 0..MAX_RUN {
            let Some(&step) = world.work(scenario).first() else { break };
            world = world.after(step, scenario);
        }
        world
    }

    fn has_timer(&self, who: usize, scenario: &Scenario) -> bool {
        let side = &self.sides[who];
        scenario.without != Some(Rule::Timer) && !side.is_blocking() && side.device.awaits_answer()
    }
}
