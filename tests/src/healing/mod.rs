//! A message that has missed a device gets there in the end, or shows as a gap.

mod crowd;
mod direct;
mod groups;

use restante::{Chat, Event, Message, Query};
use restante_protocol::limits;

use crate::support::{
    Person, World, copy_folder,
    queues::{inbox, set_counters},
    while_closed,
};

/// The counters of an inbox: of everything, of groups' messages, and of receipts and keys.
const ALL: &str = "c";
const MESSAGES: &str = "cm";
const NOTES: &str = "cn";

/// Has a device's inbox refuse what `counter` counts, until [`make_room`].
async fn fill(world: &World, person: &Person, counter: &str) {
    // A recount in this slot lies centuries ahead, so no other begins.
    let slot = 1_000_000_000_000;
    let full = if counter == ALL { limits::QUEUE_ENTRIES } else { limits::LANE_ENTRIES };
    set_counters(&world.stack, inbox(person), &[(counter, full), ("rs", slot), ("rd", slot)]).await;
}

/// Whatever was on its way has been refused by then.
async fn make_room(world: &World, person: &Person, counter: &str) {
    world.stack.settle().await;
    set_counters(&world.stack, inbox(person), &[(counter, 0), ("rs", 0), ("rd", 0)]).await;
}

/// Has `people` sync often enough for a new epoch, an offer, a summary, the copies and their ticks.
async fn converse(world: &World, people: &[&Person]) {
    for _ in 0..2 {
        world.settle(people).await;
    }
}

fn back_up(person: Person) -> Person {
    let home = person.options.home.clone();
    while_closed(person, || copy_folder(&home, &home.with_extension("backup")))
}

fn restore(person: Person) -> Person {
    let home = person.options.home.clone();
    while_closed(person, || copy_folder(&home.with_extension("backup"), &home))
}

/// A chat's history, in which a gap reads `2 missing`.
fn rows(person: &Person, chat: &Chat) -> Vec<String> {
    let show = |row: Message| row.missing.map_or(row.text, |count| format!("{count} missing"));
    person.history(&Query::chat(chat.clone())).unwrap().into_iter().map(show).collect()
}

/// The events for a chat's messages and gaps, written as [`rows`] are. It takes all events.
fn announced(person: &Person, wanted: &Chat) -> Vec<String> {
    let show = |event| match event {
        Event::Message(message) if message.chat == *wanted => Some(message.text),
        Event::Gap { chat, missing, .. } if chat == *wanted => Some(format!("{missing} missing")),
        _ => None,
    };
    person.take_events().into_iter().filter_map(show).collect()
}
