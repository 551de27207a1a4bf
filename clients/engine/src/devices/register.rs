//! Creating an account, and what deleting one takes.

use restante_crypto::recovery::{MailboxSeed, RecoverySecret};
use restante_protocol::{Secret, api::account::Register};

use super::{NewHome, begin_generation, first_device, new_device};
use crate::{
    account::{Joined, Me, Setup, load_me},
    contacts::DeadSeed,
    error::{Error, ErrorCode, Result},
    groups::leave_every_group,
    replica::set_backup,
    tx::Tx,
};

/// A device derives a secret for every generation up to its own, so a relay may not name just any.
const GENERATIONS: u64 = 10_000;

/// The call that creates the account, and the entropy of its phrase. One that was cut short is
/// taken up again with the same keys.
/// `after` is the last generation that the relay has seen of this secret, once it has said so.
pub fn begin_registration(
    tx: &Tx<'_>,
    home: &NewHome,
    invite_only: bool,
    supplied: Option<&Secret>,
    after: Option<u64>,
) -> Result<(Box<Register>, Secret)> {
    let generation =
        u32::try_from(after.unwrap_or(0)).ok().filter(|last| u64::from(*last) < GENERATIONS);
    let generation = 1 + generation
        .ok_or_else(|| Error::bad_answer("the relay names an impossible generation"))?;
    match tx.get("")? {
        Some(Setup::Registering { call, entropy })
            if (&call.identity.address, call.invite_only) == (&home.address, invite_only)
                && supplied.is_none_or(|secret| *secret == entropy)
                && (after.is_none() || call.identity.list.generation == generation) =>
        {
            tx.put(&Me { relay: home.relay.clone(), ..load_me(tx)? })?;
            return Ok((call, entropy));
        }
        Some(Setup::Linking { .. } | Setup::Recovering | Setup::Revoked) => {
            let message = format!("this home is a new device of {}", load_me(tx)?.address);
            return Err(Error::refused(ErrorCode::AlreadyInitialized, message));
        }
        _ => {}
    }
    let entropy = supplied.cloned().unwrap_or_else(|| Secret::random(&mut tx.rng()));
    let device = new_device(tx, home)?;
    // Nothing was written to the account before its first device.
    tx.delete::<Joined>("")?;
    let recovery = RecoverySecret::new(&entropy, &home.address);
    let identity = begin_generation(tx, &device, &recovery, generation, invite_only, &[])?;
    set_backup(tx, true)?;
    let prekeys = device.prekeys;
    let call = Box::new(Register {
        identity,
        prekeys,
        invite_only,
        code: None,
        token: None,
        reset: false,
        approval: None,
    });
    tx.put(&Setup::Registering { call: call.clone(), entropy: entropy.clone() })?;
    Ok((call, entropy))
}

/// Forgets the entropy, as the phrase is handed over.
pub fn finish_registration(tx: &Tx<'_>) -> Result<()> {
    tx.delete::<Setup>("")
}

/// Leaves every group, and returns the seeds of all the devices' mailboxes. Only the first device may.
pub fn begin_deletion(tx: &Tx<'_>) -> Result<Vec<MailboxSeed>> {
    let (keyring, identity) = first_device(tx)?;
    leave_every_group(tx)?;
    let mut seeds = Vec::new();
    for device in identity.device_ids() {
        seeds.extend(DeadSeed::of(tx, &keyring, device, identity.list.generation)?.seeds());
    }
    Ok(seeds)
}
