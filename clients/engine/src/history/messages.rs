//! The table of messages. SQLite sees its shape (times, states, which rows share a chat) and none
//! of its words.

use std::ops::Range;

use restante_db::{
    Row, Table,
    rusqlite::{self, types::Value},
};
use restante_protocol::{Address, ConversationUri, MessageId, Time};

use super::{
    amendments::settle_departure,
    cache::uncache_files,
    erased::offer_in_place_of,
    search::{index_message, unindex_message},
    stored::{Kind, StoredMessage, identity_of},
    tombstones::add_tombstone,
};
use crate::{
    account::load_me,
    error::{Error, ErrorCode, Result},
    link::withdraw_packets,
    model::{Chat, MessageRef, State},
    tx::Tx,
    wire::{Target, Update, message_tag},
};

/// Adds a message, or saves the changes to one. Its text changes only by [`rewrite_message`].
pub(crate) fn save_message(tx: &Tx<'_>, message: &mut StoredMessage) -> Result<()> {
    let indexed = message.row != 0
        && tx.number("SELECT NOT incomplete FROM messages WHERE row = ?", [message.row])? == 1;
    write_message(tx, message, None)?;
    if indexed || message.incomplete { Ok(()) } else { index_message(tx, message) }
}

/// Saves a message whose content was that of `old`.
pub(super) fn rewrite_message(
    tx: &Tx<'_>,
    old: &StoredMessage,
    new: &mut StoredMessage,
) -> Result<()> {
    write_message(tx, new, None)?;
    if old.content == new.content {
        return Ok(());
    }
    unindex_message(tx, old)?;
    index_message(tx, new)
}

/// As [`save_message`], but the caller sees to the search index. A new one gets `new_row`, if that is given.
pub(super) fn write_message(
    tx: &Tx<'_>,
    message: &mut StoredMessage,
    new_row: Option<Row>,
) -> Result<()> {
    let key = tx.tag("message", identity_of(&message.chat, &message.from, message.id));
    let mentions = &message.content.mentions;
    let is_mention =
        message.unread && !mentions.is_empty() && mentions.contains(&load_me(tx)?.address);
    let changing = rusqlite::params![
        message.content.content_type.as_ref().map(|name| tx.tag("type", name)),
        message.position(),
        message.state().map(|state| state as u8),
        u8::from(message.unread) + u8::from(is_mention),
        message.incomplete,
        message.expires.map(Time::millis),
        tx.seal(&key, message),
        key,
        message.kind() as u8,
        target_column(tx, message),
    ];
    if message.row == 0 {
        let fixed = rusqlite::params![
            message.id.as_ref(),
            chat_tag(tx, &message.chat),
            tx.tag("author", &message.from),
            message.sent_at.millis(),
            message.stored_at.millis(),
            new_row,
        ];
        let sql = "INSERT INTO messages (type, position, state, unread, incomplete, expires, value, key, kind, target, \
                   id, chat, author, sent_at, stored_at, row) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        message.row = tx.insert(sql, &*[changing, fixed].concat())?;
        tx.touch_chat(&message.chat);
    } else {
        // Most changes are ticks, which then write no other index.
        let ticks_only = "UPDATE messages SET state = ?3, value = ?7 WHERE key = ?8 \
                          AND (type, position, unread, incomplete, expires, kind, target) IS (?1, ?2, ?4, ?5, ?6, ?9, ?10)";
        let whole = "UPDATE messages SET type = ?, position = ?, state = ?, unread = ?, incomplete = ?, expires = ?, \
                     value = ?, kind = ?9, target = ?10 WHERE key = ?8";
        if tx.execute(ticks_only, changing)? == 0 {
            tx.execute(whole, changing)?;
            tx.touch_chat(&message.chat);
        }
    }
    Ok(tx.log_change(message.row)?)
}

/// Deletes a message with its index entries and its copies in the outbox.
pub(crate) fn delete_message(tx: &Tx<'_>, message: &StoredMessage) -> Result<()> {
    add_tombstone(tx, message)?;
    // So that no copy from elsewhere brings it back.
    tx.first_sight("message", identity_of(&message.chat, &message.from, message.id))?;
    unindex_message(tx, message)?;
    offer_in_place_of(tx, message)?;
    withdraw_packets(tx, message.row)?;
    uncache_files(tx, message)?;
    tx.log_change(message.row)?;
    tx.execute("DELETE FROM messages WHERE row = ?", [message.row])?;
    if message.kind() > Kind::Notice {
        return Ok(());
    }
    tx.touch_chat(&message.chat);
    tx.log_view_change()?;
    settle_departure(tx, message)
}

fn target_column(tx: &Tx<'_>, message: &StoredMessage) -> Option<[u8; 16]> {
    match message.update.as_deref() {
        Some(Update::Details(details)) => {
            Some(details_tag(tx, &message.chat, Some(&message.from).filter(|_| !details.of_group)))
        }
        _ => message.target().map(|target| target_tag(tx, &message.chat, &target)),
    }
}

fn target_tag(tx: &Tx<'_>, chat: &Chat, target: &Target) -> [u8; 16] {
    tx.tag("message", identity_of(chat, &target.author, target.id))
}

fn details_tag(tx: &Tx<'_>, chat: &Chat, of: Option<&Address>) -> [u8; 16] {
    tx.tag("details", format!("{chat} {}", of.map_or("", Address::as_str)))
}

/// The rows of these `kinds` that update or quote `target`, oldest first: everyone's, or those of `author`.
pub(super) fn rows_about(
    tx: &Tx<'_>,
    chat: &Chat,
    target: &Target,
    kinds: std::ops::RangeInclusive<Kind>,
    author: Option<&Address>,
) -> Result<Vec<Row>> {
    let by = if author.is_some() { "author = ?2" } else { "?2 IS NULL" };
    let sql = format!(
        "SELECT row FROM messages INDEXED BY messages_target WHERE target = ?1 AND {by} AND kind BETWEEN ?3 AND ?4 ORDER BY row"
    );
    let (tag, author) = (target_tag(tx, chat, target), author.map(|it| tx.tag("author", it)));
    tx.rows(&sql, (tag, author, *kinds.start() as u8, *kinds.end() as u8), |row| Ok(row.get(0)?))
}

/// Of the updates, only a retraction does not expire.
pub(super) fn has_retraction(tx: &Tx<'_>, chat: &Chat, target: &Target) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM messages INDEXED BY messages_target \
               WHERE target = ? AND kind IN (3, 4) AND expires IS NULL AND state IS NOT ?)";
    Ok(tx.number(sql, (target_tag(tx, chat, target), State::Queued as u8))? > 0)
}

/// The rows of a chat that have the profile `of` someone, or the details of the group itself.
pub(crate) fn details_rows(
    tx: &Tx<'_>,
    chat: &Chat,
    of: Option<&Address>,
) -> Result<Vec<StoredMessage>> {
    let clause = "INDEXED BY messages_target WHERE target = ? ORDER BY row";
    select_messages(tx, clause, [details_tag(tx, chat, of)])
}

/// One author's updates that have no effect, but for the newest `kept`.
pub(super) fn surplus_updates(
    tx: &Tx<'_>,
    author: &Address,
    kept: usize,
) -> Result<Vec<StoredMessage>> {
    let rows = "SELECT row FROM messages INDEXED BY messages_idle WHERE author = ? AND kind IN (4, 5) \
                ORDER BY row DESC LIMIT -1 OFFSET ?";
    select_messages(tx, &format!("WHERE row IN ({rows})"), (tx.tag("author", author), kept))
}

pub(crate) fn load_message(tx: &Tx<'_>, row: Row) -> Result<Option<StoredMessage>> {
    Ok(select_messages(tx, "WHERE row = ?", [row])?.pop())
}

pub(crate) fn find_message(
    tx: &Tx<'_>,
    chat: &Chat,
    from: &Address,
    id: MessageId,
) -> Result<Option<StoredMessage>> {
    Ok(select_messages(tx, "WHERE key = ?", [tx.tag("message", identity_of(chat, from, id))])?
        .pop())
}

/// Oldest first, so that someone who reuses an id does not take its place.
pub(crate) fn messages_with_id(tx: &Tx<'_>, id: MessageId) -> Result<Vec<StoredMessage>> {
    select_messages(tx, "WHERE id = ? ORDER BY row", [id.as_ref()])
}

/// The oldest that fits. A guess between authors could erase or give away the wrong message.
pub(crate) fn picked_message(
    tx: &Tx<'_>,
    MessageRef { id, from }: &MessageRef,
) -> Result<Option<StoredMessage>> {
    let mut found = messages_with_id(tx, *id)?;
    found.retain(|message| {
        message.is_listed() && from.as_ref().is_none_or(|from| message.from == *from)
    });
    if found.iter().any(|message| message.from != found[0].from) {
        return Err(Error::invalid(
            ErrorCode::AmbiguousMessage,
            format!("several authors have used the id {id}; say whose message is meant"),
        ));
    }
    Ok(found.into_iter().next())
}

pub(crate) fn unread_messages(tx: &Tx<'_>, chat: &Chat) -> Result<Vec<StoredMessage>> {
    select_messages(
        tx,
        "INDEXED BY messages_unread WHERE chat = ? AND unread AND NOT incomplete ORDER BY position",
        [chat_tag(tx, chat)],
    )
}

/// Of every chat, each by chat, author and id.
pub(crate) fn all_unread(tx: &Tx<'_>) -> Result<Vec<(Chat, Address, MessageId)>> {
    let sql = "SELECT row, key, value FROM messages INDEXED BY messages_unread WHERE unread";
    tx.select(sql, [], usize::MAX, |row| {
        Ok(read_message(tx, row)?.map(|it| (it.chat, it.from, it.id)))
    })
}

/// Those that a timeline shows. An update may still be on its way, and a profile outlasts a chat's messages.
pub(crate) fn rows_stored_before(tx: &Tx<'_>, chat: &Chat, before: Time) -> Result<Vec<Row>> {
    let sql = "SELECT row FROM messages INDEXED BY messages_chat WHERE chat = ? AND stored_at < ? AND kind <= 2";
    tx.rows(sql, (chat_tag(tx, chat), time(before)), |row| Ok(row.get(0)?))
}

/// How many of a chat's messages are unread, and how many of those mention the account.
pub(crate) fn unread_counts(tx: &Tx<'_>, chat: &Chat) -> Result<(u64, u64)> {
    let sql = "SELECT count(*), count(*) FILTER (WHERE unread = 2) FROM messages INDEXED BY messages_unread \
               WHERE chat = ? AND unread AND NOT incomplete";
    let counts = tx.rows(sql, [chat_tag(tx, chat)], |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok(counts.first().copied().unwrap_or_default())
}

pub(crate) fn incomplete_messages(tx: &Tx<'_>) -> Result<Vec<StoredMessage>> {
    select_messages(tx, "INDEXED BY messages_incomplete WHERE incomplete", [])
}

pub(crate) fn queued_messages(tx: &Tx<'_>) -> Result<Vec<StoredMessage>> {
    select_messages(tx, "WHERE state = ? ORDER BY row", [State::Queued as u8])
}

/// One chat's sent messages that have tick 1, and not yet tick 3.
pub(crate) fn awaiting_ticks(tx: &Tx<'_>, chat: &Chat) -> Result<Vec<StoredMessage>> {
    let (first, second) = (State::DeliveredRecipientRelay as u8, State::DeliveredClient as u8);
    select_messages(tx, "WHERE chat = ? AND state IN (?, ?)", (chat_tag(tx, chat), first, second))
}

/// The row and tag of each message of a chat that was written after `since`, in the chat's order.
pub(crate) fn tags_since(
    tx: &Tx<'_>,
    chat: &Chat,
    first_era: u32,
    since: Time,
) -> Result<Vec<(Row, u64)>> {
    let sql = "SELECT row, id FROM messages INDEXED BY messages_chat \
               WHERE chat = ?1 AND sent_at > ?2 AND position >= ?3 AND kind != 2 \
               AND state IS NOT ?4 AND state IS NOT ?5 ORDER BY position";
    let (queued, failed) = (State::Queued as u8, State::Failed as u8);
    let values = (chat_tag(tx, chat), time(since), first_era.to_be_bytes(), queued, failed);
    tx.rows(sql, values, |row| Ok((row.get(0)?, message_tag(row.get::<_, Vec<u8>>(1)?))))
}

/// A group's messages with these sequences, in order.
pub(crate) fn sequenced_within(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    sequences: Range<u64>,
) -> Result<Vec<StoredMessage>> {
    let values =
        (chat_tag(tx, &uri.clone().into()), position(sequences.start), position(sequences.end));
    let found = select_messages(
        tx,
        "WHERE chat = ? AND position >= ? AND position < ? ORDER BY position",
        values,
    )?;
    Ok(found.into_iter().filter(|message| message.sequence().is_some()).collect())
}

/// The last `limit` rows of a group before sequence `end`, newest first.
pub(crate) fn sequenced_before(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    end: u64,
    limit: usize,
) -> Result<Vec<StoredMessage>> {
    let clause = "WHERE chat = ? AND position < ? AND kind != 2 ORDER BY position DESC LIMIT ?";
    select_messages(tx, clause, (chat_tag(tx, &uri.clone().into()), position(end), limit))
}

/// Where a group's messages with this sequence begin.
fn position(sequence: u64) -> Vec<u8> {
    [&0_u32.to_be_bytes()[..], &sequence.to_be_bytes()].concat()
}

pub(super) fn messages_of_chat(tx: &Tx<'_>, chat: &Chat) -> Result<Vec<StoredMessage>> {
    select_messages(tx, "WHERE chat = ?", (chat_tag(tx, chat),))
}

/// The row of a chat that sorts just before `position`.
pub(crate) fn message_before(
    tx: &Tx<'_>,
    chat: &Chat,
    position: &[u8],
) -> Result<Option<StoredMessage>> {
    let clause = "WHERE chat = ? AND position < ? ORDER BY position DESC LIMIT 1";
    Ok(select_messages(tx, clause, (chat_tag(tx, chat), position))?.pop())
}

pub(crate) fn newest_of_chat(tx: &Tx<'_>, chat: &Chat, limit: usize) -> Result<Vec<StoredMessage>> {
    select_messages(
        tx,
        "WHERE chat = ? AND kind <= 2 ORDER BY position DESC LIMIT ?",
        (chat_tag(tx, chat), limit),
    )
}

/// The rows of one chat's queued messages, oldest first.
pub(crate) fn queued_rows(tx: &Tx<'_>, chat: &Chat) -> Result<Vec<Row>> {
    let sql = "SELECT row FROM messages INDEXED BY messages_state WHERE state = ? AND chat = ? ORDER BY row";
    tx.rows(sql, (State::Queued as u8, chat_tag(tx, chat)), |row| Ok(row.get(0)?))
}

/// Profiles apart, which are sent again by themselves.
pub(crate) fn queued_count(tx: &Tx<'_>) -> Result<u64> {
    tx.number("SELECT count(*) FROM messages WHERE state = ? AND kind != 6", [State::Queued as u8])
}

/// A batch of the messages whose timer has run out, or that were stored before `oldest`.
pub(crate) fn expired_messages(tx: &Tx<'_>, oldest: Time) -> Result<Vec<StoredMessage>> {
    let rows = "SELECT row FROM messages WHERE expires <= ? UNION ALL \
                SELECT row FROM messages WHERE stored_at < ? AND state IS NOT 0 AND kind != 6 LIMIT 500";
    select_messages(tx, &format!("WHERE row IN ({rows})"), (tx.certain.millis(), oldest.millis()))
}

pub(crate) fn chat_tag(tx: &Tx<'_>, chat: &Chat) -> [u8; 16] {
    tx.tag("chat", chat.to_string())
}

/// The messages that a correction to `time` may concern: those dated after it, and those with a timer.
pub(crate) fn messages_to_redate(tx: &Tx<'_>, time: Time) -> Result<Vec<StoredMessage>> {
    let rows = "SELECT row FROM messages WHERE stored_at > ?1 UNION SELECT row FROM messages WHERE expires > 0";
    select_messages(tx, &format!("WHERE row IN ({rows})"), [time.millis()])
}

pub(crate) fn has_queued(tx: &Tx<'_>, chat: &Chat) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM messages INDEXED BY messages_state WHERE state = ? AND chat = ?)";
    Ok(tx.number(sql, (State::Queued as u8, chat_tag(tx, chat)))? > 0)
}

pub(super) fn select_messages(
    tx: &Tx<'_>,
    clause: &str,
    parameters: impl rusqlite::Params,
) -> Result<Vec<StoredMessage>> {
    let sql = format!("SELECT row, key, value FROM messages {clause}");
    tx.select(&sql, parameters, usize::MAX, |row| read_message(tx, row))
}

/// Reads the columns `row, key, value`.
pub(crate) fn read_message(
    tx: &Tx<'_>,
    found: &rusqlite::Row<'_>,
) -> Result<Option<StoredMessage>> {
    let row = found.get(0)?;
    Ok(tx.open_row(Table::Messages, found)?.map(|message| StoredMessage { row, ..message }))
}

pub(super) fn time(time: Time) -> Value {
    Value::Integer(time.millis().cast_signed())
}
