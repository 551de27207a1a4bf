//! What has been said: storing, showing, searching and forgetting it.

mod archive;
mod cache;
mod chats;
mod deleted;
mod eras;
mod erased;
mod fold;
mod gaps;
mod messages;
mod query;
mod receipts;
mod restore;
mod search;
mod segments;
mod stored;
mod ticks;
mod tombstones;
mod unseen;
mod uploads;

use gaps::fill_gap;
use messages::unread_messages;
use restante_protocol::{Address, MessageId, ack::AckState, api::account::ReportAbuse, limits};

use crate::{
    account::may_be_read_elsewhere,
    deferred::{Wait, wake},
    error::{Error, ErrorCode, Result},
    events::{emit_message, emit_unreadable, journal_tick},
    identity::is_request,
    jobs::Job,
    link::{compare_with_own_devices, tell_own_devices},
    model::{Chat, FileInfo, Message, MessageRef, Query, ReadReceiptPolicy, Route, State},
    tx::Tx,
    wire::{Body, Content, IDS_PER_RECEIPT, Letter, OwnNote},
};

pub use archive::{ArchiveSave, MANIFEST, Manifest, OBJECT_BYTES, Segment, segment_name};
pub(crate) use archive::{key_of_object, open_object, seal_object};
pub(crate) use cache::{CachedFile, cache_copy};
pub use cache::{FileSource, cached_copy, file_of, open_cached_file};
pub use chats::{ChatSummary, timer_of};
pub(crate) use chats::{
    adopt_timer, has_chat, load_chat, merge_chat, next_in_chat, observe_in_chat, reach_position,
    skip_ahead, summarize_chats,
};
pub(crate) use eras::{align_era, begin_era, is_other_key, key_of_message, renumber_era};
pub(crate) use erased::{MessageTrace, erased_in};
pub(crate) use gaps::{GapPlace, Gaps, add_gap, add_gap_for, missing_in, rule_out};
pub(crate) use messages::{
    all_unread, awaiting_ticks, delete_message, expired_messages, find_message, has_queued,
    incomplete_messages, load_message, messages_to_redate, messages_with_id, newest_of_chat,
    picked_message, queued_count, queued_messages, queued_rows, rows_stored_before, save_message,
    sequenced_before, sequenced_within, tags_since,
};
pub(crate) use query::query_messages;
pub use receipts::{OwedReceipt, settle_receipts};
pub(crate) use receipts::{owe_receipt, owes_receipts, receipts_owed};
pub(crate) use restore::{Restored, Restorer, for_export};
pub(crate) use search::index_message;
pub(crate) use segments::{SegmentWriter, read_segment};
pub(crate) use stored::{InGroup, NOBODY, StoredMessage, Ticks, identity_of};
pub(crate) use ticks::{
    abandon_outbox, advance_ticks, attest, confirm_stored, fail_message, note_arrived, note_route,
    sent_message,
};
pub use ticks::{awaits_tick, cancel_message, fail_row, list_statuses, status_of};
pub use unseen::{announce_events, delete_event, next_event};
pub(crate) use uploads::{
    FileCopy, Uploads, copy_due, discard_copy, end_uploads, load_uploads, save_uploads,
};
pub use uploads::{Source, Upload, begin_copy, forget_copy, unwanted_copies};

/// The messages that match, oldest first.
pub fn list_messages(tx: &Tx<'_>, query: &Query) -> Result<Vec<Message>> {
    query_messages(tx, query, false)?.into_iter().map(|message| show_message(tx, message)).collect()
}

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

pub(crate) fn show_message(tx: &Tx<'_>, message: StoredMessage) -> Result<Message> {
    let request = match &message.chat {
        Chat::Direct(address) => message.ticks.is_none() && is_request(tx, address)?,
        Chat::Group(_) => false,
    };
    let (state, sequence) = (message.state(), message.sequence());
    let StoredMessage { id, from, chat, sent_at, content, unread, unverified, missing, .. } =
        message;
    Ok(Message {
        id,
        from,
        chat,
        sent_at,
        text: content.text,
        file: content.file.map(|file| FileInfo { name: file.name, size: file.media.size }),
        sequence,
        content_type: content.content_type,
        data: content.data.and_then(|data| serde_json::from_str(&data).ok()),
        refers_to: content.refers_to,
        state,
        request,
        unverified,
        passed_on: message.passed_on,
        unread,
        missing,
    })
}

pub(crate) fn mark_read(tx: &Tx<'_>, message: &mut StoredMessage) -> Result<()> {
    if !std::mem::take(&mut message.unread) {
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
    end_uploads(tx, message.row)?;
    delete_message(tx, &message)
}

/// Adds a message to the history, unless its author has sent one with the same id. Returns whether it is new.
pub(crate) fn store_message(tx: &Tx<'_>, mut message: StoredMessage) -> Result<bool> {
    if message.content.clean().is_err() {
        return emit_unreadable(tx, "unsupported", Some(&message.from)).map(|()| false);
    }
    let new = tx.first_sight("message", identity_of(&message.chat, &message.from, message.id))?;
    let known = find_message(tx, &message.chat, &message.from, message.id)?;
    if !new || known.is_some() {
        // Its sender would not repeat it if the tick had arrived.
        let acknowledged = message.ticks.is_none()
            && known.is_none_or(|known| {
                !known.incomplete && (message.incomplete || known.content == message.content)
            });
        if acknowledged {
            owe_receipt(tx, &message, AckState::DeliveredClient)?;
        }
        // Another device may have deleted it before it came.
        return fill_gap(tx, &message).map(|()| false);
    }
    if !message.unread {
        start_timer(tx, &mut message);
    }
    message.state().map_or(Ok(()), |state| journal_tick(tx, message.id, state))?;
    save_message(tx, &mut message)?;
    fill_gap(tx, &message)?;
    if !message.quiet {
        emit_message(tx, message.row)?;
    }
    wake(tx, &Wait::Message(&message.chat, message.id))?;
    if message.unread && may_be_read_elsewhere(tx, message.sent_at)? {
        compare_with_own_devices(tx)?;
    }
    if message.incomplete {
        tx.touch(Job::FetchText { message: message.row, from: message.from.clone() });
    }
    if message.ticks.is_none() && !message.incomplete {
        owe_receipt(tx, &message, AckState::DeliveredClient)?;
    }
    Ok(true)
}

/// Whether a message is in the history, or has been.
pub(crate) fn has_had(tx: &Tx<'_>, chat: &Chat, from: &Address, id: MessageId) -> Result<bool> {
    Ok(tx.has_seen("message", identity_of(chat, from, id))?
        || find_message(tx, chat, from, id)?.is_some())
}

impl StoredMessage {
    /// A message from the network. `own` marks a copy from another device of this account.
    pub(crate) fn arrived(
        tx: &Tx<'_>,
        chat: &Chat,
        from: &Address,
        letter: Letter,
        route: Route,
        own: bool,
    ) -> Self {
        let (content, overflow) = match letter.body {
            Body::Inline(content) => (content, None),
            Body::Stored(media) => (Content::default(), Some(media)),
        };
        Self {
            row: 0,
            id: letter.id,
            chat: chat.clone(),
            from: from.clone(),
            era: 0,
            key: None,
            counter: letter.counter,
            sent_at: letter.sent_at,
            stored_at: tx.now,
            content,
            incomplete: overflow.is_some(),
            overflow,
            route,
            ticks: own.then_some(Ticks {
                state: State::DeliveredRecipientRelay,
                reason: None,
                attempted: true,
                attested: None,
            }),
            unread: !own,
            unverified: false,
            passed_on: false,
            lifetime: letter.lifetime,
            expires: None,
            timer_uptime: None,
            group: None,
            quiet: false,
            missing: None,
        }
    }
}
