//! When each job is due, as the stored state has it.

use restante_protocol::Time;

use crate::{
    account::{
        Keyring, load_me, mailbox_tokens_due, prekeys_due, relay_has_login, tokens_due, wake_update,
    },
    backup::{BackupState, Handover, IncomingPart, backup_due, has_files_due, history_due},
    contacts::{DeadSeed, Mailbox, closing_due, link_update, mailbox_due, next_lookup},
    deferred::{WaitKind, next_deferred_due, wake_all},
    devices::{OldCopy, awaits_promotion, devices_to_revoke, is_old_copy, reading_due, record_due},
    error::Result,
    groups::{
        DoubtedMembers, Group, KeyTransfer, OwedHistory, WantedHistory, WantedKey, backlog_due,
        group_post_due, history_requests_due, key_requests_due, key_transfers, listing_due,
        member_check_due, note_backlog_failing,
    },
    history::{
        FileCopy, OwedReceipt, Uploads, copy_due, incomplete_messages, owes_receipts,
        queued_messages,
    },
    identity::{Contact, Peer, load_contact, peer_key},
    ingest::{Unreleased, missing_text},
    jobs::{Job, JobClass, Setback, back_off, reset_backoff, set_due},
    model::GroupStanding,
    outbox::{announcement_due, end_stall, note_stall, post_due, upload_job},
    tx::{Record, Tx},
    wire::{ChatEntry, ChatState},
};

/// The one answer to whether, and when, `job` has something to do.
fn next_due(tx: &Tx<'_>, job: &Job) -> Result<Option<Time>> {
    let now = |wanted: bool| wanted.then(Time::default);
    Ok(match job {
        Job::RenewOldCopy => now(is_old_copy(tx)?),
        Job::FetchPromotion => now(awaits_promotion(tx)?),
        Job::PublishTokens => Some(tokens_due(tx)?),
        Job::PrepareRoutes(address) => {
            let contact = load_contact(tx, address)?;
            now(link_update(tx, &contact)?.is_some()).or(mailbox_due(tx, &contact)?)
        }
        Job::Announce(chat) => announcement_due(tx, chat)?,
        Job::Post(address) => post_due(tx, address)?,
        Job::PostToGroup(uri) => group_post_due(tx, uri)?,
        Job::Upload { message, .. } => now(upload_job(tx, *message)?.as_ref() == Some(job)),
        Job::LookUp(address) => next_lookup(tx, address)?,
        Job::CheckMembers(uri) => member_check_due(tx, uri)?,
        Job::SyncGroup(uri) => {
            let group = tx.get::<Group>(uri.to_string())?;
            now(group.is_some_and(|group| group.stale && group.standing() != GroupStanding::Halted))
        }
        Job::FetchBacklog(uri) => backlog_due(tx, uri)?,
        Job::ListGroups => listing_due(tx)?,
        Job::RequestKeys(uri) => key_requests_due(tx, uri)?,
        Job::FetchText { message, .. } => now(missing_text(tx, *message)?.is_some()),
        Job::HandOver(device) => now(tx.get::<Handover>(device)?.is_some()),
        Job::FetchHistory(from) => history_due(tx, from)?,
        Job::RequestHistory(uri) => history_requests_due(tx, uri)?,
        Job::ShareHistory(uri) => now(tx.any_within::<OwedHistory>(uri.to_string())?),
        Job::RetryDeferred => next_deferred_due(tx)?,
        Job::Release => now(tx.count::<Unreleased>()? > 0),
        Job::Acknowledge(author) => now(owes_receipts(tx, &author.clone().into(), author)?),
        Job::AcknowledgeInGroup(uri, author) => {
            now(owes_receipts(tx, &uri.clone().into(), author)?)
        }
        Job::TransferKeys(uri, relay) => now(!key_transfers(tx, uri, relay)?.is_empty()),
        Job::CheckLink(address, device) => {
            tx.get::<Peer>(peer_key(address, *device))?.and_then(|peer| peer.check_at)
        }
        Job::CloseMailboxes => closing_due(tx)?,
        Job::CloseMailboxesOf(device) => now(tx.get::<DeadSeed>(device)?.is_some()),
        Job::PublishPrekeys => Some(prekeys_due(tx)?),
        Job::StockMailboxTokens => Some(mailbox_tokens_due(tx)?),
        Job::PublishWakeToken => {
            let update = wake_update(tx)?;
            now(update.inbox.is_some() || update.mailboxes.is_some())
        }
        Job::SaveRecoveryRecord => record_due(tx)?,
        Job::ReadRecoveryRecord => reading_due(tx)?,
        Job::RevokeLoggedOut => now(!devices_to_revoke(tx)?.is_empty()),
        Job::SaveBackup => {
            if is_old_copy(tx)? {
                None
            } else {
                backup_due(tx)?
            }
        }
        Job::SaveFiles => now(has_files_due(tx)? && !is_old_copy(tx)?),
        Job::AskAboutLogin => now(relay_has_login(tx)?.is_none()),
        Job::DiscardCopy(name) => copy_due(tx, *name)?,
    })
}

pub(crate) fn schedule_touched(tx: &Tx<'_>) -> Result<()> {
    for job in tx.touched.take() {
        if set_due(tx, &job, next_due(tx, &job)?)? {
            tx.note_scheduled();
        }
    }
    Ok(())
}

/// Derives every job, and every chat's place in the list, from the state afresh.
pub(crate) fn schedule_all(tx: &Tx<'_>) -> Result<()> {
    fn jobs_of<R: Record>(tx: &Tx<'_>) -> Result<()> {
        for record in tx.all::<R>()? {
            record.jobs().into_iter().for_each(|job| tx.touch(job));
            record.shown_in().iter().for_each(|chat| tx.touch_chat(chat));
        }
        Ok(())
    }
    let kinds = [
        jobs_of::<Keyring>,
        jobs_of::<Contact>,
        jobs_of::<Mailbox>,
        jobs_of::<DeadSeed>,
        jobs_of::<OldCopy>,
        jobs_of::<WantedKey>,
        jobs_of::<OwedReceipt>,
        jobs_of::<Uploads>,
        jobs_of::<FileCopy>,
        jobs_of::<Group>,
        jobs_of::<ChatEntry>,
        jobs_of::<DoubtedMembers>,
        jobs_of::<KeyTransfer>,
        jobs_of::<Handover>,
        jobs_of::<IncomingPart>,
        jobs_of::<WantedHistory>,
        jobs_of::<OwedHistory>,
    ];
    kinds.iter().try_for_each(|jobs| jobs(tx))?;
    tx.all::<ChatState>()?.iter().for_each(|state| tx.touch_chat(&state.chat));
    if tx.single::<BackupState>()?.restore_at.is_some() {
        tx.touch(Job::FetchHistory(load_me(tx)?.address));
    }
    [Job::RetryDeferred, Job::Release].into_iter().for_each(|job| tx.touch(job));
    for Peer { address, device, .. } in tx.all::<Peer>()? {
        tx.touch(Job::CheckLink(address, device));
    }
    for message in incomplete_messages(tx)? {
        tx.touch(Job::FetchText { message: message.row, from: message.uploader() });
    }
    for message in queued_messages(tx)? {
        tx.touch(Job::for_chat(&message.chat));
    }
    // Mail that waits for a lookup names its job again as it is deferred again.
    wake_all(tx, WaitKind::Lookup)
}

/// Records that `job` has done all it could. Returns false if it is due again already, and then
/// its failures are not forgotten, so that a job that gets nowhere backs off.
pub fn finish_job(tx: &Tx<'_>, job: &Job) -> Result<bool> {
    let due = next_due(tx, job)?;
    set_due(tx, job, due)?;
    let finished = due.is_none_or(|due| due > tx.now);
    if finished {
        end_stall(tx, job)?;
    }
    if due.is_some() && (finished || job.class() == JobClass::Receipts) {
        reset_backoff(tx, job)?;
    }
    Ok(finished)
}

/// Records that `job` has not. `drained` is when the last full drain began.
pub fn delay_job(tx: &Tx<'_>, job: &Job, setback: Setback, drained: Option<Time>) -> Result<()> {
    back_off(tx, job, setback, &load_me(tx)?.relay.domain)?;
    tx.touch(job.clone());
    if let Job::FetchBacklog(uri) = job {
        note_backlog_failing(tx, uri)?;
    }
    note_stall(tx, job, drained)
}
