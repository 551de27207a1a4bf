//! A client follows the change log: whom it looks up, and when.

use restante::{Address, Route};
use restante_dev::{Service, Stack};
use restante_protocol::{
    Bytes,
    api::{
        Call,
        account::SetTokens,
        changes::{Changes, ReadChanges},
        lookup::Lookup,
        post::{PostAnonymous, PostIdentified, PostSealed},
    },
    limits::{CHANGES_LIFE, DAY},
};

use super::relays::{OUTAGE, Relays, has_read, refusal};
use crate::support::{Person, raw, trace::requests};

#[tokio::test(flavor = "multi_thread")]
async fn seventy_quiet_days_need_no_lookup() {
    let (relays, [ann, bob, cy]) = ann_and_her_contacts().await;
    let mut rotations = 0;
    for day in 1..=70 {
        relays.stack.clear_trace();
        relays.advance(DAY);
        for person in [&ann, &bob, &cy] {
            person.sync().await.unwrap();
        }
        if day % 11 == 0 {
            relays.exchange(&ann, &bob, &format!("day {day}")).await;
        }
        if day == 70 {
            relays.exchange(&cy, &ann, "at last").await;
        }
        assert_eq!(looked_up(&relays.stack), Vec::<Address>::new(), "on day {day}");
        rotations += requests::<SetTokens>(&relays.stack).len();
    }
    assert_eq!(rotations, 6, "each of the three renews its routes twice");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_makes_only_contacts_look_up_only_that_account_and_only_once() {
    let (relays, [ann, bob, cy]) = ann_and_her_contacts().await;
    relays.suspend(&bob, true).await;
    for (person, expected) in [(&cy, vec![]), (&ann, vec![bob.address().clone()]), (&ann, vec![])] {
        relays.stack.clear_trace();
        person.sync().await.unwrap();
        assert_eq!(looked_up(&relays.stack), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_was_away_for_longer_than_the_log_keeps_checks_everyone() {
    let (relays, [ann, bob, cy]) = ann_and_her_contacts().await;
    relays.suspend(&bob, true).await;
    read_log(&relays.stack).await;
    relays.advance(2 * DAY);
    append(&relays.stack, 1).await;
    relays.advance(CHANGES_LIFE + DAY);
    assert!(read_log(&relays.stack).await.restart.is_some());
    cy.sync().await.unwrap();
    assert_checks_everyone(&relays.stack, [&ann, &bob, &cy]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_finds_another_log_checks_everyone() {
    // The other log is shorter than what Ann has read, as long, or longer.
    for size in 0..3 {
        let (relays, [ann, bob, cy]) = ann_and_her_contacts().await;
        let stack = &relays.stack;
        let without_log = stack.dump("TransitTable").await.unwrap();
        append(stack, 9).await;
        let mut log = stack.dump("TransitTable").await.unwrap();
        log.retain(|row| !without_log.contains(row));
        ann.sync().await.unwrap();

        relays.suspend(&bob, true).await;
        read_log(stack).await;
        for row in log {
            let delete = stack.dynamodb().delete_item().table_name(stack.table("TransitTable"));
            let delete = delete.key("pk", row["pk"].clone()).key("sk", row["sk"].clone());
            Box::pin(delete.send()).await.unwrap();
        }
        assert!(read_log(stack).await.tags.is_empty());
        for byte in 0..size {
            append(stack, byte).await;
        }
        assert_checks_everyone(stack, [&ann, &bob, &cy]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_secrets_manager_the_log_is_followed_and_a_direct_send_is_accepted() {
    let (relays, [ann, bob, cy]) = ann_and_her_contacts().await;
    let stack = &relays.stack;
    // The open page is due to be signed.
    append(stack, 1).await;
    relays.advance(2 * DAY);
    relays.suspend(&bob, true).await;
    stack.on_call(|call| (call.service == Service::Secrets).then_some(OUTAGE));
    stack.cold_start();
    stack.clear_trace();

    assert_eq!(ann.say(&cy, "still up").await.route, Route::Anonymous);
    assert_eq!(refusal(&ann, &bob, "unsent").await.as_deref(), Some("recipient_suspended"));
    assert!(!looked_up(stack).contains(cy.address()));
    cy.sync().await.unwrap();
    assert!(has_read(&cy, &ann.chat(), "still up"));
}

/// Ann, Bob and Cy. The last two do not know each other.
async fn ann_and_her_contacts() -> (Relays, [Person; 3]) {
    let relays = Relays::start::<1>().await;
    let ann = relays.user("ann").await;
    let (bob, cy) = (relays.friend_of(&ann, "bob").await, relays.friend_of(&ann, "cy").await);
    (relays, [ann, bob, cy])
}

/// Bob is suspended, and Ann cannot read that in the log. Nothing has happened to Cy.
async fn assert_checks_everyone(stack: &Stack, [ann, bob, cy]: [&Person; 3]) {
    stack.clear_trace();
    ann.say(cy, "checked").await;
    let (trace, posts) =
        (stack.trace(), [PostAnonymous::ROUTE, PostSealed::ROUTE, PostIdentified::ROUTE]);
    let mut before_posts = trace.iter().take_while(|entry| !posts.contains(&entry.route.as_str()));
    let name = cy.address().as_str();
    assert!(before_posts.any(|entry| entry.route == Lookup::ROUTE && entry.body.contains(name)));
    assert_eq!(refusal(ann, bob, "unsent").await.as_deref(), Some("recipient_suspended"));
}

fn looked_up(stack: &Stack) -> Vec<Address> {
    requests::<Lookup>(stack).into_iter().map(|lookup| lookup.address).collect()
}

/// Adds an entry about nobody, and has it numbered.
async fn append(stack: &Stack, byte: u8) {
    stack.store().append_change(Bytes([byte; 3])).await.unwrap();
    read_log(stack).await;
}

async fn read_log(stack: &Stack) -> Changes {
    raw::call(stack, &ReadChanges { after: Some(0) }).await.unwrap()
}
