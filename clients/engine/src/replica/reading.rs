//! Agreeing on what has been read.
//!
//! A device lists what it shows as unread, and another says which of those it has read. A mark
//! of the form "all up to here" would also cover a late message that nobody has seen.

use std::collections::BTreeMap;

use restante_protocol::{Address, MessageId};

use super::{compare::send_notes, in_batches};
use crate::{
    error::Result,
    history::{all_unread, find_message},
    identity::Peer,
    model::Chat,
    tx::Tx,
    wire::OwnNote,
};

pub(super) fn unread_notes(tx: &Tx<'_>) -> Result<Vec<OwnNote>> {
    let mut chats: BTreeMap<Chat, Vec<_>> = BTreeMap::new();
    for (chat, from, id) in all_unread(tx)? {
        chats.entry(chat).or_default().push((from, id));
    }
    let notes = chats.into_iter().flat_map(|(chat, unread)| {
        let note = move |messages| OwnNote::Unread { chat: chat.clone(), messages };
        in_batches(unread).into_iter().map(note)
    });
    Ok(super::packed(notes).collect())
}

/// The caller stores `peer`.
pub(crate) fn answer_unread(
    tx: &Tx<'_>,
    peer: &mut Peer,
    chat: Chat,
    unread: Vec<(Address, MessageId)>,
) -> Result<()> {
    let mut messages = Vec::new();
    for (from, id) in unread {
        let is_read = find_message(tx, &chat, &from, id)?.is_some_and(|message| !message.unread);
        messages.extend(is_read.then_some(id));
    }
    let answer = (!messages.is_empty()).then_some(OwnNote::Read { chat, messages });
    send_notes(tx, peer, answer.into_iter())
}
