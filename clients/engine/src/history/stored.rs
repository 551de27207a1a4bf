//! A message as the store keeps it.

use restante_crypto::group::KeyId;
use restante_db::Row;
use restante_protocol::{Address, Blob, Bytes, MessageId, Time, Transcript};
use serde::{Deserialize, Serialize};

use crate::{
    link::Packet,
    model::{Chat, Route, State, Status},
    tx::Tx,
    wire::{Body, Content, Letter, MediaRef, Payload},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredMessage {
    #[serde(skip)]
    pub(crate) row: Row,
    pub(crate) id: MessageId,
    pub(crate) chat: Chat,
    pub(crate) from: Address,
    /// How often the chat's identity had changed. Counters start again after each change.
    pub(crate) era: u32,
    /// The start of the contact's key, if the message came from an archive or another own device.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<Bytes<8>>,
    /// The causal counter of a direct chat, or a group's sequence.
    pub(crate) counter: u64,
    pub(crate) sent_at: Time,
    pub(crate) stored_at: Time,
    pub(crate) content: Content,
    /// Where the content is, if it was too large for an entry.
    pub(crate) overflow: Option<MediaRef>,
    /// The content has yet to be fetched, and until then the message is not shown.
    pub(crate) incomplete: bool,
    pub(crate) route: Route,
    /// Present if this account sent it.
    pub(crate) ticks: Option<Ticks>,
    pub(crate) unread: bool,
    pub(crate) unverified: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) passed_on: bool,
    pub(crate) lifetime: Option<u64>,
    pub(crate) expires: Option<Time>,
    /// The device's uptime when `expires` was set, if the time may then have been behind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) timer_uptime: Option<std::time::Duration>,
    pub(crate) group: Option<InGroup>,
    /// It raises no event and is owed no receipt: its group is quarantined, its author blocked, or it is shared history.
    pub(crate) quiet: bool,
    /// Set on a gap, which stands for so many messages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) missing: Option<u64>,
}

/// Who a holder's message is shown as being from. No relay can have this domain.
pub(crate) const NOBODY: &str = "unverified.invalid";

impl StoredMessage {
    /// Absent for a holder of a group's secret.
    pub(crate) fn author(&self) -> Option<&Address> {
        Some(&self.from).filter(|from| from.as_str() != NOBODY)
    }

    pub(crate) fn state(&self) -> Option<State> {
        self.ticks.as_ref().map(|ticks| ticks.state)
    }

    /// Whether it belongs in the backup, or may be handed to another device or member.
    pub(crate) fn is_lasting(&self) -> bool {
        self.lifetime.is_none()
            && self.missing.is_none()
            && !self.incomplete
            && !matches!(self.state(), Some(State::Queued | State::Failed))
    }

    /// A draft in a group has this counter until the authority gives it a sequence.
    pub(crate) const UNSEQUENCED: u64 = u64::MAX;

    pub(crate) fn sequence(&self) -> Option<u64> {
        Some(self.counter).filter(|counter| {
            matches!(self.chat, Chat::Group(_))
                && *counter != Self::UNSEQUENCED
                && self.missing.is_none()
        })
    }

    pub(crate) fn status(&self) -> Option<Status> {
        let ticks = self.ticks.clone()?;
        let (to, sequence) = (self.chat.clone(), self.sequence());
        Some(Status {
            id: self.id,
            to,
            state: ticks.state,
            route: self.route,
            reason: ticks.reason,
            sequence,
        })
    }

    pub(crate) fn place(&self) -> Place {
        Place {
            chat: self.chat.clone(),
            position: Blob(self.position()),
            row: self.row,
            stored_at: self.stored_at,
        }
    }

    /// Sorts a chat the same way on every device. The id settles concurrent messages.
    pub(crate) fn position(&self) -> Vec<u8> {
        let draft_order =
            if self.counter == Self::UNSEQUENCED { self.stored_at.millis() } else { 0 };
        [
            &self.era.to_be_bytes()[..],
            &self.counter.to_be_bytes(),
            &draft_order.to_be_bytes(),
            self.id.as_ref(),
        ]
        .concat()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ticks {
    pub(crate) state: State,
    pub(crate) reason: Option<String>,
    /// Whether `route` is one that was taken, not only planned.
    pub(crate) attempted: bool,
    /// A tick that one device has signed for while another's copy has yet to be posted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) attested: Option<State>,
}

/// Where a message sorts: by `position` in its chat, and by `row` in the order of arrival.
#[derive(Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) chat: Chat,
    pub(crate) position: Blob,
    pub(crate) row: Row,
    #[serde(default)]
    pub(crate) stored_at: Time,
}

/// What makes two messages the same one.
pub(crate) fn identity_of(chat: &Chat, from: &Address, id: MessageId) -> Transcript {
    Transcript::new("message").field(chat.to_string()).field(from).field(id)
}

/// What a message in a group has beside the usual.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct InGroup {
    pub(crate) key: KeyId,
    pub(crate) index: u32,
    pub(crate) revision: u64,
    /// For this account's own: the other members who count, and how many have sent tick 2 and tick 3.
    pub(crate) others: usize,
    pub(crate) delivered: usize,
    pub(crate) read: usize,
}

impl InGroup {
    /// The tick that every member who counts has signed for.
    pub(crate) fn reached(self) -> Option<State> {
        let counts = [(self.read, State::Read), (self.delivered, State::DeliveredClient)];
        counts.into_iter().find(|(count, _)| *count >= self.others).map(|(_, state)| state)
    }
}

impl StoredMessage {
    /// The packet that carries it to all of its recipient's devices.
    pub(crate) fn packet(&self, tx: &Tx<'_>) -> Packet {
        Packet::new(tx, Payload::Letter(self.letter())).carrying(self.row)
    }

    pub(crate) fn letter(&self) -> Letter {
        let body =
            self.overflow.clone().map_or_else(|| Body::Inline(self.content.clone()), Body::Stored);
        Letter {
            id: self.id,
            counter: self.counter,
            sent_at: self.sent_at,
            lifetime: self.lifetime,
            body,
        }
    }
}
