//! Input that cannot be applied yet, kept under what it waits for.
//!
//! Whoever brings that about calls [`wake`], and `ingest` applies the rows before the same
//! transaction commits.

use restante_crypto::group::KeyId;
use restante_db::{Row, Table, rusqlite};
use restante_protocol::{Address, ConversationUri, MessageId, Time};
use serde::{Serialize, de::DeserializeOwned};

use crate::{error::Result, jobs::Job, model::Chat, tx::Tx};

/// A woken row has this due time, which no timer has.
const WOKEN: u64 = 0;

pub(crate) enum Wait<'a> {
    /// A sender's earlier packets, which may lie in another queue. The next full drain decides.
    Packet(&'a Address),
    /// This sequence's turn in a group. The messages before it come by the inbox, or are fetched.
    Sequence(&'a ConversationUri, u64),
    /// The directory's word on a sender's keys.
    Lookup(&'a Address),
    /// The user's trust in a sender's new keys.
    Trust(&'a Address),

    /// A group, or a later revision of it.
    Revision(&'a ConversationUri),
    /// A run that pins the group's manager.
    Pin(&'a ConversationUri),
    /// A sender key.
    Key(&'a ConversationUri, KeyId),
    /// The message that a group's receipt or key request is about.
    OwnMessage(&'a ConversationUri),
    /// The message that a tick is about.
    Message(&'a Chat, MessageId),
    /// A release that knows the kind of packet.
    Upgrade(Option<&'a Address>),
}

/// What [`Wait`] is, without whom it is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WaitKind {
    Packet,
    Sequence,
    Lookup,
    Trust,
    Revision,
    Pin,
    Key,
    OwnMessage,
    Message,
    Upgrade,
}

/// A deferred row.
pub(crate) struct Deferred<T> {
    pub(crate) row: Row,
    pub(crate) value: T,
}

impl WaitKind {
    /// It is stored, so it never changes.
    fn name(self) -> &'static str {
        match self {
            Self::Packet => "packet",
            Self::Sequence => "sequence",
            Self::Lookup => "lookup",
            Self::Trust => "trust",

            Self::Revision => "revision",
            Self::Pin => "pin",
            Self::Key => "key",
            Self::OwnMessage => "own-message",
            Self::Message => "message",
            Self::Upgrade => "upgrade",
        }
    }
}

impl Wait<'_> {
    /// The columns `kind` and `key`.
    fn columns(&self, tx: &Tx<'_>) -> (&'static str, [u8; 16]) {
        let (kind, about) = match self {
            Self::Packet(from) => (WaitKind::Packet, from.to_string()),
            Self::Sequence(uri, sequence) => (WaitKind::Sequence, format!("{uri} {sequence}")),
            Self::Lookup(from) => (WaitKind::Lookup, from.to_string()),
            Self::Trust(from) => (WaitKind::Trust, from.to_string()),

            Self::Revision(uri) => (WaitKind::Revision, uri.to_string()),
            Self::Pin(uri) => (WaitKind::Pin, uri.to_string()),
            Self::Key(uri, id) => (WaitKind::Key, format!("{uri} {id}")),
            Self::OwnMessage(uri) => (WaitKind::OwnMessage, uri.to_string()),
            Self::Message(chat, id) => (WaitKind::Message, format!("{chat} {id}")),
            Self::Upgrade(from) => (WaitKind::Upgrade, from.map_or("", Address::as_str).to_owned()),
        };
        (kind.name(), tx.tag("deferred", about))
    }
}

/// Keeps `value` until what it waits for comes, or until `due`. With `row`, it keeps its place.
pub(crate) fn defer(
    tx: &Tx<'_>,
    row: Option<Row>,
    wait: &Wait<'_>,
    due: Option<Time>,
    value: &impl Serialize,
) -> Result<()> {
    let ((kind, key), due) = (wait.columns(tx), due.map(|due| due.millis().max(WOKEN + 1)));
    let sql = "INSERT INTO deferred VALUES (?, ?, ?, ?, ?)";
    tx.execute(sql, (row, kind, key, due, tx.seal(b"deferred", value)))?;
    tx.touch(Job::RetryDeferred);
    if let Wait::Lookup(from) = wait {
        tx.touch(Job::LookUp((*from).clone()));
    }
    Ok(())
}

/// Says that what `wait` names has come.
pub(crate) fn wake(tx: &Tx<'_>, wait: &Wait<'_>) -> Result<()> {
    let (kind, key) = wait.columns(tx);
    let sql = "UPDATE deferred SET due = ? WHERE kind = ? AND key = ?";
    tx.woken.set(tx.execute(sql, (WOKEN, kind, key))? > 0 || tx.woken.get());
    Ok(())
}

pub(crate) fn wake_all(tx: &Tx<'_>, kind: WaitKind) -> Result<()> {
    let sql = "UPDATE deferred SET due = ? WHERE kind = ?";
    tx.woken.set(tx.execute(sql, (WOKEN, kind.name()))? > 0 || tx.woken.get());
    Ok(())
}

/// Something about a person has changed, so their mail is tried again.
pub(crate) fn wake_mail_of(tx: &Tx<'_>, from: &Address) -> Result<()> {
    tx.touch(Job::LookUp(from.clone()));
    [Wait::Lookup(from), Wait::Trust(from)].iter().try_for_each(|wait| wake(tx, wait))
}

/// Something about a group has changed, so its mail is tried again.
pub(crate) fn wake_group_mail(tx: &Tx<'_>, uri: &ConversationUri) -> Result<()> {
    let waits = [Wait::Revision(uri), Wait::Pin(uri), Wait::OwnMessage(uri)];
    waits.iter().try_for_each(|wait| wake(tx, wait))
}

pub(crate) fn count_waiting(tx: &Tx<'_>, wait: &Wait<'_>) -> Result<u64> {
    tx.number("SELECT count(*) FROM deferred WHERE kind = ? AND key = ?", wait.columns(tx))
}

pub(crate) fn count_of_kinds(tx: &Tx<'_>, kinds: &[WaitKind]) -> Result<u64> {
    let count =
        |kind: &WaitKind| tx.number("SELECT count(*) FROM deferred WHERE kind = ?", [kind.name()]);
    kinds.iter().map(count).sum()
}

pub(crate) fn woken_rows<T: DeserializeOwned>(tx: &Tx<'_>) -> Result<Vec<Deferred<T>>> {
    select_deferred(tx, "due = ?", [WOKEN])
}

pub(crate) fn due_rows<T: DeserializeOwned>(tx: &Tx<'_>) -> Result<Vec<Deferred<T>>> {
    select_deferred(tx, "due <= ?", [tx.now.millis()])
}

pub(crate) fn rows_of_kind<T: DeserializeOwned>(
    tx: &Tx<'_>,
    kind: WaitKind,
) -> Result<Vec<Deferred<T>>> {
    select_deferred(tx, "kind = ?", [kind.name()])
}

pub(crate) fn waiting_rows<T: DeserializeOwned>(
    tx: &Tx<'_>,
    wait: &Wait<'_>,
) -> Result<Vec<Deferred<T>>> {
    select_deferred(tx, "kind = ? AND key = ?", wait.columns(tx))
}

/// The number of the newest row. Every later one is higher.
pub fn newest_deferred(tx: &Tx<'_>) -> Result<Row> {
    Ok(tx.number("SELECT max(row) FROM deferred", [])?.cast_signed())
}

pub(crate) fn next_deferred_due(tx: &Tx<'_>) -> Result<Option<Time>> {
    let next = tx.value("SELECT min(due) FROM deferred WHERE due IS NOT NULL", [])?;
    Ok(next.map(Time::from_millis))
}

pub(crate) fn postpone_deferred(tx: &Tx<'_>, row: Row, until: Time) -> Result<()> {
    tx.touch(Job::RetryDeferred);
    tx.execute("UPDATE deferred SET due = ? WHERE row = ?", (until.millis(), row)).map(drop)
}

pub(crate) fn remove_deferred(tx: &Tx<'_>, row: Row) -> Result<()> {
    tx.touch(Job::RetryDeferred);
    tx.execute("DELETE FROM deferred WHERE row = ?", [row]).map(drop)
}

fn select_deferred<T: DeserializeOwned>(
    tx: &Tx<'_>,
    condition: &str,
    parameters: impl rusqlite::Params,
) -> Result<Vec<Deferred<T>>> {
    let sql = format!("SELECT row, 'deferred', value FROM deferred WHERE {condition} ORDER BY row");
    tx.select(&sql, parameters, usize::MAX, |found| {
        let row = found.get(0)?;
        Ok(tx.open_row(Table::Deferred, found)?.map(|value| Deferred { row, value }))
    })
}
