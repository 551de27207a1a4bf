//! The user's and the app's choices.

use std::{collections::BTreeSet, fmt, str::FromStr};

use ed25519_dalek::SigningKey;
use restante_protocol::{Address, Bytes, PublicKey, Time, public_key};
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorCode, Result};

/// What this account has decided about someone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Standing {
    /// Nothing yet. Their messages are shown as requests, and they hold no token or mailbox.
    #[default]
    Stranger,
    /// They may write by the private routes.
    Accepted,
    /// Their mail is thrown away, unacknowledged.
    Blocked,
}

/// What a contact's relay last said of their account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AccountState {
    /// Mail passes.
    #[default]
    Active,
    /// Nothing passes either way until it is resumed.
    Suspended,
    /// It has been deleted, or is invite-only and no longer open to this account. Nothing passes either way.
    Gone,
}

/// What follows `Event::IdentityChanged`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IdentityChange {
    /// Nothing passes either way until `Client::trust` is called.
    #[default]
    Block,
    /// The new keys are trusted at once, and mail goes on. Whoever controls the relay or the
    /// login can then take a contact's place, and only the event shows it.
    Notify,
}

/// This account's place in a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GroupStanding {
    /// An invitation waits for an answer.
    Invited,
    /// A manager has added it, and that has yet to be checked or the manager to be pinned.
    Added,
    /// It has accepted, and the authority has yet to seat it.
    Joining,
    /// It is a member.
    Member,
    /// It has left, and the authority has yet to be told.
    Leaving,
    /// It has left, been removed, or declined.
    Gone,
    /// The authority has signed a history that does not verify, or two different ones.
    Halted,
}

/// The recipient's own choices, which no sender can change. They hold on all of the account's devices.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct GroupPreferences {
    /// Its mail wakes no phone.
    pub muted: bool,
    /// A message that mentions this account notifies even while the group is muted. The relay cannot
    /// see a mention, so it then wakes the phone for every message, and the client decides.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mentions_through_mute: bool,
    /// Its mail goes into the history with no event, no wake and no receipt.
    pub quarantined: bool,
    /// The account's relay cancels its mail, and its invitations are thrown away.
    pub blocked: bool,
    /// Where the app files it.
    pub collection: Option<String>,
    /// The app's labels for it.
    pub tags: BTreeSet<String>,
}

/// How the user keeps one chat. It holds on all of the account's devices.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ChatPreferences {
    /// It makes no notification before this time.
    #[serde(serialize_with = "super::times::optional", skip_serializing_if = "Option::is_none")]
    pub muted_until: Option<Time>,
    /// It stays at the top of the list.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
    /// It is in the list of archived chats, also when a message comes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub archived: bool,
    /// It is shown as unread until it is next read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub marked_unread: bool,
    /// Text that has not been sent: at most `limits::DRAFT_BYTES`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub draft: String,
}

/// Whom this account tells that it has read their messages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReadReceiptPolicy {
    /// Whether anyone is told.
    pub enabled: bool,
    /// Those who are never told.
    pub disabled_for: BTreeSet<Address>,
}

impl Default for ReadReceiptPolicy {
    fn default() -> Self {
        Self { enabled: true, disabled_for: BTreeSet::new() }
    }
}

impl ReadReceiptPolicy {
    pub(crate) fn allows(&self, address: &Address) -> bool {
        self.enabled && !self.disabled_for.contains(address)
    }
}

/// The public key of a `Manager`, as the relay's operator and the app pin it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ManagerKey(pub(crate) PublicKey);

impl ManagerKey {
    /// The public half of 32 secret bytes.
    pub fn of(secret: &[u8; 32]) -> Self {
        Self(public_key(&SigningKey::from_bytes(secret)))
    }
}

impl fmt::Display for ManagerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for ManagerKey {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        Bytes::from_base64(text.trim()).map(Self).ok_or_else(|| {
            Error::invalid(ErrorCode::InvalidKey, "a manager's key is 32 bytes in base64")
        })
    }
}
