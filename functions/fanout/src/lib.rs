//! The function `fanout`: discharges one page of one message's obligations per job.
//!
//! It writes one result for the page and never the conversation's head, and it enqueues nothing.
//! A job that comes twice, or late, stops at the result.
//!
//! Internal to Restante, with no stable API.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::join_all;
use restante_blobs::Blobs;
use restante_delivery::{
    Delivery,
    jobs::{FanoutJob, Jobs},
};
use restante_protocol::{
    Address, Code, ConversationUri, Domain,
    api::{
        conversation::{Delivered, ObligationState},
        federation::Consignment,
    },
    limits,
};
use restante_runtime::{
    ConfigError, Environment, Function,
    batch::{self, Again, SqsBatchResponse, SqsEvent, SqsMessage},
};
use restante_store::obligations::Accepted;

/// A shorter pause is left to SQS, and a longer one to the sweeper.
const SHORT_PAUSE: Duration = Duration::from_secs(30);
/// SQS counts whole seconds, and two clocks never quite agree.
const EARLY: Duration = Duration::from_secs(1);

pub struct Fanout {
    delivery: Delivery,
    queue: Jobs,
    blobs: Blobs,
}

impl Function for Fanout {
    type Event = SqsEvent;
    type Reply = SqsBatchResponse;

    fn new(environment: &Environment) -> Result<Self, ConfigError> {
        Ok(Self {
            delivery: Delivery::new(environment)?,
            queue: Jobs::new(environment, "FANOUT_QUEUE")?,
            blobs: Blobs::new(environment)?,
        })
    }

    async fn handle(&self, event: SqsEvent) -> SqsBatchResponse {
        batch::run(&event, |job, record| self.run(job, record)).await
    }
}

impl Fanout {
    async fn run(&self, job: FanoutJob, record: &SqsMessage) -> Result<(), Again> {
        let pause = match self.attempt(&job).await {
            Ok(None) => return Ok(()),
            Ok(Some(pause)) if job.extra || pause > SHORT_PAUSE => return Ok(()),
            Ok(Some(pause)) => pause,
            Err(Again) => limits::DELIVERY_BACKOFF[0],
        };
        self.queue.retry_after(record.receipt_handle.as_deref().unwrap_or_default(), pause).await;
        Err(Again)
    }

    /// Returns the pause before the next attempt, if this one leaves something pending.
    async fn attempt(&self, job: &FanoutJob) -> Result<Option<Duration>, Again> {
        let (store, now, at) = (&self.delivery.context.store, self.delivery.context.now(), job.at);
        let mut result = store.page_results(at, &[job.page]).await?.pop().unwrap_or_default();
        if !result.is_open() || (!job.extra && result.next > now + EARLY) {
            return Ok(None);
        }
        let Some(message) = store.accepted(at, now).await? else { return Ok(None) };
        let members = store
            .page(at.conversation, job.page, message.snapshot.get(job.page).copied().unwrap_or(0))
            .await?;
        result.states.resize(members.len(), ObligationState::Pending);
        let owed = members
            .iter()
            .enumerate()
            .filter(|(position, _)| result.states[*position] == ObligationState::Pending);
        let outcomes = self.deliver(job, &message, owed.collect()).await?;

        // Another worker may have had the same job. What either has settled stays settled.
        let attempts = result.attempts + usize::from(!job.extra);
        loop {
            for (position, outcome) in &outcomes {
                if let Some(state @ (ObligationState::Pending | ObligationState::Exhausted)) =
                    result.states.get_mut(*position)
                {
                    *state = *outcome;
                }
            }
            (result.attempts, result.tried) = (result.attempts.max(attempts), now);
            let pause = limits::DELIVERY_BACKOFF.get(result.attempts.saturating_sub(1)).copied();
            match pause {
                Some(pause) if !job.extra => result.next = now + pause,
                None if result.is_open() => {
                    store.add_dead_letter(at, &message, now).await?;
                    result.replace(ObligationState::Pending, ObligationState::Exhausted);
                    tracing::warn!(dead_letters = 1, "obligations are exhausted");
                }
                _ => {}
            }
            if store.save_page_result(at, job.page, &result, message.expires).await? {
                return Ok(pause.filter(|_| result.is_open()));
            }
            result = store.page_results(at, &[job.page]).await?.pop().unwrap_or_default();
        }
    }

    /// Asks every relay at once, so that a slow one delays no other. Returns what was settled.
    async fn deliver(
        &self,
        job: &FanoutJob,
        message: &Accepted,
        owed: Vec<(usize, &Address)>,
    ) -> Result<Vec<(usize, ObligationState)>, Again> {
        let Some((body, parcels)) = &message.payload else { return Ok(Vec::new()) };
        let uri = &ConversationUri {
            authority: self.delivery.context.domain.clone(),
            id: job.at.conversation,
        };
        let parcels = self.blobs.parcel_page(uri.id, parcels.as_ref(), job.page).await?;
        let mut parcels: BTreeMap<_, _> = parcels.into_iter().collect();
        let (id, sequence, revision) = (message.id, job.at.sequence, message.revision);
        let silent = message.silent;
        let message = Delivered {
            id,
            sequence,
            revision,
            author: message.author.clone(),
            body: body.clone(),
            parcel: None,
        };

        let mut by_relay: BTreeMap<Domain, (Vec<_>, Vec<_>)> = BTreeMap::new();
        for (position, address) in owed {
            let (positions, recipients) = by_relay.entry(address.domain()).or_default();
            positions.push(position);
            recipients.push((address.clone(), parcels.remove(address).unwrap_or_default()));
        }
        let mut consignments = Vec::new();
        for (domain, (positions, recipients)) in by_relay {
            let consignment = Consignment::Message {
                message: message.clone(),
                page: job.page,
                recipients,
                silent,
            };
            consignments.push(async move {
                let states = match self.delivery.consign(&domain, uri, consignment).await {
                    Ok(states) => states,
                    // One of the two operators has said no.
                    Err(problem) if problem.error == Code::NotLocal => {
                        vec![ObligationState::Rejected; positions.len()]
                    }
                    Err(_) => Vec::new(),
                };
                let settled = |(_, state): &(usize, ObligationState)| {
                    !matches!(state, ObligationState::Pending | ObligationState::Exhausted)
                };
                positions.into_iter().zip(states).filter(settled).collect::<Vec<_>>()
            });
        }
        Ok(join_all(consignments).await.concat())
    }
}
