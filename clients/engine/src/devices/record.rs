//! The recovery record: the relay's copy of the account's contacts, groups and choices. It holds no
//! message. A device replaces only the record that it has merged, so none undoes another's change.
//!
//! It is sealed as an archive is, so the phrase opens it, and so does each device that is still listed.

use restante_crypto::{enclosure::is_envelope, recovery::RecoverySecret};
use restante_protocol::{
    Blob, DeviceId, Secret, Time, Transcript,
    api::account::{SaveRecord, record_digest},
    capability::SendAddress,
    cbor, limits,
};
use serde::{Deserialize, Serialize};

use super::{merge::merge_entry, old_copy::is_old_copy};
use crate::{
    account::{Keyring, RecordState, load_keyring, load_me},
    backup::BackupState,
    contacts::{is_later_decision, merge_contact},
    error::{Error, ErrorCode, Result},
    groups::shared_groups,
    history::{key_of_object, load_chat, open_object, seal_object},
    identity::{Contact, is_request},
    model::Standing,
    replica::{choices, mailboxes_of},
    tx::Tx,
    wire::{OwnNote, Remembered, SharedContact, SharedGroup},
};
use std::time::Duration;

const FORMAT: u32 = 2;
/// The record grows in steps of this size, so that it tells little about the number of contacts.
const RECORD_STEP: usize = 4 * 1024;
/// What sealing adds, at most.
const SEALING: usize = 128;
const KIND: &str = "recovery-record";
/// A device that is away for longer may find the others' news expired, or in another queue than the mail that it concerns.
const READING_PAUSE: Duration = limits::days(7);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RecoveryRecord {
    v: u32,
    /// Those whom the user has decided about, and then the strangers who wait for an answer.
    pub(crate) contacts: Vec<Remembered>,
    pub(crate) groups: Vec<SharedGroup>,
    /// Where each of `contacts` takes mail.
    #[serde(default)]
    pub(crate) mailboxes: Vec<Vec<(DeviceId, SendAddress)>>,
    #[serde(default)]
    pub(crate) choices: Vec<OwnNote>,
    /// A version that the backup has reached.
    #[serde(default)]
    pub(crate) backup: u64,
}

/// The fields that a record of any format has.
#[derive(Deserialize)]
struct Preamble {
    v: u32,
    /// In format 1, which anyone could seal. Only the account's devices know this.
    #[serde(default)]
    proof: Option<Secret>,
}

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

/// Takes the decisions that the relay's record has, and this device lacks.
pub fn merge_recovery_record(tx: &Tx<'_>, sealed: Option<&Blob>) -> Result<()> {
    let record = read_record_of_relay(tx, sealed, None)?.unwrap_or_default();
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
    sealed: Option<&Blob>,
    recovery: Option<&RecoverySecret>,
) -> Result<Option<RecoveryRecord>> {
    let mut keyring = load_keyring(tx)?;
    let held = keyring.current_archive_key().map(|key| key.since);
    // A device has been revoked, and the key that followed has yet to come. The record waits for it.
    if keyring.identity_seed.is_none() && sealed.and_then(|sealed| key_of_object(sealed)) > held {
        keyring.exposed = keyring.exposed.max(held);
        return tx.put(&keyring).map(|()| None);
    }
    let digest = sealed.map(|sealed| record_digest(sealed));
    tx.update(|state: &mut RecordState| (state.digest, state.merged) = (digest, tx.now))?;
    Ok(sealed.map(|sealed| open_record(tx, sealed, recovery)).transpose()?.flatten())
}

fn has_fresh_key(tx: &Tx<'_>) -> Result<bool> {
    Ok(tx.get::<Keyring>("")?.is_some_and(|keyring| keyring.has_fresh_archive_key()))
}

/// The record as it is now, with the count of changes to hand to [`note_record_saved`].
pub fn seal_recovery_record(tx: &Tx<'_>) -> Result<(u64, SaveRecord)> {
    let (me, mut all) = (load_me(tx)?.address, tx.all::<Contact>()?);
    all.sort_by_key(|contact| contact.standing == Standing::Stranger);
    let mut record = RecoveryRecord {
        v: FORMAT,
        groups: shared_groups(tx, true)?,
        choices: choices(tx)?,
        backup: tx.single::<BackupState>()?.version,
        ..RecoveryRecord::default()
    };
    for contact in all.into_iter().filter(|contact| contact.address != me) {
        if contact.standing != Standing::Stranger || is_request(tx, &contact.address)? {
            record.mailboxes.push(mailboxes_of(tx, &contact)?);
            record.contacts.push(contact.basics());
        }
    }
    let mut plaintext = cbor::encode(&record);
    while plaintext.len() + SEALING > limits::RECOVERY_RECORD_BYTES {
        // A recovery can do without pins and mutes, mailboxes and strangers, so they go first.
        if let Some(OwnNote::Preferences(_)) = record.choices.last() {
            let first = record.choices.partition_point(|it| !matches!(it, OwnNote::Preferences(_)));
            record.choices.truncate(first.midpoint(record.choices.len()));
            plaintext = cbor::encode(&record);
            continue;
        }
        if record.mailboxes.is_empty() {
            tracing::warn!(
                "the recovery record is full, and leaves out the newest contacts and groups"
            );
            if record.contacts.last().is_none_or(|last| last.standing != Standing::Stranger) {
                record.groups.truncate(record.groups.len() * 9 / 10);
                record.choices.truncate(record.choices.len() * 9 / 10);
            }
            record.contacts.truncate(record.contacts.len() * 9 / 10);
        }
        record.mailboxes.truncate(record.mailboxes.len() / 2);
        plaintext = cbor::encode(&record);
    }
    plaintext.resize((plaintext.len() + SEALING).next_multiple_of(RECORD_STEP) - SEALING, 0);
    let record = Blob(seal_object(tx, KIND, &Blob(plaintext))?);
    let RecordState { changes, digest, .. } = tx.single()?;
    Ok((changes, SaveRecord { record, replaces: digest }))
}

pub fn note_record_saved(tx: &Tx<'_>, changes: u64, saved: &SaveRecord) -> Result<()> {
    tx.update(|state: &mut RecordState| {
        state.due = state.due.filter(|_| state.changes != changes);
        (state.digest, state.merged) = (Some(record_digest(&saved.record)), tx.now);
    })
}

/// Returns none for a damaged or forged record, and for one of format 1 without `recovery`. A newer
/// one is an error, or this device would write an empty record over it.
fn open_record(
    tx: &Tx<'_>,
    sealed: &[u8],
    recovery: Option<&RecoverySecret>,
) -> Result<Option<RecoveryRecord>> {
    let keyring = load_keyring(tx)?;
    let (plaintext, proof) = match recovery.filter(|_| is_envelope(sealed)) {
        Some(recovery) => {
            let context = Transcript::new(KIND).field(load_me(tx)?.address);
            let opened = recovery.record_key().open(&context, sealed).ok();
            let proof = keyring.account_secret.derive(&Transcript::new("record-proof"));
            (opened.map(|opened| opened.plaintext.to_vec()), Some(proof))
        }
        None => {
            (open_object::<Blob>(&keyring, KIND, KIND, sealed).ok().map(|opened| opened.0), None)
        }
    };
    plaintext.map_or(Ok(None), |plaintext| read_record(&plaintext, proof.as_ref()))
}

fn read_record(plaintext: &[u8], proof: Option<&Secret>) -> Result<Option<RecoveryRecord>> {
    match cbor::decode::<Preamble>(plaintext)
        .ok()
        .filter(|it| proof.is_none() || it.proof.as_ref() == proof)
    {
        Some(Preamble { v, .. }) if v > FORMAT => Err(Error::refused(
            ErrorCode::RecordTooNew,
            format!("the recovery record has format {v}, and this release reads {FORMAT}; upgrade"),
        )),
        Some(_) => Ok(cbor::decode(plaintext).ok()),
        None => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_record_stops_a_recovery_only_if_the_account_wrote_it() {
        let record = |v| cbor::encode(&RecoveryRecord { v, ..RecoveryRecord::default() });
        assert!(read_record(&record(FORMAT), None).unwrap().is_some());
        let newer = record(FORMAT + 1);
        assert_eq!(read_record(&newer, None).err().unwrap().code(), "record_too_new");
        assert!(read_record(&newer, Some(&Secret::new([1; 32]))).unwrap().is_none());
    }
}
