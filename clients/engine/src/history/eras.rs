//! A direct chat has an era for each key that its contact has had, and sorts by era first.
//!
//! Two devices of an account may have seen different keys, and so number the eras differently. A
//! message therefore travels between them with its key, and the higher number for a key wins.

use restante_protocol::{Address, Bytes, PublicKey};

use super::{
    chats::load_chat,
    messages::{message_before, messages_of_chat, save_message},
    stored::StoredMessage,
};
use crate::{error::Result, identity::load_contact, model::Chat, tx::Tx, wire::ChatState};

/// Stands for an earlier key that the device no longer knows.
const FORGOTTEN_KEY: Bytes<8> = Bytes([0; 8]);

/// Whether a message with this `key` was exchanged under another than `pin`, whatever its era.
pub(crate) fn is_other_key(key: Option<Bytes<8>>, pin: Option<PublicKey>) -> bool {
    key.is_some() && key != pin.map(|pin| pin.prefix())
}

/// The start of the key that `with` had for a message that is stored with this `era` and `key`.
pub(crate) fn key_of_message(
    tx: &Tx<'_>,
    with: &Address,
    era: u32,
    key: Option<Bytes<8>>,
) -> Result<Option<Bytes<8>>> {
    let contact = load_contact(tx, with)?;
    if is_other_key(key, contact.pin) {
        return Ok(key);
    }
    let ago = load_chat(tx, &Chat::Direct(with.clone()))?.era.saturating_sub(era);
    let Some(index) = (ago as usize).checked_sub(1) else {
        return Ok(contact.pin.map(|pin| pin.prefix()));
    };
    Ok(Some(contact.former_pins.get(index).map_or(FORGOTTEN_KEY, PublicKey::prefix)))
}

/// The era of a message that another device has in `era`, under `key`.
pub(crate) fn align_era(
    tx: &Tx<'_>,
    with: &Address,
    era: u32,
    key: Option<Bytes<8>>,
) -> Result<u32> {
    let (pin, chat) = (load_contact(tx, with)?.pin, Chat::Direct(with.clone()));
    let is_present = !is_other_key(key, pin);
    if is_present || pin.is_none() {
        renumber_era(tx, &chat, pin, era)?;
    }
    Ok(if is_present { load_chat(tx, &chat)?.era } else { era })
}

/// Someone with a new key counts from the start, and must still sort after the old one.
///
/// `key` is absent if they have had it before, since what was said under it then stays where it is.
pub(crate) fn begin_era(tx: &Tx<'_>, chat: &Chat, key: Option<PublicKey>) -> Result<()> {
    let (state, mut early) = (load_chat(tx, chat)?, messages_of_chat(tx, chat)?);
    // Another device may have trusted the key first.
    early.retain(|message| key.is_some_and(|key| message.key == Some(key.prefix())));
    let era = early.iter().map(|message| message.era).fold(state.era.saturating_add(1), u32::max);
    move_to_era(tx, early, era)?;
    let newest = message_before(tx, chat, &era.saturating_add(1).to_be_bytes())?;
    let counter = newest.filter(|it| it.era == era).map_or(0, |it| it.counter);
    tx.put(&ChatState { era, counter, ..state })
}

/// For a device that trusts the same key as another, and has seen fewer changes of it. What was said
/// under that key moves to the other's `era`, where that device has it.
pub(crate) fn renumber_era(
    tx: &Tx<'_>,
    chat: &Chat,
    pin: Option<PublicKey>,
    era: u32,
) -> Result<()> {
    let state = load_chat(tx, chat)?;
    if era <= state.era {
        return Ok(());
    }
    let mut present = messages_of_chat(tx, chat)?;
    present.retain(|message| message.era == state.era && !is_other_key(message.key, pin));
    move_to_era(tx, present, era)?;
    tx.put(&ChatState { era, ..state })
}

fn move_to_era(tx: &Tx<'_>, messages: Vec<StoredMessage>, era: u32) -> Result<()> {
    let mut moved = messages.into_iter().filter(|message| message.era != era);
    moved.try_for_each(|message| save_message(tx, &mut StoredMessage { era, ..message }))
}
