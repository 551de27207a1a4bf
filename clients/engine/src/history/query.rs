//! Listing the messages that match a query.
//!
//! A chat is listed by position. Anything else is listed by arrival, which is the order of the rows.
//! Messages that were restored have negative rows, in the order in which they once arrived, so the
//! two ranges are read apart and then merged by time.

use restante_db::{
    Row,
    rusqlite::{self, types::Value},
};
use restante_protocol::{MessageId, Time};

use super::{
    messages::{chat_tag, messages_with_id, select_messages, time},
    search::search_messages,
    stored::{Place, StoredMessage},
    tombstones::load_tombstones,
};
use crate::{
    error::{Error, ErrorCode, Result},
    model::Query,
    tx::Tx,
};

/// A restored message's row is made of a time of so many bits, and of its turn in that millisecond.
const TIME_BITS: u32 = 42;
const TURN_BITS: u32 = 20;
/// About twelve days, in milliseconds.
const PERIOD_BITS: u32 = 30;

/// Conditions on `messages`, each with one bound value.
#[derive(Clone, Default)]
pub(crate) struct Filter {
    pub(crate) clauses: Vec<&'static str>,
    pub(crate) values: Vec<Value>,
    /// Only restored messages meet them.
    pub(super) is_restored: bool,
}

impl Filter {
    pub(crate) fn and(&mut self, clause: &'static str, value: Option<Value>) {
        if let Some(value) = value {
            self.clauses.push(clause);
            self.values.push(value);
        }
    }

    fn of(tx: &Tx<'_>, query: &Query) -> Self {
        let (mut filter, blob) = (Self::default(), |tag: [u8; 16]| Value::Blob(tag.to_vec()));
        filter.and(
            "kind <= 1 AND NOT incomplete AND (expires IS NULL OR expires > ?)",
            Some(time(tx.now)),
        );
        filter.and("chat = ?", query.chat.as_ref().map(|chat| blob(chat_tag(tx, chat))));
        filter.and("author = ?", query.from.as_ref().map(|from| blob(tx.tag("author", from))));
        filter.and("type = ?", query.content_type.as_ref().map(|name| blob(tx.tag("type", name))));
        filter.and("sent_at >= ?", query.since.map(time));
        filter.and("sent_at < ?", query.until.map(time));
        filter.and("state = ?", query.state.map(|state| Value::Integer(state as i64)));
        filter.and("unread >= ?", query.unread.then_some(Value::Integer(1)));
        filter
    }
}

/// The newest messages that match, oldest first.
pub(crate) fn query_messages(
    tx: &Tx<'_>,
    query: &Query,
    sent_only: bool,
) -> Result<Vec<StoredMessage>> {
    let mut filter = Filter::of(tx, query);
    filter.and("+state >= ?", sent_only.then_some(Value::Integer(0)));
    let anchor = query.before.map(|id| anchor_of(tx, query, id)).transpose()?;
    let mut messages = if query.chat.is_some() && query.text.is_none() {
        filter.and("position < ?", anchor.map(|anchor| Value::Blob(anchor.position.0)));
        newest(tx, query, filter, "position")?
    } else {
        newest_by_arrival(tx, query, filter, anchor.as_ref())?
    };
    messages.reverse();
    Ok(messages)
}

/// A free row for a message that first arrived at `stored_at`.
pub(super) fn row_for_restored(tx: &Tx<'_>, stored_at: Time) -> Result<Row> {
    let first = (stored_at.millis().min((1 << TIME_BITS) - 2).cast_signed() - (1 << TIME_BITS))
        << TURN_BITS;
    let sql = "SELECT max(row) - ?1 + 1 FROM messages WHERE row >= ?1 AND row < ?2";
    Ok(first + tx.number(sql, (first, first + (1 << TURN_BITS)))?.cast_signed())
}

/// 0 for a message that arrived here. For a restored one it is negative, and rises with its time.
pub(super) fn period_of(row: Row) -> i64 {
    row.min(0) >> (TURN_BITS + PERIOD_BITS)
}

fn anchor_of(tx: &Tx<'_>, query: &Query, id: MessageId) -> Result<Place> {
    let kept = messages_with_id(tx, id)?.into_iter().map(|message| message.place());
    let deleted = load_tombstones(tx, id)?.into_iter().map(|tombstone| tombstone.place);
    let places =
        kept.chain(deleted).filter(|it| query.chat.as_ref().is_none_or(|chat| *chat == it.chat));
    places.min_by_key(|place| place.row).ok_or_else(|| {
        Error::invalid(ErrorCode::UnknownMessage, format!("there is no message {id} here"))
    })
}

fn newest_by_arrival(
    tx: &Tx<'_>,
    query: &Query,
    filter: Filter,
    anchor: Option<&Place>,
) -> Result<Vec<StoredMessage>> {
    let (mut arrived, mut restored) = (filter.clone(), filter);
    if let Some(Place { row, stored_at, .. }) = anchor {
        let (same, other, earlier) = match row {
            ..0 => (&mut restored, &mut arrived, "+stored_at < ?"),
            0.. => (&mut arrived, &mut restored, "+stored_at <= ?"),
        };
        same.and("row < ?", Some(Value::Integer(*row)));
        other.and(earlier, Some(time(*stored_at)));
    }
    if tx.number("SELECT EXISTS (SELECT 1 FROM messages WHERE row < 0)", [])? == 0 {
        return newest(tx, query, arrived, "row");
    }
    arrived.and("row > ?", Some(Value::Integer(0)));
    restored.and("row < ?", Some(Value::Integer(0)));
    restored.is_restored = true;
    let mut restored = newest(tx, query, restored, "row")?.into_iter().peekable();
    let mut merged = Vec::new();
    for message in newest(tx, query, arrived, "row")? {
        merged
            .extend(std::iter::from_fn(|| restored.next_if(|it| it.stored_at > message.stored_at)));
        merged.push(message);
    }
    Ok(merged.into_iter().chain(restored).take(query.limit.unwrap_or(usize::MAX)).collect())
}

/// Newest first. A search walks its index, which is in the order of the rows.
fn newest(
    tx: &Tx<'_>,
    query: &Query,
    mut filter: Filter,
    order: &str,
) -> Result<Vec<StoredMessage>> {
    let limit = query.limit.unwrap_or(usize::MAX);
    if let Some(text) = &query.text {
        return search_messages(tx, text, &filter, limit);
    }
    let clause = format!("WHERE {} ORDER BY {order} DESC LIMIT ?", filter.clauses.join(" AND "));
    filter.values.push(Value::Integer(limit.try_into().unwrap_or(-1)));
    select_messages(tx, &clause, rusqlite::params_from_iter(filter.values))
}
