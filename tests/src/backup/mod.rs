//! History follows the person: the backup, the handover to a new device, and files.

mod cli;
mod faults;
mod files;
mod handover;
mod relay;
mod saving;

use std::path::PathBuf;

use restante::{Event, Query};

use crate::{
    devices::recover,
    support::{Person, World, files_under},
};

/// A relay whose backups may hold so many MiB.
async fn world_with_quota(mib: u32) -> World {
    World::with(|options| {
        options.parameters.insert("BackupQuotaMiB".to_owned(), mib.to_string());
    })
    .await
}

/// The objects of every backup, each with its bytes.
fn objects(world: &World) -> Vec<(PathBuf, Vec<u8>)> {
    let mut objects = files_under(&world.stack.media_folder());
    objects.retain(|(path, _)| path.components().any(|part| part.as_os_str() == "backups"));
    objects
}

/// A new phone that has only the phrase, once it has synced.
async fn restored(world: &World, lost: &Person, label: &str) -> Person {
    let phone = recover(world, lost, label).await;
    phone.sync().await.unwrap();
    phone
}

fn all_texts(person: &Person) -> Vec<String> {
    person.history(&Query::default()).unwrap().into_iter().map(|message| message.text).collect()
}

/// Takes all events.
fn problems(person: &Person) -> Vec<String> {
    let problem =
        |event| if let Event::Backup { problem, .. } = event { Some(problem) } else { None };
    person.take_events().into_iter().filter_map(problem).collect()
}

/// A text that takes `kib` KiB and holds one word.
fn long_text(letter: char, kib: usize) -> String {
    letter.to_string().repeat(kib * 1024)
}
