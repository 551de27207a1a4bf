//! The secret behind an account, and everything that can be derived from it again.

use bip39::Mnemonic;
use ed25519_dalek::SigningKey;
use restante_protocol::{
    Address, Bytes, DeviceId, Secret, Transcript,
    capability::{DrainKey, ListenerKey},
};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::envelope::EnvelopeSecret;

/// The root of one account's keys. It is never stored once the account exists.
pub struct RecoverySecret(Secret);

/// Why typed words are not a recovery phrase. No variant repeats a word.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidPhrase {
    #[error("a recovery phrase has 24 words, and this has {0}")]
    Length(usize),
    #[error("word {0} of the recovery phrase is not in the word list")]
    Word(usize),
    #[error("a word of the recovery phrase is wrong, or they are out of order")]
    Checksum,
}

/// 24 words of the BIP-39 English list.
#[expect(clippy::expect_used, reason = "32 bytes is a length that BIP-39 allows")]
pub fn phrase_of(entropy: &Secret) -> Zeroizing<String> {
    Zeroizing::new(Mnemonic::from_entropy(entropy.expose()).expect("32 bytes").to_string())
}

/// Reads a phrase in any letter case, with any numbering, punctuation or line breaks.
pub fn parse_phrase(text: &str) -> Result<Secret, InvalidPhrase> {
    let words: Vec<_> =
        text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
    let wrong_length = InvalidPhrase::Length(words.len());
    if words.len() != 24 {
        return Err(wrong_length);
    }
    match Mnemonic::parse_normalized(&Zeroizing::new(words.join(" ").to_lowercase())) {
        Ok(mnemonic) => Bytes::from_slice(&mnemonic.to_entropy())
            .map(|bytes| Secret::new(bytes.0))
            .ok_or(wrong_length),
        Err(bip39::Error::UnknownWord(position)) => Err(InvalidPhrase::Word(position + 1)),
        Err(_) => Err(InvalidPhrase::Checksum),
    }
}

impl RecoverySecret {
    /// The address goes in, so that one phrase used twice gives two accounts that cannot be linked.
    pub fn new(entropy: &Secret, address: &Address) -> Self {
        Self(entropy.derive(&Transcript::new("recovery").field(address)))
    }

    pub fn signing_key(&self) -> SigningKey {
        self.0.derive(&Transcript::new("recovery-key")).signing_key()
    }

    /// Opens the recovery record.
    pub fn record_key(&self) -> EnvelopeSecret {
        EnvelopeSecret(self.0.derive(&Transcript::new("record-key")))
    }

    /// Known to every device of the account, in every generation.
    pub fn account_secret(&self) -> Secret {
        self.0.derive(&Transcript::new("account-secret"))
    }

    pub fn generation(&self, number: u32) -> GenerationSecret {
        GenerationSecret(self.0.derive(&Transcript::new("generation").number(number.into())))
    }
}

/// Held by the first device of a generation.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct GenerationSecret(Secret);

impl GenerationSecret {
    pub fn mailbox_seed(&self, device: DeviceId) -> MailboxSeed {
        MailboxSeed(self.0.derive(&Transcript::new("mailbox-seed").field(device)))
    }

    /// The archive key in force from this version of the device list.
    pub fn archive_key(&self, version: u32) -> Secret {
        self.0.derive(&Transcript::new("archive-key").number(version.into()))
    }
}

/// Gives one device's drain keys, so the first device or the phrase can close its mailboxes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MailboxSeed(Secret);

impl MailboxSeed {
    /// A device uses the indexes of each token epoch in order, from 0.
    pub fn drain_key(&self, epoch: u64, index: u64) -> DrainKey {
        DrainKey(self.0.derive(&Transcript::new("drain-key").number(epoch).number(index)))
    }

    /// The key of the listener that this device's mailboxes share.
    pub fn listener_key(&self) -> ListenerKey {
        ListenerKey(self.0.derive(&Transcript::new("listener")))
    }
}
