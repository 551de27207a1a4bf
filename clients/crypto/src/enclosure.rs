//! What an Olm message travels in: a signed envelope, or a wrap under a pair secret.
//!
//! Both are made afresh for each attempt, so no two transmissions share any bytes.

use ed25519_dalek::SigningKey;
use rand_core::CryptoRng;
use restante_protocol::{
    Address, Blob, DeviceId, Digest, Secret, Signature, Time, Transcript,
    capability::LinkToken,
    cbor,
    identity::{Device, Identity},
    limits,
    prekey::SignedPrekeys,
};
use serde::{Deserialize, Serialize};

use crate::{
    CryptoError, Result, aead, channel::Ciphertext, device::EnvelopeKeys, envelope, padding::pad,
    suite,
};

/// Enough for both sides to renew at once, twice, while mail is in flight.
const PAIR_SECRETS: usize = 6;

/// One device of one account.
#[derive(Clone, Copy, Debug)]
pub struct End<'a> {
    pub address: &'a Address,
    pub device: DeviceId,
}

/// An Olm message, its place among those from its device to this one, and what that device knows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Numbered {
    #[serde(rename = "n")]
    pub number: u64,
    #[serde(rename = "m")]
    pub ciphertext: Ciphertext,
    #[serde(rename = "e", default, skip_serializing_if = "is_zero")]
    pub epoch: u64,
    /// The last number that has come the other way.
    #[serde(rename = "a", default, skip_serializing_if = "is_zero")]
    pub ack: u64,
    /// A random number for this packet, and the wrapping sum of those in the packets up to `ack`.
    #[serde(rename = "r", default)]
    pub nonces: (u16, u16),
    /// The generation and version of the recipient's device list. Mail of protocol 1 has none.
    #[serde(rename = "l", default, skip_serializing_if = "Option::is_none")]
    pub list: Option<(u32, u32)>,
}

impl Numbered {
    /// In epoch 0, with nothing acknowledged.
    pub fn new(number: u64, ciphertext: Ciphertext) -> Self {
        Self { number, ciphertext, epoch: 0, ack: 0, nonces: (0, 0), list: None }
    }
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

/// An envelope's content. Short names keep an ordinary one within 2 KiB.
#[derive(Serialize, Deserialize)]
struct Letterhead {
    #[serde(rename = "f")]
    from: Address,
    #[serde(rename = "d")]
    device: DeviceId,
    #[serde(rename = "i", default, skip_serializing_if = "Option::is_none")]
    identity: Option<Identity>,
    #[serde(rename = "l", default, skip_serializing_if = "Option::is_none")]
    link: Option<LinkToken>,
    #[serde(rename = "p")]
    pair: Secret,
    #[serde(rename = "c")]
    content: Numbered,
    #[serde(rename = "s")]
    signature: Signature,
}

/// An opened envelope whose claim of a sender has not been checked.
pub struct Unverified {
    letterhead: Letterhead,
    binding: Digest,
}

/// The secrets shared with one other device, newest first.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PairSecrets(Vec<PairSecret>);

#[derive(Debug, Serialize, Deserialize)]
struct PairSecret {
    secret: Secret,
    since: Time,
    /// The peer has shown that it holds it.
    confirmed: bool,
}

/// The two ends of an enclosure.
#[derive(Clone, Copy, Debug)]
pub struct Path<'a> {
    pub from: End<'a>,
    pub to: End<'a>,
}

/// What an envelope needs that a wrap does not.
pub struct Stationery<'a> {
    pub signing_key: &'a SigningKey,
    /// The sender's, for a recipient that may not know this device yet.
    pub identity: Option<&'a Identity>,
    /// What opens an invite-only sender's directory entry to this recipient.
    pub link: Option<&'a LinkToken>,
    pub prekeys: &'a SignedPrekeys,
}

pub fn is_envelope(body: &[u8]) -> bool {
    body.first() == Some(&suite::ENVELOPE)
}

impl PairSecrets {
    /// Whether the newest secret is confirmed and not yet due for renewal.
    pub fn can_wrap(&self, now: Time) -> bool {
        self.0
            .first()
            .is_some_and(|pair| pair.confirmed && now.since(pair.since) < limits::ROTATION)
    }

    /// Makes a secret to offer, and sends envelopes until the peer confirms it.
    pub fn renew(&mut self, now: Time, rng: &mut impl CryptoRng) {
        self.insert(PairSecret { secret: Secret::random(rng), since: now, confirmed: false });
    }

    pub fn wrap(
        &self,
        path: Path<'_>,
        content: &Numbered,
        rng: &mut impl CryptoRng,
    ) -> Result<Blob> {
        let pair = self.0.first().filter(|pair| pair.confirmed).ok_or(CryptoError::NoSession)?;
        let plaintext = pad(cbor::encode(content), aead::OVERHEAD, &limits::BODY_SIZES)?;
        Ok(Blob(aead::seal(&path.wrap_key(&pair.secret), b"", &plaintext, rng)))
    }

    /// Opening a wrap confirms the secret that it is under.
    pub fn unwrap(&mut self, path: Path<'_>, body: &[u8]) -> Result<Numbered> {
        for pair in &mut self.0 {
            if let Ok(plaintext) = aead::open(&path.wrap_key(&pair.secret), b"", body) {
                pair.confirmed = true;
                return Ok(cbor::decode(&plaintext)?);
            }
        }
        Err(CryptoError::Undecryptable)
    }

    /// Seals a notice that is never stored, and so moves no ratchet. It needs a confirmed secret.
    pub fn seal_notice(
        &self,
        path: Path<'_>,
        notice: &[u8],
        rng: &mut impl CryptoRng,
    ) -> Option<Blob> {
        let pair = self.0.iter().find(|pair| pair.confirmed)?;
        Some(Blob(aead::seal(&path.notice_key(&pair.secret), b"", notice, rng)))
    }

    pub fn open_notice(&self, path: Path<'_>, body: &[u8]) -> Option<Vec<u8>> {
        self.0.iter().find_map(|pair| aead::open(&path.notice_key(&pair.secret), b"", body).ok())
    }

    /// Makes an envelope. It carries the newest pair secret, as an offer or as a confirmation.
    pub fn seal(
        &mut self,
        path: Path<'_>,
        stationery: &Stationery<'_>,
        content: &Numbered,
        now: Time,
        rng: &mut impl CryptoRng,
    ) -> Result<Blob> {
        if self.0.first().is_none_or(|pair| now.since(pair.since) >= limits::ROTATION) {
            self.renew(now, rng);
        }
        let pair = &self.0.first().ok_or(CryptoError::NoSession)?.secret;
        let plaintext = |binding| {
            let letterhead = Letterhead {
                from: path.from.address.clone(),
                device: path.from.device,
                identity: stationery.identity.cloned(),
                link: stationery.link.cloned(),
                pair: pair.clone(),
                content: content.clone(),
                signature: path.handshake(binding, pair, content).sign(stationery.signing_key),
            };
            pad(cbor::encode(&letterhead), envelope::OVERHEAD, &limits::BODY_SIZES)
        };
        envelope::seal(&stationery.prekeys.envelope_key, &context(path.to), &plaintext, rng)
            .map(Blob)
    }

    fn insert(&mut self, pair: PairSecret) {
        self.0.insert(0, pair);
        self.0.truncate(PAIR_SECRETS);
    }
}

impl Unverified {
    pub fn open(keys: &EnvelopeKeys, to: End<'_>, body: &[u8]) -> Result<Self> {
        let opened = keys.open(&context(to), body)?;
        Ok(Self { letterhead: cbor::decode(&opened.plaintext)?, binding: opened.binding })
    }

    /// Who it says that it is from.
    pub fn from(&self) -> End<'_> {
        End { address: &self.letterhead.from, device: self.letterhead.device }
    }

    pub fn identity(&self) -> Option<&Identity> {
        self.letterhead.identity.as_ref()
    }

    pub fn link(&self) -> Option<&LinkToken> {
        self.letterhead.link.as_ref()
    }

    /// Checks that `sender` made this envelope for `to`, and takes its pair secret into `pairs`.
    pub fn verify(
        &self,
        sender: &Device,
        to: End<'_>,
        pairs: &mut PairSecrets,
        now: Time,
    ) -> Result<Numbered> {
        let Letterhead { pair, content, signature, .. } = &self.letterhead;
        Path { from: self.from(), to }
            .handshake(self.binding, pair, content)
            .verify(&sender.signing_key, signature)?;
        match pairs.0.iter_mut().find(|known| known.secret == *pair) {
            Some(known) => known.confirmed = true,
            None => pairs.insert(PairSecret { secret: pair.clone(), since: now, confirmed: true }),
        }
        Ok(content.clone())
    }
}

impl Path<'_> {
    fn transcript(self, label: &str) -> Transcript {
        Transcript::new(label)
            .field(self.from.address)
            .field(self.from.device)
            .field(self.to.address)
            .field(self.to.device)
    }

    fn wrap_key(self, pair: &Secret) -> Secret {
        pair.derive(&self.transcript("wrap"))
    }

    fn notice_key(self, pair: &Secret) -> Secret {
        pair.derive(&self.transcript("typing"))
    }

    /// The Olm message is covered whole, and with it the keys that make its session's id.
    fn handshake(self, binding: Digest, pair: &Secret, content: &Numbered) -> Transcript {
        let signed = (self.transcript("handshake").field(binding).field(pair.expose()))
            .number(content.number)
            .number(content.ciphertext.0.into())
            .field(&content.ciphertext);
        let Numbered { epoch, ack, nonces: (nonce, sum), .. } = *content;
        let fields = |(generation, version): (u32, u32)| {
            [epoch, ack, nonce.into(), sum.into(), generation.into(), version.into()]
        };
        content.list.into_iter().flat_map(fields).fold(signed, Transcript::number)
    }
}

fn context(to: End<'_>) -> Transcript {
    Transcript::new("envelope").field(to.address).field(to.device)
}
