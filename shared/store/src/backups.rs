//! The head of an account's backup: one item, which lists every object that counts.
//!
//! It is in the transit table, so that a restore of the durable one does not part it from the bucket.

use restante_protocol::{
    Address, Bytes, Time,
    api::backup::{BackupHead, ObjectId},
    identity::Identity,
};
use serde::{Deserialize, Serialize};

use crate::{
    Result, Store,
    item::{Item, Key, encoded, number, time},
    write::{Write, transact},
};

/// Names an account's folder in the bucket. It is random, so the bucket alone names nobody.
pub type Folder = Bytes<16>;

#[derive(Clone, Debug)]
pub struct Backup {
    pub folder: Folder,
    pub version: u64,
    /// The manifest comes first.
    pub objects: Vec<StoredObject>,
    pub saved_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(ObjectId, u64, u64)", into = "(ObjectId, u64, u64)")]
pub struct StoredObject {
    pub id: ObjectId,
    /// The version of the backup that added it.
    pub version: u64,
    pub length: u64,
}

impl From<(ObjectId, u64, u64)> for StoredObject {
    fn from((id, version, length): (ObjectId, u64, u64)) -> Self {
        Self { id, version, length }
    }
}

impl From<StoredObject> for (ObjectId, u64, u64) {
    fn from(StoredObject { id, version, length }: StoredObject) -> Self {
        (id, version, length)
    }
}

impl Backup {
    /// What stands for a backup before its first commit.
    pub fn unwritten() -> Self {
        let folder = Folder::random(&mut rand::rng());
        Self { folder, version: 0, objects: Vec::new(), saved_at: Time::default() }
    }

    pub fn bytes(&self) -> u64 {
        self.objects.iter().map(|object| object.length).sum()
    }

    pub fn head(&self, quota: u64) -> BackupHead {
        let manifest = self.objects.first().map(|object| object.id);
        let saved_at = manifest.map(|_| self.saved_at);
        BackupHead { version: self.version, manifest, bytes: self.bytes(), quota, saved_at }
    }

    /// The version that follows this one.
    #[must_use]
    pub fn with_objects(&self, objects: Vec<StoredObject>, now: Time) -> Self {
        let saved_at = Time::from_secs(now.secs());
        Self { folder: self.folder, version: self.version + 1, objects, saved_at }
    }
}

pub(crate) fn backup_key(address: &Address) -> Key {
    Key::of(address, "backup")
}

impl Store {
    pub async fn backup(&self, address: &Address) -> Result<Option<Backup>> {
        let read = |item: Item| {
            Ok(Backup {
                folder: item.decode("folder")?,
                version: item.number("serial"),
                objects: item.decode("body")?,
                saved_at: item.time("saved"),
            })
        };
        self.transit.get(backup_key(address)).await?.map(read).transpose()
    }

    /// Returns false if `next` does not follow the stored version, or the device list has changed.
    pub async fn commit_backup(&self, owner: &Identity, next: &Backup) -> Result<bool> {
        let writes = [self.put_backup(&owner.address, next), self.account_unchanged(owner)];
        Ok(transact(&writes).await?.is_none())
    }

    /// Takes every object off the list. Returns the folder, which then has to be swept.
    pub async fn empty_backup(&self, address: &Address, now: Time) -> Result<Option<Folder>> {
        while let Some(backup) = self.backup(address).await? {
            let emptied = self.put_backup(address, &backup.with_objects(Vec::new(), now));
            if backup.objects.is_empty() || emptied.run().await?.is_written() {
                return Ok(Some(backup.folder));
            }
        }
        Ok(None)
    }

    fn put_backup(&self, address: &Address, next: &Backup) -> Write<'_> {
        let item = Item::new(&backup_key(address))
            .with("folder", encoded(&next.folder))
            .with("serial", number(next.version))
            .with("body", encoded(&next.objects))
            .with("saved", time(next.saved_at));
        let write = self.transit.put(item);
        if next.version == 1 {
            return write.when_new();
        }
        (write.when("serial = :before AND folder = :folder"))
            .value(":before", number(next.version - 1))
            .value(":folder", encoded(&next.folder))
    }
}
