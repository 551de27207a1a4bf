//! Every kind of input, what each can wait for, and how long and how much of it is kept.

use std::time::Duration;

use restante_crypto::group::KeyId;
use restante_db::Row;
use restante_protocol::{
    Address, ConversationUri, DeviceId, MessageId, Time,
    ack::{Ack, AckState},
    api::conversation::News,
    limits,
};
use serde::{Deserialize, Serialize};

use super::{
    acks::{apply_ack, apply_tick, read_elsewhere},
    apply::{LaterPacket, apply_later_packet},
    copies::{ask_for_copies, take_summary},
    open::{Arrival, Hold, Outcome, open_arrival},
    receive_mail,
};
use crate::{
    deferred::{Wait, WaitKind, count_of_kinds, count_waiting, defer},
    error::Result,
    events::{emit_unreadable, set_aside},
    groups::{Missing, WAITING, add_group_gap, fetch_revisions, take_news, want_key},
    identity::{load_contact, own_identity},
    model::Chat,
    tx::Tx,
    wire::Summary,
};

/// Entries that may wait for trust or a lookup. Past this they are set aside, and asked for again later.
const HELD: u64 = 5_000;

/// One person's that wait for trust, which has no end.
const UNTRUSTED: u64 = 1_000;

/// News about messages that have not reached this device. Past this, more is ignored.
const EARLY: u64 = 20_000;

/// One sender's packets of unknown kinds, and everyone's. Past these they are only reported.
const LATER_FROM_ONE: u64 = 1_000;
const LATER: u64 = 10_000;
/// SQS reorders within seconds. A key that is missing for longer is reported.
const REORDERING: Duration = Duration::from_secs(30);

const RETRY: Duration = Duration::from_mins(10);

/// How often in a row mail has its group's chain fetched, before it waits for its timer.
const FETCHES: u8 = 2;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Input {
    Packet(Arrival),
    News {
        uri: ConversationUri,
        news: News,
    },
    Ack(Ack),
    /// From a receipt that has verified.
    Tick {
        chat: Chat,
        message: MessageId,
        state: AckState,
    },
    ReadElsewhere {
        chat: Chat,
        message: MessageId,
    },
    Summary {
        from: Address,
        device: DeviceId,
        summary: Summary,
    },
    LaterPacket(LaterPacket),
    /// An entry whose route or news the release that took it did not know.
    LaterMail {
        json: String,
        owner: Option<Address>,
    },
}

/// An input, with the history of its wait.
#[derive(Serialize, Deserialize)]
pub(crate) struct Waiting {
    pub(crate) input: Input,
    pub(crate) since: Time,
    /// A packet's epoch and number, once they are known.
    pub(crate) turn: Option<(u64, u64)>,
    /// The app has been told that it cannot be read yet.
    pub(crate) reported: bool,
    pub(crate) fetches: u8,
}

/// Why an input is being tried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// It has just come.
    Arrival,
    /// What it waited for has come.
    Woken,
    Timer,
    /// Every queue has been drained, so nothing earlier can still be waiting there.
    Drained,
    /// Its sender has been looked up, or cannot be.
    LookedUp,
}

impl Waiting {
    pub(crate) fn new(input: Input, since: Time) -> Self {
        Self { input, since, turn: None, reported: false, fetches: 0 }
    }
}

/// Applies `input`, or defers it.
pub(crate) fn submit(tx: &Tx<'_>, input: Input) -> Result<()> {
    attempt_input(tx, None, Waiting::new(input, tx.now), Cause::Arrival)
}

/// Applies an input that is not in the table, or puts it there, at `row` if it had one.
pub(crate) fn attempt_input(
    tx: &Tx<'_>,
    row: Option<Row>,
    waiting: Waiting,
    cause: Cause,
) -> Result<()> {
    match &waiting.input {
        Input::Packet(arrival) => {
            let patient = cause != Cause::Drained && (row.is_some() || can_hold(tx)?);
            let Outcome::Held(from, hold) = open_arrival(tx, arrival, row.is_none(), patient)?
            else {
                return Ok(());
            };
            hold_packet(tx, row, waiting, (&from, hold), cause)
        }
        Input::News { uri, news } => {
            let Some(missing) = take_news(tx, uri, news, cause != Cause::Timer)? else {
                return Ok(());
            };
            hold_news(tx, row, waiting, missing, cause)
        }
        Input::Summary { from, .. } if cause == Cause::Arrival && can_hold(tx)? => {
            defer(tx, row, &Wait::Packet(from), None, &waiting)
        }
        Input::Summary { from, device, summary } => take_summary(tx, from, *device, summary),
        Input::Ack(ack) => match apply_ack(tx, ack)? {
            Some((chat, id)) => hold_tick(tx, row, &waiting, &Wait::Message(&chat, id)),
            None => Ok(()),
        },
        Input::Tick { chat, message, state } if !apply_tick(tx, chat, *message, *state)? => {
            hold_tick(tx, row, &waiting, &Wait::Message(chat, *message))
        }
        Input::ReadElsewhere { chat, message } if !read_elsewhere(tx, chat, *message)? => {
            hold_tick(tx, row, &waiting, &Wait::Message(chat, *message))
        }
        Input::LaterPacket(packet) if !apply_later_packet(tx, packet)? => {
            hold_for_upgrade(tx, row, &waiting, Some(&packet.from))
        }
        Input::LaterMail { json, owner } => match serde_json::from_str(json) {
            Ok(mail) => receive_mail(tx, mail, owner.clone()),
            Err(_) => hold_for_upgrade(tx, row, &waiting, owner.as_ref()),
        },
        Input::Tick { .. } | Input::ReadElsewhere { .. } | Input::LaterPacket(_) => Ok(()),
    }
}

fn can_hold(tx: &Tx<'_>) -> Result<bool> {
    Ok(count_of_kinds(tx, &[WaitKind::Packet, WaitKind::Lookup, WaitKind::Trust])? < HELD)
}

fn hold_packet(
    tx: &Tx<'_>,
    row: Option<Row>,
    waiting: Waiting,
    (from, hold): (&Address, Hold),
    cause: Cause,
) -> Result<()> {
    let Input::Packet(arrival) = &waiting.input else { return Ok(()) };
    if !can_hold(tx)?
        || (hold == Hold::Trust && count_waiting(tx, &Wait::Trust(from))? >= UNTRUSTED)
    {
        let mut contact = load_contact(tx, from)?;
        contact.break_links();
        tx.put(&contact)?;
        return set_aside(tx, &arrival.body, "too_many_held", Some(from));
    }
    match hold {
        Hold::Lookup(reason) if cause == Cause::LookedUp => {
            ask_for_copies(tx, from)?;
            set_aside(tx, &arrival.body, reason, Some(from))
        }
        Hold::Lookup(_) => defer(tx, row, &Wait::Lookup(from), None, &waiting),
        Hold::Trust => defer(tx, row, &Wait::Trust(from), None, &waiting),
        Hold::Turn(turn) => {
            defer(tx, row, &Wait::Packet(from), None, &Waiting { turn: Some(turn), ..waiting })
        }
    }
}

fn hold_news(
    tx: &Tx<'_>,
    row: Option<Row>,
    mut waiting: Waiting,
    missing: Missing,
    cause: Cause,
) -> Result<()> {
    let Input::News { uri, news } = &waiting.input else { return Ok(()) };
    let message = if let News::Message(message) = news { Some(message) } else { None };
    let author = message.and_then(|message| message.author.as_ref());
    let (wait, reason) = match missing {
        Missing::Upgrade => return hold_for_upgrade(tx, row, &waiting, author),
        Missing::Turn if count_of_kinds(tx, &[WaitKind::Sequence])? >= WAITING => {
            return attempt_input(tx, row, waiting, Cause::Timer);
        }
        Missing::Turn => {
            let wait = Wait::Sequence(uri, message.map_or(0, |message| message.sequence));
            return defer(tx, row, &wait, Some(tx.now + RETRY), &waiting);
        }
        Missing::Key(id) => return hold_for_key(tx, row, waiting, id),
        Missing::Pin => (Wait::Pin(uri), "unpinned_manager"),
        Missing::Revision => (Wait::Revision(uri), "unknown_revision"),
        Missing::Message => (Wait::OwnMessage(uri), "unknown_revision"),
    };
    // What waits for a pin may wait in vain, so it takes no room from other groups.
    let kinds: &[_] = match missing {
        Missing::Pin => &[WaitKind::Pin],
        _ => &[WaitKind::Revision, WaitKind::OwnMessage],
    };
    if (row.is_none() || missing == Missing::Pin) && count_of_kinds(tx, kinds)? >= WAITING {
        return emit_unreadable(tx, "too_many_held", None);
    }
    let age = tx.certain.since(waiting.since);
    if missing == Missing::Pin && age < limits::RETENTION {
        let due = (waiting.since + limits::RETENTION).max(tx.now + RETRY);
        return defer(tx, row, &wait, Some(due), &waiting);
    }
    waiting.fetches = if cause == Cause::Timer { 1 } else { waiting.fetches.saturating_add(1) };
    if missing == Missing::Revision && waiting.fetches <= FETCHES {
        fetch_revisions(tx, uri, age >= REORDERING)?;
    }
    if message.is_some() && age >= REORDERING && !std::mem::replace(&mut waiting.reported, true) {
        emit_unreadable(tx, reason, author)?;
    }
    if age >= if message.is_some() { limits::RETENTION } else { limits::DAY } {
        return Ok(());
    }
    let pause = if age < REORDERING { REORDERING } else { RETRY };
    defer(tx, row, &wait, Some(tx.now + pause), &waiting)
}

/// A message without its key is a gap, once the key is later than a reordering explains.
fn hold_for_key(tx: &Tx<'_>, row: Option<Row>, mut waiting: Waiting, id: KeyId) -> Result<()> {
    let Input::News { uri, news: News::Message(message) } = &waiting.input else { return Ok(()) };
    let (age, author) = (tx.certain.since(waiting.since), message.author.as_ref());
    let is_kept = age < limits::RETENTION
        && (row.is_some() || count_of_kinds(tx, &[WaitKind::Key])? < WAITING);
    if age >= REORDERING || !is_kept {
        add_group_gap(tx, uri, author, message.sequence..message.sequence.saturating_add(1))?;
        if !std::mem::replace(&mut waiting.reported, true) {
            emit_unreadable(tx, "missing_key", author)?;
        }
    }
    if !is_kept {
        return Ok(());
    }
    want_key(tx, uri, id, message)?;
    let due = if age < REORDERING {
        tx.now + REORDERING
    } else {
        (waiting.since + limits::RETENTION).max(tx.now + RETRY)
    };
    defer(tx, row, &Wait::Key(uri, id), Some(due), &waiting)
}

/// Only another device of the account can have sent or read a message that is not here.
fn hold_tick(tx: &Tx<'_>, row: Option<Row>, waiting: &Waiting, wait: &Wait<'_>) -> Result<()> {
    let until = waiting.since + limits::RETENTION;
    if until <= tx.certain
        || own_identity(tx)?.devices.len() == 1
        || count_of_kinds(tx, &[WaitKind::Message])? >= EARLY
    {
        return Ok(());
    }
    defer(tx, row, wait, Some(until.max(tx.now + RETRY)), waiting)
}

fn hold_for_upgrade(
    tx: &Tx<'_>,
    row: Option<Row>,
    waiting: &Waiting,
    from: Option<&Address>,
) -> Result<()> {
    let wait = Wait::Upgrade(from);
    if count_waiting(tx, &wait)? >= LATER_FROM_ONE
        || count_of_kinds(tx, &[WaitKind::Upgrade])? >= LATER
    {
        return emit_unreadable(tx, "too_many_held", from);
    }
    if !waiting.reported {
        emit_unreadable(tx, "unsupported", from)?;
    }
    defer(
        tx,
        row,
        &wait,
        None,
        &Waiting { input: waiting.input.clone(), reported: true, ..*waiting },
    )
}

#[cfg(test)]
mod tests {
    use restante_protocol::{Blob, cbor};

    use super::*;
    use crate::{
        fixture::{Fixture, address, new_uri},
        history::list_messages,
        model::{Query, Route},
        store::LastRelease,
        wire::{Content, Letter, Payload},
    };

    fn hold_untrusted(tx: &Tx<'_>, name: &str) -> Result<()> {
        let arrival = Arrival { body: Blob(vec![1]), route: Route::Sealed, sender: None };
        let waiting = Waiting::new(Input::Packet(arrival), tx.now);
        hold_packet(tx, None, waiting, (&address(name), Hold::Trust), Cause::Arrival)
    }

    fn count(alice: &Fixture, kind: WaitKind) -> u64 {
        alice.with(|tx| count_of_kinds(tx, &[kind]))
    }

    fn later(from: &Fixture, payload: &impl Serialize) -> Input {
        let (device, plaintext) = (from.device(), Blob(cbor::encode(payload)));
        Input::LaterPacket(LaterPacket {
            from: from.address().clone(),
            device,
            route: Route::Anonymous,
            plaintext,
        })
    }

    #[test]
    fn one_contacts_untrusted_mail_leaves_room_and_the_rest_is_asked_for_later() {
        let alice = Fixture::new("alice");
        for (more, refused) in [(1_000, false), (1, true)] {
            alice.with(|tx| (0..more).try_for_each(|_| hold_untrusted(tx, "bob")));
            assert_eq!(count(&alice, WaitKind::Trust), 1_000);
            assert_eq!(alice.with(|tx| load_contact(tx, &address("bob"))).broken, refused);
        }
        alice.with(|tx| hold_untrusted(tx, "carol"));
        assert_eq!(count(&alice, WaitKind::Trust), 1_001);
    }

    #[test]
    fn only_so_many_entries_are_held() {
        let alice = Fixture::new("alice");
        alice.with(|tx| tx.fill_deferred("trust", 4_999));
        for reported in [vec![], vec!["too_many_held"]] {
            alice.with(|tx| hold_untrusted(tx, "bob"));
            assert_eq!(count(&alice, WaitKind::Trust), 5_000);
            assert_eq!(alice.unreadable(), reported);
        }
    }

    #[test]
    fn only_so_many_group_entries_wait() {
        let alice = Fixture::new("alice");
        alice.with(|tx| tx.fill_deferred("revision", 19_999));
        alice.with(|tx| tx.fill_deferred("pin", 20_000));
        for reported in [vec![], vec!["too_many_held"]] {
            let news = News::Receipt { body: Blob(vec![1]) };
            alice.with(|tx| submit(tx, Input::News { uri: new_uri(), news }));
            assert_eq!(count(&alice, WaitKind::Revision), 20_000);
            assert_eq!(alice.unreadable(), reported);
        }
    }

    #[test]
    fn only_so_many_receipts_wait_for_their_message() {
        let (alice, chat) = (Fixture::new("alice"), Chat::Direct(address("bob")));
        // Only an account with a second device keeps any.
        let second = Fixture::new("alice").with(own_identity).devices.remove(0);
        alice.with(|tx| {
            let mut own = load_contact(tx, alice.address())?;
            own.identity.as_mut().unwrap().devices.push(second);
            tx.put(&own)?;
            tx.fill_deferred("message", 19_999)
        });
        for kept in [1, 0] {
            let message = MessageId::random(&mut rand::rng());
            alice.with(|tx| {
                submit(tx, Input::Tick { chat: chat.clone(), message, state: AckState::Read })
            });
            assert_eq!(alice.with(|tx| count_waiting(tx, &Wait::Message(&chat, message))), kept);
        }
    }

    #[test]
    fn only_so_many_packets_wait_for_an_upgrade() {
        let [alice, bob, carol] = ["alice", "bob", "carol"].map(Fixture::new);
        let send = |from: &Fixture| alice.with(|tx| submit(tx, later(from, &"poll")));
        (0..1_001).for_each(|_| send(&bob));
        assert_eq!(alice.unreadable()[999..], ["unsupported", "too_many_held"]);

        alice.with(|tx| tx.fill_deferred("upgrade", 8_999));
        (0..2).for_each(|_| send(&carol));
        assert_eq!(alice.unreadable(), ["unsupported", "too_many_held"]);
        assert_eq!(count(&alice, WaitKind::Upgrade), 10_000);
    }

    #[test]
    fn a_packet_of_an_unknown_kind_is_kept_and_applied_after_an_upgrade() {
        let (alice, bob) = (Fixture::new("alice"), Fixture::new("bob"));
        alice.meet(&bob);
        alice.reopen();
        let content = Content { text: "known by now".to_owned(), ..Content::default() };
        let id = MessageId::random(&mut rand::rng());
        let letter = Letter::new(id, 1, Time::default(), content);
        alice.with(|tx| {
            // As an earlier release, which did not know letters, would have left it.
            let waiting = Waiting::new(later(&bob, &Payload::Letter(letter)), tx.now);
            hold_for_upgrade(tx, None, &waiting, Some(bob.address()))?;
            submit(tx, later(&bob, &serde_json::json!({ "poll": [1, 2] })))
        });
        assert_eq!(alice.unreadable(), ["unsupported", "unsupported"]);
        let texts = || {
            let messages = alice.with(|tx| list_messages(tx, &Query::default()));
            Vec::from_iter(messages.into_iter().map(|message| message.text))
        };

        alice.advance(limits::days(400));
        alice.reopen();
        assert_eq!((texts(), count(&alice, WaitKind::Upgrade)), (vec![], 2));

        alice.with(|tx| tx.put(&LastRelease("0.0.1".to_owned())));
        alice.reopen();
        assert_eq!(
            (texts(), count(&alice, WaitKind::Upgrade)),
            (vec!["known by now".to_owned()], 1)
        );
        assert!(alice.unreadable().is_empty());
    }
}
