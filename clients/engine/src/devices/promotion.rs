//! Making another device the first. The list changes first, and the secrets follow it end to end.
//! The device that had them forgets them once its successor says that they have come.

use std::collections::BTreeMap;

use restante_crypto::recovery::GenerationSecret;
use restante_protocol::{DeviceId, Secret, api::account::SetDevices, public_key};

use super::{first_device, list_devices, not_listed};
use crate::{
    account::{Keyring, load_me},
    error::Result,
    identity::own_identity,
    link::enqueue_for,
    tx::Tx,
    wire::{OwnNote, Payload},
};

/// The list with `device` at its head, unless it is there already.
pub fn list_with_first(tx: &Tx<'_>, device: DeviceId) -> Result<Option<SetDevices>> {
    let listed = list_devices(tx)?.into_iter().find(|listed| listed.device == device);
    if listed.ok_or_else(|| not_listed(device))?.first {
        return Ok(None);
    }
    let (keyring, old) = first_device(tx)?;
    let mut devices = old.devices.clone();
    devices.sort_by_key(|listed| listed.id() != device);
    let identity = old.with_devices(&keyring.identity_key()?, devices);
    Ok(Some(SetDevices { identity, added: None }))
}

/// It may come before the list that names this device.
pub(crate) fn take_promotion(
    tx: &Tx<'_>,
    sender: DeviceId,
    identity_seed: Secret,
    generations: BTreeMap<u32, GenerationSecret>,
) -> Result<()> {
    let identity = own_identity(tx)?;
    if public_key(&identity_seed.signing_key()) != identity.identity_key {
        return Ok(());
    }
    tx.amend("", |keyring: &mut Keyring| {
        keyring.identity_seed = Some(identity_seed);
        keyring.generations.extend(generations);
    })?;
    enqueue_for(tx, &identity.address, sender, Payload::Own(OwnNote::Promoted))
}

pub(crate) fn note_promoted(tx: &Tx<'_>, sender: DeviceId) -> Result<()> {
    let identity = own_identity(tx)?;
    if identity.first_device() == Some(sender) && sender != load_me(tx)?.device {
        tx.amend("", |keyring: &mut Keyring| keyring.step_down(identity.list.generation))?;
    }
    Ok(())
}
