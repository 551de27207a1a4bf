//! The function `sweeper`: finds what is overdue and queues it again, so losing SQS loses nothing.
//!
//! Internal to Restante, with no stable API.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use restante_delivery::jobs::{FanoutJob, Jobs};
use restante_protocol::{Time, api::conversation::ObligationState, limits};
use restante_runtime::{ConfigError, Context, Environment, Function};
use restante_store::{
    Result,
    obligations::{DUE_SHARDS, FIRST_SWEEP, MessageRef, Overdue},
};
use serde::de::IgnoredAny;

/// No page is started after this, which leaves the last one 10 s of the template's `Timeout`.
const WORK_TIME: Duration = Duration::from_secs(40);
/// Markers taken from each shard at a time. Few, so that a page ends in time even if SQS hangs.
const PER_SHARD: usize = 32;
const AT_ONCE: usize = 64;
/// All eight attempts fit in this. What is still pending then has not been tried, and is given up visibly.
const GIVE_UP_AFTER: Duration = limits::days(3);

pub struct Sweeper {
    context: Context,
    fanout: Jobs,
}

impl Function for Sweeper {
    type Event = IgnoredAny;
    type Reply = ();

    fn new(environment: &Environment) -> std::result::Result<Self, ConfigError> {
        Ok(Self {
            context: Context::new(environment)?,
            fanout: Jobs::new(environment, "FANOUT_QUEUE")?,
        })
    }

    async fn handle(&self, _: IgnoredAny) {
        let (store, start) = (&self.context.store, self.context.now());
        let mut shards: Vec<_> = (0..DUE_SHARDS).map(|shard| store.overdue(shard, start)).collect();
        loop {
            self.sweep_page(&mut shards).await;
            if shards.iter().all(Overdue::is_finished) {
                return;
            }
            if self.context.now().since(start) >= WORK_TIME {
                tracing::warn!("the rest of the backlog is left to the next run");
                return;
            }
        }
    }
}

impl Sweeper {
    /// Takes the next markers of every shard, so that a backlog in one holds up no other.
    async fn sweep_page(&self, shards: &mut [Overdue<'_>]) {
        let mut overdue = Vec::new();
        for shard in shards {
            match shard.page(PER_SHARD).await {
                Ok(messages) => overdue.extend(messages),
                Err(error) => tracing::warn!(%error, "storage fault"),
            }
        }
        let outcomes: Vec<_> = stream::iter(overdue)
            .map(|at| self.sweep(at))
            .buffer_unordered(AT_ONCE)
            .collect()
            .await;
        if let Some(oldest) = outcomes.iter().flatten().flatten().max() {
            tracing::info!(oldest_open_secs = oldest.as_secs(), "obligations are open");
        }
        if let Some(Err(error)) = outcomes.iter().find(|outcome| outcome.is_err()) {
            tracing::warn!(%error, "storage fault");
        }
    }

    /// Returns how long the message has been owed, if it still is.
    async fn sweep(&self, at: MessageRef) -> Result<Option<Duration>> {
        let (store, now) = (&self.context.store, self.context.now());
        let Some(since) = store.due_since(at).await? else { return Ok(None) };
        let Some(message) = store.accepted(at, now).await? else {
            return self.finish(at, since).await;
        };
        let pages = message.pages();
        let results = store.page_results(at, &pages).await?;
        let open: Vec<_> =
            pages.into_iter().zip(results).filter(|(_, result)| result.is_open()).collect();

        let Some(soonest) = open.iter().map(|(_, result)| result.next).min() else {
            return self.finish(at, since).await;
        };
        if now.since(since) >= GIVE_UP_AFTER.min(self.context.retention / 2)
            && open.iter().all(|(_, result)| now.since(result.next) >= limits::HOUR)
        {
            store.add_dead_letter(at, &message, now).await?;
            for (page, mut result) in open {
                let members = store.page(at.conversation, page, message.snapshot[page]).await?;
                result.states.resize(members.len(), ObligationState::Pending);
                result.replace(ObligationState::Pending, ObligationState::Exhausted);
                store.save_page_result(at, page, &result, message.expires).await?;
            }
            tracing::warn!(dead_letters = 1, "obligations are exhausted");
            return Ok(None);
        }
        let due = open.iter().filter(|(_, result)| result.next <= now);
        let jobs: Vec<_> = due
            .map(|(page, _)| (FanoutJob { at, page: *page, extra: false }, Duration::ZERO))
            .collect();
        self.fanout.enqueue_all(jobs).await;
        store.mark_due(at, since, soonest.max(now + FIRST_SWEEP)).await?;
        Ok(Some(now.since(since)))
    }

    /// The last look at a message. Every one gets it, so its sequence is journalled here.
    async fn finish(&self, at: MessageRef, since: Time) -> Result<Option<Duration>> {
        let store = &self.context.store;
        store.journal_sequence(at, self.context.now()).await?;
        store.clear_due(at, since).await.map(|()| None)
    }
}
