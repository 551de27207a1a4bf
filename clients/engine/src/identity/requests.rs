//! Strangers who have written, and wait for an answer.

use restante_protocol::Address;
use serde::{Deserialize, Serialize};

use super::load_contact;
use crate::{
    account::{InboxState, RecordState},
    error::Result,
    model::{Chat, Standing},
    tx::{Record, Tx},
};

/// Strangers who have written and not been answered. From this many on, the relay is told to
/// refuse mail by name. What it has taken by then is still shown.
const REQUESTS: u64 = 1_000;
/// Only a relay that does not refuse, or a leaked delivery token, can bring this many.
const MOST_REQUESTS: u64 = 20_000;

/// Marks a stranger who has written, so that such can be counted.
#[derive(Serialize, Deserialize)]
struct MessageRequest(Address);

impl Record for MessageRequest {
    const KIND: &'static str = "request";

    fn key(&self) -> Vec<u8> {
        self.0.as_ref().to_vec()
    }

    fn shown_in(&self) -> Option<Chat> {
        Some(self.0.clone().into())
    }
}

pub(crate) fn is_request(tx: &Tx<'_>, address: &Address) -> Result<bool> {
    Ok(tx.get::<MessageRequest>(address)?.is_some())
}

/// Counts a stranger who writes for the first time. Returns false if there are too many.
pub(crate) fn admit_stranger(tx: &Tx<'_>, address: &Address) -> Result<bool> {
    if load_contact(tx, address)?.standing != Standing::Stranger || is_request(tx, address)? {
        return Ok(true);
    }
    let waiting = tx.count::<MessageRequest>()?;
    if waiting >= MOST_REQUESTS {
        return Ok(false);
    }
    tx.put(&MessageRequest(address.clone()))?;
    tx.update(RecordState::change_now)?;
    note_crowd(tx).map(|()| true)
}

/// A stranger has been answered or blocked.
pub(crate) fn end_request(tx: &Tx<'_>, address: &Address) -> Result<()> {
    tx.take::<MessageRequest>(address)?.map_or(Ok(()), |_| note_crowd(tx))
}

pub(crate) fn note_crowd(tx: &Tx<'_>) -> Result<()> {
    let crowded = tx.count::<MessageRequest>()? >= REQUESTS;
    tx.update(|inbox: &mut InboxState| inbox.crowded = crowded)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        account::is_crowded,
        fixture::{Fixture, address},
    };

    #[test]
    fn the_relay_is_to_refuse_strangers_while_a_thousand_wait() {
        let alice = Fixture::new("alice");
        alice.with(|tx| tx.fill::<MessageRequest>(998));
        for (name, crowded) in [("bob", false), ("carol", true)] {
            assert!(alice.with(|tx| admit_stranger(tx, &address(name))));
            assert_eq!(alice.with(is_crowded), crowded);
        }
        alice.with(|tx| end_request(tx, &address("bob")));
        assert!(!alice.with(is_crowded));
    }

    #[test]
    fn only_so_many_strangers_wait_for_an_answer() {
        let alice = Fixture::new("alice");
        alice.with(|tx| tx.fill::<MessageRequest>(19_999));
        let admits = |name: &str| alice.with(|tx| admit_stranger(tx, &address(name)));
        assert_eq!(["bob", "carol", "bob"].map(admits), [true, false, true]);
    }
}
