//! The store's own key, and what protects it.

use restante_crypto::aead;
use restante_protocol::{Bytes, Secret, Transcript, capability::Deriver};
use rusqlite::Connection;
use zeroize::Zeroizing;

use crate::{Error, Host, Result, Rng};

/// Gives the bytes that wrap the store's key, for a salt. The flag is set when the key is being
/// wrapped, and not unwrapped.
type Material<'a, E> = dyn Fn(&[u8], bool) -> Result<Zeroizing<Vec<u8>>, E> + 'a;

/// What opens a store.
pub struct Protection<'a, E> {
    /// It is stored, so it never changes.
    pub name: &'static str,
    pub material: Box<Material<'a, E>>,
}

pub(crate) struct Cipher {
    root: Secret,
    pub(crate) rows: Secret,
    pub(crate) tags: Deriver,
}

impl Cipher {
    pub(crate) fn new(root: Secret) -> Self {
        let derive = |label| root.derive(&Transcript::new(label));
        Self { rows: derive("store-rows"), tags: derive("store-tags").deriver(), root }
    }

    pub(crate) fn protect<E: From<Error>>(
        &self,
        sql: &Connection,
        host: &dyn Host,
        protection: &Protection<'_, E>,
    ) -> Result<(), E> {
        let rng = &mut Rng(host);
        let salt = Bytes::<16>::random(rng);
        let wrapping = protection.wrapping_key(&salt, true)?;
        let wrapped = aead::seal(&wrapping, b"store-key", self.root.expose(), rng);
        let name = protection.name.as_bytes();
        for row in [("protection", name), ("salt", &salt), ("key", &wrapped)] {
            sql.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", row).map_err(Error::from)?;
        }
        Ok(())
    }

    pub(crate) fn unlock<E: From<Error>>(
        sql: &Connection,
        protection: &Protection<'_, E>,
    ) -> Result<Self, E> {
        let meta = |name| -> Result<Vec<u8>> {
            Ok(sql.query_row("SELECT value FROM meta WHERE name = ?", [name], |row| row.get(0))?)
        };
        let name = String::from_utf8_lossy(&meta("protection")?).into_owned();
        if name != protection.name {
            return Err(Error::OtherProtection(name).into());
        }
        let wrapping = protection.wrapping_key(&meta("salt")?, false)?;
        let root = aead::open(&wrapping, b"store-key", &meta("key")?).map(Zeroizing::new);
        let root = root.ok().and_then(|root| Bytes::from_slice(&root));
        Ok(Self::new(Secret::new(root.ok_or(Error::WrongKey(protection.name))?.0)))
    }
}

impl<E> Protection<'_, E> {
    pub fn wrapping_key(&self, salt: &[u8], wrapping: bool) -> Result<Secret, E> {
        let material = (self.material)(salt, wrapping)?;
        Ok(Secret::from_material(&material, &Transcript::new("store-wrap").field(salt)))
    }
}
