//! Users' reports of abuse, and what the app's backend can do about an account.

use restante_protocol::{
    Code, Problem,
    api::{
        Done,
        account::{AccountAction, Deleted, ManageAccount, ReportAbuse},
    },
    limits,
};
use restante_runtime::http::Request;
use restante_store::budgets::Budget;

use crate::Directory;

const REPORTS: Budget<'static> =
    Budget { name: "reports", limit: limits::REPORTS_PER_DAY, period: limits::DAY };

impl Directory {
    pub(crate) async fn manage_account(
        &self,
        request: &Request,
        ManageAccount { address, action }: ManageAccount,
    ) -> Result<Deleted, Problem> {
        let (store, signer) = (&self.context.store, self.context.signer(request)?);
        if let Err(refusal) = self.managers.check(&signer) {
            let is_given_up = action == AccountAction::FreeName
                && store.give_up_name(&address, signer.key, self.context.now()).await?;
            return is_given_up.then_some(Deleted { finished: true }).ok_or(refusal);
        }
        self.context.check_hosted(&address)?;
        let unknown = || Problem::new(Code::NotFound, "no account has this address");
        match action {
            AccountAction::Suspend => {
                let connections = store.suspend_account(&address, self.context.now()).await?;
                for connection in connections.ok_or_else(unknown)? {
                    self.close(connection).await;
                }
            }
            AccountAction::Resume => {
                if !store.resume_account(&address, self.context.now()).await? {
                    return Err(unknown());
                }
            }
            // An account that is gone already is no error, since the last answer may have been lost.
            AccountAction::Delete => {
                if let Some(account) = store.impose_deletion(&address, self.context.now()).await? {
                    if !account.is_deleted() {
                        self.tell_authorities(&address).await;
                    }
                    return self.continue_deletion(&account).await;
                }
            }
            // Nor is a name that is free already.
            AccountAction::FreeName => {
                let account = store.account_in_any_state(&address).await?;
                if account.is_some_and(|account| !account.is_deleted()) {
                    return Err(Problem::new(
                        Code::Conflict,
                        "an account has this name; delete it first",
                    ));
                }
                store.free_name(&address, self.context.now()).await?;
            }
        }
        Ok(Deleted { finished: true })
    }

    pub(crate) async fn report(
        &self,
        request: &Request,
        call: ReportAbuse,
    ) -> Result<Done, Problem> {
        Problem::at_most("bytes of reported text", call.text.len(), limits::REPORT_TEXT_BYTES)?;
        Problem::at_most("bytes in a reason", call.reason.len(), limits::REPORT_REASON_BYTES)?;
        let caller = self.context.authenticate(request).await?;
        self.context.charge(caller.address(), REPORTS, 1).await?;
        self.context.store.put_report(caller.address(), call, self.context.now()).await?;
        tracing::info!("abuse reported");
        Ok(Done {})
    }
}
