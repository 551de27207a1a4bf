//! The list of chats. A table keeps it in order, so that a page of it costs the same however long it is.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use restante_db::{Row, Table};
use restante_protocol::Address;
use serde::Serialize;

use super::{Mark, Person, heading, person, rows::preview, timeline::END};
use crate::{
    account::load_me,
    error::Result,
    groups::Group,
    history::{
        StoredMessage, chat_tag, load_message, query_messages, show_message, timer_of,
        unread_counts,
    },
    identity::{is_request, load_contact},
    model::{
        Chat, ChatPreferences, GroupPreferences, GroupStanding, Message, Query, Standing, State,
    },
    replica::chat_preferences,
    tx::Tx,
};

/// A chat that has a message.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChatSummary {
    /// The chat.
    pub chat: Chat,
    /// The group's title, or the person's name, or their address. One line, without control characters.
    pub title: String,
    /// How many of its messages are unread.
    pub unread: u64,
    /// How many of those mention this account.
    #[serde(skip_serializing_if = "is_zero")]
    pub mentions: u64,
    /// Its newest message.
    pub last: Message,
    /// How long its new messages last, once read.
    #[serde(rename = "disappear_after_secs", serialize_with = "as_secs")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disappear_after: Option<Duration>,
    /// How the user keeps it.
    #[serde(flatten)]
    pub preferences: ChatPreferences,
}

/// A line of the chat list.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ChatRow {
    /// It is also the row's key.
    pub chat: Chat,
    /// The group's title, or the person's name, or their address. One line, without control characters.
    pub title: String,
    /// Set once `Client::avatar` has a picture. It is another for each picture, so it can key a cache.
    pub avatar: Option<String>,
    /// Its newest message.
    pub last: Option<Message>,
    /// That message's author.
    pub sender: Option<Person>,
    /// That message's start on one line, without markup.
    pub preview: String,
    /// How many of its messages are unread.
    pub unread: u64,
    /// How many of those mention this account.
    pub mentions: u64,
    /// It is muted now, for a time or for good.
    pub is_muted: bool,
    /// It is from a stranger who has not been accepted.
    pub is_request: bool,
    /// Its pin, draft and other choices.
    pub preferences: ChatPreferences,
    /// Who is typing there.
    pub typing: Vec<Person>,
}

/// The first chats of the list, or of the archived ones: the pinned, then the most recently active.
#[derive(Clone, Debug, Default)]
pub struct ListWindow {
    pub is_archive: bool,
    pub limit: usize,
    pub rows: Vec<Arc<ChatRow>>,
    pub has_more: bool,
    pub mark: Mark,
    /// The column `key` of each of `rows`.
    keys: Vec<[u8; 16]>,
}

impl ListWindow {
    pub fn new(is_archive: bool) -> Self {
        Self { is_archive, ..Self::default() }
    }

    /// With `more` rows than it had room for.
    pub fn read(&self, tx: &Tx<'_>, more: usize) -> Result<Self> {
        let mut next =
            Self { limit: self.limit + more, mark: Mark::now(tx)?, ..Self::new(self.is_archive) };
        let mut kept = HashMap::new();
        if next.mark.rest == self.mark.rest {
            let sql = "SELECT chat FROM changes INDEXED BY changes_revision CROSS JOIN messages ON row = message WHERE revision > ?";
            let changed: HashSet<[u8; 16]> =
                HashSet::from_iter(tx.rows(sql, [self.mark.revision], |row| Ok(row.get(0)?))?);
            kept.extend(
                self.keys.iter().zip(&self.rows).filter(|(key, _)| !changed.contains(*key)),
            );
        }
        let sql = "SELECT row, key, value FROM chats INDEXED BY chats_order WHERE archived = ? \
                   ORDER BY pinned DESC, active DESC, last DESC";
        let found = tx.select(sql, [self.is_archive], next.limit + 1, |found| {
            let key: [u8; 16] = found.get(1)?;
            let row = match kept.get(&key) {
                Some(row) => Some(Arc::clone(row)),
                None => tx
                    .open_row(Table::Chats, found)?
                    .map(|chat| chat_row(tx, chat))
                    .transpose()?
                    .map(Arc::new),
            };
            Result::Ok(row.map(|row| (key, row)))
        })?;
        next.has_more = found.len() > next.limit;
        (next.keys, next.rows) = found.into_iter().take(next.limit).unzip();
        Ok(next)
    }
}

/// Every chat that has a message, the most recently active first.
pub fn list_chats(tx: &Tx<'_>) -> Result<Vec<ChatSummary>> {
    let sql = "SELECT row, key, value FROM chats ORDER BY active DESC, last DESC";
    tx.select(sql, [], usize::MAX, |found| {
        let Some(chat) = tx.open_row(Table::Chats, found)? else { return Ok(None) };
        let Some(last) = last_message(tx, &chat)? else { return Ok(None) };
        let ((title, _), (unread, mentions)) = (heading(tx, &chat)?, unread_counts(tx, &chat)?);
        let (disappear_after, preferences) = (timer_of(tx, &chat)?, chat_preferences(tx, &chat)?);
        Ok(Some(ChatSummary { chat, title, unread, mentions, last, disappear_after, preferences }))
    })
}

/// Whether something new in a chat is to be shown in a notification.
pub fn may_notify(tx: &Tx<'_>, chat: &Chat, mentions: &[Address]) -> Result<bool> {
    let (preferences, group) = (chat_preferences(tx, chat)?, group_preferences(tx, chat)?);
    let is_blocked = match chat {
        Chat::Direct(address) => load_contact(tx, address)?.standing == Standing::Blocked,
        Chat::Group(_) => group.blocked || group.quarantined,
    };
    let gets_through = group.mentions_through_mute && mentions.contains(&load_me(tx)?.address);
    Ok(!is_blocked && (gets_through || !is_muted(tx, &preferences, &group)))
}

/// Brings the table up to date for the chats that this transaction has touched.
pub(crate) fn place_chats(tx: &Tx<'_>) -> Result<()> {
    tx.moved.take().iter().try_for_each(|chat| place_chat(tx, chat))
}

fn place_chat(tx: &Tx<'_>, chat: &Chat) -> Result<()> {
    let (key, ChatPreferences { pinned, archived, draft, .. }) =
        (chat_tag(tx, chat), chat_preferences(tx, chat)?);
    let newest = newest_row(tx, chat)?;
    if newest.is_none() && !pinned && draft.is_empty() && !is_member(tx, chat)? {
        return tx.execute("DELETE FROM chats WHERE key = ?", [key]).map(drop);
    }
    // One without a message stays where it is.
    let sql = "INSERT INTO chats VALUES (NULL, ?1, ?2, ?3, coalesce(?4, ?5), ?6, ?7) ON CONFLICT (key) \
               DO UPDATE SET archived = ?2, pinned = ?3, active = coalesce(?4, active), last = ?6 \
               WHERE (archived, pinned, active, last) IS NOT (?2, ?3, coalesce(?4, active), ?6)";
    let (active, last) = newest.unzip();
    let values =
        (key, archived, pinned, active, tx.now.millis(), last.unwrap_or(0), tx.seal(&key, chat));
    tx.execute(sql, values).map(drop)
}

/// When a chat's last message was stored, and its row. In a group, one that has failed sorts after all that
/// have been sent, so it counts only while it is the latest.
fn newest_row(tx: &Tx<'_>, chat: &Chat) -> Result<Option<(u64, Row)>> {
    let sql = "SELECT stored_at, row, state IS ? FROM messages INDEXED BY messages_chat \
               WHERE chat = ? AND position < ? AND kind <= 1 AND NOT incomplete ORDER BY position DESC LIMIT 1";
    let last_before = |end: &[u8]| {
        let values = (State::Failed as u8, chat_tag(tx, chat), end);
        Result::Ok(tx.rows(sql, values, |row| Ok(((row.get(0)?, row.get(1)?), row.get(2)?)))?.pop())
    };
    match (last_before(&END)?, chat) {
        (Some((failed, true)), Chat::Group(_)) => {
            let drafts = [&[0; 4][..], &StoredMessage::UNSEQUENCED.to_be_bytes()].concat();
            Ok(last_before(&drafts)?.map(|(sent, _)| sent).max(Some(failed)))
        }
        (last, _) => Ok(last.map(|(last, _)| last)),
    }
}

fn chat_row(tx: &Tx<'_>, chat: Chat) -> Result<ChatRow> {
    let ((title, avatar), (unread, mentions)) = (heading(tx, &chat)?, unread_counts(tx, &chat)?);
    let (last, preferences) = (last_message(tx, &chat)?, chat_preferences(tx, &chat)?);
    Ok(ChatRow {
        title,
        avatar,
        sender: last.as_ref().map(|last| person(tx, &last.from)).transpose()?,
        preview: last.as_ref().map(preview).unwrap_or_default(),
        last,
        unread,
        mentions,
        is_muted: is_muted(tx, &preferences, &group_preferences(tx, &chat)?),
        is_request: if let Chat::Direct(address) = &chat {
            is_request(tx, address)?
        } else {
            false
        },
        preferences,
        typing: Vec::new(),
        chat,
    })
}

fn last_message(tx: &Tx<'_>, chat: &Chat) -> Result<Option<Message>> {
    let last = newest_row(tx, chat)?.map(|(_, row)| load_message(tx, row)).transpose()?.flatten();
    // It may have expired, or be damaged.
    let last = match last.filter(|it| it.expires.is_none_or(|at| at > tx.now)) {
        None => {
            query_messages(tx, &Query { limit: Some(1), ..Query::chat(chat.clone()) }, false)?.pop()
        }
        last => last,
    };
    last.map(|last| show_message(tx, last)).transpose()
}

fn is_muted(tx: &Tx<'_>, chat: &ChatPreferences, group: &GroupPreferences) -> bool {
    group.muted || chat.muted_until.is_some_and(|until| until > tx.now)
}

fn group_of(tx: &Tx<'_>, chat: &Chat) -> Result<Option<Group>> {
    if let Chat::Group(uri) = chat { tx.get(uri.to_string()) } else { Ok(None) }
}

fn is_member(tx: &Tx<'_>, chat: &Chat) -> Result<bool> {
    Ok(group_of(tx, chat)?.is_some_and(|group| group.standing() == GroupStanding::Member))
}

fn group_preferences(tx: &Tx<'_>, chat: &Chat) -> Result<GroupPreferences> {
    Ok(group_of(tx, chat)?.map(|group| group.shared.preferences).unwrap_or_default())
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn as_secs<S: serde::Serializer>(
    span: &Option<Duration>,
    to: S,
) -> std::result::Result<S::Ok, S::Error> {
    span.map(|span| span.as_secs()).serialize(to)
}
