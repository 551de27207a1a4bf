//! How much of another relay's word is taken, and for how long.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use restante::{Chat, GroupOptions, LinkOptions, Rights};
use restante_dev::{Fault, Gate, Service};
use restante_protocol::{
    Clock, Code, Problem,
    api::{
        Call,
        account::CreateLink,
        federation::{Forward, MemberChanged},
        lookup::{Describe, Lookup},
    },
    limits::{DAY, HOUR},
};

use super::{
    site::{Site, sites},
    wire::letter,
};
use crate::{
    limits::stand_in::{StandIn, description, padded},
    support::raw::RawAccount,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_peers_description_and_its_answer_have_a_largest_size() {
    let [a, b] = sites::<2>().await;
    let alice = RawAccount::register(&a.stack, "alice").await;
    let bob = RawAccount::register(&b.stack, "bob").await;
    let (peer, described) = take_over(&b).await;
    let vouched = serde_json::to_vec(&bob.identity).unwrap();

    let (description, answer, refused) = (16 * 1024, 64 * 1024, Err(Code::Unavailable));
    for (description, answer, expected) in [
        (description, answer, Ok(true)),
        (description + 1, answer, refused),
        (description, answer + 1, refused),
    ] {
        peer.pose(padded(&described, description), (200, padded(&vouched, answer)));
        a.stack.cold_start();
        let posted = bob.call(&a.stack, &letter(&alice.identity)).await;
        let outcome = posted.map(|posted| posted.stored).map_err(|problem| problem.error);
        assert_eq!(outcome, expected, "{description}, {answer}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forwarded_answer_has_a_largest_size() {
    let [a, b] = sites::<2>().await;
    let alice = RawAccount::register(&a.stack, "alice").await;
    let ((peer, described), limit) = (take_over(&b).await, 4 * 1024 * 1024);
    let forward = lookup_at("b.test");
    for (bytes, expected) in [(limit, Ok(limit)), (limit + 1, Err(Code::Unavailable))] {
        peer.pose(described.clone(), (200, padded(b"{}", bytes)));
        let answer = alice.call(&a.stack, &forward).await;
        assert_eq!(answer.map(|it| it.body.len()).map_err(|problem| problem.error), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_about_accounts_has_a_largest_size() {
    let [a, b] = sites::<2>().await;
    let (alice, bob) = (a.resident("alice").await, b.resident("bob").await);
    let uri = alice.create_group(GroupOptions::new("Allotment")).await.unwrap().uri;
    alice.bring_in(&uri, &bob).await;
    let ((peer, described), limit) = (take_over(&b).await, 1024 * 1024);
    let changed = MemberChanged { conversation: uri.id, member: bob.address().clone() };
    for (bytes, expected) in [(limit, Ok(())), (limit + 1, Err(Code::Unavailable))] {
        let answer = padded(br#"{"states":[],"accounts":["unchanged"]}"#, bytes);
        peer.pose(described.clone(), (200, answer));
        a.stack.cold_start();
        assert_eq!(b.signer().call(&a.target(), &changed).await.map(drop), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_log_without_an_end_is_given_up() {
    let [a, b] = sites::<2>().await;
    let (alice, bob) = (a.resident("alice").await, b.resident("bob").await);
    let uri = bob.create_group(GroupOptions::new("Allotment")).await.unwrap().uri;
    bob.bring_in(&uri, &alice).await;
    alice.say_in(&Chat::Group(uri.clone()), "hello").await;
    let link = bob.invitable().await;
    b.stack.settle().await;

    let ((peer, described), reads) = (take_over(&b).await, Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&reads);
    peer.answer(move |path| {
        if path != "/changes" {
            return (200, described.clone());
        }
        counter.fetch_add(1, Ordering::SeqCst);
        // The check is that of an empty log.
        (200, br#"{"check":"AAAAAAAA","more":true}"#.to_vec())
    });
    let alice = alice.reopen(|_| {});
    let error = alice.invite(&uri, &link, Rights::MEMBER).await.unwrap_err();
    assert_eq!((error.code(), reads.load(Ordering::SeqCst)), ("bad_answer", 100));
}

/// These waits pass in real time, so they run side by side.
#[tokio::test(flavor = "multi_thread")]
async fn a_silent_peer_is_given_its_time_and_then_given_up() {
    let [a, b, c] = sites::<3>().await;
    let alice = RawAccount::register(&a.stack, "alice").await;
    let bob = RawAccount::register(&b.stack, "bob").await;
    // One relay describes itself and says no more. The other does not even do that.
    let hold = Fault::Hold(Gate::default());
    c.spoil(Describe::ROUTE, hold.clone());
    b.stack.on_call(move |call| {
        (call.service == Service::Http && call.operation != Describe::ROUTE).then(|| hold.clone())
    });

    let (to_b, to_c, post) = (lookup_at("b.test"), lookup_at("c.test"), letter(&alice.identity));
    tokio::join!(
        gives_up("a description", 3, Box::pin(alice.call(&a.stack, &to_c))),
        gives_up("an answer", 6, Box::pin(bob.call(&a.stack, &post))),
        gives_up("a forwarded answer", 8, Box::pin(alice.call(&a.stack, &to_b))),
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn another_relays_complaint_about_the_time_does_not_move_a_clients_clock() {
    let [a, b] = sites::<2>().await;
    let (alice, now) = (a.resident("alice").await, a.stack.clock().now());
    let (peer, described) = take_over(&b).await;
    let complaint = Problem { now: Some(now + DAY), ..Problem::new(Code::ClockSkew, "too early") };
    peer.pose(described, (Code::ClockSkew.status(), serde_json::to_vec(&complaint).unwrap()));

    for via_home_relay in [false, true] {
        let alice = alice.reopen(|options| options.via_home_relay = via_home_relay);
        let error = alice.safety_number(&"bob.b.test".parse().unwrap()).await.unwrap_err();
        assert_eq!(error.code(), "clock_skew");
        // A link's end shows what the client takes the time to be.
        let mut options = LinkOptions::default();
        options.lifetime = Some(HOUR);
        alice.create_link(options).await.unwrap();
        assert_eq!(a.requests::<CreateLink>().pop().unwrap().expires, Some(now + HOUR));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_keeps_another_relays_description_for_an_hour() {
    let [a, b] = sites::<2>().await;
    let (alice, instant) = (a.resident("alice").await, Duration::from_millis(1));
    for (pause, fetches) in [(Duration::ZERO, 1), (HOUR - instant, 1), (instant, 2)] {
        a.advance(pause);
        let error = alice.safety_number(&"nobody.b.test".parse().unwrap()).await.unwrap_err();
        assert_eq!(error.code(), "unknown_recipient");
        let trace = b.stack.trace();
        assert_eq!(trace.iter().filter(|entry| entry.route == Describe::ROUTE).count(), fetches);
    }
}

fn lookup_at(domain: &str) -> Forward {
    Forward {
        domain: domain.parse().unwrap(),
        route: Lookup::ROUTE.to_owned(),
        headers: Vec::new(),
        body: String::new(),
    }
}

/// The relay itself refuses `request`, and not before `secs` have passed.
async fn gives_up<T>(what: &str, secs: u64, request: impl Future<Output = Result<T, Problem>>) {
    let began = Instant::now();
    let refusal = request.await.err().map(|problem| problem.error);
    let waited = began.elapsed();
    assert_eq!(refusal, Some(Code::Unavailable), "{what}");
    assert!(waited >= Duration::from_secs(secs), "{what} was given only {waited:?}");
}

/// Puts a stand-in behind a site's front, and returns it with the description that the site had.
async fn take_over(site: &Site) -> (StandIn, Vec<u8>) {
    let (stand_in, described) = (StandIn::start().await, description(&site.stack).await);
    site.front.open(stand_in.address);
    (stand_in, described)
}
