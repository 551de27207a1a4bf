//! Appending a revision to a conversation's chain, whoever proposes it.

use restante_protocol::{
    Address, Problem,
    api::conversation::MemberKeys,
    capability::ConversationSecret,
    conversation::{Actor, Breach, Change, Proposal, Revision, Seat, Seats},
    limits, public_key,
};
use restante_store::conversations::{Amendment, Head, Member, PageHead};

use crate::Conversations;

/// The purpose under which a conversation's secret is sealed.
pub(crate) const SECRET_SEAL: &str = "conversation-secret";

impl Conversations {
    /// Appends a change of `subject`'s seat in the authority's own name. No bound applies: each
    /// follows from a change that was bounded. Returns false if the head has moved.
    pub(crate) async fn append_own(
        &self,
        head: &mut Head,
        mut seats: Seats,
        change: Change,
        subject: Member,
    ) -> Result<bool, Problem> {
        let key = self.delivery.keys.signing_key(head.key_id).await?;
        let proposal = head.ledger.propose(&seats, change, Actor::Authority, &key)?;
        let revision = self.sign_revision(head, &mut seats, proposal).await?;
        self.store_revision(head, &revision, &seats, Some(subject), None).await
    }

    /// Checks a proposal against the rules, signs it, and applies it to `head` and `seats`.
    pub(crate) async fn sign_revision(
        &self,
        head: &mut Head,
        seats: &mut Seats,
        proposal: Proposal,
    ) -> Result<Revision, Problem> {
        let server = &self.delivery.keys;
        let current = server.current_id().await?;
        let next_key = if current == head.key_id {
            None
        } else {
            Some(public_key(&server.signing_key(current).await?))
        };
        let key = server.signing_key(head.key_id).await?;
        let signed = Revision::sign(&head.ledger.uri, proposal, next_key, &key);
        let revision = Revision { after: Some(head.sequence), ..signed };
        let epoch = head.ledger.epoch;
        let is_allowed = head.ledger.check_new(seats, &revision.proposal);
        head.ledger.apply(seats, &revision).and(is_allowed)?;
        (head.key_id, head.stamp) = (current, head.stamp + 1);
        if epoch != 0 && head.ledger.epoch != epoch {
            let secret = ConversationSecret::random(&mut rand::rng());
            (head.secret_hash, head.sealed_secret) =
                (secret.hash(), server.seal(SECRET_SEAL, &secret).await?);
        }
        Ok(revision)
    }

    /// Stores what [`Self::sign_revision`] made. `former` is its subject as they were, and `keys` are
    /// those of someone whom it seats. Returns false if the head has moved.
    pub(crate) async fn store_revision(
        &self,
        head: &mut Head,
        revision: &Revision,
        seats: &Seats,
        former: Option<Member>,
        keys: Option<MemberKeys>,
    ) -> Result<bool, Problem> {
        let (store, now) = (&self.context.store, self.context.now());
        let subject = revision.proposal.subject().and_then(|address| seats.get_key_value(address));
        let Some((address, seat)) = subject else {
            let amendment = Amendment { revision, member: None, page: None };
            return Ok(store.amend_conversation(head, &amendment, now).await?);
        };
        note_admin(head, address, seat);
        let moves = keys.is_some() || seat.left.is_some();
        let member = match (keys, former.filter(|former| former.seat.left.is_none())) {
            (Some(keys), former) => Member {
                seat: seat.clone(),
                page: former.map_or_else(|| vacant_page(head), |former| former.page),
                keys,
                joined_after: Some(head.sequence),
                left_after: None,
                granted: None,
            },
            (None, Some(former)) => {
                let granted = former.granted.unwrap_or_default();
                Member {
                    seat: seat.clone(),
                    left_after: seat.left.map(|_| head.sequence),
                    granted: Some(granted.after(
                        former.seat.rights,
                        seat.rights,
                        head.ledger.number,
                    )),
                    ..former
                }
            }
            (None, None) => return Err(Breach::OutOfPlace.into()),
        };
        let page = if moves { Some(self.reseat(head, address, &member).await?) } else { None };
        let page = page.as_deref().map(|addresses| (member.page, addresses));
        let amendment = Amendment { revision, member: Some(&member), page };
        Ok(store.amend_conversation(head, &amendment, now).await?)
    }

    /// The member's page with them added or taken out.
    async fn reseat(
        &self,
        head: &mut Head,
        address: &Address,
        member: &Member,
    ) -> Result<Vec<Address>, Problem> {
        let written = head.snapshot().get(member.page).copied().unwrap_or(0);
        let mut addresses =
            self.context.store.page(head.ledger.uri.id, member.page, written).await?;
        addresses.retain(|seated| seated != address);
        addresses.extend(member.seat.left.is_none().then(|| address.clone()));
        if let Some(page) = head.pages.get_mut(member.page) {
            *page = PageHead(addresses.len(), head.ledger.number, head.stamp);
        }
        Ok(addresses)
    }
}

pub(crate) fn seats_of(members: &[Member]) -> Seats {
    members
        .iter()
        .map(|member| (member.keys.identity.address.clone(), member.seat.clone()))
        .collect()
}

/// Keeps it true that the head's `admin`, if it names anyone, names an admin.
fn note_admin(head: &mut Head, address: &Address, seat: &Seat) {
    if head.ledger.manager.is_none() && head.admin.as_ref().is_none_or(|admin| admin == address) {
        head.admin = (seat.left.is_none() && seat.rights.is_admin()).then(|| address.clone());
    }
}

fn vacant_page(head: &mut Head) -> usize {
    head.pages
        .iter()
        .position(|PageHead(members, ..)| *members < limits::PAGE_MEMBERS)
        .unwrap_or_else(|| {
            head.pages.push(PageHead::default());
            head.pages.len() - 1
        })
}
