//! This build carries on from what each release left behind.

use std::fs;

use restante::{Client, MessageId, Query, State};
use serde_json::{Value, json};

use super::{
    fixture::{Fixture, KEPT, PLAN, versions},
    tables::TABLES,
};
use crate::support::Person;

const DIRECT: [&str; 4] = ["hello", "hi", "by mailbox", "the plan"];
const IN_GROUP: [&str; 3] = ["welcome", "thanks", "to the group"];

#[tokio::test(flavor = "multi_thread")]
async fn waiting_mail_arrives_and_both_chats_carry_on() {
    for version in versions() {
        let fixture = Box::pin(Fixture::start(version)).await;
        let (alice, bob) = (fixture.person("alice"), fixture.person("bob"));
        let recorded = journal(&alice);
        Box::pin(collect(&fixture, &alice, &bob)).await;
        Box::pin(carry_on(&fixture, &alice, &bob)).await;

        assert!(journal(&alice).starts_with(&recorded));
        let states = ["queued", "delivered_recipient_relay", "delivered_client", "read"];
        assert_eq!(journaled(&alice, fixture.facts.text), states);
        assert_eq!([alice.unreadable(), bob.unreadable()], [[""; 0]; 2]);
        for (table, _) in TABLES {
            for row in fixture.world.stack.dump(table).await.unwrap() {
                assert!(row.contains_key("v"), "{:?} has no format", row["sk"]);
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_phrase_recovers_the_account_and_the_archive_its_history() {
    for version in versions() {
        let fixture = Box::pin(Fixture::start(version)).await;
        let Fixture { world, facts, .. } = &fixture;
        let (options, phrase) = (world.options("new-phone"), facts.phrase.clone());
        let recovery = Client::recover(options.clone(), "alice", world.stack.http(), &phrase);
        let client = Box::pin(recovery).await.unwrap();
        let alice = Person { client, options, phrase };

        assert!(alice.contacts().unwrap().iter().any(|contact| contact.address.name() == "bob"));
        assert_eq!(alice.groups().unwrap().len(), 1);

        let archive = fixture.archive();
        assert_eq!(alice.restore_archive(&archive).await.unwrap(), 7);
        assert_eq!(alice.texts_in(&alice.parse_chat("bob").unwrap()), DIRECT);
        assert_eq!(alice.texts_in(&facts.group), IN_GROUP);
        // The archive can be added to, and is whole afterwards.
        alice.save_archive(&archive).await.unwrap();
        assert_eq!(alice.restore_archive(&archive).await.unwrap(), 0);
    }
}

async fn collect(fixture: &Fixture, alice: &Person, bob: &Person) {
    let Fixture { world, facts, .. } = fixture;
    let ticks = || [facts.text, facts.file, facts.in_group].map(|id| alice.state(id));
    assert_eq!(bob.texts(alice), DIRECT[..2]);
    assert_eq!(bob.texts_in(&facts.group), IN_GROUP[..2]);
    assert_eq!(ticks(), [State::DeliveredRecipientRelay; 3]);
    assert_eq!(alice.state(facts.queued), State::Queued);
    assert_eq!(bob.history(&Query::search("WELCOME")).unwrap().len(), 1);
    assert_eq!(bob.settings().unwrap().history_retention, Some(KEPT));
    assert_eq!(bob.read_receipt_policy().unwrap().disabled_for.len(), 1);

    world.settle(&[bob, alice]).await;
    assert_eq!(alice.state(facts.queued), State::DeliveredRecipientRelay);
    assert_eq!(bob.texts(alice), DIRECT);
    assert_eq!(bob.texts_in(&facts.group), IN_GROUP);
    assert_eq!(bob.texts_in(&bob.parse_chat("carol").unwrap()), ["from a stranger"]);
    assert_eq!(ticks(), [State::DeliveredClient; 3]);
    bob.download(facts.file, &world.path("plan.txt")).await.unwrap();
    assert_eq!(fs::read_to_string(world.path("plan.txt")).unwrap(), PLAN);

    for chat in [&alice.chat(), &facts.group] {
        bob.read(chat).unwrap();
    }
    world.settle(&[bob, alice]).await;
    assert_eq!(ticks(), [State::Read; 3]);
}

async fn carry_on(fixture: &Fixture, alice: &Person, bob: &Person) {
    let group = &fixture.facts.group;
    for (from, to, text) in [(bob, alice, "got it"), (alice, bob, "good")] {
        let sent = [from.say(to, text).await.id, from.say_in(group, text).await.id];
        fixture.world.settle(&[to, from]).await;
        assert_eq!(sent.map(|id| from.state(id)), [State::DeliveredClient; 2]);
    }
    for (reader, other) in [(alice, bob), (bob, alice)] {
        assert_eq!(reader.texts(other)[DIRECT.len()..], ["got it", "good"]);
        assert_eq!(reader.texts_in(group)[IN_GROUP.len()..], ["got it", "good"]);
    }
}

fn journal(person: &Person) -> String {
    let path = person.options.home.join(format!("pending/{}.jsonl", person.address()));
    fs::read_to_string(path).unwrap()
}

/// The states that the journal has for one message. Every line must name its format.
fn journaled(person: &Person, id: MessageId) -> Vec<String> {
    let (mut states, id) = (Vec::new(), json!(id));
    for line in journal(person).lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        assert!(line["v"].is_u64(), "{line}");
        if line["message_id"] == id {
            states.push(line["state"].as_str().unwrap().to_owned());
        }
    }
    states
}
