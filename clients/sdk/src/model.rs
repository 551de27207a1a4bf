//! What an app sees: chats, messages, ticks and events. Their JSON is that of the command line.

use std::{fmt, path::PathBuf, str::FromStr};

use restante_protocol::{Address, ConversationUri, Domain, MessageId, Time, ack::AckState};
use serde::{Deserialize, Serialize};

use crate::Error;

/// Where a message belongs: with one person, or in a group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Chat {
    /// With the person at this address.
    Direct(Address),
    /// In this conversation.
    Group(ConversationUri),
}

/// How far a sent message has come. It never goes back, and `Failed` is final.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// In the outbox; no relay has confirmed it.
    Queued,
    /// Tick 1: the recipient's relay has stored it.
    DeliveredRecipientRelay,
    /// Tick 2: a device of the recipient has decrypted and stored it.
    DeliveredClient,
    /// Tick 3: the recipient has read it.
    Read,
    /// Refused for good, or unconfirmed for 24 hours.
    Failed,
}

impl State {
    /// Whether the message has `tick`. A failed one has none, although `Failed` sorts last.
    pub fn has_reached(self, tick: Self) -> bool {
        self == tick || (self > tick && self != Self::Failed)
    }
}

/// What a relay learns from a post, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Route {
    /// Only a mailbox.
    Anonymous,
    /// The recipient.
    Sealed,
    /// Sender and recipient.
    Identified,
    /// The group and its members.
    Conversation,
}

/// The ticks of one sent message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The message.
    pub id: MessageId,
    /// Its chat.
    pub to: Chat,
    /// In a group, ticks 2 and 3 mean all other members.
    pub state: State,
    /// The least private route that it took, or the one it will try first.
    pub route: Route,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Its place in a group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
}

/// Picks one message of the history: pass a `&`[`Message`], or a [`MessageId`].
///
/// Authors choose their ids, so one can reuse another's. An id alone then fails with
/// `ambiguous_message`.
#[derive(Clone, Debug)]
pub struct MessageRef {
    pub(crate) id: MessageId,
    pub(crate) from: Option<Address>,
}

impl MessageRef {
    /// The message with this id by this author.
    pub fn new(id: MessageId, from: Address) -> Self {
        Self { id, from: Some(from) }
    }
}

impl From<MessageId> for MessageRef {
    fn from(id: MessageId) -> Self {
        Self { id, from: None }
    }
}

impl From<&Message> for MessageRef {
    fn from(message: &Message) -> Self {
        Self::new(message.id, message.from.clone())
    }
}

/// A message in the history. Everything in it but `from` and `chat` is the sender's to choose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// Unique among its author's messages.
    pub id: MessageId,
    /// Its author.
    pub from: Address,
    /// Where it belongs.
    pub chat: Chat,
    /// Exactly as it was sent.
    pub text: String,
    /// By the author's clock. For display only: it never decides order.
    #[serde(with = "rfc3339")]
    pub sent_at: Time,
    /// Fetch it with [`crate::Client::download`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<FileInfo>,
    /// Its place in a group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
    /// An app-defined content type.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// App-defined content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<serde_json::Value>,
    /// The message that it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refers_to: Option<MessageId>,
    /// Its ticks, if this account sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    /// From a stranger who has not been accepted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub request: bool,
    /// From a holder of a group's secret who is no member. `from` is then `unverified.invalid`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unverified: bool,
    /// Received, and not yet read on any device of the account.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unread: bool,
}

/// A file that came with a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileInfo {
    /// For display. It holds no separator or control character.
    pub name: String,
    /// In bytes.
    pub size: u64,
}

/// Something that happened, in the order that this device learned of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// From someone else, or from another device of this account.
    Message(Message),
    /// A tick turned.
    Status(Status),
    /// A contact or a fellow member has a new recovery key. See [`crate::IdentityChange`].
    #[non_exhaustive]
    IdentityChanged {
        /// The contact.
        address: Address,
    },
    /// Mail was set aside. Where the sender is known, they are asked to send it again.
    #[non_exhaustive]
    Unreadable {
        /// A stable word, such as `undecryptable`.
        reason: String,
        /// The sender, if known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        from: Option<Address>,
    },
    /// An invitation to a group, for [`crate::Client::accept_invitation`].
    #[non_exhaustive]
    Invitation {
        /// The group.
        uri: ConversationUri,
        /// Who invites.
        from: Address,
        /// As the inviter gives it.
        title: String,
    },
    /// A group's membership or rules changed.
    #[non_exhaustive]
    Group {
        /// The group.
        uri: ConversationUri,
        /// `joined`, `removed`, `left`, `role`, `rekeyed` or `halted`. More may come.
        change: String,
        /// Whom it concerns.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        member: Option<Address>,
        /// Who made the change.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<Address>,
    },
    /// A contact is calling. See [`crate::Client::answer`].
    #[non_exhaustive]
    Call {
        /// The call.
        id: MessageId,
        /// The caller.
        from: Address,
    },
    /// A call was ended or declined.
    #[non_exhaustive]
    CallEnded {
        /// The call.
        id: MessageId,
    },
}

/// A message to send.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Draft {
    /// At most [`crate::limits::TEXT_BYTES`].
    pub text: String,
    /// A file of at most [`crate::limits::FILE_BYTES`]. It must stay as it is until tick 1.
    pub file: Option<PathBuf>,
    /// An app-defined content type, such as `text/html`.
    pub content_type: Option<String>,
    /// App-defined content, of at most [`crate::limits::DATA_BYTES`] as JSON.
    pub data: Option<serde_json::Value>,
    /// The message that this one answers.
    pub refers_to: Option<MessageId>,
    /// Sending again with the same key, to the same chat, sends nothing new.
    pub key: Option<String>,
}

impl Draft {
    /// Plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A file with no caption.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self { file: Some(path.into()), ..Self::default() }
    }
}

impl State {
    /// `·`, `✓`, `✓✓`, `✓✓✓` or `✗`.
    pub fn glyph(self) -> &'static str {
        match self {
            Self::Queued => "·",
            Self::DeliveredRecipientRelay => "✓",
            Self::DeliveredClient => "✓✓",
            Self::Read => "✓✓✓",
            Self::Failed => "✗",
        }
    }

    pub(crate) fn attested(state: AckState) -> Self {
        match state {
            AckState::DeliveredClient => Self::DeliveredClient,
            AckState::Read => Self::Read,
        }
    }
}

impl Chat {
    /// The relay that takes its mail.
    pub(crate) fn domain(&self) -> Domain {
        match self {
            Self::Direct(address) => address.domain(),
            Self::Group(uri) => uri.authority.clone(),
        }
    }
}

impl From<Address> for Chat {
    fn from(address: Address) -> Self {
        Self::Direct(address)
    }
}

impl From<ConversationUri> for Chat {
    fn from(uri: ConversationUri) -> Self {
        Self::Group(uri)
    }
}

impl FromStr for Chat {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self, Error> {
        Ok(if text.contains("://") {
            Self::Group(text.parse()?)
        } else {
            Self::Direct(text.parse()?)
        })
    }
}

impl TryFrom<String> for Chat {
    type Error = Error;
    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Chat> for String {
    fn from(chat: Chat) -> Self {
        chat.to_string()
    }
}

impl fmt::Display for Chat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct(address) => address.fmt(f),
            Self::Group(uri) => uri.fmt(f),
        }
    }
}

mod rfc3339 {
    use restante_protocol::Time;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(super) fn serialize<S: Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(time)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Time, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
