//! Finding the entries in which two replicas differ.

use restante_protocol::Bytes;

use super::{
    entries::{Entry, entries},
    packed,
    reading::unread_notes,
};
use crate::{
    error::Result,
    identity::Peer,
    link::{Packet, append_packet},
    tx::Tx,
    wire::{OwnNote, Payload},
};

const BUCKETS: usize = 64;

/// Asks `peer`, whom the caller stores, for what it knows better.
pub(crate) fn send_comparison(tx: &Tx<'_>, peer: &mut Peer) -> Result<()> {
    let comparison = OwnNote::Compare(replica_digests(tx)?);
    send_notes(tx, peer, std::iter::once(comparison).chain(unread_notes(tx)?))
}

pub(crate) fn answer_comparison(tx: &Tx<'_>, peer: &mut Peer, theirs: &[Bytes<8>]) -> Result<()> {
    send_notes(tx, peer, packed(differing_entries(tx, theirs)?))
}

pub(crate) fn replica_digests(tx: &Tx<'_>) -> Result<Vec<Bytes<8>>> {
    Ok(digests(&entries(tx, false)?))
}

/// The entries of each bucket whose digest is not as in `theirs`.
pub(crate) fn differing_entries(tx: &Tx<'_>, theirs: &[Bytes<8>]) -> Result<Vec<OwnNote>> {
    let entries = entries(tx, false)?;
    let ours = digests(&entries);
    let differs = |entry: &Entry| theirs.get(bucket_of(entry)) != Some(&ours[bucket_of(entry)]);
    Ok(entries.into_iter().filter(differs).map(|entry| entry.note).collect())
}

/// Gives a device that has just been linked every entry.
pub(crate) fn send_replica(tx: &Tx<'_>, peer: &mut Peer) -> Result<()> {
    send_notes(tx, peer, packed(entries(tx, true)?.into_iter().map(|entry| entry.note)))
}

pub(super) fn send_notes(
    tx: &Tx<'_>,
    peer: &mut Peer,
    mut notes: impl Iterator<Item = OwnNote>,
) -> Result<()> {
    notes.try_for_each(|note| append_packet(tx, peer, Packet::single(Payload::Own(note))))
}

fn digests(entries: &[Entry]) -> Vec<Bytes<8>> {
    let mut sums = [0_u64; BUCKETS];
    for entry in entries {
        sums[bucket_of(entry)] ^= u64::from_be_bytes(entry.digest.prefix().0);
    }
    sums.map(|sum| Bytes(sum.to_be_bytes())).into()
}

fn bucket_of(entry: &Entry) -> usize {
    usize::from(entry.key.0[0]) % BUCKETS
}
