//! What this device owes the other end of a link. The job that posts to them sees to it first.

use restante_protocol::{Address, DeviceId, Time};
use serde::{Deserialize, Serialize};

use crate::{
    account::load_me,
    error::Result,
    identity::{Contact, Peer, load_contact, peer_key},
    jobs::Job,
    tx::{Record, Tx},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct LinkWork {
    address: Address,
    pub(crate) device: DeviceId,
    pub(crate) due: Time,
    /// An epoch has begun, so the other device is to be told everything again.
    pub(crate) greeting: bool,
    /// How far back a summary, or an offer, is to reach.
    pub(crate) summary: Option<Time>,
    pub(crate) offer: Option<Time>,
    /// The offer waits until then.
    pub(crate) offer_at: Time,
    pub(crate) ack: bool,
}

impl Record for LinkWork {
    const KIND: &'static str = "link-work";

    fn key(&self) -> Vec<u8> {
        peer_key(&self.address, self.device)
    }

    fn scope(&self) -> Option<Vec<u8>> {
        Some(self.address.as_ref().to_vec())
    }

    fn jobs(&self) -> Vec<Job> {
        vec![Job::Post(self.address.clone())]
    }
}

impl LinkWork {
    pub(crate) fn new(address: &Address, device: DeviceId, due: Time) -> Self {
        Self {
            address: address.clone(),
            device,
            due,
            greeting: false,
            summary: None,
            offer: None,
            offer_at: Time::default(),
            ack: false,
        }
    }

    pub(crate) fn summarize(&mut self, since: Time) {
        self.summary = Some(self.summary.map_or(since, |earlier| earlier.min(since)));
    }

    pub(crate) fn make_offer(&mut self, since: Time) {
        self.offer = Some(self.offer.map_or(since, |earlier| earlier.min(since)));
        self.offer_at = Time::default();
    }
}

/// With no change, it only has the link looked at, as one that is broken must be.
pub(crate) fn owe_work(
    tx: &Tx<'_>,
    address: &Address,
    device: DeviceId,
    change: impl FnOnce(&mut LinkWork),
) -> Result<()> {
    let known = tx.get(peer_key(address, device))?;
    let mut work = known.unwrap_or_else(|| LinkWork::new(address, device, Time::default()));
    work.due = Time::default();
    change(&mut work);
    tx.put(&work)?;
    tx.hurry(Job::Post(address.clone()))
}

/// Offers what was written after `since` to each device of `to` but the one that it came from.
pub(crate) fn offer_to(tx: &Tx<'_>, to: &Contact, source: DeviceId, since: Time) -> Result<()> {
    let mut others = to.other_devices(tx)?.into_iter().filter(|device| *device != source);
    others.try_for_each(|device| owe_work(tx, &to.address, device, |work| work.make_offer(since)))
}

/// Has a device ask again at `due`, since what it asked for now cannot be answered.
pub(crate) fn offer_later(tx: &Tx<'_>, peer: &Peer, since: Time, due: Time) -> Result<()> {
    let known = tx.get(peer_key(&peer.address, peer.device))?;
    let mut work = known.unwrap_or_else(|| LinkWork::new(&peer.address, peer.device, due));
    work.make_offer(since);
    work.offer_at = due;
    tx.put(&work)
}

/// Asks each device of `of` for the messages that this one lacks.
pub(crate) fn ask_devices(tx: &Tx<'_>, of: &Contact) -> Result<()> {
    let ask = |device| owe_work(tx, &of.address, device, |work| work.summarize(Time::default()));
    of.other_devices(tx)?.into_iter().try_for_each(ask)
}

pub(crate) fn ask_contacts(tx: &Tx<'_>) -> Result<()> {
    let mut contacts = tx.all::<Contact>()?.into_iter().filter(Contact::is_trusted_with_routes);
    contacts.try_for_each(|contact| ask_devices(tx, &contact))
}

pub(crate) fn link_work_due(tx: &Tx<'_>, address: &Address) -> Result<Option<Time>> {
    Ok(tx.within::<LinkWork>(address)?.iter().map(|work| work.due).min())
}

/// Has the account's other devices say what they know that this one does not. A comparison goes
/// with every summary to them, and so shares its budget.
pub(crate) fn compare_with_own_devices(tx: &Tx<'_>) -> Result<()> {
    let own = load_contact(tx, &load_me(tx)?.address)?;
    let compare = |device| owe_work(tx, &own.address, device, |work| work.summarize(tx.now));
    own.other_devices(tx)?.into_iter().try_for_each(compare)
}
