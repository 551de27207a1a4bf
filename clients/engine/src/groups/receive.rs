//! What comes from a conversation, and what it lacks if it cannot be taken yet.

use restante_crypto::group::{KeyId, key_id};
use restante_protocol::{
    Address, ConversationUri, Time,
    api::conversation::{Delivered, News},
    cbor, limits,
};

use super::{
    Group, amend_group,
    backlog::{add_group_gap, fetch_again, takes_turn},
    chain::{author_seat, load_chain, load_seat, may_administer},
    departures::excuse_earlier_departures,
    inbound_keys::{keep_for_good, load_inbound_key, take_parcel},
    invitations::{receive_addition, receive_invitation},
    key_answers::take_key_request,
    listing::list_groups_at,
    receipts::take_receipt,
    send::note_sequenced,
    shared_history::{take_history_parcel, take_history_request},
    unpinned::awaits_pin,
};
use crate::{
    account::load_me,
    deferred::{Wait, wake},
    error::Result,
    events::set_aside,
    history::{
        InGroup, NOBODY, StoredMessage, find_message, has_chat, has_had, revive_update,
        store_message,
    },
    identity::{is_in_doubt, load_contact},
    model::{Chat, GroupStanding, Route, Standing, State},
    tx::Tx,
    wire::{Body, Letter},
};

/// Why mail cannot be taken yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Missing {
    /// The group, or the revision that the mail names.
    Revision,
    Key(KeyId),
    /// The messages before it.
    Turn,
    /// The message that a note is about.
    Message,
    /// A client that pins the group's manager.
    Pin,
    /// A release that can read the message.
    Upgrade,
}

pub(crate) fn shown_author(author: Option<&Address>) -> Result<Address> {
    Ok(author.cloned().map_or_else(|| NOBODY.parse(), Ok)?)
}

/// Applies `news`, or says what it has to wait for. While `patient`, a message that is ahead of
/// its turn waits for those before it.
pub(crate) fn take_news(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    news: &News,
    patient: bool,
) -> Result<Option<Missing>> {
    match news {
        // A removal may have come before it, and has to be seen first.
        News::Invitation { invitation, .. }
            if tx
                .get::<Group>(uri.to_string())?
                .is_some_and(|group| group.may_have_lost_seat(invitation.revision)) =>
        {
            return Ok(Some(Missing::Revision));
        }
        News::Invitation { invitation, policy, title } => {
            return receive_invitation(tx, uri, invitation.clone(), policy, title).map(|()| None);
        }
        News::Added { title } => return receive_addition(tx, uri, title).map(|()| None),
        News::Changed => return amend_group(tx, uri, Group::refresh).map(|()| None),
        _ => {}
    }
    let Some(mut group) = tx.get::<Group>(uri.to_string())? else {
        return Ok(Some(Missing::Revision));
    };
    if group.shared.preferences.blocked
        || (group.standing() == GroupStanding::Leaving && !has_chat(tx, &Chat::Group(uri.clone()))?)
    {
        return Ok(None);
    }
    if awaits_pin(tx, uri)? {
        return Ok(Some(Missing::Pin));
    }
    let needed = if let News::Message(message) = news { message.revision } else { 1 };
    if needed > group.ledger.number
        || matches!(group.standing(), GroupStanding::Added | GroupStanding::Invited)
    {
        return Ok(Some(Missing::Revision));
    }
    match news {
        News::Message(message) if !takes_turn(tx, &group, message.sequence, patient)? => {
            Ok(Some(Missing::Turn))
        }
        News::Message(message) => take_message(tx, &mut group, message),
        News::Receipt { body } => take_receipt(tx, &group, body),
        News::KeyRequest { from, device, sequences } => {
            take_key_request(tx, uri, sequences, from, *device)
        }
        News::Key { parcel } => take_parcel(tx, &mut group, parcel, None).map(|()| None),
        News::HistoryRequest { from, device, through } => {
            take_history_request(tx, &group, from, *device, *through).map(|()| None)
        }
        News::History { parcel } => take_history_parcel(tx, uri, parcel).map(|()| None),
        News::Invitation { .. } | News::Added { .. } | News::Changed => Ok(None),
    }
}

fn take_message(tx: &Tx<'_>, group: &mut Group, message: &Delivered) -> Result<Option<Missing>> {
    let (uri, me, author) = (&group.uri().clone(), load_me(tx)?.address, message.author.as_ref());
    let (chat, own) = (Chat::Group(uri.clone()), author == Some(&me));
    if let Some(parcel) = &message.parcel {
        take_parcel(tx, group, parcel, Some(message))?;
    }
    let sent = find_message(tx, &chat, &me, message.id)?.filter(|_| own);
    if let Some(sent) = &sent {
        note_sequenced(tx, uri, sent.row, message.sequence)?;
        // An update that was given up here has been undone, and yet holds for everyone else.
        if sent.update.is_none() || sent.state() != Some(State::Failed) {
            return Ok(None);
        }
    }
    let unreadable = |reason| set_aside(tx, &message.body, reason, author).map(|()| None);
    let pin = author
        .map(|author| author_seat(tx, group, author))
        .transpose()?
        .flatten()
        .and_then(|seat| seat.pin_at(message.revision));
    if author.is_some() && pin.is_none() {
        return unreadable("forged");
    }
    let from = shown_author(author)?;
    let garbled = || {
        if fetch_again(tx, uri, message.sequence)? {
            return unreadable("undecryptable");
        }
        add_group_gap(tx, uri, author, message.sequence..message.sequence.saturating_add(1))
            .map(|()| None)
    };
    let unverified = pin.map_or(Ok(true), |pin| is_in_doubt(tx, &from, pin))?;
    let unless_had = |outcome: &dyn Fn() -> Result<Option<Missing>>| {
        if has_had(tx, &chat, &from, message.id)? { Ok(None) } else { outcome() }
    };
    let Ok(id) = key_id(&message.body) else { return unless_had(&garbled) };
    // What was written for the address's former keys can come late, and is not missing here.
    let keyless = || {
        let is_earlier = load_seat(tx, uri, &me)?.is_some_and(|seat| {
            message.revision < seat.joined && seat.pin_at(message.revision) != Some(seat.pin)
        });
        Ok((!is_earlier).then_some(Missing::Key(id)))
    };
    let inbound = load_inbound_key(tx, uri, author, id)?;
    let Some(inbound) =
        inbound.filter(|it| it.proof.as_ref().is_none_or(|proof| Some(proof.author.pin) == pin))
    else {
        return unless_had(&keyless);
    };
    let (plaintext, index) = match inbound.key.decrypt(uri, author, &message.body) {
        Ok(decrypted) => decrypted,
        // The key may have come with a later message first, and open nothing before that.
        Err(_) if inbound.is_passed_on || inbound.key.first_index() > Some(0) => {
            return unless_had(&keyless);
        }
        Err(_) => return unless_had(&garbled),
    };
    let Ok(mut letter) = cbor::decode::<Letter>(&plaintext) else {
        return keep_for_good(tx, inbound).map(|()| Some(Missing::Upgrade));
    };
    let acceptable = match (&letter.body, &mut letter.update) {
        (Body::Inline(content), None) => {
            group.ledger.policy.allows(&content.essence())
                && (author.is_some() || content.files().next().is_none())
        }
        (_, Some(update)) => {
            let is_admin = update.needs_admin(&from)
                && may_administer(tx, group, (&from, message.revision), update)?;
            update.clean(&from, is_admin);
            author.is_some()
        }
        (Body::Stored(_), None) => author.is_some(),
    };
    if !acceptable || letter.id != message.id {
        return unreadable("unsupported");
    }

    let others = if own {
        load_chain(tx, uri)?
            .seats
            .values()
            .filter(|seat| seat.pin_at(message.revision).is_some())
            .count()
            .saturating_sub(1)
    } else {
        0
    };
    let arrived = StoredMessage {
        counter: message.sequence.min(StoredMessage::UNSEQUENCED - 1),
        unverified,
        quiet: !own
            && (group.shared.preferences.quarantined
                || load_contact(tx, &from)?.standing == Standing::Blocked),
        group: Some(InGroup {
            key: id,
            index,
            revision: message.revision,
            others,
            delivered: 0,
            read: 0,
        }),
        ..StoredMessage::arrived(tx, &chat, &from, letter, Route::Conversation, own)
    };
    match sent {
        Some(failed) => revive_update(tx, StoredMessage { row: failed.row, ..arrived })?,
        None => drop(store_message(tx, arrived)?),
    }
    if own && let Some(sent) = find_message(tx, &chat, &me, message.id)? {
        excuse_earlier_departures(tx, uri, sent)?;
        wake(tx, &Wait::OwnMessage(uri))?;
    }
    Ok(None)
}

/// Has the chain fetched for mail that is ahead of it, if the account may read the chain.
pub(crate) fn fetch_revisions(tx: &Tx<'_>, uri: &ConversationUri, is_late: bool) -> Result<()> {
    let known = tx.get::<Group>(uri.to_string())?;
    match known.as_ref().map(Group::standing) {
        Some(GroupStanding::Halted) => Ok(()),
        // The notice of being added may have been missed.
        None | Some(GroupStanding::Invited | GroupStanding::Gone) => {
            let hour = format!("{uri} {}", tx.now.periods(limits::HOUR));
            if is_late && tx.first_sight("unknown-group", hour)? {
                list_groups_at(tx, Time::default())
            } else {
                Ok(())
            }
        }
        Some(_) => amend_group(tx, uri, Group::refresh),
    }
}
