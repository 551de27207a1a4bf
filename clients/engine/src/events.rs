//! Telling the app: events, mail that cannot be read, and the journal of ticks.

use restante_db::Row;
use restante_protocol::{Address, Blob, Bytes, MessageId, Time, cbor, limits};
use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    model::{Event, State},
    tx::{Effects, Record, Tx},
};

/// Unreadable entries that are kept for a look. Later ones are still reported.
const SET_ASIDE: u64 = 200;

/// The format of a journal line, kept in its field `v`. Nothing reads a line back, so one file may
/// hold several formats.
const JOURNAL_FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct SetAside {
    id: Bytes<16>,
    bytes: Blob,
    reason: String,
    until: Time,
}

impl Record for SetAside {
    const KIND: &'static str = "set-aside";

    fn key(&self) -> Vec<u8> {
        self.id.to_vec()
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

pub(crate) fn emit(tx: &Tx<'_>, event: &Event) -> Result<()> {
    // As JSON, the form in which events are specified.
    let json = serde_json::to_string(event).map_err(|_| cbor::Malformed)?;
    let row = (tx.now.millis(), tx.seal(b"event", &json));
    tx.execute("INSERT INTO events (created, value) VALUES (?, ?)", row).map(drop)
}

/// The event holds no copy of the message, and goes when the message goes.
pub(crate) fn emit_message(tx: &Tx<'_>, message: Row) -> Result<()> {
    tx.execute("INSERT INTO events (created, message) VALUES (?, ?)", (tx.now.millis(), message))
        .map(drop)
}

/// One such event waits for a message at most. Its empty value tells it from the message's arrival.
pub(crate) fn emit_message_changed(tx: &Tx<'_>, message: Row) -> Result<()> {
    tx.execute("DELETE FROM events WHERE message = ? AND value IS NOT NULL", [message])?;
    let sql = "INSERT INTO events (created, message, value) VALUES (?, ?, x'')";
    tx.execute(sql, (tx.now.millis(), message)).map(drop)
}

pub fn emit_unreadable(tx: &Tx<'_>, reason: &str, from: Option<&Address>) -> Result<()> {
    emit(tx, &Event::Unreadable { reason: reason.to_owned(), from: from.cloned() })
}

/// Reports mail that cannot be read, and keeps it for a while.
pub(crate) fn set_aside(
    tx: &Tx<'_>,
    bytes: &[u8],
    reason: &str,
    from: Option<&Address>,
) -> Result<()> {
    if tx.count::<SetAside>()? < SET_ASIDE {
        let (id, until) = (Bytes::random(&mut tx.rng()), tx.now + limits::RETENTION);
        tx.put(&SetAside { id, bytes: Blob(bytes.to_vec()), reason: reason.to_owned(), until })?;
    }
    emit_unreadable(tx, reason, from)
}

/// Keeps the table small for a program that only sends. Messages wait for as long as they exist.
pub(crate) fn forget_old_events(tx: &Tx<'_>) -> Result<()> {
    let oldest = (tx.certain - 3 * limits::RETENTION).millis();
    tx.execute("DELETE FROM events WHERE message IS NULL AND created < ?", [oldest]).map(drop)
}

/// A line is committed with its tick and appended to the file afterwards. So the file never claims
/// what did not happen, and a crash can at worst repeat a line.
pub(crate) fn journal_tick(tx: &Tx<'_>, id: MessageId, state: State) -> Result<()> {
    let at = tx.now.to_string();
    let line =
        serde_json::json!({ "v": JOURNAL_FORMAT, "message_id": id, "state": state, "at": at });
    tx.effects.set(Effects { journaled: true, ..tx.effects.get() });
    tx.execute("INSERT INTO journal (line) VALUES (?)", [format!("{line}\n")]).map(drop)
}

pub fn has_journal_lines(tx: &Tx<'_>) -> Result<bool> {
    Ok(tx.number("SELECT EXISTS (SELECT 1 FROM journal)", [])? > 0)
}

/// Removes and returns the lines that are not in the file yet.
pub fn take_journal_lines(tx: &Tx<'_>) -> Result<String> {
    let lines: Vec<String> =
        tx.rows("SELECT line FROM journal ORDER BY row", [], |row| Ok(row.get(0)?))?;
    tx.execute("DELETE FROM journal", [])?;
    Ok(lines.concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Fixture;

    #[test]
    fn every_unreadable_entry_is_reported_and_only_so_many_are_kept() {
        let alice = Fixture::new("alice");
        alice.with(|tx| tx.fill::<SetAside>(199));
        for _ in 0..2 {
            alice.with(|tx| set_aside(tx, b"noise", "undecryptable", None));
            assert_eq!(alice.with(|tx| tx.count::<SetAside>()), 200);
            assert_eq!(alice.unreadable(), ["undecryptable"]);
        }
    }
}
