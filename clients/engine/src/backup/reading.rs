//! Reading the backup, and merging what other devices have saved.

use std::collections::{BTreeMap, BTreeSet};

use restante_db::Row;
use restante_protocol::{Bytes, api::backup::BackupHead};

use super::{
    files::save_cached_files,
    manifest::{KnownManifest, Manifest, Reach, SegmentEntry, file_id, known_manifest},
    saved::{
        MergedSegment, SegmentId, Staleness, collect_changes, forget_segment, note_held,
        pass_changes,
    },
    state::{BackupState, report_problem},
};
use crate::{
    account::{Keyring, load_keyring},
    catch_up::resend_regained,
    error::{Error, ErrorCode, Result},
    history::{Kind, Restored, Restorer, StoredMessage, key_of_object, read_segment},
    tx::Tx,
};

/// The backup, from the moment that a device has read its head until another has written it.
pub struct OpenBackup {
    pub head: BackupHead,
    pub manifest: Manifest,
    /// The first thing that was found wrong with it.
    pub problem: Option<Error>,
    /// The manifest has to be written, even if no segment does.
    pub(super) is_outdated: bool,
    /// Set if this run writes all that the backup lacks. Otherwise it only takes out what has been deleted.
    pub(super) reach: Option<Reach>,
    /// The segments that have been written, or found to need no writing.
    pub(super) settled: BTreeSet<SegmentId>,
    /// Later messages wait for the next run, or a busy chat would keep this one going.
    pub(super) last_row: Row,
}

/// What a segment ought to hold.
pub(super) struct Merged {
    pub(super) messages: Vec<StoredMessage>,
    /// Those of its messages that have gone.
    pub(super) deleted_files: BTreeSet<Bytes<16>>,
    /// It holds exactly that.
    pub(super) is_current: bool,
}

/// Whether the manifest that `head` names has to be downloaded.
pub fn needs_manifest(tx: &Tx<'_>, head: &BackupHead) -> Result<bool> {
    head.manifest.map_or(Ok(false), |id| Ok(known_manifest(tx, id)?.is_none()))
}

impl OpenBackup {
    /// `fetched` is absent if the manifest was not asked for, and holds nothing if it is missing.
    pub fn new(tx: &Tx<'_>, head: BackupHead, fetched: Option<Option<&[u8]>>) -> Result<Self> {
        let seen =
            tx.update(|it: &mut BackupState| std::mem::replace(&mut it.version, head.version))?;
        let mut backup = Self {
            head,
            manifest: Manifest::default(),
            problem: None,
            is_outdated: false,
            reach: None,
            settled: BTreeSet::new(),
            last_row: tx.number("SELECT max(max(row), 0) FROM messages", [])?.cast_signed(),
        };
        if head.version < seen {
            backup.note_problem(tx, rolled_back())?;
        }
        let known = tx.get::<KnownManifest>("")?;
        let had_other = known.as_ref().is_none_or(|known| Some(known.object) != head.manifest);
        let is_sound = backup.take_manifest(tx, known, fetched)?;
        if !is_sound || backup.problem.is_some() || (head.manifest.is_none() && had_other) {
            save_cached_files(tx, &mut backup.manifest, !is_sound)?;
        }
        if had_other {
            backup.forget_unlisted(tx)?;
        }
        Ok(backup)
    }

    /// Returns false if the relay's cannot be used.
    fn take_manifest(
        &mut self,
        tx: &Tx<'_>,
        known: Option<KnownManifest>,
        fetched: Option<Option<&[u8]>>,
    ) -> Result<bool> {
        let Some(object) = self.head.manifest else {
            return tx.delete::<KnownManifest>("").map(|()| true);
        };
        let least_key = known.as_ref().and_then(|known| known.key);
        let mut usable = known.filter(|known| known.object == object);
        let mut fault = None;
        if let Some(bytes) = fetched {
            let key = bytes.and_then(key_of_object);
            match Manifest::open(tx, object, bytes)? {
                None => fault = Some(damaged("its list of contents")),
                // A revoked device could have sealed that.
                Some(_) if key < least_key => fault = Some(rolled_back()),
                Some(manifest) => {
                    if manifest.version != self.head.version {
                        self.note_problem(tx, rolled_back())?;
                    }
                    if key > least_key {
                        tx.amend("", |keyring: &mut Keyring| keyring.keep_up_with(key))?;
                    }
                    tx.put(usable.insert(KnownManifest { object, key, manifest }))?;
                }
            }
        }
        if let Some(KnownManifest { key, manifest, .. }) = usable {
            self.is_outdated |= key < load_keyring(tx)?.current_archive_key().map(|it| it.since);
            self.manifest = manifest;
        }
        fault.map_or(Ok(true), |fault| self.note_problem(tx, fault).map(|()| false))
    }

    fn forget_unlisted(&self, tx: &Tx<'_>) -> Result<()> {
        let listed: BTreeSet<_> = self.manifest.segments.iter().map(|segment| segment.id).collect();
        let mut unlisted =
            tx.all::<MergedSegment>()?.into_iter().filter(|it| !listed.contains(&it.id));
        unlisted.try_for_each(|segment| forget_segment(tx, segment.id))
    }

    fn note_problem(&mut self, tx: &Tx<'_>, problem: Error) -> Result<()> {
        self.is_outdated = true;
        report_problem(tx, self.problem.get_or_insert(problem))
    }

    /// The segments that this device has not merged as they now are, or with `all` every one. Newest first.
    pub fn unmerged(&self, tx: &Tx<'_>, all: bool) -> Result<Vec<SegmentEntry>> {
        let merged: BTreeMap<_, _> =
            tx.all::<MergedSegment>()?.into_iter().map(|it| (it.id, it.object)).collect();
        let is_merged = |segment: &SegmentEntry| {
            merged.get(&segment.id) == Some(&segment.content.objects.first().copied())
        };
        let mut segments = self.manifest.segments.clone();
        segments.retain(|segment| all || !is_merged(segment));
        segments.sort_by_key(|segment| std::cmp::Reverse(segment.newest));
        Ok(segments)
    }

    /// Takes a segment's `plaintext`, which is absent if it is missing or does not open. Such a
    /// segment is left out of the next write, and whoever has its messages saves them again.
    pub fn merge(
        &mut self,
        tx: &Tx<'_>,
        entry: &SegmentEntry,
        plaintext: Option<&[u8]>,
    ) -> Result<()> {
        let known = tx.get::<MergedSegment>(entry.id.to_be_bytes())?;
        let is_merged = known.is_some_and(|it| it.object == entry.content.objects.first().copied());
        if is_merged && plaintext.is_some() {
            return Ok(());
        }
        self.read(tx, entry, plaintext).map(drop)
    }

    /// As [`Self::merge`], also of one that has been merged before.
    pub(super) fn read(
        &mut self,
        tx: &Tx<'_>,
        entry: &SegmentEntry,
        plaintext: Option<&[u8]>,
    ) -> Result<Option<Merged>> {
        if let Some(messages) = plaintext.and_then(read_segment) {
            return merge_messages(tx, entry, messages).map(Some);
        }
        self.note_problem(tx, damaged(&format!("a part with {} messages", entry.messages)))?;
        self.manifest.segments.retain(|segment| segment.id != entry.id);
        forget_segment(tx, entry.id).map(|()| None)
    }
}

pub(super) fn merge_messages(
    tx: &Tx<'_>,
    entry: &SegmentEntry,
    messages: Vec<StoredMessage>,
) -> Result<Merged> {
    collect_changes(tx)?;
    forget_segment(tx, entry.id)?;
    let (mut restorer, mut kept, mut stale) = (Restorer::new(tx)?, Vec::new(), None);
    let mut deleted_files = BTreeSet::new();
    for mut message in messages {
        let files = Vec::from_iter(message.content.files().map(|file| file_id(&file.media)));
        let restored = restorer.restore(&mut message)?;
        if matches!(restored, Restored::Deleted) || message.content.retracted.is_some() {
            deleted_files.extend(files);
        }
        let changed =
            if message.kind() == Kind::Redacted { Staleness::Deleted } else { Staleness::Changed };
        let (stays, staleness) = match restored {
            Restored::Stored { row, is_ahead } if note_held(tx, row, entry.id)? => {
                (true, is_ahead.then_some(changed))
            }
            Restored::Stored { .. } => (false, Some(changed)),
            Restored::Deleted => (false, Some(Staleness::Deleted)),
            Restored::Blocked => (true, None),
        };
        stale = stale.max(staleness);
        kept.extend(stays.then_some(message));
    }
    resend_regained(tx, &restorer.finish_with(|| pass_changes(tx))?)?;
    let object = entry.content.objects.first().copied();
    tx.put(&MergedSegment { id: entry.id, object, stale })?;
    Ok(Merged { messages: kept, deleted_files, is_current: stale.is_none() })
}

fn damaged(part: &str) -> Error {
    let message = format!(
        "the backup is damaged: {part} is missing or changed. A device that still has the messages saves them again"
    );
    Error::refused(ErrorCode::BackupDamaged, message)
}

fn rolled_back() -> Error {
    let message = "the relay has an older backup than the account has written. \
                   A device that still has the later messages saves them again";
    Error::refused(ErrorCode::BackupRolledBack, message)
}
