//! What an app's backend or the operator does to an account.

use restante_protocol::{Address, QueueId, Time, frame::inbox_listener};

use crate::{
    Result, Store,
    accounts::{Account, account_key},
    item::{Item, flag},
    journal::REMOVED,
};

impl Store {
    /// Suspends an account, and stops pushes to its inboxes. Returns the connections that they
    /// went to, for the caller to close, or nothing if there is no such account.
    pub async fn suspend_account(
        &self,
        address: &Address,
        now: Time,
    ) -> Result<Option<Vec<String>>> {
        let suspended = Item::default().with("suspended", flag(true));
        let Some(account) = self.mark(address, suspended, now).await? else {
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
        let changes = Item::default().with("suspended", REMOVED);
        self.update_journalled(account_key(address), changes, now).when_present().commit().await
    }

    /// Begins a deletion that the account's owner cannot interrupt.
    pub async fn impose_deletion(&self, address: &Address, now: Time) -> Result<Option<Account>> {
        let changes = Item::default()
            .with("suspended", flag(true))
            .with("deleting", flag(true))
            .with("resetting", REMOVED);
        self.mark(address, changes, now).await
    }

    async fn mark(&self, address: &Address, changes: Item, now: Time) -> Result<Option<Account>> {
        let write = self.update_journalled(account_key(address), changes, now).when_present();
        if write.commit().await? { self.account_in_any_state(address).await } else { Ok(None) }
    }
}
