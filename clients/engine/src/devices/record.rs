//! The recovery record: the account's contacts and groups, kept by its relay. It holds no message.
//!
//! It is sealed as an archive is, so the phrase opens it, and so does each device that is still listed.

use restante_crypto::{enclosure::is_envelope, recovery::RecoverySecret};
use restante_protocol::{
    Blob, DeviceId, Secret, Time, Transcript, api::account::SaveRecord, capability::SendAddress,
    cbor, limits,
};
use serde::{Deserialize, Serialize};

use super::old_copy::is_old_copy;
use crate::{
    account::{Keyring, RecordState, load_keyring, load_me},
    contacts::mailboxes_of,
    error::{Error, ErrorCode, Result},
    groups::shared_groups,
    history::{open_object, seal_object},
    identity::{Contact, is_request},
    model::Standing,
    tx::Tx,
    wire::{Remembered, SharedGroup},
};

const FORMAT: u32 = 2;
/// The record grows in steps of this size, so that it tells little about the number of contacts.
const RECORD_STEP: usize = 4 * 1024;
/// What sealing adds, at most.
const SEALING: usize = 128;
const KIND: &str = "recovery-record";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RecoveryRecord {
    v: u32,
    /// Those whom the user has decided about, and then the strangers who wait for an answer.
    pub(crate) contacts: Vec<Remembered>,
    pub(crate) groups: Vec<SharedGroup>,
    /// Where each of `contacts` takes mail.
    #[serde(default)]
    pub(crate) mailboxes: Vec<Vec<(DeviceId, SendAddress)>>,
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
    let may_write =
        !is_old_copy(tx)? && tx.get::<Keyring>("")?.is_some_and(|it| it.has_fresh_archive_key());
    Ok(may_write.then_some(due))
}

/// The record as it is now, with the count of changes to hand to [`note_record_saved`].
pub fn seal_recovery_record(tx: &Tx<'_>) -> Result<(u64, SaveRecord)> {
    let (me, mut all) = (load_me(tx)?.address, tx.all::<Contact>()?);
    all.sort_by_key(|contact| contact.standing == Standing::Stranger);
    let mut record =
        RecoveryRecord { v: FORMAT, groups: shared_groups(tx, true)?, ..RecoveryRecord::default() };
    for contact in all.into_iter().filter(|contact| contact.address != me) {
        if contact.standing != Standing::Stranger || is_request(tx, &contact.address)? {
            record.mailboxes.push(mailboxes_of(tx, &contact)?);
            record.contacts.push(contact.basics());
        }
    }
    let mut plaintext = cbor::encode(&record);
    while plaintext.len() + SEALING > limits::RECOVERY_RECORD_BYTES {
        // A recovery can do without mailboxes and strangers, so they go first.
        if record.mailboxes.is_empty() {
            tracing::warn!(
                "the recovery record is full, and leaves out the newest contacts and groups"
            );
            if record.contacts.last().is_none_or(|last| last.standing != Standing::Stranger) {
                record.groups.truncate(record.groups.len() * 9 / 10);
            }
            record.contacts.truncate(record.contacts.len() * 9 / 10);
        }
        record.mailboxes.truncate(record.mailboxes.len() / 2);
        plaintext = cbor::encode(&record);
    }
    plaintext.resize((plaintext.len() + SEALING).next_multiple_of(RECORD_STEP) - SEALING, 0);
    let record = Blob(seal_object(tx, KIND, &Blob(plaintext))?);
    Ok((tx.single::<RecordState>()?.changes, SaveRecord { record }))
}

pub fn note_record_saved(tx: &Tx<'_>, changes: u64) -> Result<()> {
    tx.update(|state: &mut RecordState| state.due = state.due.filter(|_| state.changes != changes))
}

/// Returns none for a damaged or forged record, and for one of format 1 without `recovery`. A newer
/// one is an error, or this device would write an empty record over it.
pub(crate) fn open_record(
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
