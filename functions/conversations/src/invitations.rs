//! Inviting, and a recipient's own say in what reaches them.

use restante_protocol::{
    Code, Problem,
    api::{
        Done,
        conversation::{Admissions, Invite, ObligationState, SetAdmission, check_copies},
        federation::Consignment,
    },
    conversation::{Breach, Invitation, Seats},
    limits,
};
use restante_runtime::http::Request;
use restante_store::{budgets::Budget, conversations::Head};

use crate::Conversations;

const INVITATIONS: Budget<'static> =
    Budget { name: "invitations", limit: limits::INVITATIONS_PER_DAY, period: limits::DAY };
const FAILURES: Budget<'static> = Budget {
    name: "failed invitations",
    limit: limits::FAILED_INVITATIONS_PER_DAY,
    period: limits::DAY,
};

impl Conversations {
    /// The authority keeps nothing of an invitation: the invitee holds it, and brings it back to join.
    pub(crate) async fn invite(&self, request: &Request, call: Invite) -> Result<Done, Problem> {
        check_copies(&call.titles)?;
        let (id, inviter) = (call.invitation.uri.id, call.invitation.inviter.address.clone());
        let (head, party) = self.enter(request, id).await?;
        if party.member()?.keys.identity.address != inviter {
            return Err(Breach::NotAllowed("an invitation is sent by its inviter").into());
        }
        self.check_invitation(&head, &call.invitation).await?;
        if !self.context.store.has_room(&inviter, FAILURES, self.context.now()).await? {
            return Err(FAILURES.refusal());
        }
        self.charge(id, INVITATIONS, 1).await?;
        self.delivery.check_federated(&inviter.domain())?;

        let domain = call.invitation.invitee.address.domain();
        let consignment =
            Consignment::Invitation { invite: Box::new(call), policy: head.ledger.policy };
        if self.delivery.consign(&domain, &head.ledger.uri, consignment).await?
            == [ObligationState::Delivered]
        {
            return Ok(Done {});
        }
        self.context.charge(&inviter, FAILURES, 1).await?;
        Err(Problem::new(
            Code::InvitationRefused,
            "the link does not allow an invitation to this conversation",
        ))
    }

    pub(crate) async fn check_invitation(
        &self,
        head: &Head,
        invitation: &Invitation,
    ) -> Result<(), Problem> {
        let now = self.context.now();
        if invitation.expires <= now
            || invitation.expires > now + limits::INVITATION_LIFE + limits::CLOCK_SKEW
        {
            return Err(Breach::NotAllowed("the invitation has expired, or lasts too long").into());
        }
        let named = [invitation.inviter.address.clone(), invitation.invitee.address.clone()];
        let members = self.context.store.members(head.ledger.uri.id, &named).await?;
        let seats: Seats =
            members.into_iter().map(|member| (member.keys.identity.address, member.seat)).collect();
        Ok(head.ledger.check_invitation(&seats, invitation)?)
    }

    /// It needs no authority, so a conversation can be muted or blocked while its own is down.
    pub(crate) async fn set_admission(
        &self,
        request: &Request,
        call: SetAdmission,
    ) -> Result<Done, Problem> {
        let caller = self.context.authenticate(request).await?;
        let stored = self
            .context
            .store
            .set_admission(caller.address(), &call.uri, call.admission, self.context.now())
            .await?;
        if stored { Ok(Done {}) } else { Err(too_many_conversations()) }
    }

    pub(crate) async fn list_admissions(&self, request: &Request) -> Result<Admissions, Problem> {
        let caller = self.context.authenticate(request).await?;
        let conversations =
            self.context.store.list_admissions(caller.address(), caller.device).await?;
        Ok(Admissions { conversations })
    }
}

pub(crate) fn too_many_conversations() -> Problem {
    Problem::new(
        Code::OverBudget,
        format!("an account is in at most {} conversations", limits::CONVERSATIONS_PER_ACCOUNT),
    )
}
