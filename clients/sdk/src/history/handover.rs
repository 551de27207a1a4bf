//! Giving the history to a new device of the account, and taking in what others have left for this one.

use restante_engine::{backup, groups, jobs::Job};
use restante_protocol::{Address, DeviceId};

use crate::{Client, Error, Result, client::Core};

impl Client {
    /// Waits until a device that has been linked or recovered has the history that has been left for
    /// it. A sync or a connection brings it too, and [`crate::Event::History`] tells how far it has come.
    ///
    /// It fails with `backup_damaged` or `backup_rolled_back` if it has found the backup so. By then it
    /// has brought all that could be read.
    pub async fn restore_history(&self) -> Result<()> {
        let core = &self.0;
        core.catch_up().await?;
        core.fetch_history(&core.me.address).await?.map_or(Ok(()), Err)
    }
}

impl Core {
    pub(crate) async fn hand_over(&self, device: DeviceId) -> Result<()> {
        while let Some(mut part) = self.store.write_unsynced(|tx| backup::next_part(tx, device))? {
            let media = match part.plaintext.take() {
                Some(plaintext) => Some(self.upload_bytes(plaintext).await?),
                None => None,
            };
            self.store.write_unsynced(|tx| backup::note_part_sent(tx, part, media))?;
            self.run_first(&Job::Post(self.me.address.clone())).await?;
        }
        Ok(())
    }

    /// Returns what was wrong with the backup, if anything.
    pub(crate) async fn fetch_history(&self, from: &Address) -> Result<Option<Error>> {
        while let Some(part) = self.store.read(|tx| backup::next_incoming(tx, from))? {
            let fetched = match self.download_bytes(from, &part.media).await {
                Err(error) if !error.is_final() => return Err(error),
                fetched => fetched,
            };
            self.store.write_unsynced(|tx| match (&fetched, &part.group) {
                (Err(error), _) => backup::drop_part(tx, &part, error.code()),
                (Ok(plaintext), Some(uri)) => groups::apply_shared_part(tx, uri, &part, plaintext),
                (Ok(plaintext), None) => backup::apply_part(tx, &part, plaintext),
            })?;
        }
        if *from == self.me.address && self.store.read(backup::is_restoring)? {
            return self.restore_backup().await;
        }
        Ok(None)
    }
}
