//! Taking another replica's entries, from a device or from the recovery record.

use crate::{
    account::Keyring,
    contacts::merge_contact,
    error::Result,
    groups::merge_group,
    history::adopt_timer,
    policy::adopt_policy,
    replica::{merge_cleared, merge_deletion, merge_device, merge_preferences, merge_setting},
    tx::Tx,
    wire::OwnNote,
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
        OwnNote::ArchiveKey(key) => {
            tx.amend("", |keyring: &mut Keyring| keyring.add_archive_key(key))
        }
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
