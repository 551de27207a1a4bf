//! One device of a contact: its session, and the link to it.

use restante_crypto::{channel::Channel, enclosure::PairSecrets};
use restante_protocol::{
    Address, DeviceId, MessageId, Time, capability::SendAddress, prekey::SignedPrekeys,
};
use serde::{Deserialize, Serialize};

use super::Contact;
use crate::{
    error::Result,
    link_state::Link,
    tx::{Record, Tx},
};

/// One device of a contact, as this device knows it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Peer {
    pub(crate) address: Address,
    pub(crate) device: DeviceId,
    pub(crate) channel: Channel,
    pub(crate) pairs: PairSecrets,
    pub(crate) prekeys: Option<SignedPrekeys>,
    /// Until when mail that is sealed to them is sure to open, however long it waits.
    #[serde(default)]
    pub(crate) prekeys_until: Time,
    /// The last lookup had no valid keys for it.
    #[serde(default)]
    pub(crate) keys_refused: bool,
    pub(crate) mailbox: Option<SendAddress>,
    /// It has shown that it knows this device, so envelopes need not carry the device list.
    pub(crate) knows_us: bool,
    #[serde(default)]
    pub(crate) link: Link,
    /// When this device began each of its epochs of the last hour.
    #[serde(default)]
    pub(crate) restarts: Vec<Time>,
    /// When the last packet that it has acknowledged was queued.
    #[serde(default)]
    pub(crate) acked_until: Time,
    /// The last packet that it must acknowledge, until it has.
    #[serde(default)]
    pub(crate) awaited: Option<Awaited>,
    /// When to see whether it has. It is left standing after an ack, which saves a write for each message.
    #[serde(default)]
    pub(crate) check_at: Option<Time>,
    /// The number of the last offer to it, and how far back that reaches.
    #[serde(default)]
    pub(crate) offered: Option<(u64, Time)>,
    /// When this device first heard of it.
    #[serde(default)]
    pub(crate) known_since: Time,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Awaited {
    pub(crate) number: u64,
    pub(crate) since: Time,
    /// The message in it. An ack by the identified route names that, and no number.
    pub(crate) message: Option<MessageId>,
}

impl Record for Peer {
    const KIND: &'static str = "peer";

    fn key(&self) -> Vec<u8> {
        peer_key(&self.address, self.device)
    }
}

impl Peer {
    /// Nothing can be encrypted to it until a lookup brings keys.
    pub(crate) fn lacks_keys(&self) -> bool {
        self.prekeys.is_none() || !self.channel.can_send()
    }

    /// Takes prekeys that the device has sent, unless newer ones are known.
    pub(crate) fn adopt_prekeys(&mut self, keys: SignedPrekeys, until: Time) {
        if self.prekeys.as_ref().is_none_or(|known| known.serial <= keys.serial) {
            (self.prekeys, self.prekeys_until) = (Some(keys), until);
        }
    }
}

pub(crate) fn peer_key(address: &Address, device: DeviceId) -> Vec<u8> {
    [device.as_ref(), address.as_ref()].concat()
}

pub(crate) fn load_peer(tx: &Tx<'_>, address: &Address, device: DeviceId) -> Result<Peer> {
    Ok(tx.get(peer_key(address, device))?.unwrap_or_else(|| Peer {
        address: address.clone(),
        device,
        channel: Channel::default(),
        pairs: PairSecrets::default(),
        prekeys: None,
        prekeys_until: Time::default(),
        keys_refused: false,
        mailbox: None,
        knows_us: false,
        link: Link::default(),
        restarts: Vec::new(),
        acked_until: Time::default(),
        awaited: None,
        check_at: None,
        offered: None,
        known_since: tx.now,
    }))
}

pub(crate) fn load_peers(tx: &Tx<'_>, contact: &Contact) -> Result<Vec<Peer>> {
    contact
        .other_devices(tx)?
        .into_iter()
        .map(|device| load_peer(tx, &contact.address, device))
        .collect()
}
