//! What the account knows of each of its devices. The relay is told none of it.

use restante_protocol::{DeviceId, Problem, identity::Identity, limits};

use crate::{
    account::{RecordState, load_me},
    error::{Error, ErrorCode, Result},
    link::tell_own_devices,
    tx::{Record, Tx},
    wire::{DeviceEntry, OwnNote, is_safe_to_show},
};

impl Record for DeviceEntry {
    const KIND: &'static str = "device";

    fn key(&self) -> Vec<u8> {
        self.device.as_ref().to_vec()
    }
}

pub(crate) fn device_entry(tx: &Tx<'_>, device: DeviceId) -> Result<DeviceEntry> {
    let blank = || DeviceEntry { device, label: Default::default(), seen: None, generation: None };
    Ok(tx.get(device)?.unwrap_or_else(blank))
}

pub(crate) fn merge_device(tx: &Tx<'_>, other: DeviceEntry) -> Result<()> {
    let known = device_entry(tx, other.device)?;
    tx.put(&DeviceEntry {
        device: known.device,
        label: known.label.max(other.label),
        seen: known.seen.max(other.seen).min(Some(tx.now)),
        generation: known.generation.into_iter().chain(other.generation).min(),
    })
}

/// A label without the space around it, or none for an empty one.
pub(crate) fn clean_label(label: &str) -> Result<Option<String>> {
    let label = label.trim();
    Problem::at_most("bytes in a label", label.len(), limits::DEVICE_LABEL_BYTES)?;
    if !label.chars().all(is_safe_to_show) {
        return Err(Error::invalid(ErrorCode::InvalidLabel, "a label is one line of plain text"));
    }
    Ok((!label.is_empty()).then(|| label.to_owned()))
}

/// Names this device.
pub fn set_label(tx: &Tx<'_>, label: &str) -> Result<()> {
    let entry = device_entry(tx, load_me(tx)?.device)?;
    tx.update(RecordState::change_now)?;
    share(tx, DeviceEntry { label: (tx.stamp(entry.label.0), clean_label(label)?), ..entry })
}

/// Tells the other devices that this one is in use.
pub(crate) fn note_seen(tx: &Tx<'_>) -> Result<()> {
    share(tx, device_entry(tx, load_me(tx)?.device)?)
}

fn share(tx: &Tx<'_>, entry: DeviceEntry) -> Result<()> {
    let entry = DeviceEntry { seen: Some(tx.now), ..entry };
    tx.put(&entry)?;
    tell_own_devices(tx, OwnNote::Device(entry), None)
}

pub(crate) fn forget_unlisted_devices(tx: &Tx<'_>, identity: &Identity) -> Result<()> {
    let mut entries = tx.all::<DeviceEntry>()?.into_iter().map(|entry| entry.device);
    entries.try_for_each(|device| match identity.device(device) {
        Some(_) => Ok(()),
        None => tx.delete::<DeviceEntry>(device),
    })
}
