//! Creating a conversation and changing its membership.

use restante_protocol::{
    Address, Blob, Code, ConversationUri, Problem,
    api::{
        Done,
        conversation::{Admission, MemberKeys, News, ObligationState, Revise, check_copies},
        federation::Consignment,
        post::DeviceCopy,
    },
    auth::Authorization,
    capability::ConversationSecret,
    conversation::{Actor, Breach, Change, Ledger, Revision, Seats},
    limits, public_key,
};
use restante_runtime::http::Request;
use restante_store::{
    budgets::Budget,
    conversations::{Amendment, Head, Member, PageHead},
};

use crate::{
    Conversations, access::shown_secret, contention::Contention,
    invitations::too_many_conversations,
};

/// The purpose under which a conversation's secret is sealed.
pub(crate) const SECRET_SEAL: &str = "conversation-secret";

const CREATIONS: Budget<'static> = Budget {
    name: "new conversations",
    limit: limits::CONVERSATIONS_CREATED_PER_DAY,
    period: limits::DAY,
};
const CHURN: Budget<'static> = Budget {
    name: "membership changes",
    limit: limits::MEMBERSHIP_CHANGES_PER_DAY,
    period: limits::DAY,
};

impl Conversations {
    pub(crate) async fn revise(&self, request: &Request, call: Revise) -> Result<Done, Problem> {
        let (store, id, proposal) = (&self.context.store, call.conversation, &call.proposal);
        check_copies(&call.titles)?;
        let proof = self.context.prover(request)?;
        let reseats = self.seats_new_keys(&call).await?;
        let mut contention = Contention::new();
        loop {
            let head = match (store.conversation(id).await?, &proposal.change) {
                (Some(head), _) => head,
                (None, Change::Create { .. }) => self.new_head(request, &call).await?,
                (None, _) => self.head(id).await?,
            };
            let keys = self.authorize(&head, &proof, &call).await?;
            if proposal.number <= head.ledger.number {
                let stored = store.revisions(id, proposal.number, proposal.number).await?.pop();
                stored.filter(|stored| stored.proposal == *proposal).ok_or(Breach::OutOfPlace)?;
                break;
            }
            if self.commit(head, &call, keys, contention.is_first_try()).await? {
                break;
            }
            contention.lose().await?;
        }
        let told = self.tell_subject(&call).await;
        if reseats && self.tell_members(id).await.is_err() {
            tracing::warn!("some members learn of new keys only with the next message");
        }
        told
    }

    async fn new_head(&self, request: &Request, call: &Revise) -> Result<Head, Problem> {
        let Change::Create { policy, authority_key, .. } = &call.proposal.change else {
            return Err(Breach::OutOfPlace.into());
        };
        policy.check()?;
        if call.proposal.actor.address().is_some_and(|creator| !self.context.hosts(creator)) {
            return Err(Problem::new(
                Code::NotLocal,
                "a conversation is created on its creator's relay",
            ));
        }
        let keys = self.delivery.keys.public_keys().await?;
        let key_id = keys.into_iter().find(|(_, key)| key == authority_key).map(|(id, _)| id);
        let secret = shown_secret(request)?;
        Ok(Head {
            ledger: Ledger::new(ConversationUri {
                authority: self.context.domain.clone(),
                id: call.conversation,
            }),
            key_id: key_id
                .ok_or_else(|| Problem::bad_request("authority_key is not a key of this relay"))?,
            secret_hash: secret.hash(),
            sealed_secret: self.delivery.keys.seal(SECRET_SEAL, &secret).await?,
            sequence: 0,
            devices: 0,
            pages: Vec::new(),
            messages: (0, 0),
            bytes: (0, 0),
            stamp: 0,
        })
    }

    /// Checks that the actor is who sent this, from a device that is still theirs. Returns the
    /// keys of whoever is to be seated.
    async fn authorize(
        &self,
        head: &Head,
        proof: &Authorization,
        call: &Revise,
    ) -> Result<Option<MemberKeys>, Problem> {
        let (store, proposal) = (&self.context.store, &call.proposal);
        let mismatch = || Problem::new(Code::Forbidden, "the device proof is not the actor's");
        let actor = match &proposal.actor {
            Actor::Member(actor)
                if (&actor.address, actor.device.signing_key) == (&proof.address, proof.key) =>
            {
                actor
            }
            Actor::Manager(key) if *key == proof.key => {
                self.managers.check(proof)?;
                let Change::Add(candidate) = &proposal.change else { return Ok(None) };
                let account = store
                    .account(&candidate.address)
                    .await?
                    .filter(|account| account.identity.recovery_key == candidate.pin);
                let identity = account.ok_or_else(restante_delivery::unknown_recipient)?.identity;
                return Ok(Some(MemberKeys {
                    prekeys: store.signed_prekeys(&identity).await?,
                    identity,
                }));
            }
            _ => return Err(mismatch()),
        };
        if !matches!(proposal.change, Change::Create { .. } | Change::Join(_)) {
            return self.party(head, proof).await.map(|_| None);
        }
        let keys = call
            .keys
            .as_ref()
            .filter(|keys| keys.is_valid() && keys.identity.recovery_key == actor.pin);
        let keys = keys.ok_or_else(|| {
            Problem::bad_request("a new member gives their device list and valid prekeys for it")
        })?;
        self.check_device(proof, &keys.identity).await?;
        self.delivery.check_federated(&actor.address.domain())?;
        Ok(Some(keys.clone()))
    }

    /// Returns false if the head moved meanwhile.
    async fn commit(
        &self,
        mut head: Head,
        call: &Revise,
        keys: Option<MemberKeys>,
        first_try: bool,
    ) -> Result<bool, Problem> {
        let (store, id, proposal) = (&self.context.store, call.conversation, &call.proposal);
        let named = store.members(id, &proposal.names().cloned().collect::<Vec<_>>()).await?;
        let mut seats: Seats = named
            .iter()
            .map(|member| (member.keys.identity.address.clone(), member.seat.clone()))
            .collect();

        let server = &self.delivery.keys;
        let current = server.current_id().await?;
        let next_key = if current == head.key_id {
            None
        } else {
            Some(public_key(&server.signing_key(current).await?))
        };
        let revision = Revision::sign(
            &head.ledger.uri,
            proposal.clone(),
            next_key,
            &server.signing_key(head.key_id).await?,
        );
        let epoch = head.ledger.epoch;
        head.ledger.apply(&mut seats, &revision)?;
        (head.key_id, head.stamp) = (current, head.stamp + 1);
        if first_try {
            self.charge_change(&head, call).await?;
        }
        if epoch != 0 && head.ledger.epoch != epoch {
            let secret = ConversationSecret::random(&mut rand::rng());
            (head.secret_hash, head.sealed_secret) =
                (secret.hash(), server.seal(SECRET_SEAL, &secret).await?);
        }

        let Some((address, seat)) =
            proposal.subject().and_then(|address| Some((address, seats.remove(address)?)))
        else {
            return Ok(store
                .amend_conversation(
                    &head,
                    &Amendment { revision: &revision, member: None, page: None },
                    self.context.now(),
                )
                .await?);
        };
        let moves = keys.is_some() || seat.left.is_some();
        let former = named.into_iter().find(|member| member.keys.identity.address == *address);
        let member = match (keys, former.filter(|former| former.seat.left.is_none())) {
            (Some(keys), former) => {
                let page = former.map_or_else(|| vacant_page(&mut head), |former| former.page);
                Member { seat, page, keys, joined_after: Some(head.sequence), left_after: None }
            }
            (None, former) => {
                let left_after = seat.left.map(|_| head.sequence);
                Member { seat, left_after, ..former.ok_or(Breach::OutOfPlace)? }
            }
        };
        let page = if moves { Some(self.reseat(&mut head, address, &member).await?) } else { None };
        let page = page.as_deref().map(|addresses| (member.page, addresses));
        Ok(store
            .amend_conversation(
                &head,
                &Amendment { revision: &revision, member: Some(&member), page },
                self.context.now(),
            )
            .await?)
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

    /// Leaving and removing cost nothing, and no bound stands in their way.
    async fn charge_change(&self, head: &Head, call: &Revise) -> Result<(), Problem> {
        let (id, proposal) = (call.conversation, &call.proposal);
        if !matches!(proposal.change, Change::Leave | Change::Remove(_)) {
            Problem::at_most("revisions", head.ledger.number, limits::REVISIONS)?;
        }
        match (&proposal.change, proposal.actor.address()) {
            (Change::Create { .. }, Some(creator)) => {
                self.context.charge(creator, CREATIONS, 1).await
            }
            (Change::Join(invitation), _) if invitation.expires <= self.context.now() => {
                Err(Breach::NotAllowed("the invitation has expired").into())
            }
            (Change::Add(candidate), _) => {
                self.charge(id, CHURN, 1).await?;
                self.admit_added(&head.ledger.uri, &candidate.address, &call.titles).await
            }
            (Change::Join(_) | Change::SetRights(..), _) => self.charge(id, CHURN, 1).await,
            (Change::Rekey, Some(member)) => self.charge_key_change(id, member).await,
            _ => Ok(()),
        }
    }

    /// The operator has pinned the manager, and that stands for the user's admission.
    async fn admit_added(
        &self,
        uri: &ConversationUri,
        added: &Address,
        titles: &[DeviceCopy],
    ) -> Result<(), Problem> {
        let (store, now) = (&self.context.store, self.context.now());
        let decided = store.admissions(uri, &[added]).await?.pop().flatten();
        if decided.is_none()
            && !store.set_admission(added, uri, Some(Admission::Accepted), now).await?
        {
            return Err(too_many_conversations());
        }
        if !titles.is_empty() && !matches!(decided, Some((_, Admission::Blocked))) {
            store.save_titles(added, uri, titles, now).await?;
        }
        Ok(())
    }

    /// Others learn of a revision when a message names it. Its subject is told at once.
    async fn tell_subject(&self, call: &Revise) -> Result<Done, Problem> {
        let uri =
            &ConversationUri { authority: self.context.domain.clone(), id: call.conversation };
        let tell = async |to: &Address, device, news| {
            self.delivery
                .consign(&to.domain(), uri, Consignment::Note { to: to.clone(), device, news })
                .await
        };
        match &call.proposal.change {
            Change::Add(candidate) => {
                let titles =
                    call.titles.iter().map(|title| (Some(title.device), title.body.clone()));
                for (device, title) in titles
                    .chain(call.titles.is_empty().then(|| (None, Blob::default())))
                    .collect::<Vec<_>>()
                {
                    if tell(&candidate.address, device, News::Added { title }).await?
                        == [ObligationState::Pending]
                    {
                        return Err(Problem::new(
                            Code::Unavailable,
                            "the new member has not been told yet; try again",
                        ));
                    }
                }
            }
            // A dead relay must not block a removal. They find out when they next write.
            Change::Remove(address) | Change::SetRights(address, _) => {
                drop(tell(address, None, News::Changed).await)
            }
            _ => {}
        }
        Ok(Done {})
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
