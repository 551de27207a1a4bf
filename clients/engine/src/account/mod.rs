//! The account, and this device's own keys, tokens and settings.

mod inbox;
mod listeners;
mod mailbox_tokens;
mod names;
mod prekeys;
mod settings;
mod tokens;

use std::collections::BTreeMap;

use ed25519_dalek::SigningKey;
use restante_crypto::{
    device_code::DeviceCode,
    recovery::{GenerationSecret, MailboxSeed},
};
use restante_protocol::{
    Address, DeviceId, Digest, Domain, Secret, Time, Transcript, api::account::Register,
    capability::LinkToken, cbor, identity::ListVersion, limits,
};
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, ErrorCode, Result},
    jobs::Job,
    tx::{Record, Tx, keys_are_damaged},
    wire::ArchiveKey,
};

pub(crate) use inbox::{InboxState, Joined, is_foreign_mark, is_known_mark, may_be_read_elsewhere};
pub use inbox::{is_crowded, needs_mark, new_mark, note_mark, outdate_mark};
pub(crate) use listeners::PublishedWake;
pub use listeners::{
    Listener, WakeUpdate, last_generation, next_generation, note_wake_published, wake_update,
};
pub(crate) use mailbox_tokens::{MailboxTokenPool, mailbox_tokens_due};
pub use mailbox_tokens::{
    TOKEN_RESERVE, TokenBatch, add_mailbox_tokens, has_mailbox_tokens, live_epochs,
    mailbox_seed_in_use, next_token_batch, skip_mailboxes, unmade_indexes, unmade_mailboxes,
};
pub use names::set_relay_has_login;
pub(crate) use names::{ambiguous, parse_name, relay_has_login};
pub use prekeys::next_prekey_upload;
pub(crate) use prekeys::{
    Envelopes, PREKEYS_GOOD_FOR, Prekeys, SIGNED_PREKEY_LIFE, create_prekeys, distrust_prekeys,
    load_olm, note_prekeys_published, prekeys_due, replace_prekeys,
};
pub use settings::Settings;
pub(crate) use tokens::{OwnTokens, compare_tokens, rotate_tokens, tokens_due};
pub use tokens::{Rotation, next_rotation};

/// Where a relay answers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Endpoints {
    pub domain: Domain,
    pub http: String,
    pub ws: String,
}

/// What never changes about this device.
#[derive(Clone, Serialize, Deserialize)]
pub struct Me {
    pub address: Address,
    pub device: DeviceId,
    pub signing_seed: Secret,
    pub relay: Endpoints,
}

impl Record for Me {
    const KIND: &'static str = "me";

    fn when_damaged() -> Result<Option<Self>> {
        Err(keys_are_damaged())
    }
}

/// Present until the relay knows this device. It is written before the relay is asked, so that
/// a crash cannot leave an account whose keys are lost.
#[derive(Serialize, Deserialize)]
pub(crate) enum Setup {
    /// The entropy is kept only until the phrase has been handed over.
    Registering {
        call: Box<Register>,
        entropy: Secret,
    },
    Linking {
        code: DeviceCode,
    },
    Recovering,
    /// The relay has refused this device, and its home is to be linked again.
    Revoked,
}

impl Record for Setup {
    const KIND: &'static str = "setup";
}

/// What a device knows because it belongs to the account.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keyring {
    pub(crate) invite_only: bool,
    /// The same in every generation.
    pub(crate) account_secret: Secret,

    pub mailbox_seed: MailboxSeed,
    /// Of earlier generations; on the first device, also of the current one.
    pub(crate) generations: BTreeMap<u32, GenerationSecret>,
    /// Of the current generation, oldest first.
    pub(crate) archive_keys: Vec<ArchiveKey>,
    /// On the first device only.
    pub(crate) identity_seed: Option<Secret>,
    /// The last device list from which a device has since been revoked.
    #[serde(default)]
    pub(crate) exposed: Option<ListVersion>,
}

impl Record for Keyring {
    const KIND: &'static str = "keyring";

    fn jobs(&self) -> Vec<Job> {
        Job::ROUTINE.to_vec()
    }

    fn when_damaged() -> Result<Option<Self>> {
        Err(keys_are_damaged())
    }
}

impl Keyring {
    /// The long-lived link that lets `contact` find an invite-only account. Every device, and a
    /// recovered one, derives the same.
    pub(crate) fn link_for(&self, contact: &Address) -> Option<LinkToken> {
        self.invite_only.then(|| {
            LinkToken(self.account_secret.derive(&Transcript::new("contact-link").field(contact)))
        })
    }

    pub(crate) fn current_archive_key(&self) -> Option<&ArchiveKey> {
        self.archive_keys.last()
    }

    /// False for a linked device between a revocation and the key that follows it.
    pub(crate) fn has_fresh_archive_key(&self) -> bool {
        self.current_archive_key().map(|key| key.since) > self.exposed
    }

    pub(crate) fn archive_key(&self, since: ListVersion) -> Option<Secret> {
        self.derive_archive_key(since).or_else(|| {
            self.archive_keys
                .iter()
                .find(|known| known.since == since)
                .map(|known| known.key.clone())
        })
    }

    pub(crate) fn derive_archive_key(&self, since: ListVersion) -> Option<Secret> {
        let generation = self.generations.get(&since.generation)?;
        Some(generation.archive_key(since.version))
    }

    /// Takes the key of an object that has opened. An old copy of the first device's store can derive
    /// one that it has not heard of, and must not go on with one that a revoked device has.
    pub(crate) fn keep_up_with(&mut self, since: Option<ListVersion>) {
        let is_newer =
            |since: &ListVersion| self.current_archive_key().is_none_or(|it| it.since < *since);
        if let Some(since) = since.filter(is_newer)
            && let Some(key) = self.archive_key(since)
        {
            self.add_archive_key(ArchiveKey { since, key });
        }
    }

    pub(crate) fn add_archive_key(&mut self, key: ArchiveKey) {
        self.archive_keys.retain(|known| known.since != key.since);
        self.archive_keys.push(key);
        self.archive_keys.sort_by_key(|known| known.since);
    }
}

/// The archive keys that a welcome has room for. Older archives need the first device or the phrase.
const WELCOME_ARCHIVE_KEYS: usize = 100;

impl Keyring {
    pub(crate) fn identity_key(&self) -> Result<SigningKey> {
        Ok(self.identity_seed.as_ref().ok_or_else(not_first)?.signing_key())
    }

    pub(crate) fn mailbox_seed_of(&self, generation: u32, device: DeviceId) -> Result<MailboxSeed> {
        Ok(self.generations.get(&generation).ok_or(cbor::Malformed)?.mailbox_seed(device))
    }

    /// Forgets what only the first device of `generation` may know.
    pub(crate) fn step_down(&mut self, generation: u32) {
        self.generations.remove(&generation);
        self.identity_seed = None;
    }

    /// Leaves out what would let a linked device link others, or read archives made after it is revoked.
    pub(crate) fn for_linked(mut self, generation: u32, device: DeviceId) -> Result<Self> {
        self.mailbox_seed = self.mailbox_seed_of(generation, device)?;
        self.step_down(generation);
        self.archive_keys.drain(..self.archive_keys.len().saturating_sub(WELCOME_ARCHIVE_KEYS));
        Ok(self)
    }
}

/// How this device stands to the recovery record.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RecordState {
    /// Set while the record lacks a change that was made here.
    pub(crate) due: Option<Time>,
    pub(crate) changes: u64,
    /// Of the record that this device last wrote or merged. It may replace no other.
    #[serde(default)]
    pub(crate) digest: Option<Digest>,
    /// When that was.
    #[serde(default)]
    pub(crate) merged: Time,
}

impl Record for RecordState {
    const KIND: &'static str = "recovery-record";

    fn jobs(&self) -> Vec<Job> {
        vec![Job::SaveRecoveryRecord, Job::ReadRecoveryRecord]
    }
}

impl RecordState {
    pub(crate) fn change_now(&mut self) {
        self.change_by(Time::default());
    }

    /// For a change that goes with an anonymous post, whose moment the signed write must not mark.
    pub(crate) fn change_later(&mut self, now: Time) {
        self.change_by((now + limits::HOUR).round_up(limits::HOUR));
    }

    pub(crate) fn change_by(&mut self, due: Time) {
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
        self.changes += 1;
    }
}

pub fn load_me(tx: &Tx<'_>) -> Result<Me> {
    tx.get_often("")?
        .ok_or_else(|| Error::refused(ErrorCode::NotInitialized, "no account is set up here"))
}

pub fn load_keyring(tx: &Tx<'_>) -> Result<Keyring> {
    tx.get("")?.ok_or_else(not_approved)
}

pub(crate) fn first_device_keyring(tx: &Tx<'_>) -> Result<Keyring> {
    let keyring = load_keyring(tx)?;
    keyring.identity_key()?;
    Ok(keyring)
}

pub(crate) fn not_first() -> Error {
    let message =
        "only the account's first device can do this; if that one is lost, recover the account";
    Error::refused(ErrorCode::NotFirstDevice, message)
}

pub fn not_approved() -> Error {
    Error::refused(
        ErrorCode::NotApproved,
        "this device has not been approved yet; approve its code on the first device",
    )
}

/// This device, unless its registration is unfinished.
pub fn registered_device(tx: &Tx<'_>) -> Result<Option<Me>> {
    let is_registering = matches!(tx.get("")?, Some(Setup::Registering { .. }));
    Ok(tx.get::<Me>("")?.filter(|_| !is_registering))
}

pub(crate) fn signing_key(tx: &Tx<'_>) -> Result<SigningKey> {
    Ok(load_me(tx)?.signing_seed.signing_key())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Fixture;

    #[test]
    fn a_new_device_gets_the_last_hundred_archive_keys() {
        let alice = Fixture::new("alice");
        for (count, oldest) in [(100, 1), (101, 2)] {
            let mut keyring = alice.with(load_keyring);
            for version in 2..=count {
                let since = ListVersion { generation: 1, version };
                keyring.add_archive_key(ArchiveKey { since, key: Secret::new([1; 32]) });
            }
            let given = keyring.for_linked(1, alice.device()).unwrap().archive_keys;
            assert_eq!((given.len(), given[0].since.version), (100, oldest));
        }
    }
}
