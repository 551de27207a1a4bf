//! Turning a draft into a queued message.

use std::time::Duration;

use restante_db::Row;
use restante_protocol::{Code, MessageId, Problem, Transcript, cbor};

use crate::{
    account::{RecordState, load_keyring, load_me},
    contacts::set_standing,
    error::{Error, ErrorCode, Result},
    events::journal_tick,
    groups::{check_group_content, open_group},
    history::{
        Source, StoredMessage, Ticks, Upload, discard_copy, find_message, load_chat, load_uploads,
        next_in_chat, queued_count, save_message, save_uploads, start_timer,
    },
    identity::load_contact,
    jobs::Job,
    link::{Packet, add_packet, planned_route, tell_own_devices},
    model::{Chat, Draft, Route, Standing, State},
    tx::Tx,
    wire::{Attachment, Content, INLINE_BYTES, OwnNote, Payload, Timer, display_name},
};

const KEY_BYTES: usize = 256;

/// Messages that wait for tick 1. Past this the network has long been down, and the user must know.
const QUEUED_MESSAGES: u64 = 10_000;

/// A draft that is within every limit.
pub struct CheckedDraft {
    content: Content,
    key: Option<String>,
    /// Its key has been used, so nothing will be sent, and its file need not be there any more.
    pub is_repeat: bool,
}

/// A message in the outbox.
pub struct Queued {
    pub row: Row,
    pub id: MessageId,
    pub has_uploads: bool,
}

/// Checks everything but a draft's file.
pub fn check_draft(tx: &Tx<'_>, chat: &Chat, draft: &Draft) -> Result<CheckedDraft> {
    let Draft { text, content_type, refers_to, key, data, .. } = draft.clone();
    let data = data.map(|data| data.to_string());
    Problem::at_most("bytes in a key", key.as_ref().map_or(0, String::len), KEY_BYTES)?;
    if data.as_deref().is_some_and(|data| serde_json::from_str::<serde_json::Value>(data).is_err())
    {
        return Err(
            Problem::new(Code::TooLarge, "the data is nested more than 127 levels deep").into()
        );
    }
    let content = Content { text, content_type, data, refers_to, file: None };
    content.check()?;
    let first = key.as_deref().and_then(|key| {
        find_message(tx, chat, &load_me(tx).ok()?.address, keyed_id(tx, chat, key).ok()?).ok()?
    });
    Ok(CheckedDraft { content, key, is_repeat: first.is_some() })
}

/// Puts a message in the outbox. `file` is its file's name, with the upload of the client's copy.
pub fn queue_message(
    tx: &Tx<'_>,
    chat: &Chat,
    CheckedDraft { mut content, key, .. }: CheckedDraft,
    file: Option<(String, Upload)>,
) -> Result<Queued> {
    let me = load_me(tx)?.address;
    let id =
        key.map_or_else(|| Ok(MessageId::random(&mut tx.rng())), |key| keyed_id(tx, chat, &key))?;
    if let Some(first) = find_message(tx, chat, &me, id)? {
        if matches!(chat, Chat::Group(_)) && (Content { file: None, ..first.content }) != content {
            let message = "this key has been used in this group for other content";
            return Err(Error::refused(ErrorCode::Conflict, message));
        }
        if let Some((_, Upload { source: Source::Copy(name), .. })) = file {
            discard_copy(tx, name)?;
        }
        return Ok(Queued {
            row: first.row,
            id,
            has_uploads: load_uploads(tx, first.row)?.is_some(),
        });
    }
    Problem::at_most("messages in the outbox", queued_count(tx)? + 1, QUEUED_MESSAGES)?;
    let route = open_chat(tx, chat)?;
    check_group_content(tx, chat, &content)?;

    let mut uploads = Vec::new();
    if let Some((name, upload)) = file {
        content.file = Some(Attachment { name: display_name(&name), media: upload.media.clone() });
        content.check()?;
        uploads.push(upload);
    }
    let size = cbor::encode(&content).len();
    let overflow = (size > INLINE_BYTES).then(|| Upload::new(tx, Source::Content, size as u64));
    let (era, counter, lifetime) = next_in_chat(tx, chat)?;
    let mut message = StoredMessage {
        row: 0,
        id,
        chat: chat.clone(),
        from: me,
        era,
        key: None,
        counter,
        sent_at: tx.now,
        stored_at: tx.now,
        content,
        overflow: overflow.as_ref().map(|upload| upload.media.clone()),
        incomplete: false,
        route,
        // No attempt can be more private than the anonymous route, so its first changes nothing.
        ticks: Some(Ticks {
            state: State::Queued,
            reason: None,
            attempted: route == Route::Anonymous,
            attested: None,
        }),
        unread: false,
        unverified: false,
        passed_on: false,
        lifetime,
        expires: None,
        timer_uptime: None,
        group: None,
        quiet: false,
        missing: None,
    };
    uploads.extend(overflow);
    start_timer(tx, &mut message);
    save_message(tx, &mut message)?;
    journal_tick(tx, id, State::Queued)?;
    let has_uploads = !uploads.is_empty();
    if has_uploads {
        save_uploads(tx, message.row, uploads)
    } else {
        dispatch_message(tx, &message)
    }?;
    Ok(Queued { row: message.row, id, has_uploads })
}

/// Derived, so that the account's other devices, and a restored copy, find the same id.
fn keyed_id(tx: &Tx<'_>, chat: &Chat, key: &str) -> Result<MessageId> {
    let purpose = Transcript::new("message-id").field(chat.to_string()).field(key);
    Ok(load_keyring(tx)?.account_secret.derive(&purpose).expose().prefix().into())
}

/// Checks that the chat can be written to, and returns the route that mail will try.
fn open_chat(tx: &Tx<'_>, chat: &Chat) -> Result<Route> {
    let address = match chat {
        Chat::Direct(address) => address,
        Chat::Group(uri) => return open_group(tx, uri),
    };
    let mut contact = load_contact(tx, address)?;
    contact.check_not_blocked()?;
    if contact.changed.is_some() {
        return Err(Error::identity_changed(address));
    }
    if *address == load_me(tx)?.address && contact.other_devices(tx)?.is_empty() {
        return Err(Error::invalid(
            ErrorCode::OwnAddress,
            "a note to oneself needs a second device to go to",
        ));
    }
    if !contact.is_settled() {
        set_standing(tx, &mut contact, Standing::Accepted)?;
        contact.engage();
        contact.ensure_granted();
        tx.put(&contact)?;
    }
    planned_route(tx, &contact)
}

/// Hands a message whose uploads are done to its chat's job.
pub(crate) fn dispatch_message(tx: &Tx<'_>, message: &StoredMessage) -> Result<()> {
    // A group's drafts are found by their state.
    if let Chat::Direct(to) = &message.chat {
        add_packet(tx, to, &message.packet(tx))?;
    }
    tx.hurry(Job::for_chat(&message.chat))
}

/// In a direct chat it holds for both people; in a group, for this account's messages.
pub fn set_timer(tx: &Tx<'_>, chat: &Chat, after: Option<Duration>) -> Result<()> {
    let mut state = load_chat(tx, chat)?;
    let version = state.timer.version.saturating_add(1).max(tx.now.millis());
    state.timer = Timer { version, secs: after.map(|after| after.as_secs()) };
    tx.put(&state)?;
    if let Chat::Direct(address) = chat {
        open_chat(tx, chat)?;
        add_packet(tx, address, &Packet::new(tx, Payload::Timer(state.timer)))?;
        tx.update(|record: &mut RecordState| record.change_later(tx.now))?;
    } else {
        tx.update(RecordState::change_now)?;
    }
    tell_own_devices(tx, OwnNote::Chat(state), None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Fixture, address};

    #[test]
    fn the_outbox_holds_only_so_many_messages() {
        let (alice, bob) = (Fixture::new("alice"), Chat::Direct(address("bob")));
        alice.with(|tx| tx.fill_outbox(9_999));
        alice.queue(&bob, "last").unwrap();
        assert_eq!(alice.queue(&bob, "more").unwrap_err().error_code(), ErrorCode::TooLarge);
    }
}
