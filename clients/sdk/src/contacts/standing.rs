//! The user's decisions about people: accept, block, trust.

use restante_crypto::safety::safety_number;
use restante_protocol::{Address, Time, identity::Identity};
use serde::{Deserialize, Serialize};

use super::{Contact, Standing};
use crate::{
    Chat, Client, Error, Result, Route,
    account::RecordState,
    store::{Record, Tx},
};

/// Strangers who have written and not been answered. Past this, a new one's mail is set aside.
const REQUESTS: u64 = 1_000;
const FORMER_PINS: usize = 8;

/// Someone this account knows of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ContactInfo {
    /// Their address.
    pub address: Address,
    /// What the user has decided about them.
    pub standing: Standing,
    /// The route that the next message will try first.
    pub route: Route,
    /// How many devices they have.
    pub devices: usize,
    /// How many of those are skipped for want of valid keys. Their mail waits in the outbox.
    pub devices_without_keys: usize,
    /// Whether they have new keys that wait to be trusted.
    pub identity_changed: bool,
    // Outside the compatibility promise: when this device replaces its mailbox for them.
    #[doc(hidden)]
    #[serde(skip)]
    pub mailbox_renewal: Option<Time>,
}

/// Marks a stranger who has written, so that such can be counted.
#[derive(Serialize, Deserialize)]
struct Request(Address);

impl Record for Request {
    const KIND: &'static str = "request";

    fn key(&self) -> Vec<u8> {
        self.0.as_ref().to_vec()
    }
}

impl Client {
    /// Everyone this account has written to, heard from or blocked.
    pub fn contacts(&self) -> Result<Vec<ContactInfo>> {
        self.0.store.read(|tx| {
            let others = tx
                .all::<Contact>()?
                .into_iter()
                .filter(|contact| contact.address != *self.address());
            let info = |contact: Contact| {
                let peers = tx.peers(&contact)?;
                let skipped = peers.iter().filter(|peer| peer.keys_refused && peer.lacks_keys());
                Ok(ContactInfo {
                    devices_without_keys: skipped.count(),
                    route: tx.planned_route(&contact)?,
                    standing: contact.standing,
                    devices: contact.identity.map_or(0, |identity| identity.devices.len()),
                    identity_changed: contact.changed.is_some(),
                    mailbox_renewal: contact.mailbox.map(|_| contact.mailbox_due.max(tx.now)),
                    address: contact.address,
                })
            };
            others.map(info).collect()
        })
    }

    /// Accepts someone, or lifts a block. They get the means to write by the private routes.
    pub async fn accept(&self, address: &Address) -> Result<()> {
        self.0.catch_up().await?;
        if self.0.store.read(|tx| Ok(tx.contact(address)?.pin.is_none()))? {
            self.0.look_up(address, false).await?;
        }
        self.decide(address, |tx, contact| tx.set_standing(contact, Standing::Accepted)).await
    }

    /// Blocks someone. Their mailboxes close and the account's tokens change at once; other
    /// contacts are handed the new ones and notice nothing.
    pub async fn block(&self, address: &Address) -> Result<()> {
        // The block takes hold here even if the relay cannot be told yet.
        let caught_up = self.0.catch_up().await;
        let block = |tx: &Tx<'_>, contact: &mut Contact| {
            let held_tokens = contact.standing == Standing::Accepted && contact.engaged;
            tx.set_standing(contact, Standing::Blocked)?;
            if held_tokens { tx.rotate_tokens(false) } else { Ok(()) }
        };
        self.0.store.write(|tx| self.change(tx, address, block))?;
        caught_up?;
        self.0.flush().await
    }

    /// Accepts a contact's changed identity, and takes in the mail that waited for this.
    pub async fn trust(&self, address: &Address) -> Result<()> {
        self.0.catch_up().await?;
        if self.0.store.read(|tx| Ok(tx.contact(address)?.changed.is_none()))? {
            self.0.look_up(address, false).await?;
        }
        self.0.store.write(|tx| {
            self.change(tx, address, |tx, contact| {
                let Some(identity) = contact.changed.clone() else { return Ok(()) };
                tx.replace_identity(contact, identity)?;
                tx.record_decision(contact)
            })
        })?;
        self.sync().await
    }

    /// In Lockdown, lets mail to this contact step down to the identified route until they hand
    /// over a new token.
    pub async fn allow_identified(&self, address: &Address) -> Result<()> {
        self.0.catch_up().await?;
        self.decide(address, |_, contact| {
            (contact.consent, contact.retry_at) = (true, Time::default());
            Ok(())
        })
        .await
    }

    /// 60 digits that are the same for both people exactly if nobody stands between them.
    /// After a change of identity it is the new one's, to be compared before [`Self::trust`].
    pub async fn safety_number(&self, address: &Address) -> Result<String> {
        if self.0.store.read(|tx| Ok(tx.contact(address)?.pin.is_none()))? {
            self.0.look_up(address, false).await?;
        }
        self.0.store.read(|tx| {
            let contact = tx.contact(address)?;
            let theirs = contact.changed.map(|identity| identity.recovery_key).or(contact.pin);
            let theirs = theirs.ok_or_else(|| {
                Error::invalid("unknown_contact", format!("{address} is not known here"))
            })?;
            Ok(safety_number(
                (self.address(), &tx.own_identity()?.recovery_key),
                (address, &theirs),
            ))
        })
    }

    async fn decide(
        &self,
        address: &Address,
        change: impl FnOnce(&Tx<'_>, &mut Contact) -> Result<()>,
    ) -> Result<()> {
        self.0.store.write(|tx| self.change(tx, address, change))?;
        self.0.flush().await
    }

    fn change(
        &self,
        tx: &Tx<'_>,
        address: &Address,
        change: impl FnOnce(&Tx<'_>, &mut Contact) -> Result<()>,
    ) -> Result<()> {
        if address == self.address() {
            return Err(Error::invalid("own_address", "that is this account's own address"));
        }
        let mut contact = tx.contact(address)?;
        change(tx, &mut contact)?;
        tx.put(&contact)
    }
}

impl Tx<'_> {
    /// Carries out the user's decision, made on this device.
    pub(crate) fn set_standing(&self, contact: &mut Contact, standing: Standing) -> Result<()> {
        if contact.standing == standing {
            return Ok(());
        }
        self.apply_standing(contact, standing)?;
        self.record_decision(contact)
    }

    pub(super) fn apply_standing(&self, contact: &mut Contact, standing: Standing) -> Result<()> {
        if contact.standing == Standing::Blocked {
            for mut peer in self.peers(contact)? {
                peer.forgive_gaps(self.now);
                self.put(&peer)?;
            }
            (contact.unblocked, contact.link_registered) = (Some(self.now), false);
        }
        contact.standing = standing;
        contact.touch();
        if standing == Standing::Blocked {
            self.abandon_outbox(&contact.address, "blocked")?;
            self.close_mailboxes_for(contact)?;
            self.release_held(&contact.address)?;
            (contact.untrusted_mail, contact.broken) = (0, false);
            // Another device may have registered it.
            contact.link_registered = true;
        }
        if standing == Standing::Stranger {
            Ok(())
        } else {
            self.delete::<Request>(&contact.address)
        }
    }

    /// The other devices hear of it at once, before any new token that a blocked person must not get.
    pub(super) fn record_decision(&self, contact: &mut Contact) -> Result<()> {
        contact.decisions += 1;
        contact.unshared = true;
        self.update(RecordState::change_now)?;
        if contact.identity.is_some() || contact.standing == Standing::Blocked {
            self.share_contact(contact)
        } else {
            Ok(())
        }
    }

    /// Starts afresh with a new identity under the same address. The history stays.
    pub(super) fn replace_identity(&self, contact: &mut Contact, identity: Identity) -> Result<()> {
        self.abandon_outbox(&contact.address, "identity_changed")?;
        self.adopt_new_keys(contact, identity)
    }

    pub(super) fn adopt_new_keys(&self, contact: &mut Contact, identity: Identity) -> Result<()> {
        for device in contact.other_devices(self)? {
            self.forget_device(&contact.address, device)?;
        }
        self.close_mailboxes_for(contact)?;
        *contact = Contact {
            pin: Some(identity.recovery_key),
            identity: Some(identity),
            standing: contact.standing,
            unblocked: contact.unblocked,
            decisions: contact.decisions,
            engaged: contact.engaged,
            broken: contact.broken,
            link: contact.link.take(),
            former_pins: contact
                .pin
                .into_iter()
                .chain(contact.former_pins.iter().copied())
                .take(FORMER_PINS)
                .collect(),
            due: Some(Time::default()),
            ..Contact::new(contact.address.clone())
        };
        self.begin_era(&Chat::Direct(contact.address.clone()))?;
        self.release_held(&contact.address)
    }

    pub(crate) fn is_request(&self, address: &Address) -> Result<bool> {
        Ok(self.get::<Request>(address)?.is_some())
    }

    /// Counts a stranger who writes for the first time. Returns false if there are too many.
    pub(crate) fn admit_stranger(&self, address: &Address) -> Result<bool> {
        if self.contact(address)?.standing != Standing::Stranger || self.is_request(address)? {
            return Ok(true);
        }
        let room = self.count::<Request>()? < REQUESTS;
        if room {
            self.put(&Request(address.clone()))?;
        }
        Ok(room)
    }
}

#[cfg(test)]
mod tests {
    use restante_protocol::Bytes;

    use super::*;
    use crate::account::fixture::{Fixture, address};

    #[test]
    fn only_so_many_strangers_wait_for_an_answer() {
        let alice = Fixture::new("alice");
        alice.with(|tx| tx.fill::<Request>(999));
        let admits = |name: &str| alice.with(|tx| tx.admit_stranger(&address(name)));
        assert_eq!(["bob", "carol", "bob"].map(admits), [true, false, true]);
    }

    #[test]
    fn a_contacts_last_eight_former_keys_are_known() {
        let (alice, bob) =
            (Fixture::new("alice"), Fixture::new("bob").with(|tx| tx.own_identity()));
        let mut contact = alice.with(|tx| tx.contact(&bob.address));
        for change in 0..=9 {
            let identity = Identity { recovery_key: Bytes([change; 32]), ..bob.clone() };
            alice.with(|tx| tx.adopt_new_keys(&mut contact, identity));
            assert_eq!(contact.former_pins.contains(&Bytes([0; 32])), (1..=8).contains(&change));
        }
    }
}
