//! The jobs that ask for a group's earlier messages, and give them.

use restante_engine::{
    groups::{self, OwedHistory},
    jobs::Setback,
};
use restante_protocol::ConversationUri;

use crate::{Result, client::Core, jobs::JobResult};

impl Core {
    pub(crate) async fn request_history(&self, uri: &ConversationUri) -> Result<()> {
        self.announce_for_answer(uri).await?;
        let requests = self.store.read(|tx| groups::history_requests(tx, uri))?;
        let stored = self.post_round(uri, &requests).await?;
        let requests =
            requests.into_iter().zip(stored).filter_map(|(it, stored)| stored.then_some(it));
        let requests = Vec::from_iter(requests);
        self.store.write_unsynced(|tx| groups::note_history_requested(tx, uri, &requests))
    }

    /// One member's trouble holds up no other.
    pub(crate) async fn share_history(&self, uri: &ConversationUri) -> JobResult {
        let owed = self.store.read(|tx| groups::owed_histories(tx, uri))?;
        self.learn_readers(uri).await?;
        let mut outcome = Ok(None);
        for owed in &owed {
            match self.share_with(uri, owed).await {
                Ok(None) => {}
                trouble => outcome = trouble,
            }
        }
        outcome
    }

    async fn share_with(&self, uri: &ConversationUri, owed: &OwedHistory) -> JobResult {
        while let Some(mut part) =
            self.store.write_unsynced(|tx| groups::next_shared_part(tx, owed))?
        {
            let media = self.upload_bytes(std::mem::take(&mut part.plaintext)).await?;
            let note = self.store.read(|tx| groups::shared_part_note(tx, &part, media.clone()))?;
            if !self.post_note(uri, Some(&note), &owed.to.domain()).await? {
                return Ok(Some(Setback::Refused));
            }
            self.store.write_unsynced(|tx| groups::note_part_shared(tx, part))?;
        }
        Ok(None)
    }
}
