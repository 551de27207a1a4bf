//! Devices that get a chat's letters in any order, with duplicates, end with the same timeline.

use proptest::{collection::vec, prelude::*, sample::Index};
use restante_protocol::{Bytes, Time, cbor};

use crate::{
    fixture::{Fixture, address},
    history::{StoredMessage, list_messages, store_message},
    model::{Chat, Query, Quote, Route},
    view::{ListWindow, PAGE, Place, Step, TimelineWindow},
    wire::{Content, Details, Letter, Target, Update},
};

const PEOPLE: [&str; 2] = ["ann", "bob"];
/// Letters are about the first so many, which need not be messages or theirs to change.
const TARGETS: u8 = 4;

/// Its author, its kind, its target, and a number from which its value and version follow.
type Plan = (usize, u8, u8, u8);

fn letter(script: &[Plan], number: usize) -> Letter {
    let (_, kind, about, n) = script[number];
    let author = address(PEOPLE[script[usize::from(about)].0]);
    let target = Target { author: author.clone(), id: Bytes([about; 16]).into() };
    let version = cbor::decode(&cbor::encode(&(n % 3 + 1, None::<u8>))).unwrap();
    let mut content = Content { text: format!("word{number} {n}"), ..Content::default() };
    let update = match kind {
        _ if number < 2 => None,
        0 => None,
        1 => {
            content.quote = Some(Quote { from: author, text: "quoted".into(), retracted: false });
            content.refers_to = Some(target.id);
            None
        }
        2 | 3 => Some(Update::Edit { target, version }),
        4..=6 => Some(Update::React {
            target,
            version,
            emoji: (0..n % 3).map(|it| (n % 2 + it).to_string()).collect(),
        }),
        7 => Some(Update::Retract { target }),
        _ => Some(Update::Details(Details {
            version: (n % 3).into(),
            name: n.to_string(),
            ..Details::default()
        })),
    };
    // Two at a time are written without seeing each other.
    let (id, counter) = (Bytes([number as u8; 16]).into(), number as u64 / 2 + 1);
    Letter { update: update.map(Box::new), ..Letter::new(id, counter, Time::from_secs(1), content) }
}

/// All that a device shows after the letters have come in this order. Its windows are open throughout.
fn outcome(script: &[Plan], order: impl IntoIterator<Item = usize>) -> String {
    let (device, chat) = (Fixture::new("ann"), Chat::Direct(address("bob")));
    let open = || {
        let timeline = device
            .with(|tx| TimelineWindow::new(chat.clone()).read(tx, &Step::Jump(Place::Newest)));
        (timeline, device.with(|tx| ListWindow::new(false).read(tx, PAGE)))
    };
    let (mut timeline, mut list) = open();
    for number in order {
        let (author, letter) = (script[number].0, letter(script, number));
        device.with(|tx| {
            let from = address(PEOPLE[author]);
            store_message(
                tx,
                StoredMessage::arrived(tx, &chat, &from, letter, Route::Sealed, author == 0),
            )
        });
        timeline = device.with(|tx| timeline.read(tx, &Step::Refresh));
        list = device.with(|tx| list.read(tx, 0));
    }
    let fresh = open();
    assert_eq!((&timeline.rows, &list.rows), (&fresh.0.rows, &fresh.1.rows));
    let hits =
        |number| device.with(|tx| list_messages(tx, &Query::search(format!("word{number}")))).len();
    format!("{:#?}", (timeline.rows, list.rows, (0..script.len()).map(hits).collect::<Vec<_>>()))
}

fn arrivals() -> impl Strategy<Value = (Vec<Plan>, Vec<usize>)> {
    let script = vec((0..PEOPLE.len(), 0..9_u8, 0..TARGETS, 0..6_u8), usize::from(TARGETS)..18);
    (script, vec(any::<Index>(), 0..8)).prop_flat_map(|(script, again)| {
        let order = (0..script.len()).chain(again.iter().map(|it| it.index(script.len())));
        (Just(script.clone()), Just(order.collect::<Vec<_>>()).prop_shuffle())
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(200))]

    #[test]
    fn any_order_of_arrival_with_duplicates_gives_the_same_timeline((script, order) in arrivals()) {
        prop_assert_eq!(outcome(&script, order), outcome(&script, 0..script.len()));
    }
}
