//! The device's two listeners on the relay: one for its inbox, and one for all of its mailboxes.

use restante_protocol::{
    Bytes,
    api::wake::{SetInboxWake, SetMailboxWake, WakeToken},
};
use serde::{Deserialize, Serialize};

use super::{mailbox_tokens::mailbox_seed_in_use, settings::Settings};
use crate::{
    error::Result,
    jobs::Job,
    tx::{Record, Tx},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listener {
    Inbox,
    Mailboxes,
}

/// The last generation under which each listener was bound.
#[derive(Default, Serialize, Deserialize)]
struct Generations([u64; 2]);

impl Record for Generations {
    const KIND: &'static str = "generations";
}

/// The wake token that each of the device's two listeners was last given.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PublishedWake {
    inbox: Option<WakeToken>,
    mailboxes: Option<WakeToken>,
    /// The mailboxes' listener may have lost its token.
    pub(crate) unsure: bool,
}

impl Record for PublishedWake {
    const KIND: &'static str = "published-wake";

    fn jobs(&self) -> Vec<Job> {
        vec![Job::PublishWakeToken]
    }
}

/// What the relay must be told about waking this device.
pub struct WakeUpdate {
    pub inbox: Option<SetInboxWake>,
    pub mailboxes: Option<SetMailboxWake>,
}

/// The generation for the next bind, above `floor`.
pub fn next_generation(tx: &Tx<'_>, listener: Listener, floor: u64) -> Result<u64> {
    // From a random start, or equal counts would join the two listeners in the relay's table.
    let start = (u64::from_be_bytes(Bytes::random(&mut tx.rng()).0) >> 16) + 1;
    tx.update(|Generations(all): &mut Generations| {
        let last = &mut all[listener as usize];
        *last = if *last == 0 { start } else { *last }.max(floor) + 1;
        *last
    })
}

pub fn last_generation(tx: &Tx<'_>, listener: Listener) -> Result<u64> {
    Ok(tx.single::<Generations>()?.0[listener as usize])
}

pub fn wake_update(tx: &Tx<'_>) -> Result<WakeUpdate> {
    let (settings, published) = (tx.single::<Settings>()?, tx.single::<PublishedWake>()?);
    let token = settings.wake_token.filter(|_| !settings.lockdown);
    let is_behind = published.mailboxes != token || (published.unsure && token.is_some());
    let seed = if is_behind { mailbox_seed_in_use(tx)? } else { None };
    Ok(WakeUpdate {
        inbox: (published.inbox != token).then(|| SetInboxWake { token: token.clone() }),
        mailboxes: seed.map(|seed| SetMailboxWake { listener: seed.listener_key(), token }),
    })
}

pub fn note_wake_published(
    tx: &Tx<'_>,
    listener: Listener,
    token: Option<WakeToken>,
) -> Result<()> {
    tx.update(|published: &mut PublishedWake| match listener {
        Listener::Inbox => published.inbox = token,
        Listener::Mailboxes => (published.mailboxes, published.unsure) = (token, false),
    })
}
