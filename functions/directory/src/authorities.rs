//! Telling other relays' conversations that a device or an account of this relay has ended.

use std::time::Duration;

use restante_delivery::jobs::Job;
use restante_protocol::Address;

use crate::Directory;

impl Directory {
    /// Has each other relay's conversation that `address` admits check that member. It must come
    /// before the account's admissions are purged.
    ///
    /// A failure only delays: an authority asks about a device before it serves it, and about the
    /// account when a member has it check. This relay's own conversations need no word, since their
    /// members follow its change log.
    pub(crate) async fn tell_authorities(&self, address: &Address) {
        if !self.federation {
            return;
        }
        let admitted = match self.context.store.admitted_conversations(address).await {
            Ok(admitted) => admitted,
            Err(error) => {
                tracing::warn!(%error, "other relays were not told of a changed account");
                return;
            }
        };
        let mut jobs = Vec::new();
        for uri in admitted {
            if uri.authority != self.context.domain {
                jobs.push((Job::TellAuthority { uri, member: address.clone() }, Duration::ZERO));
            }
        }
        self.jobs.enqueue_all(jobs).await;
    }
}
