//! The recovery record, and getting an account back from its phrase.

use restante_crypto::{
    envelope,
    recovery::{RecoverySecret, parse_phrase},
};
use restante_protocol::{
    Address, Blob, Secret, Time, Transcript,
    api::account::{AddedDevice, FetchRecord, Recoverable, SaveRecord, SetDevices},
    cbor, limits, public_key,
};
use serde::{Deserialize, Serialize};

use super::{
    Setup,
    register::{Vacancy, found_generation},
};
use crate::{
    Client, Error, Options, Result,
    client::Core,
    contacts::{Contact, DeadSeed, Remembered},
    groups::SharedGroup,
    net::{Manner, Signer},
    store::{Record, Tx},
};

const FORMAT: u32 = 1;
/// The record grows in steps of this size, so that it tells little about the number of contacts.
const RECORD_STEP: usize = 4 * 1024;

/// What the relay keeps for recovery. It holds no message.
#[derive(Serialize, Deserialize)]
struct RecoveryRecord {
    v: u32,
    /// Anyone can seal to the record's key. Only the account's devices know this.
    proof: Secret,
    contacts: Vec<Remembered>,
    groups: Vec<SharedGroup>,
}

/// The fields that a record of any format has.
#[derive(Deserialize)]
struct Preamble {
    v: u32,
    proof: Secret,
}

/// Whether the relay's copy of the record is behind.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RecordState {
    due: Option<Time>,
    changes: u64,
}

impl Record for RecordState {
    const KIND: &'static str = "recovery-record";

    fn due(&self) -> Option<Time> {
        self.due
    }
}

impl RecordState {
    pub(crate) fn change_now(&mut self) {
        self.change_by(Time::default());
    }

    pub(crate) fn change_by(&mut self, due: Time) {
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
        self.changes += 1;
    }
}

impl Client {
    /// Takes an account over from its phrase. Every other device is revoked, and contacts come
    /// back from the recovery record. Messages come back only from an archive.
    pub async fn recover(options: Options, name: &str, relay: &str, phrase: &str) -> Result<Self> {
        let entropy =
            parse_phrase(phrase).map_err(|error| Error::invalid("invalid_phrase", error))?;
        Self::recover_with_secret(options, name, relay, &entropy.expose().0).await
    }

    /// As [`Self::recover`], with the bytes given to [`crate::Registration::recovery_secret`].
    /// Where accounts come from a login, `name` may be the user id. It needs no token.
    pub async fn recover_with_secret(
        options: Options,
        name: &str,
        relay: &str,
        secret: &[u8; 32],
    ) -> Result<Self> {
        let entropy = Secret::new(*secret);
        let vacancy = Vacancy::find(&options, name, relay).await?;
        let recovery = RecoverySecret::new(&entropy, &vacancy.address);
        let key = recovery.signing_key();
        let manner = Manner {
            signer: Some(Signer { address: &vacancy.address, key: &key }),
            ..Manner::default()
        };
        let old: Recoverable = vacancy.net.call(&vacancy.relay, &FetchRecord {}, manner).await?;
        if old.identity.recovery_key != public_key(&key) || old.identity.verify().is_err() {
            return Err(Error::refused(
                "bad_answer",
                "the relay's device list is not signed by this phrase",
            ));
        }

        let (me, call) = vacancy.store.write(|tx| {
            // What an attempt that was cut short had yet to close.
            let unfinished = tx.all::<DeadSeed>()?;
            let device = vacancy.new_device(tx)?;
            let generation = old.identity.list.generation;
            let identity = found_generation(
                tx,
                &device,
                &recovery,
                generation.saturating_add(1),
                old.invite_only,
            )?;
            let seed = |device| DeadSeed {
                device,
                seed: recovery.generation(generation).mailbox_seed(device),
            };
            old.identity
                .device_ids()
                .map(seed)
                .chain(unfinished)
                .try_for_each(|seed| tx.put(&seed))?;
            if let Some(record) = &old.record {
                tx.restore_record(&recovery, &vacancy.address, record)?;
            }
            tx.put(&Setup::Recovering)?;
            Ok((
                device.me,
                SetDevices {
                    identity,
                    added: Some(AddedDevice { prekeys: device.prekeys, welcome: None }),
                },
            ))
        })?;
        let client = Self::assemble(options, vacancy.store, vacancy.net, me);
        client.0.signed(&call).await?;
        client.sync().await?;
        Ok(client)
    }
}

impl Tx<'_> {
    fn restore_record(
        &self,
        recovery: &RecoverySecret,
        address: &Address,
        sealed: &Blob,
    ) -> Result<()> {
        let opened = recovery.record_key().open(&context(address), sealed).ok();
        let proof = proof(&recovery.account_secret());
        let Some(record) =
            opened.map(|opened| read_record(&opened.plaintext, &proof)).transpose()?.flatten()
        else {
            tracing::warn!("the recovery record is damaged, so the contacts do not come back");
            return Ok(());
        };
        let others = record
            .contacts
            .into_iter()
            .map(Contact::from)
            .filter(|contact| contact.address != *address);
        others.into_iter().try_for_each(|contact| self.put(&contact))?;
        record.groups.into_iter().try_for_each(|group| self.merge_group(group, true))
    }
}

impl Core {
    pub(crate) async fn publish_record(&self) -> Result<()> {
        let due = self.store.read(|tx| {
            let Some(state) = tx.due::<RecordState>()?.pop() else { return Ok(None) };
            let others = tx
                .all::<Contact>()?
                .into_iter()
                .filter(|contact| contact.address != self.me.address);
            Ok(Some((
                state.changes,
                tx.keyring()?,
                others.filter_map(Contact::remembered).collect(),
                tx.shared_groups()?,
            )))
        })?;
        let Some((changes, keyring, contacts, groups)) = due else { return Ok(()) };

        let mut record =
            RecoveryRecord { v: FORMAT, proof: proof(&keyring.account_secret), contacts, groups };
        let mut plaintext = cbor::encode(&record);
        while plaintext.len() + envelope::OVERHEAD > limits::RECOVERY_RECORD_BYTES {
            tracing::warn!(
                "the recovery record is full, and leaves out the newest contacts and groups"
            );
            record.contacts.truncate(record.contacts.len() * 9 / 10);
            record.groups.truncate(record.groups.len() * 9 / 10);
            plaintext = cbor::encode(&record);
        }
        plaintext.resize(
            (plaintext.len() + envelope::OVERHEAD).next_multiple_of(RECORD_STEP)
                - envelope::OVERHEAD,
            0,
        );
        let sealed = envelope::seal(
            &keyring.record_key,
            &context(&self.me.address),
            &|_| Ok(plaintext.clone()),
            &mut rand::rng(),
        )?;
        self.signed(&SaveRecord { record: Blob(sealed) }).await?;
        self.store.note(|tx| {
            tx.update(|state: &mut RecordState| {
                state.due = state.due.filter(|_| state.changes != changes)
            })
        })
    }
}

/// Returns none for a damaged or forged record. A newer one stops the recovery, which would
/// otherwise write an empty record over it.
fn read_record(plaintext: &[u8], proof: &Secret) -> Result<Option<RecoveryRecord>> {
    match cbor::decode::<Preamble>(plaintext).ok().filter(|preamble| preamble.proof == *proof) {
        Some(Preamble { v, .. }) if v > FORMAT => Err(Error::refused(
            "record_too_new",
            format!("the recovery record has format {v}, and this release reads {FORMAT}; upgrade"),
        )),
        Some(_) => Ok(cbor::decode(plaintext).ok()),
        None => Ok(None),
    }
}

fn proof(account_secret: &Secret) -> Secret {
    account_secret.derive(&Transcript::new("record-proof"))
}

fn context(address: &Address) -> Transcript {
    Transcript::new("recovery-record").field(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_record_stops_a_recovery_only_if_the_account_wrote_it() {
        let [proof, other] = [1, 2].map(|byte| Secret::new([byte; 32]));
        let record = |v| {
            let (contacts, groups) = (Vec::new(), Vec::new());
            cbor::encode(&RecoveryRecord { v, proof: proof.clone(), contacts, groups })
        };
        assert!(read_record(&record(FORMAT), &proof).unwrap().is_some());
        let newer = record(FORMAT + 1);
        assert_eq!(read_record(&newer, &proof).err().unwrap().code(), "record_too_new");
        assert!(read_record(&newer, &other).unwrap().is_none());
    }
}
