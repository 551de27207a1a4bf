//! Routes between relays, and the forwarding that a relay does for its own users.
//!
//! A relay signs as the address `relay.<its domain>`, with a key from its well-known document.
//! The signature names its audience, so it is worthless at any other relay.

use serde::{Deserialize, Serialize};

use super::{
    Done,
    conversation::{Delivered, Invite, MemberKeys, News, ObligationState},
    post::DeviceCopy,
};
use crate::{
    Address, Blob, Bytes, ConversationId, ConversationUri, DeviceId, Domain, PublicKey,
    ack::Ack,
    capability::DownloadKey,
    conversation::Policy,
    identity::{Identity, ListVersion},
};

calls! {
    "POST /federation/vouch": Vouch => 200 Identity;
    "POST /federation/deliveries": Provide => 200 Provided;
    "POST /federation/member-changed": MemberChanged => 200 Done;
    "POST /forward": Forward => 200 Forwarded;
    "POST /forward/chunk": ForwardChunk => 200 ForwardedChunk;
}

/// Asks a sender's relay for their device list. It answers only if the evidence fits, so an
/// invite-only name stays hidden from a relay that its owner has not written to.
#[derive(Debug, Serialize, Deserialize)]
pub struct Vouch {
    pub address: Address,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// The signing key of one of their devices.
    Key(PublicKey),
    /// An ack that they signed.
    Ack(Box<Ack>),
}

/// From a conversation's authority to the relay of some of its members.
#[derive(Debug, Serialize, Deserialize)]
pub struct Provide {
    /// Random. A request that is replayed is refused; a retry has a new nonce.
    pub nonce: Bytes<16>,
    pub uri: ConversationUri,
    pub consignment: Consignment,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Consignment {
    /// A message, for those of one page of members who are at this relay.
    Message {
        message: Delivered,
        page: usize,
        recipients: Vec<(Address, Vec<DeviceCopy>)>,
        /// It wakes no phone.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        silent: bool,
    },
    /// A member is typing. It is for the sockets of these other members.
    Typing {
        recipients: Vec<Address>,
        body: Blob,
    },
    Invitation {
        invite: Box<Invite>,
        policy: Policy,
    },
    /// Asks what has become of these members' accounts. At most a page of them.
    Accounts {
        members: Vec<KnownAccount>,
    },
    /// Anything else, for one member: for one device, or for all.
    Note {
        to: Address,
        device: Option<DeviceId>,
        news: News,
    },
}

/// A member's account, as their conversation's authority last saw it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownAccount {
    pub address: Address,
    pub recovery_key: PublicKey,
    pub identity_key: PublicKey,
    pub list: ListVersion,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Provided {
    /// For each recipient, in order. `pending` asks for another attempt.
    pub states: Vec<ObligationState>,
    /// For each account that was asked about, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accounts: Vec<AccountStatus>,
}

/// What has become of a [`KnownAccount`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccountStatus {
    /// It is there, and may be suspended.
    Unchanged,
    /// It has a newer device list. Only a conversation that it admits is told so.
    Keys(Box<MemberKeys>),
    /// It has been deleted or reset, or never was.
    Gone,
}

/// From a member's relay to a conversation's authority: a device or the account has ended. The authority
/// then asks with [`Consignment::Accounts`], so a repeat does no harm.
#[derive(Debug, Serialize, Deserialize)]
pub struct MemberChanged {
    pub conversation: ConversationId,
    pub member: Address,
}

/// Has one's own relay make a request to another, which then sees no IP address of the user's.
#[derive(Debug, Serialize, Deserialize)]
pub struct Forward {
    pub domain: Domain,
    pub route: String,
    #[serde(default)]
    pub headers: Vec<(String, String)>,
    pub body: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Forwarded {
    pub status: u16,
    pub body: String,
}

/// Has one's own relay fetch a chunk of a file from another's storage.
#[derive(Debug, Serialize, Deserialize)]
pub struct ForwardChunk {
    pub domain: Domain,
    pub key: DownloadKey,
    pub index: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ForwardedChunk {
    pub chunk: Option<Blob>,
}

impl From<&Identity> for KnownAccount {
    fn from(identity: &Identity) -> Self {
        Self {
            address: identity.address.clone(),
            recovery_key: identity.recovery_key,
            identity_key: identity.identity_key,
            list: identity.list,
        }
    }
}

impl Evidence {
    /// A revoked device keeps its certificate, so the signer of an ack must also still be listed.
    pub fn fits(&self, identity: &Identity) -> bool {
        match self {
            Self::Key(key) => identity.lists(key),
            Self::Ack(ack) => {
                ack.verify_from(identity).is_ok()
                    && ack
                        .session_proof
                        .as_ref()
                        .is_none_or(|proof| identity.lists(&proof.signing_key))
            }
        }
    }
}
