//! The code that a new device shows and the first device types.
//!
//! The relay never sees it. So it can neither swap the new device's keys, which the code binds,
//! nor welcome the new device into an account of its own making.

use std::{fmt, str::FromStr};

use data_encoding::BASE32_NOPAD;
use rand_core::CryptoRng;
use restante_protocol::{Address, Bytes, Digest, PublicKey, Secret, Transcript};
use serde::{Deserialize, Serialize};

const GROUP: usize = 4;

/// 120 random bits, written as six groups of four letters and digits.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DeviceCode(Bytes<15>);

#[derive(Debug, thiserror::Error)]
#[error("a device code is six groups of four letters and digits")]
pub struct InvalidCode;

impl DeviceCode {
    pub fn random(rng: &mut impl CryptoRng) -> Self {
        Self(Bytes::random(rng))
    }

    /// Where the relay files the request.
    pub fn id(&self) -> Bytes<16> {
        self.derive(&Transcript::new("device-code-id")).expose().prefix()
    }

    pub fn binding(
        &self,
        address: &Address,
        signing_key: &PublicKey,
        olm_key: &PublicKey,
    ) -> Digest {
        *self
            .derive(
                &Transcript::new("device-code-keys")
                    .field(address)
                    .field(signing_key)
                    .field(olm_key),
            )
            .expose()
    }

    /// Shows the new device that its welcome comes from someone who was given the code.
    pub fn proof(&self) -> Secret {
        self.derive(&Transcript::new("device-code-proof"))
    }

    /// Seals the new device's label for whoever is given the code.
    pub fn label_key(&self) -> Secret {
        self.derive(&Transcript::new("device-code-label"))
    }

    fn derive(&self, purpose: &Transcript) -> Secret {
        Secret::from_material(&self.0, purpose)
    }
}

impl fmt::Display for DeviceCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, letter) in BASE32_NOPAD.encode(&self.0).chars().enumerate() {
            let dash = if position > 0 && position % GROUP == 0 { "-" } else { "" };
            write!(f, "{dash}{letter}")?;
        }
        Ok(())
    }
}

impl FromStr for DeviceCode {
    type Err = InvalidCode;

    /// Forgives case and separators, and reads 0, 1 and 8, which no code has, as O, I and B.
    fn from_str(text: &str) -> Result<Self, InvalidCode> {
        let letter = |c: char| match c {
            '0' => 'O',
            '1' => 'I',
            '8' => 'B',
            c => c.to_ascii_uppercase(),
        };
        let letters: String = text.chars().filter(|c| c.is_alphanumeric()).map(letter).collect();
        let bytes = BASE32_NOPAD.decode(letters.as_bytes()).map_err(|_| InvalidCode)?;
        Bytes::from_slice(&bytes).map(Self).ok_or(InvalidCode)
    }
}
