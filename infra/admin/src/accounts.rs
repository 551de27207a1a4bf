//! Suspending and resuming an account.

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
}

impl AccountCommand {
    pub(crate) async fn run(self, relay: &Relay, output: Output) -> Result<()> {
        let (Self::Suspend { address } | Self::Resume { address }) = &self;
        let (store, domain) = (relay.store()?, relay.domain()?);
        let (text, address) = (address.trim(), Address::parse_at(address, &domain)?);
        // Letter case counts in a login's user ids, so `Ann` and `ann` can be two people.
        if ![address.name(), address.as_str()].contains(&text) {
            let user = Address::of_user(text, &domain)?;
            ensure!(
                store.account(&user).await?.is_none(),
                "this could be the address {address}, or the user id of {user}; give one of the two"
            );
        }
        ensure!(address.domain() == domain, "{address} is not at this relay, which is {domain}");
        let unknown = || format!("there is no account {address}");

        let suspended = matches!(self, Self::Suspend { .. });
        if suspended {
            let queue = relay.names.notify_queue()?;
            let connections = store.suspend_account(&address, SystemClock.now()).await?;
            for connection in connections.with_context(unknown)? {
                let job = serde_json::to_string(&Job::Close { connection })?;
                (queues::send(relay, queue, &job).await)
                    .context("the account is suspended, but one of its sockets stays open")?;
            }
        } else {
            let resumed = store.resume_account(&address, SystemClock.now()).await?;
            resumed.then_some(()).with_context(unknown)?;
        }
        let state = if suspended { "suspended" } else { "active" };
        output.item(
            &json!({ "address": address, "suspended": suspended }),
            &format!("{address} is {state}"),
        )
    }
}
