//! What is known of each person's keys and devices.

mod changes;
mod peer;
mod requests;
mod verified;

use restante_protocol::{
    Address, Bytes, DeviceId, Digest, PublicKey, QueueId, Time, capability::LinkToken,
    identity::Identity, limits,
};
use serde::{Deserialize, Serialize};

use crate::{
    account::{load_keyring, load_me},
    error::{Error, Result},
    jobs::Job,
    model::Standing,
    tx::{Record, Tx, keys_are_damaged},
    wire::{Remembered, Tokens},
};

pub(crate) use changes::{note_reseated, report_identity_change};
pub(crate) use peer::{Awaited, Peer, load_peer, load_peers, peer_key};
pub(crate) use requests::{admit_stranger, end_request, is_request, note_crowd};
pub use verified::VerifiedEntry;
pub(crate) use verified::VerifiedIdentity;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contact {
    pub(crate) address: Address,
    /// Their recovery key, as first seen or last trusted.
    pub pin: Option<PublicKey>,
    pub(crate) identity: Option<Identity>,
    /// When their relay last confirmed the device list.
    pub(crate) checked: Time,
    /// An identity under another recovery key. Nothing passes either way until it is trusted.
    pub changed: Option<Identity>,
    pub standing: Standing,
    /// When their last block ended.
    #[serde(default)]
    pub(crate) unblocked: Option<Time>,
    /// Counts the user's decisions about them, so that the account's devices agree on the last.
    pub(crate) decisions: u64,
    /// Recovery keys that were replaced by trusting a new one. Mail under them is old, not a change.
    pub(crate) former_pins: Vec<PublicKey>,
    /// They are to be looked up, and the link to each of their devices is then to start afresh.
    pub(crate) broken: bool,

    /// One of the two has written. Until then they are not told of this account.
    pub(crate) engaged: bool,

    /// Opens their directory entry.
    pub(crate) link: Option<LinkToken>,
    pub tokens: Option<Tokens>,
    /// Since when their token has been dropped without a break.
    pub(crate) dropped_since: Option<Time>,
    /// In Lockdown, the user has allowed the identified route until the next token comes.
    pub(crate) consent: bool,

    /// This device's mailbox for them, and when it is to be replaced.
    pub(crate) mailbox: Option<QueueId>,
    pub(crate) mailbox_due: Time,
    /// What they were last told about reaching this device, and when.
    pub(crate) granted: Option<(Digest, Time)>,
    pub(crate) link_registered: bool,
    /// The account's other devices have yet to hear of a change.
    pub(crate) unshared: bool,
    /// When they must next be told something.
    pub(crate) due: Option<Time>,
    /// Mail that nobody waits for is not tried again before this.
    pub(crate) retry_at: Time,
}

impl Record for Contact {
    const KIND: &'static str = "contact";

    fn key(&self) -> Vec<u8> {
        self.address.as_ref().to_vec()
    }

    fn jobs(&self) -> Vec<Job> {
        vec![Job::PrepareRoutes(self.address.clone()), Job::Post(self.address.clone())]
    }
}

impl Contact {
    pub(crate) fn new(address: Address) -> Self {
        Self {
            address,
            pin: None,
            identity: None,
            checked: Time::default(),
            changed: None,
            standing: Standing::Stranger,
            unblocked: None,
            decisions: 0,
            former_pins: Vec::new(),
            broken: false,

            engaged: false,
            link: None,
            tokens: None,
            dropped_since: None,
            consent: false,
            mailbox: None,
            mailbox_due: Time::default(),
            granted: None,
            link_registered: false,
            unshared: false,
            due: None,
            retry_at: Time::default(),
        }
    }

    /// The account itself.
    pub(crate) fn own(identity: Identity) -> Self {
        let (pin, due) = (Some(identity.recovery_key), Some(Time::default()));
        let new = Self::new(identity.address.clone());
        Self {
            pin,
            identity: Some(identity),
            standing: Standing::Accepted,
            engaged: true,
            due,
            ..new
        }
    }

    /// Whether they get this device's mailbox, and the account's tokens.
    pub(crate) fn is_trusted_with_routes(&self) -> bool {
        self.standing == Standing::Accepted && self.engaged && self.changed.is_none()
    }

    /// Refuses whatever would reach a blocked person. Only `Client::accept` lifts a block.
    pub fn check_not_blocked(&self) -> Result<()> {
        if self.standing == Standing::Blocked { Err(Error::blocked(&self.address)) } else { Ok(()) }
    }

    /// Has their routes brought up to date before their next mail.
    pub(crate) fn touch(&mut self) {
        self.due = Some(Time::default());
    }

    /// Something of theirs is lost, and it is not known on which link.
    pub(crate) fn break_links(&mut self) {
        self.broken = true;
        self.touch();
    }

    pub(crate) fn is_due(&self, now: Time) -> bool {
        self.due.is_some_and(|due| due <= now)
    }

    pub(crate) fn renew_mailbox(&mut self) {
        self.mailbox_due = Time::default();
        self.touch();
    }

    /// The relay drops the links that a revoked device made, and this may have been one.
    pub(crate) fn register_link_again(&mut self) {
        self.link_registered = false;
        self.touch();
    }

    pub(crate) fn engage(&mut self) {
        if !std::mem::replace(&mut self.engaged, true) {
            self.unshared |= self.standing == Standing::Accepted;
            self.touch();
        }
    }

    /// Their devices; for the account itself, all but this one.
    pub(crate) fn other_devices(&self, tx: &Tx<'_>) -> Result<Vec<DeviceId>> {
        let me = load_me(tx)?;
        let devices = self.identity.iter().flat_map(Identity::device_ids);
        Ok(devices.filter(|device| (&self.address, *device) != (&me.address, me.device)).collect())
    }
}

/// The contact, or a stranger who is not stored yet.
pub fn load_contact(tx: &Tx<'_>, address: &Address) -> Result<Contact> {
    if let Some(contact) = tx.get(address)? {
        return Ok(contact);
    }
    // No key matches a pin that is lost, so the user must trust theirs anew.
    let pin = tx.is_lost::<Contact>(address)?.then_some(Bytes([0; 32]));
    Ok(Contact { pin, ..Contact::new(address.clone()) })
}

pub(crate) fn amend_contacts(tx: &Tx<'_>, change: impl Fn(&mut Contact)) -> Result<()> {
    tx.all::<Contact>()?.into_iter().filter(Contact::is_trusted_with_routes).try_for_each(
        |mut contact| {
            change(&mut contact);
            tx.put(&contact)
        },
    )
}

/// The account is its own contact: that is how its devices write to each other.
pub fn own_identity(tx: &Tx<'_>) -> Result<Identity> {
    match tx.get::<Contact>(load_me(tx)?.address)?.and_then(|own| own.identity) {
        Some(identity) => Ok(identity),
        None => Err(load_keyring(tx).err().unwrap_or_else(keys_are_damaged)),
    }
}

impl Contact {
    /// No device list is trusted for longer than a day without asking its relay.
    pub(crate) fn needs_check(&self, now: Time) -> bool {
        self.identity.is_none()
            || now.since(self.checked) >= limits::DAY
            || now < self.checked - limits::HOUR
    }
}

impl Contact {
    /// They wrote by another route long after they were given a mailbox, so it is lost or dead.
    pub(crate) fn note_detour(&mut self, now: Time) {
        if self.granted.is_some_and(|(_, at)| now.since(at) >= limits::HOUR) {
            self.granted = None;
            self.renew_mailbox();
        }
    }

    /// Their relay does not know them. They are asked for again when there is something to send.
    pub(crate) fn note_unknown(&mut self) {
        (self.checked, self.due, self.granted) = (Time::default(), None, None);
        self.broken = false;
    }

    /// Whether writing to them changes nothing about them.
    pub(crate) fn is_settled(&self) -> bool {
        self.is_trusted_with_routes() && self.granted.is_some()
    }

    /// Hands over the routes, if they lack them.
    pub(crate) fn ensure_granted(&mut self) {
        if self.granted.is_none() {
            self.touch();
        }
    }
}

impl Contact {
    pub(crate) fn basics(self) -> Remembered {
        let Self { address, pin, standing, decisions, engaged, link, tokens, unblocked, .. } = self;
        Remembered { address, pin, standing, decisions, engaged, link, tokens, unblocked }
    }
}

impl From<Remembered> for Contact {
    fn from(
        Remembered { address, pin, standing, decisions, engaged, link, tokens, unblocked }: Remembered,
    ) -> Self {
        // The token may have been replaced since. If it is dropped, there is nothing to wait for.
        let tokens = tokens.map(|tokens| Tokens { serial: 0, expires: Time::default(), ..tokens });
        Self {
            pin,
            standing,
            decisions,
            engaged,
            link,
            unblocked,
            tokens,
            due: Some(Time::default()),
            ..Self::new(address)
        }
    }
}
