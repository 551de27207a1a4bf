//! The change log, read without the SDK.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{Arc, Mutex},
};

use futures_util::future::{join, join_all};
use restante::Client;
use restante_dev::{Fault, Gate, Service, Stack};
use restante_protocol::{
    Address, Bytes, Clock, Code, PublicKey,
    api::{
        account::SetDevices,
        changes::{Changes, ReadChanges},
        lookup::{Claim, Describe, Lookup},
        queue::DrainInbox,
    },
    changes::{LogHead, Tag, tag, tags_in},
    limits::{self, CHANGE_PAGES_PER_ANSWER, CHANGES_LIFE, CHANGES_PER_PAGE, DAY, MINUTE},
};

use crate::{
    login::{App, MANAGER},
    restore::{copy, restore, take_out},
    support::{
        World,
        raw::{RawAccount, call},
    },
};

const REFUSAL: Fault = Fault::Error { status: 400, code: "AccessDeniedException" };

/// Follows a log from its start, and checks every answer.
struct Reader {
    head: LogHead,
    keys: Vec<PublicKey>,
    tags: Vec<Tag>,
    /// The log's size at the end of each page.
    page_ends: Vec<u64>,
}

impl Reader {
    async fn new(stack: &Stack) -> Self {
        let keys = call(stack, &Describe {}).await.unwrap().keys;
        Self { head: LogHead::EMPTY, keys, tags: Vec::new(), page_ends: Vec::new() }
    }

    async fn read(&mut self, stack: &Stack) -> Changes {
        let answer = read(stack, Some(self.head.size)).await;
        assert_eq!(answer.restart, None);
        let mut ends = answer.pages.iter().peekable();
        for tag in tags_in(&answer.tags) {
            self.head = self.head.append(tag);
            self.tags.push(tag);
            if let Some(end) = ends.next_if(|end| end.size == self.head.size) {
                let domain = stack.domain().parse().unwrap();
                self.head.verify(&domain, &self.keys[0], &end.signature).unwrap();
                self.page_ends.push(end.size);
            }
        }
        assert!(ends.next().is_none(), "a page ends outside the answer");
        assert_eq!(answer.check, self.head.check());
        answer
    }

    /// The entries since the last call.
    async fn news(&mut self, stack: &Stack) -> Vec<Tag> {
        while self.read(stack).await.more {}
        std::mem::take(&mut self.tags)
    }
}

async fn read(stack: &Stack, after: Option<u64>) -> Changes {
    call(stack, &ReadChanges { after }).await.unwrap()
}

fn made_up(number: usize) -> Tag {
    let [.., a, b, c] = number.to_be_bytes();
    Bytes([a, b, c])
}

async fn append(stack: &Stack, numbers: Range<usize>) {
    let store = stack.store();
    for number in numbers {
        store.append_change(made_up(number)).await.unwrap();
    }
}

/// Entries that wait together are numbered in any order.
fn assert_holds(mut tags: Vec<Tag>, numbers: Range<usize>) {
    tags.sort();
    assert_eq!(tags, numbers.map(made_up).collect::<Vec<_>>());
}

async fn tag_of(stack: &Stack, address: &Address) -> Tag {
    tag(&stack.store().account(address).await.unwrap().unwrap().identity.recovery_key)
}

/// Adds pages of two entries each, a day apart, to an empty log.
async fn add_pages(world: &World, pages: usize) {
    for page in 0..pages {
        append(&world.stack, 2 * page..2 * page + 1).await;
        read(&world.stack, None).await;
        world.advance(DAY);
        append(&world.stack, 2 * page + 1..2 * page + 2).await;
        read(&world.stack, None).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_change_is_logged_in_the_transaction_that_makes_it() {
    let app = App::new().await;
    let (stack, manager) = (&app.stack, app.manager(&MANAGER).await);
    let appends = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&appends);
    stack.on_call(move |call| {
        if call.function == "directory" && call.body.contains("changes#unnumbered") {
            seen.lock().unwrap().push(call.clone());
        }
        None
    });
    let mut log = Reader::new(stack).await;
    let ann = app.user("ann").await;
    let (address, first) = (ann.address(), tag_of(stack, ann.address()).await);
    assert!(log.news(stack).await.is_empty(), "a first registration");

    let tablet = Box::pin(app.link(&ann, "tablet")).await;
    assert_eq!(log.news(stack).await, [first], "linking");
    ann.revoke_device(tablet.device()).await.unwrap();
    assert_eq!(log.news(stack).await, [first], "revoking");
    Box::pin(Client::recover(app.phone("found"), "ann", stack.http(), &ann.phrase)).await.unwrap();
    assert_eq!(log.news(stack).await, [first], "recovery");
    for suspended in [true, false] {
        for _ in 0..2 {
            manager.suspend_account(address, suspended).await.unwrap();
        }
        assert_eq!(log.news(stack).await, [first], "suspended: {suspended}");
    }

    let reset = Box::pin(app.reset("ann")).await;
    let second = tag_of(stack, address).await;
    assert_eq!(log.news(stack).await, [first; 2], "a reset closes the account, and opens it");
    Box::pin(reset.delete_account()).await.unwrap();
    assert_eq!(log.news(stack).await, [second], "deletion");
    Box::pin(Client::recover(app.phone("back"), "ann", stack.http(), &reset.phrase)).await.unwrap();
    assert_eq!(log.news(stack).await, [second], "registering again");
    for _ in 0..2 {
        manager.delete_account(address).await.unwrap();
    }
    assert_eq!(log.news(stack).await, [second], "a manager's deletion");
    app.advance(std::time::Duration::from_secs(2));
    Box::pin(app.register(app.phone("next"), app.registration(&app.token("ann")))).await;
    assert_eq!(log.news(stack).await, [second], "new keys over a tombstone");

    let appends = appends.lock().unwrap();
    assert_eq!(appends.len() as u64, log.head.size);
    for append in appends.iter() {
        assert_eq!(append.operation, "TransactWriteItems");
        assert!(append.body.contains("journal#account"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restore_keeps_the_log_and_a_restored_device_list_is_logged() {
    let world = World::new().await;
    let (stack, old) = (&world.stack, copy(&world).await);
    let (mut log, carol) = (Reader::new(stack).await, world.person("carol").await);
    append(stack, 0..2).await;
    assert_holds(log.news(stack).await, 0..2);
    take_out(&world, "journal#").await;
    restore(&world, old).await;

    world.settle(&[&carol]).await;
    assert_eq!(log.news(stack).await, [tag_of(stack, carol.address()).await]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_that_revokes_nothing_is_logged_only_so_often() {
    let world = World::frozen().await;
    let stack = &world.stack;
    let alice = RawAccount::register(stack, "alice").await;
    let (mut identity, devices) = (alice.identity.clone(), &alice.identity.devices);
    for count in 0..=limits::DEVICE_LINKS_PER_DAY {
        identity = identity.with_devices(&alice.identity_key, devices.clone());
        let set = alice
            .call(stack, &SetDevices { promotion: None, identity: identity.clone(), added: None })
            .await;
        let expected = (count == limits::DEVICE_LINKS_PER_DAY).then_some(Code::OverBudget);
        assert_eq!(set.err().map(|problem| problem.error), expected);
    }
    assert_eq!(read(stack, None).await.restart.unwrap().size, limits::DEVICE_LINKS_PER_DAY);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lookup_says_whether_the_account_is_suspended() {
    let app = App::new().await;
    let (ann, manager) = (app.user("ann").await, app.manager(&MANAGER).await);
    let lookup = Lookup { address: ann.address().clone(), link: None, claim: Claim::None };
    for suspended in [true, false] {
        manager.suspend_account(ann.address(), suspended).await.unwrap();
        assert_eq!(call(&app.stack, &lookup).await.unwrap().suspended, suspended);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_page_is_signed_and_a_backlog_comes_in_several_answers() {
    let world = World::frozen().await;
    let (stack, count) = (&world.stack, CHANGES_PER_PAGE + 5);
    let mut log = Reader::new(stack).await;
    append(stack, 0..count).await;
    let first = log.read(stack).await;
    assert!(first.more && !first.tags.is_empty());
    let tags = log.news(stack).await;
    assert_eq!(log.page_ends, [CHANGES_PER_PAGE as u64]);

    assert_eq!(Reader::new(stack).await.news(stack).await, tags);
    for after in [1, CHANGES_PER_PAGE - 1, CHANGES_PER_PAGE, count - 1, count] {
        let answer = read(stack, Some(after as u64)).await;
        assert_eq!(tags_in(&answer.tags).collect::<Vec<_>>(), &tags[after..]);
        assert_eq!(answer.pages.len(), usize::from(after < CHANGES_PER_PAGE));
        assert_eq!((answer.check, answer.more), (log.head.check(), false));
    }
    assert_holds(tags, 0..count);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_ends_with_its_first_entry_after_a_day_so_every_reader_gets_the_signature() {
    let world = World::frozen().await;
    let (stack, mut log) = (&world.stack, Reader::new(&world.stack).await);
    for (number, wait) in [DAY - MINUTE, MINUTE, MINUTE, MINUTE].into_iter().enumerate() {
        append(stack, number..number + 1).await;
        log.read(stack).await;
        world.advance(wait);
        log.read(stack).await;
    }
    assert_eq!(log.page_ends, [3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_holds_only_so_many_pages() {
    let world = World::frozen().await;
    let (stack, pages) = (&world.stack, CHANGE_PAGES_PER_ANSWER + 1);
    add_pages(&world, pages).await;
    // DynamoDB may end a query's page anywhere.
    stack.on_call(|call| (call.operation == "Query").then_some(Fault::Partial));
    let mut log = Reader::new(stack).await;
    for expected in [(CHANGE_PAGES_PER_ANSWER, true), (1, false)] {
        let answer = log.read(stack).await;
        assert_eq!((answer.pages.len(), answer.more), expected);
    }
    assert_holds(log.tags, 0..2 * pages);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_with_no_place_in_the_log_is_told_where_it_is_now() {
    let world = World::frozen().await;
    let stack = &world.stack;
    assert_eq!(read(stack, None).await.restart, Some(LogHead::EMPTY));
    add_pages(&world, 2).await;
    let mut log = Reader::new(stack).await;
    log.news(stack).await;

    // The first page ended a day before the second.
    world.advance(CHANGES_LIFE - DAY - MINUTE);
    assert_eq!(read(stack, Some(0)).await.restart, None);
    world.advance(MINUTE);
    for after in [None, Some(0), Some(1), Some(5), Some(u64::MAX)] {
        let answer = read(stack, after).await;
        assert_eq!((answer.restart, answer.check), (Some(log.head), log.head.check()), "{after:?}");
        assert!(answer.tags.is_empty() && answer.pages.is_empty() && !answer.more);
    }
    assert_holds(tags_in(&read(stack, Some(2)).await.tags).collect(), 2..4);
    world.advance(CHANGES_LIFE);
    assert!(log.news(stack).await.is_empty(), "a reader who has missed nothing keeps their place");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_quiet_read_is_two_calls_and_writes_nothing() {
    let world = World::frozen().await;
    let stack = &world.stack;
    append(stack, 0..3).await;
    read(stack, None).await;
    world.advance(2 * DAY);
    stack.settle().await;
    let calls = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&calls);
    stack.on_call(move |call| {
        if call.function == "relay" && call.service != Service::Http {
            seen.lock().unwrap().push(call.operation.clone());
        }
        None
    });
    read(stack, Some(1)).await;
    assert_eq!(*calls.lock().unwrap(), ["Query", "GetItem"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_secrets_manager_a_page_stays_open_and_is_read() {
    let world = World::frozen().await;
    let (stack, count) = (&world.stack, CHANGES_PER_PAGE + 5);
    let mut log = Reader::new(stack).await;
    stack.on_call(|call| (call.service == Service::Secrets).then_some(REFUSAL));
    stack.cold_start();
    append(stack, 0..count).await;
    assert_holds(log.news(stack).await, 0..count);
    assert!(log.page_ends.is_empty());

    stack.clear_faults();
    world.advance(MINUTE);
    append(stack, count..count + 1).await;
    assert_holds(log.news(stack).await, count..count + 1);
    assert_eq!(log.page_ends, [count as u64 + 1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn entries_that_cannot_be_numbered_are_given_without_numbers() {
    let world = World::frozen().await;
    let (stack, mut log) = (&world.stack, Reader::new(&world.stack).await);
    append(stack, 0..3).await;
    for code in ["TransactionConflict", "AccessDeniedException"] {
        let fault = Fault::Error { status: 400, code };
        stack.on_call(move |call| (call.operation == "TransactWriteItems").then(|| fault.clone()));
        let answer = log.read(stack).await;
        assert!(answer.tags.is_empty() && !answer.more);
        assert_holds(tags_in(&answer.unnumbered).collect(), 0..3);
    }
    stack.clear_faults();
    assert_holds(log.news(stack).await, 0..3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_who_is_overtaken_numbers_nothing_twice() {
    // It is overtaken before it has the lease, and at each step after.
    for operation in ["PutItem", "GetItem", "TransactWriteItems", "BatchWriteItem"] {
        let world = World::frozen().await;
        let (stack, gate) = (&world.stack, Gate::default());
        append(stack, 0..3).await;
        let hold = Mutex::new(Some(Fault::Hold(gate.clone())));
        stack.on_call(move |call| {
            let is_next = call.function == "relay" && call.operation == operation;
            hold.lock().unwrap().take_if(|_| is_next)
        });
        let overtake = async {
            gate.reached().await;
            read(stack, None).await;
            gate.open();
        };
        let (slow, ()) = join(read(stack, Some(0)), overtake).await;
        let given: BTreeSet<_> = tags_in(&slow.tags).chain(tags_in(&slow.unnumbered)).collect();
        assert_holds(Vec::from_iter(given), 0..3);
        assert_holds(Reader::new(stack).await.news(stack).await, 0..3);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_reader_numbers_at_a_time_and_one_that_has_died_is_not_waited_for_long() {
    let world = World::frozen().await;
    let (stack, mut log) = (&world.stack, Reader::new(&world.stack).await);
    append(stack, 0..3).await;
    assert!(stack.store().lease_numbering(stack.clock().now()).await.unwrap().is_some());
    for (pause, numbered) in [(29, 0), (1, 3)] {
        world.advance(std::time::Duration::from_secs(pause));
        let answer = log.read(stack).await;
        assert_eq!(
            (tags_in(&answer.tags).len(), tags_in(&answer.unnumbered).len()),
            (numbered, 3 - numbered)
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_readers_and_writers_lose_and_repeat_nothing() {
    const PEOPLE: usize = 6;
    const ROUNDS: usize = 20;
    const EACH: usize = 10;
    let world = World::frozen().await;
    let stack = &world.stack;
    let write_and_read = |person: usize| async move {
        let mut log = Reader::new(stack).await;
        for round in 0..ROUNDS {
            let first = (person * ROUNDS + round) * EACH;
            append(stack, first..first + EACH).await;
            let mut answer = log.read(stack).await;
            while answer.more {
                answer = log.read(stack).await;
            }
            let unnumbered: Vec<_> = tags_in(&answer.unnumbered).collect();
            for tag in (first..first + EACH).map(made_up) {
                assert!(log.tags.contains(&tag) || unnumbered.contains(&tag), "round {round}");
            }
        }
        log
    };
    let readers = join_all((0..PEOPLE).map(write_and_read)).await;

    let all = Reader::new(stack).await.news(stack).await;
    for mut log in readers {
        assert_eq!(log.news(stack).await, all);
        assert_eq!(log.page_ends, [CHANGES_PER_PAGE as u64]);
    }
    assert_holds(all, 0..PEOPLE * ROUNDS * EACH);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_drain_brings_the_log_if_asked_and_does_not_fail_with_it() {
    let world = World::frozen().await;
    let stack = &world.stack;
    let alice = RawAccount::register(stack, "alice").await;
    append(stack, 0..2).await;
    assert!(alice.call(stack, &DrainInbox::default()).await.unwrap().changes.is_none());
    let drain = DrainInbox { changes: Some(ReadChanges { after: Some(0) }), ..Default::default() };
    let changes = alice.call(stack, &drain).await.unwrap().changes.unwrap();
    assert_holds(tags_in(&changes.tags).collect(), 0..2);

    stack.on_call(|call| call.body.contains("changes#").then_some(REFUSAL));
    assert!(alice.call(stack, &drain).await.unwrap().changes.is_none());
    assert_eq!(call(stack, &ReadChanges::default()).await.unwrap_err().error, Code::Unavailable);
}
