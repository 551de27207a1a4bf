//! Showing what has become of a message, and retrying what was given up.

use std::time::Duration;

use restante_delivery::jobs::FanoutJob;
use restante_protocol::{
    Code, Problem,
    api::conversation::{DeadLetters, Fanout, FetchFanout, ListDeadLetters, ObligationState},
    limits,
};
use restante_runtime::http::Request;
use restante_store::obligations::MessageRef;

use crate::Conversations;

/// While someone is looking, a page that has failed is tried this often, beside its eight attempts.
const EXTRA_ATTEMPT_AFTER: Duration = Duration::from_secs(2);

impl Conversations {
    pub(crate) async fn fanout_of(
        &self,
        request: &Request,
        call: FetchFanout,
    ) -> Result<Fanout, Problem> {
        let (store, now) = (&self.context.store, self.context.now());
        let at = MessageRef { conversation: call.conversation, sequence: call.sequence };
        let (head, party) = self.enter(request, at.conversation).await?;
        let message = self.accepted(at).await?;
        if !party.is_in_charge()
            && party.address().is_none_or(|address| message.author.as_ref() != Some(address))
        {
            return Err(Problem::new(
                Code::Forbidden,
                "only a message's author and the conversation's admins see its fanout",
            ));
        }
        let pages = message.pages();
        let mut results = store.page_results(at, &pages).await?;
        let reopen =
            call.retry && results.iter().any(|result| result.has(ObligationState::Exhausted));
        if reopen {
            self.charge_sender(&head, &party, "retries", limits::DEAD_LETTERS as u64, 1).await?;
        }

        let mut jobs = Vec::new();
        for (page, result) in pages.iter().copied().zip(&mut results) {
            if result.has(ObligationState::Pending)
                && now.since(result.tried) >= EXTRA_ATTEMPT_AFTER
            {
                // Noted first, or every poll would queue another while a slow relay is being tried.
                result.tried = now;
                if store.save_page_result(at, page, result, message.expires).await? {
                    jobs.push((FanoutJob { at, page, extra: true }, Duration::ZERO));
                }
            }
        }
        if reopen {
            for page in store.reopen(at, &message, &mut results, now).await? {
                jobs.push((FanoutJob { at, page, extra: false }, Duration::ZERO));
            }
        }
        self.fanout.enqueue_all(jobs).await;
        Ok(store.obligations(at, &message, results).await?.into())
    }

    /// All of them for an admin or the manager; their own for any other member.
    pub(crate) async fn dead_letters(
        &self,
        request: &Request,
        call: ListDeadLetters,
    ) -> Result<DeadLetters, Problem> {
        let (_, party) = self.enter(request, call.conversation).await?;
        let letters =
            self.context.store.dead_letters(call.conversation, self.context.now()).await?;
        let visible = letters.into_iter().filter(|(_, author)| {
            party.is_in_charge() || (author.is_some() && author.as_ref() == party.address())
        });
        Ok(DeadLetters { messages: visible.map(|(letter, _)| letter).collect() })
    }
}
