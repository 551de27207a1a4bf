//! Taking in the messages that another device sends from its history.

use std::time::Duration;

use restante_protocol::{Address, DeviceId, Time, limits};

use crate::{
    account::{InboxState, load_me},
    catch_up::{WINDOW, answer_summary},
    error::Result,
    history::{
        StoredMessage, add_gap_for, align_era, has_had, missing_in, observe_in_chat, store_message,
    },
    identity::{Contact, admit_stranger, load_contact, load_peer},
    link::{ask_devices, offer_later, offer_to, tell_own_devices},
    model::{Chat, Route, Standing},
    tx::Tx,
    wire::{Content, Held, Letter, MessageCopy, OwnNote, OwnView, Summary},
};

/// Summaries from one device of a contact's. It is several times what a device sends.
const ANSWERS_PER_HOUR: u8 = 200;
/// Two devices' times agree to within this.
const CLOCK_SLACK: Duration = Duration::from_secs(5);

/// `source` is the contact whose `device` sent the copies, and the caller stores it.
pub(crate) fn apply_copies(
    tx: &Tx<'_>,
    source: &mut Contact,
    device: DeviceId,
    copies: Vec<MessageCopy>,
    route: Route,
) -> Result<()> {
    let chat = Chat::Direct(source.address.clone());
    let has_own = copies.iter().any(|copy| matches!(copy.held, Held::Yours { .. }));
    let before = missing_in(tx, &chat)?;
    copies.into_iter().try_for_each(|copy| apply_copy(tx, source, device, copy, route))?;
    let me = load_me(tx)?.address;
    if source.address == me || missing_in(tx, &chat)? <= before {
        return Ok(());
    }
    ask_devices(tx, &load_contact(tx, &me)?)?;
    // The account's other devices may lack them too, and only this contact can tell them.
    if has_own {
        tell_own_devices(tx, OwnNote::Missing(source.address.clone()), None)?;
    }
    Ok(())
}

pub(super) fn ask_about_missing(tx: &Tx<'_>, with: &Address) -> Result<()> {
    let contact = load_contact(tx, with)?;
    if contact.is_trusted_with_routes() { ask_devices(tx, &contact) } else { Ok(()) }
}

fn apply_copy(
    tx: &Tx<'_>,
    source: &mut Contact,
    device: DeviceId,
    copy: MessageCopy,
    route: Route,
) -> Result<()> {
    let (me, MessageCopy { held, posted, view }) = (load_me(tx)?.address, copy);
    let is_mine = matches!(held, Held::Yours { .. });
    let OwnView { with, state, unread, route, era, pin, wrote } =
        match view.filter(|_| source.address == me) {
            Some(view) => view,
            // A block threw it away.
            None if source.unblocked.is_some_and(|at| posted + CLOCK_SLACK < at) => return Ok(()),
            None => {
                if !is_mine {
                    source.engage();
                }
                OwnView {
                    with: source.address.clone(),
                    state: None,
                    unread: true,
                    route,
                    era: 0,
                    pin: None,
                    wrote: false,
                }
            }
        };
    let (other, is_own) = (load_contact(tx, &with)?, state.is_some());
    if !is_own && (other.standing == Standing::Blocked || !admit_stranger(tx, &with)?) {
        return Ok(());
    }
    let (letter, is_deleted) = match held {
        Held::Letter(letter) => (*letter, false),
        Held::Deleted { id, counter, sent_at } | Held::Yours { id, counter, sent_at } => {
            (Letter::new(id, counter, sent_at, Content::default()), true)
        }
    };
    let (chat, from, since) =
        (Chat::Direct(with.clone()), if is_own || is_mine { &me } else { &with }, letter.sent_at);
    let InboxState { absent_since, migrated, .. } = tx.single()?;
    // Format 1 kept no trace of a message that this device wrote and deleted.
    if *from == me && !wrote && migrated.is_some_and(|migrated| since <= migrated) {
        return Ok(());
    }
    // The device no longer knows whether it has had and deleted one this old, unless it was away.
    if posted.max(since) < tx.certain - WINDOW - limits::DAY
        && absent_since.is_none_or(|absent| since < absent - limits::DAY)
    {
        return Ok(());
    }
    let era = (source.address == me).then(|| align_era(tx, &with, era, pin)).transpose()?;
    let (era, counter) = observe_in_chat(tx, &chat, era, letter.counter)?;
    let mut message = StoredMessage {
        era,
        key: pin,
        counter,
        unread,
        ..StoredMessage::arrived(tx, &chat, from, letter, route, is_own)
    };
    message.ticks.iter_mut().zip(state).for_each(|(ticks, state)| ticks.state = state);
    if is_deleted {
        return if has_had(tx, &chat, from, message.id)? {
            Ok(())
        } else {
            add_gap_for(tx, &message)
        };
    }
    if !store_message(tx, message)? {
        return Ok(());
    }
    // Others may have asked for it before it was here.
    let since = since - Duration::from_millis(1);
    if is_own && other.is_trusted_with_routes() {
        offer_to(tx, &other, device, since)?;
    }
    offer_to_own_devices(tx, device, since)
}

/// `source` is the device that has these messages already.
pub(crate) fn offer_to_own_devices(tx: &Tx<'_>, source: DeviceId, since: Time) -> Result<()> {
    offer_to(tx, &load_contact(tx, &load_me(tx)?.address)?, source, since)
}

/// Mail of a device that has left is not believed. Other devices may have taken it while it was listed.
pub(super) fn ask_for_copies(tx: &Tx<'_>, from: &Address) -> Result<()> {
    let sender = load_contact(tx, from)?;
    if sender.identity.is_none() || !sender.is_reachable() {
        return Ok(());
    }
    ask_devices(tx, &sender)?;
    ask_devices(tx, &load_contact(tx, &load_me(tx)?.address)?)
}

pub(crate) fn take_summary(
    tx: &Tx<'_>,
    from: &Address,
    device: DeviceId,
    summary: &Summary,
) -> Result<()> {
    let contact = load_contact(tx, from)?;
    if contact.standing == Standing::Blocked
        || contact.changed.is_some()
        || !contact.other_devices(tx)?.contains(&device)
    {
        return Ok(());
    }
    let mut peer = load_peer(tx, from, device)?;
    if !may_ask(tx, from, device)? {
        return offer_later(tx, &peer, summary.since, tx.now.round_up(limits::HOUR));
    }
    answer_summary(tx, &mut peer, summary)?;
    tx.put(&peer)
}

fn may_ask(tx: &Tx<'_>, from: &Address, device: DeviceId) -> Result<bool> {
    Ok(*from == load_me(tx)?.address
        || tx.within_budget("answer", device, (ANSWERS_PER_HOUR, limits::HOUR))?)
}

#[cfg(test)]
mod tests {
    use restante_protocol::{Blob, Bytes, MessageId, PublicKey};

    use super::*;
    use crate::{
        contacts::trust_contact,
        fixture::{Fixture, address},
        history::{begin_era, list_messages},
        link::pending_packets,
        model::Query,
    };

    /// Another device of Alice's passes on what Bob wrote to her in `era`, under `key`.
    fn copy(alice: &Fixture, text: &str, (era, counter): (u32, u64), key: PublicKey) {
        alice.with(|tx| {
            let content = Content { text: text.to_owned(), ..Content::default() };
            let id = MessageId::random(&mut rand::rng());
            let letter = Letter::new(id, counter, tx.now, content);
            let (with, route, pin) = (address("bob"), Route::Anonymous, Some(key.prefix()));
            let view = OwnView { with, state: None, unread: true, route, era, pin, wrote: false };
            let held = Held::Letter(Box::new(letter));
            let copy = MessageCopy { held, posted: tx.now, view: Some(view) };
            apply_copy(tx, &mut load_contact(tx, alice.address())?, alice.device(), copy, route)
        });
    }

    /// Alice, and the key that she knows Bob by.
    fn alice_with_key() -> (Fixture, PublicKey) {
        let (alice, bob) = (Fixture::new("alice"), Fixture::new("bob"));
        alice.meet(&bob);
        let key = alice.with(|tx| load_contact(tx, bob.address())).pin.unwrap();
        (alice, key)
    }

    /// The chat with Bob, once Alice has answered.
    fn answered(alice: &Fixture) -> Vec<String> {
        let chat = Chat::Direct(address("bob"));
        alice.queue(&chat, "answer").unwrap();
        let history = alice.with(|tx| list_messages(tx, &Query::chat(chat.clone())));
        history.into_iter().map(|message| message.text).collect()
    }

    #[test]
    fn a_copy_from_keys_that_only_another_device_trusts_sorts_after_the_old_ones() {
        // In era 0, the other device has never seen the old keys.
        for their_era in [0, 1, 2] {
            let ((alice, old), new) = (alice_with_key(), Bytes([1; 32]));
            copy(&alice, "old keys", (0, 9), old);
            copy(&alice, "new keys", (their_era, 5), new);
            alice.with(|tx| begin_era(tx, &Chat::Direct(address("bob")), Some(new)));
            assert_eq!(answered(&alice), ["old keys", "new keys", "answer"]);
        }
    }

    #[test]
    fn a_copy_from_keys_that_only_another_device_has_seen_sorts_before_the_present_ones() {
        let ((alice, present), old) = (alice_with_key(), Bytes([1; 32]));
        copy(&alice, "old keys", (0, 9), old);
        copy(&alice, "new keys", (1, 5), present);
        assert_eq!(answered(&alice), ["old keys", "new keys", "answer"]);
    }

    #[test]
    fn a_key_that_is_trusted_again_leaves_its_earlier_messages_in_their_era() {
        let ((alice, key), chat) = (alice_with_key(), Chat::Direct(address("bob")));
        copy(&alice, "copied", (0, 1), key);
        alice.queue(&chat, "written here").unwrap();
        alice.with(|tx| {
            let mut bob = load_contact(tx, &address("bob"))?;
            bob.changed.clone_from(&bob.identity);
            tx.put(&bob)?;
            trust_contact(tx, &bob.address, None)
        });
        assert_eq!(answered(&alice), ["copied", "written here", "answer"]);
    }

    #[test]
    fn a_message_that_names_no_key_belongs_to_the_present_era() {
        let (alice, bob) = (alice_with_key().0, address("bob"));
        alice.with(|tx| begin_era(tx, &Chat::Direct(bob.clone()), None));
        assert_eq!(alice.with(|tx| align_era(tx, &bob, 0, None)), 1);
    }

    #[test]
    fn a_contact_is_given_no_copy_of_what_their_other_keys_wrote() {
        let (alice, present) = alice_with_key();
        copy(&alice, "other keys", (0, 1), Bytes([1; 32]));
        copy(&alice, "present keys", (0, 2), present);
        let copied = alice.with(|tx| {
            let (bob, since) = (load_contact(tx, &address("bob"))?, Time::default());
            let mut peer = load_peer(tx, &bob.address, bob.other_devices(tx)?[0])?;
            let all = Summary { since, joined: since, range: 0..u64::MAX, tags: Blob::default() };
            answer_summary(tx, &mut peer, &all)?;
            Ok(pending_packets(tx, &bob.address)?.iter().map(|it| it.copies.len()).sum::<usize>())
        });
        assert_eq!(copied, 1);
    }

    #[test]
    fn an_own_message_from_before_the_migration_makes_no_gap() {
        let (alice, bob) = (Fixture::new("alice"), Fixture::new("bob"));
        alice.meet(&bob);
        let migrated =
            alice.with(|tx| tx.update(|it: &mut InboxState| *it.migrated.insert(tx.now)));
        for (sent_at, gaps) in [(migrated, 0), (migrated + Duration::from_millis(1), 1)] {
            let held = Held::Yours { id: MessageId::random(&mut rand::rng()), counter: 1, sent_at };
            let history = alice.with(|tx| {
                let copy = MessageCopy { held, posted: sent_at, view: None };
                let mut source = load_contact(tx, bob.address())?;
                apply_copy(tx, &mut source, bob.device(), copy, Route::Anonymous)?;
                list_messages(tx, &Query::default())
            });
            assert_eq!(history.len(), gaps);
        }
    }
}
