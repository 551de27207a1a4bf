//! This device's place in the account: creating it, linking, revoking and recovering.

mod incarnation;
mod linking;
mod merge;
mod old_copy;
mod record;
mod recovery;
mod register;
mod relinking;

use restante_crypto::recovery::RecoverySecret;
use restante_protocol::{
    Address, DeviceId, PublicKey, Secret,
    identity::{Device, Identity},
    prekey::SignedPrekeys,
    public_key,
};
use serde::Serialize;

use crate::{
    account::{
        Endpoints, Joined, Keyring, Me, RecordState, Setup, create_prekeys, load_me,
        set_relay_has_login,
    },
    error::{Error, ErrorCode, Result},
    groups::{LISTING_PAUSE, list_groups_at},
    identity::{Contact, own_identity},
    tx::Tx,
    wire::ArchiveKey,
};

pub use incarnation::{adopt_incarnation, is_new_incarnation, known_devices};
pub use linking::{
    accept_welcome, awaits_approval, begin_linking, list_with_device, list_without_device,
};
pub(crate) use merge::merge_entry;
pub(crate) use old_copy::{OldCopy, is_old_copy};
pub use old_copy::{note_old_copy, renew_old_copy};
pub use record::{merge_recovery_record, note_record_saved, seal_recovery_record};
pub(crate) use record::{reading_due, record_due};
pub use recovery::begin_recovery;
pub use register::{begin_deletion, begin_registration, finish_registration};
pub use relinking::note_revoked;

/// One device of the account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its id.
    pub device: DeviceId,
    /// Whether it links and revokes the others.
    pub first: bool,
    /// Whether it is the one asking.
    pub current: bool,
}

/// A new device's public keys.
pub(crate) struct NewDevice {
    pub(crate) me: Me,
    pub(crate) signing_key: PublicKey,
    pub(crate) olm_key: PublicKey,
    pub(crate) prekeys: SignedPrekeys,
}

pub fn list_devices(tx: &Tx<'_>) -> Result<Vec<DeviceInfo>> {
    let (identity, me) = (own_identity(tx)?, load_me(tx)?.device);
    let first = identity.first_device();
    let info = |device| DeviceInfo { device, first: first == Some(device), current: device == me };
    Ok(identity.device_ids().map(info).collect())
}

/// The address and the relay that a home is being set up for.
pub struct NewHome {
    pub address: Address,
    pub relay: Endpoints,
    pub has_login: bool,
}

/// Makes this device's keys, in place of whatever an unfinished set-up or a revoked device left.
pub(crate) fn new_device(tx: &Tx<'_>, home: &NewHome) -> Result<NewDevice> {
    check_vacant(tx)?;
    relinking::clear_home(tx, &home.address)?;
    let signing_seed = Secret::random(&mut tx.rng());
    let signing_key = public_key(&signing_seed.signing_key());
    let (address, relay) = (home.address.clone(), home.relay.clone());
    let me = Me { address, device: DeviceId::of(&signing_key), signing_seed, relay };
    tx.put(&me)?;
    set_relay_has_login(tx, home.has_login)?;
    if tx.get::<Joined>("")?.is_none() {
        tx.put(&Joined(tx.now))?;
    }
    tx.put(&RecordState { merged: tx.now, ..RecordState::default() })?;
    list_groups_at(tx, tx.now + LISTING_PAUSE)?;
    let (olm_key, prekeys) = create_prekeys(tx, &me.signing_seed.signing_key())?;
    Ok(NewDevice { me, signing_key, olm_key, prekeys })
}

pub fn check_vacant(tx: &Tx<'_>) -> Result<()> {
    match tx.get::<Me>("")? {
        Some(me) if tx.get::<Setup>("")?.is_none() => Err(Error::refused(
            ErrorCode::AlreadyInitialized,
            format!("this home already holds {}", me.address),
        )),
        _ => Ok(()),
    }
}

/// Makes `device` the first and only one of a generation.
pub(crate) fn begin_generation(
    tx: &Tx<'_>,
    device: &NewDevice,
    recovery: &RecoverySecret,
    generation: u32,
    invite_only: bool,
) -> Result<Identity> {
    let address = &device.me.address;
    let identity_seed = Secret::random(&mut tx.rng());
    let identity_key = identity_seed.signing_key();
    let certificate = Device::certify(address, &identity_key, device.signing_key, device.olm_key);
    let identity = Identity::found(
        address.clone(),
        &recovery.signing_key(),
        &identity_key,
        generation,
        certificate,
    );

    let secret = recovery.generation(generation);
    tx.put(&Keyring {
        invite_only,
        account_secret: recovery.account_secret(),

        mailbox_seed: secret.mailbox_seed(device.me.device),
        generations: (1..=generation).map(|number| (number, recovery.generation(number))).collect(),
        archive_keys: vec![ArchiveKey {
            since: identity.list,
            key: secret.archive_key(identity.list.version),
        }],
        identity_seed: Some(identity_seed),
        exposed: None,
    })?;
    tx.put(&Contact::own(identity.clone()))?;
    Ok(identity)
}
