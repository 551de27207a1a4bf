//! The people that this account knows: their keys, the routes to and from them, and the user's
//! decisions about them.

mod following;
mod grants;
mod keys;
mod links;
mod lookup;
mod mailboxes;
mod own;
mod resync;
mod sharing;
mod standing;
mod timers;
mod trust;

use restante_protocol::{Address, Time};
use serde::Serialize;

use crate::{
    account::{ambiguous, load_me, parse_name, relay_has_login},
    error::Result,
    identity::{Contact, load_peers},
    link::planned_route,
    model::{AccountState, Route, Standing},
    tx::Tx,
};

pub use following::{Followed, has_no_changes, next_changes, take_changes};
pub(crate) use grants::adopt_grant;
pub use grants::{
    LinkUpdate, Preparation, grant_routes, link_update, mailbox_due, note_link_updated, preparation,
};
pub(crate) use keys::adopt_identity;
pub use links::{ContactLink, LinkOptions, accept_link, invitation_by_link, link_scope, new_link};
pub(crate) use lookup::next_lookup;
pub use lookup::{
    LookupPlan, adopt_found, adopt_unknown, ends_contact, lookup_due, plan_lookup, postpone_recheck,
};
pub use mailboxes::{
    DeadSeed, begin_mailbox, forget_dead_seed, mailboxes_to_close, note_mailbox_closed,
    note_mailbox_taken, note_token_refused, open_mailbox,
};
pub(crate) use mailboxes::{Mailbox, closing_due, mailbox_is_gone};
pub use own::{adopt_own_identity, finish_prekey_upload, note_tokens_published, rotate_routes};
pub use resync::tend_links;
pub(crate) use sharing::{is_later_decision, merge_contact};
pub(crate) use standing::set_standing;
pub use standing::{accept_contact, allow_identified, block_contact, read_chat};
pub(crate) use timers::{check_timer, take_timer};
pub use trust::{key_to_trust, show_safety_number, trust_contact};

/// Someone this account knows of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ContactInfo {
    /// Their address.
    pub address: Address,
    /// What the user has decided about them.
    pub standing: Standing,
    /// The route that the next message will try first.
    pub route: Route,
    /// How many devices they have.
    pub devices: usize,
    /// How many of those are skipped for want of valid keys. Their mail waits in the outbox.
    pub devices_without_keys: usize,
    /// Whether they have new keys that wait to be trusted.
    pub identity_changed: bool,
    /// Whether their account is in use.
    pub account: AccountState,
    // Outside the compatibility promise: when this device replaces its mailbox for them.
    #[doc(hidden)]
    #[serde(skip)]
    pub mailbox_renewal: Option<Time>,
}

/// Everyone this account has written to, heard from or blocked.
pub fn list_contacts(tx: &Tx<'_>) -> Result<Vec<ContactInfo>> {
    let me = load_me(tx)?.address;
    let info = |contact: Contact| {
        let peers = load_peers(tx, &contact)?;
        let skipped = peers.iter().filter(|peer| peer.keys_refused && peer.lacks_keys());
        Ok(ContactInfo {
            devices_without_keys: skipped.count(),
            route: planned_route(tx, &contact)?,
            standing: contact.standing,
            devices: contact.identity.map_or(0, |identity| identity.devices.len()),
            identity_changed: contact.changed.is_some(),
            account: contact.account,
            mailbox_renewal: contact.mailbox.map(|_| contact.mailbox_due.max(tx.now)),
            address: contact.address,
        })
    };
    tx.all::<Contact>()?.into_iter().filter(|contact| contact.address != me).map(info).collect()
}

/// The person that `text` names, seen from this account's relay.
pub fn parse_address(tx: &Tx<'_>, text: &str) -> Result<Address> {
    let (home, has_login) = (load_me(tx)?.relay.domain, relay_has_login(tx)?);
    let address = parse_name(text, &home, has_login)?;
    if has_login == Some(false) || tx.get::<Contact>(&address)?.is_some() {
        return Ok(address);
    }
    // A user id can be spelled exactly like an address, as `john.doe.jr` is.
    let user = Address::of_user(text.trim(), &home)?;
    if tx.get::<Contact>(&user)?.is_some() { Err(ambiguous(&address, &user)) } else { Ok(address) }
}
