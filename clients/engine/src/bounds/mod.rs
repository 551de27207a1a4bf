//! Tests at the edge of the bounds that span several modules.

mod changes;
mod chat;
mod direct;
mod groups;

use std::time::Duration;

use restante_protocol::{Address, MessageId};

use crate::{
    history::StoredMessage,
    model::{Chat, Route},
    tx::Tx,
    wire::{Content, Letter},
};

const INSTANT: Duration = Duration::from_millis(1);

/// The first message of a chat, written just now. It is not stored yet.
fn new_message(tx: &Tx<'_>, chat: &Chat, from: &Address, own: bool) -> StoredMessage {
    let letter = Letter::new(MessageId::random(&mut tx.rng()), 1, tx.now, Content::default());
    StoredMessage::arrived(tx, chat, from, letter, Route::Anonymous, own)
}
