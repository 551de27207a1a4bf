//! What is kept per chat: its causal counter and its timer for disappearing messages.

use std::{collections::BTreeSet, time::Duration};

use serde::Serialize;

use super::{messages::unread_count, query::query_messages, show_message, stored::StoredMessage};
use crate::{
    error::Result,
    identity::{load_contact, own_identity},
    model::{Chat, Message, Query},
    tx::{Record, Tx},
    wire::{ChatState, Timer},
};

/// A recovered device has forgotten its counters, so each generation starts this far above the last.
const GENERATION_STEP: u64 = 1 << 40;

const ROLLBACK_STEP: u64 = 1 << 24;

/// Leaves room above whatever a peer claims.
const COUNTER_LIMIT: u64 = 1 << 62;

impl Record for ChatState {
    const KIND: &'static str = "chat";

    fn key(&self) -> Vec<u8> {
        self.chat.to_string().into_bytes()
    }
}

/// A line of the chat list.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChatSummary {
    /// The chat.
    pub chat: Chat,
    /// How many of its messages are unread.
    pub unread: u64,
    /// Its newest message.
    pub last: Message,
    /// How long its new messages last, once read.
    #[serde(rename = "disappear_after_secs", serialize_with = "as_secs")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disappear_after: Option<Duration>,
}

fn as_secs<S: serde::Serializer>(
    span: &Option<Duration>,
    to: S,
) -> std::result::Result<S::Ok, S::Error> {
    span.map(|span| span.as_secs()).serialize(to)
}

pub(crate) fn load_chat(tx: &Tx<'_>, chat: &Chat) -> Result<ChatState> {
    let new = || ChatState { chat: chat.clone(), era: 0, counter: 0, timer: Timer::default() };
    Ok(tx.get(chat.to_string())?.unwrap_or_else(new))
}

pub(crate) fn has_chat(tx: &Tx<'_>, chat: &Chat) -> Result<bool> {
    Ok(tx.get::<ChatState>(chat.to_string())?.is_some())
}

/// Those of `chats` that have a message, the most recently active first.
pub(crate) fn summarize_chats(tx: &Tx<'_>, chats: BTreeSet<Chat>) -> Result<Vec<ChatSummary>> {
    let mut found = Vec::new();
    for chat in chats {
        let newest = Query { limit: Some(1), ..Query::chat(chat.clone()) };
        let Some(last) = query_messages(tx, &newest, false)?.pop() else { continue };
        let (arrival, unread, disappear_after) =
            ((last.stored_at, last.row), unread_count(tx, &chat)?, timer_of(tx, &chat)?);
        found.push((
            arrival,
            ChatSummary { chat, unread, last: show_message(tx, last)?, disappear_after },
        ));
    }
    found.sort_by_key(|(arrival, _)| std::cmp::Reverse(*arrival));
    Ok(found.into_iter().map(|(_, summary)| summary).collect())
}

pub fn timer_of(tx: &Tx<'_>, chat: &Chat) -> Result<Option<Duration>> {
    Ok(load_chat(tx, chat)?.timer.secs.map(Duration::from_secs))
}

/// The era, counter and lifetime of a message that is written now.
pub(crate) fn next_in_chat(tx: &Tx<'_>, chat: &Chat) -> Result<(u32, u64, Option<u64>)> {
    let mut state = load_chat(tx, chat)?;
    let counter = match chat {
        Chat::Group(_) => StoredMessage::UNSEQUENCED,
        Chat::Direct(address) => {
            let identities = [Some(own_identity(tx)?), load_contact(tx, address)?.identity];
            let recoveries = identities
                .iter()
                .flatten()
                .map(|identity| u64::from(identity.list.generation.saturating_sub(1)));
            let floor = recoveries.sum::<u64>().saturating_mul(GENERATION_STEP).min(COUNTER_LIMIT);
            state.counter = state.counter.max(floor) + 1;
            state.counter
        }
    };
    tx.put(&state)?;
    Ok((state.era, counter, state.timer.secs))
}

/// The era and counter of a message that has come. It belongs to the present era, unless it names another.
pub(crate) fn observe_in_chat(
    tx: &Tx<'_>,
    chat: &Chat,
    era: Option<u32>,
    counter: u64,
) -> Result<(u32, u64)> {
    let (mut state, counter) = (load_chat(tx, chat)?, counter.min(2 * COUNTER_LIMIT));
    if let Some(era) = era.filter(|era| *era != state.era) {
        return Ok((era, counter));
    }
    state.counter = state.counter.max(counter);
    tx.put(&state)?;
    Ok((state.era, counter))
}

/// An old copy of the store has forgotten later messages, and must still write after them.
pub(crate) fn skip_ahead(tx: &Tx<'_>, chat: &Chat) -> Result<()> {
    let state = load_chat(tx, chat)?;
    reach_position(tx, chat, state.era, state.counter + ROLLBACK_STEP)
}

/// Returns whether the chat's timer has changed.
pub(crate) fn adopt_timer(tx: &Tx<'_>, chat: &Chat, timer: Timer) -> Result<bool> {
    let state = load_chat(tx, chat)?;
    if timer <= state.timer {
        return Ok(false);
    }
    let has_changed = timer.secs != state.timer.secs;
    tx.put(&ChatState { timer, ..state }).map(|()| has_changed)
}

pub(crate) fn merge_chat(tx: &Tx<'_>, other: &ChatState) -> Result<()> {
    reach_position(tx, &other.chat, other.era, other.counter)?;
    adopt_timer(tx, &other.chat, other.timer).map(drop)
}

/// Makes sure that what is written next sorts after this place.
pub(crate) fn reach_position(tx: &Tx<'_>, chat: &Chat, era: u32, counter: u64) -> Result<()> {
    let state = load_chat(tx, chat)?;
    let (era, counter) = (state.era, state.counter).max((era, counter.min(2 * COUNTER_LIMIT)));
    tx.put(&ChatState { era, counter, ..state })
}
