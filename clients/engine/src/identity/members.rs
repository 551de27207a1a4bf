//! What groups say about a person's keys. It goes into the record that direct chats use.

use restante_protocol::{Address, DeviceId, PublicKey, Time, identity::ListVersion};
use serde::{Deserialize, Serialize};

use super::{Contact, load_contact, verified::VerifiedIdentity, warnings::report_identity_change};
use crate::{
    account::load_me,
    error::Result,
    model::{IdentityChange, Standing},
    tx::{Record, Tx},
};

const FORMER_PINS: usize = 8;

/// The record of someone who is known only from groups. It is a kind of its own, so that going through
/// the contacts does not go through every group. Their [`Contact`] starts from it, and then takes its place.
#[derive(Serialize, Deserialize)]
pub(crate) struct FellowMember {
    address: Address,
    pin: Option<PublicKey>,
    former_pins: Vec<PublicKey>,
    seen_in_group: Option<(ListVersion, Vec<DeviceId>)>,
}

impl Record for FellowMember {
    const KIND: &'static str = "fellow-member";

    fn key(&self) -> Vec<u8> {
        self.address.as_ref().to_vec()
    }
}

impl From<FellowMember> for Contact {
    fn from(FellowMember { address, pin, former_pins, seen_in_group }: FellowMember) -> Self {
        Self { pin, from_group: true, former_pins, seen_in_group, ..Self::new(address) }
    }
}

fn save_person(tx: &Tx<'_>, person: Contact) -> Result<()> {
    if tx.get::<Contact>(&person.address)?.is_some() {
        return tx.put(&person);
    }
    let Contact { address, pin, former_pins, seen_in_group, .. } = person;
    tx.put(&FellowMember { address, pin, former_pins, seen_in_group })
}

/// A group has seated `address` under `key`. That is only the group's word, so it replaces no key that
/// their own relay has given: a lookup decides that.
pub(crate) fn note_seated(tx: &Tx<'_>, address: &Address, key: PublicKey) -> Result<()> {
    let mut person = load_contact(tx, address)?;
    if person.newest_key() == Some(key) || *address == load_me(tx)?.address {
        return Ok(());
    }
    if person.pin.is_some_and(|pin| pin != key) && person.standing != Standing::Blocked {
        report_identity_change(tx, &person, key)?;
    }
    if person.pin.is_none() || person.follows_groups() {
        person.former_pins = person.pins_before(key);
        (person.pin, person.from_group, person.seen_in_group) = (Some(key), true, None);
    } else {
        person.doubt();
    }
    save_person(tx, person)
}

/// As [`note_seated`], for a seat that is not new. One that a contact has left behind in a reset is no news.
pub(crate) fn note_old_seat(tx: &Tx<'_>, address: &Address, key: PublicKey) -> Result<()> {
    if load_contact(tx, address)?.has_replaced(key) {
        Ok(())
    } else {
        note_seated(tx, address, key)
    }
}

/// Takes a member's device list, as a group's authority has it.
pub(crate) fn note_member_list(tx: &Tx<'_>, identity: &VerifiedIdentity) -> Result<()> {
    if identity.list == (ListVersion { generation: 1, version: 1 }) {
        return Ok(());
    }
    let mut person = load_contact(tx, &identity.address)?;
    if person.pin != Some(identity.recovery_key)
        || person.newest_devices().is_some_and(|(list, _)| list >= identity.list)
    {
        return Ok(());
    }
    person.seen_in_group = Some((identity.list, identity.device_ids().collect()));
    // Direct mail of a device that has gone may still wait, so the list is adopted by the next lookup.
    person.checked = Time::default();
    save_person(tx, person)
}

/// Whether `address` has written in a group under a key that the user has yet to trust, or that has been replaced.
pub(crate) fn is_in_doubt(tx: &Tx<'_>, address: &Address, key: PublicKey) -> Result<bool> {
    let person = load_contact(tx, address)?;
    let is_trusted = if person.former_pins.contains(&key) {
        person.newest_key() != Some(key)
    } else {
        person.pin.is_none_or(|pin| pin == key)
            || person.follows_groups()
            || tx.config.on_identity_change == IdentityChange::Notify
    };
    Ok((!is_trusted || person.has_replaced(key)) && *address != load_me(tx)?.address)
}

impl Contact {
    /// Whether a group's word may replace their key: nothing but groups has spoken of it, and the user has not compared it.
    fn follows_groups(&self) -> bool {
        self.from_group && self.shown.is_none() && self.changed.is_none()
    }

    /// The newest device list under the pinned key, from wherever it came.
    pub(crate) fn newest_devices(&self) -> Option<(ListVersion, Vec<DeviceId>)> {
        let direct =
            self.identity.as_ref().map(|identity| (identity.list, identity.device_ids().collect()));
        direct.into_iter().chain(self.seen_in_group.clone()).max_by_key(|(list, _)| *list)
    }

    /// Whether their own relay has shown that the account with this key has been replaced.
    pub(crate) fn has_replaced(&self, key: PublicKey) -> bool {
        let was_theirs = self.pin == Some(key) || self.former_pins.contains(&key);
        was_theirs && self.newest_key() != Some(key) && (!self.from_group || self.changed.is_some())
    }

    /// Their former keys, once `key` has become the pinned one.
    pub(crate) fn pins_before(&self, key: PublicKey) -> Vec<PublicKey> {
        let known = self.pin.into_iter().chain(self.former_pins.iter().copied());
        known.filter(|pin| *pin != key).take(FORMER_PINS).collect()
    }
}

#[cfg(test)]
mod tests {
    use restante_protocol::Bytes;

    use super::*;
    use crate::{
        contacts::{adopt_identity, trust_contact},
        fixture::Fixture,
        identity::own_identity,
    };

    #[test]
    fn a_groups_key_that_the_persons_own_relay_contradicts_stays_in_doubt() {
        let (alice, carol) = (Fixture::new("alice"), Fixture::new("carol").with(own_identity));
        let (address, invented) = (&carol.address, Bytes([7; 32]));
        let doubts = || {
            [invented, carol.recovery_key].map(|key| alice.with(|tx| is_in_doubt(tx, address, key)))
        };
        alice.with(|tx| {
            note_seated(tx, address, invented)?;
            let mut person = load_contact(tx, address)?;
            adopt_identity(
                tx,
                &mut person,
                VerifiedIdentity::check(carol.clone(), address).unwrap(),
            )?;
            tx.put(&person)
        });
        assert_eq!(doubts(), [true, true]);
        alice.with(|tx| trust_contact(tx, address, None));
        assert_eq!(doubts(), [true, false]);
    }
}
