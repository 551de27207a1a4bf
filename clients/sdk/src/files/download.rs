//! Downloading. A file gets its name only when all of it has been checked.

use std::{
    io::{Seek, SeekFrom, Write},
    path::Path,
    sync::Arc,
};

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use restante_protocol::{
    Address, Code, Transcript,
    ack::AckState,
    api::{federation::ForwardChunk, media::SignDownloads},
    capability::DownloadKey,
    cbor,
    limits::{self, CHUNK_BYTES, CHUNK_OVERHEAD},
};

use super::{CHUNKS_AT_ONCE, blocking};
use crate::{
    Client, Error, MessageRef, Result,
    client::Core,
    net::{Manner, objects::SignedBy, retrying},
    payload::{Content, MediaRef},
    store::{messages::Stored, private_file, try_lock},
};

/// The largest content, with room for its other fields.
const CONTENT_BYTES: u64 = (limits::TEXT_BYTES + limits::DATA_BYTES + 4096) as u64;

impl Client {
    /// Saves a message's file at `path`, replacing what is there, and returns its size.
    ///
    /// Until it is whole it lies beside `path` under a hidden name, and a download that was cut
    /// short carries on from there.
    pub async fn download(&self, message: impl Into<MessageRef>, path: &Path) -> Result<u64> {
        let (core, picked): (_, MessageRef) = (&self.0, message.into());
        let (id, message) = (picked.id, core.store.read(|tx| tx.picked_message(&picked))?);
        let message = message.ok_or_else(|| {
            Error::invalid("unknown_message", format!("there is no message {id}"))
        })?;
        let media = message
            .content
            .file
            .ok_or_else(|| Error::invalid("no_file", format!("message {id} has no file")))?
            .media;
        if path.is_dir() || path.file_name().is_none() {
            return Err(Error::invalid(
                "invalid_path",
                format!("{} is a folder; name the file to write", path.display()),
            ));
        }
        // Renaming over a device or a pipe would replace it.
        if path.exists() && !path.is_file() {
            return Err(Error::invalid(
                "invalid_path",
                format!("{} is not a regular file", path.display()),
            ));
        }

        let mark = u64::from_be_bytes(
            Transcript::new("part").field(media.download.hash()).digest().prefix().0,
        );
        let part = path.with_file_name(format!(".restante-{mark:016x}.part"));
        let mut file = private_file().open(&part).map_err(Error::file(path))?;
        if !try_lock(&file) {
            return Err(Error::refused(
                "busy",
                "another process is downloading this file to the same folder",
            ));
        }
        let mut resume = || {
            let first = file.metadata()?.len().min(media.size.saturating_sub(1)) / CHUNK_BYTES;
            file.set_len(first * CHUNK_BYTES)?;
            file.seek(SeekFrom::End(0)).map(|_| first)
        };
        let (first, file) = (resume().map_err(Error::file(&part))?, Arc::new(file));

        let fetch = async {
            let mut chunks = std::pin::pin!(core.chunks(&message.from, &media, first));
            let mut done = first * CHUNK_BYTES;
            while let Some(data) = chunks.try_next().await? {
                done += data.len() as u64;
                let (file, part) = (Arc::clone(&file), part.clone());
                // Synced, so that after a power cut the length says what is really there.
                blocking(move || {
                    (&*file)
                        .write_all(&data)
                        .and_then(|()| file.sync_data())
                        .map_err(Error::file(&part))
                })
                .await?;
                core.report(id, done, media.size);
            }
            std::fs::rename(&part, path).map_err(Error::file(path))
        };
        let outcome: Result<()> = fetch.await;
        if outcome.as_ref().is_err_and(|error| !error.is_transient()) {
            std::fs::remove_file(&part).ok();
        }
        outcome.map(|()| media.size)
    }
}

impl Core {
    /// Fetches the content of messages that were too long for an entry. Only then are they shown
    /// and acknowledged.
    pub(crate) async fn complete_messages(&self) -> Result<()> {
        for message in self.store.read(|tx| tx.incomplete_messages())? {
            let content = match self.fetch_content(&message).await {
                Err(error) if error.is_transient() => {
                    tracing::warn!("a long message from {} is not here yet: {error}", message.from);
                    continue;
                }
                content => content,
            };
            self.store.write(|tx| {
                let Some(mut message) =
                    tx.message(message.row)?.filter(|message| message.incomplete)
                else {
                    return Ok(());
                };
                match content {
                    Ok(content) => (message.content, message.incomplete) = (content, false),
                    Err(error) => {
                        tx.delete_message(&message)?;
                        return tx.emit_unreadable(error.code(), Some(&message.from));
                    }
                }
                tx.save_message(&mut message)?;
                if message.ticks.is_none() {
                    tx.owe(&message, AckState::DeliveredClient)
                } else {
                    Ok(())
                }
            })?;
        }
        Ok(())
    }

    async fn fetch_content(&self, message: &Stored) -> Result<Content> {
        let unsupported = || Error::refused("unsupported", "the content is malformed or too long");
        let media = message
            .overflow
            .as_ref()
            .filter(|media| media.size <= CONTENT_BYTES)
            .ok_or_else(unsupported)?;
        let bytes: Vec<u8> = self.chunks(&message.from, media, 0).try_concat().await?;
        let mut content: Content = cbor::decode(&bytes).map_err(|_| unsupported())?;
        content.clean().map_err(|_| unsupported())?;
        self.store
            .read(|tx| tx.check_group_content(&message.chat, &content))
            .map_err(|_| unsupported())?;
        Ok(content)
    }

    /// The file from chunk `first` on. Chunks of padding are fetched too, or the relay would learn the size.
    fn chunks<'a>(
        &'a self,
        sender: &'a Address,
        media: &'a MediaRef,
        first: u64,
    ) -> impl Stream<Item = Result<Vec<u8>>> + 'a {
        let indexes = stream::iter(first..media.cipher().layout().chunks());
        indexes.map(move |index| self.chunk(sender, media, index)).buffered(CHUNKS_AT_ONCE)
    }

    async fn chunk(&self, sender: &Address, media: &MediaRef, index: u64) -> Result<Vec<u8>> {
        let expired = || Error::refused("file_expired", "the file is no longer on the relay");
        let damaged = move || {
            Error::refused(
                "file_damaged",
                format!("chunk {index} of the file has been changed, moved or cut short"),
            )
        };
        let object = self
            .fetch_chunk(sender, &media.download, index)
            .await
            .map_err(|error| if error.is(Code::NotFound) { expired() } else { error });
        let object = object
            .map_err(|error| if error.code() == "bad_answer" { damaged() } else { error })?
            .ok_or_else(damaged)?;
        let cipher = media.cipher();
        blocking(move || cipher.open(index, &object).map_err(|_| damaged())).await
    }

    async fn fetch_chunk(
        &self,
        sender: &Address,
        key: &DownloadKey,
        index: u64,
    ) -> Result<Option<Vec<u8>>> {
        let (relay, key) = (self.relay(&sender.domain()).await?, key.clone());
        if relay.via.is_some() {
            let forwarded = self.signed(&ForwardChunk { domain: relay.domain, key, index }).await?;
            return Ok(forwarded.chunk.map(|chunk| chunk.0));
        }
        let call = SignDownloads { key, chunks: vec![index] };
        let Some(signed) = self.net.call(&relay, &call, Manner::default()).await?.urls.pop() else {
            return Ok(None);
        };
        retrying(|| {
            self.net.get_object(
                SignedBy::Relay,
                &signed.url,
                (CHUNK_BYTES + CHUNK_OVERHEAD) as usize,
            )
        })
        .await
    }
}
