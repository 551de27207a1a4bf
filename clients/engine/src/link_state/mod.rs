//! The numbering of the packets between two devices, and what it shows.
//!
//! Each packet carries an epoch, its number in that epoch, and the last number received. A header
//! that does not fit means that a packet was lost or that one side is an old copy of its store.
//! Either side then starts a higher epoch, in which both count from 1 again.
//!
//! An old copy of a store uses numbers again, so an ack may be for a packet of its later self. To
//! tell them apart, each packet has a random nonce, and an ack has the sum of those that it covers.

#[cfg(test)]
mod model;

use serde::{Deserialize, Serialize};

/// What a packet says about the link. `ack` and `ack_sum` are as of its latest attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Header {
    pub(crate) epoch: u64,
    pub(crate) number: u64,
    pub(crate) nonce: u16,
    pub(crate) ack: u64,
    pub(crate) ack_sum: u16,
}

/// One device's side of a link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Link {
    pub(crate) epoch: u64,
    /// The number of the last packet to the other device, and the last that it has acknowledged.
    pub(crate) sent: u64,
    pub(crate) acked: u64,
    /// Every packet from it up to this number has come.
    pub(crate) received: u64,
    /// The wrapping sums of the nonces up to `sent` and up to `received`.
    pub(crate) sent_sum: u16,
    pub(crate) received_sum: u16,
    /// This side began the epoch, and has had nothing in it yet.
    pub(crate) unanswered: bool,
    /// It needs a new epoch, above this one.
    pub(crate) broken: Option<u64>,
}

impl Link {
    /// Numbers a packet. Keep its random `nonce` with it, and `sent_sum` as it is after this call.
    pub(crate) fn next_number(&mut self, nonce: u16) -> u64 {
        self.sent_sum = self.sent_sum.wrapping_add(nonce);
        self.sent += 1;
        self.sent
    }

    pub(crate) fn header(&self, number: u64, nonce: u16) -> Header {
        Header { epoch: self.epoch, number, nonce, ack: self.received, ack_sum: self.received_sum }
    }

    /// Whether packets that were sent before this one may still lie in another queue.
    pub(crate) fn is_ahead(&self, header: Header) -> bool {
        (header.epoch, header.number) > (self.epoch, self.received.saturating_add(1))
    }

    /// Takes the header of a packet that has decrypted, and is no repeat of an earlier one.
    /// `sum` is the one kept with this side's packet number `header.ack`, if that is in the log.
    /// Returns whether the other side has begun a new epoch, which this side has now joined.
    pub(crate) fn receive(&mut self, header: Header, sum: Option<u16>) -> bool {
        if header.epoch < self.epoch {
            self.note_unreadable(None);
            return false;
        }
        let is_new = header.epoch > self.epoch;
        if is_new {
            // An epoch in which something could not be read is still to be left behind.
            let broken = self.broken.filter(|above| *above >= header.epoch);
            *self = Self { epoch: header.epoch, broken, ..Self::default() };
        }
        self.unanswered = false;
        let is_ack_true = (self.acked..=self.sent).contains(&header.ack)
            && sum.is_none_or(|sum| sum == header.ack_sum);
        if header.number == self.received + 1 && is_ack_true {
            (self.received, self.acked) = (header.number, header.ack);
            self.received_sum = self.received_sum.wrapping_add(header.nonce);
        } else {
            self.break_off(self.epoch);
        }
        is_new
    }

    /// Takes a packet that did not decrypt, with its epoch if its enclosure opened. One from before
    /// an unanswered epoch changes nothing: the other side sends it again when it joins.
    pub(crate) fn note_unreadable(&mut self, epoch: Option<u64>) {
        if !self.unanswered || epoch >= Some(self.epoch) {
            self.break_off(epoch.unwrap_or(0));
        }
    }

    pub(crate) fn break_off(&mut self, above: u64) {
        self.broken = self.broken.max(Some(above.max(self.epoch)));
    }

    /// Begins an epoch. It is at least `time`, so that an old copy of a store repeats none.
    pub(crate) fn restart(&mut self, time: u64) {
        let epoch = self.broken.unwrap_or(0).max(self.epoch).saturating_add(1).max(time);
        *self = Self { epoch, unanswered: true, ..Self::default() };
    }
}
