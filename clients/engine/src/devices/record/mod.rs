//! The recovery record: the relay's copy of the account's contacts, groups and choices. It holds no
//! message. A device changes only the record that it has merged, so none undoes another's change.
//!
//! It is a base and a chain of amendments, so a save costs as much as has changed. Each part is
//! sealed as an archive is, so the phrase opens it, and so does each device that is still listed.

mod contents;
mod index;
mod opening;
mod saving;

use std::time::Duration;

use restante_crypto::recovery::RecoverySecret;
use restante_protocol::{
    Blob, Time,
    api::account::{FetchRecord, Recoverable, record_digest},
    limits,
};

use super::{merge::merge_entry, old_copy::is_old_copy};
use crate::{
    account::{Keyring, RecordState, load_keyring, load_me},
    contacts::{is_later_decision, merge_contact},
    error::Result,
    history::{key_of_object, load_chat},
    identity::Contact,
    tx::Tx,
    wire::{OwnNote, SharedContact, SharedGroup},
};
pub(crate) use contents::RecoveryRecord;
use index::RecordIndex;
use opening::{open_amendments, open_base};
pub use saving::{PendingSave, note_record_saved, seal_recovery_record};

/// The kinds of archive object.
const BASE: &str = "recovery-record";
const AMENDMENT: &str = "recovery-amendment";
/// A device that is away for longer may find the others' news expired, or in another queue than the mail that it concerns.
const READING_PAUSE: Duration = limits::days(7);

pub(crate) fn record_due(tx: &Tx<'_>) -> Result<Option<Time>> {
    let Some(due) = tx.single::<RecordState>()?.due else { return Ok(None) };
    // An old copy must not write over what it has yet to read.
    let may_write = !is_old_copy(tx)? && has_fresh_key(tx)?;
    Ok(may_write.then_some(due))
}

/// Only another device can have changed the record.
pub(crate) fn reading_due(tx: &Tx<'_>) -> Result<Option<Time>> {
    let own = tx.get::<Contact>(load_me(tx)?.address)?.and_then(|own| own.identity);
    let merged = tx.single::<RecordState>()?.merged;
    let is_shared = own.is_some_and(|own| own.devices.len() > 1);
    Ok((is_shared && has_fresh_key(tx)?).then_some(merged + READING_PAUSE))
}

/// Asks for what other devices have added to the record since this one wrote or merged it.
pub fn record_news_request(tx: &Tx<'_>) -> Result<FetchRecord> {
    Ok(FetchRecord { after: RecordIndex::load(tx)?.map(|index| index.position) })
}

/// Merges the answer to [`record_news_request`], which followed a `refused` save.
pub fn merge_record_news(tx: &Tx<'_>, refused: &PendingSave, fetched: &Recoverable) -> Result<()> {
    if fetched.record.is_none() && !fetched.amendments.is_empty() {
        return merge_amendments(tx, &fetched.amendments);
    }
    merge_recovery_record(tx, fetched)?;
    // Nothing is new, so the same amendment might be refused again. A base needs nothing of the relay's.
    if tx.single::<RecordState>()?.digest == refused.call.replaces {
        tx.delete::<RecordIndex>("")?;
    }
    Ok(())
}

/// Takes the decisions that the relay's record has, and this device lacks.
pub fn merge_recovery_record(tx: &Tx<'_>, fetched: &Recoverable) -> Result<()> {
    merge_record(tx, read_record_of_relay(tx, fetched, None)?.unwrap_or_default())
}

fn merge_amendments(tx: &Tx<'_>, sealed: &[Blob]) -> Result<()> {
    let Some(mut index) = RecordIndex::load(tx)? else { return Ok(()) };
    let amendments = open_amendments(tx, &mut index, sealed)?;
    if amendments.len() < sealed.len() {
        // The next save is refused too, and then the record is read whole.
        return tx.delete::<RecordIndex>("");
    }
    tx.put(&index)?;
    tx.update(|state: &mut RecordState| {
        (state.digest, state.merged) = (Some(index.digest), tx.now)
    })?;
    merge_record(tx, RecoveryRecord::combine(&amendments))
}

fn merge_record(tx: &Tx<'_>, record: RecoveryRecord) -> Result<()> {
    let mailboxes = record.mailboxes.into_iter().chain(std::iter::repeat_with(Vec::new));
    for (basics, mailboxes) in record.contacts.into_iter().zip(mailboxes) {
        if is_later_decision(tx, &basics)? {
            let chat = load_chat(tx, &basics.address.clone().into())?;
            merge_contact(tx, SharedContact { basics, identity: None, mailboxes, chat })?;
        }
    }
    merge_groups_and_choices(tx, record.groups, record.choices)
}

pub(super) fn merge_groups_and_choices(
    tx: &Tx<'_>,
    groups: Vec<SharedGroup>,
    choices: Vec<OwnNote>,
) -> Result<()> {
    // Their positions are another device's, or a later copy's.
    let groups =
        groups.into_iter().map(|group| OwnNote::Group(SharedGroup { position: None, ..group }));
    groups.chain(choices).try_for_each(|note| merge_entry(tx, note))
}

/// Opens the record for a caller who merges it, and so may replace it. One that is damaged may be replaced too.
pub(super) fn read_record_of_relay(
    tx: &Tx<'_>,
    fetched: &Recoverable,
    recovery: Option<&RecoverySecret>,
) -> Result<Option<RecoveryRecord>> {
    let (sealed, mut keyring) = (fetched.record.as_ref(), load_keyring(tx)?);
    let held = keyring.current_archive_key().map(|key| key.since);
    // A device has been revoked, and the key that followed has yet to come. The record waits for it.
    if keyring.identity_seed.is_none() && sealed.and_then(|sealed| key_of_object(sealed)) > held {
        keyring.exposed = keyring.exposed.max(held);
        return tx.put(&keyring).map(|()| None);
    }
    let digest = fetched.amendments.last().or(sealed).map(|last| record_digest(last));
    tx.update(|state: &mut RecordState| (state.digest, state.merged) = (digest, tx.now))?;
    let Some(sealed) = sealed else { return Ok(None) };
    let Some(base) = open_base(tx, sealed, recovery)? else { return Ok(None) };
    if key_of_object(sealed) > held {
        tx.amend("", |keyring: &mut Keyring| keyring.keep_up_with(key_of_object(sealed)))?;
    }
    let mut index = RecordIndex::of_base(sealed, &base);
    let mut parts = vec![base];
    parts.extend(open_amendments(tx, &mut index, &fetched.amendments)?);
    tx.put(&index)?;
    Ok(Some(RecoveryRecord::combine(&parts)))
}

fn has_fresh_key(tx: &Tx<'_>) -> Result<bool> {
    Ok(tx.get::<Keyring>("")?.is_some_and(|keyring| keyring.has_fresh_archive_key()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        contacts::block_contact,
        fixture::{Fixture, address},
    };

    fn save(alice: &Fixture) -> (bool, Blob) {
        let save = alice.with(seal_recovery_record);
        alice.with(|tx| note_record_saved(tx, &save));
        (save.call.amends, save.call.record)
    }

    fn block(alice: &Fixture, name: &str) -> Blob {
        alice.with(|tx| block_contact(tx, &address(name)));
        save(alice).1
    }

    fn names(alice: &Fixture, base: &Blob, amendments: &[&Blob]) -> Vec<String> {
        let fetched = Recoverable {
            identity: None,
            generation: 1,
            invite_only: false,
            record: Some(base.clone()),
            amendments: amendments.iter().copied().cloned().collect(),
            logged_out: Vec::new(),
            waiting: Vec::new(),
        };
        let record = alice.with(|tx| read_record_of_relay(tx, &fetched, None)).unwrap();
        record.contacts.iter().map(|contact| contact.address.name().to_owned()).collect()
    }

    #[test]
    fn an_amendment_counts_only_in_its_place_and_a_broken_chain_is_replaced() {
        let alice = Fixture::new("alice");
        let [base, first, second] = ["bob", "carol", "dave"].map(|name| block(&alice, name));
        assert_eq!(names(&alice, &base, &[&first, &second]), ["bob", "carol", "dave"]);
        assert!(save(&alice).0);
        for broken in [&[&second][..], &[&second, &first][..]] {
            assert_eq!(names(&alice, &base, broken), ["bob"]);
            assert!(!save(&alice).0);
        }
    }

    #[test]
    fn an_amendment_removes_what_the_device_no_longer_has() {
        let alice = Fixture::new("alice");
        let [base, first] = ["bob", "carol"].map(|name| block(&alice, name));
        alice.with(|tx| tx.delete::<Contact>(address("bob")));
        let (_, second) = save(&alice);
        assert_eq!(names(&alice, &base, &[&first, &second]), ["carol"]);
    }
}
