//! Getting an account back from its phrase.

use restante_crypto::recovery::RecoverySecret;
use restante_protocol::{
    Address, Blob, DeviceId, Problem, Time,
    api::account::{AddedDevice, Recoverable, SetDevices},
    limits, public_key,
};

use super::{
    NewHome, begin_generation, merge::merge_entry, new_device, record::read_record_of_relay,
};
use crate::{
    account::{RecordState, Setup, load_keyring},
    backup::begin_restore,
    contacts::DeadSeed,
    error::{Error, ErrorCode, Result},
    groups::{list_groups_at, merge_group},
    identity::{Contact, VerifiedIdentity, load_contact},
    link::tell_own_devices,
    model::Standing,
    replica::{device_entry, forget_unlisted_devices, seed_generation},
    tx::Tx,
    wire::{DeviceEntry, OwnNote},
};

/// Starts the generation after `old`, and returns its list. That revokes every other device, unless
/// they are to be kept.
pub fn begin_recovery(
    tx: &Tx<'_>,
    home: &NewHome,
    recovery: &RecoverySecret,
    old: Recoverable,
    keeps_devices: bool,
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
    let mut kept = former.devices.clone();
    kept.retain(|it| keeps_devices && !old.logged_out.contains(&it.id()));
    Problem::at_most("devices, with those that are kept", kept.len() + 1, limits::DEVICES)?;
    let next = generation.saturating_add(1);
    let identity = begin_generation(tx, &device, recovery, next, old.invite_only, &kept)?;
    unfinished.iter().try_for_each(|seed| tx.put(seed))?;
    let restore = |record| restore_record(tx, recovery, &home.address, record);
    let backup_version = old.record.as_ref().map_or(Ok(0), restore)?;
    for device in former.device_ids() {
        let joined = seed_generation(tx, device, generation)?;
        if identity.device(device).is_some() {
            keep_device(tx, device, joined)?;
        } else {
            tx.put(&DeadSeed { device, seed: recovery.generation(joined).mailbox_seed(device) })?;
        }
    }
    forget_unlisted_devices(tx, &identity)?;
    if !kept.is_empty() {
        let key = load_keyring(tx)?.current_archive_key().cloned();
        key.map_or(Ok(()), |key| tell_own_devices(tx, OwnNote::ArchiveKey(key), None))?;
    }
    begin_restore(tx, backup_version)?;
    greet_senders(tx, &old.waiting)?;
    list_groups_at(tx, Time::default())?;
    tx.put(&Setup::Recovering)?;
    Ok(SetDevices { identity, added: Some(AddedDevice { prekeys: device.prekeys, welcome: None }) })
}

/// It goes on with the mailboxes of the generation in which it `joined`.
fn keep_device(tx: &Tx<'_>, device: DeviceId, joined: u32) -> Result<()> {
    tx.take::<DeadSeed>(device)?;
    let entry = DeviceEntry { generation: Some(joined), ..device_entry(tx, device)? };
    tx.put(&entry)?;
    tx.update(RecordState::change_now)?;
    tell_own_devices(tx, OwnNote::Device(entry), None)
}

/// Returns the version that the backup had when the record was written. The messages of strangers
/// who were heard are not owed to this device, so they are left out.
fn restore_record(
    tx: &Tx<'_>,
    recovery: &RecoverySecret,
    address: &Address,
    sealed: &Blob,
) -> Result<u64> {
    let Some(record) = read_record_of_relay(tx, Some(sealed), Some(recovery))? else {
        tracing::warn!("the recovery record is damaged, so the contacts do not come back");
        return Ok(0);
    };
    let others = record
        .contacts
        .into_iter()
        .filter(|it| it.address != *address && it.standing != Standing::Stranger);
    others.map(Contact::from).try_for_each(|contact| tx.put(&contact))?;
    record.groups.into_iter().try_for_each(|group| merge_group(tx, group, true))?;
    record.choices.into_iter().try_for_each(|choice| merge_entry(tx, choice))?;
    Ok(record.backup)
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
