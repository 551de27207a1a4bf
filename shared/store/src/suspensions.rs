//! Suspending and resuming an account, which an app's backend or the operator does.

use restante_protocol::{Address, QueueId, Time, frame::inbox_listener};

use crate::{
    Result, Store, StoreError,
    accounts::{Account, RACE_TRIES},
    item::{Item, flag},
    journal::{REMOVED, commit_all},
};

impl Store {
    /// Suspends an account, and stops pushes to its inboxes. Returns the connections that they
    /// went to, for the caller to close, or nothing if there is no such account.
    pub async fn suspend_account(
        &self,
        address: &Address,
        now: Time,
    ) -> Result<Option<Vec<String>>> {
        let Some(account) = self.set_suspended(address, true, now).await? else {
            return Ok(None);
        };
        let mut connections = Vec::new();
        for device in account.identity.device_ids() {
            let id = inbox_listener(QueueId::inbox(address, device));
            if let Some(connection) = self.listener(id, now).await?.connection {
                self.unbind(id, &connection).await?;
                connections.push(connection);
            }
        }
        Ok(Some(connections))
    }

    /// Returns false if there is no such account.
    pub async fn resume_account(&self, address: &Address, now: Time) -> Result<bool> {
        Ok(self.set_suspended(address, false, now).await?.is_some())
    }

    /// Returns the account as it was before. A repeat writes nothing.
    async fn set_suspended(
        &self,
        address: &Address,
        suspended: bool,
        now: Time,
    ) -> Result<Option<Account>> {
        for _ in 0..RACE_TRIES {
            let Some(account) = self.account_in_any_state(address).await? else { return Ok(None) };
            if account.suspended == suspended {
                return Ok(Some(account));
            }
            let value = if suspended { flag(true) } else { REMOVED };
            let changes = Item::default().with("suspended", value);
            let write = self.update_account(&account.identity, changes, now);
            let entry = self.log_change(&account.identity.recovery_key);
            if commit_all(vec![write], Some(entry)).await? {
                return Ok(Some(account));
            }
        }
        Err(StoreError::Busy("TransactWriteItems"))
    }
}
