//! Tests at the edge of the bounds that span several modules.

mod changes;
mod direct;
mod groups;

use std::time::Duration;

use restante_protocol::{Address, MessageId};

use crate::{
    history::StoredMessage,
    model::{Chat, Route},
    tx::Tx,
    wire::{Body, Content, Letter},
};

const INSTANT: Duration = Duration::from_millis(1);

/// The first message of a chat, written just now. It is not stored yet.
fn new_message(tx: &Tx<'_>, chat: &Chat, from: &Address, own: bool) -> StoredMessage {
    let (id, body) = (MessageId::random(&mut tx.rng()), Body::Inline(Content::default()));
    let letter = Letter { id, counter: 1, sent_at: tx.now, lifetime: None, body };
    StoredMessage::arrived(tx, chat, from, letter, Route::Anonymous, own)
}
