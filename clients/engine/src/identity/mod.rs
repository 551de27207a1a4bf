//! What is known of each person's keys and devices.

mod change_log;
mod members;
mod peer;
mod requests;
mod verified;
mod warnings;

use std::ops::Range;

use members::FellowMember;
use restante_protocol::{
    Address, Bytes, DeviceId, Digest, PublicKey, QueueId, Time,
    capability::LinkToken,
    changes,
    identity::{Identity, ListVersion},
    limits,
};
use serde::{Deserialize, Serialize};

use crate::{
    account::{load_keyring, load_me},
    error::{Error, Result},
    jobs::Job,
    model::{AccountState, Standing},
    tx::{Record, Tx, keys_are_damaged},
    wire::{Remembered, Stamp, Tokens},
};

pub(crate) use change_log::load_change_log;
pub(crate) use members::{is_in_doubt, note_member_list, note_old_seat, note_seated};
pub(crate) use peer::{Awaited, Peer, load_peer, load_peers, peer_key};
pub(crate) use requests::{admit_stranger, end_request, is_request, note_crowd};
pub(crate) use verified::VerifiedIdentity;
pub use verified::{VerifiedEntry, VerifiedMember};
pub(crate) use warnings::{report_account, report_identity_change};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contact {
    pub(crate) address: Address,
    /// Their recovery key, as first seen or last trusted.
    pub pin: Option<PublicKey>,
    /// Only a group has given that key, so direct mail is not believed on it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) from_group: bool,
    pub(crate) identity: Option<Identity>,
    /// The newest device list under `pin` that a group has shown, unless it is their first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) seen_in_group: Option<(ListVersion, Vec<DeviceId>)>,
    /// When their relay last confirmed the device list. It is zero if that may have changed since.
    pub(crate) checked: Time,
    /// They are to be looked up now, and not only before their next mail.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) recheck: bool,
    /// When to ask next whether their suspension is over, and when to stop asking.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rechecks: Option<Range<Time>>,
    #[serde(default)]
    pub(crate) account: AccountState,
    /// The key whose safety number the user was last shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) shown: Option<PublicKey>,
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
    /// When the user trusted `pin`, unless it is the first that was seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) trusted: Option<Stamp>,
    /// A key that the user has since trusted on another device. It is taken once their relay shows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) trusted_elsewhere: Option<(PublicKey, Option<Stamp>)>,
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
    /// They have yet to be sent this device's new signed prekeys.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) lacks_prekeys: bool,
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

    /// The tag by which the change log names them.
    fn scope(&self) -> Option<Vec<u8>> {
        self.newest_key().map(|key| changes::tag(&key).to_vec())
    }

    fn jobs(&self) -> Vec<Job> {
        let mut jobs =
            vec![Job::PrepareRoutes(self.address.clone()), Job::Post(self.address.clone())];
        jobs.push(Job::Announce(self.address.clone().into()));
        let is_due = self.recheck || self.rechecks.is_some();
        jobs.extend(is_due.then(|| Job::LookUp(self.address.clone())));
        jobs
    }
}

impl Contact {
    pub(crate) fn new(address: Address) -> Self {
        Self {
            address,
            pin: None,
            from_group: false,
            identity: None,
            seen_in_group: None,
            checked: Time::default(),
            recheck: false,
            rechecks: None,
            account: AccountState::Active,
            shown: None,
            changed: None,
            standing: Standing::Stranger,
            unblocked: None,
            decisions: 0,
            former_pins: Vec::new(),
            trusted: None,
            trusted_elsewhere: None,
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
            lacks_prekeys: false,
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

    /// Whether the user has accepted them, and one of the two has written.
    pub(crate) fn is_correspondent(&self) -> bool {
        self.standing == Standing::Accepted && self.engaged
    }

    /// Whether they get this device's mailbox, and the account's tokens.
    pub(crate) fn is_trusted_with_routes(&self) -> bool {
        self.is_correspondent() && self.is_reachable()
    }

    /// Whether mail may pass, as far as their keys and their account go.
    pub(crate) fn is_reachable(&self) -> bool {
        self.changed.is_none() && self.account == AccountState::Active
    }

    /// Their recovery key as their relay last gave it, trusted or not.
    pub(crate) fn newest_key(&self) -> Option<PublicKey> {
        self.changed.as_ref().map(|identity| identity.recovery_key).or(self.pin)
    }

    /// Whether `identity` is under the keys that are trusted. A generation has one identity key, so a
    /// second is that of another account which was made from the same secret.
    pub(crate) fn pins(&self, identity: &Identity) -> bool {
        let is_rival = |known: &Identity| {
            known.list.generation == identity.list.generation
                && known.identity_key != identity.identity_key
        };
        self.pin == Some(identity.recovery_key)
            && !self.from_group
            && !self.identity.as_ref().is_some_and(is_rival)
    }

    /// Their keys may have changed. Someone whom the user writes with, or who may be back, is looked up at once.
    pub(crate) fn doubt(&mut self) {
        self.checked = Time::default();
        self.recheck = self.standing == Standing::Accepted
            || (self.standing == Standing::Stranger && self.account == AccountState::Suspended);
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

/// The one record of a person: a contact, someone who is known only from groups, or a stranger who is not stored yet.
pub fn load_contact(tx: &Tx<'_>, address: &Address) -> Result<Contact> {
    if let Some(contact) = tx.get_often(address)? {
        return Ok(contact);
    }
    // No key matches a pin that is lost, so the user must trust theirs anew.
    if tx.is_lost::<Contact>(address)? {
        return Ok(Contact { pin: Some(Bytes([0; 32])), ..Contact::new(address.clone()) });
    }
    Ok(tx
        .get::<FellowMember>(address)?
        .map_or_else(|| Contact::new(address.clone()), Contact::from))
}

/// Notes what is to be done for each correspondent. It still holds when one who is out of reach comes back.
pub(crate) fn amend_contacts(tx: &Tx<'_>, change: impl Fn(&mut Contact)) -> Result<()> {
    tx.all::<Contact>()?.into_iter().filter(Contact::is_correspondent).try_for_each(
        |mut contact| {
            let due = contact.due;
            change(&mut contact);
            // Nothing can be sent to them now, and their return touches them anyway.
            if !contact.is_reachable() {
                contact.due = due;
            }
            tx.put(&contact)
        },
    )
}

/// The account is its own contact: that is how its devices write to each other.
pub fn own_identity(tx: &Tx<'_>) -> Result<Identity> {
    match tx.get_often::<Contact>(load_me(tx)?.address)?.and_then(|own| own.identity) {
        Some(identity) => Ok(identity),
        None => Err(load_keyring(tx).err().unwrap_or_else(keys_are_damaged)),
    }
}

impl Contact {
    /// Whether they must be looked up before anything is sent to them.
    pub fn needs_check(&self) -> bool {
        self.identity.is_none() || self.checked == Time::default()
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
    /// A key that the user has trusted on another device since this one's.
    pub(crate) fn later_trust(&self) -> Option<(PublicKey, Option<Stamp>)> {
        self.trusted_elsewhere.filter(|(_, at)| *at > self.trusted)
    }

    pub(crate) fn basics(self) -> Remembered {
        if let Some((key, trusted)) = self.later_trust() {
            return Self {
                pin: Some(key),
                from_group: false,
                trusted,
                link: None,
                tokens: None,
                ..self
            }
            .basics();
        }
        let pin = self.pin.filter(|_| !self.from_group);
        let Self {
            address, standing, decisions, engaged, link, tokens, unblocked, trusted, ..
        } = self;
        Remembered { address, pin, standing, decisions, engaged, link, tokens, unblocked, trusted }
    }
}

impl From<Remembered> for Contact {
    fn from(
        Remembered { address, pin, standing, decisions, engaged, link, tokens, unblocked, trusted }: Remembered,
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
            trusted,
            tokens,
            due: Some(Time::default()),
            ..Self::new(address)
        }
    }
}
