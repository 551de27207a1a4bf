//! The one encoding of everything that is signed, hashed or fed to a key derivation.

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use sha2::{Digest as _, Sha256};

use crate::{Bytes, Digest, PublicKey, Signature};

/// A signature does not verify.
#[derive(Debug, thiserror::Error)]
#[error("the signature does not verify")]
pub struct BadSignature;

/// A label, then fields, each behind its length as four big-endian bytes.
pub struct Transcript(Vec<u8>);

impl Transcript {
    /// Starts with the field `restante/v1/<label>`, which keeps purposes apart.
    pub fn new(label: &str) -> Self {
        Self(Vec::with_capacity(256)).field(["restante/v1/", label].concat())
    }

    #[must_use]
    pub fn field(mut self, value: impl AsRef<[u8]>) -> Self {
        let value = value.as_ref();
        self.0.extend(u32::try_from(value.len()).unwrap_or(u32::MAX).to_be_bytes());
        self.0.extend(value);
        self
    }

    /// A field of eight big-endian bytes.
    #[must_use]
    pub fn number(self, value: u64) -> Self {
        self.field(value.to_be_bytes())
    }

    /// The number of items, then a field for each.
    #[must_use]
    pub fn list<T: AsRef<[u8]>>(self, items: impl ExactSizeIterator<Item = T>) -> Self {
        let counted = self.number(items.len() as u64);
        items.fold(counted, Self::field)
    }

    pub fn digest(&self) -> Digest {
        Bytes(Sha256::digest(&self.0).into())
    }

    pub fn sign(&self, key: &SigningKey) -> Signature {
        Bytes(key.sign(&self.0).to_bytes())
    }

    pub fn verify(&self, key: &PublicKey, signature: &Signature) -> Result<(), BadSignature> {
        verify(key, &self.0, signature)
    }
}

impl AsRef<[u8]> for Transcript {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The public half of a signing key.
pub fn public_key(key: &SigningKey) -> PublicKey {
    Bytes(key.verifying_key().to_bytes())
}

pub(crate) fn verify(
    key: &PublicKey,
    message: &[u8],
    signature: &Signature,
) -> Result<(), BadSignature> {
    VerifyingKey::from_bytes(&key.0)
        .and_then(|key| key.verify_strict(message, &signature.0.into()))
        .map_err(|_| BadSignature)
}
