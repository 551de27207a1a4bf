//! The encrypted archive: history and nothing else, never a ratchet.
//!
//! It is a set of segments that never change, and a manifest that lists them with their hashes.
//! The manifest is written last, so a save that is cut short leaves the archive as it was.

use std::collections::{BTreeMap, BTreeSet};

use restante_crypto::aead;
use restante_db::Row;
use restante_protocol::{DeviceId, Digest, Transcript, cbor, identity::ListVersion};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{
    messages::load_message,
    restore::{Restorer, for_export},
    stored::StoredMessage,
};
use crate::{
    account::{Keyring, load_keyring, load_me},
    error::{Error, ErrorCode, Result},
    model::State,
    tx::Tx,
};

pub const MANIFEST: &str = "manifest.restante";

const MAGIC: &[u8; 8] = b"RESTANTE";

const FORMAT: u32 = 1;

/// A segment is closed once it holds this much.
const SEGMENT_BYTES: usize = 4 * 1024 * 1024;

/// A full segment, one more of the largest message, and room to spare.
pub const OBJECT_BYTES: usize = 16 * 1024 * 1024;

const READ_BATCH: usize = 16;

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    segments: Vec<Digest>,
    /// How far each device has saved.
    marks: BTreeMap<DeviceId, ArchiveMark>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct ArchiveMark {
    revision: u64,
    /// Later rows are new messages; earlier ones are saved again when their ticks turn.
    row: Row,
    /// Earlier rows that were queued or incomplete, and so are new when they are saved.
    passed: BTreeSet<Row>,
}

/// One member of a segment.
#[derive(Deserialize)]
#[serde(untagged)]
enum Archived {
    Message(Box<StoredMessage>),
    /// A kind from a later version.
    Unknown(IgnoredAny),
}

/// A save that is under way.
pub struct ArchiveSave {
    start: ArchiveMark,
    mark: ArchiveMark,
    segments: Vec<Digest>,
    /// The messages that the archive did not have from this device.
    pub added: u64,
}

/// The members of one segment, checked and decrypted.
pub struct Segment(Vec<Archived>);

impl Manifest {
    pub fn open(keyring: &Keyring, object: &[u8]) -> Result<Self> {
        open_object(keyring, "manifest", MANIFEST, object)
    }

    pub fn segments(&self) -> &[Digest] {
        &self.segments
    }
}

impl ArchiveSave {
    pub fn new(manifest: &Manifest, device: DeviceId) -> Self {
        let start = manifest.marks.get(&device).cloned().unwrap_or_default();
        Self { mark: start.clone(), start, segments: Vec::new(), added: 0 }
    }

    /// The name and the bytes of the next segment, until there is nothing more to save.
    pub fn next_object(&mut self, tx: &Tx<'_>) -> Result<Option<(String, Vec<u8>)>> {
        let messages = next_segment(tx, &mut self.mark)?;
        if messages.is_empty() {
            return Ok(None);
        }
        let is_new = |row| row > self.start.row || row < 0 || self.start.passed.contains(&row);
        self.added += messages.iter().filter(|it| it.is_listed() && is_new(it.row)).count() as u64;
        let object = seal_object(tx, "segment", &messages)?;
        self.segments.push(digest(&object));
        Ok(Some((segment_name(digest(&object)), object)))
    }

    /// The manifest that adds this save to `latest`.
    pub fn finish(self, tx: &Tx<'_>, mut latest: Manifest) -> Result<Vec<u8>> {
        latest.segments.extend(self.segments);
        latest.marks.insert(load_me(tx)?.device, self.mark);
        seal_object(tx, "manifest", &latest)
    }
}

impl Segment {
    pub fn open(keyring: &Keyring, expected: Digest, object: Option<&[u8]>) -> Result<Self> {
        let name = segment_name(expected);
        let object = object.ok_or_else(|| damaged(&name, "is missing"))?;
        if digest(object) != expected {
            return Err(damaged(&name, "has been changed or cut short"));
        }
        open_object(keyring, "segment", &name, object).map(Self)
    }

    /// Whether it holds something that only a later version can read.
    pub fn has_unknown(&self) -> bool {
        self.0.iter().any(|member| matches!(member, Archived::Unknown(_)))
    }

    /// Returns how many of its messages were new here.
    pub fn restore(self, tx: &Tx<'_>) -> Result<u64> {
        let mut restorer = Restorer::silent(tx)?;
        for member in self.0 {
            if let Archived::Message(mut message) = member {
                restorer.restore(&mut message)?;
            }
        }
        Ok(restorer.finish()?.listed)
    }
}

fn next_segment(tx: &Tx<'_>, mark: &mut ArchiveMark) -> Result<Vec<StoredMessage>> {
    let (mut messages, mut bytes) = (Vec::new(), 0);
    loop {
        let batch = tx.changes_after(mark.revision, READ_BATCH)?;
        if batch.is_empty() {
            return Ok(messages);
        }
        for (revision, row) in batch {
            mark.revision = revision;
            let Some(message) = load_message(tx, row)? else { continue };
            if message.missing.is_some() {
                continue;
            }
            // A queued or incomplete message is saved when it changes next.
            if message.lifetime.is_none()
                && !message.incomplete
                && message.state() != Some(State::Queued)
            {
                let message = for_export(tx, message)?;
                mark.row = mark.row.max(message.row);
                bytes += cbor::encode(&message).len();
                mark.passed.remove(&message.row);
                messages.push(message);
            } else if message.lifetime.is_none() {
                mark.passed.insert(message.row);
            }
            if bytes >= SEGMENT_BYTES {
                return Ok(messages);
            }
        }
    }
}

/// The magic, then format, generation and version as big-endian words, then the ciphertext.
pub(crate) fn seal_object(tx: &Tx<'_>, kind: &str, value: &impl Serialize) -> Result<Vec<u8>> {
    let keyring = load_keyring(tx)?;
    let key = keyring.current_archive_key().filter(|_| keyring.has_fresh_archive_key());
    let key = key.ok_or_else(|| {
        let message = "a device has been revoked, and the new archive key has yet to come from the first device; sync both";
        Error::refused(ErrorCode::SyncNeeded, message)
    })?;
    let header = [
        &MAGIC[..],
        &FORMAT.to_be_bytes(),
        &key.since.generation.to_be_bytes(),
        &key.since.version.to_be_bytes(),
    ]
    .concat();
    let context = Transcript::new("archive").field(kind).field(&header);
    Ok([header, aead::seal(&key.key, context.as_ref(), &cbor::encode(value), &mut tx.rng())]
        .concat())
}

/// The version of the key that an object says it is under.
pub(crate) fn key_of_object(object: &[u8]) -> Option<ListVersion> {
    let ([_, generation, version, ..], _) = object.strip_prefix(MAGIC)?.as_chunks() else {
        return None;
    };
    Some(ListVersion {
        generation: u32::from_be_bytes(*generation),
        version: u32::from_be_bytes(*version),
    })
}

pub(crate) fn open_object<T: DeserializeOwned>(
    keyring: &Keyring,
    kind: &str,
    name: &str,
    object: &[u8],
) -> Result<T> {
    let header = object.split_first_chunk::<20>().filter(|(header, _)| header.starts_with(MAGIC));
    let (header, sealed) = header.ok_or_else(|| damaged(name, "is not part of an archive"))?;
    let word = |position: usize| u32::from_be_bytes(header.as_chunks().0[position]);
    if word(2) > FORMAT {
        let found = word(2);
        let message = format!(
            "the archive has format {found}, and this version reads up to {FORMAT}; upgrade to use it"
        );
        return Err(Error::refused(ErrorCode::ArchiveTooNew, message));
    }
    let unopened = || damaged(name, "is damaged, or belongs to another account");
    let key =
        key_of_object(object).and_then(|since| keyring.archive_key(since)).ok_or_else(unopened)?;
    let plaintext =
        aead::open(&key, Transcript::new("archive").field(kind).field(header).as_ref(), sealed)
            .map_err(|_| unopened())?;
    cbor::decode(&plaintext).map_err(|_| unopened())
}

fn digest(object: &[u8]) -> Digest {
    Transcript::new("archive-segment").field(object).digest()
}

pub fn segment_name(digest: Digest) -> String {
    // Hex, for file systems that ignore case.
    format!("{:032x}.segment", u128::from_be_bytes(digest.prefix().0))
}

fn damaged(name: &str, fault: &str) -> Error {
    Error::refused(ErrorCode::ArchiveDamaged, format!("the archive is refused: {name} {fault}"))
}

#[cfg(test)]
mod tests {
    use restante_protocol::MessageId;

    use super::*;
    use crate::{
        fixture::{Fixture, address},
        history::ticks::{cancel_message, sent_message},
        history::{begin_era, list_messages, reach_position, save_message},
        model::{Chat, Query},
    };

    /// Cancelled, since a queued message is not saved.
    fn add_message(alice: &Fixture) -> MessageId {
        let id = alice.queue(&Chat::Direct(address("bob")), "x").unwrap();
        alice.with(|tx| cancel_message(tx, id));
        id
    }

    #[test]
    fn an_archive_with_earlier_keys_sorts_before_what_was_written_since() {
        let (lost, found, bob) =
            (Fixture::new("alice"), Fixture::new("alice"), Fixture::new("bob"));
        let chat = Chat::Direct(bob.address().clone());
        lost.meet(&bob);
        let first = add_message(&lost);
        lost.with(|tx| begin_era(tx, &chat, None));
        let second = add_message(&lost);
        let archived = lost.with(|tx| next_segment(tx, &mut ArchiveMark::default()));

        found.meet(&bob);
        found.with(|tx| reach_position(tx, &chat, 0, 100));
        let third = add_message(&found);
        found.with(|tx| Segment(cbor::decode(&cbor::encode(&archived))?).restore(tx));
        let history = found.with(|tx| list_messages(tx, &Query::chat(chat.clone())));
        assert_eq!(Vec::from_iter(history.iter().map(|it| it.id)), [first, second, third]);
    }

    #[test]
    fn an_unknown_field_is_ignored_and_an_unknown_record_is_reported() {
        #[derive(Serialize)]
        struct Later {
            #[serde(flatten)]
            message: StoredMessage,
            starred: bool,
        }

        let alice = Fixture::new("alice");
        let id = add_message(&alice);
        alice.with(|tx| {
            let message =
                StoredMessage { id: MessageId::random(&mut tx.rng()), ..sent_message(tx, id)? };
            let records = (serde_json::json!({ "poll": [1, 2] }), Later { message, starred: true });
            let object = seal_object(tx, "segment", &records)?;

            let segment = Segment::open(&load_keyring(tx)?, digest(&object), Some(&object))?;
            assert!(segment.has_unknown());
            assert_eq!(segment.restore(tx)?, 1);
            Ok(())
        });
    }

    #[test]
    fn a_segment_is_closed_at_four_mib() {
        let limit = 4 * 1024 * 1024;
        for (bytes, messages) in [(limit - 1, 2), (limit, 1)] {
            let alice = Fixture::new("alice");
            let first = add_message(&alice);
            alice.with(|tx| {
                let mut message = sent_message(tx, first)?;
                message.content.data = Some("x".repeat(100_000));
                let overhead = cbor::encode(&message).len() - 100_000;
                message.content.data = Some("x".repeat(bytes - overhead));
                save_message(tx, &mut message)
            });
            add_message(&alice);
            let segment = alice.with(|tx| next_segment(tx, &mut ArchiveMark::default()));
            assert_eq!(segment.len(), messages);
        }
    }
}
