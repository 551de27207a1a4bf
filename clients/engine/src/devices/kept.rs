//! A device that a recovery has kept. A lost device can derive its mailboxes, and so can any that is
//! linked later, so it moves to a seed of the new generation.

use restante_crypto::recovery::MailboxSeed;
use restante_protocol::DeviceId;

use super::first_device;
use crate::{
    account::{Keyring, MailboxTokenPool, PublishedWake, RecordState, load_keyring},
    contacts::DeadSeed,
    error::Result,
    identity::{Contact, amend_contacts},
    link::{enqueue_for, tell_own_devices},
    replica::device_entry,
    tx::Tx,
    wire::{DeviceEntry, OwnNote, Payload},
};

/// `generation` is the one that the recovery ends.
pub(super) fn keep_device(tx: &Tx<'_>, device: DeviceId, generation: u32) -> Result<()> {
    tx.take::<DeadSeed>(device)?;
    let known = device_entry(tx, device)?;
    let entry = DeviceEntry { generation: known.generation.or(Some(generation)), ..known };
    tx.put(&entry)?;
    tx.update(RecordState::change_now)?;
    tell_own_devices(tx, OwnNote::Device(entry), None)?;
    send_mailbox_seed(tx, device)
}

/// Does nothing unless this is the first device, and the other has been kept.
pub(crate) fn send_mailbox_seed(tx: &Tx<'_>, device: DeviceId) -> Result<()> {
    let first = device_entry(tx, device)?.generation.and_then(|_| first_device(tx).ok());
    let Some((keyring, identity)) = first else { return Ok(()) };
    let seed = keyring.mailbox_seed_of(identity.list.generation, device)?;
    enqueue_for(tx, &identity.address, device, Payload::Own(OwnNote::MailboxSeed(seed)))
}

/// `own` is the account, which the caller stores.
pub(crate) fn take_mailbox_seed(
    tx: &Tx<'_>,
    own: &mut Contact,
    sender: DeviceId,
    seed: MailboxSeed,
) -> Result<()> {
    let is_from_first = own.identity.as_ref().is_some_and(|it| it.first_device() == Some(sender));
    if !is_from_first || load_keyring(tx)?.mailbox_seed == seed {
        return Ok(());
    }
    tx.amend("", |keyring: &mut Keyring| keyring.mailbox_seed = seed)?;
    tx.put(&MailboxTokenPool::default())?;
    tx.update(|wake: &mut PublishedWake| wake.unsure = true)?;
    own.renew_mailbox();
    amend_contacts(tx, Contact::renew_mailbox)
}
