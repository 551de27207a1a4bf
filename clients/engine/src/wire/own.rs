//! What the devices of one account tell each other, and what its recovery record holds.

use restante_protocol::{
    Address, Bytes, ConversationUri, DeviceId, MessageId, PublicKey, Secret, Time,
    capability::{LinkToken, SendAddress},
    identity::{Identity, ListVersion},
};
use serde::{Deserialize, Serialize};

use super::{Letter, Tokens};
use crate::model::{Chat, GroupPreferences, GroupStanding, ReadReceiptPolicy, Route, Standing};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OwnNote {
    /// A message that has reached tick 1.
    Sent {
        to: Address,
        letter: Letter,
        route: Route,
    },
    Read {
        chat: Chat,
        messages: Vec<MessageId>,
    },
    Contacts(Vec<SharedContact>),
    Chat(ChatState),
    Group(SharedGroup),
    Policy(SharedPolicy),
    ArchiveKey(ArchiveKey),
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
    /// The higher wins.
    pub(crate) version: (u64, Bytes<4>),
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
}

/// The policy that the account's devices agree on. The highest version wins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SharedPolicy {
    pub(crate) version: (u64, Option<Bytes<8>>),
    pub(crate) policy: ReadReceiptPolicy,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ArchiveKey {
    /// The device list with which it came into force.
    pub(crate) since: ListVersion,
    pub(crate) key: Secret,
}
