//! The files that this device has sent or fetched. It keeps their chunks as they travelled, under
//! keys that only the store has, and drops those that have been unused longest.

use restante_db::Row;
use restante_protocol::{Address, Bytes, Time, limits};
use serde::{Deserialize, Serialize};

use super::{
    amendments::with_echo,
    messages::picked_message,
    stored::StoredMessage,
    uploads::{discard_copy, keep_copy},
};
use crate::{
    error::{Error, ErrorCode, Result},
    model::MessageRef,
    tx::{Record, Tx},
    wire::MediaRef,
};

/// One of a message's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileId {
    pub message: Row,
    pub index: usize,
}

impl FileId {
    pub(crate) fn key(self) -> Vec<u8> {
        [self.message.to_be_bytes(), (self.index as u64).to_be_bytes()].concat()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CachedFile {
    pub(crate) file: FileId,
    copy: Bytes<16>,
    bytes: u64,
    used: Time,
}

impl Record for CachedFile {
    const KIND: &'static str = "cached-file";

    fn key(&self) -> Vec<u8> {
        self.file.key()
    }
}

/// A message's file, and where it is to be had.
#[derive(Clone)]
pub struct FileSource {
    pub id: FileId,
    /// It is on their relay.
    pub from: Address,
    pub media: MediaRef,
    /// That relay cannot have it any more.
    pub has_expired: bool,
    /// The copy in the cache, which may lack chunks.
    pub copy: Option<Bytes<16>>,
}

impl FileSource {
    pub(crate) fn of(tx: &Tx<'_>, message: &StoredMessage, index: usize) -> Result<Option<Self>> {
        let Some(file) = message.content.files().nth(index) else { return Ok(None) };
        let id = FileId { message: message.row, index };
        Ok(Some(Self {
            id,
            from: message.from.clone(),
            media: file.media.clone(),
            // One's own may have been uploaded long after it was stored.
            has_expired: message.ticks.is_none()
                && tx.certain.since(message.stored_at) > limits::RETENTION + limits::DAY,
            copy: cached_copy(tx, id)?,
        }))
    }
}

pub fn file_of(tx: &Tx<'_>, picked: &MessageRef, index: usize) -> Result<FileSource> {
    let id = picked.id;
    let message = picked_message(tx, picked)?.ok_or_else(|| {
        Error::invalid(ErrorCode::UnknownMessage, format!("there is no message {id}"))
    })?;
    let message = with_echo(tx, message)?;
    let has = match message.content.files().count() {
        0 => "no file".to_owned(),
        1 => "only one file".to_owned(),
        count => format!("only {count} files"),
    };
    let no_file = || Error::invalid(ErrorCode::NoFile, format!("message {id} has {has}"));
    FileSource::of(tx, &message, index)?.ok_or_else(no_file)
}

/// As [`file_of`], and makes room in the cache for a file that is about to be read, if it fits.
pub fn open_cached_file(tx: &Tx<'_>, picked: &MessageRef, index: usize) -> Result<FileSource> {
    let file = file_of(tx, picked, index)?;
    let copy = file.copy.unwrap_or_else(|| Bytes::random(&mut tx.rng()));
    cache_copy(tx, file.id, &file.media, copy)?;
    Ok(FileSource { copy: cached_copy(tx, file.id)?, ..file })
}

pub fn cached_copy(tx: &Tx<'_>, file: FileId) -> Result<Option<Bytes<16>>> {
    Ok(tx.get::<CachedFile>(file.key())?.map(|file| file.copy))
}

pub(crate) fn cache_copy(
    tx: &Tx<'_>,
    file: FileId,
    media: &MediaRef,
    copy: Bytes<16>,
) -> Result<()> {
    let layout = media.cipher().layout();
    let bytes = layout.padded_size + layout.chunks() * limits::CHUNK_OVERHEAD;
    let Some(mut room) = tx.config.file_cache_bytes.checked_sub(bytes) else { return Ok(()) };
    tx.delete::<CachedFile>(file.key())?;
    let mut others = tx.all::<CachedFile>()?;
    others.sort_by_key(|file| file.used);
    for file in others.into_iter().rev() {
        if file.bytes > room {
            uncache_file(tx, file.file)?;
        }
        room = room.saturating_sub(file.bytes);
    }
    keep_copy(tx, copy)?;
    tx.put(&CachedFile { file, copy, bytes, used: tx.now })
}

pub(super) fn uncache_files(tx: &Tx<'_>, message: &StoredMessage) -> Result<()> {
    let mut indexes = 0..message.content.files().count();
    indexes.try_for_each(|index| uncache_file(tx, FileId { message: message.row, index }))
}

fn uncache_file(tx: &Tx<'_>, file: FileId) -> Result<()> {
    tx.take::<CachedFile>(file.key())?.map_or(Ok(()), |file| discard_copy(tx, file.copy))
}
