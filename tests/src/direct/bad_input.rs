//! Bad input is refused in one shape and loses nothing, behind a gateway as strict as AWS's.

use std::time::Duration;

use futures_util::SinkExt;
use restante::{Client, Registration};
use restante_dev::{Fault, Gate, Service};
use restante_protocol::{
    Blob, Bytes, Clock, Code, EntryId, Problem,
    api::post::{PostAnonymous, PostIdentified},
    auth::{Authorization, Signed},
    capability::SendAddress,
    frame::{Heartbeat, inbox_listener},
    limits,
};
use restante_store::listeners::{Bind, ListenerKind};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::helpers::{drain, letter, once, post, reached, request_to};
use crate::support::{
    World, contains,
    raw::{RawAccount, RawSocket, addressed, filler, request},
    until,
};

/// Put in bad input, and never to be seen in an answer.
const CANARY: &str = "canary in the request";
const IDLE_HEARTBEAT: Heartbeat = Heartbeat { listener: None };

#[tokio::test(flavor = "multi_thread")]
async fn every_route_refuses_malformed_bodies_in_our_shape_and_loses_nothing() {
    let (world, alice) = account().await;
    let stack = &world.stack;
    post(stack, &alice, &alice, 1).await.unwrap();
    let malformed = [
        format!("\"{CANARY}\"").into_bytes(),
        format!("{{\"to\": \"{CANARY}").into_bytes(),
        b"\xff\xfe\x00\x80".to_vec(),
        b"null".to_vec(),
        b"{} {}".to_vec(),
        "[".repeat(10_000).into_bytes(),
        "{\"to\":".repeat(5_000).into_bytes(),
    ];
    let routes: Vec<_> =
        stack.routes().into_iter().filter(|(route, _)| route.starts_with("POST ")).collect();
    assert!(routes.len() > 10);
    for (route, _) in routes {
        for body in &malformed {
            let authorization = alice.authorize(stack, &route, body);
            let answer = request(stack, &route, Some(authorization), body.clone()).await;
            assert_eq!(refusal(&route, answer).error, Code::BadRequest, "{route}");
        }
        // Some routes take no arguments, so these come unsigned. One takes no signature either.
        for body in ["", "{}", "[]"].into_iter().filter(|_| route != "POST /changes") {
            refusal(&route, request(stack, &route, None, body.into()).await);
        }
        let huge = request(stack, &route, None, vec![b' '; limits::REQUEST_BYTES + 1]).await;
        assert_eq!(refusal(&route, huge).error, Code::TooLarge, "{route}");
    }
    assert_eq!(drain(stack, &alice).await.messages.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_extreme_value_in_a_signed_request_is_a_server_error() {
    let (world, alice) = account().await;
    let stack = &world.stack;
    let (address, digest) = (&alice.identity.address, Bytes([1; 32]));
    let valid = [
        ("POST /messages", json!(letter(&alice.identity, 1))),
        (
            "POST /inbox/drain",
            json!({ "list": alice.identity.list, "protocol": restante_protocol::VERSION }),
        ),
        ("POST /inbox/release", json!({ "entries": [EntryId::new(1, Bytes([0; 8]))] })),
        (
            "POST /lookup",
            json!({ "address": address, "link": { "token": digest, "holder": Bytes([2; 16]) } }),
        ),
        (
            "POST /links",
            json!({ "hash": digest, "scope": { "message": true }, "expires": 4_000_000_000_000_u64, "uses": 1 }),
        ),
        ("POST /media", json!({ "id": digest, "layout": { "padded_size": 4096 } })),
    ];
    let extremes = [
        json!(null),
        json!(-1),
        json!(0),
        json!(u32::MAX),
        json!(u64::MAX),
        json!(""),
        json!(CANARY),
        json!([]),
    ];
    let send = async |route: &str, body: &Value| {
        let body = body.to_string().into_bytes();
        request(stack, route, Some(alice.authorize(stack, route, &body)), body).await
    };
    for (route, body) in valid {
        assert!(send(route, &body).await.0 < 300, "{route}");
        for pointer in leaves(&body, "") {
            for extreme in &extremes {
                let mut changed = body.clone();
                *changed.pointer_mut(&pointer).unwrap() = extreme.clone();
                let answer = send(route, &changed).await;
                if answer.0 >= 300 {
                    refusal(&format!("{route} with {pointer} = {extreme}"), answer);
                }
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_post_is_refused_by_its_cause_before_anything_is_stored() {
    let (world, alice) = account().await;
    let stack = &world.stack;
    let changed = |change: fn(&mut PostIdentified)| {
        let mut post = letter(&alice.identity, 1);
        change(&mut post);
        post
    };
    let sized = |bytes| PostIdentified {
        mail: addressed(&alice.identity, &Blob(vec![0; bytes])),
        ..letter(&alice.identity, 1)
    };
    let [smallest, .., largest] = limits::BODY_SIZES;
    let cases = [
        (sized(0), Code::BadRequest),
        (sized(smallest + 1), Code::BadRequest),
        (sized(largest + 1), Code::TooLarge),
        (changed(|post| post.mail.copies.clear()), Code::BadRequest),
        (changed(|post| post.mail.list.version += 1), Code::StaleDeviceList),
        (changed(|post| post.mail.copies[0].device = Bytes([0; 12]).into()), Code::StaleDeviceList),
        (
            changed(|post| post.mail.to = "nobody.localhost".parse().unwrap()),
            Code::UnknownRecipient,
        ),
    ];
    for (post, code) in cases {
        assert_eq!(alice.call(stack, &post).await.unwrap_err().error, code, "{post:?}");
    }
    assert!(drain(stack, &alice).await.messages.is_empty());
    assert!(alice.call(stack, &sized(largest)).await.unwrap().stored);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_signature_counts_only_for_its_device_relay_route_body_and_time() {
    const ROUTE: &str = "POST /inbox/drain";
    const BODY: &[u8] = br#"{"protocol":2}"#;
    let (world, alice) = account().await;
    let stack = &world.stack;
    let sign = |key, audience: &str, time| {
        let signed = Signed { audience: &audience.parse().unwrap(), route: ROUTE, body: BODY };
        Authorization::sign(&alice.identity.address, key, time, signed).to_string()
    };
    let (now, device) = (stack.clock().now(), &alice.device_key);
    let cases = [
        (None, Code::Unauthenticated),
        (Some(format!("Restante {CANARY}:::")), Code::Unauthenticated),
        (Some(alice.authorize(stack, "POST /inbox/release", BODY)), Code::InvalidSignature),
        (Some(alice.authorize(stack, ROUTE, b"{ }")), Code::InvalidSignature),
        (Some(sign(device, "elsewhere.test", now)), Code::InvalidSignature),
        (Some(sign(&alice.identity_key, "localhost", now)), Code::UnknownDevice),
        (Some(sign(device, "localhost", now - limits::HOUR)), Code::ClockSkew),
        (Some(sign(device, "localhost", now + limits::HOUR)), Code::ClockSkew),
    ];
    for (authorization, code) in cases {
        let problem = refusal(ROUTE, request(stack, ROUTE, authorization, BODY.to_vec()).await);
        assert_eq!(problem.error, code);
        assert_eq!(problem.message.contains("clock"), code == Code::ClockSkew);
    }
    assert_eq!(
        request(stack, ROUTE, Some(sign(device, "localhost", now)), BODY.to_vec()).await.0,
        200
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn unknown_paths_are_404s_and_the_gateway_bounds_a_request() {
    let world = World::new().await;
    let stack = &world.stack;
    for route in [
        "GET /",
        "GET /messages",
        "DELETE /accounts",
        "POST /messages/more",
        "GET /%ff%00%20?a=%&&=[",
    ] {
        assert_eq!(
            refusal(route, request(stack, route, None, Vec::new()).await).error,
            Code::NotFound
        );
    }
    stack.clear_trace();
    // Lambda's limit, then the gateway's.
    for bytes in [6 << 20, (10 << 20) + 1] {
        assert_eq!(request(stack, "POST /messages", None, vec![b' '; bytes]).await.0, 413);
    }
    assert_eq!(request(stack, "POST /messages", Some("x".repeat(11_000)), Vec::new()).await.0, 431);
    assert!(stack.trace().is_empty(), "none of them reached a function");
}

#[tokio::test(flavor = "multi_thread")]
async fn every_malformed_frame_gets_an_error_and_the_socket_lives_on() {
    let world = World::new().await;
    let mut socket = RawSocket::open(&world.stack).await;
    let deep = format!("{}{}", "[".repeat(5_000), "]".repeat(5_000));
    let mut frames: Vec<_> = ["", CANARY, "null", "{}", r#"{"action":7,"body":{}}"#, deep.as_str()]
        .map(str::to_owned)
        .into();
    let actions = "bind_inbox bind_mailboxes heartbeat message ack sealed post cover watch join signal leave $connect $disconnect unknown";
    for action in actions.split(' ') {
        for body in [
            format!("\"{CANARY}\""),
            "null".to_owned(),
            r#"{"listener":-1}"#.to_owned(),
            deep.clone(),
        ] {
            frames.push(format!(r#"{{"action":"{action}","id":9,"body":{body}}}"#));
        }
    }
    for frame in frames {
        socket.0.send(Message::text(frame.as_str())).await.unwrap();
        let answer = socket.next().await;
        assert_eq!(answer["type"], "error", "{frame:.80}: {answer}");
        assert_eq!(answer["id"], if frame.contains("\"id\"") { 9 } else { 0 }, "{frame:.80}");
        let problem: Problem = serde_json::from_value(answer).unwrap();
        assert!(
            matches!(problem.error, Code::BadRequest | Code::NotFound),
            "{frame:.80}: {problem:?}"
        );
        assert!(!problem.message.contains(CANARY), "{frame:.80}");
    }
    assert_alive(&mut socket).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn oversized_and_binary_frames_close_the_socket() {
    let world = World::new().await;
    let padded = |bytes: usize| {
        let frame = r#"{"action":"heartbeat","body":{}}"#;
        Message::text(format!("{frame}{}", " ".repeat(bytes - frame.len())))
    };
    for (frame, code) in [(padded(32 * 1024 + 1), 1009), (Message::binary(b"{}".to_vec()), 1003)] {
        let mut socket = RawSocket::open(&world.stack).await;
        socket.0.send(padded(32 * 1024)).await.unwrap();
        assert_eq!(socket.next().await["type"], "reply");
        socket.0.send(frame).await.unwrap();
        assert_eq!(socket.next().await, json!({ "closed": code }));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_socket_closes_after_ten_idle_minutes_or_two_busy_hours() {
    let world = World::frozen().await;
    let stack = &world.stack;
    let (mut idle, mut busy) = (RawSocket::open(stack).await, RawSocket::open(stack).await);
    for round in 1..=13 {
        world.advance(Duration::from_mins(9));
        assert_alive(&mut busy).await;
        stack.settle().await;
        assert_eq!(stack.connections().len(), if round == 1 { 2 } else { 1 });
    }
    assert_eq!(idle.next().await, json!({ "closed": 1001 }));
    world.advance(Duration::from_mins(3));
    assert_eq!(busy.next().await, json!({ "closed": 1001 }));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_socket_is_gone_to_a_push_until_its_connect_has_returned() {
    let (world, alice) = account().await;
    let (stack, store, gate) = (&world.stack, world.stack.store(), Gate::default());
    once(stack, Fault::HoldAfter(gate.clone()), request_to("$connect"));
    let meanwhile = async {
        reached(&gate).await;
        let connection = stack.trace().pop().unwrap().connection.unwrap();
        let listener = inbox_listener(alice.inbox());
        let bind = Bind {
            kind: ListenerKind::Inbox,
            connection: &connection,
            generation: 1,
            presence: None,
        };
        store.bind(listener, &bind).await.unwrap();
        post(stack, &alice, &alice, 1).await.unwrap();
        // Only a 410 makes a post forget the connection.
        assert_eq!(store.listener(listener, stack.clock().now()).await.unwrap().connection, None);
        gate.open();
    };
    let (mut socket, ()) = tokio::join!(RawSocket::open(stack), meanwhile);
    assert_alive(&mut socket).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn frames_run_concurrently_and_one_without_a_reply_gets_silence() {
    let world = World::new().await;
    let (stack, gate) = (&world.stack, Gate::default());
    let mut socket = RawSocket::open(stack).await;
    once(stack, Fault::Hold(gate.clone()), |call| call.service == Service::FrameIn);
    socket.send(7, &IDLE_HEARTBEAT, None).await;
    assert_alive(&mut socket).await;
    gate.open();
    assert_eq!(socket.next().await["id"], 7);

    stack.clear_trace();
    let dropped = PostAnonymous {
        mailbox: SendAddress::random(&mut rand::rng()),
        body: filler(1),
        wake: false,
    };
    socket.send(8, &dropped, None).await;
    until("the post is taken up", || !stack.trace().is_empty()).await;
    stack.settle().await;
    assert_alive(&mut socket).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_relay_with_a_code_registers_only_those_who_know_it() {
    let world =
        World::with(|options| options.registration_code = Some("open sesame".to_owned())).await;
    let register = async |home: &str, code: Option<&str>| {
        let mut registration = Registration::new("alice", world.stack.http());
        registration.code = code.map(str::to_owned);
        let outcome = Client::register(world.options(home), registration).await;
        outcome.map(drop).map_err(|error| error.code().to_owned())
    };
    for code in [None, Some(""), Some("open"), Some("open sesame!")] {
        assert_eq!(register("alice", code).await.unwrap_err(), "registration_closed", "{code:?}");
    }
    register("alice", Some("open sesame")).await.unwrap();
    assert_eq!(register("second", Some("open sesame")).await.unwrap_err(), "name_taken");
    assert_eq!(register("third", None).await.unwrap_err(), "registration_closed");
}

async fn account() -> (World, RawAccount) {
    let world = World::new().await;
    let alice = RawAccount::register(&world.stack, "alice").await;
    (world, alice)
}

/// Checks that an answer is a 4xx in our shape, which does not quote the request.
fn refusal(what: &str, (status, body): (u16, Vec<u8>)) -> Problem {
    let shown = format!("{what}: {status} {:.300}", String::from_utf8_lossy(&body));
    assert!((400..500).contains(&status) && !contains(&body, CANARY), "{shown}");
    let problem: Problem = serde_json::from_slice(&body).unwrap_or_else(|_| panic!("{shown}"));
    assert!(problem.error != Code::Other && problem.error.status() == status, "{shown}");
    assert!(!problem.message.is_empty(), "{shown}");
    problem
}

/// The JSON pointer of every scalar.
fn leaves(value: &Value, at: &str) -> Vec<String> {
    match value {
        Value::Object(members) => {
            members.iter().flat_map(|(key, value)| leaves(value, &format!("{at}/{key}"))).collect()
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(index, value)| leaves(value, &format!("{at}/{index}")))
            .collect(),
        _ => vec![at.to_owned()],
    }
}

/// The very next frame answers a heartbeat.
async fn assert_alive(socket: &mut RawSocket) {
    let answer = socket.ask(&IDLE_HEARTBEAT, None).await;
    assert_eq!(answer, json!({ "type": "reply", "id": 1, "body": { "rebind": false } }));
}
