//! Keeping the relay stocked with this device's prekeys.
//!
//! Private halves are stored before their public halves leave, and an upload whose answer was lost
//! is repeated exactly.

use std::time::Duration;

use ed25519_dalek::SigningKey;
use restante_crypto::device::{EnvelopeKeys, OlmAccount};
use restante_protocol::{
    PublicKey, Time,
    api::account::{PrekeyBatch, PrekeyStock, PublishPrekeys},
    cbor, limits,
    prekey::SignedPrekeys,
};
use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    jobs::Job,
    tx::{Record, Tx, keys_are_damaged},
};

/// Olm keeps one previous last-resort key, which must outlast 30 days of mail.
pub(crate) const SIGNED_PREKEY_LIFE: Duration = limits::days(32);
/// An envelope key is kept for two lives after it is replaced. So it can be written to for this long after it was last current.
pub(crate) const PREKEYS_GOOD_FOR: Duration = limits::days(2 * 32 - 30);

#[derive(Serialize, Deserialize)]
pub(crate) struct Olm(pub(crate) OlmAccount);

impl Record for Olm {
    const KIND: &'static str = "olm";

    fn when_damaged() -> Result<Option<Self>> {
        Err(keys_are_damaged())
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Envelopes(pub(crate) EnvelopeKeys);

impl Record for Envelopes {
    const KIND: &'static str = "envelope-keys";
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Prekeys {
    /// As the relay last reported it.
    pub(crate) stock: PrekeyStock,
    /// The relay hands out keys whose private halves are not here: this store was restored.
    pub(crate) lost: bool,
    pub(crate) serial: u32,
    pub(crate) signed: Option<SignedPrekeys>,
    pub(crate) rotated: Time,
    pub(crate) upload: Option<PublishPrekeys>,
}

impl Record for Prekeys {
    const KIND: &'static str = "prekeys";

    fn jobs(&self) -> Vec<Job> {
        vec![Job::PublishPrekeys]
    }
}

impl Prekeys {
    fn needs_batch(&self) -> bool {
        self.lost || self.stock.remaining <= limits::PREKEY_REFILL_AT
    }

    fn needs_rotation(&self, now: Time) -> bool {
        now.since(self.rotated) >= SIGNED_PREKEY_LIFE
    }
}

pub(crate) fn create_prekeys(
    tx: &Tx<'_>,
    device: &SigningKey,
) -> Result<(PublicKey, SignedPrekeys)> {
    let (mut olm, mut envelopes) = (Olm(OlmAccount::generate()), Envelopes::default());
    let signed = olm.0.rotate(&mut envelopes.0, device, 1, &mut tx.rng());
    tx.put(&olm)?;
    tx.put(&envelopes)?;
    tx.put(&Prekeys {
        serial: 1,
        signed: Some(signed.clone()),
        rotated: tx.now,
        ..Prekeys::default()
    })?;
    Ok((olm.0.public_key(), signed))
}

pub(crate) fn load_olm(tx: &Tx<'_>) -> Result<Olm> {
    Ok(tx.get("")?.ok_or(cbor::Malformed)?)
}

pub fn next_prekey_upload(tx: &Tx<'_>, device: &SigningKey) -> Result<Option<PublishPrekeys>> {
    let mut state: Prekeys = tx.single()?;
    if state.upload.is_none() && (state.needs_batch() || state.needs_rotation(tx.now)) {
        let (mut olm, mut upload) = (load_olm(tx)?, PublishPrekeys::default());
        if state.needs_rotation(tx.now) {
            (state.serial, state.rotated) = (state.serial.saturating_add(1), tx.now);
            let rotate = |keys: &mut Envelopes| {
                olm.0.rotate(&mut keys.0, device, state.serial, &mut tx.rng())
            };
            upload.signed = Some(tx.update(rotate)?);
            state.signed.clone_from(&upload.signed);
        }
        if state.needs_batch() {
            let (number, keys) = (state.stock.next_batch, olm.0.one_time_keys(device));
            upload.one_time =
                Some(PrekeyBatch { number, keys, replace: std::mem::take(&mut state.lost) });
        }
        state.upload = Some(upload);
        tx.put(&olm)?;
        tx.put(&state)?;
    }
    Ok(state.upload)
}

pub(crate) fn prekeys_due(tx: &Tx<'_>) -> Result<Time> {
    let state: Prekeys = tx.single()?;
    let now = state.upload.is_some() || state.needs_batch();
    Ok(if now { Time::default() } else { state.rotated + SIGNED_PREKEY_LIFE })
}

/// Takes the relay's answer to an upload: its stock, or the serial that it already has.
pub(crate) fn note_prekeys_published(
    tx: &Tx<'_>,
    answer: std::result::Result<PrekeyStock, u64>,
) -> Result<()> {
    tx.update(|state: &mut Prekeys| {
        state.upload = None;
        match answer {
            Ok(stock) => state.stock = stock,
            // A copy of this store got further, so the prekeys go again with a higher serial.
            Err(serial) => {
                (state.serial, state.rotated) =
                    (serial.try_into().unwrap_or(u32::MAX), Time::default());
            }
        }
    })
}

/// Replaces the published keys that a later copy of this store may have made.
pub(crate) fn replace_prekeys(tx: &Tx<'_>, published: Option<&SignedPrekeys>) -> Result<()> {
    tx.update(|state: &mut Prekeys| {
        state.lost = true;
        // Every rotation drops an old key, for which mail may be waiting.
        if state.signed.as_ref() != published {
            let serial = published.map_or(0, |keys| keys.serial);
            (state.serial, state.rotated) = (state.serial.max(serial), Time::default());
        }
    })
}

/// Has the published keys replaced, for a store that has lost some of them.
pub(crate) fn distrust_prekeys(tx: &Tx<'_>) -> Result<()> {
    // Once a day at most, since anyone can send what looks like such a loss.
    if tx.first_sight("lost-prekeys", tx.now.periods(limits::DAY).to_be_bytes())? {
        tx.update(|state: &mut Prekeys| state.lost = true)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Fixture;

    #[test]
    fn signed_prekeys_are_replaced_after_32_days() {
        let (alice, instant) = (Fixture::new("alice"), Duration::from_millis(1));
        for (pause, replaced) in [(limits::days(32) - instant, false), (instant, true)] {
            alice.advance(pause);
            let upload = alice.with(|tx| {
                tx.update(|state: &mut Prekeys| state.stock.remaining = limits::PREKEY_BATCH)?;
                next_prekey_upload(tx, alice.key())
            });
            assert_eq!(upload.is_some_and(|upload| upload.signed.is_some()), replaced);
        }
    }
}
