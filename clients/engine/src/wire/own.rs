//! What the devices of one account tell each other, and what its recovery record holds.

use restante_crypto::recovery::MailboxSeed;
use restante_protocol::{
    Address, Bytes, ConversationUri, DeviceId, MessageId, PublicKey, Secret, Time,
    capability::{LinkToken, SendAddress},
    identity::{Identity, ListVersion},
};
use serde::{Deserialize, Serialize};

use super::{Letter, MediaRef, Tokens};
use crate::model::{Chat, GroupPreferences, GroupStanding, ReadReceiptPolicy, Route, Standing};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OwnNote {
    /// A message that has reached tick 1.
    Sent {
        to: Address,
        letter: Letter,
        route: Route,
        /// The start of the recipient's key when it was written.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pin: Option<Bytes<8>>,
        #[serde(default)]
        era: u32,
    },
    Read {
        chat: Chat,
        messages: Vec<MessageId>,
    },
    Contacts(Vec<SharedContact>),
    Chat(ChatState),
    Preferences(ChatEntry),
    Group(SharedGroup),
    Policy(SharedPolicy),
    ArchiveKey(ArchiveKey),
    Setting(SharedSetting),
    Deleted(Deletion),
    Cleared(Cleared),
    /// One digest for each bucket of the sender's replica. The answer is what the buckets that differ hold.
    Compare(Vec<Bytes<8>>),
    /// What the sender shows as unread, each by author and id. The answer is a `Read`.
    Unread {
        chat: Chat,
        messages: Vec<(Address, MessageId)>,
    },
    /// This contact has messages of the account's own that the sender lacks.
    Missing(Address),
    Device(DeviceEntry),
    /// For a device that has just joined the account.
    History(HistoryPart),
    /// From the first device, for one that a recovery has kept. Others may know the seed that it had.
    MailboxSeed(MailboxSeed),
    Several(Vec<OwnNote>),
}

/// What the account knows of one of its devices, beside its keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DeviceEntry {
    pub(crate) device: DeviceId,
    pub(crate) label: (Stamp, Option<String>),
    pub(crate) seen: Option<Time>,
    /// The generation in which it joined, if a recovery has kept it since. It may still have those mailboxes.
    pub(crate) generation: Option<u32>,
}

/// Some of the history, as a file on the account's relay.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HistoryPart {
    /// Absent if it has no message.
    pub(crate) media: Option<MediaRef>,
    pub(crate) messages: u64,
    /// About how many are in later parts and in the backup.
    pub(crate) left: u64,
    /// In the last part: the version of the backup that has the rest.
    pub(crate) backup: Option<u64>,
}

/// Orders the choices about one thing. The later wins, also if it was made without knowledge of the earlier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stamp(u64, Option<Bytes<8>>);

impl Stamp {
    /// `random` settles choices that were made in the same millisecond.
    pub(crate) fn next(self, now: Time, random: Bytes<8>) -> Self {
        Self(self.0.saturating_add(1).max(now.millis()), Some(random))
    }

    pub(crate) fn time(self) -> Time {
        Time::from_millis(self.0)
    }
}

/// One field of the account's settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SharedSetting {
    pub(crate) name: String,
    pub(crate) stamp: Stamp,
    /// JSON text.
    pub(crate) value: String,
}

/// How the user keeps one chat. Each field is chosen apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChatEntry {
    pub(crate) chat: Chat,
    pub(crate) muted_until: (Stamp, Option<Time>),
    pub(crate) pinned: (Stamp, bool),
    pub(crate) archived: (Stamp, bool),
    pub(crate) marked_unread: (Stamp, bool),
    pub(crate) draft: (Stamp, String),
}

/// A message that the user has deleted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Deletion {
    pub(crate) chat: Chat,
    pub(crate) from: Address,
    pub(crate) id: MessageId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sequence: Option<u64>,
}

/// The user has deleted a chat, and with it whatever any device stored there before this time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cleared {
    pub(crate) chat: Chat,
    pub(crate) before: Time,
}

/// The least from which a chat can be taken up again. Short names, as the record has a size limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Remembered {
    #[serde(rename = "a")]
    pub(crate) address: Address,
    #[serde(rename = "p")]
    pub(crate) pin: Option<PublicKey>,
    #[serde(rename = "s")]
    pub(crate) standing: Standing,
    #[serde(rename = "d")]
    pub(crate) decisions: u64,
    #[serde(rename = "e")]
    pub(crate) engaged: bool,
    #[serde(rename = "l")]
    pub(crate) link: Option<LinkToken>,
    #[serde(rename = "t")]
    pub(crate) tokens: Option<Tokens>,
    #[serde(rename = "u", default, skip_serializing_if = "Option::is_none")]
    pub(crate) unblocked: Option<Time>,
    /// When the user trusted `pin`, unless it is the first that was seen.
    #[serde(rename = "r", default, skip_serializing_if = "Option::is_none")]
    pub(crate) trusted: Option<Stamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SharedContact {
    pub(crate) basics: Remembered,
    pub(crate) identity: Option<Identity>,
    pub(crate) mailboxes: Vec<(DeviceId, SendAddress)>,
    pub(crate) chat: ChatState,
}

/// What the account's devices, and its recovery record, agree on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SharedGroup {
    pub(crate) uri: ConversationUri,
    pub(crate) title: String,
    pub(crate) standing: GroupStanding,
    pub(crate) preferences: GroupPreferences,
    /// Of the standing. The higher wins.
    pub(crate) version: (u64, Bytes<4>),
    /// Of the preferences. Format 1 had none, and went by `version`.
    #[serde(default)]
    pub(crate) chosen: Stamp,
    /// For a device that has just joined the account: the sequence after which its messages begin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) position: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ChatState {
    pub(crate) chat: Chat,
    pub(crate) era: u32,
    pub(crate) counter: u64,
    pub(crate) timer: Timer,
}

/// How long messages last. Of two settings, the later wins; of two that crossed, the longer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Timer {
    pub(crate) version: u64,
    pub(crate) secs: Option<u64>,
    /// The counter or sequence that the chat had reached, which places the change among its messages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) after: Option<u64>,
}

/// The policy that the account's devices agree on. The highest version wins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SharedPolicy {
    pub(crate) version: Stamp,
    pub(crate) policy: ReadReceiptPolicy,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ArchiveKey {
    /// The device list with which it came into force.
    pub(crate) since: ListVersion,
    pub(crate) key: Secret,
}
