//! Giving a new device the newest page of each chat, and then all that the backup lacks. The parts are
//! segments, and travel as files do.

use std::collections::BTreeSet;

use restante_db::Row;
use restante_protocol::{DeviceId, Time};
use serde::{Deserialize, Serialize};

use super::{
    manifest::KnownManifest,
    saved::{Staleness, collect_changes, stale_segments},
    state::{BackupState, wants_backup},
};
use crate::{
    error::Result,
    history::{
        SegmentWriter, StoredMessage, details_rows, for_export, load_message, newest_of_chat,
    },
    identity::own_identity,
    jobs::Job,
    link::enqueue_for,
    model::Chat,
    tx::{Record, Tx},
    wire::{ChatState, HistoryPart, MediaRef, OwnNote, Payload},
};

/// The messages of each chat that go first, with its name.
const PAGE: usize = 50;
const READ_BATCH: usize = 256;

/// What is left to hand over.
#[derive(Serialize, Deserialize)]
pub struct Handover {
    device: DeviceId,
    /// The chats whose newest page has yet to go, the most recent last. Absent before the first part.
    chats: Option<Vec<Chat>>,
    /// Of the rest, what was stored before this time and row.
    before: (Time, Row),
    /// About how many messages that is.
    left: u64,
}

impl Record for Handover {
    const KIND: &'static str = "handover";

    fn key(&self) -> Vec<u8> {
        self.device.as_ref().to_vec()
    }

    fn jobs(&self) -> Vec<Job> {
        vec![Job::HandOver(self.device)]
    }
}

pub struct Part {
    /// Absent if it has no message.
    pub plaintext: Option<Vec<u8>>,
    messages: u64,
    next: Handover,
    is_last: bool,
}

pub(crate) fn begin_handover(tx: &Tx<'_>, device: DeviceId) -> Result<()> {
    let before = (Time::from_millis(u64::MAX >> 1), Row::MAX);
    tx.put(&Handover { device, chats: None, before, left: 0 })
}

pub fn next_part(tx: &Tx<'_>, device: DeviceId) -> Result<Option<Part>> {
    if own_identity(tx)?.device(device).is_none() {
        return tx.take::<Handover>(device).map(|_| None);
    }
    let Some(mut next) = tx.get::<Handover>(device)? else { return Ok(None) };
    let unsaved = unsaved_rows(tx)?;
    let mut chats = match next.chats.take() {
        Some(chats) => chats,
        None => {
            let pages = format!(
                "SELECT sum(n) FROM (SELECT min(count(*), {PAGE}) n FROM messages WHERE kind <= 1 GROUP BY chat)"
            );
            next.left = tx.number(&pages, [])?
                + tx.number(&format!("SELECT count(*) {unsaved} AND kind <= 1"), [])?;
            chats_by_age(tx)?
        }
    };
    let (mut segment, mut taken) = (SegmentWriter::default(), BTreeSet::new());
    let mut add = |segment: &mut SegmentWriter<_>, message: StoredMessage| -> Result<()> {
        if message.is_lasting() && taken.insert(message.row) {
            segment.push(for_export(tx, message)?);
        }
        Ok(())
    };
    while !segment.is_full()
        && let Some(chat) = chats.pop()
    {
        let person = if let Chat::Direct(with) = &chat { Some(with) } else { None };
        for message in [details_rows(tx, &chat, person)?, newest_of_chat(tx, &chat, PAGE)?].concat()
        {
            next.left = next.left.saturating_sub(message.is_listed().into());
            if !segment.is_full() || !is_large(&message) {
                add(&mut segment, message)?;
            }
        }
    }
    let sql = format!(
        "SELECT stored_at, row {unsaved} AND (stored_at, row) < (?, ?) ORDER BY stored_at DESC, row DESC LIMIT {READ_BATCH}"
    );
    let mut is_last = false;
    while !(segment.is_full() || is_last) {
        let before = (next.before.0.millis(), next.before.1);
        let rows =
            tx.rows(&sql, before, |row| Ok((Time::from_millis(row.get(0)?), row.get(1)?)))?;
        is_last = rows.is_empty();
        for place in rows {
            if segment.is_full() {
                break;
            }
            next.before = place;
            if let Some(message) = load_message(tx, place.1)? {
                next.left = next.left.saturating_sub(message.is_listed().into());
                add(&mut segment, message)?;
            }
        }
    }
    next.chats = Some(chats);
    let messages = segment.items.iter().filter(|it| it.is_listed()).count() as u64;
    Ok(Some(Part {
        plaintext: (!segment.items.is_empty()).then(|| segment.plaintext()),
        messages,
        next,
        is_last,
    }))
}

/// `media` is where the part has been uploaded.
pub fn note_part_sent(tx: &Tx<'_>, part: Part, media: Option<MediaRef>) -> Result<()> {
    let Part { messages, next, is_last, .. } = part;
    let has_backup = wants_backup(tx)?;
    let known = tx.get::<KnownManifest>("")?.filter(|_| has_backup);
    let left =
        if is_last { 0 } else { next.left.max(1) } + known.map_or(0, |it| it.manifest.messages());
    let backup = Some(tx.single::<BackupState>()?.version).filter(|_| is_last && has_backup);
    let note = OwnNote::History(HistoryPart { media, messages, left, backup });
    enqueue_for(tx, &own_identity(tx)?.address, next.device, Payload::Own(note))?;
    if is_last { tx.take::<Handover>(next.device).map(drop) } else { tx.put(&next) }
}

/// The end of a query for the messages that the backup lacks, or has as they once were.
fn unsaved_rows(tx: &Tx<'_>) -> Result<String> {
    let all = "FROM messages INDEXED BY messages_stored_at";
    if !wants_backup(tx)? {
        return Ok(format!("{all} WHERE 1"));
    }
    collect_changes(tx)?;
    let stale = stale_segments(tx, Staleness::Changed)?.into_iter().chain([0]);
    let stale = Vec::from_iter(stale.map(|id| id.to_string())).join(", ");
    Ok(format!("{all} CROSS JOIN backup ON message = row WHERE +segment IN ({stale})"))
}

fn chats_by_age(tx: &Tx<'_>) -> Result<Vec<Chat>> {
    let mut chats = Vec::new();
    for ChatState { chat, .. } in tx.all()? {
        chats.extend(newest_of_chat(tx, &chat, 1)?.pop().map(|last| (last.stored_at, chat)));
    }
    chats.sort_unstable();
    Ok(chats.into_iter().map(|(_, chat)| chat).collect())
}

/// It came as a file of its own. A page of such messages would not fit a part, and they come later anyway.
fn is_large(message: &StoredMessage) -> bool {
    message.overflow.is_some()
}
