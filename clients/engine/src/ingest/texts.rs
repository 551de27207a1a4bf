//! Texts that were too long for an entry. One is shown and acknowledged only once it is fetched.

use restante_db::Row;
use restante_protocol::{ack::AckState, cbor, limits};

use crate::{
    error::{Error, ErrorCode, Result},
    events::emit_unreadable,
    groups::check_group_content,
    history::{add_gap_for, delete_message, load_message, owe_receipt, save_message},
    tx::Tx,
    wire::{Content, MediaRef},
};

/// The largest content, with room for its other fields.
const CONTENT_BYTES: u64 = (limits::TEXT_BYTES + limits::DATA_BYTES + 4096) as u64;

/// Where a message's content is, if it has yet to be fetched.
pub fn missing_text(tx: &Tx<'_>, row: Row) -> Result<Option<MediaRef>> {
    Ok(load_message(tx, row)?
        .filter(|message| message.incomplete)
        .and_then(|message| message.overflow))
}

pub fn check_text_size(media: &MediaRef) -> Result<()> {
    if media.size <= CONTENT_BYTES { Ok(()) } else { Err(unsupported()) }
}

/// Takes a message's content, or the final reason why there is none.
pub fn complete_text(tx: &Tx<'_>, row: Row, fetched: Result<Vec<u8>>) -> Result<()> {
    let Some(mut message) = load_message(tx, row)?.filter(|message| message.incomplete) else {
        return Ok(());
    };
    let content = fetched.and_then(|bytes| {
        let mut content: Content = cbor::decode(&bytes).map_err(|_| unsupported())?;
        content.clean().map_err(|_| unsupported())?;
        check_group_content(tx, &message.chat, &content).map_err(|_| unsupported())?;
        Ok(content)
    });
    match content {
        Ok(content) => (message.content, message.incomplete) = (content, false),
        Err(error) => {
            delete_message(tx, &message)?;
            add_gap_for(tx, &message)?;
            return emit_unreadable(tx, error.code(), Some(&message.from));
        }
    }
    save_message(tx, &mut message)?;
    if message.ticks.is_none() {
        owe_receipt(tx, &message, AckState::DeliveredClient)
    } else {
        Ok(())
    }
}

fn unsupported() -> Error {
    Error::refused(ErrorCode::Unsupported, "the content is malformed or too long")
}
