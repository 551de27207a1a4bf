//! Linking and revoking devices. Only the first device holds the key that signs the list.

use restante_crypto::{CryptoError, aead, device_code::DeviceCode, envelope};
use restante_protocol::{
    Blob, Bytes, DeviceId, Problem, Secret, Transcript,
    api::account::{AddedDevice, RequestDevice, SetDevices},
    cbor,
    identity::{Device, Identity},
    limits,
};
use serde::{Deserialize, Serialize};

use super::{NewDevice, NewHome, first_device, new_device, not_listed};
use crate::{
    account::{Envelopes, InboxState, Keyring, OwnTokens, Setup, load_me},
    backup::await_handover,
    error::{Error, ErrorCode, Result},
    identity::{Contact, VerifiedIdentity},
    replica::{clean_label, device_entry},
    tx::Tx,
    wire::{DeviceEntry, Stamp, Tokens},
};

const LABEL: &[u8] = b"device-label";

/// What the first device leaves on the relay for one that it links.
#[derive(Serialize, Deserialize)]
struct Welcome {
    proof: Secret,
    identity: Identity,
    keyring: Keyring,
    tokens: Option<Tokens>,
}

/// Makes this a device that waits to be approved. Returns its code, and its request to the relay.
pub fn begin_linking(tx: &Tx<'_>, home: &NewHome) -> Result<(DeviceCode, RequestDevice)> {
    let NewDevice { signing_key, olm_key, prekeys, .. } = new_device(tx, home)?;
    let code = DeviceCode::random(&mut tx.rng());
    tx.put(&Setup::Linking { code: code.clone() })?;
    let binding = code.binding(&home.address, &signing_key, &olm_key);
    let mut padded = clean_label(&home.label)?.unwrap_or_default().into_bytes();
    padded.resize(limits::DEVICE_LABEL_BYTES, b' ');
    let label = Bytes::from_slice(&aead::seal(&code.label_key(), LABEL, &padded, &mut tx.rng()));
    let request = RequestDevice { id: code.id(), signing_key, olm_key, prekeys, binding, label };
    Ok((code, request))
}

/// Gives a device that is about to be listed the label that it has asked for, below any that it gives itself.
fn note_label(tx: &Tx<'_>, code: &DeviceCode, request: &RequestDevice) -> Result<()> {
    let padded =
        request.label.and_then(|sealed| aead::open(&code.label_key(), LABEL, &sealed).ok());
    let label = clean_label(&String::from_utf8_lossy(&padded.unwrap_or_default()))?;
    let entry = device_entry(tx, DeviceId::of(&request.signing_key))?;
    tx.put(&DeviceEntry { label: (Stamp::default(), label), seen: Some(tx.now), ..entry })
}

pub fn awaits_approval(tx: &Tx<'_>) -> Result<bool> {
    Ok(matches!(tx.get("")?, Some(Setup::Linking { .. })))
}

/// The list with the device that made `request`, unless it is listed already.
pub fn list_with_device(
    tx: &Tx<'_>,
    code: &DeviceCode,
    request: RequestDevice,
) -> Result<Option<SetDevices>> {
    let (keyring, old) = first_device(tx)?;
    if request.binding != code.binding(&old.address, &request.signing_key, &request.olm_key) {
        let message = "the code is for another account, or the relay changed the device's keys";
        return Err(Error::refused(ErrorCode::InvalidCode, message));
    }
    request.prekeys.verify(&request.signing_key).map_err(CryptoError::from)?;
    let id = DeviceId::of(&request.signing_key);
    if old.device(id).is_some() {
        return Ok(None);
    }
    Problem::at_most("devices", old.devices.len() + 1, limits::DEVICES)?;
    note_label(tx, code, &request)?;
    let identity_key = keyring.identity_key()?;
    let device = Device::certify(&old.address, &identity_key, request.signing_key, request.olm_key);
    let identity = old.clone().with_devices(&identity_key, [old.devices, vec![device]].concat());
    let welcome = cbor::encode(&Welcome {
        proof: code.proof(),
        keyring: keyring.for_linked(identity.list.generation, id)?,
        identity: identity.clone(),
        tokens: tx.single::<OwnTokens>()?.current,
    });
    let key = &request.prekeys.envelope_key;
    let welcome =
        envelope::seal(key, &welcome_context(id), &|_| Ok(welcome.clone()), &mut tx.rng())?;
    let added = AddedDevice { prekeys: request.prekeys, welcome: Some(Blob(welcome)) };
    Ok(Some(SetDevices { promotion: None, identity, added: Some(added) }))
}

pub fn list_without_device(tx: &Tx<'_>, device: DeviceId) -> Result<SetDevices> {
    let (keyring, old) = first_device(tx)?;
    if device == load_me(tx)?.device {
        let message = "the first device cannot revoke itself; log it out, or promote another";
        return Err(Error::refused(ErrorCode::FirstDevice, message));
    }
    old.device(device).ok_or_else(|| not_listed(device))?;
    let kept = old.devices.iter().filter(|listed| listed.id() != device).cloned().collect();
    Ok(SetDevices {
        promotion: None,
        identity: old.with_devices(&keyring.identity_key()?, kept),
        added: None,
    })
}

/// Opens what the first device left for this one.
pub fn accept_welcome(tx: &Tx<'_>, sealed: &[u8]) -> Result<()> {
    // Another process may have got here first.
    let Some(Setup::Linking { code }) = tx.take("")? else { return Ok(()) };
    let me = load_me(tx)?;
    let opened = tx.single::<Envelopes>()?.0.open(&welcome_context(me.device), sealed)?;
    let welcome =
        cbor::decode::<Welcome>(&opened.plaintext).ok().filter(|it| it.proof == code.proof());
    let verified = welcome.and_then(|Welcome { identity, keyring, tokens, .. }| {
        Some((VerifiedIdentity::check(identity, &me.address)?, keyring, tokens))
    });
    let (identity, keyring, tokens) = verified.ok_or_else(|| {
        let message = "this device was linked by someone who was not given its code";
        Error::refused(ErrorCode::ForgedWelcome, message)
    })?;
    tx.put(&keyring)?;
    await_handover(tx)?;
    tx.put(&Contact::own(identity.into_inner()))?;
    tx.update(|inbox: &mut InboxState| inbox.behind = Some(tx.now))?;
    tx.update(|own: &mut OwnTokens| own.current = tokens)
}

fn welcome_context(device: DeviceId) -> Transcript {
    Transcript::new("welcome").field(device)
}
