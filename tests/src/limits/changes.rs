//! Bounds of the change log beyond those in `endings/log.rs`.

use std::time::Duration;

use restante::{GroupOptions, Rights};
use restante_dev::{Fault, Service, Stack};
use restante_protocol::{
    Blob, Bytes, Clock,
    api::changes::{Changes, ReadChanges},
    changes::{TAG_BYTES, tags_in},
    limits,
};

use super::table::figures_of;
use crate::support::{World, raw::call, trace::requests};

#[tokio::test(flavor = "multi_thread")]
async fn a_log_is_read_again_once_the_last_read_is_too_old() {
    let world = World::frozen().await;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    let uri = alice.create_group(GroupOptions::new("Allotment")).await.unwrap().uri;
    let (link, second) = (bob.invitable().await, Duration::from_secs(1));
    alice.sync().await.unwrap();
    for (pause, reads) in [(limits::CHANGES_FRESH_FOR - second, 0), (second, 1)] {
        world.advance(pause);
        world.stack.clear_trace();
        // Unlike a send, this begins with no drain, which would bring the log.
        alice.invite(&uri, &link, Rights::MEMBER).await.unwrap();
        assert_eq!(requests::<ReadChanges>(&world.stack).len(), reads);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_numbers_only_so_many_entries() {
    let limit = figures_of("New entries that one read numbers")[0];
    for (waiting, more) in [(limit, false), (limit + 1, true)] {
        let world = World::frozen().await;
        append(&world.stack, waiting).await;
        let answer = read(&world.stack, 0).await;
        assert_eq!((tags_in(&answer.tags).len() as u64, answer.more), (limit, more));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_that_cannot_be_signed_takes_only_so_many_entries() {
    let (world, limit) = (World::frozen().await, figures_of("A page that the relay cannot")[0]);
    let (stack, store) = (&world.stack, world.stack.store());
    let mut page = store.open_page().await.unwrap();
    page.head.size = limit - 1;
    page.tags = Blob(vec![0; usize::try_from(limit - 1).unwrap() * TAG_BYTES]);
    assert!(store.number_changes(page, &[], stack.clock().now()).await.unwrap().is_some());
    let refusal = Fault::Error { status: 400, code: "AccessDeniedException" };
    stack.on_call(move |call| (call.service == Service::Secrets).then(|| refusal.clone()));
    stack.cold_start();

    for (after, numbered, unnumbered) in [(limit - 1, 1, 0), (limit, 0, 1)] {
        append(stack, 1).await;
        let answer = read(stack, after).await;
        assert_eq!(tags_in(&answer.tags).len(), numbered);
        assert_eq!(tags_in(&answer.unnumbered).len(), unnumbered);
        assert!(answer.restart.is_none() && answer.pages.is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_contacts_prekeys_are_looked_up_again_after_34_days() {
    let world = World::frozen().await;
    let (alice, bob) = world.pair().await;
    world.settle(&[&alice, &bob]).await;
    alice.say(&bob, "now").await;
    for (pause, lookups) in [(limits::days(34) - limits::HOUR, 0), (limits::HOUR, 1)] {
        world.advance(pause);
        world.stack.clear_trace();
        alice.say(&bob, "later").await;
        assert_eq!(requests::<restante_protocol::api::lookup::Lookup>(&world.stack).len(), lookups);
    }
}

async fn append(stack: &Stack, count: u64) {
    let store = stack.store();
    for _ in 0..count {
        store.append_change(Bytes([1; TAG_BYTES])).await.unwrap();
    }
}

async fn read(stack: &Stack, after: u64) -> Changes {
    call(stack, &ReadChanges { after: Some(after) }).await.unwrap()
}
