//! The entries of the replica. Each is read from the record that the rules use, so the two cannot part.

use restante_protocol::{DeviceId, Digest, Transcript, capability::SendAddress, cbor};
use serde::Serialize;

use crate::{
    account::{load_keyring, load_me},
    error::Result,
    groups::shared_groups,
    history::{identity_of, load_chat},
    identity::{Contact, load_peers, own_identity},
    model::Chat,
    tx::Tx,
    wire::{
        ChatEntry, ChatState, Cleared, Deletion, DeviceEntry, OwnNote, Remembered, SharedContact,
        SharedPolicy, SharedSetting,
    },
};

pub(super) struct Entry {
    pub(super) key: Digest,
    /// Covers the key and the version, and nothing that may differ between devices that agree.
    pub(super) digest: Digest,
    pub(super) note: OwnNote,
}

impl Entry {
    fn new(kind: &str, key: impl AsRef<[u8]>, version: &impl Serialize, note: OwnNote) -> Self {
        let named = || Transcript::new("replica").field(kind).field(key.as_ref());
        Self { key: named().digest(), digest: named().field(cbor::encode(version)).digest(), note }
    }
}

/// A device that `is_new` is also told where its groups' messages begin.
pub(super) fn entries(tx: &Tx<'_>, is_new: bool) -> Result<Vec<Entry>> {
    let (me, mut entries) = (load_me(tx)?.address, choice_entries(tx)?);
    if let Some(key) = load_keyring(tx)?.current_archive_key() {
        entries.push(Entry::new("archive-key", "", &key.since, OwnNote::ArchiveKey(key.clone())));
    }
    for group in shared_groups(tx, is_new)? {
        let (uri, version) =
            (group.uri.to_string(), (group.version, group.chosen, group.title.is_empty()));
        entries.push(Entry::new("group", uri, &version, OwnNote::Group(group)));
    }
    for contact in tx.all::<Contact>()?.into_iter().filter(|contact| contact.address != me) {
        let shared = shared_contact(tx, &contact)?;
        let Remembered { decisions, standing, trusted, pin, engaged, ref tokens, .. } =
            shared.basics;
        let version =
            (decisions, standing, trusted, pin, engaged, tokens.as_ref().map(|it| it.serial));
        entries.push(Entry::new(
            "contact",
            &contact.address,
            &version,
            OwnNote::Contacts(vec![shared]),
        ));
    }
    for cleared in tx.all::<Cleared>()? {
        let (chat, before) = (cleared.chat.to_string(), cleared.before);
        entries.push(Entry::new("cleared", chat, &before, OwnNote::Cleared(cleared)));
    }
    for deletion in tx.all::<Deletion>()? {
        let key = identity_of(&deletion.chat, &deletion.from, deletion.id);
        entries.push(Entry::new("deletion", key, &(), OwnNote::Deleted(deletion)));
    }
    Ok(entries)
}

/// For the recovery record: the read-receipt policy, the settings, the devices, the timers, and how each chat is kept.
pub(crate) fn choices(tx: &Tx<'_>) -> Result<Vec<OwnNote>> {
    let notes = choice_entries(tx)?.into_iter().filter_map(|entry| match entry.note {
        OwnNote::Preferences(chat) => chat.without_draft().map(OwnNote::Preferences),
        other => Some(other),
    });
    Ok(notes.collect())
}

fn choice_entries(tx: &Tx<'_>) -> Result<Vec<Entry>> {
    let policy: SharedPolicy = tx.single()?;
    let mut entries =
        vec![Entry::new("policy", "", &policy.version, OwnNote::Policy(policy.clone()))];
    for setting in tx.all::<SharedSetting>()? {
        let (name, version) = (setting.name.clone(), (setting.stamp, setting.value.clone()));
        entries.push(Entry::new("setting", name, &version, OwnNote::Setting(setting)));
    }
    for device in own_identity(tx)?.device_ids() {
        if let Some(entry) = tx.get::<DeviceEntry>(device)? {
            let version = (entry.label.clone(), entry.generation);
            entries.push(Entry::new("device", device, &version, OwnNote::Device(entry)));
        }
    }
    for state in tx.all::<ChatState>()?.into_iter().filter(|it| it.timer != Default::default()) {
        let (chat, timer) = (state.chat.to_string(), state.timer);
        entries.push(Entry::new("timer", chat, &timer, OwnNote::Chat(state)));
    }
    for chat in tx.all::<ChatEntry>()? {
        entries.push(Entry::new(
            "preferences",
            chat.chat.to_string(),
            &chat,
            OwnNote::Preferences(chat.clone()),
        ));
    }
    Ok(entries)
}

pub(crate) fn shared_contact(tx: &Tx<'_>, contact: &Contact) -> Result<SharedContact> {
    Ok(SharedContact {
        mailboxes: mailboxes_of(tx, contact)?,
        identity: contact.identity.clone().filter(|_| contact.later_trust().is_none()),
        chat: load_chat(tx, &Chat::Direct(contact.address.clone()))?,
        basics: contact.clone().basics(),
    })
}

pub(crate) fn mailboxes_of(tx: &Tx<'_>, contact: &Contact) -> Result<Vec<(DeviceId, SendAddress)>> {
    let peers = load_peers(tx, contact)?.into_iter().filter(|_| contact.later_trust().is_none());
    Ok(peers.filter_map(|peer| Some((peer.device, peer.mailbox?))).collect())
}
