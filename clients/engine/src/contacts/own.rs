//! Changes to the account's own devices and keys, and who must hear of them.

use restante_protocol::{
    DeviceId,
    api::account::{PrekeyStock, PublishPrekeys},
    cbor,
    identity::{Identity, ListVersion},
};

use super::{keys::adopt_identity, mailboxes::DeadSeed};
use crate::{
    account::{
        Keyring, OwnTokens, RecordState, Rotation, first_device_keyring, load_me,
        note_prekeys_published, rotate_tokens,
    },
    backup::begin_handover,
    error::Result,
    groups::own_keys_changed,
    identity::{Contact, VerifiedIdentity, amend_contacts, load_contact, load_peer},
    jobs::Job,
    link::{compare_with_own_devices, enqueue_for, tell_own_devices},
    replica::send_replica,
    tx::Tx,
    wire::{ArchiveKey, DeviceEntry, OwnNote, Payload, Tokens},
};

/// Takes a newer list of the account's own devices, if it is one.
pub fn adopt_own_identity(tx: &Tx<'_>, identity: Identity) -> Result<()> {
    let mut own = load_contact(tx, &load_me(tx)?.address)?;
    let verified = VerifiedIdentity::check(identity, &own.address);
    if let Some(identity) = verified.filter(|identity| own.pin == Some(identity.recovery_key)) {
        adopt_identity(tx, &mut own, identity)?;
        tx.put(&own)?;
    }
    Ok(())
}

pub(crate) fn own_list_changed(
    tx: &Tx<'_>,
    (old, identity): (&Identity, &Identity),
    added: &[DeviceId],
    removed: &[DeviceId],
) -> Result<()> {
    let (me, is_recovery) = (load_me(tx)?.device, old.list.generation < identity.list.generation);
    tx.amend("", |keyring: &mut Keyring| {
        if is_recovery || !removed.is_empty() {
            keyring.exposed = Some(old.list);
        }
        keyring.identity_seed.take_if(|_| is_recovery);
    })?;
    tx.touch(Job::ReadRecoveryRecord);
    let keyring = first_device_keyring(tx).ok();
    // Whichever devices a recovery has kept may be the only ones with the history.
    for device in added.iter().filter(|_| keyring.is_some() || is_recovery) {
        let mut peer = load_peer(tx, &identity.address, *device)?;
        send_replica(tx, &mut peer)?;
        tx.put(&peer)?;
        begin_handover(tx, *device)?;
    }
    // A device may have come and gone between the two lists.
    let steps = identity.list.version.saturating_sub(old.list.version);
    let promotions = usize::from(old.first_device() != identity.first_device());
    let has_skipped = !is_recovery && steps as usize > added.len() + promotions;
    if let Some(keyring) = keyring {
        announce_list(tx, &keyring, identity, removed)?;
        if has_skipped || !removed.is_empty() {
            replace_archive_key(tx, keyring, identity.list)?;
        }
    } else if has_skipped {
        compare_with_own_devices(tx)?;
    }
    if identity.first_device() != Some(me) {
        tx.amend("", |keyring: &mut Keyring| keyring.step_down(identity.list.generation))?;
    }
    removed.iter().try_for_each(|device| tx.delete::<DeviceEntry>(device))
}

/// What the first device owes everyone once its list has changed.
fn announce_list(
    tx: &Tx<'_>,
    keyring: &Keyring,
    identity: &Identity,
    removed: &[DeviceId],
) -> Result<()> {
    own_keys_changed(tx, !removed.is_empty())?;
    for contact in tx.all::<Contact>()?.iter().filter(|contact| contact.is_trusted_with_routes()) {
        for device in
            contact.other_devices(tx)?.into_iter().filter(|device| !removed.contains(device))
        {
            enqueue_for(
                tx,
                &contact.address,
                device,
                Payload::Identity { identity: identity.clone() },
            )?;
        }
    }
    if removed.is_empty() {
        return Ok(());
    }

    for device in removed {
        tx.put(&DeadSeed::of(tx, keyring, *device, identity.list.generation)?)?;
    }
    rotate_tokens(tx, false)?;
    amend_contacts(tx, Contact::register_link_again)
}

fn replace_archive_key(tx: &Tx<'_>, mut keyring: Keyring, since: ListVersion) -> Result<()> {
    tx.update(RecordState::change_now)?;
    let key = ArchiveKey { since, key: keyring.archive_key(since).ok_or(cbor::Malformed)? };
    keyring.add_archive_key(key.clone());
    tx.put(&keyring)?;
    tell_own_devices(tx, OwnNote::ArchiveKey(key), None)
}

/// Replaces the delivery token and every mailbox. The old ones stay good for their grace.
pub fn rotate_routes(tx: &Tx<'_>) -> Result<()> {
    rotate_tokens(tx, true)?;
    amend_contacts(tx, Contact::renew_mailbox)
}

/// The relay has given `rotation` this serial, so every contact is to get its tokens.
pub fn note_tokens_published(tx: &Tx<'_>, rotation: Rotation, serial: u64) -> Result<()> {
    let tokens = Tokens { serial, ..rotation.tokens };
    tx.update(|own: &mut OwnTokens| {
        own.next.take_if(|next| next.tokens.delivery == tokens.delivery);
        own.adopt(tokens);
    })?;
    amend_contacts(tx, Contact::touch)
}

/// Takes the relay's answer to `upload`: its stock, or the serial that it already has.
pub fn finish_prekey_upload(
    tx: &Tx<'_>,
    upload: &PublishPrekeys,
    answer: std::result::Result<PrekeyStock, u64>,
) -> Result<()> {
    if upload.signed.is_some() {
        own_keys_changed(tx, false)?;
        if answer.is_ok() {
            amend_contacts(tx, |contact| {
                contact.lacks_prekeys = true;
                contact.touch();
            })?;
        }
    }
    note_prekeys_published(tx, answer)
}
