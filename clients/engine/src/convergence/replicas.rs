//! Replicas that get any changes in any order, with losses, end equal.

use std::{collections::BTreeSet, time::Duration};

use proptest::{collection::vec, prelude::*};
use restante_protocol::{Bytes, ConversationUri, limits};

use crate::{
    account::Settings,
    contacts::{accept_contact, block_contact, list_contacts},
    devices::merge_entry,
    error::Result,
    fixture::{Fixture, address},
    groups::{list_groups, set_preferences},
    history::{StoredMessage, list_messages, store_message, timer_of},
    model::{Chat, GroupStanding, Query, ReadReceiptPolicy, Route},
    outbox::set_timer,
    policy::adopt_policy_file,
    replica::{
        change_settings, chat_preferences, delete_chat, delete_picked, differing_entries,
        replica_digests, set_chat_preferences,
    },
    tx::Tx,
    wire::{Content, Letter, OwnNote, SharedGroup, SharedPolicy, Stamp},
};

const DEVICES: usize = 3;
const PEOPLE: [&str; 3] = ["bob", "cy", "dee"];
const MESSAGES: u8 = 9;

#[derive(Clone, Debug)]
enum Step {
    /// The device, what it changes, and a number from which the new value follows.
    Change(usize, u8, u8),
    /// A device gets one of the entries that any device has ever had.
    Deliver(usize, prop::sample::Index),
    Pass(usize, u64),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (0..DEVICES, 0..12_u8, any::<u8>()).prop_map(|(at, what, n)| Step::Change(at, what, n)),
        4 => (0..DEVICES, any::<prop::sample::Index>()).prop_map(|(to, note)| Step::Deliver(to, note)),
        1 => (0..DEVICES, 1..100_u64).prop_map(|(at, secs)| Step::Pass(at, secs)),
    ]
}

fn group() -> ConversationUri {
    ConversationUri { authority: "localhost".parse().unwrap(), id: Bytes([7; 16]).into() }
}

fn chat(number: u8) -> Chat {
    address(PEOPLE[usize::from(number) % PEOPLE.len()]).into()
}

/// Every device starts with the same group and the same messages.
fn begin(tx: &Tx<'_>) -> Result<()> {
    let shared = SharedGroup {
        uri: group(),
        title: "Choir".into(),
        standing: GroupStanding::Member,
        preferences: Default::default(),
        version: (1, Bytes([0; 4])),
        chosen: Stamp::default(),
        position: None,
    };
    merge_entry(tx, OwnNote::Group(shared))?;
    // Each has a list with itself alone.
    tx.delete::<crate::wire::DeviceEntry>(crate::account::load_me(tx)?.device)?;
    for number in 0..MESSAGES {
        let letter = Letter::new(Bytes([number; 16]).into(), 1, tx.now, Content::default());
        let from = address(PEOPLE[usize::from(number) % PEOPLE.len()]);
        store_message(
            tx,
            StoredMessage::arrived(tx, &chat(number), &from, letter, Route::Sealed, false),
        )?;
    }
    Ok(())
}

fn change(tx: &Tx<'_>, what: u8, n: u8) -> Result<()> {
    let (person, is_on) = (address(PEOPLE[usize::from(n) % PEOPLE.len()]), n > 127);
    match what {
        0 => accept_contact(tx, &person),
        1 => block_contact(tx, &person),
        2 => change_settings(tx, |it| it.lockdown = is_on).map(drop),
        3 => change_settings(tx, |it| it.join_groups_of = [person].into()).map(drop),
        4 => set_preferences(tx, &group(), |it| {
            (it.muted, it.tags) = (is_on, [n.to_string()].into())
        }),
        5 => set_timer(tx, &group().into(), is_on.then(|| limits::days(n.into()))),
        6 => adopt_policy_file(
            tx,
            ReadReceiptPolicy { enabled: is_on, disabled_for: [person].into() },
        ),
        7 => {
            delete_picked(tx, &restante_protocol::MessageId::from(Bytes([n % MESSAGES; 16])).into())
        }
        8 => crate::replica::set_backup(tx, is_on),
        9 => {
            set_chat_preferences(tx, &chat(n), |it| (it.pinned, it.draft) = (is_on, n.to_string()))
                .map(drop)
        }
        10 => set_chat_preferences(tx, &chat(n), |it| it.archived = is_on).map(drop),
        _ => delete_chat(tx, &chat(n)),
    }
}

/// What the user can see of the account's state, read as the app reads it.
fn shown(tx: &Tx<'_>) -> Result<String> {
    let contacts: BTreeSet<_> =
        list_contacts(tx)?.into_iter().map(|it| (it.address, it.standing)).collect();
    let groups: Vec<_> = list_groups(tx)?.into_iter().map(|it| it.preferences).collect();
    let messages: Vec<_> =
        list_messages(tx, &Query::default())?.into_iter().map(|it| it.id).collect();
    let (settings, policy) = (tx.single::<Settings>()?, tx.single::<SharedPolicy>()?.policy);
    Ok(format!(
        "{:?}",
        (
            contacts,
            groups,
            messages,
            settings,
            [0, 1, 2].map(|number| chat_preferences(tx, &chat(number)).unwrap()),
            policy,
            crate::backup::wants_backup(tx)?,
            timer_of(tx, &group().into())?
        )
    ))
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn replicas_that_get_any_changes_in_any_order_with_losses_end_equal(steps in vec(step(), 1..60)) {
        let devices: [Fixture; DEVICES] = std::array::from_fn(|_| Fixture::new("ann"));
        devices.iter().for_each(|device| device.with(begin));
        let mut notes = devices[0].with(|tx| differing_entries(tx, &[]));
        for step in steps {
            match step {
                Step::Change(at, what, n) => notes.extend(devices[at].with(|tx| {
                    let before = replica_digests(tx)?;
                    change(tx, what, n)?;
                    differing_entries(tx, &before)
                })),
                Step::Deliver(to, note) => devices[to].with(|tx| merge_entry(tx, note.get(&notes).clone())),
                Step::Pass(at, secs) => devices[at].advance(Duration::from_secs(secs)),
            }
        }
        for (asks, answers) in [(0, 1), (0, 2), (1, 0), (2, 0)] {
            let digests = devices[asks].with(replica_digests);
            for note in devices[answers].with(|tx| differing_entries(tx, &digests)) {
                devices[asks].with(|tx| merge_entry(tx, note));
            }
        }
        for other in &devices[1..] {
            prop_assert_eq!(other.with(shown), devices[0].with(shown));
            let digests = other.with(replica_digests);
            prop_assert_eq!(devices[0].with(|tx| differing_entries(tx, &digests)).len(), 0);
        }
    }
}
