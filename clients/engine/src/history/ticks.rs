//! Ticks: they only go forward, and a failure is final.

use restante_db::Row;
use restante_protocol::{Address, DeviceId, MessageId};

use super::{
    amendments::{cancel_updates, settle},
    key_of_message,
    messages::{load_message, messages_with_id, queued_rows, save_message},
    query::query_messages,
    start_timer,
    stored::StoredMessage,
    tombstones::deleted_status,
    uploads::{end_uploads, hold_uploads},
};
use crate::{
    error::{Error, ErrorCode, Result},
    events::{emit, journal_tick},
    jobs::Job,
    link::{
        Packet, has_other_devices, has_stored_copy, mark_posted, next_packet, partly_stored,
        pending_copies, pending_packets, save_packet, take_unaddressed, tell_own_devices,
        withdraw_packets,
    },
    model::{Chat, Event, Query, Route, State, Status},
    tx::Tx,
    wire::{OwnNote, Payload, Update},
};

pub(crate) const CANCELLED: &str = "cancelled";

/// The ticks of one sent message, also for a day after it has been deleted.
pub fn status_of(tx: &Tx<'_>, id: MessageId) -> Result<Status> {
    let status = match find_sent(tx, id)? {
        Some(message) => message.status(),
        None => deleted_status(tx, id)?,
    };
    status.ok_or_else(|| never_sent(id))
}

pub fn list_statuses(tx: &Tx<'_>, query: &Query) -> Result<Vec<Status>> {
    Ok(query_messages(tx, query, true)?.iter().filter_map(StoredMessage::status).collect())
}

/// Whether a sent message may yet reach `state`, and has not.
pub fn awaits_tick(tx: &Tx<'_>, id: MessageId, state: State) -> Result<bool> {
    let Some(message) = find_sent(tx, id)? else { return Ok(false) };
    let alone = message.sequence().is_some() && message.group.is_some_and(|sent| sent.others == 0);
    Ok(!alone && message.state() < Some(state))
}

pub fn cancel_message(tx: &Tx<'_>, id: MessageId) -> Result<()> {
    let Some(mut message) = find_sent(tx, id)? else { return Ok(()) };
    fail_message(tx, &mut message, CANCELLED)?;
    if message.state() == Some(State::Failed) { cancel_updates(tx, &message) } else { Ok(()) }
}

pub(crate) fn sent_message(tx: &Tx<'_>, id: MessageId) -> Result<StoredMessage> {
    find_sent(tx, id)?.ok_or_else(|| never_sent(id))
}

fn find_sent(tx: &Tx<'_>, id: MessageId) -> Result<Option<StoredMessage>> {
    Ok(messages_with_id(tx, id)?.into_iter().find(|message| message.ticks.is_some()))
}

/// Moves a sent message to `state`, if that is forward.
pub(crate) fn advance_ticks(tx: &Tx<'_>, message: &mut StoredMessage, state: State) -> Result<()> {
    let Some(ticks) = message.ticks.as_mut().filter(|ticks| ticks.state < state) else {
        return Ok(());
    };
    let state = ticks.attested.take().map_or(state, |attested| attested.max(state));
    let was_queued = std::mem::replace(&mut ticks.state, state) == State::Queued;
    if was_queued && state != State::Failed {
        start_timer(tx, message);
        if let Chat::Direct(to) = message.chat.clone()
            && to != message.from
            && has_other_devices(tx)?
        {
            let (letter, route, era) = (message.letter(), message.route, message.era);
            let pin = key_of_message(tx, &to, era, message.key)?;
            let copy = OwnNote::Sent { to, letter, route, pin, era };
            tell_own_devices(tx, copy, Some(message.row))?;
        }
    }
    save_message(tx, message)?;
    // Of an update the app hears only that it has failed, and a profile is sent again by itself.
    let is_told = match message.update.as_deref() {
        None => journal_tick(tx, message.id, state).map(|()| true)?,
        Some(Update::Details(details)) if !details.of_group || details.version > 0 => false,
        Some(_) => state == State::Failed,
    };
    message.status().filter(|_| is_told).map_or(Ok(()), |it| emit(tx, &Event::Status(it)))?;
    if was_queued && (message.target().is_some() || message.update.is_some() || message.has_echo) {
        settle(tx, message, false)?;
    }
    Ok(())
}

/// Takes a tick that a device of the recipient has signed for. It is held back while the message
/// is queued and another device's copy has yet to be posted, since it would imply tick 1.
pub(crate) fn attest(tx: &Tx<'_>, message: &mut StoredMessage, state: State) -> Result<()> {
    if let Chat::Direct(to) = &message.chat
        && let Some(ticks) = message.ticks.as_mut().filter(|ticks| ticks.state == State::Queued)
        && !pending_copies(tx, to, message.row)?.is_empty()
    {
        ticks.attested = ticks.attested.max(Some(state));
        return save_message(tx, message);
    }
    advance_ticks(tx, message, state)
}

/// A device has signed for these messages, so its copies are stored, even if the relay's answer was lost.
pub(crate) fn note_arrived(
    tx: &Tx<'_>,
    to: &Address,
    device: DeviceId,
    ids: &[MessageId],
) -> Result<()> {
    let Some(packet) = next_packet(tx, to, device)? else { return Ok(()) };
    match &packet.payload {
        Payload::Letter(letter) if ids.contains(&letter.id) && packet.ciphertext.is_some() => {
            tx.touch(Job::Post(to.clone()));
            mark_posted(tx, packet)
        }
        _ => Ok(()),
    }
}

/// Gives tick 1 to the messages that waited only for devices which `to` no longer has.
pub(crate) fn confirm_stored(tx: &Tx<'_>, to: &Address) -> Result<()> {
    for row in partly_stored(tx, to)? {
        if pending_copies(tx, to, row)?.is_empty()
            && let Some(mut message) = load_message(tx, row)?
        {
            advance_ticks(tx, &mut message, State::DeliveredRecipientRelay)?;
        }
    }
    Ok(())
}

/// Gives up on a message that has not reached tick 1. If one device's copy is stored, the
/// recipient will see it, so it gets the tick instead.
pub(crate) fn fail_message(tx: &Tx<'_>, message: &mut StoredMessage, reason: &str) -> Result<()> {
    let is_attested = message.ticks.as_ref().is_some_and(|ticks| ticks.attested.is_some());
    if message.state() == Some(State::Queued) && (is_attested || has_stored_copy(tx, message.row)?)
    {
        return advance_ticks(tx, message, State::DeliveredRecipientRelay);
    }
    let Some(ticks) = message.ticks.as_mut().filter(|ticks| ticks.state == State::Queued) else {
        return Ok(());
    };
    ticks.reason = Some(reason.to_owned());
    withdraw_packets(tx, message.row)?;
    if message.content.files().next().is_some() && reason != CANCELLED {
        hold_uploads(tx, message.row)?;
    } else {
        end_uploads(tx, message.row)?;
    }
    advance_ticks(tx, message, State::Failed)
}

/// As [`fail_message`], for a row that may have gone.
pub fn fail_row(tx: &Tx<'_>, row: Row, reason: &str) -> Result<()> {
    load_message(tx, row)?.map_or(Ok(()), |mut message| fail_message(tx, &mut message, reason))
}

/// Gives up on everything that has not left for a contact, visibly.
pub(crate) fn abandon_outbox(tx: &Tx<'_>, to: &Address, reason: &str) -> Result<()> {
    for row in queued_rows(tx, &Chat::Direct(to.clone()))? {
        fail_row(tx, row, reason)?;
    }
    take_unaddressed(tx, to)?;
    // What has a number stays, and goes again if the link is ever restarted.
    pending_packets(tx, to)?
        .into_iter()
        .try_for_each(|packet| save_packet(tx, &Packet { pending: false, ..packet }))
}

/// An attempt counts even if it gets no answer, since the relay may have seen it.
pub(crate) fn note_route(tx: &Tx<'_>, row: Row, route: Route) -> Result<()> {
    let Some(mut message) = load_message(tx, row)? else { return Ok(()) };
    let attempted =
        message.ticks.as_mut().is_some_and(|ticks| std::mem::replace(&mut ticks.attempted, true));
    if attempted && route <= message.route {
        return Ok(());
    }
    message.route = route;
    save_message(tx, &mut message)
}

fn never_sent(id: MessageId) -> Error {
    Error::invalid(ErrorCode::UnknownMessage, format!("this account has sent no message {id}"))
}
