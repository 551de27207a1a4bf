//! A relay's change log: whose keys to look at again.
//!
//! Everyone reads the same entries, so reading them shows nobody's contacts.

use ed25519_dalek::SigningKey;
use serde::{Deserialize, Serialize};

use crate::{BadSignature, Bytes, Digest, Domain, PublicKey, Signature, Transcript};

pub const TAG_BYTES: usize = 3;

/// One entry. It says only "look again", so two accounts may share one.
pub type Tag = Bytes<TAG_BYTES>;

/// The start of a head's digest. It shows a reader at once that the log is not the one that it followed.
pub type Check = Bytes<6>;

/// A log as far as some entry. Two readers who hold the same head have read the same entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogHead {
    /// The number of entries.
    pub size: u64,
    pub digest: Digest,
}

/// The tag of the account with this recovery key.
pub fn tag(recovery_key: &PublicKey) -> Tag {
    Transcript::new("change-tag").field(recovery_key).digest().prefix()
}

/// The tags that lie end to end in `bytes`.
pub fn tags_in(bytes: &[u8]) -> impl ExactSizeIterator<Item = Tag> + '_ {
    bytes.as_chunks().0.iter().map(|tag| Bytes(*tag))
}

impl LogHead {
    pub const EMPTY: Self = Self { size: 0, digest: Bytes([0; 32]) };

    #[must_use]
    pub fn append(self, tag: Tag) -> Self {
        let digest = Transcript::new("change").field(self.digest).field(tag).digest();
        Self { size: self.size.saturating_add(1), digest }
    }

    pub fn check(&self) -> Check {
        self.digest.prefix()
    }

    /// Ends a page.
    pub fn sign(&self, relay: &Domain, key: &SigningKey) -> Signature {
        self.transcript(relay).sign(key)
    }

    pub fn verify(
        &self,
        relay: &Domain,
        key: &PublicKey,
        signature: &Signature,
    ) -> Result<(), BadSignature> {
        self.transcript(relay).verify(key, signature)
    }

    fn transcript(&self, relay: &Domain) -> Transcript {
        Transcript::new("change-log").field(relay).number(self.size).field(self.digest)
    }
}
