//! The work that a client has to do, on the network or at a later time.
//!
//! A job only names its work. Whether it is due follows from the stored state, by one function,
//! `store::next_due`, which runs for every job that a transaction has touched. So a job cannot be
//! lost while its cause remains, and running one twice does no harm.

mod table;

use restante_db::Row;
use restante_protocol::{Address, Bytes, ConversationUri, DeviceId, Domain};
use serde::{Deserialize, Serialize};

use crate::model::Chat;

pub use table::{DueJob, Setback, due_job, due_jobs, end_backoffs, time_to_next_job};
pub(crate) use table::{back_off, reset_backoff, set_due};

/// In the order in which due jobs start.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    /// Brings a store that is an old copy up to date.
    RenewOldCopy,
    /// Merges the recovery record, which has what the account's other devices chose while this one was away.
    ReadRecoveryRecord,
    /// Collects the secrets of the first device, which this one has become.
    FetchPromotion,
    /// Gives the relay the account's new delivery and presence tokens.
    PublishTokens,
    /// Registers or revokes a contact's link, and makes their mailbox.
    PrepareRoutes(Address),
    /// Queues the account's profile, or a group's details, for a chat that has not had them.
    Announce(Chat),
    /// Sends a contact, or the account's other devices, their packets.
    Post(Address),
    /// Tells a group's authority what has changed, and sends the group's drafts.
    PostToGroup(ConversationUri),
    /// Uploads a message's long text, or its file.
    Upload {
        message: Row,
        file: bool,
    },
    /// Looks up someone whom the change log has named, or whose mail waits for their keys.
    LookUp(Address),
    /// Has a group's authority ask about members whom the change log has named.
    CheckMembers(ConversationUri),
    /// Fetches a group's new revisions.
    SyncGroup(ConversationUri),
    /// Fetches the messages of a group that this device lacks.
    FetchBacklog(ConversationUri),
    /// Asks the account's relay which groups it is in.
    ListGroups,
    /// Fetches a text that was too long for an entry.
    FetchText {
        message: Row,
        from: Address,
    },
    /// Gives a device that has just joined the account the history.
    HandOver(DeviceId),
    /// Fetches the history that someone has left for this device. The account's own includes the backup.
    FetchHistory(Address),
    /// Asks a group's members for what was said before the account joined.
    RequestHistory(ConversationUri),
    /// Gives that to the members who have asked.
    ShareHistory(ConversationUri),
    /// Looks again at deferred input whose time has come.
    RetryDeferred,
    /// Has the relay delete the entries that are stored here.
    Release,
    /// Sends the ticks that are owed for someone's direct messages.
    Acknowledge(Address),
    /// Sends the ticks that are owed to one author in a group.
    AcknowledgeInGroup(ConversationUri, Address),
    /// Asks a group's members for the keys that this device lacks.
    RequestKeys(ConversationUri),
    /// Gives a group's keys to the members on one relay who have asked for them.
    TransferKeys(ConversationUri, Domain),
    /// Asks a device for the ack that is overdue.
    CheckLink(Address, DeviceId),
    /// Retires or closes the mailboxes that have been replaced.
    CloseMailboxes,
    /// Closes the mailboxes of a device that is no longer listed.
    CloseMailboxesOf(DeviceId),
    PublishPrekeys,
    StockMailboxTokens,
    PublishWakeToken,
    SaveRecoveryRecord,
    /// Revokes the devices that have logged out.
    RevokeLoggedOut,
    /// Merges the backup and writes it, or deletes it once it has been turned off.
    SaveBackup,
    /// Adds to the backup the files that this device has sent or fetched.
    SaveFiles,
    /// Asks the relay whether its accounts come from a login.
    AskAboutLogin,
    /// Deletes the client's copy of a file that it no longer has to send.
    DiscardCopy(Bytes<16>),
}

/// Jobs of one class and relay share a limit on how many run at once, and hold up no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobClass {
    Sending,
    Receiving,
    Receipts,
    Files,
    BackupFiles,
    History,
    /// Upkeep that no message waits for.
    Chores,
}

impl Job {
    /// The jobs that every device of an account has.
    pub(crate) const ROUTINE: [Self; 12] = [
        Self::FetchPromotion,
        Self::ListGroups,
        Self::PublishTokens,
        Self::PublishPrekeys,
        Self::StockMailboxTokens,
        Self::PublishWakeToken,
        Self::SaveRecoveryRecord,
        Self::ReadRecoveryRecord,
        Self::AskAboutLogin,
        Self::RevokeLoggedOut,
        Self::SaveBackup,
        Self::SaveFiles,
    ];

    /// The job that sends a chat's messages.
    pub fn for_chat(chat: &Chat) -> Self {
        match chat {
            Chat::Direct(address) => Self::Post(address.clone()),
            Chat::Group(uri) => Self::PostToGroup(uri.clone()),
        }
    }

    pub fn class(&self) -> JobClass {
        match self {
            Self::Announce(_)
            | Self::Post(_)
            | Self::PostToGroup(_)
            | Self::Upload { file: false, .. } => JobClass::Sending,
            Self::RenewOldCopy
            | Self::FetchPromotion
            | Self::FetchBacklog(_)
            | Self::ListGroups
            | Self::LookUp(_)
            | Self::CheckMembers(_)
            | Self::SyncGroup(_)
            | Self::FetchText { .. }
            | Self::RetryDeferred
            | Self::Release => JobClass::Receiving,
            Self::Acknowledge(_)
            | Self::AcknowledgeInGroup(..)
            | Self::TransferKeys(..)
            | Self::RequestKeys(_)
            | Self::CheckLink(..) => JobClass::Receipts,
            Self::Upload { file: true, .. } => JobClass::Files,
            Self::SaveFiles => JobClass::BackupFiles,
            Self::HandOver(_)
            | Self::FetchHistory(_)
            | Self::RequestHistory(_)
            | Self::ShareHistory(_) => JobClass::History,
            _ => JobClass::Chores,
        }
    }

    /// The relay that it calls, if that need not be the account's own.
    pub fn relay(&self) -> Option<Domain> {
        match self {
            Self::Post(address)
            | Self::LookUp(address)
            | Self::Acknowledge(address)
            | Self::FetchHistory(address)
            | Self::FetchText { from: address, .. } => Some(address.domain()),
            Self::PostToGroup(uri)
            | Self::CheckMembers(uri)
            | Self::SyncGroup(uri)
            | Self::FetchBacklog(uri)
            | Self::RequestKeys(uri)
            | Self::RequestHistory(uri)
            | Self::ShareHistory(uri)
            | Self::AcknowledgeInGroup(uri, _)
            | Self::TransferKeys(uri, _) => Some(uri.authority.clone()),
            _ => None,
        }
    }

    /// Whether it needs any relay but that of `home`, even behind a group's authority.
    pub fn is_remote(&self, home: &Domain) -> bool {
        let behind = match self {
            Self::AcknowledgeInGroup(_, author) => Some(author.domain()),
            Self::TransferKeys(_, relay) => Some(relay.clone()),
            _ => None,
        };
        self.relay().into_iter().chain(behind).any(|relay| relay != *home)
    }

    /// Its variant's name, which says nothing about whom it concerns.
    pub fn kind(&self) -> String {
        format!("{self:?}").chars().take_while(char::is_ascii_alphabetic).collect()
    }
}
