//! The user's settings.

use std::{collections::BTreeSet, time::Duration};

use restante_protocol::{
    Address,
    api::{mailbox::Retention, wake::WakeToken},
};
use serde::{Deserialize, Serialize};

use crate::{error::Result, jobs::Job, tx::Record};

/// An account's settings. Each is off, or at its longest, until it is set. All but the wake token
/// hold on every device of the account, and outlast a recovery.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Settings {
    /// Gives the relay no wake token, tells nobody of typing, and never steps down to the identified
    /// route without `Client::allow_identified`.
    pub lockdown: bool,
    /// Lets contacts see when the account has a device connected.
    pub presence: bool,
    /// Tells nobody when the user is typing.
    pub hide_typing: bool,
    /// Sends cover traffic while connected.
    pub cover: bool,
    /// How long new mailboxes keep mail that this device has not collected.
    pub mailbox_retention: Retention,
    /// Deletes messages from the account's devices once they are this old.
    pub history_retention: Option<Duration>,
    /// Where the relay sends this device a push, without content, when mail comes and no socket is bound.
    pub wake_token: Option<WakeToken>,
    /// Has this account's relay forward what is for other relays, which then see no IP address.
    /// Presence and calls across relays need a socket of their own, and are refused.
    pub via_home_relay: bool,
    /// Accepted contacts whose invitations to identity groups are accepted without asking.
    pub join_groups_of: BTreeSet<Address>,
}

impl Record for Settings {
    const KIND: &'static str = "settings";

    fn jobs(&self) -> Vec<Job> {
        vec![Job::PublishWakeToken]
    }

    /// The most private choice, since the user's is not known.
    fn when_damaged() -> Result<Option<Self>> {
        Ok(Some(Self { lockdown: true, via_home_relay: true, ..Self::default() }))
    }
}

impl Settings {
    /// The choices that add privacy, and can neither delete nor disclose anything.
    pub(crate) fn private_part(&self) -> Self {
        let Self { lockdown, hide_typing, cover, via_home_relay, .. } = *self;
        Self { lockdown, hide_typing, cover, via_home_relay, ..Self::default() }
    }
}
