//! Carrying the history to the account's other devices: through the backup, and by a handover.
//!
//! The backup is a manifest, segments of messages, and files. Each message is in one segment, which
//! is written anew when one of its messages changes or goes. A device merges every segment before it
//! writes, and the relay takes a write only on top of the version that was read. So no device undoes
//! another's work, and each comes to have what any other has saved.

mod files;
mod handover;
mod incoming;
mod manifest;
mod reading;
mod saved;
mod state;
mod writing;

pub use files::{files_to_save, finish_files, give_up_file, keep_file};
pub(crate) use handover::begin_handover;
pub use handover::{Handover, Part, next_part, note_part_sent};
pub use incoming::{
    IncomingPart, advance_restore, apply_part, drop_part, finish_restore, is_restoring,
    next_incoming,
};
pub(crate) use incoming::{await_handover, begin_restore, history_due, take_part};
pub use manifest::{Manifest, Reach, Sealed, SegmentEntry, known_manifest};
pub use reading::{OpenBackup, needs_manifest};
pub use state::{
    BackupRun, BackupStatus, backup_status, begin_run, erasure_wanted, finish_run, is_run_due,
    note_erased, wants_backup,
};
pub(crate) use state::{BackupState, SETTING, backup_due, has_files_due, note_deletion};
pub use writing::BackupChange;
