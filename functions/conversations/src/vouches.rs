//! Whether a device may still act for its account, in the word of the account's own relay.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use restante_protocol::{
    Address, Code, Problem, PublicKey, Time, api::federation::Evidence, auth::Authorization,
    identity::Identity, limits,
};
use restante_runtime::auth::unknown_device;

use crate::Conversations;

/// Past this many, an instance forgets them all and asks again.
const CACHED_DEVICES: usize = 10_000;

/// An address, its recovery key, and the signing key of one of its devices.
type Device = (Address, PublicKey, PublicKey);

/// The devices that other relays have vouched for to this instance, and until when that is believed.
#[derive(Default)]
pub(crate) struct Vouches(Mutex<BTreeMap<Device, Time>>);

impl Vouches {
    fn holds(&self, device: &Device, now: Time) -> bool {
        self.lock().get(device).is_some_and(|until| now < *until)
    }

    fn remember(&self, device: Device, asked: Time) {
        let mut cache = self.lock();
        if cache.len() >= CACHED_DEVICES {
            cache.clear();
        }
        cache.insert(device, asked + limits::VOUCH_LIFE);
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Device, Time>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Conversations {
    /// Completes [`Self::check_device`] for an account at another relay. It comes after the caller's
    /// seat or invitation has been checked, so that no stranger can have this relay call another.
    pub(crate) async fn check_vouched(
        &self,
        proof: &Authorization,
        identity: &Identity,
    ) -> Result<(), Problem> {
        let (address, pin, now) = (&identity.address, identity.recovery_key, self.context.now());
        let device = (address.clone(), pin, proof.key);
        if !self.context.hosts(address) && !self.vouches.holds(&device, now) {
            self.confirm_device(address, pin, proof.key).await?;
            self.vouches.remember(device, now);
        }
        Ok(())
    }

    /// Asks afresh, here or at another relay. It fails with `unknown_device`, `suspended`, `not_local`
    /// or `unavailable`.
    pub(crate) async fn confirm_device(
        &self,
        address: &Address,
        pin: PublicKey,
        key: PublicKey,
    ) -> Result<(), Problem> {
        match Box::pin(self.delivery.identity_behind(address, Evidence::Key(key))).await {
            Ok(Some(identity)) if identity.recovery_key == pin => Ok(()),
            Ok(_) => Err(unknown_device()),
            Err(problem) if matches!(problem.error, Code::Suspended | Code::NotLocal) => {
                Err(problem)
            }
            Err(problem) => Err(Problem::new(
                Code::Unavailable,
                format!("a device could not be checked with its relay: {problem}"),
            )),
        }
    }
}
