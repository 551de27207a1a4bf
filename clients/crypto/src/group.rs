//! Sender keys for conversations.
//!
//! A body is the suite byte, a key id, then a padded Megolm message under a symmetric key that
//! travels with the sender key. That outer layer hides Megolm's header and signature from relays.

use ed25519_dalek::SigningKey;
use rand_core::CryptoRng;
use restante_protocol::{
    Address, Blob, Bytes, ConversationUri, DeviceId, Secret, Signature, Transcript, cbor,
    conversation::{Checkpoint, Credential},
    limits,
    prekey::SignedPrekeys,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use vodozemac::megolm::{
    ExportedSessionKey, GroupSession, InboundGroupSession, MegolmMessage, SessionConfig,
};

use crate::{CryptoError, Result, aead, device::EnvelopeKeys, envelope, padding::pad, suite};

pub type KeyId = Bytes<16>;
const HEADER: usize = 1 + 16;
/// A key is signed as it will be at this index, which no message reaches. So the signature still
/// fits when a member passes the key on without its first indexes.
const SIGNED_AT: u32 = 1 << 24;

/// What one device writes to one conversation with.
#[derive(Serialize, Deserialize)]
pub struct SenderKey {
    #[serde(serialize_with = "pickle", deserialize_with = "unpickle")]
    session: GroupSession,
    wrap: Secret,
}

/// Opens one sender's messages from some point on, or one message of a holder who is no member.
#[derive(Clone, Serialize, Deserialize)]
pub struct ReaderKey {
    /// Megolm's exported form; absent for a holder's one message.
    session: Option<Blob>,
    wrap: Secret,
}

/// A key for one device, and its author's signature.
#[derive(Serialize, Deserialize)]
pub struct Parcel {
    pub key: ReaderKey,
    author: Option<(Credential, Signature)>,
    /// The index at which the key was signed, if not its first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    signed_at: Option<u32>,
    /// The revision that the author holds, so that members notice if they are shown different ones.
    pub checkpoint: Option<Checkpoint>,
}

/// An author's signature, with which any member can pass the key on.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeyProof {
    pub author: Credential,
    signature: Signature,
    signed_at: u32,
}

/// The device that an envelope of a conversation is for.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub uri: &'a ConversationUri,
    pub address: &'a Address,
    pub device: DeviceId,
}

/// Which key a body is under.
pub fn key_id(body: &[u8]) -> Result<KeyId> {
    match body.split_first() {
        Some((&suite::MEGOLM, rest)) => {
            rest.get(..16).and_then(Bytes::from_slice).ok_or(CryptoError::Malformed)
        }
        _ => Err(CryptoError::UnknownSuite),
    }
}

impl SenderKey {
    pub fn generate(rng: &mut impl CryptoRng) -> Self {
        Self { session: GroupSession::new(SessionConfig::version_1()), wrap: Secret::random(rng) }
    }

    /// The index that the next message will have.
    pub fn index(&self) -> u32 {
        self.session.message_index()
    }

    /// Opens the next message and those after it, and none before.
    pub fn reader_key(&self) -> ReaderKey {
        let inbound =
            InboundGroupSession::new(&self.session.session_key(), SessionConfig::version_1());
        ReaderKey {
            session: Some(Blob(inbound.export_at_first_known_index().to_bytes())),
            wrap: self.wrap.clone(),
        }
    }

    /// The author is named under Megolm's signature, so no member can pass the key off as their own.
    pub fn encrypt(
        &mut self,
        uri: &ConversationUri,
        author: &Address,
        plaintext: &[u8],
        rng: &mut impl CryptoRng,
    ) -> Result<Blob> {
        let message = self.session.encrypt([&*authorship(uri, author), plaintext].concat());
        seal(&self.wrap, "message", &Blob(message.to_bytes()), rng)
    }
}

impl ReaderKey {
    /// A key for one message, and that message.
    pub fn one_shot(plaintext: &[u8], rng: &mut impl CryptoRng) -> Result<(Self, Blob)> {
        let key = Self { session: None, wrap: Secret::random(rng) };
        seal(&key.wrap, "message", &Blob(plaintext.to_vec()), rng).map(|body| (key, body))
    }

    pub fn id(&self) -> KeyId {
        id_of(&self.wrap)
    }

    /// The first index that it opens.
    pub fn first_index(&self) -> Option<u32> {
        self.inbound().ok().map(|session| session.first_known_index())
    }

    /// The same key, opening nothing before `index`.
    pub fn starting_at(&self, index: u32) -> Result<Self> {
        let exported = self.inbound()?.export_at(index).ok_or(CryptoError::Undecryptable)?;
        Ok(Self { session: Some(Blob(exported.to_bytes())), wrap: self.wrap.clone() })
    }

    /// Returns the plaintext and its index. Without an author, it must be a holder's one message.
    pub fn decrypt(
        &self,
        uri: &ConversationUri,
        author: Option<&Address>,
        body: &[u8],
    ) -> Result<(Vec<u8>, u32)> {
        let inner: Blob = open(&self.wrap, "message", body)?;
        let Some(author) = author else {
            return if self.session.is_none() {
                Ok((inner.0, 0))
            } else {
                Err(CryptoError::Forged)
            };
        };
        let message = MegolmMessage::from_bytes(&inner).map_err(|_| CryptoError::Malformed)?;
        let decrypted =
            self.inbound()?.decrypt(&message).map_err(|_| CryptoError::Undecryptable)?;
        let plaintext = decrypted
            .plaintext
            .strip_prefix(&*authorship(uri, author))
            .ok_or(CryptoError::Forged)?;
        Ok((plaintext.to_vec(), decrypted.message_index))
    }

    /// Encrypts something for this key's author. Other members could open it; no relay can.
    pub fn seal_note(&self, note: &impl Serialize, rng: &mut impl CryptoRng) -> Result<Blob> {
        seal(&self.wrap, "note", note, rng)
    }

    pub fn open_note<T: serde::de::DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        open(&self.wrap, "note", body)
    }

    fn inbound(&self) -> Result<InboundGroupSession> {
        let exported =
            ExportedSessionKey::from_bytes(self.session.as_ref().ok_or(CryptoError::NoSession)?);
        Ok(InboundGroupSession::import(
            &exported.map_err(|_| CryptoError::Malformed)?,
            SessionConfig::version_1(),
        ))
    }

    fn transcript(&self, uri: &ConversationUri) -> Transcript {
        Transcript::new("sender-key")
            .field(uri.to_string())
            .field(self.wrap.expose())
            .list(self.session.iter())
    }
}

impl Parcel {
    /// `author` is absent for a holder who is no member.
    pub fn new(
        uri: &ConversationUri,
        key: ReaderKey,
        author: Option<(Credential, &SigningKey)>,
        checkpoint: Option<Checkpoint>,
    ) -> Self {
        let later = key.starting_at(SIGNED_AT).ok();
        let signed = later.as_ref().unwrap_or(&key).transcript(uri);
        let author = author.map(|(credential, signing_key)| (credential, signed.sign(signing_key)));
        Self { key, author, signed_at: later.map(|_| SIGNED_AT), checkpoint }
    }

    /// Someone else's key, from a member who has it.
    pub fn passed_on(key: ReaderKey, KeyProof { author, signature, signed_at }: KeyProof) -> Self {
        Self {
            key,
            author: Some((author, signature)),
            signed_at: Some(signed_at),
            checkpoint: None,
        }
    }

    pub fn proof(&self) -> Option<KeyProof> {
        let ((author, signature), signed_at) = self.author.clone().zip(self.signed_at)?;
        Some(KeyProof { author, signature, signed_at })
    }

    /// Who signed it. Whether their pinned key is the one in the roster is left open.
    pub fn author(&self, uri: &ConversationUri) -> Result<Option<&Credential>> {
        let Some((credential, signature)) = &self.author else { return Ok(None) };
        let later = self.signed_at.map(|index| self.key.starting_at(index)).transpose()?;
        credential.verify(&later.as_ref().unwrap_or(&self.key).transcript(uri), signature)?;
        Ok(Some(credential))
    }
}

impl Reader<'_> {
    /// Seals a parcel or a title to this device.
    pub fn seal(
        self,
        prekeys: &SignedPrekeys,
        plaintext: &[u8],
        rng: &mut impl CryptoRng,
    ) -> Result<Blob> {
        envelope::seal(&prekeys.envelope_key, &self.context(), &|_| Ok(plaintext.to_vec()), rng)
            .map(Blob)
    }

    pub fn open<T: serde::de::DeserializeOwned>(
        self,
        keys: &EnvelopeKeys,
        envelope: &[u8],
    ) -> Result<T> {
        Ok(cbor::decode(&keys.open(&self.context(), envelope)?.plaintext)?)
    }

    fn context(self) -> Transcript {
        Transcript::new("parcel").field(self.uri.to_string()).field(self.address).field(self.device)
    }
}

fn id_of(wrap: &Secret) -> KeyId {
    wrap.derive(&Transcript::new("sender-key-id")).expose().prefix()
}

fn authorship(uri: &ConversationUri, author: &Address) -> Bytes<16> {
    Transcript::new("authorship").field(uri.to_string()).field(author).digest().prefix()
}

fn seal(
    wrap: &Secret,
    kind: &str,
    value: &impl Serialize,
    rng: &mut impl CryptoRng,
) -> Result<Blob> {
    let plaintext =
        pad(cbor::encode(value), HEADER + aead::OVERHEAD, &limits::CONVERSATION_BODY_SIZES)?;
    Ok(Blob(
        [&[suite::MEGOLM], &*id_of(wrap), &aead::seal(wrap, kind.as_bytes(), &plaintext, rng)]
            .concat(),
    ))
}

fn open<T: serde::de::DeserializeOwned>(wrap: &Secret, kind: &str, body: &[u8]) -> Result<T> {
    Ok(cbor::decode(&aead::open(
        wrap,
        kind.as_bytes(),
        body.get(HEADER..).ok_or(CryptoError::Malformed)?,
    )?)?)
}

fn pickle<S: Serializer>(
    session: &GroupSession,
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    session.pickle().serialize(serializer)
}

fn unpickle<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<GroupSession, D::Error> {
    Deserialize::deserialize(deserializer).map(GroupSession::from_pickle)
}
