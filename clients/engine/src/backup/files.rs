//! Files in the backup. Each is encrypted anew, so the relay cannot match it with the one that was sent.

use std::collections::BTreeSet;

use restante_protocol::limits;
use serde::{Deserialize, Serialize};

use super::{
    manifest::{FileEntry, Manifest, Sealed, file_id},
    reading::OpenBackup,
    saved::is_saved,
    state::{BackupState, wants_backup},
    writing::BackupChange,
};
use crate::{
    error::Result,
    events::emit,
    history::{CachedFile, FileId, FileSource, load_message},
    model::{Event, State},
    tx::{Record, Tx},
};

/// This file has been sent or fetched here. It is saved after the next daily run.
#[derive(Serialize, Deserialize)]
pub(super) struct FileToSave(FileId);

impl Record for FileToSave {
    const KIND: &'static str = "file-to-save";

    fn key(&self) -> Vec<u8> {
        self.0.key()
    }
}

pub fn keep_file(tx: &Tx<'_>, file: FileId) -> Result<()> {
    if wants_backup(tx)? { tx.put(&FileToSave(file)) } else { Ok(()) }
}

pub fn give_up_file(tx: &Tx<'_>, file: FileId) -> Result<()> {
    tx.delete::<FileToSave>(file.key())
}

/// Newest first, since those are the last to be dropped.
pub fn files_to_save(tx: &Tx<'_>) -> Result<Vec<FileId>> {
    Ok(tx.all::<FileToSave>()?.into_iter().rev().map(|file| file.0).collect())
}

pub fn finish_files(tx: &Tx<'_>) -> Result<()> {
    tx.update(|state: &mut BackupState| state.has_files_due = false)
}

/// For a backup that may lack them. If it `is_damaged`, its copies of them are not trusted.
pub(super) fn save_cached_files(
    tx: &Tx<'_>,
    manifest: &mut Manifest,
    is_damaged: bool,
) -> Result<()> {
    let mut cached = BTreeSet::new();
    for CachedFile { file, .. } in tx.all()? {
        keep_file(tx, file)?;
        let message = load_message(tx, file.message)?;
        cached.extend(
            message.and_then(|it| Some(file_id(&it.content.files().nth(file.index)?.media))),
        );
    }
    manifest.files.retain(|file| !(is_damaged && cached.contains(&file.id)));
    Ok(())
}

/// Once a day at most.
pub(super) fn report_dropped(tx: &Tx<'_>) -> Result<()> {
    if tx.first_sight("files-dropped", tx.now.periods(limits::DAY).to_be_bytes())? {
        emit(tx, &Event::Backup { problem: "files_dropped".to_owned() })?;
    }
    Ok(())
}

impl OpenBackup {
    /// The chunk of a message's file that the backup lacks next, if it is to have it now.
    pub fn next_chunk(&self, tx: &Tx<'_>, id: FileId) -> Result<Option<(FileSource, u64)>> {
        if tx.get::<FileToSave>(id.key())?.is_none() {
            return Ok(None);
        }
        let message = load_message(tx, id.message)?;
        let message =
            message.filter(|it| it.lifetime.is_none() && it.state() != Some(State::Failed));
        let file =
            message.map(|message| FileSource::of(tx, &message, id.index)).transpose()?.flatten();
        let Some(file) = file.filter(|file| self.manifest.file(&file.media).is_none()) else {
            return give_up_file(tx, id).map(|()| None);
        };
        // A file leaves the backup with its message, so it must not be there without.
        if !is_saved(tx, id.message)? {
            return Ok(None);
        }
        let Some((mut manifest, at)) = self.with_file(tx, &file)? else { return Ok(None) };
        let index = manifest.files[at].content.next_chunk();
        if manifest.fit(self.head.quota).is_none_or(|dropped| dropped > at) {
            report_dropped(tx)?;
            return give_up_file(tx, id).map(|()| None);
        }
        Ok(index.map(|index| (file, index)))
    }

    /// The write that adds the chunk which [`Self::next_chunk`] has named.
    pub fn add_chunk(
        &self,
        tx: &Tx<'_>,
        file: &FileSource,
        data: Vec<u8>,
    ) -> Result<Option<BackupChange>> {
        let Some((mut manifest, at)) = self.with_file(tx, file)? else { return Ok(None) };
        let object = manifest.files[at].content.push(tx, data)?;
        let change = self.change(tx, manifest, vec![object])?;
        // The chunk's own entry may be what does not fit.
        let id = file_id(&file.media);
        if change.known.manifest.files.iter().any(|listed| listed.id == id) {
            return Ok(Some(change));
        }
        report_dropped(tx)?;
        give_up_file(tx, file.id).map(|()| None)
    }

    /// The manifest with an entry for `file`, and where that is. Absent if its message has gone.
    fn with_file(&self, tx: &Tx<'_>, file: &FileSource) -> Result<Option<(Manifest, usize)>> {
        let message =
            load_message(tx, file.id.message)?.filter(|it| it.content.retracted.is_none());
        let Some(message) = message else { return Ok(None) };
        let (mut manifest, id) = (self.manifest.clone(), file_id(&file.media));
        let at = manifest.files.iter().position(|listed| listed.id == id).unwrap_or_else(|| {
            let at = manifest.files.partition_point(|listed| listed.stored_at <= message.stored_at);
            let (content, stored_at) = (Sealed::new(tx, file.media.size), message.stored_at);
            manifest.files.insert(at, FileEntry { id, content, stored_at });
            at
        });
        Ok(Some((manifest, at)))
    }
}
