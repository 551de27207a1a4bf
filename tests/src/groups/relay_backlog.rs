//! The authority serves what it has kept, to those whom it was for.

use restante_protocol::{
    Blob, Bytes, Clock, Code, MessageId, Problem,
    api::{
        conversation::{
            Backlog, FetchBacklog, ParcelPage, ParcelPlace, Parcels, PostMessage, SignParcels,
        },
        post::DeviceCopy,
    },
    cbor,
    conversation::{Change, Profile, Rights},
    limits,
};
use restante_store::{
    budgets::Budget,
    conversations::Member,
    obligations::{Acceptance, Accepted},
};
use sha2::{Digest as _, Sha256};

use super::{
    authority::head,
    raw::{RawGroup, raw_pair, refusal},
};
use crate::support::{
    World,
    raw::{RawAccount, http},
};

#[derive(Clone, Copy, PartialEq)]
enum Kept {
    Whole(usize),
    Expired,
    /// As the first release left a delivered message.
    WithoutPayload,
}

const SHORT: Kept = Kept::Whole(limits::CONVERSATION_BODY_SIZES[0]);

/// Adds messages that are owed to nobody.
async fn plant(group: &RawGroup<'_>, count: usize, kept: Kept) {
    let (store, now) = (group.stack.store(), group.stack.clock().now());
    let mut head = head(group.stack, &group.uri).await;
    for _ in 0..count {
        (head.sequence, head.stamp) = (head.sequence + 1, head.stamp + 1);
        let message = Accepted {
            silent: false,
            id: MessageId::random(&mut rand::rng()),
            author: None,
            revision: head.ledger.number,
            snapshot: Vec::new(),
            digest: Bytes([0; 32]),
            expires: if kept == Kept::Expired { now } else { now + limits::DAY },
            payload: match kept {
                Kept::Whole(bytes) => Some((Blob(vec![1; bytes]), None)),
                Kept::Expired | Kept::WithoutPayload => None,
            },
        };
        assert_eq!(store.accept_message(&head, &message, now).await.unwrap(), Acceptance::Accepted);
    }
}

/// Makes a seat as the first release stored it.
async fn forget_sequences(group: &RawGroup<'_>, account: &RawAccount) {
    let store = group.stack.store();
    let member = store.member(group.uri.id, &account.identity.address).await.unwrap().unwrap();
    let member = Member { joined_after: None, left_after: None, ..member };
    let mut head = head(group.stack, &group.uri).await;
    head.stamp += 1;
    assert!(store.replace_member_keys(&head, &member, group.stack.clock().now()).await.unwrap());
}

async fn fetch(group: &RawGroup<'_>, by: &RawAccount, after: u64) -> Result<Backlog, Problem> {
    let call = FetchBacklog { conversation: group.uri.id, after, before: None };
    group.call(Some(by), None, &call).await
}

/// A page's sequences, the starts and ends of its expired ranges, its `through` and its `last`.
type Outline = (Vec<u64>, Vec<(u64, u64)>, u64, u64);

async fn outline(group: &RawGroup<'_>, by: &RawAccount, after: u64) -> Outline {
    let page = fetch(group, by, after).await.unwrap();
    let sequences = page.messages.iter().map(|message| message.sequence).collect();
    let expired = page.expired.iter().map(|range| (range.start, range.end)).collect();
    (sequences, expired, page.through, page.last)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backlog_outlasts_delivery_and_spans_the_seat() {
    let world = World::frozen().await;
    let (group, [alice, bob, carol]) = raw_pair(&world.stack, Profile::Bearer).await;
    group.post(&alice).await.unwrap();
    assert_eq!(refusal(fetch(&group, &carol, 0).await), Code::NotAMember);
    group.join(&alice, &carol, Rights::MEMBER).await.unwrap();
    group.post(&alice).await.unwrap();
    group.change(&bob, Change::Leave).await.unwrap();
    group.post(&alice).await.unwrap();
    world.stack.settle().await;
    world.advance(2 * limits::MINUTE);
    world.stack.settle().await;

    assert_eq!(outline(&group, &alice, 0).await, (vec![1, 2, 3], vec![], 3, 3));
    assert_eq!(outline(&group, &bob, 0).await, (vec![1, 2], vec![], 2, 2));
    assert_eq!(outline(&group, &carol, 0).await, (vec![2, 3], vec![], 3, 3));
    let mut call = FetchBacklog { conversation: group.uri.id, after: 1, before: Some(3) };
    let page = group.call(Some(&alice), None, &call).await.unwrap();
    assert_eq!((page.messages.len(), page.through, page.last), (1, 2, 3));
    call.before = None;
    let secret = group.secret(&alice).await;
    assert_eq!(refusal(group.call(None, Some(&secret), &call).await), Code::NotAMember);

    group.join(&alice, &bob, Rights::MEMBER).await.unwrap();
    group.post(&alice).await.unwrap();
    assert_eq!(outline(&group, &bob, 0).await, (vec![1, 2, 4], vec![], 4, 4));
    assert_eq!(outline(&group, &bob, 1).await, (vec![2, 4], vec![], 4, 4));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_has_expired_within_the_seat_is_one_range_and_is_not_read() {
    let world = World::frozen().await;
    let (group, [alice, bob, carol]) = raw_pair(&world.stack, Profile::Identity).await;
    plant(&group, 5, Kept::Expired).await;
    group.join(&alice, &carol, Rights::MEMBER).await.unwrap();
    plant(&group, 5, Kept::Expired).await;
    group.change(&bob, Change::Leave).await.unwrap();
    plant(&group, 290, Kept::Expired).await;
    plant(&group, 1, SHORT).await;

    let before = world.stack.meter().await;
    assert_eq!(outline(&group, &alice, 0).await, (vec![301], vec![(1, 301)], 301, 301));
    let cost = world.stack.meter().await - before;
    assert!(cost.read_units < 30.0, "{cost:?}");
    assert_eq!(outline(&group, &bob, 0).await, (vec![], vec![(1, 11)], 10, 10));
    assert_eq!(outline(&group, &carol, 2).await, (vec![301], vec![(6, 301)], 301, 301));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_seat_of_the_first_release_starts_at_the_first_retained_message() {
    let world = World::frozen().await;
    let (group, [alice, bob, _]) = raw_pair(&world.stack, Profile::Identity).await;
    plant(&group, 2, Kept::Expired).await;
    plant(&group, 28, Kept::WithoutPayload).await;
    plant(&group, 2, SHORT).await;
    group.change(&bob, Change::Leave).await.unwrap();
    plant(&group, 1, SHORT).await;
    for member in [&alice, &bob] {
        forget_sequences(&group, member).await;
    }

    assert_eq!(outline(&group, &alice, 0).await, (vec![31, 32, 33], vec![], 33, 33));
    assert_eq!(outline(&group, &alice, 1).await, (vec![31, 32, 33], vec![(2, 31)], 33, 33));
    assert_eq!(outline(&group, &bob, 0).await, (vec![31, 32], vec![], 32, 32));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_of_backlog_is_bounded_by_count_by_bytes_and_by_day() {
    let world = World::frozen().await;
    let (stack, largest) = (&world.stack, limits::CONVERSATION_BODY_SIZES[3]);
    let (group, [_, bob, _]) = raw_pair(stack, Profile::Identity).await;
    let fitting = limits::PAGE_BYTES / largest;
    plant(&group, limits::PAGE_ENTRIES, SHORT).await;
    plant(&group, fitting + 1, Kept::Whole(largest)).await;
    let name = format!("pages of backlog#{}", bob.identity.address);
    let budget = Budget { name: &name, limit: limits::BACKLOG_PAGES_PER_DAY, period: limits::DAY };
    let (store, now) = (stack.store(), stack.clock().now());
    assert!(store.charge_conversation(group.uri.id, budget, budget.limit - 3, now).await.unwrap());

    let mut through = 0;
    for count in [limits::PAGE_ENTRIES, fitting, 1] {
        let page = fetch(&group, &bob, through).await.unwrap();
        through += count as u64;
        assert_eq!((page.messages.len(), page.through), (count, through));
    }
    assert_eq!(refusal(fetch(&group, &bob, 0).await), Code::OverBudget);
    let before = stack.meter().await;
    for after in [through, u64::MAX] {
        assert_eq!(outline(&group, &bob, after).await, (vec![], vec![], through, through));
    }
    assert_eq!((stack.meter().await - before).write_units, 0.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_gets_its_own_parcel_and_a_page_reads_only_so_many_from_s3() {
    let world = World::frozen().await;
    let (group, [alice, bob, _]) = raw_pair(&world.stack, Profile::Identity).await;
    let parcel = Blob(vec![7; 64]);
    let copy = DeviceCopy { device: bob.device(), body: parcel.clone() };
    let members: ParcelPage = vec![(bob.identity.address.clone(), vec![copy])];
    let bytes = cbor::encode(&members);
    let (length, sha256) =
        (bytes.len() as u64, Bytes::from_slice(&Sha256::digest(&bytes)).unwrap());
    let sign = SignParcels { conversation: group.uri.id, length, sha256 };
    let signed = group.call(Some(&alice), None, &sign).await.unwrap();
    let mut upload = http().put(signed.url).body(bytes.clone());
    for (name, value) in signed.headers {
        upload = upload.header(name, value);
    }
    assert!(upload.send().await.unwrap().status().is_success());

    let secret = group.secret(&alice).await;
    let mut places = vec![ParcelPlace::Stored(sha256); 18];
    places[0] = ParcelPlace::Inline(Blob(bytes));
    for place in places {
        let parcels = Some(Parcels { ends: vec![length], place });
        let message = PostMessage { parcels, ..group.message().await };
        group.call(Some(&alice), Some(&secret), &message).await.unwrap();
    }
    for (after, count) in [(0, 17), (17, 1)] {
        let page = fetch(&group, &bob, after).await.unwrap();
        assert_eq!(page.messages.len(), count);
        assert!(page.messages.iter().all(|message| message.parcel.as_ref() == Some(&parcel)));
    }
    let own = fetch(&group, &alice, 0).await.unwrap().messages;
    assert!(own.iter().all(|message| message.parcel.is_none()));
}
