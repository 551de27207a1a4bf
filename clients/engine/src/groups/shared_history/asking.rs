//! Asking ever more members for the earlier messages, and taking what they give.

use std::{collections::BTreeMap, time::Duration};

use restante_protocol::{
    Address, ConversationUri, Time,
    api::conversation::{Note, PostNote},
    limits,
};
use serde::{Deserialize, Serialize};

use super::{HistoryParcel, PARTS, SharedMessage, signed_part};
use crate::{
    account::load_me,
    backup::{IncomingPart, drop_part},
    error::Result,
    events::{emit, emit_unreadable},
    groups::{
        Group,
        chain::{load_chain, load_seat},
        check_group_message,
        invitations::open_for_me,
        load_group,
    },
    history::{
        Restorer, StoredMessage, find_message, known_details, read_segment, sequenced_before,
        sequenced_within,
    },
    identity::is_in_doubt,
    jobs::Job,
    model::{Chat, Event, Route},
    tx::{Record, Tx},
    wire::{Body, Cleared, Letter, Stamp, Update, check_reactions},
};

/// How many more members each round asks, and the pause after it. The last is repeated, with those
/// who have not answered.
const ROUNDS: [(usize, Duration); 4] = [
    (32, Duration::from_mins(10)),
    (96, limits::HOUR),
    (limits::MEMBERS, limits::days(7)),
    (limits::MEMBERS, limits::days(14)),
];
const WANTED_FOR: Duration = limits::days(90);
/// Those who may post a group's details may be away, or lack them too.
const DETAILS_AWAITED: Duration = Duration::from_mins(10);
/// A full segment, and the largest message.
const PART_BYTES: u64 = 12 * 1024 * 1024;

#[derive(Serialize, Deserialize)]
pub(crate) struct WantedHistory {
    uri: ConversationUri,
    /// The last sequence before the account joined.
    through: u64,
    /// Those who have been asked, each with the number of parts that they have given.
    asked: BTreeMap<Address, u32>,
    round: usize,
    /// The group's first message has come, so the others need not answer.
    is_whole: bool,
    is_later: bool,
    due: Option<Time>,
    until: Time,
}

impl Record for WantedHistory {
    const KIND: &'static str = "wanted-history";

    fn key(&self) -> Vec<u8> {
        self.uri.to_string().into_bytes()
    }

    fn jobs(&self) -> Vec<Job> {
        vec![Job::RequestHistory(self.uri.clone())]
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

/// A device that `is_later` than the account's seat leaves time for its handover, and asks only if that
/// brings none of these messages.
pub(crate) fn want_history(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    through: u64,
    is_later: bool,
) -> Result<()> {
    // A device that has the group from another may not have its policy yet.
    let group = tx.get::<Group>(uri.to_string())?;
    if group.is_none_or(|group| group.ledger.number > 0 && !group.serves_newcomers())
        || tx.get::<WantedHistory>(uri.to_string())?.is_some_and(|known| known.through >= through)
        || (is_later
            && (has_any(tx, uri, through)? || tx.get::<Cleared>(uri.to_string())?.is_some()))
    {
        return Ok(());
    }
    tx.put(&WantedHistory {
        uri: uri.clone(),
        through,
        asked: BTreeMap::new(),
        round: 0,
        is_whole: false,
        is_later,
        due: Some(if is_later { tx.now + limits::HOUR } else { tx.now }),
        until: tx.now + WANTED_FOR,
    })
}

pub(crate) fn history_requests_due(tx: &Tx<'_>, uri: &ConversationUri) -> Result<Option<Time>> {
    let Some(wanted) = tx.get::<WantedHistory>(uri.to_string())? else { return Ok(None) };
    let group = tx.get::<Group>(uri.to_string())?;
    let Some(group) = group.filter(|it| it.check_member().is_ok()) else { return Ok(None) };
    let is_shared = group.ledger.policy.shared_history;
    let delay = if is_shared { Some(Duration::ZERO) } else { details_delay(tx, &group)? };
    let is_given = wanted.is_later && wanted.round == 0 && has_any(tx, uri, wanted.through)?;
    Ok(wanted.due.zip(delay).filter(|_| !is_given).map(|(due, delay)| due + delay))
}

/// If this device lacks the manager's details, how long it waits for a member to post them.
fn details_delay(tx: &Tx<'_>, group: &Group) -> Result<Option<Duration>> {
    let uri = group.uri();
    if !group.has_declared_details() || known_details(tx, &Chat::Group(uri.clone()))?.is_some() {
        return Ok(None);
    }
    let (me, chain) = (load_me(tx)?.address, load_chain(tx, uri)?);
    let has_writer =
        chain.seats.iter().any(|(who, seat)| *who != me && seat.left.is_none() && seat.rights.send);
    Ok(Some(if has_writer && !group.ledger.closed { DETAILS_AWAITED } else { Duration::ZERO }))
}

fn has_any(tx: &Tx<'_>, uri: &ConversationUri, through: u64) -> Result<bool> {
    Ok(!sequenced_before(tx, uri, through.saturating_add(1), 1)?.is_empty())
}

/// The requests of one round, or those that take the earlier ones back. Each has the member that it is for.
pub fn history_requests(tx: &Tx<'_>, uri: &ConversationUri) -> Result<Vec<(Address, PostNote)>> {
    let Some(wanted) = tx.get::<WantedHistory>(uri.to_string())? else { return Ok(Vec::new()) };
    if history_requests_due(tx, uri)?.is_none() {
        return Ok(Vec::new());
    }
    let (me, chain) = (load_me(tx)?.address, load_chain(tx, uri)?);
    let is_next = |member: &&Address| match wanted.asked.get(*member) {
        Some(parts) => *parts == 0 && (wanted.is_whole || wanted.round >= ROUNDS.len() - 1),
        None => !wanted.is_whole && **member != me,
    };
    let mut members: Vec<_> = chain.members().filter(is_next).collect();
    // Those who have been there longest have the most.
    members.sort_by_key(|member| chain.seats.get(*member).map(|seat| seat.joined));
    let (through, most) = match wanted.is_whole {
        true => (0, limits::MEMBERS),
        false => (wanted.through, round_of(wanted.round).0),
    };
    let request = |to: &Address| {
        let note = Note::HistoryRequest { to: to.clone(), through };
        (to.clone(), PostNote { conversation: uri.id, sequence: 0, note })
    };
    Ok(members.into_iter().take(most).map(request).collect())
}

/// `requests` are those that were stored. The next round has the others again.
pub fn note_history_requested(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    requests: &[(Address, PostNote)],
) -> Result<()> {
    let takes_back =
        |(_, post): &(_, PostNote)| matches!(post.note, Note::HistoryRequest { through: 0, .. });
    tx.amend(uri.to_string(), |wanted: &mut WantedHistory| {
        for (member, _) in requests {
            wanted.asked.entry(member.clone()).or_default();
        }
        if wanted.is_whole {
            wanted.due = wanted.due.filter(|_| !requests.iter().all(takes_back));
            return;
        }
        let is_answered = wanted.asked.values().any(|parts| *parts > 0);
        let is_over = is_answered && wanted.round >= ROUNDS.len() - 2;
        wanted.due = (!is_over).then(|| tx.now + round_of(wanted.round).1);
        wanted.round += 1;
    })
}

fn round_of(round: usize) -> (usize, Duration) {
    ROUNDS[round.min(ROUNDS.len() - 1)]
}

/// Only a member can give a part, and only so many.
pub(crate) fn take_history_parcel(tx: &Tx<'_>, uri: &ConversationUri, sealed: &[u8]) -> Result<()> {
    let (me, wanted) = (load_me(tx)?, tx.get::<WantedHistory>(uri.to_string())?);
    let parcel = open_for_me::<HistoryParcel>(tx, uri, (&me.address, me.device), sealed)?;
    let Some((mut wanted, HistoryParcel { media, giver, signature })) = wanted.zip(parcel) else {
        return Ok(());
    };
    if !load_group(tx, uri)?.serves_newcomers() {
        return Ok(());
    }
    let is_seated = load_seat(tx, uri, &giver.address)?
        .is_some_and(|seat| seat.pin == giver.pin && seat.left.is_none());
    if !is_seated || giver.verify(&signed_part(uri, me.device, &media), &signature).is_err() {
        return emit_unreadable(tx, "forged", None);
    }
    let parts = wanted.asked.entry(giver.address.clone()).or_default();
    if *parts >= PARTS || media.size > PART_BYTES {
        return emit_unreadable(tx, "unsupported", Some(&giver.address));
    }
    if tx.first_sight("history-part", media.download.hash())? {
        *parts += 1;
        tx.put(&wanted)?;
        tx.put(&IncomingPart {
            from: giver.address,
            media,
            group: Some(uri.clone()),
            messages: 0,
        })?;
    }
    Ok(())
}

pub fn apply_shared_part(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    part: &IncomingPart,
    plaintext: &[u8],
) -> Result<()> {
    let wanted = tx.get::<WantedHistory>(uri.to_string())?;
    let Some((mut wanted, shared)) = wanted.zip(read_segment::<SharedMessage>(plaintext)) else {
        return drop_part(tx, part, "unsupported");
    };
    let (chat, me, giver) = (Chat::Group(uri.clone()), load_me(tx)?.address, &part.from);
    let seat = load_seat(tx, uri, giver)?;
    let is_doubted = seat.map_or(Ok(true), |seat| is_in_doubt(tx, giver, seat.pin))?;
    // Nobody is told what they have written themselves, unless it was under keys that a reset has cost them.
    let own_seat = load_seat(tx, uri, &me)?;
    let was_reset =
        own_seat.is_some_and(|seat| seat.earlier.iter().any(|(pin, _)| *pin != seat.pin));
    let (mut restorer, has_first) =
        (Restorer::silent(tx)?, shared.iter().any(|it| it.letter.counter == 1));
    let (group, version) = (load_group(tx, uri)?, load_chain(tx, uri)?.details_version);
    for SharedMessage { from, letter, unverified, reactions } in shared {
        let is_signed = from.is_manager() && is_managers_post(&group, &letter);
        // They are the giver's word, so any edit or reaction from the person themselves replaces them.
        let reactions = reactions.into_iter().take(limits::MEMBERS);
        let reactions =
            reactions.filter(|(who, given)| *who != me && check_reactions(given).is_ok());
        let mut message = StoredMessage {
            stored_at: letter.sent_at.min(wanted.until - WANTED_FOR),
            unread: false,
            quiet: true,
            reactions: reactions.map(|(who, given)| (who, (Stamp::default(), given))).collect(),
            unverified: !is_signed && (unverified || is_doubted),
            passed_on: !is_signed && from != *giver,
            ..StoredMessage::arrived(tx, &chat, &from, letter, Route::Conversation, false)
        };
        message.content.edited = message.content.edited.and(Some(Stamp::default()));
        let sequence = message.counter;
        let is_wanted = match message.update.as_deref_mut() {
            // The chain vouches for the manager's details, and gives their version.
            Some(Update::Details(details)) => {
                details.version = version;
                details.of_group && group.is_described_by(details) && sequence >= version
            }
            Some(_) => false,
            None => group.ledger.policy.shared_history,
        };
        if (from != me || was_reset)
            && (1..=wanted.through).contains(&sequence)
            && message.is_lasting()
            && is_wanted
            && message.clean().is_ok()
            && check_group_message(tx, &message).is_ok()
            && sequenced_within(tx, uri, sequence..sequence + 1)?.is_empty()
            && find_message(tx, &chat, &from, message.id)?.is_none()
        {
            restorer.restore(&mut message)?;
        }
    }
    let messages = restorer.finish()?.listed;
    if !wanted.is_whole && has_first {
        (wanted.is_whole, wanted.due) = (true, Some(tx.now));
        tx.put(&wanted)?;
    }
    tx.take::<IncomingPart>(part.key())?;
    if messages > 0 {
        emit(tx, &Event::SharedHistory { uri: uri.clone(), messages })
    } else {
        Ok(())
    }
}

/// A key that the manager has retired may have been stolen, and vouches for nothing.
fn is_managers_post(group: &Group, letter: &Letter) -> bool {
    let Body::Inline(content) = &letter.body else { return false };
    let (Some(key), Some(signature)) = (&group.ledger.manager, &content.signature) else {
        return false;
    };
    content.signed_post(group.uri(), letter.id, letter.sent_at).verify(key, signature).is_ok()
}

#[cfg(test)]
mod tests {
    use ed25519_dalek::SigningKey;
    use restante_protocol::{MessageId, public_key};

    use super::*;
    use crate::{fixture::new_uri, model::GroupStanding, wire::Content};

    #[test]
    fn a_post_is_the_managers_only_as_its_present_key_signed_it() {
        let (key, next) = (SigningKey::from_bytes(&[1; 32]), SigningKey::from_bytes(&[2; 32]));
        let (id, at) = (MessageId::random(&mut rand::rng()), Time::default());
        let mut group = Group::new(&new_uri(), String::new(), GroupStanding::Member);
        group.ledger.manager = Some(public_key(&key));
        let mut content = Content { text: "Booked".into(), ..Content::default() };
        assert!(!is_managers_post(&group, &Letter::new(id, 1, at, content.clone())));

        content.signature = Some(Box::new(content.signed_post(group.uri(), id, at).sign(&key)));
        let post = Letter::new(id, 1, at, content.clone());
        assert!(is_managers_post(&group, &post));
        for changed in [
            Letter::new(id, 1, at, Content { text: "Cancelled".into(), ..content.clone() }),
            Letter::new(id, 1, at + limits::DAY, content.clone()),
            Letter::new(MessageId::random(&mut rand::rng()), 1, at, content),
        ] {
            assert!(!is_managers_post(&group, &changed));
        }
        group.ledger.manager = Some(public_key(&next));
        assert!(!is_managers_post(&group, &post));
    }
}
