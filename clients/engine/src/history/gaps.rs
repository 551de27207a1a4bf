//! Rows of the history that stand for missing messages. Each counts down as its messages come.

use std::ops::Range;

use rangemap::RangeMap;
use restante_db::Row;
use restante_protocol::{Address, MessageId, Time, limits};
use serde::{Deserialize, Serialize};

use super::{
    messages::{delete_message, load_message, message_before, save_message},
    stored::{StoredMessage, identity_of},
};
use crate::{
    error::Result,
    events::{emit, emit_message},
    model::{Chat, Event, Route},
    tx::{Record, Tx},
    wire::{Content, Deletion, Letter, message_tag},
};

/// The runs of one chat that can still be filled. Past this, a new one is only counted.
const RUNS: usize = 10_000;

/// What each of a chat's gaps stands for: sequences in a group, and tags in a direct chat.
#[derive(Serialize, Deserialize)]
pub(crate) struct Gaps {
    chat: Chat,
    runs: RangeMap<u64, Row>,
    until: Time,
}

impl Record for Gaps {
    const KIND: &'static str = "gaps";

    fn key(&self) -> Vec<u8> {
        self.chat.to_string().into_bytes()
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

/// Where some missing messages belong.
pub(crate) struct GapPlace<'a> {
    pub(crate) chat: &'a Chat,
    pub(crate) from: &'a Address,
    pub(crate) era: u32,
    pub(crate) counter: u64,
    pub(crate) sent_at: Time,
}

/// Shows those of `items` as missing that are not yet. A gap just before them takes them in.
pub(crate) fn add_gap(tx: &Tx<'_>, place: &GapPlace<'_>, items: Range<u64>) -> Result<()> {
    let GapPlace { chat, from, era, counter, sent_at } = *place;
    let mut runs = tx.get::<Gaps>(chat.to_string())?.map(|gaps| gaps.runs).unwrap_or_default();
    let new: Vec<_> = runs.gaps(&items).collect();
    if new.is_empty() {
        return Ok(());
    }
    let letter =
        Letter::new(MessageId::random(&mut tx.rng()), counter, sent_at, Content::default());
    let empty = StoredMessage {
        era,
        unread: false,
        ..StoredMessage::arrived(tx, chat, from, letter, Route::Conversation, false)
    };
    let mut gap = message_before(tx, chat, &empty.position())?
        .filter(|it| it.missing.is_some())
        .unwrap_or(empty);
    let added: u64 = new.iter().map(|run| run.end - run.start).sum();
    gap.missing = Some(gap.missing.unwrap_or(0).saturating_add(added));
    show_gap(tx, &mut gap)?;
    runs.extend(new.into_iter().take(RUNS.saturating_sub(runs.len())).map(|run| (run, gap.row)));
    tx.put(&Gaps { chat: chat.clone(), runs, until: tx.now + 2 * limits::RETENTION + limits::DAY })
}

/// As [`add_gap`], for one message of which no more than this is known.
pub(crate) fn add_gap_for(tx: &Tx<'_>, message: &StoredMessage) -> Result<()> {
    let StoredMessage { chat, from, era, counter, sent_at, .. } = message;
    let (place, item) = (
        GapPlace { chat, from, era: *era, counter: *counter, sent_at: *sent_at },
        item_of(message),
    );
    add_gap(tx, &place, item..item + 1)
}

/// How many of a chat's missing messages could still come.
pub(crate) fn missing_in(tx: &Tx<'_>, chat: &Chat) -> Result<u64> {
    let runs = tx.get::<Gaps>(chat.to_string())?.map(|gaps| gaps.runs).unwrap_or_default();
    Ok(runs.iter().map(|(run, _)| run.end - run.start).sum())
}

/// Takes `message`, which has just been stored, out of the gap that stood for it.
pub(crate) fn fill_gap(tx: &Tx<'_>, message: &StoredMessage) -> Result<()> {
    take_from_gap(tx, &message.chat, item_of(message))
}

/// Another device has deleted a message that has not come here. It is not missing, and is not taken if it comes.
pub(crate) fn rule_out(
    tx: &Tx<'_>,
    Deletion { chat, from, id, sequence }: &Deletion,
) -> Result<()> {
    tx.first_sight("message", identity_of(chat, from, *id))?;
    take_from_gap(tx, chat, sequence.unwrap_or_else(|| message_tag(id)))
}

fn take_from_gap(tx: &Tx<'_>, chat: &Chat, item: u64) -> Result<()> {
    let Some(mut gaps) = tx.get::<Gaps>(chat.to_string())? else { return Ok(()) };
    let Some(&row) = gaps.runs.get(&item) else { return Ok(()) };
    gaps.runs.remove(item..item + 1);
    if gaps.runs.is_empty() { tx.delete::<Gaps>(gaps.key()) } else { tx.put(&gaps) }?;
    let Some(mut gap) = load_message(tx, row)? else { return Ok(()) };
    gap.missing = gap.missing.map(|missing| missing.saturating_sub(1));
    if gap.missing > Some(0) {
        return show_gap(tx, &mut gap);
    }
    delete_message(tx, &gap)?;
    emit(tx, &Event::Gap { chat: gap.chat, id: gap.id, missing: 0 })
}

fn item_of(message: &StoredMessage) -> u64 {
    message.sequence().unwrap_or_else(|| message_tag(message.id))
}

/// One event waits for a gap at most, and gives its count as it then is.
fn show_gap(tx: &Tx<'_>, gap: &mut StoredMessage) -> Result<()> {
    save_message(tx, gap)?;
    tx.execute("DELETE FROM events WHERE message = ?", [gap.row])?;
    emit_message(tx, gap.row)
}
