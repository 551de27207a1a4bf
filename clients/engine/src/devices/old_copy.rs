//! A store that has been put back from an old copy.

use restante_protocol::{Blob, prekey::SignedPrekeys};
use serde::{Deserialize, Serialize};

use super::record::open_record;
use crate::{
    account::replace_prekeys,
    catch_up::break_all_links,
    contacts::merge_contact,
    error::Result,
    groups::{check_all_groups, merge_group, retire_sender_key},
    history::{load_chat, skip_ahead},
    identity::{Peer, admit_stranger, load_contact, load_peer},
    jobs::Job,
    model::Chat,
    tx::{Record, Tx},
    wire::{ChatState, SharedContact, SharedGroup},
};

/// Present from the moment that this is noticed until the store has caught up with the account.
#[derive(Serialize, Deserialize)]
pub(crate) struct OldCopy {}

impl Record for OldCopy {
    const KIND: &'static str = "old-copy";

    fn jobs(&self) -> Vec<Job> {
        vec![Job::RenewOldCopy, Job::SaveRecoveryRecord]
    }
}

pub(crate) fn is_old_copy(tx: &Tx<'_>) -> Result<bool> {
    Ok(tx.get::<OldCopy>("")?.is_some())
}

pub fn note_old_copy(tx: &Tx<'_>) -> Result<()> {
    tracing::warn!("this store is an old copy, and is catching up");
    for ChatState { chat, .. } in tx.all::<ChatState>()? {
        match &chat {
            Chat::Direct(_) => skip_ahead(tx, &chat)?,
            // A later copy may have used the same indexes.
            Chat::Group(uri) => retire_sender_key(tx, uri)?,
        }
    }
    tx.put(&OldCopy {})
}

/// Takes the decisions that the recovery record has, and then asks everyone for what is missing.
pub fn renew_old_copy(
    tx: &Tx<'_>,
    record: Option<&Blob>,
    published: Option<&SignedPrekeys>,
) -> Result<()> {
    if tx.take::<OldCopy>("")?.is_none() {
        return Ok(());
    }
    let record = record
        .map(|sealed| open_record(tx, sealed, None))
        .transpose()?
        .flatten()
        .unwrap_or_default();
    let mut mailboxes = record.mailboxes.into_iter();
    for basics in record.contacts {
        let (address, pin) = (basics.address.clone(), basics.pin);
        let chat = load_chat(tx, &address.clone().into())?;
        merge_contact(tx, SharedContact { basics, identity: None, mailboxes: Vec::new(), chat })?;
        admit_stranger(tx, &address)?;
        let has_same_keys = load_contact(tx, &address)?.pin == pin;
        for (device, mailbox) in mailboxes.next().filter(|_| has_same_keys).unwrap_or_default() {
            tx.put(&Peer { mailbox: Some(mailbox), ..load_peer(tx, &address, device)? })?;
        }
    }
    // Their positions are those of a later copy.
    record
        .groups
        .into_iter()
        .try_for_each(|group| merge_group(tx, SharedGroup { position: None, ..group }, false))?;
    replace_prekeys(tx, published)?;
    break_all_links(tx)?;
    check_all_groups(tx)
}
