//! Writes an archive in its documented format, to give an account more history than could be sent.

use std::{fs, path::Path};

use anyhow::Result;
use restante::{Address, Chat, MessageId, Route, State, Time};
use restante_crypto::{aead, recovery::RecoverySecret};
use restante_protocol::{Digest, Secret, Transcript, cbor};
use serde::Serialize;
use serde_json::{Value, json};

const MESSAGES_PER_SEGMENT: usize = 10_000;

#[derive(Serialize)]
pub(super) struct Archived {
    id: MessageId,
    chat: Chat,
    from: Address,
    era: u32,
    counter: u64,
    sent_at: Time,
    stored_at: Time,
    content: Value,
    incomplete: bool,
    route: Route,
    ticks: Option<Value>,
    unread: bool,
    unverified: bool,
    quiet: bool,
}

#[derive(Serialize)]
struct Manifest {
    segments: Vec<Digest>,
    marks: Value,
}

impl Archived {
    /// A message that has been read, in the chat `with` someone.
    pub(super) fn new(with: &Address, from: &Address, counter: u64, at: Time, text: &str) -> Self {
        Self {
            id: MessageId::random(&mut rand::rng()),
            chat: Chat::Direct(with.clone()),
            from: from.clone(),
            era: 0,
            counter,
            sent_at: at,
            stored_at: at,
            content: json!({ "text": text }),
            incomplete: false,
            route: Route::Anonymous,
            ticks: (from != with).then(|| json!({ "state": State::Read, "attempted": true })),
            unread: false,
            unverified: false,
            quiet: false,
        }
    }
}

/// For an account that `secret` has made.
pub(super) fn write(
    folder: &Path,
    (owner, secret): (&Address, [u8; 32]),
    mut messages: impl Iterator<Item = Archived>,
) -> Result<()> {
    let key = RecoverySecret::new(&Secret::new(secret), owner).generation(1).archive_key(1);
    // Format, generation and version.
    let header = [&b"RESTANTE"[..], &[1_u32.to_be_bytes(); 3].concat()].concat();
    let seal = |kind: &str, plaintext: Vec<u8>| {
        let context = Transcript::new("archive").field(kind).field(&header);
        [header.clone(), aead::seal(&key, context.as_ref(), &plaintext, &mut rand::rng())].concat()
    };
    fs::create_dir_all(folder)?;
    let mut manifest = Manifest { segments: Vec::new(), marks: json!({}) };
    loop {
        let segment: Vec<_> = messages.by_ref().take(MESSAGES_PER_SEGMENT).collect();
        if segment.is_empty() {
            let sealed = seal("manifest", cbor::encode(&manifest));
            return Ok(fs::write(folder.join("manifest.restante"), sealed)?);
        }
        let object = seal("segment", cbor::encode(&segment));
        let digest = Transcript::new("archive-segment").field(&object).digest();
        fs::write(folder.join(format!("{}.segment", hex::encode(&digest[..16]))), object)?;
        manifest.segments.push(digest);
    }
}
