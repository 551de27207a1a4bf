//! A message's ticks do not wait for a member who has gone since.

use restante_db::Row;
use restante_protocol::{
    Address, ConversationUri, Time, ack::AckState, conversation::Seat, limits,
};
use serde::{Deserialize, Serialize};

use super::{
    Group,
    chain::load_chain,
    receipts::{MemberReceipt, tick_key, ticks_kept_until},
};
use crate::{
    error::Result,
    history::{StoredMessage, advance_ticks, awaiting_ticks, query_messages, save_message},
    model::{Chat, Query, State},
    tx::{Record, Tx},
};

/// A member who no longer counts for one message.
#[derive(Serialize, Deserialize)]
struct Excused {
    row: Row,
    member: Address,
    until: Time,
}

impl Record for Excused {
    const KIND: &'static str = "excused-member";

    fn key(&self) -> Vec<u8> {
        tick_key(self.row, &self.member)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

pub(crate) fn is_excused(tx: &Tx<'_>, row: Row, member: &Address) -> Result<bool> {
    Ok(tx.get::<Excused>(tick_key(row, member))?.is_some())
}

/// Goes through the messages that await ticks, now that these other members' seats have changed.
pub(crate) fn note_departures(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    seats: &[(&Address, &Seat)],
) -> Result<()> {
    if seats.is_empty() {
        return Ok(());
    }
    for mut message in awaiting_ticks(tx, &Chat::Group(uri.clone()))? {
        excuse_departed(tx, &mut message, seats.iter().copied())?;
    }
    Ok(())
}

/// Stops counting those of `seats` that have ended since `message` was sent.
fn excuse_departed<'a>(
    tx: &Tx<'_>,
    message: &mut StoredMessage,
    seats: impl Iterator<Item = (&'a Address, &'a Seat)>,
) -> Result<()> {
    let until = ticks_kept_until(message);
    let Some(mut sent) = message.group.filter(|_| until > tx.now) else { return Ok(()) };
    let counted = sent.others;
    for (member, seat) in seats.filter(|(member, _)| **member != message.from) {
        let has_gone = seat.pin_at(sent.revision).is_some()
            && (seat.left.is_some() || seat.joined > sent.revision);
        // A tick needs somebody's signature, so the last member always counts.
        if !has_gone || sent.others <= 1 || is_excused(tx, message.row, member)? {
            continue;
        }
        let signed = tx.get::<MemberReceipt>(tick_key(message.row, member))?.map(|it| it.state);
        if signed != Some(AckState::Read) {
            sent.others -= 1;
            sent.delivered = sent.delivered.saturating_sub(usize::from(signed.is_some()));
            tx.put(&Excused { row: message.row, member: member.clone(), until })?;
        }
    }
    if sent.others == counted {
        return Ok(());
    }
    message.group = Some(sent);
    save_message(tx, message)?;
    sent.reached().map_or(Ok(()), |state| advance_ticks(tx, message, state))
}

/// For a message of this account's that is known to be sequenced only after later revisions are.
pub(crate) fn excuse_earlier_departures(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    mut message: StoredMessage,
) -> Result<()> {
    let newest = tx.get::<Group>(uri.to_string())?.map_or(0, |group| group.ledger.number);
    if message.group.is_none_or(|sent| sent.revision >= newest) {
        return Ok(());
    }
    excuse_departed(tx, &mut message, load_chain(tx, uri)?.seats.iter())
}

/// Some of the members whose tick 2 the account's last unconfirmed message waits for.
pub fn silent_members(tx: &Tx<'_>, uri: &ConversationUri) -> Result<Vec<Address>> {
    let newest = Query {
        state: Some(State::DeliveredRecipientRelay),
        limit: Some(1),
        ..Query::chat(uri.clone())
    };
    let message =
        query_messages(tx, &newest, true)?.pop().filter(|it| ticks_kept_until(it) > tx.now);
    let Some((sent, message)) = message.and_then(|it| Some((it.group?, it))) else {
        return Ok(Vec::new());
    };
    let mut silent = Vec::new();
    for (member, seat) in load_chain(tx, uri)?.seats {
        if seat.left.is_none()
            && seat.is_member_at(sent.revision)
            && member != message.from
            && tx.get::<MemberReceipt>(tick_key(message.row, &member))?.is_none()
            && !is_excused(tx, message.row, &member)?
        {
            silent.push(member);
        }
    }
    // Others each day, in a group where many are silent.
    silent.sort_by_cached_key(|member| {
        tx.tag("silent", format!("{member} {}", tx.now.periods(limits::DAY)))
    });
    silent.truncate(limits::PAGE_MEMBERS);
    Ok(silent)
}
