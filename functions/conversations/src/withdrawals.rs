//! Taking invitations back.
//!
//! The authority has no list of what an invitee holds, and an invitation that is sent again may be
//! the same in every byte. So a withdrawal voids them all, and then lists those that are sent after it.

use restante_protocol::{
    Code, Problem,
    api::{Done, conversation::WithdrawInvitation},
    conversation::{Breach, Invitation},
    limits,
};
use restante_runtime::http::Request;
use restante_store::conversations::{Head, Withdrawal};

use crate::{Conversations, access::Party, contention::Contention, invitations::LONGEST_LIFE};

/// How many of the invitations that follow a withdrawal are good. An invitee uses the newest.
const SENT_SINCE: usize = 16;

impl Conversations {
    pub(crate) async fn withdraw(
        &self,
        request: &Request,
        call: WithdrawInvitation,
    ) -> Result<Done, Problem> {
        let (mut head, party) = self.enter(request, call.conversation).await?;
        if !matches!(party, Party::Manager) && !party.member()?.seat.rights.invite {
            return Err(Breach::NotAllowed("this role may not withdraw invitations").into());
        }
        // Each has a budget of their own, so that nobody can use up another's.
        self.charge_sender(&head, &party, "withdrawals", limits::INVITATIONS_PER_DAY, 1).await?;
        let mut contention = Contention::new();
        loop {
            let now = self.context.now();
            let withdrawal = Withdrawal { until: now + LONGEST_LIFE, sent_since: Vec::new() };
            head.stamp += 1;
            if self.context.store.save_withdrawal(&head, &call.invitee, &withdrawal, now).await? {
                return Ok(Done {});
            }
            contention.lose().await?;
            head = self.head(call.conversation).await?;
        }
    }

    pub(crate) async fn check_not_withdrawn(&self, invitation: &Invitation) -> Result<(), Problem> {
        if self.withdrawal_of(invitation).await?.is_some() {
            return Err(Problem::new(Code::InvitationRefused, "the invitation has been withdrawn"));
        }
        Ok(())
    }

    /// For an invitation that is being sent now.
    pub(crate) async fn exempt_from_withdrawal(
        &self,
        mut head: Head,
        invitation: &Invitation,
    ) -> Result<(), Problem> {
        let (store, invitee) = (&self.context.store, &invitation.invitee.address);
        let mut contention = Contention::new();
        while let Some(mut withdrawal) = self.withdrawal_of(invitation).await? {
            if withdrawal.sent_since.len() >= SENT_SINCE {
                withdrawal.sent_since.remove(0);
            }
            withdrawal.sent_since.push(invitation.signature);
            head.stamp += 1;
            if store.save_withdrawal(&head, invitee, &withdrawal, self.context.now()).await? {
                break;
            }
            contention.lose().await?;
            head = self.head(invitation.uri.id).await?;
        }
        Ok(())
    }

    /// The withdrawal that voids an invitation, if one does.
    async fn withdrawal_of(&self, invitation: &Invitation) -> Result<Option<Withdrawal>, Problem> {
        let (id, invitee) = (invitation.uri.id, &invitation.invitee.address);
        let withdrawal = self.context.store.withdrawal(id, invitee, self.context.now()).await?;
        Ok(withdrawal.filter(|withdrawal| !withdrawal.sent_since.contains(&invitation.signature)))
    }
}
