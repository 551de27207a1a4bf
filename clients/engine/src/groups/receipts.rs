//! Receipts in a group, which go to a message's author alone.

use std::{collections::BTreeMap, time::Duration};

use restante_crypto::group::key_id;
use restante_db::Row;
use restante_protocol::{
    Address, ConversationUri, MessageId, Time,
    ack::AckState,
    api::conversation::{Note, PostNote},
    conversation::Credential,
    limits,
};
use serde::{Deserialize, Serialize};

use super::{
    Group,
    chain::{load_chain, load_seat},
    departures::is_excused,
    inbound_keys::load_reader_key,
    membership::own_credential,
    receive::Missing,
};
use crate::{
    account::{load_me, signing_key},
    error::{Error, ErrorCode, Result},
    events::emit_unreadable,
    history::{
        OwedReceipt, StoredMessage, advance_ticks, find_message, messages_with_id, receipts_owed,
        save_message, sent_message,
    },
    model::{Chat, State},
    tx::{Record, Tx},
    wire::{IDS_PER_RECEIPT, Receipt},
};

/// How many receipts for one message a large group's author is to get in a second.
const MEMBERS_PER_SECOND: usize = 8;

/// One member's tick for a message of this account's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MemberTick {
    /// The member.
    pub member: Address,
    /// [`State::DeliveredRecipientRelay`] until a receipt of theirs has come.
    pub state: State,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MemberReceipt {
    row: Row,
    member: Address,
    pub(crate) state: AckState,
    until: Time,
}

impl Record for MemberReceipt {
    const KIND: &'static str = "member-tick";

    fn key(&self) -> Vec<u8> {
        tick_key(self.row, &self.member)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

/// A tick is remembered for longer than any receipt can be on its way, so none counts twice.
pub(crate) fn ticks_kept_until(message: &StoredMessage) -> Time {
    message.stored_at + 2 * limits::RETENTION + limits::DAY
}

pub(crate) fn tick_key(row: Row, member: &Address) -> Vec<u8> {
    [&row.to_be_bytes(), member.as_ref()].concat()
}

/// One note to an author, and the receipts that it settles. There is no note for those whose key
/// has gone.
pub struct ReceiptNote {
    pub note: Option<PostNote>,
    pub settles: Vec<OwedReceipt>,
}

/// Each other member's tick for a message of this account's.
pub fn member_ticks(tx: &Tx<'_>, id: MessageId) -> Result<Vec<MemberTick>> {
    let (message, me) = (sent_message(tx, id)?, load_me(tx)?.address);
    let sent = message.group.filter(|_| message.sequence().is_some());
    let (Chat::Group(uri), Some(sent)) = (&message.chat, sent) else {
        return Err(Error::invalid(
            ErrorCode::UnknownMessage,
            "no group has accepted that message",
        ));
    };
    let seats = load_chain(tx, uri)?.seats.into_iter();
    let others =
        seats.filter(|(member, seat)| seat.pin_at(sent.revision).is_some() && *member != me);
    let tick = |(member, _)| {
        let receipt = tx.get::<MemberReceipt>(tick_key(message.row, &member))?;
        let state = receipt.map_or(State::DeliveredRecipientRelay, |it| State::attested(it.state));
        Ok(MemberTick { member, state })
    };
    others.map(tick).collect()
}

/// All that is owed to one author under one key goes in one note.
pub fn receipt_notes(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    author: &Address,
) -> Result<Vec<ReceiptNote>> {
    let (chat, credential, signer) =
        (Chat::Group(uri.clone()), own_credential(tx)?, signing_key(tx)?);
    let mut batches: BTreeMap<_, Vec<OwedReceipt>> = BTreeMap::new();
    for owed in receipts_owed(tx, &chat, author)? {
        batches.entry((owed.group.map(|(key, _)| key), owed.state)).or_default().push(owed);
    }
    let mut notes = Vec::new();
    for ((key, state), mut owed) in batches {
        let key = key.map(|id| load_reader_key(tx, uri, Some(author), id)).transpose()?.flatten();
        while !owed.is_empty() {
            let settles: Vec<_> = owed.drain(..owed.len().min(IDS_PER_RECEIPT)).collect();
            let newest = settles.iter().filter_map(|owed| Some(owed.group?.1)).max();
            let note = key.as_ref().zip(newest).map(|(key, sequence)| {
                let ids = settles.iter().map(|owed| owed.message).collect();
                let receipt = Receipt::sign(&signer, &chat, author, state, ids);
                let note = Note::Receipt(key.seal_note(&(&credential, receipt), &mut tx.rng())?);
                Result::Ok(PostNote { conversation: uri.id, sequence, note })
            });
            notes.push(ReceiptNote { note: note.transpose()?, settles });
        }
    }
    Ok(notes)
}

/// Tick 2 or 3 turns when every other member of the message's revision has signed for it, or gone.
pub(crate) fn take_receipt(tx: &Tx<'_>, group: &Group, body: &[u8]) -> Result<Option<Missing>> {
    let (uri, me) = (group.uri(), load_me(tx)?.address);
    let Some(key) =
        key_id(body).ok().map(|id| load_reader_key(tx, uri, Some(&me), id)).transpose()?.flatten()
    else {
        return Ok(Some(Missing::Message));
    };
    let Ok((signer, receipt)) = key.open_note::<(Credential, Receipt)>(body) else {
        return emit_unreadable(tx, "undecryptable", None).map(|()| None);
    };
    if signer.address == me || receipt.verify_by(&signer, &Chat::Group(uri.clone()), &me).is_err() {
        return emit_unreadable(tx, "forged", None).map(|()| None);
    }
    // Someone who has just joined is known here once the message that they answer has come.
    let Some(seat) = load_seat(tx, uri, &signer.address)? else {
        return Ok(Some(Missing::Message));
    };
    let mut lack = None;
    for id in &receipt.messages {
        let Some(mut message) = own_in(tx, uri, *id)? else {
            lack = Some(Missing::Message);
            continue;
        };
        let before =
            tx.get::<MemberReceipt>(tick_key(message.row, &signer.address))?.map(|tick| tick.state);
        let (row, until) = (message.row, ticks_kept_until(&message));
        let Some(sent) = message.group.as_mut().filter(|sent| {
            seat.pin_at(sent.revision) == Some(signer.pin) && before < Some(receipt.state)
        }) else {
            continue;
        };
        if until <= tx.now {
            continue;
        }
        if !is_excused(tx, row, &signer.address)? {
            sent.delivered += usize::from(before.is_none());
            sent.read += usize::from(receipt.state == AckState::Read);
        }
        let reached = sent.reached();
        tx.put(&MemberReceipt {
            row: message.row,
            member: signer.address.clone(),
            state: receipt.state,
            until,
        })?;
        save_message(tx, &mut message)?;
        reached.map_or(Ok(()), |state| advance_ticks(tx, &mut message, state))?;
    }
    Ok(lack)
}

fn own_in(tx: &Tx<'_>, uri: &ConversationUri, id: MessageId) -> Result<Option<StoredMessage>> {
    find_message(tx, &Chat::Group(uri.clone()), &load_me(tx)?.address, id)
}

/// The sequence of a message that this device has.
pub fn sequence_of(tx: &Tx<'_>, uri: &ConversationUri, id: MessageId) -> Result<Option<u64>> {
    let chat = Chat::Group(uri.clone());
    let known = messages_with_id(tx, id)?.into_iter().find(|message| message.chat == chat);
    Ok(known.and_then(|message| message.sequence()))
}

/// The longest that a connected device holds its receipts back. In a large group this spreads them
/// out, and lets one cover several messages.
pub fn receipt_delay(tx: &Tx<'_>, uri: &ConversationUri) -> Result<Duration> {
    let members = tx.get::<Group>(uri.to_string())?.map_or(0, |group| group.ledger.members);
    let seconds = if members > limits::PAGE_MEMBERS { members / MEMBERS_PER_SECOND } else { 0 };
    Ok(Duration::from_secs(seconds as u64))
}
