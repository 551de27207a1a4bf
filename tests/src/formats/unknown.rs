//! Fields and kinds that a later release adds within a format stop nothing else.

use aws_sdk_dynamodb::types::AttributeValue;
use restante::{Error, ErrorKind};
use restante_protocol::{
    Bytes, EntryId, Problem, QueueId,
    api::{
        Call,
        mailbox::MailboxPage,
        queue::{DrainInbox, Entry, InboxPage, Mail},
    },
    cbor,
    frame::ServerFrame,
};
use serde_json::{Value, json};

use super::tables::put;
use crate::support::{
    World,
    queues::{first_page, inbox, plant, withhold},
    raw::{RawAccount, request},
};

const URI: &str = "https://example.org/conversations/000102030405060708090a0b0c0d0e0f";

#[tokio::test(flavor = "multi_thread")]
async fn stored_mail_of_unknown_kinds_is_released_and_unknown_fields_are_ignored() {
    let world = World::new().await;
    let stack = &world.stack;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    for _ in unknown_mail() {
        plant(stack, inbox(&bob), &Mail::Unknown).await;
    }
    alice.say(&bob, "behind them").await;

    let mut kinds = unknown_mail().into_iter();
    for mut row in withhold(stack).await {
        let stored = row["m"].as_b().unwrap().clone().into_inner();
        let mail = if matches!(cbor::decode::<Mail>(&stored), Ok(Mail::Unknown)) {
            cbor::encode(&kinds.next().unwrap())
        } else {
            let mut mail: ciborium::Value = cbor::decode(&stored).unwrap();
            mail.as_map_mut().unwrap().push(("urgent".into(), true.into()));
            cbor::encode(&mail)
        };
        row.insert("m".to_owned(), AttributeValue::B(mail.into()));
        row.insert("urgent".to_owned(), AttributeValue::Bool(true));
        put(stack, "TransitTable", row).await;
    }

    bob.sync().await.unwrap();
    assert_eq!(bob.texts(&alice), ["behind them"]);
    assert_eq!(bob.unreadable(), ["unsupported"; 4]);
    assert!(first_page(stack, inbox(&bob)).await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_may_have_unknown_fields() {
    let world = World::new().await;
    let (stack, body) = (&world.stack, br#"{"protocol": 2, "newest_first": {"at": [1]}}"#.to_vec());
    let authorization =
        RawAccount::register(stack, "alice").await.authorize(stack, DrainInbox::ROUTE, &body);
    assert_eq!(request(stack, DrainInbox::ROUTE, Some(authorization), body).await.0, 200);
}

#[test]
fn a_later_relays_pages_and_pushes_are_read_entry_by_entry() {
    let (id, queue) = (EntryId::new(1, Bytes([3; 8])), QueueId::from(Bytes([2; 16])));
    let known = json!({ "route": "sealed", "body": "AAEC", "urgent": true });
    let mut entries = [unknown_mail().as_slice(), &[known]].concat();
    for entry in &mut entries {
        entry["id"] = json!(id);
    }
    let check = |read: &[Entry]| {
        let (last, rest) = read.split_last().unwrap();
        assert!(matches!(last.mail, Mail::Sealed { .. }));
        assert_eq!(rest.len(), 4);
        assert!(
            rest.iter().all(|entry| entry.id == id && matches!(entry.mail, Mail::Later { .. }))
        );
    };

    let prekeys = json!({ "remaining": 1, "next_batch": 1, "kind": "later" });
    let page =
        json!({ "messages": entries, "acks": [], "more": false, "prekeys": prekeys, "n": 5 });
    check(&serde_json::from_str::<InboxPage>(&page.to_string()).unwrap().messages);
    let page = json!({ "mailboxes": [{ "queue": queue, "entries": entries, "n": 5 }], "n": 5 });
    check(&serde_json::from_str::<MailboxPage>(&page.to_string()).unwrap().mailboxes[0].entries);
    let pushed = |entry: &Value| match frame(
        &json!({ "type": "entry", "queue": queue, "entry": entry, "n": 5 }),
    ) {
        ServerFrame::Entry { entry, .. } => entry,
        other => panic!("{other:?}"),
    };
    check(&entries.iter().map(pushed).collect::<Vec<_>>());
}

#[test]
fn an_unknown_frame_is_ignored_and_an_unknown_refusal_keeps_its_message() {
    assert!(matches!(frame(&json!({ "type": "waving", "from": "bob" })), ServerFrame::Unknown));

    let refusal =
        json!({ "type": "error", "id": 1, "error": "unpaid", "message": "pay", "due": 5 });
    let ServerFrame::Error { problem, .. } = frame(&refusal) else { panic!("it is no refusal") };
    assert_eq!(serde_json::from_str::<Problem>(&refusal.to_string()).unwrap(), problem);
    let error = Error::from(problem);
    assert_eq!((error.kind(), error.code()), (ErrorKind::Refused, "refused"));
    assert_eq!(error.to_string(), "pay");
}

fn frame(json: &Value) -> ServerFrame {
    serde_json::from_str(&json.to_string()).unwrap()
}

/// A new route, group news with and without content, and an ack with a new state.
fn unknown_mail() -> [Value; 4] {
    let ack = json!({
        "type": "ack", "id": "ack_1", "message_id": "msg_1", "state": "played",
        "sender": "bob.localhost", "recipient": "alice.localhost",
        "timestamp": "2027-01-15T08:00:00Z", "signature": "AAEC",
    });
    [
        json!({ "route": "broadcast", "body": "AAEC" }),
        json!({ "route": "conversation", "uri": URI, "news": { "poll": { "options": 2 } } }),
        json!({ "route": "conversation", "uri": URI, "news": "renamed" }),
        json!({ "route": "acks", "acks": [ack] }),
    ]
}
