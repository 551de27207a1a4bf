//! Getting an account back from its phrase.

use restante_crypto::recovery::RecoverySecret;
use restante_protocol::{
    Address, Blob, Time,
    api::account::{AddedDevice, Recoverable, SetDevices},
    limits, public_key,
};

use super::{
    NewHome, begin_generation, merge::merge_entry, new_device, record::read_record_of_relay,
};
use crate::{
    account::Setup,
    contacts::DeadSeed,
    error::{Error, ErrorCode, Result},
    groups::{list_groups_at, merge_group},
    identity::{Contact, VerifiedIdentity, load_contact},
    model::Standing,
    tx::Tx,
};

/// Starts the generation after `old`, and returns the list that revokes every other device.
pub fn begin_recovery(
    tx: &Tx<'_>,
    home: &NewHome,
    recovery: &RecoverySecret,
    old: Recoverable,
) -> Result<SetDevices> {
    let key = public_key(&recovery.signing_key());
    let former = old
        .identity
        .and_then(|it| VerifiedIdentity::check(it, &home.address))
        .filter(|it| it.recovery_key == key);
    let former = former.ok_or_else(|| {
        Error::refused(ErrorCode::BadAnswer, "the relay's device list is not signed by this phrase")
    })?;
    // What an attempt that was cut short had yet to close.
    let unfinished = tx.all::<DeadSeed>()?;
    let (device, generation) = (new_device(tx, home)?, former.list.generation);
    let identity =
        begin_generation(tx, &device, recovery, generation.saturating_add(1), old.invite_only)?;
    let seed =
        |device| DeadSeed { device, seed: recovery.generation(generation).mailbox_seed(device) };
    former.device_ids().map(seed).chain(unfinished).try_for_each(|seed| tx.put(&seed))?;
    if let Some(record) = &old.record {
        restore_record(tx, recovery, &home.address, record)?;
    }
    greet_senders(tx, &old.waiting)?;
    list_groups_at(tx, Time::default())?;
    tx.put(&Setup::Recovering)?;
    Ok(SetDevices { identity, added: Some(AddedDevice { prekeys: device.prekeys, welcome: None }) })
}

/// The messages of strangers who were heard are not owed to this device, so they are left out.
fn restore_record(
    tx: &Tx<'_>,
    recovery: &RecoverySecret,
    address: &Address,
    sealed: &Blob,
) -> Result<()> {
    let Some(record) = read_record_of_relay(tx, Some(sealed), Some(recovery))? else {
        tracing::warn!("the recovery record is damaged, so the contacts do not come back");
        return Ok(());
    };
    let others = record
        .contacts
        .into_iter()
        .filter(|it| it.address != *address && it.standing != Standing::Stranger);
    others.map(Contact::from).try_for_each(|contact| tx.put(&contact))?;
    record.groups.into_iter().try_for_each(|group| merge_group(tx, group, true))?;
    record.choices.into_iter().try_for_each(|choice| merge_entry(tx, choice))
}

/// Their mail was for the lost device. They send it again once they hear from this one.
fn greet_senders(tx: &Tx<'_>, senders: &[Address]) -> Result<()> {
    for sender in senders.iter().take(limits::LANE_ENTRIES as usize) {
        let mut contact = load_contact(tx, sender)?;
        if contact.standing != Standing::Blocked && !contact.is_trusted_with_routes() {
            contact.break_links();
            tx.put(&contact)?;
        }
    }
    Ok(())
}
