//! What is kept per chat: its causal counter and its timer for disappearing messages.

use std::time::Duration;

use super::{notices::note_timer, stored::StoredMessage};
use crate::{
    error::Result,
    identity::{load_contact, own_identity},
    model::Chat,
    tx::{Record, Tx},
    wire::{ChatState, Timer},
};

/// A recovered device has forgotten its counters, so each generation starts this far above the last.
const GENERATION_STEP: u64 = 1 << 40;

const ROLLBACK_STEP: u64 = 1 << 24;

/// Leaves room above whatever a peer claims.
pub(super) const COUNTER_LIMIT: u64 = 1 << 62;

impl Record for ChatState {
    const KIND: &'static str = "chat";

    fn key(&self) -> Vec<u8> {
        self.chat.to_string().into_bytes()
    }
}

pub(crate) fn load_chat(tx: &Tx<'_>, chat: &Chat) -> Result<ChatState> {
    let new = || ChatState { chat: chat.clone(), era: 0, counter: 0, timer: Timer::default() };
    Ok(tx.get(chat.to_string())?.unwrap_or_else(new))
}

pub(crate) fn has_chat(tx: &Tx<'_>, chat: &Chat) -> Result<bool> {
    Ok(tx.get::<ChatState>(chat.to_string())?.is_some())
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
    if let (Chat::Direct(_), Some(after)) = (chat, timer.after) {
        observe_in_chat(tx, chat, None, after)?;
    }
    let state = load_chat(tx, chat)?;
    // Of two changes that have crossed, every device shows both.
    if timer != state.timer {
        note_timer(tx, &state, timer)?;
    }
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
