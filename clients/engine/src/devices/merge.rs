//! Taking another replica's entries, from a device or from the recovery record.

use crate::{
    account::Keyring,
    contacts::merge_contact,
    error::Result,
    groups::merge_group,
    history::adopt_timer,
    identity::own_identity,
    policy::adopt_policy,
    replica::{merge_cleared, merge_deletion, merge_device, merge_preferences, merge_setting},
    tx::Tx,
    wire::{ArchiveKey, OwnNote},
};

/// It may come late, twice, or in any order. A note that is no entry changes nothing.
pub(crate) fn merge_entry(tx: &Tx<'_>, note: OwnNote) -> Result<()> {
    match note {
        OwnNote::Contacts(contacts) => {
            contacts.into_iter().try_for_each(|it| merge_contact(tx, it))
        }
        OwnNote::Group(group) => merge_group(tx, group, false),
        OwnNote::Chat(state) => adopt_timer(tx, &state.chat, state.timer).map(drop),
        OwnNote::Preferences(entry) => merge_preferences(tx, entry),
        OwnNote::Policy(policy) => adopt_policy(tx, &policy),
        // A stolen device must not choose the key that follows its revocation.
        OwnNote::ArchiveKey(key) if key.since > own_identity(tx)?.list => Ok(()),
        OwnNote::ArchiveKey(ArchiveKey { since, key }) => tx.amend("", |keyring: &mut Keyring| {
            let derived = keyring.derive_archive_key(since);
            keyring.add_archive_key(ArchiveKey { since, key: derived.unwrap_or(key) });
        }),
        OwnNote::Setting(setting) => merge_setting(tx, &setting),
        OwnNote::Deleted(deletion) => merge_deletion(tx, &deletion),
        OwnNote::Cleared(cleared) => merge_cleared(tx, &cleared),
        OwnNote::Device(entry) => merge_device(tx, entry),
        OwnNote::Sent { .. }
        | OwnNote::History(_)
        | OwnNote::MailboxSeed(_)
        | OwnNote::Read { .. }
        | OwnNote::Compare(_)
        | OwnNote::Unread { .. }
        | OwnNote::Missing(_)
        | OwnNote::Several(_) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use restante_protocol::{Secret, identity::ListVersion};

    use super::*;
    use crate::{account::load_keyring, fixture::Fixture};

    #[test]
    fn another_device_cannot_choose_the_archive_key() {
        let alice = Fixture::new("alice");
        let current = || alice.with(load_keyring).current_archive_key().cloned().unwrap();
        let before = current();
        for since in [before.since, ListVersion { version: u32::MAX, ..before.since }] {
            let chosen = ArchiveKey { since, key: Secret::new([1; 32]) };
            alice.with(|tx| merge_entry(tx, OwnNote::ArchiveKey(chosen)));
            assert_eq!(current().since, before.since);
            assert!(current().key == before.key);
        }
    }
}
