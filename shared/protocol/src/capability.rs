//! Secrets. Whoever shows a capability may use it, so a relay keeps only its hash.

use std::fmt;

use ed25519_dalek::SigningKey;
use hkdf::Hkdf;
use rand_core::CryptoRng;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use subtle::ConstantTimeEq;
use zeroize::Zeroize;

use crate::{Address, Bytes, Digest, QueueId, Transcript};

/// 32 secret bytes: wiped on drop, compared in constant time, never printed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(Bytes<32>);

impl Secret {
    pub fn new(bytes: [u8; 32]) -> Self {
        Self(Bytes(bytes))
    }

    pub fn random(rng: &mut impl CryptoRng) -> Self {
        Self(Bytes::random(rng))
    }

    /// HKDF-SHA-256 of `material`, with no salt and `purpose` as the info.
    pub fn from_material(material: &[u8], purpose: &Transcript) -> Self {
        Deriver(Hkdf::new(None, material)).derive(purpose)
    }

    pub fn deriver(&self) -> Deriver {
        Deriver(Hkdf::new(None, &self.0))
    }

    #[must_use]
    pub fn derive(&self, purpose: &Transcript) -> Self {
        Self::from_material(&self.0, purpose)
    }

    pub fn signing_key(&self) -> SigningKey {
        SigningKey::from_bytes(&self.0.0)
    }

    pub fn expose(&self) -> &Bytes<32> {
        &self.0
    }
}

/// Gives what [`Secret::derive`] does, with HKDF's first step done once for many purposes.
pub struct Deriver(Hkdf<Sha256>);

impl Deriver {
    #[expect(clippy::expect_used, reason = "HKDF refuses only outputs over 8,160 bytes")]
    pub fn derive(&self, purpose: &Transcript) -> Secret {
        let mut secret = Secret::new([0; 32]);
        self.0.expand(purpose.as_ref(), &mut secret.0.0).expect("a 32-byte output");
        secret
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.0.0.ct_eq(&other.0.0).into()
    }
}

impl Eq for Secret {}

impl Drop for Secret {
    fn drop(&mut self) {
        self.0.0.zeroize();
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

macro_rules! capabilities {
    ($($(#[$doc:meta])* $name:ident = $label:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub Secret);

        impl $name {
            pub fn random(rng: &mut impl CryptoRng) -> Self {
                Self(Secret::random(rng))
            }

            /// What a relay stores in its place.
            pub fn hash(&self) -> Digest {
                Transcript::new($label).field(self.0.expose()).digest()
            }
        }
    )*};
}

capabilities! {
    /// Lets a contact post sealed mail to an account.
    DeliveryToken = "delivery-token";
    /// Lets a contact see whether an account is online.
    PresenceToken = "presence-token";
    /// The secret in a contact link.
    LinkToken = "link-token";
    /// Lets a contact post to one mailbox.
    SendAddress = "send-address";
    /// Lets its owner drain, release and close one mailbox.
    DrainKey = "drain-key";
    /// Lets a device bind the listener of its mailboxes.
    ListenerKey = "listener-key";
    /// Lets a sender upload the chunks of one file.
    UploadKey = "upload-key";
    /// Lets anyone download the chunks of one file.
    DownloadKey = "download-key";
    /// Lets its holders signal to each other during a call.
    RoomKey = "room-key";
    /// Lets its holder write to a conversation. It opens no message.
    ConversationSecret = "conversation-secret";
}

impl LinkToken {
    /// Stands for `holder` among the users of this link. Without the token it names nobody.
    pub fn holder(&self, holder: &Address) -> Bytes<16> {
        self.0.derive(&Transcript::new("link-holder").field(holder)).expose().prefix()
    }
}

impl DrainKey {
    pub fn send_address(&self) -> SendAddress {
        SendAddress(self.0.derive(&Transcript::new("mailbox-send")))
    }

    pub fn queue(&self) -> QueueId {
        self.send_address().queue()
    }
}

impl SendAddress {
    pub fn queue(&self) -> QueueId {
        self.hash().prefix().into()
    }
}

impl UploadKey {
    pub fn download_key(&self) -> DownloadKey {
        DownloadKey(self.0.derive(&Transcript::new("media-download")))
    }
}
