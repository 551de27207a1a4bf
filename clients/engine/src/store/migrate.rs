//! Bringing a store of an earlier format up to date. The tables have been changed by then, in the
//! same transaction. The types here are those of format 1, and never change.

use std::{collections::BTreeSet, time::Duration};

use restante_db::Row;
use restante_protocol::{
    Address, Bytes, ConversationUri, DeviceId, MessageId, Time,
    ack::{Ack, AckState},
    api::conversation::News,
    cbor, limits,
};
use serde::{Deserialize, Serialize};

use super::schedule::schedule_all;
use crate::{
    account::{InboxState, Joined, RecordState},
    contacts::Mailbox,
    deferred::{Wait, defer},
    error::Result,
    groups::{DRAFTS, KeyTransfer, SeatRecord, group_uris, guess_position},
    history::{OwedReceipt, index_message, load_message, query_messages, save_message},
    identity::{
        Awaited, Contact, Peer, load_peer, note_crowd, note_old_seat, own_identity, peer_key,
    },
    ingest::{Arrival, Input, Waiting},
    link::{owe_work, tell_own_devices},
    link_state::Link,
    model::{Chat, Query, State},
    policy::PolicyMirror,
    replica::keep_private_settings,
    tx::{Record, Tx},
    wire::{SharedPolicy, Stamp},
};

#[derive(Serialize, Deserialize)]
struct HeldV1 {
    arrival: Arrival,
    from: Address,
    wait: HoldV1,
    since: Time,
}

#[derive(Serialize, Deserialize)]
enum HoldV1 {
    Turn(u64),
    Lookup,
    Trust,
}

/// The fields that have given way to a [`Link`].
#[derive(Serialize, Deserialize)]
struct PeerV1 {
    address: Address,
    device: DeviceId,
    sent: u64,
    highest: u64,
    missing: BTreeSet<u64>,
    repair: RepairV1,
}

#[derive(Serialize, Deserialize)]
struct RepairV1 {
    wanted: Option<RepairNeedV1>,
    asked: Option<(Bytes<8>, RepairNeedV1)>,
}

#[derive(Serialize, Deserialize)]
struct RepairNeedV1 {}

#[derive(Serialize, Deserialize)]
struct AwaitedV1 {
    address: Address,
    device: DeviceId,
    message: MessageId,
    since: Time,
    probe: Time,
}

/// Without `give` it was a request, which the message that waits makes again.
#[derive(Serialize, Deserialize)]
struct KeyErrandV1 {
    uri: ConversationUri,
    sequence: u64,
    give: Option<(Row, Address, DeviceId)>,
}

#[derive(Serialize, Deserialize)]
struct GroupWaitingV1 {
    uri: ConversationUri,
    news: News,
    since: Time,
    reported: bool,
}

#[derive(Serialize, Deserialize)]
struct EarlyV1 {
    chat: Chat,
    message: MessageId,
    state: Option<AckState>,
    ack: Option<Ack>,
    read_elsewhere: bool,
    until: Time,
}

impl Record for PeerV1 {
    const KIND: &'static str = "peer";
}

impl Record for AwaitedV1 {
    const KIND: &'static str = "awaited";
}

impl Record for KeyErrandV1 {
    const KIND: &'static str = "group-errand";
}

impl Record for HeldV1 {
    const KIND: &'static str = "held";
}

impl Record for GroupWaitingV1 {
    const KIND: &'static str = "group-waiting";
}

impl Record for EarlyV1 {
    const KIND: &'static str = "early";
}

pub(crate) fn migrate(tx: &Tx<'_>, from: u32) -> Result<()> {
    if from < 2 {
        tx.set_earliest(Time::from_millis(tx.number("SELECT max(stored_at) FROM messages", [])?))?;
        // These kinds had the time at which they needed attention where an expiry is now.
        let kinds = "'contact', 'group', 'mailbox', 'recovery-record'";
        tx.execute(&format!("UPDATE records SET expires = NULL WHERE kind IN ({kinds})"), [])?;
        add_scope::<Mailbox>(tx)?;
        add_scope::<Contact>(tx)?;
        add_scope::<SeatRecord>(tx)?;
        add_scope::<OwedReceipt>(tx)?;
        for KeyErrandV1 { uri, sequence, give } in
            tx.all::<KeyErrandV1>()?.into_iter().filter(|it| it.give.is_none())
        {
            tx.delete::<KeyErrandV1>(cbor::encode(&(uri, sequence, give)))?;
        }
        add_scope::<KeyTransfer>(tx)?;
        derive_links(tx)?;
        derive_positions(tx)?;
        derive_members(tx)?;
        note_crowd(tx)?;
        tx.put(&PolicyMirror(tx.single::<SharedPolicy>()?.policy))?;
        derive_replica(tx)?;
        move_to_deferred(tx)?;
        derive_from_messages(tx)?;
    }
    schedule_all(tx)
}

fn add_scope<R: Record>(tx: &Tx<'_>) -> Result<()> {
    tx.all::<R>()?.iter().try_for_each(|record| tx.put(record))
}

fn take_all<R: Record>(tx: &Tx<'_>) -> Result<Vec<R>> {
    let records = tx.all()?;
    tx.execute("DELETE FROM records WHERE kind = ?", [R::KIND]).map(|_| records)
}

/// Each link goes on in epoch 0. One that was under repair starts afresh.
fn derive_links(tx: &Tx<'_>) -> Result<()> {
    for PeerV1 { address, device, sent, highest, missing, repair } in tx.all()? {
        let is_broken = !missing.is_empty() || repair.wanted.is_some() || repair.asked.is_some();
        let link =
            Link { sent, received: highest, broken: is_broken.then_some(0), ..Link::default() };
        // It has had all packets but those that are still kept.
        let acked_until = tx.now - limits::RETENTION;
        tx.put(&Peer { link, acked_until, ..load_peer(tx, &address, device)? })?;
        if is_broken {
            owe_work(tx, &address, device, |_| {})?;
        }
    }
    for AwaitedV1 { address, device, message, since, probe } in take_all(tx)? {
        tx.amend(peer_key(&address, device), |peer: &mut Peer| {
            peer.awaited = Some(Awaited { number: peer.link.sent, since, message: Some(message) });
            peer.check_at = Some(probe);
        })?;
    }
    Ok(())
}

/// The device is owed nothing from before its first message, and in a group only what follows its last.
fn derive_positions(tx: &Tx<'_>) -> Result<()> {
    let first =
        tx.value("SELECT min(stored_at) FROM messages", [])?.map_or(tx.now, Time::from_millis);
    tx.put(&Joined(first))?;
    let last = tx.value("SELECT max(stored_at) FROM messages", [])?.map(Time::from_millis);
    tx.update(|inbox: &mut InboxState| (inbox.drained, inbox.migrated) = (last, Some(tx.now)))?;
    for uri in group_uris(tx)? {
        let mut messages = query_messages(
            tx,
            &Query { limit: Some(DRAFTS + 1), ..Query::chat(uri.clone()) },
            false,
        )?;
        messages.retain(|message| message.sequence().is_some());
        guess_position(tx, &uri, messages.last().map_or(0, |last| last.counter))?;
    }
    // So that the devices can read it.
    tx.update(RecordState::change_now)
}

/// Format 1 had settings for each device, and did not say which keys the user had trusted.
fn derive_replica(tx: &Tx<'_>) -> Result<()> {
    for contact in tx.all::<Contact>()?.into_iter().filter(|it| !it.former_pins.is_empty()) {
        tx.put(&Contact { trusted: Some(Stamp::default()), ..contact })?;
    }
    let notes = keep_private_settings(tx)?.into_iter();
    notes.filter(|_| own_identity(tx).is_ok()).try_for_each(|note| tell_own_devices(tx, note, None))
}

/// Format 1 kept the keys of fellow members only in each group.
fn derive_members(tx: &Tx<'_>) -> Result<()> {
    let mut seats = tx.all::<SeatRecord>()?.into_iter().filter(|it| it.seat.left.is_none());
    seats.try_for_each(|it| note_old_seat(tx, &it.member, it.seat.pin))
}

/// Group mail is tried again at the next sync, which finds out what each waits for.
fn move_to_deferred(tx: &Tx<'_>) -> Result<()> {
    for HeldV1 { arrival, from, wait, since } in take_all(tx)? {
        let (wait, turn) = match wait {
            HoldV1::Turn(number) => (Wait::Packet(&from), Some((0, number))),
            HoldV1::Lookup => (Wait::Lookup(&from), None),
            HoldV1::Trust => (Wait::Trust(&from), None),
        };
        // It may have been freed, and not yet tried again.
        let due = turn.is_none().then_some(tx.now);
        defer(
            tx,
            None,
            &wait,
            due,
            &Waiting { turn, ..Waiting::new(Input::Packet(arrival), since) },
        )?;
    }
    for GroupWaitingV1 { uri, news, since, reported } in take_all(tx)? {
        let waiting =
            Waiting { reported, ..Waiting::new(Input::News { uri: uri.clone(), news }, since) };
        defer(tx, None, &Wait::Revision(&uri), Some(tx.now), &waiting)?;
    }
    for EarlyV1 { chat, message, state, ack, read_elsewhere, until } in take_all(tx)? {
        let inputs = [
            read_elsewhere.then(|| Input::ReadElsewhere { chat: chat.clone(), message }),
            state.map(|state| Input::Tick { chat: chat.clone(), message, state }),
            ack.map(Input::Ack),
        ];
        for input in inputs.into_iter().flatten() {
            let waiting = Waiting::new(input, until - limits::RETENTION);
            defer(tx, None, &Wait::Message(&chat, message), Some(until), &waiting)?;
        }
    }
    Ok(())
}

/// Builds the search index by today's rules, and starts the timers of messages that were never sent.
fn derive_from_messages(tx: &Tx<'_>) -> Result<()> {
    tx.execute("DELETE FROM terms", [])?;
    let complete = "SELECT row FROM messages WHERE NOT incomplete";
    for row in tx.rows(complete, [], |row| Ok(row.get::<_, Row>(0)?))? {
        let Some(mut message) = load_message(tx, row)? else { continue };
        index_message(tx, &message)?;
        if let (Some(state), Some(secs), None) =
            (message.state(), message.lifetime, message.expires)
        {
            // What is still queued gets its whole time to be sent.
            let start = if state == State::Queued { tx.now } else { message.stored_at };
            message.expires = Some(start + Duration::from_secs(secs));
            save_message(tx, &mut message)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fixture::{Fixture, address},
        history::{StoredMessage, cancel_message, list_messages, sent_message},
    };

    #[test]
    fn unsent_messages_that_were_stored_without_an_expiry_get_one() {
        let (alice, bob) = (Fixture::new("alice"), Chat::Direct(address("bob")));
        let ids = ["failed", "queued"].map(|text| alice.queue(&bob, text).unwrap());
        alice.with(|tx| {
            cancel_message(tx, ids[0])?;
            ids.into_iter().try_for_each(|id| {
                save_message(
                    tx,
                    &mut StoredMessage { lifetime: Some(3600), ..sent_message(tx, id)? },
                )
            })
        });
        let texts = || {
            let history = alice.with(|tx| list_messages(tx, &Query::default()));
            Vec::from_iter(history.into_iter().map(|message| message.text))
        };

        alice.advance(2 * limits::HOUR);
        alice.with(derive_from_messages);
        assert_eq!(texts(), ["queued"]);
        alice.advance(limits::HOUR);
        assert!(texts().is_empty());
    }
}
