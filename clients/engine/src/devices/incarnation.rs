//! Giving a relay back what it has lost in a restore from an old copy.

use restante_protocol::api::{account::RestoreDevices, conversation::MemberKeys};
use serde::{Deserialize, Serialize};

use crate::{
    account::{Prekeys, RecordState, load_keyring, load_me, rotate_tokens},
    error::Result,
    groups::{check_all_groups, republish_groups},
    identity::{Contact, amend_contacts, load_contact, load_peers, own_identity},
    tx::{Record, Tx},
};

/// The relay's last incarnation that this device has answered.
#[derive(Default, Serialize, Deserialize)]
struct Incarnation(u64);

impl Record for Incarnation {
    const KIND: &'static str = "incarnation";
}

pub fn is_new_incarnation(tx: &Tx<'_>, number: u64) -> Result<bool> {
    Ok(tx.single::<Incarnation>()?.0 < number)
}

/// The account's devices, as this one knows them.
pub fn known_devices(tx: &Tx<'_>) -> Result<RestoreDevices> {
    let me = load_me(tx)?;
    let peers = load_peers(tx, &load_contact(tx, &me.address)?)?.into_iter();
    let own = tx.single::<Prekeys>()?.signed.map(|prekeys| (me.device, prekeys));
    let prekeys = peers.filter_map(|peer| Some((peer.device, peer.prekeys?))).chain(own).collect();
    let keys = MemberKeys { identity: own_identity(tx)?, prekeys };
    Ok(RestoreDevices { keys, invite_only: load_keyring(tx)?.invite_only })
}

/// Has everything published again that the restore may have undone.
pub fn adopt_incarnation(tx: &Tx<'_>, number: u64) -> Result<()> {
    // The restored tokens may be known to someone who has been blocked or revoked since.
    let is_first = own_identity(tx)?.first_device() == Some(load_me(tx)?.device);
    if is_first {
        rotate_tokens(tx, false)?;
    }
    amend_contacts(tx, Contact::register_link_again)?;
    tx.update(RecordState::change_now)?;
    republish_groups(tx, is_first)?;
    // A fanout that was under way may have met an old list of devices.
    check_all_groups(tx)?;
    tx.put(&Incarnation(number))
}
