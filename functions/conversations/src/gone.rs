//! Telling an author which members can never answer, because their account is gone.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use restante_protocol::{
    Address, ConversationUri, Domain, Problem, PublicKey,
    api::{
        conversation::{FindGone, Gone, ObligationState},
        federation::Consignment,
    },
    limits,
};
use restante_runtime::http::Request;

use crate::Conversations;

impl Conversations {
    /// Only seats are asked about, so it tells nothing of any other name.
    pub(crate) async fn find_gone(
        &self,
        request: &Request,
        mut call: FindGone,
    ) -> Result<Gone, Problem> {
        Problem::at_most("members", call.members.len(), limits::PAGE_MEMBERS)?;
        let (head, party) = self.enter(request, call.conversation).await?;
        party.member()?;
        let limit = limits::GONE_CHECKS_PER_DAY;
        self.charge_sender(&head, &party, "checks for gone members", limit, 1).await?;

        call.members.sort();
        call.members.dedup();
        let mut by_relay: BTreeMap<Domain, Vec<(Address, PublicKey)>> = BTreeMap::new();
        for member in self.context.store.members(call.conversation, &call.members).await? {
            if member.seat.left.is_none() {
                let address = member.keys.identity.address;
                by_relay.entry(address.domain()).or_default().push((address, member.seat.pin));
            }
        }
        let mut questions = Vec::new();
        for (domain, seats) in by_relay {
            questions.push(self.gone_at(domain, &head.ledger.uri, seats));
        }
        Ok(Gone { members: join_all(questions).await.concat() })
    }

    /// A relay that does not answer says that nobody is gone.
    async fn gone_at(
        &self,
        domain: Domain,
        uri: &ConversationUri,
        seats: Vec<(Address, PublicKey)>,
    ) -> Vec<Address> {
        let question = Consignment::Accounts { members: seats.clone() };
        let states = self.delivery.consign(&domain, uri, question).await.unwrap_or_default();
        let answers = seats.into_iter().zip(states);
        let gone = answers.filter(|(_, state)| *state == ObligationState::Rejected);
        gone.map(|((address, _), _)| address).collect()
    }
}
