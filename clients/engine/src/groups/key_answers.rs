//! Giving a sender key to a member's device that has asked for it.

use std::{
    collections::{BTreeSet, HashSet},
    time::Duration,
};

use restante_crypto::group::{Parcel, Reader};
use restante_db::Row;
use restante_protocol::{
    Address, ConversationUri, DeviceId, Domain, Time,
    api::{
        conversation::{Note, PostNote},
        post::DeviceCopy,
    },
    cbor, limits,
};
use serde::{Deserialize, Serialize};

use super::{
    backlog::settled_through,
    chain::load_chain,
    inbound_keys::{InboundKey, load_inbound_key},
    keys::seated_prekeys,
    load_group,
    membership::own_credential,
    receive::Missing,
};
use crate::{
    account::{load_me, signing_key},
    error::Result,
    history::{StoredMessage, load_message, sequenced_within},
    jobs::Job,
    tx::{Record, Tx},
};

const ANSWER_PAUSE: Duration = Duration::from_mins(10);

#[derive(Serialize, Deserialize)]
pub struct KeyTransfer {
    uri: ConversationUri,
    sequence: u64,
    /// The first message that the key is to open, and who gets it.
    give: (Row, Address, DeviceId),
    until: Time,
}

impl Record for KeyTransfer {
    const KIND: &'static str = "group-errand";

    fn key(&self) -> Vec<u8> {
        cbor::encode(&(&self.uri, self.sequence, &self.give))
    }

    fn scope(&self) -> Option<Vec<u8>> {
        Some(transfer_scope(&self.uri, &self.give.1.domain()))
    }

    fn jobs(&self) -> Vec<Job> {
        vec![Job::TransferKeys(self.uri.clone(), self.give.1.domain())]
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

fn transfer_scope(uri: &ConversationUri, relay: &Domain) -> Vec<u8> {
    format!("{uri} {relay}").into_bytes()
}

pub fn key_transfers(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    relay: &Domain,
) -> Result<Vec<KeyTransfer>> {
    tx.within(transfer_scope(uri, relay))
}

pub fn finish_transfer(tx: &Tx<'_>, transfer: &KeyTransfer) -> Result<()> {
    tx.delete::<KeyTransfer>(transfer.key())
}

/// The key, if it may be given: only to a listed device of someone who was a member for that message
/// and still is, and opening nothing before that message.
pub fn transfer_note(tx: &Tx<'_>, transfer: &KeyTransfer) -> Result<Option<PostNote>> {
    let KeyTransfer { uri, sequence, give: (row, to, device), .. } = transfer;
    let (group, chain, device) = (load_group(tx, uri)?, load_chain(tx, uri)?, *device);
    let message = load_message(tx, *row)?.filter(|message| {
        let seat = chain.seats.get(to).zip(message.group);
        group.check_member().is_ok()
            && seat.is_some_and(|(seat, sent)| seat.is_member_at(sent.revision))
    });
    let Some(parcel) = message.map(|message| parcel_for(tx, uri, &message)).transpose()?.flatten()
    else {
        return Ok(None);
    };
    let prekeys = seated_prekeys(tx, &group, &chain, to, device)?;
    let reader = Reader { uri, address: to, device };
    let body = prekeys
        .and_then(|prekeys| reader.seal(&prekeys, &cbor::encode(&parcel), &mut tx.rng()).ok());
    let note = body.map(|body| Note::Key { to: to.clone(), parcel: DeviceCopy { device, body } });
    Ok(note.map(|note| PostNote { conversation: uri.id, sequence: *sequence, note }))
}

/// The account's own keys are signed afresh. Anyone else's goes with its author's signature.
fn parcel_for(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    message: &StoredMessage,
) -> Result<Option<Parcel>> {
    let author = message.author();
    let inbound = message
        .group
        .map(|sent| load_inbound_key(tx, uri, author, sent.key))
        .transpose()?
        .flatten();
    let Some((InboundKey { key, proof, .. }, sent)) = inbound.zip(message.group) else {
        return Ok(None);
    };
    if author.is_none() {
        return Ok(Some(Parcel::new(uri, key, None, None)));
    }
    let Ok(key) = key.starting_at(sent.index) else { return Ok(None) };
    if message.ticks.is_some() {
        return Ok(Some(Parcel::new(
            uri,
            key,
            Some((own_credential(tx)?, &signing_key(tx)?)),
            None,
        )));
    }
    Ok(proof.map(|proof| Parcel::passed_on(key, proof)))
}

/// Each key is given once in ten minutes at most. The request waits if its messages may yet come.
pub(crate) fn take_key_request(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    sequences: &[u64],
    from: &Address,
    device: DeviceId,
) -> Result<Option<Missing>> {
    if device == load_me(tx)?.device {
        return Ok(None);
    }
    let sequences: BTreeSet<_> = sequences.iter().copied().take(limits::KEYS_PER_REQUEST).collect();
    let (mut answered, period) = (HashSet::new(), tx.now.periods(ANSWER_PAUSE));
    for &sequence in &sequences {
        for message in sequenced_within(tx, uri, sequence..sequence.saturating_add(1))? {
            if message.group.is_some_and(|sent| answered.insert(sent.key))
                && tx
                    .first_sight("key-answer", cbor::encode(&(message.row, from, device, period)))?
            {
                let give = (message.row, from.clone(), device);
                tx.put(&KeyTransfer {
                    uri: uri.clone(),
                    sequence,
                    give,
                    until: tx.now + limits::DAY,
                })?;
            }
        }
    }
    let is_early = sequences.last() > Some(&settled_through(tx, uri)?);
    Ok((is_early && answered.is_empty()).then_some(Missing::Message))
}
