//! The account's backup, and the history that comes to a new device.

use std::time::SystemTime;

use crate::{Client, error::Result, model::system_time};

/// What the relay holds of the account's history.
#[derive(uniffi::Record)]
pub struct BackupStatus {
    /// The user, Lockdown and the relay's operator can each turn it off.
    pub is_enabled: bool,
    /// Its size, files included.
    pub bytes: u64,
    /// The most that it may hold.
    pub quota: u64,
    /// When any device last wrote it.
    pub saved_at: Option<SystemTime>,
    /// The last problem that an event has named, until a write goes well.
    pub problem: Option<String>,
}

#[uniffi::export]
impl Client {
    /// Checks the backup, writes what it lacks, and returns how many messages it then holds. A sync or
    /// a connection writes it once a day without being asked.
    pub async fn back_up(&self) -> Result<u64> {
        self.run(|sdk| async move { sdk.back_up().await }).await
    }

    /// Asks the relay about the backup.
    pub async fn backup_status(&self) -> Result<BackupStatus> {
        let status = self.run(|sdk| async move { sdk.backup_status().await }).await?;
        Ok(BackupStatus {
            is_enabled: status.enabled,
            bytes: status.bytes,
            quota: status.quota,
            saved_at: status.saved_at.map(system_time),
            problem: status.problem,
        })
    }

    /// Whether the account has chosen a backup, and Lockdown allows it. It uses no network.
    pub async fn has_backup(&self) -> Result<bool> {
        self.run(|sdk| async move { sdk.has_backup() }).await
    }

    /// Turns the backup on or off for all of the account's devices. Turning it off deletes it.
    pub async fn set_backup(&self, enabled: bool) -> Result<()> {
        self.run(move |sdk| async move { sdk.set_backup(enabled).await }).await
    }

    /// Waits until a device that has been linked or recovered has its history. A sync or a connection
    /// brings it too. It fails with `backup_damaged` or `backup_rolled_back` once it has all the rest.
    pub async fn restore_history(&self) -> Result<()> {
        self.run(|sdk| async move { sdk.restore_history().await }).await
    }
}
