//! One device: the real [`Link`], and the engine's rules around it.

use std::mem::take;

use super::super::{Header, Link};

/// How often the recipient has blocked or unblocked the sender. It stands for the time of a post,
/// and is odd during a block.
pub(super) type Period = u8;

/// For each of one author's messages, when it was first posted.
pub(super) type Messages = [Option<Period>; 3];

/// A rule that a test takes out, to show that the search then fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    Timer,
    Summary,
    Ack,
    AckSum,
    DropBlockedCopies,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Payload {
    Message(usize),
    Receipt,
    Hello,
    Summary([bool; 3]),
    Copies(Messages),
    Ack,
}

impl Payload {
    pub(super) fn needs_answer(self) -> bool {
        !matches!(self, Self::Receipt | Self::Ack)
    }
}

/// A row of the sender's log.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Packet {
    pub(super) number: u64,
    pub(super) payload: Payload,
    nonce: u16,
    sum: u16,
    pending: bool,
    /// A bit that names its ciphertext, if that is posted twice.
    repeat: u8,
}

/// A packet on its way.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Mail {
    header: Header,
    payload: Payload,
    posted: Period,
    repeat: u8,
    /// It is a prekey message, which needs no session.
    opens_session: bool,
    pub(super) garbled: bool,
}

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Device {
    pub(super) link: Link,
    pub(super) log: Vec<Packet>,
    /// Packets that came ahead of their turn, in order.
    pub(super) held: Vec<Mail>,
    /// Its own messages, and the other device's. History holds each id once.
    pub(super) posted: Messages,
    pub(super) shown: Messages,
    pub(super) unblocked: Period,
    /// Its epoch has been unanswered for over an hour.
    pub(super) overdue: bool,
    /// Its ratchet is an old copy, useless in both directions until the next epoch.
    pub(super) stale: bool,
    /// Stands for a random nonce: a restored store draws others than its later self did.
    pub(super) nonce: u16,
    /// It has no session for the epochs below this.
    first_session: u64,
    repeats_seen: u8,
}

impl Device {
    pub(super) fn enqueue(&mut self, payload: Payload) {
        let (nonce, number) = (self.nonce, self.link.next_number(self.nonce));
        let sum = self.link.sent_sum;
        self.log.push(Packet { number, payload, nonce, sum, pending: true, repeat: 0 });
    }

    pub(super) fn has_pending(&self) -> bool {
        self.log.last().is_some_and(|packet| packet.pending)
    }

    pub(super) fn awaits_answer(&self) -> bool {
        self.log.iter().any(|packet| !packet.pending && packet.payload.needs_answer())
    }

    /// Hands the first pending packet to the relay. A `repeat` bit marks it for a second attempt.
    pub(super) fn post(&mut self, now: Period, repeat: u8) -> Mail {
        let packet = self.log.iter_mut().find(|packet| packet.pending).unwrap();
        packet.repeat |= repeat;
        Mail {
            header: self.link.header(packet.number, packet.nonce),
            payload: packet.payload,
            posted: if matches!(packet.payload, Payload::Message(_)) { now } else { 0 },
            repeat: packet.repeat,
            opens_session: self.link.unanswered,
            garbled: self.stale,
        }
    }

    pub(super) fn record_post(&mut self, now: Period) {
        let packet = self.log.iter_mut().find(|packet| packet.pending).unwrap();
        packet.pending = false;
        if let Payload::Message(id) = packet.payload {
            self.posted[id].get_or_insert(now);
        }
        self.delete_acked();
    }

    pub(super) fn fetch(&mut self, mail: Mail, without: Option<Rule>) {
        if self.link.is_ahead(mail.header) {
            self.held.push(mail);
            self.held.sort_by_key(|mail| (mail.header.epoch, mail.header.number));
        } else {
            self.open(mail, without);
        }
    }

    pub(super) fn open_held(&mut self, without: Option<Rule>) {
        for mail in take(&mut self.held) {
            self.open(mail, without);
        }
    }

    /// Takes a packet whose enclosure does not open.
    pub(super) fn fetch_unopenable(&mut self) {
        self.link.note_unreadable(None);
        self.break_if_overdue();
    }

    pub(super) fn restart(&mut self, time: u64, without: Option<Rule>) {
        self.link.restart(time);
        let log = take(&mut self.log);
        self.enqueue(Payload::Hello);
        self.enter_epoch(&log, without);
    }

    pub(super) fn send_summary(&mut self, without: Option<Rule>) {
        if without != Some(Rule::Summary) {
            self.enqueue(Payload::Summary(self.shown.map(|posted| posted.is_some())));
        }
    }

    fn open(&mut self, mail: Mail, without: Option<Rule>) {
        let mut header = mail.header;
        if self.repeats_seen & mail.repeat != 0 {
            return;
        }
        if header.epoch < self.link.epoch {
            self.break_if_overdue();
        }
        let has_session =
            !self.stale && (self.first_session..=self.link.epoch).contains(&header.epoch);
        if mail.garbled || !(mail.opens_session || has_session) {
            return self.link.note_unreadable(Some(header.epoch));
        }
        self.repeats_seen |= mail.repeat;

        let acked = self.log.iter().find(|packet| packet.number == header.ack);
        let checks_sum = !matches!(without, Some(Rule::Ack | Rule::AckSum));
        let sum = acked.map(|packet| packet.sum).filter(|_| checks_sum);
        if without == Some(Rule::Ack) && header.epoch == self.link.epoch {
            header.ack = header.ack.clamp(self.link.acked, self.link.sent);
        }
        if self.link.receive(header, sum) {
            let log = take(&mut self.log);
            self.enter_epoch(&log, without);
        }
        self.overdue &= self.link.unanswered;
        self.delete_acked();
        self.apply(mail, without);
    }

    fn apply(&mut self, mail: Mail, without: Option<Rule>) {
        match mail.payload {
            Payload::Receipt | Payload::Ack => return,
            Payload::Message(id) => {
                self.shown[id].get_or_insert(mail.posted);
                return self.enqueue(Payload::Receipt);
            }
            Payload::Hello => {}
            Payload::Summary(has) => {
                self.send_copies(std::array::from_fn(|id| self.posted[id].filter(|_| !has[id])));
            }
            Payload::Copies(copies) => {
                let keeps_all = without == Some(Rule::DropBlockedCopies);
                for (shown, copy) in self.shown.iter_mut().zip(copies) {
                    *shown = shown.or(copy.filter(|posted| keeps_all || *posted >= self.unblocked));
                }
            }
        }
        // A packet that has never been tried will carry the ack.
        if !self.log.last().is_some_and(|packet| packet.pending && packet.repeat == 0) {
            self.enqueue(Payload::Ack);
        }
    }

    /// Sends again what `old_log` holds, and a summary.
    fn enter_epoch(&mut self, old_log: &[Packet], without: Option<Rule>) {
        if take(&mut self.stale) {
            self.first_session = self.link.epoch;
        }
        self.overdue = false;
        let mut copies = Messages::default();
        for packet in old_log {
            match packet.payload {
                Payload::Message(_) if packet.pending => self.enqueue(packet.payload),
                Payload::Message(id) => copies[id] = self.posted[id],
                Payload::Copies(old) => copies = std::array::from_fn(|id| copies[id].or(old[id])),
                _ => {}
            }
        }
        self.send_copies(copies);
        self.send_summary(without);
    }

    fn send_copies(&mut self, copies: Messages) {
        if copies != Messages::default() {
            self.enqueue(Payload::Copies(copies));
        }
    }

    fn break_if_overdue(&mut self) {
        if self.overdue {
            self.link.break_off(0);
        }
    }

    fn delete_acked(&mut self) {
        self.log.retain(|packet| packet.pending || packet.number > self.link.acked);
    }
}
