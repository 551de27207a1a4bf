//! Asking for a sender key that did not come: first its author, and then ever more members.

use std::{collections::BTreeMap, time::Duration};

use rangemap::RangeSet;
use restante_crypto::group::KeyId;
use restante_protocol::{
    Address, Blob, ConversationUri, Time,
    api::conversation::{Delivered, Note, PostNote},
    limits,
};
use serde::{Deserialize, Serialize};

use super::{Group, chain::load_chain, inbound_keys::key_name};
use crate::{
    error::Result,
    identity::own_identity,
    jobs::Job,
    tx::{Record, Tx},
};

/// Each round's pause after the one before, and how many members it asks. The last is repeated.
const ROUNDS: [(Duration, usize); 8] = [
    (Duration::ZERO, 1),
    (limits::MINUTE, 4),
    (Duration::from_mins(10), 16),
    (limits::HOUR, 64),
    (Duration::from_hours(4), 256),
    (limits::DAY, limits::MEMBERS),
    (limits::days(4), limits::MEMBERS),
    (limits::days(7), limits::MEMBERS),
];
/// A member who lacks a key's first message may have a later one, so this many more are named.
const LATER_SEQUENCES: usize = 256;

#[derive(Serialize, Deserialize)]
pub(crate) struct WantedKey {
    uri: ConversationUri,
    author: Option<Address>,
    id: KeyId,
    /// The messages that wait for it.
    sequences: RangeSet<u64>,
    /// The last of them, which any key that is of use must open.
    pub(crate) body: Blob,
    round: usize,
    due: Time,
    until: Time,
}

impl Record for WantedKey {
    const KIND: &'static str = "wanted-key";

    fn key(&self) -> Vec<u8> {
        key_name(&self.uri, self.author.as_ref(), self.id)
    }

    fn scope(&self) -> Option<Vec<u8>> {
        Some(self.uri.to_string().into_bytes())
    }

    fn jobs(&self) -> Vec<Job> {
        vec![Job::RequestKeys(self.uri.clone())]
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

/// The requests of one round, each with the member that it is for.
pub struct KeyRequests {
    pub notes: Vec<(Address, PostNote)>,
    keys: Vec<Vec<u8>>,
}

pub(crate) fn want_key(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    id: KeyId,
    message: &Delivered,
) -> Result<()> {
    let Delivered { sequence, author, body, .. } = message.clone();
    let known = tx.get(key_name(uri, author.as_ref(), id))?;
    let (uri, sequences, now) = (uri.clone(), RangeSet::new(), tx.now);
    let mut wanted = known.unwrap_or(WantedKey {
        uri,
        author,
        id,
        sequences,
        body: Blob::default(),
        round: 0,
        due: now,
        until: now,
    });
    if sequence == u64::MAX || wanted.sequences.contains(&sequence) {
        return Ok(());
    }
    if wanted.sequences.last().is_none_or(|run| run.end <= sequence) {
        wanted.body = body;
    }
    wanted.sequences.insert(sequence..sequence + 1);
    tx.put(&WantedKey { until: now + limits::RETENTION, ..wanted })
}

fn wanted_keys(tx: &Tx<'_>, uri: &ConversationUri) -> Result<Vec<WantedKey>> {
    tx.within(uri.to_string())
}

pub(crate) fn first_without_key(tx: &Tx<'_>, uri: &ConversationUri) -> Result<Option<u64>> {
    Ok(wanted_keys(tx, uri)?
        .iter()
        .filter_map(|wanted| wanted.sequences.first())
        .map(|run| run.start)
        .min())
}

pub(crate) fn key_requests_due(tx: &Tx<'_>, uri: &ConversationUri) -> Result<Option<Time>> {
    let is_member =
        tx.get::<Group>(uri.to_string())?.is_some_and(|group| group.check_member().is_ok());
    Ok(wanted_keys(tx, uri)?.iter().map(|wanted| wanted.due).min().filter(|_| is_member))
}

/// All that is asked of one member goes in as few notes as it fits.
pub fn key_requests(tx: &Tx<'_>, uri: &ConversationUri) -> Result<KeyRequests> {
    let (me, chain) = (own_identity(tx)?, load_chain(tx, uri)?);
    let mut members: Vec<_> =
        chain.members().filter(|member| **member != me.address || me.devices.len() > 1).collect();
    // Each device has an order of its own, so that no member is asked by everyone.
    members.sort_by_cached_key(|member| (**member != me.address, tx.tag("asked", member)));
    let (mut asked, mut keys) = (BTreeMap::<&Address, (Vec<u64>, Vec<u64>)>::new(), Vec::new());
    for wanted in wanted_keys(tx, uri)?.into_iter().filter(|wanted| wanted.due <= tx.now) {
        let (authors, others): (Vec<&Address>, Vec<_>) =
            members.iter().partition(|member| wanted.author.as_ref() == Some(member));
        for member in authors.into_iter().chain(others).take(round_of(wanted.round).1) {
            let (mut sequences, (first, later)) =
                (wanted.sequences.iter().cloned().flatten(), asked.entry(member).or_default());
            first.extend(sequences.next());
            let room = if wanted.round == 0 { 0 } else { LATER_SEQUENCES - later.len() };
            later.extend(sequences.take(room));
        }
        keys.push(wanted.key());
    }
    let mut notes = Vec::new();
    for (to, (first, later)) in asked {
        for sequences in [first, later].concat().chunks(limits::KEYS_PER_REQUEST) {
            let sequence = sequences.iter().copied().max().unwrap_or_default();
            let note = Note::KeyRequest { to: to.clone(), sequences: sequences.to_vec() };
            notes.push((to.clone(), PostNote { conversation: uri.id, sequence, note }));
        }
    }
    Ok(KeyRequests { notes, keys })
}

pub fn note_keys_requested(tx: &Tx<'_>, requests: &KeyRequests) -> Result<()> {
    requests.keys.iter().try_for_each(|key| {
        tx.amend(key, |wanted: &mut WantedKey| {
            wanted.round += 1;
            wanted.due = tx.now + round_of(wanted.round).0;
        })
    })
}

fn round_of(round: usize) -> (Duration, usize) {
    ROUNDS[round.min(ROUNDS.len() - 1)]
}
