//! Chats, messages and their ticks.

use std::{fmt, path::PathBuf, str::FromStr};

use restante_protocol::{Address, ConversationUri, Domain, MessageId, Time, ack::AckState};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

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

impl Chat {
    /// The relay that takes its mail.
    #[doc(hidden)]
    pub fn domain(&self) -> Domain {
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
    fn from_str(text: &str) -> Result<Self> {
        Ok(if text.contains("://") {
            Self::Group(text.parse()?)
        } else {
            Self::Direct(text.parse()?)
        })
    }
}

impl TryFrom<String> for Chat {
    type Error = Error;
    fn try_from(text: String) -> Result<Self> {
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
    /// Refused for good, or still unconfirmed after 24 hours of attempts.
    Failed,
}

impl State {
    /// Whether the message has `tick`. A failed one has none, although `Failed` sorts last.
    pub fn has_reached(self, tick: Self) -> bool {
        self == tick || (self > tick && self != Self::Failed)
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
    /// Why it failed, or why `Client::send` has left it queued.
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
    #[doc(hidden)]
    pub id: MessageId,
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
    #[serde(with = "super::times")]
    pub sent_at: Time,
    /// Fetch it with `Client::download`.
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
    /// Its author in a group is in doubt. Either `from` wrote it under other keys than the user has trusted,
    /// or it is from a holder of the group's secret who is no member, and `from` is `unverified.invalid`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unverified: bool,
    /// It is from before this account joined the group, and another member than its author has passed
    /// it on. Its author, text and time are that member's word.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub passed_on: bool,
    /// Received, and not yet read on any device of the account.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unread: bool,
    /// Set on a row that is no message but a gap: so many are missing here. Its text is empty, and
    /// it goes away if they come after all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing: Option<u64>,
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

/// A message to send.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Draft {
    /// At most `limits::TEXT_BYTES`.
    pub text: String,
    /// A file of at most `limits::FILE_BYTES`. It is copied before the call returns.
    pub file: Option<PathBuf>,
    /// An app-defined content type, such as `text/html`.
    pub content_type: Option<String>,
    /// App-defined content, of at most `limits::DATA_BYTES` as JSON.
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

/// Which messages to list. Every field that is set must match.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Query {
    /// In this chat.
    pub chat: Option<Chat>,
    /// By this author.
    pub from: Option<Address>,
    /// Sent at or after this time, by the author's clock.
    pub since: Option<Time>,
    /// Sent before this time.
    pub until: Option<Time>,
    /// Of this app-defined type.
    pub content_type: Option<String>,
    /// Sent by this account, and in this state.
    pub state: Option<State>,
    /// Not yet read.
    pub unread: bool,
    /// Holding all of these words, or words that start with them, in any case or accent.
    /// A word of one or two letters matches only itself.
    pub text: Option<String>,
    /// Earlier than this message: give the first of one page to get the page before it.
    /// A message that was deleted in the last day still marks its place.
    pub before: Option<MessageId>,
    /// Only the newest so many.
    pub limit: Option<usize>,
}

impl Query {
    /// All of one chat.
    pub fn chat(chat: impl Into<Chat>) -> Self {
        Self { chat: Some(chat.into()), ..Self::default() }
    }

    /// A search of every chat.
    pub fn search(text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }
}
