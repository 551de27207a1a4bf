//! Getting direct messages to a device that has missed them.
//!
//! The device sends a summary of what it has, and any device that has more answers with copies. So
//! it does not matter why they were missed, or whether the device that wrote them still exists.

mod copies;
mod epochs;
mod resent;
mod summaries;

use std::time::Duration;

use restante_protocol::{Address, Bytes, Time, limits};

use crate::{
    account::load_me,
    error::Result,
    history::{is_other_key, load_chat},
    identity::{Contact, Peer, is_request, load_contact},
    model::{Chat, Standing},
    tx::Tx,
    wire::ChatState,
};

pub(crate) use copies::{copies_wake, fill_copies};
pub(crate) use epochs::{restart_link, take_header, take_unreadable};
pub(crate) use resent::{resend_regained, resend_unconfirmed};
pub(crate) use summaries::{answer_summary, note_owed, send_summary, send_unconfirmed};

/// How far back a device can ask. A duplicate is known for a little longer.
pub(crate) const WINDOW: Duration = limits::days(60);

/// The chats that `peer` may catch up on, each by its other person.
pub(crate) fn shared_chats(tx: &Tx<'_>, peer: &Peer) -> Result<Vec<Address>> {
    if peer.address != load_me(tx)?.address {
        return Ok(vec![peer.address.clone()]);
    }
    let person =
        |state: ChatState| if let Chat::Direct(with) = state.chat { Some(with) } else { None };
    Ok(tx.all::<ChatState>()?.into_iter().filter_map(person).collect())
}

/// What was written to someone's earlier keys is not for their new ones.
pub(crate) fn first_shared_era(tx: &Tx<'_>, peer: &Peer, chat: &Chat) -> Result<u32> {
    Ok(if peer.address == load_me(tx)?.address { 0 } else { load_chat(tx, chat)?.era })
}

/// Nor is what another of the account's devices has exchanged with other keys than this one trusts.
fn is_shared_key(tx: &Tx<'_>, peer: &Peer) -> Result<impl Fn(Option<Bytes<8>>) -> bool + use<>> {
    let (is_own, pin) =
        (peer.address == load_me(tx)?.address, load_contact(tx, &peer.address)?.pin);
    Ok(move |key| is_own || !is_other_key(key, pin))
}

/// Has every link start afresh, with a new mailbox, for a store that has lost something.
pub(crate) fn break_all_links(tx: &Tx<'_>) -> Result<()> {
    for mut contact in tx.all::<Contact>()? {
        let has_written = contact.engaged || is_request(tx, &contact.address)?;
        if has_written && contact.standing != Standing::Blocked {
            contact.checked = Time::default();
            contact.break_links();
            contact.renew_mailbox();
            tx.put(&contact)?;
        }
    }
    Ok(())
}
