//! The jobs that send notes to single members of a group: receipts, key requests and keys.

use futures_util::{FutureExt, StreamExt, stream};
use restante_engine::{
    groups::{self, ReceiptNote},
    history,
    jobs::Setback,
};
use restante_protocol::{Address, Code, ConversationUri, Domain, api::conversation::PostNote};

use crate::{Result, client::Core, jobs::JobResult};

const REQUESTS_AT_ONCE: usize = 8;

impl Core {
    pub(crate) async fn acknowledge_in_group(
        &self,
        uri: &ConversationUri,
        author: &Address,
    ) -> JobResult {
        let notes = self.store.read(|tx| groups::receipt_notes(tx, uri, author))?;
        // Tick 2 says that the message would outlast a power cut.
        self.store.fsync()?;
        for ReceiptNote { note, settles } in notes {
            if !self.post_note(uri, note.as_ref(), &author.domain()).await? {
                return Ok(Some(Setback::Refused));
            }
            self.store.write_unsynced(|tx| history::settle_receipts(tx, &settles))?;
        }
        Ok(None)
    }

    pub(crate) async fn request_keys(&self, uri: &ConversationUri) -> Result<()> {
        self.announce_for_answer(uri).await?;
        let requests = self.store.read(|tx| groups::key_requests(tx, uri))?;
        self.post_round(uri, &requests.notes).await?;
        self.store.write_unsynced(|tx| groups::note_keys_requested(tx, &requests))
    }

    /// An answer is sealed to the keys that the authority has.
    pub(super) async fn announce_for_answer(&self, uri: &ConversationUri) -> Result<()> {
        if self.store.read(|tx| groups::must_announce(tx, &groups::load_group(tx, uri)?))? {
            self.announce_keys(uri).await?;
        }
        Ok(())
    }

    /// It fails only if the authority has taken none of it, so no member's relay holds up the next round.
    /// Returns whether each note was stored.
    pub(super) async fn post_round(
        &self,
        uri: &ConversationUri,
        notes: &[(Address, PostNote)],
    ) -> Result<Vec<bool>> {
        let posts: Vec<_> = notes
            .iter()
            .map(|(to, note)| {
                async move { self.post_note(uri, Some(note), &to.domain()).await }.boxed()
            })
            .collect();
        let outcomes: Vec<_> = stream::iter(posts).buffered(REQUESTS_AT_ONCE).collect().await;
        let stored = outcomes.iter().map(|outcome| matches!(outcome, Ok(true))).collect();
        let is_local = |(to, _): &(Address, PostNote)| to.domain() == uri.authority;
        if !outcomes.iter().any(Result::is_ok) && notes.iter().any(is_local) {
            outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?;
        }
        Ok(stored)
    }

    /// Brings the members and their devices up to date, before anything is sealed to one.
    pub(super) async fn learn_readers(&self, uri: &ConversationUri) -> Result<()> {
        self.confirm_members(uri).await?;
        let group = self.sync_group(uri).await?;
        if group.check_member().is_ok() {
            self.refresh_pages(&group).await?;
        }
        Ok(())
    }

    pub(crate) async fn transfer_keys(&self, uri: &ConversationUri, relay: &Domain) -> JobResult {
        let transfers = self.store.read(|tx| groups::key_transfers(tx, uri, relay))?;
        self.learn_readers(uri).await?;
        let mut setback = None;
        for transfer in &transfers {
            let note = self.store.read(|tx| groups::transfer_note(tx, transfer))?;
            if self.post_note(uri, note.as_ref(), relay).await? {
                self.store.write_unsynced(|tx| groups::finish_transfer(tx, transfer))?;
            } else {
                setback = Some(Setback::Refused);
            }
        }
        Ok(setback)
    }

    /// Returns false if its recipient, who is on `relay`, has no room for it. A note that the authority
    /// will never take is done with.
    pub(super) async fn post_note(
        &self,
        uri: &ConversationUri,
        note: Option<&PostNote>,
        relay: &Domain,
    ) -> Result<bool> {
        let Some(note) = note else { return Ok(true) };
        let authority = self.authority(uri, None).await?;
        // The authority has already waited for a third relay that is down.
        let posted = if *relay == uri.authority {
            authority.call(note).await
        } else {
            authority.call_once(note).await
        };
        match posted {
            Err(error) if error.is(Code::QueueFull) => Ok(false),
            Err(error) if !error.is_final() => Err(error),
            _ => Ok(true),
        }
    }
}
