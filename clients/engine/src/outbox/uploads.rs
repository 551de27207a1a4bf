//! The progress of a message's uploads.

use restante_db::Row;
use restante_protocol::{MessageId, cbor};

use super::queue::dispatch_message;
use crate::{
    backup::keep_file,
    error::Result,
    history::{
        FileId, Source, Upload, Uploads, cache_copy, end_uploads, load_message, load_uploads,
        save_message, save_uploads, start_timer,
    },
    jobs::Job,
    tx::Tx,
};

/// The upload that a message needs next.
pub struct NextUpload {
    pub id: MessageId,
    pub upload: Upload,
    /// Which of the message's files it is, unless it is its content.
    pub file: Option<usize>,
    /// The bytes, for [`Source::Content`].
    pub content: Vec<u8>,
}

/// The job that uploads what a message needs, if it needs anything.
pub fn upload_job(tx: &Tx<'_>, row: Row) -> Result<Option<Job>> {
    Ok(load_uploads(tx, row)?.map(|uploads| uploads.job()))
}

pub fn next_upload(tx: &Tx<'_>, row: Row) -> Result<Option<NextUpload>> {
    let upload = load_uploads(tx, row)?.and_then(|uploads| uploads.remaining.into_iter().next());
    Ok(upload.zip(load_message(tx, row)?).map(|(upload, message)| {
        let is_content = upload.source == Source::Content;
        let content = if is_content { cbor::encode(&message.content) } else { Vec::new() };
        NextUpload { id: message.id, file: message.index_of(&upload), upload, content }
    }))
}

/// Replaces the upload that is under way, as it goes on. Returns whether it is still wanted.
pub fn advance_upload(tx: &Tx<'_>, row: Row, upload: Upload) -> Result<bool> {
    let Some(Uploads { mut remaining, .. }) = load_uploads(tx, row)? else { return Ok(false) };
    remaining.splice(..remaining.len().min(1), [upload]);
    if let Some(mut message) = load_message(tx, row)?.filter(|message| message.lifetime.is_some()) {
        start_timer(tx, &mut message);
        save_message(tx, &mut message)?;
    }
    // A timeline shows how far it has come.
    tx.log_change(row)?;
    save_uploads(tx, row, remaining).map(|()| true)
}

pub fn finish_upload(tx: &Tx<'_>, row: Row) -> Result<()> {
    let uploads = end_uploads(tx, row)?;
    let Some(((done, rest), message)) = uploads.split_first().zip(load_message(tx, row)?) else {
        return Ok(());
    };
    if let (Source::Copy(copy), Some(index)) = (&done.source, message.index_of(done)) {
        cache_copy(tx, FileId { message: row, index }, &done.media, *copy)?;
        keep_file(tx, FileId { message: row, index })?;
    }
    tx.log_change(row)?;
    if rest.is_empty() {
        dispatch_message(tx, &message)
    } else {
        save_uploads(tx, row, rest.to_vec())
    }
}
