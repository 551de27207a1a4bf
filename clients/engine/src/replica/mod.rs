//! The account's own state, of which each device holds a replica.
//!
//! It is a map of entries, each with a key and a version, and the higher version wins. A change goes
//! to the other devices at once. Whenever one may have missed something, it sends digests of its
//! entries, and gets back those that differ. So nothing rests on any one packet.

mod compare;
mod deletions;
mod devices;
mod entries;
mod preferences;
mod reading;
mod settings;

pub(crate) use compare::{answer_comparison, send_comparison, send_replica};
#[cfg(test)]
pub(crate) use compare::{differing_entries, replica_digests};
pub use deletions::{delete_chat, delete_picked};
pub(crate) use deletions::{merge_cleared, merge_deletion};
pub use devices::set_label;
pub(crate) use devices::{
    clean_label, device_entry, forget_unlisted_devices, merge_device, note_seen,
};
pub(crate) use entries::{choices, mailboxes_of, shared_contact};
pub(crate) use preferences::merge_preferences;
pub use preferences::{chat_preferences, set_chat_preferences};
pub(crate) use reading::answer_unread;
use restante_protocol::cbor;
use serde::Serialize;
pub use settings::{change_settings, set_backup};
pub(crate) use settings::{keep_private_settings, merge_setting, restore_settings};

use crate::wire::{INLINE_BYTES, OwnNote};

/// `items` in as few packets' worth as they fit.
fn in_batches<T: Serialize>(items: impl IntoIterator<Item = T>) -> Vec<Vec<T>> {
    let (mut batches, mut bytes) = (Vec::<Vec<T>>::new(), 0);
    for item in items {
        let size = cbor::encode(&item).len();
        bytes += size;
        match batches.last_mut().filter(|_| bytes <= INLINE_BYTES) {
            Some(batch) => batch.push(item),
            None => {
                batches.push(vec![item]);
                bytes = size;
            }
        }
    }
    batches
}

fn packed(notes: impl IntoIterator<Item = OwnNote>) -> impl Iterator<Item = OwnNote> {
    in_batches(notes).into_iter().map(OwnNote::Several)
}
