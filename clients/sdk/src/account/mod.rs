//! The account: setting a device up for it, changing its devices, and deleting it.

mod devices;
mod recovery;
mod registration;
mod setup;
mod upkeep;

use std::fmt;

use restante_engine::{contacts, history, jobs::Job};
use restante_protocol::{Code, api::account::DeleteAccount};
use zeroize::Zeroizing;

use crate::{Client, MessageRef, Result, jobs::foreground::Role};

pub use recovery::Recovery;
pub use registration::Registration;

/// The words that recover an account. They are shown once and stored nowhere.
pub struct RecoveryPhrase(Zeroizing<String>);

impl RecoveryPhrase {
    /// The 24 words, separated by spaces.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for RecoveryPhrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[recovery phrase]")
    }
}

impl Client {
    /// Renews the delivery token and every mailbox now. The old ones stay good for seven days.
    pub async fn rotate(&self) -> Result<()> {
        self.0.catch_up().await?;
        self.0.store.write(contacts::rotate_routes)?;
        self.0.flush(&[Job::PublishTokens, Job::CloseMailboxes]).await
    }

    /// Shows a received message to the operator of this account's relay: its author, the first
    /// 16 KiB of its text, and `reason`. No key, file or other message goes with it.
    pub async fn report(&self, message: impl Into<MessageRef>, reason: &str) -> Result<()> {
        let picked = message.into();
        let report = self.0.store.read(|tx| history::abuse_report(tx, &picked, reason))?;
        self.0.signed(&report).await.map(drop)
    }

    /// Removes everything that the relay holds under the account, its backup included, then this device's store.
    /// Only the first device may. The name stays
    /// reserved: for the phrase, for a fresh login, or until the operator frees it.
    pub async fn delete_account(&self) -> Result<()> {
        let core = &self.0;
        // Only for the newest device list. It fails once a deletion has begun, which must then go on.
        if let Err(error) = core.catch_up().await
            && error.is(Code::Suspended)
        {
            return Err(error);
        }
        let seeds = core.store.write(restante_engine::devices::begin_deletion)?;
        // An authority that is down keeps a seat that nobody can use.
        let role = |job: &Job| {
            if matches!(job, Job::PostToGroup(_)) { core.role_in_flush(job) } else { Role::Skipped }
        };
        core.run_jobs(role).await.ok();
        for seed in &seeds {
            core.close_mailboxes_of(seed).await?;
        }
        loop {
            match core.signed(&DeleteAccount {}).await {
                Ok(deleted) if !deleted.finished => {}
                // The answer to the last step was lost.
                Err(error) if !error.is(Code::UnknownDevice) => return Err(error),
                _ => return core.store.erase(),
            }
        }
    }
}
