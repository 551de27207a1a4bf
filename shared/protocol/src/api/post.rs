//! Handing mail to a relay, by each of the three routes.

use serde::{Deserialize, Serialize};

use super::Done;
use crate::{
    Address, Blob, DeviceId, MessageId, Problem,
    ack::Ack,
    capability::{DeliveryToken, LinkToken, SendAddress},
    identity::ListVersion,
    limits,
};

calls! {
    "POST /messages": PostIdentified => 202 Posted;
    "POST /acks": PostAcks => 202 Posted;
    "POST /sealed": PostSealed => 202 Posted;
    "POST /mailboxes/post": PostAnonymous => 202 Posted;
    // As long as the path of a real post.
    "POST /mailboxes/noop": PostCover => 202 Posted;
    "POST /mailboxes/typing": PostTyping => 202 Done;
}

/// The header in which `POST /acks` shows a link to an invite-only recipient.
pub const LINK_HEADER: &str = "restante-link";

/// Names sender and recipient. The only post that is signed.
#[derive(Debug, Serialize, Deserialize)]
pub struct PostIdentified {
    pub id: MessageId,
    #[serde(flatten)]
    pub mail: Addressed,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<LinkToken>,
}

/// Names only the recipient.
#[derive(Debug, Serialize, Deserialize)]
pub struct PostSealed {
    #[serde(flatten)]
    pub mail: Addressed,
    pub token: DeliveryToken,
}

/// Names only a mailbox.
#[derive(Debug, Serialize, Deserialize)]
pub struct PostAnonymous {
    pub mailbox: SendAddress,
    pub body: Blob,
    #[serde(default)]
    pub wake: bool,
}

/// Is checked, answered like a stored post, and thrown away.
#[derive(Debug, Serialize, Deserialize)]
pub struct PostCover {
    /// Random, to match the length of [`PostAnonymous`].
    pub mailbox: SendAddress,
    pub body: Blob,
    #[serde(default)]
    pub wake: bool,
}

/// Is pushed to the socket that listens to a mailbox, if there is one. It is never stored.
#[derive(Debug, Serialize, Deserialize)]
pub struct PostTyping {
    pub mailbox: SendAddress,
    pub body: Blob,
}

/// One ack, or an array of acks between the same two people.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected an ack envelope, or an array of them")]
pub enum PostAcks {
    One(Box<Ack>),
    Many(Vec<Ack>),
}

/// Ciphertext for some devices of one account.
#[derive(Debug, Serialize, Deserialize)]
pub struct Addressed {
    pub to: Address,
    /// The device list that the sender encrypted for.
    pub list: ListVersion,
    pub copies: Vec<DeviceCopy>,
    /// Whether a sleeping phone should be woken.
    #[serde(default)]
    pub wake: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceCopy {
    pub device: DeviceId,
    pub body: Blob,
}

/// The answer to a post. Every drop is the default value, `{}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Posted {
    /// Tick 1.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stored: bool,
    /// Which copies of addressed mail were stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceId>,
}

impl Posted {
    pub const STORED: Self = Self { stored: true, devices: Vec::new() };
}

impl Addressed {
    /// Checks what can be checked without knowing whether the recipient exists.
    pub fn check(&self) -> Result<(), Problem> {
        Problem::at_most("copies", self.copies.len(), limits::DEVICES)?;
        let devices: std::collections::BTreeSet<_> =
            self.copies.iter().map(|copy| copy.device).collect();
        if devices.is_empty() || devices.len() != self.copies.len() {
            return Err(Problem::bad_request(
                "copies must name at least one device, and each once",
            ));
        }
        self.copies.iter().try_for_each(|copy| check_body(&copy.body))
    }
}

/// Refuses a body that is not padded to one of the size classes.
pub fn check_body(body: &[u8]) -> Result<(), Problem> {
    check_size(body, limits::BODY_SIZES)
}

pub(super) fn check_size(body: &[u8], sizes: [usize; 4]) -> Result<(), Problem> {
    let [.., largest] = sizes;
    Problem::at_most("bytes in a body", body.len(), largest)?;
    if sizes.contains(&body.len()) {
        return Ok(());
    }
    Err(Problem::bad_request(format!("a body is padded to one of {sizes:?} bytes")))
}

pub fn check_typing(body: &[u8]) -> Result<(), Problem> {
    Problem::at_most("bytes in a typing notice", body.len(), limits::TYPING_BYTES)
}
