//! The store's own key, and what protects it.

use std::{fmt, fs, path::Path};

use restante_crypto::aead;
use restante_protocol::{Bytes, Secret, Transcript, cbor};
use rusqlite::Connection;
use serde::{Serialize, de::DeserializeOwned};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

use super::replace_file;
use crate::{Error, Result};

const KEY_FILE: &str = "store.key";
/// Argon2id with 64 MiB and three passes, the second choice of RFC 9106. Another cost needs
/// another stored name.
const PASSPHRASE_COST: (u32, u32, u32) = (64 * 1024, 3, 4);

/// What opens a device's store.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum StoreKey {
    /// A random key in the home's file `store.key`, with mode 0600. It keeps out other users of
    /// the machine and a copy of the database alone, but not a copy of the whole home.
    #[default]
    File,
    /// A passphrase. A copy of the home is then as safe as the passphrase is hard to guess.
    Passphrase(String),
    /// 32 random bytes from the host app, which should keep them in the platform's keychain.
    Raw([u8; 32]),
}

pub(super) struct Cipher {
    root: Secret,
    rows: Secret,
    tags: Secret,
}

impl Cipher {
    pub(super) fn generate() -> Self {
        Self::from_root(Secret::random(&mut rand::rng()))
    }

    fn from_root(root: Secret) -> Self {
        let derive = |label| root.derive(&Transcript::new(label));
        Self { rows: derive("store-rows"), tags: derive("store-tags"), root }
    }

    pub(super) fn protect(&self, sql: &Connection, home: &Path, key: &StoreKey) -> Result<()> {
        let rng = &mut rand::rng();
        if matches!(key, StoreKey::File) && !home.join(KEY_FILE).exists() {
            replace_file(&home.join(KEY_FILE), Secret::random(rng).expose())?;
        }
        let salt = Bytes::<16>::random(rng);
        let wrapped =
            aead::seal(&key.wrapping_key(home, &salt)?, b"store-key", self.root.expose(), rng);
        for (name, value) in
            [("protection", key.name().as_bytes()), ("salt", &salt), ("key", &wrapped)]
        {
            sql.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (name, value))?;
        }
        Ok(())
    }

    pub(super) fn unlock(sql: &Connection, home: &Path, key: &StoreKey) -> Result<Self> {
        let meta = |name| {
            sql.query_row("SELECT value FROM meta WHERE name = ?", [name], |row| {
                row.get::<_, Vec<u8>>(0)
            })
        };
        let protection = String::from_utf8_lossy(&meta("protection")?).into_owned();
        if protection != key.name() {
            return Err(Error::storage(
                "store_locked",
                format!("this store opens only with its {protection}"),
            ));
        }
        let root =
            aead::open(&key.wrapping_key(home, &meta("salt")?)?, b"store-key", &meta("key")?)
                .map(Zeroizing::new);
        let root = root.ok().and_then(|root| Bytes::from_slice(&root));
        let wrong =
            || Error::storage("store_locked", format!("the {protection} does not open this store"));
        Ok(Self::from_root(Secret::new(root.ok_or_else(wrong)?.0)))
    }

    /// `place` ties the value to its row, so that rows cannot be swapped.
    pub(super) fn seal(&self, place: &[u8], value: &impl Serialize) -> Vec<u8> {
        aead::seal(&self.rows, place, &Zeroizing::new(cbor::encode(value)), &mut rand::rng())
    }

    pub(super) fn open<T: DeserializeOwned>(&self, place: &[u8], sealed: &[u8]) -> Result<T> {
        let plain =
            Zeroizing::new(aead::open(&self.rows, place, sealed).map_err(|_| cbor::Malformed)?);
        Ok(cbor::decode(&plain)?)
    }

    /// Stands for `value` in an index, and says nothing about it without the key.
    pub(super) fn tag(&self, kind: &str, value: impl AsRef<[u8]>) -> [u8; 16] {
        self.tags.derive(&Transcript::new(kind).field(value)).expose().prefix().0
    }
}

impl StoreKey {
    /// It is stored, so it never changes.
    fn name(&self) -> &'static str {
        match self {
            Self::File => "key file",
            Self::Passphrase(_) => "passphrase",
            Self::Raw(_) => "app's key",
        }
    }

    fn wrapping_key(&self, home: &Path, salt: &[u8]) -> Result<Secret> {
        let material = Zeroizing::new(match self {
            Self::File => {
                fs::read(home.join(KEY_FILE)).map_err(Error::file(&home.join(KEY_FILE)))?
            }
            Self::Raw(bytes) => bytes.to_vec(),
            Self::Passphrase(passphrase) => stretch(passphrase, salt)?,
        });
        Ok(Secret::from_material(&material, &Transcript::new("store-wrap").field(salt)))
    }
}

impl fmt::Debug for StoreKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.name())
    }
}

fn stretch(passphrase: &str, salt: &[u8]) -> Result<Vec<u8>> {
    if passphrase.is_empty() {
        return Err(Error::invalid("invalid_passphrase", "the passphrase is empty"));
    }
    // Keyboards differ in how they compose accents.
    let passphrase = Zeroizing::new(passphrase.nfkc().collect::<String>());
    let (mut key, (memory, passes, lanes)) = (vec![0; 32], PASSPHRASE_COST);
    argon2::Params::new(memory, passes, lanes, None)
        .and_then(|cost| {
            argon2::Argon2::from(cost).hash_password_into(passphrase.as_bytes(), salt, &mut key)
        })
        .map_err(|error| Error::invalid("invalid_passphrase", error))?;
    Ok(key)
}

pub(super) fn remove_unused_key_file(home: &Path, key: &StoreKey) -> Result<()> {
    let path = home.join(KEY_FILE);
    if matches!(key, StoreKey::File) || !path.exists() {
        return Ok(());
    }
    fs::remove_file(&path).map_err(Error::file(&path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stores_of_format_1_keep_opening_with_an_apps_key_or_a_passphrase() {
        let opens = |key: StoreKey| {
            let wrapping = key.wrapping_key(Path::new(""), &[7; 16]).unwrap();
            format!("{} {}", key.name(), wrapping.expose())
        };
        let found = [StoreKey::Raw([1; 32]), StoreKey::Passphrase("café".into())].map(opens);
        assert_eq!(
            found,
            [
                "app's key _UmKvahYtEG3I_Y9kFlel_s-PQXKaWLBz1aAjfSnBvY",
                "passphrase 2ojmmdU8IL7axS47yXrTUrVxk4MAKZr56x1RNiaEUuc"
            ]
        );
    }
}
