//! What happens to an account.

use crate::{AccountState, Message, Status};

/// Something that happened, in the order that this device learned of it.
#[derive(uniffi::Enum)]
pub enum Event {
    /// From someone else, or from another device of this account.
    MessageReceived { message: Message },
    /// A sent message's delivery status has changed.
    StatusChanged { status: Status },
    /// Messages are missing from a chat, or that count has changed. `id` is the gap's row in the
    /// history. At 0 they have all come, and the row has gone.
    Gap { chat: String, id: String, missing: u64 },
    /// A contact or a fellow member has a new recovery key. A contact's mail waits until it is trusted.
    IdentityChanged { address: String },
    /// A contact's account has been suspended or deleted, or is active again.
    AccountChanged { address: String, account: AccountState },
    /// Mail was set aside, and a known sender is asked to send it again. Two reasons need the user:
    /// `needs_acceptance` waits until they accept the sender, and `needs_identified_route` until they allow that route.
    Unreadable { reason: String, sender: Option<String> },
    /// An invitation to a group. The title is as the inviter gives it.
    Invited { uri: String, sender: String, title: String },
    /// `change` is `joined`, `removed`, `left`, `vacated`, `role`, `rekeyed` or `halted`; or by the app
    /// `details`, `closed` or `reopened`. A seat is vacated when its account is deleted or reset. `changed_by` is absent unless a member did it.
    GroupChanged { uri: String, change: String, member: Option<String>, changed_by: Option<String> },
    /// A contact is calling.
    CallReceived { id: String, sender: String },
    /// A call was ended or declined.
    CallEnded { id: String },
    /// Earlier messages have come to a device that was linked or recovered, with no events of their
    /// own. `total` may grow, and equals `done` once all have come.
    HistoryProgress { done: u64, total: u64 },
    /// This many of a group's earlier messages have come from a member, with no events of their own.
    HistoryShared { uri: String, messages: u64 },
    /// `problem` is `files_dropped`, `backup_full`, `backup_damaged` or `backup_rolled_back`. More may come.
    BackupProblem { problem: String },
    /// The disk is full. Mail waits on the relay, and the client carries on when there is room.
    DiskFull,
    /// Something for which these bindings have no case, in the JSON of the command line.
    Other { json: String },
    /// A message has been edited or retracted, or its reactions have changed. It is given as it now stands.
    MessageChanged { message: Message },
    /// Someone is typing. Show it for some seconds, or until their message comes.
    Typing { chat: String, sender: String },
    /// Another device of this account has deleted a message, and so it has gone from this one.
    MessageDeleted { chat: String, id: String, sender: String },
    /// Another device of this account has changed the settings or the read-receipt policy, or has
    /// turned the backup on or off. Read them again.
    SettingsChanged,
}

/// An event, and the id by which to say that it has been handled.
#[derive(uniffi::Record)]
pub struct PendingEvent {
    pub id: i64,
    pub event: Event,
}

impl From<restante::Event> for Event {
    fn from(event: restante::Event) -> Self {
        use restante::Event as Sdk;
        let text = |address: restante::Address| address.to_string();
        match event {
            Sdk::Message(message) => Self::MessageReceived { message: message.into() },
            Sdk::MessageChanged(message) => Self::MessageChanged { message: message.into() },
            Sdk::MessageDeleted { chat, id, from, .. } => Self::MessageDeleted {
                chat: chat.to_string(),
                id: id.to_string(),
                sender: text(from),
            },
            Sdk::SettingsChanged => Self::SettingsChanged,
            Sdk::Typing { chat, from, .. } => {
                Self::Typing { chat: chat.to_string(), sender: text(from) }
            }
            Sdk::Status(status) => Self::StatusChanged { status: status.into() },
            Sdk::Gap { chat, id, missing, .. } => {
                Self::Gap { chat: chat.to_string(), id: id.to_string(), missing }
            }
            Sdk::IdentityChanged { address, .. } => {
                Self::IdentityChanged { address: text(address) }
            }
            Sdk::AccountChanged { address, account, .. } => {
                Self::AccountChanged { address: text(address), account: account.into() }
            }
            Sdk::Unreadable { reason, from, .. } => {
                Self::Unreadable { reason, sender: from.map(text) }
            }
            Sdk::Invitation { uri, from, title, .. } => {
                Self::Invited { uri: uri.to_string(), sender: text(from), title }
            }
            Sdk::Group { uri, change, member, by, .. } => Self::GroupChanged {
                uri: uri.to_string(),
                change,
                member: member.map(text),
                changed_by: by.map(text),
            },
            Sdk::Call { id, from, .. } => {
                Self::CallReceived { id: id.to_string(), sender: text(from) }
            }
            Sdk::CallEnded { id, .. } => Self::CallEnded { id: id.to_string() },
            Sdk::History { done, total, .. } => Self::HistoryProgress { done, total },
            Sdk::SharedHistory { uri, messages, .. } => {
                Self::HistoryShared { uri: uri.to_string(), messages }
            }
            Sdk::Backup { problem, .. } => Self::BackupProblem { problem },
            Sdk::DiskFull => Self::DiskFull,
            other => Self::Other { json: serde_json::to_string(&other).unwrap_or_default() },
        }
    }
}
