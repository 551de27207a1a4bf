//! Having a group's authority ask about members whose accounts may have changed.

use restante_engine::groups;
use restante_protocol::ConversationUri;

use crate::{Result, client::Core};

impl Core {
    /// Before anything is encrypted to a group's members.
    pub(super) async fn confirm_members(&self, uri: &ConversationUri) -> Result<()> {
        for domain in [&self.home.domain, &uri.authority] {
            self.net.retrying(|| self.follow_changes(domain)).await?;
        }
        self.check_members(uri, false).await
    }

    pub(crate) async fn check_members(
        &self,
        uri: &ConversationUri,
        with_retries: bool,
    ) -> Result<()> {
        while let Some(check) =
            self.store.read(|tx| groups::next_member_check(tx, uri, with_retries))?
        {
            let answer = match self.call_as_member(uri, &check.call).await {
                Err(error) if !error.is_final() => return Err(error),
                answer => answer.ok(),
            };
            self.store
                .write_unsynced(|tx| groups::note_members_checked(tx, uri, &check, answer))?;
        }
        Ok(())
    }
}
