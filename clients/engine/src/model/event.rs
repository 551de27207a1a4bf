//! What an app is told of.

use restante_protocol::{Address, ConversationUri, MessageId};
use serde::{Deserialize, Serialize};

use super::{
    choices::AccountState,
    message::{Chat, Message, Status},
};

/// Something that happened, in the order that this device learned of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// From someone else, or from another device of this account.
    Message(Message),
    /// A message has been edited or retracted, or its reactions have changed. It is given as it now stands.
    MessageChanged(Message),
    /// Another device of this account has deleted a message, and so it has gone from this one.
    #[non_exhaustive]
    MessageDeleted {
        /// Where it was.
        chat: Chat,
        /// The message.
        id: MessageId,
        /// Its author.
        from: Address,
    },
    /// Another device of this account has changed the settings or the read-receipt policy, or has
    /// turned the backup on or off. Read them again.
    SettingsChanged,
    /// Someone is typing. It is never stored, so only the process that is connected hears of it.
    #[non_exhaustive]
    Typing {
        /// Where.
        chat: Chat,
        /// Who. Show it for some seconds, or until their message comes.
        from: Address,
    },
    /// A tick turned.
    Status(Status),
    /// Messages are missing from a chat, or the count of a gap has changed. See [`Message::missing`].
    #[non_exhaustive]
    Gap {
        /// The chat.
        chat: Chat,
        /// The gap's row in the history.
        id: MessageId,
        /// How many are missing now. At 0 the gap is filled, and its row has gone.
        missing: u64,
    },
    /// A contact or a fellow member has a new recovery key. See `IdentityChange`.
    #[non_exhaustive]
    IdentityChanged {
        /// The contact.
        address: Address,
    },
    /// A contact's account has been suspended, has gone, or is back. What was sent to them and has no tick 2
    /// arrives only if it comes back.
    #[non_exhaustive]
    AccountChanged {
        /// The contact.
        address: Address,
        /// What it is now.
        account: AccountState,
    },
    /// Mail was set aside, and a known sender is asked to send it again. Two reasons need the user:
    /// `needs_acceptance` waits until they accept the sender, and `needs_identified_route` until they allow that route.
    #[non_exhaustive]
    Unreadable {
        /// A stable word, such as `undecryptable`.
        reason: String,
        /// The sender, if known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        from: Option<Address>,
    },
    /// An invitation to a group, for `Client::accept_invitation`.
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
        /// `joined`, `removed`, `left`, `vacated` (their account is gone), `role`, `rekeyed` or `halted`;
        /// or by the app `details`, `closed` or `reopened`. More may come.
        change: String,
        /// Whom it concerns.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        member: Option<Address>,
        /// Who made the change. Absent for the manager, and for the authority, which vacates seats and names a last admin's successor.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<Address>,
    },
    /// A contact is calling. See `Client::answer`.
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
    /// Earlier messages have come to a device that was linked or recovered, newest first. They raise no
    /// events of their own, so read the chats again.
    #[non_exhaustive]
    History {
        /// How many messages have been gone through. Some come twice.
        done: u64,
        /// How many there are, as far as is known. It equals `done` once all have come.
        total: u64,
    },
    /// A group's earlier messages have come from one of its members. They raise no events of their own.
    #[non_exhaustive]
    SharedHistory {
        /// The group.
        uri: ConversationUri,
        /// How many of them were new here.
        messages: u64,
    },
    /// The backup does not hold all that it should.
    #[non_exhaustive]
    Backup {
        /// `files_dropped` (the oldest, at the quota), `backup_full` (text no longer fits),
        /// `backup_damaged`, `backup_rolled_back`, or the code of another error that has stopped a write.
        problem: String,
    },
    /// The disk is full. Mail waits on the relay, and the client carries on when there is room.
    /// Only the process that met it is told, once each time.
    DiskFull,
}
