//! An exhaustive check of [`Link`](super::Link) between two devices, under a few faults at a time.
//!
//! From every state that can be reached, an undisturbed run comes to rest. Then the links agree,
//! and each posted message that its sender still has is with the receiver, unless it was posted
//! before the end of a block. One that was posted during a block is never shown.
//!
//! Each further fault multiplies the states, so there are many small scenarios.

mod device;
mod search;
mod world;

use device::Rule;
use search::search;
use world::{Budget, MAX_RUN, Scenario, Step};

const ONE_MESSAGE: Budget = Budget {
    messages: [1, 0],
    restores: [0, 0],
    blocks: [0, 0],
    losses: 0,
    garblings: 0,
    crashes: 0,
    delays: 0,
    early_timers: 0,
};
const TWO_MESSAGES: Budget = Budget { messages: [2, 0], ..ONE_MESSAGE };
const BOTH_WRITE: Budget = Budget { messages: [1, 1], ..ONE_MESSAGE };

#[test]
fn a_link_heals_after_lost_and_garbled_packets() {
    assert_holds(stepwise(Budget { losses: 1, ..ONE_MESSAGE }));
    assert_holds(stepwise(Budget { garblings: 1, ..ONE_MESSAGE }));
    assert_holds(batched(Budget { losses: 1, ..BOTH_WRITE }));
    assert_holds(batched(Budget { garblings: 1, ..BOTH_WRITE }));
    assert_holds(batched(Budget { losses: 2, ..ONE_MESSAGE }));
    assert_holds(batched(Budget { losses: 1, garblings: 1, ..ONE_MESSAGE }));
    assert_holds(batched(Budget { garblings: 1, early_timers: 1, ..ONE_MESSAGE }));
}

#[test]
fn a_link_heals_after_repeated_and_reordered_packets() {
    assert_holds(stepwise(Budget { crashes: 1, ..BOTH_WRITE }));
    assert_holds(stepwise(Budget { delays: 1, ..TWO_MESSAGES }));
    assert_holds(batched(Budget { crashes: 1, losses: 1, ..ONE_MESSAGE }));
    assert_holds(batched(Budget { delays: 1, losses: 1, ..ONE_MESSAGE }));
}

#[test]
fn a_link_heals_after_a_restore() {
    assert_holds(batched(Budget { restores: [1, 0], ..TWO_MESSAGES }));
    assert_holds(batched(Budget { restores: [0, 1], ..BOTH_WRITE }));
    assert_holds(batched(Budget { restores: [0, 1], crashes: 1, ..ONE_MESSAGE }));
    let budget = Budget { restores: [0, 1], garblings: 1, ..ONE_MESSAGE };
    assert_holds(Scenario { opening: &[(1, Step::BackUp)], ..batched(budget) });
    let budget = Budget { restores: [1, 1], ..ONE_MESSAGE };
    assert_holds(Scenario { opening: &[(0, Step::BackUp), (1, Step::BackUp)], ..batched(budget) });
}

#[test]
fn an_ack_for_a_stores_later_self_hides_no_loss() {
    assert_holds(reused_number());
}

/// With equal clocks, as elsewhere, two devices that restart at once choose the same epoch.
#[test]
fn a_link_heals_when_the_clocks_are_apart() {
    for budget in [Budget { losses: 1, ..BOTH_WRITE }, Budget { restores: [1, 0], ..ONE_MESSAGE }] {
        assert_holds(Scenario { skew: 10, ..batched(budget) });
    }
}

#[test]
fn a_block_hides_what_was_posted_during_it_and_nothing_later() {
    assert_holds(batched(Budget { blocks: [0, 1], ..TWO_MESSAGES }));
    assert_holds(batched(Budget { blocks: [0, 1], ..BOTH_WRITE }));
    assert_holds(batched(Budget { blocks: [1, 1], ..ONE_MESSAGE }));
    assert_holds(batched(Budget { blocks: [0, 1], losses: 1, ..ONE_MESSAGE }));
    let budget = Budget { blocks: [0, 1], restores: [0, 1], ..ONE_MESSAGE };
    assert_holds(Scenario { opening: &[(1, Step::BackUp)], ..batched(budget) });
}

#[test]
fn without_the_timer_a_last_message_is_lost() {
    assert_fails(Rule::Timer, batched(Budget { losses: 1, ..ONE_MESSAGE }), "a message is lost");
}

#[test]
fn without_summaries_a_restored_store_lacks_a_message() {
    let scenario = batched(Budget { restores: [0, 1], ..ONE_MESSAGE });
    assert_fails(Rule::Summary, scenario, "a message is lost");
}

#[test]
fn without_checking_acks_a_restored_store_loses_a_message() {
    assert_fails(Rule::Ack, reused_number(), "a message is lost");
    assert_fails(Rule::AckSum, reused_number(), "a message is lost");
}

#[test]
fn without_dropping_copies_a_blocked_message_is_shown() {
    let scenario = batched(Budget { blocks: [0, 1], ..ONE_MESSAGE });
    assert_fails(Rule::DropBlockedCopies, scenario, "a blocked message is shown");
}

fn stepwise(budget: Budget) -> Scenario {
    Scenario { budget, ..Scenario::default() }
}

fn batched(budget: Budget) -> Scenario {
    Scenario { batched: true, ..stepwise(budget) }
}

/// A store is restored after it has posted a message and before it has taken any mail.
fn reused_number() -> Scenario {
    Scenario {
        opening: &[(0, Step::BackUp), (0, Step::Write), (0, Step::Post), (0, Step::Restore)],
        ..batched(Budget { restores: [1, 0], losses: 1, ..TWO_MESSAGES })
    }
}

#[track_caller]
fn assert_holds(scenario: Scenario) {
    let found = match search(&scenario) {
        Ok(found) => found,
        Err(violation) => panic!("{} after {:?}", violation.fault, violation.trace),
    };
    println!("{} states, at rest within {} steps", found.states, found.longest_run);
    assert!((1..=MAX_RUN).contains(&found.longest_run));
}

#[track_caller]
fn assert_fails(rule: Rule, scenario: Scenario, fault: &str) {
    let found = search(&Scenario { without: Some(rule), ..scenario });
    assert_eq!(found.err().map(|violation| violation.fault), Some(fault));
}
