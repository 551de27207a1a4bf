//! Suspending and resuming an account, freeing the name of a deleted one, and seeing to its backup.

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use restante_delivery::jobs::Job;
use restante_protocol::{Address, Clock, SystemClock};
use serde_json::json;

use crate::{output::Output, queues, relay::Relay};

#[derive(Subcommand)]
pub(crate) enum AccountCommand {
    /// Refuse every request that the account signs, and close its inboxes' sockets
    Suspend {
        /// An address at this relay, or just its name
        address: String,
    },
    /// Undo a suspension
    Resume {
        /// An address at this relay, or just its name
        address: String,
    },
    /// Let anyone who may register take the name of a deleted account
    Free {
        /// An address at this relay, or just its name
        address: String,
    },
    /// Show how large an account's backup is, and when it was last written
    Backup {
        /// An address at this relay, or just its name
        address: String,
        /// Delete it first. The account's devices write it again from what they still have
        #[arg(long)]
        delete: bool,
    },
}

impl AccountCommand {
    pub(crate) async fn run(self, relay: &Relay, output: Output) -> Result<()> {
        let (Self::Suspend { address }
        | Self::Resume { address }
        | Self::Free { address }
        | Self::Backup { address, .. }) = &self;
        let (store, now) = (relay.store()?, SystemClock.now());
        let address = resolve(relay, address).await?;
        let unknown = || format!("there is no account {address}");

        let (line, state) = match self {
            Self::Suspend { .. } => {
                let queue = relay.names.notify_queue()?;
                let connections = store.suspend_account(&address, now).await?;
                for connection in connections.with_context(unknown)? {
                    let job = serde_json::to_string(&Job::Close { connection })?;
                    (queues::send(relay, queue, &job).await)
                        .context("the account is suspended, but one of its sockets stays open")?;
                }
                (json!({ "address": address, "suspended": true }), "suspended")
            }
            Self::Resume { .. } => {
                store.resume_account(&address, now).await?.then_some(()).with_context(unknown)?;
                (json!({ "address": address, "suspended": false }), "active")
            }
            Self::Backup { delete, .. } => return backup(relay, &address, delete, output).await,
            Self::Free { .. } => {
                let account = store.account_in_any_state(&address).await?;
                ensure!(
                    account.is_none_or(|account| account.is_deleted()),
                    "{address} has an account, which has not been deleted"
                );
                ensure!(
                    store.free_name(&address, now).await?,
                    "no deleted account holds {address}"
                );
                (json!({ "address": address, "free": true }), "free")
            }
        };
        output.item(&line, &format!("{address} is {state}"))
    }
}

async fn backup(relay: &Relay, address: &Address, delete: bool, output: Output) -> Result<()> {
    let store = relay.store()?;
    store.account(address).await?.with_context(|| format!("there is no account {address}"))?;
    if delete {
        let queue = relay.names.notify_queue()?;
        if let Some(folder) = store.empty_backup(address, SystemClock.now()).await? {
            let job =
                serde_json::to_string(&Job::SweepBackup { account: address.clone(), folder })?;
            (queues::send(relay, queue, &job).await)
                .context("the backup's objects are still in the bucket; run this again")?;
        }
    }
    let head = store.backup(address).await?.map(|backup| backup.head(0)).unwrap_or_default();
    let (bytes, saved_at) = (head.bytes, head.saved_at.map(|at| at.to_string()));
    let text = match &saved_at {
        Some(at) => format!("{address} has a backup of {bytes} bytes, written at {at}"),
        None => format!("{address} has no backup"),
    };
    output.item(&json!({ "address": address, "bytes": bytes, "saved_at": saved_at }), &text)
}

/// The address at this relay that the operator means.
async fn resolve(relay: &Relay, typed: &str) -> Result<Address> {
    let (store, domain) = (relay.store()?, relay.domain()?);
    let (text, address) = (typed.trim(), Address::parse_at(typed, &domain)?);
    // Letter case counts in a login's user ids, so `Ann` and `ann` can be two people.
    if ![address.name(), address.as_str()].contains(&text) {
        let user = Address::of_user(text, &domain)?;
        ensure!(
            store.account(&user).await?.is_none() && store.tombstone(&user).await?.is_none(),
            "this could be the address {address}, or the user id of {user}; give one of the two"
        );
    }
    ensure!(address.domain() == domain, "{address} is not at this relay, which is {domain}");
    Ok(address)
}
