//! What has been said: storing, showing, searching and forgetting it.

mod amendments;
mod archive;
mod cache;
mod chats;
mod deleted;
mod details;
mod eras;
mod erased;
mod fold;
mod gaps;
mod messages;
mod notices;
mod query;
mod receipts;
mod restore;
mod search;
mod segments;
mod showing;
mod stored;
mod ticks;
mod tombstones;
mod unseen;
mod uploads;

use std::mem::take;

use gaps::fill_gap;
use messages::unread_messages;
use restante_protocol::{
    Address, MessageId, Problem, ack::AckState, api::account::ReportAbuse, limits,
};
use stored::UPDATE_LIFE;

use crate::{
    account::may_be_read_elsewhere,
    deferred::{Wait, wake},
    error::{Error, ErrorCode, Result},
    events::{emit_message, emit_unreadable, journal_tick},
    jobs::Job,
    link::{compare_with_own_devices, tell_own_devices},
    model::{Chat, Message, MessageRef, ReadReceiptPolicy, State},
    tx::Tx,
    wire::{Content, IDS_PER_RECEIPT, OwnNote, Update},
};

pub(crate) use amendments::{cancel_updates, refresh_echo, settle, with_echo};
pub use archive::{ArchiveSave, MANIFEST, Manifest, OBJECT_BYTES, Segment, segment_name};
pub(crate) use archive::{key_of_object, open_object, seal_object};
pub(crate) use cache::{CachedFile, cache_copy};
pub use cache::{FileId, FileSource, cached_copy, file_of, open_cached_file};
pub use chats::timer_of;
pub(crate) use chats::{
    adopt_timer, has_chat, load_chat, merge_chat, next_in_chat, observe_in_chat, reach_position,
    skip_ahead,
};
pub(crate) use details::{Avatar, KnownDetails, adopt_details, known_details};
pub use details::{avatar_of, profile_of};
pub(crate) use eras::{align_era, begin_era, is_other_key, key_of_message, renumber_era};
pub(crate) use erased::{MessageTrace, erased_in, note_erased};
pub(crate) use gaps::{GapPlace, Gaps, add_gap, add_gap_for, missing_in, rule_out};
pub(crate) use messages::{
    all_unread, awaiting_ticks, chat_tag, delete_message, details_rows, expired_messages,
    find_message, has_queued, incomplete_messages, load_message, messages_to_redate,
    messages_with_id, newest_of_chat, picked_message, queued_count, queued_messages, queued_rows,
    rows_stored_before, save_message, sequenced_before, sequenced_within, tags_since,
    unread_counts,
};
pub(crate) use notices::{Happening, Notice, add_notice, note_new_keys};
pub(crate) use query::query_messages;
pub use receipts::{OwedReceipt, settle_receipts};
pub(crate) use receipts::{owe_receipt, owes_receipts, receipts_owed};
pub(crate) use restore::{Regained, Restored, Restorer, for_export};
pub(crate) use search::{index_message, terms_of};
pub(crate) use segments::{SegmentWriter, read_segment};
pub(crate) use showing::{is_shown, known_message, show_message};
pub use showing::{list_messages, one_message};
pub(crate) use stored::{InGroup, Kind, NOBODY, StoredMessage, Ticks, identity_of};
pub(crate) use ticks::{
    CANCELLED, abandon_outbox, advance_ticks, attest, confirm_stored, fail_message, note_arrived,
    note_route, sent_message,
};
pub use ticks::{awaits_tick, cancel_message, fail_row, list_statuses, status_of};
pub use unseen::{announce_events, delete_event, next_event};
pub(crate) use uploads::{
    FileCopy, Uploads, copy_due, discard_copy, end_uploads, load_uploads, save_uploads,
    take_held_uploads,
};
pub use uploads::{Source, Upload, begin_copy, forget_copy, unwanted_copies};

/// Marks a chat's unread messages as read, and returns them.
pub(crate) fn mark_chat_read(
    tx: &Tx<'_>,
    chat: &Chat,
    policy: &ReadReceiptPolicy,
) -> Result<Vec<Message>> {
    let mut unread = unread_messages(tx, chat)?;
    for message in &mut unread {
        mark_read(tx, message)?;
        if policy.allows(&message.from) {
            owe_receipt(tx, message, AckState::Read)?;
        }
    }
    for batch in unread.chunks(IDS_PER_RECEIPT) {
        let messages = batch.iter().map(|message| message.id).collect();
        tell_own_devices(tx, OwnNote::Read { chat: chat.clone(), messages }, None)?;
    }
    unread.into_iter().map(|message| show_message(tx, message)).collect()
}

/// A received message's author and text, for the relay's operator.
pub fn abuse_report(tx: &Tx<'_>, picked: &MessageRef, reason: &str) -> Result<ReportAbuse> {
    let received = picked_message(tx, picked)?.filter(|message| message.ticks.is_none());
    let StoredMessage { from, content: Content { mut text, .. }, .. } =
        received.ok_or_else(|| {
            let message = format!("this device has received no message {}", picked.id);
            Error::invalid(ErrorCode::UnknownMessage, message)
        })?;
    text.truncate(text.floor_char_boundary(limits::REPORT_TEXT_BYTES));
    Ok(ReportAbuse { author: from, text, reason: reason.to_owned() })
}

pub(crate) fn mark_read(tx: &Tx<'_>, message: &mut StoredMessage) -> Result<()> {
    if !take(&mut message.unread) {
        return Ok(());
    }
    start_timer(tx, message);
    save_message(tx, message)
}

/// Starts a disappearing message's time, or starts it again.
///
/// A received message starts when it is read. One's own starts when it is written, so that it
/// goes even if it is never sent, and again at each chunk of its upload and at tick 1.
pub(crate) fn start_timer(tx: &Tx<'_>, message: &mut StoredMessage) {
    message.expires = message.lifetime.map(|secs| tx.now + std::time::Duration::from_secs(secs));
    message.timer_uptime = message.expires.and(tx.uptime()).filter(|_| tx.may_be_behind());
}

/// One that is still queued first fails with `reason`, so that the app hears of it.
pub(crate) fn erase_message(tx: &Tx<'_>, mut message: StoredMessage, reason: &str) -> Result<()> {
    fail_message(tx, &mut message, reason)?;
    // An edit would carry words that were never sent, or that are to disappear.
    if message.has_echo && (message.state() == Some(State::Failed) || message.lifetime.is_some()) {
        cancel_updates(tx, &message)?;
    }
    end_uploads(tx, message.row)?;
    delete_message(tx, &message)
}

impl StoredMessage {
    /// Makes what a sender has chosen safe to keep. A group has checked what only its admins may send.
    pub(crate) fn clean(&mut self) -> std::result::Result<(), Problem> {
        if let Some(update) = &mut self.update {
            update.clean(&self.from, matches!(self.chat, Chat::Group(_)));
        }
        let Content { text, avatar, .. } = &mut self.content;
        match self.update.as_deref() {
            None => *avatar = None,
            Some(Update::Edit { .. }) => {
                self.content = Content { text: take(text), ..Content::default() }
            }
            Some(Update::Details(_)) => {
                self.content = Content { avatar: take(avatar), ..Content::default() }
            }
            Some(other) => {
                (self.content, self.overflow, self.incomplete) = (Content::default(), None, false);
                self.lifetime =
                    self.lifetime.or(Some(UPDATE_LIFE).filter(|_| *other == Update::Spent));
            }
        }
        self.unread &= self.update.is_none() && !self.silent && self.content.retracted.is_none();
        self.content.clean()
    }

    /// Whether `other` may be this message, as it was sent or at another time.
    fn is_version_of(&self, other: &Self) -> bool {
        let has_changed = |it: &Self| it.content.edited.is_some() || it.kind() != Kind::Message;
        other.incomplete || self.content == other.content || has_changed(self) || has_changed(other)
    }
}

/// Adds a message to the history, unless its author has sent one with the same id. Returns whether it is new.
pub(crate) fn store_message(tx: &Tx<'_>, mut message: StoredMessage) -> Result<bool> {
    if message.clean().is_err() {
        return emit_unreadable(tx, "unsupported", Some(&message.from)).map(|()| false);
    }
    let new = tx.first_sight("message", identity_of(&message.chat, &message.from, message.id))?;
    let known = find_message(tx, &message.chat, &message.from, message.id)?;
    if !new || known.is_some() {
        // Its sender would not repeat it if the tick had arrived.
        let acknowledged = message.ticks.is_none()
            && known.is_none_or(|known| !known.incomplete && known.is_version_of(&message));
        if acknowledged {
            owe_receipt(tx, &message, AckState::DeliveredClient)?;
        }
        // Another device may have deleted it before it came.
        return fill_gap(tx, &message).map(|()| false);
    }
    if !message.unread {
        start_timer(tx, &mut message);
    }
    let state = message.state().filter(|_| message.is_listed());
    state.map_or(Ok(()), |state| journal_tick(tx, message.id, state))?;
    save_message(tx, &mut message)?;
    fill_gap(tx, &message)?;
    if !message.quiet && message.is_listed() {
        emit_message(tx, message.row)?;
    }
    settle(tx, &mut message, true)?;
    wake(tx, &Wait::Message(&message.chat, message.id))?;
    if message.unread && may_be_read_elsewhere(tx, message.sent_at)? {
        compare_with_own_devices(tx)?;
    }
    if message.incomplete {
        tx.touch(Job::FetchText { message: message.row, from: message.uploader() });
    }
    if message.ticks.is_none() && !message.incomplete {
        owe_receipt(tx, &message, AckState::DeliveredClient)?;
    }
    Ok(true)
}

/// Puts an update in the row that it had before it failed.
pub(crate) fn revive_update(tx: &Tx<'_>, mut update: StoredMessage) -> Result<()> {
    update.clean()?;
    start_timer(tx, &mut update);
    save_message(tx, &mut update)?;
    if update.incomplete {
        tx.touch(Job::FetchText { message: update.row, from: update.uploader() });
    }
    settle(tx, &mut update, true)
}

/// Whether a message is in the history, or has been.
pub(crate) fn has_had(tx: &Tx<'_>, chat: &Chat, from: &Address, id: MessageId) -> Result<bool> {
    Ok(tx.has_seen("message", identity_of(chat, from, id))?
        || find_message(tx, chat, from, id)?.is_some())
}
