//! Giving an account new keys under the same address.

use restante_protocol::{DeviceId, Time, api::account::Register, identity::Identity};

use crate::{
    Result, Store,
    accounts::{account_key, device_item, record_key, with_list},
    admissions::{ADMISSIONS, TITLES},
    item::{Item, Key, binary, encoded, flag, time},
    journal::{MIRROR, REMOVED, commit_all, entry_key},
    links::LINKS,
};

const LEFT_BY_OLD_KEYS: [&str; 3] = [LINKS, ADMISSIONS, TITLES];

impl Store {
    /// Shuts the old devices out in one step. The account answers like an unknown one until
    /// [`Self::continue_reset`] is done. Returns false if it has changed or been suspended since
    /// `old` was read, or the new device's id was used before.
    pub async fn begin_reset(
        &self,
        old: &Identity,
        new: &Register,
        device: DeviceId,
        login: Time,
        now: Time,
    ) -> Result<bool> {
        let (address, removed) = (&old.address, old.device_ids().collect::<Vec<_>>());
        // A transaction names an item once.
        if removed.contains(&device) {
            return Ok(false);
        }
        let changes = with_list(Item::default(), &new.identity)
            .with("evicted", encoded(&removed))
            .with("invite_only", flag(new.invite_only))
            .with("last_login", time(login))
            .with("deleting", flag(true))
            .with("resetting", flag(true))
            .with("hashes", REMOVED);
        let account = (self.overwrite_journalled(account_key(address), changes, now))
            .when("digest = :current AND attribute_not_exists(suspended)")
            .value(":current", binary(old.digest()));
        let mut writes = vec![
            account,
            self.put_journalled(device_item(address, device, &new.prekeys), now).when_new(),
            self.delete_journalled(record_key(address), now),
        ];
        for id in removed {
            writes.extend(self.retire_device(address, id, now));
        }
        commit_all(writes, Some(self.tombstone(old, now))).await
    }

    /// Deletes part of what the old keys left. Once that is all of it, it opens the account and
    /// returns true. Budgets stay as they are.
    pub async fn continue_reset(&self, new: &Identity, now: Time) -> Result<bool> {
        if !self.transit.purge(Key::of(&new.address, MIRROR), None).await? {
            return Ok(false);
        }
        for prefix in LEFT_BY_OLD_KEYS {
            let items = Key::of(&new.address, prefix);
            if !(self.transit.purge(entry_key(&items), None).await?
                && self.durable.purge(items, None).await?)
            {
                return Ok(false);
            }
        }
        let open = Item::default().with("deleting", REMOVED).with("resetting", REMOVED);
        self.update_account(new, open, now).when("attribute_exists(resetting)").commit().await
    }
}
