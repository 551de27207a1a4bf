//! The history on a device: listing, searching, protecting, forgetting and archiving it.

mod archives;
mod cli;
mod forgetting;
mod protection;
mod queries;

use restante::{ArchiveLocation, Query};

use crate::support::{Person, World};

fn list(person: &Person, narrow: impl FnOnce(&mut Query)) -> Vec<String> {
    let mut query = Query::default();
    narrow(&mut query);
    person.history(&query).unwrap().into_iter().map(|message| message.text).collect()
}

fn search(person: &Person, words: &str) -> Vec<String> {
    list(person, |query| query.text = Some(words.to_owned()))
}

/// A new device of `first`, which has run once.
async fn linked(world: &World, first: &Person, label: &str) -> Person {
    let device = world.link(first, label).await;
    device.sync().await.unwrap();
    device
}

fn folder_archive(world: &World) -> ArchiveLocation {
    ArchiveLocation::Folder(world.path("archive"))
}
