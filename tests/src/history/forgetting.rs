//! Retention, and messages that disappear.

use std::{sync::Arc, time::Duration};

use restante::{Clock, Registration, Time};
use restante_dev::TestClock;
use restante_protocol::limits::{DAY, HOUR, MINUTE};

use super::{folder_archive, linked, list, search};
use crate::support::World;

#[tokio::test(flavor = "multi_thread")]
async fn history_is_permanent_unless_this_device_sets_a_retention() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    alice.configure(|settings| settings.history_retention = Some(3 * HOUR)).await.unwrap();

    world.advance(2 * HOUR);
    alice.say(&bob, "newer").await;
    bob.sync().await.unwrap();
    assert_eq!(alice.texts(&bob), ["hello", "hi", "newer"]);
    world.advance(2 * HOUR);
    assert_eq!(alice.texts(&bob), ["newer"]);

    alice.configure(|settings| settings.history_retention = None).await.unwrap();
    assert_eq!(search(&alice, "hello"), [""; 0]);
    let years_later = bob.reopen(|options| options.clock = skewed(&world, 10 * 365 * 24 * 60));
    assert_eq!(years_later.texts(&alice), ["hello", "hi", "newer"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn messages_keep_their_order_and_disappear_on_time_whatever_the_clocks_say() {
    for minutes in [10, -24 * 60] {
        let world = World::new().await;
        world.stack.clock().freeze();
        let mut options = world.options("alice");
        options.clock = skewed(&world, minutes);
        let alice = world.register(options, Registration::new("alice", world.stack.http())).await;
        let bob = world.person("bob").await;
        alice.befriend(&bob).await;

        alice.set_disappearing(&bob.chat(), Some(5 * MINUTE)).await.unwrap();
        alice.say(&bob, "question").await;
        bob.say(&alice, "answer").await;
        alice.sync().await.unwrap();
        world.advance(5 * MINUTE - Duration::from_secs(1));
        assert_eq!(alice.texts(&bob), ["hello", "hi", "question", "answer"]);
        assert_eq!(bob.texts(&alice), ["hello", "hi", "question", "answer"]);

        // For its author a message's time runs from sending, and for its recipient from reading.
        bob.read(&alice.chat()).unwrap();
        world.advance(MINUTE);
        assert_eq!(alice.texts(&bob), ["hello", "hi", "answer"]);
        assert_eq!(bob.texts(&alice), ["hello", "hi", "question"]);

        alice.read(&bob.chat()).unwrap();
        world.advance(5 * MINUTE);
        assert_eq!(alice.texts(&bob), ["hello", "hi"]);
        assert_eq!(bob.texts(&alice), ["hello", "hi"]);
        assert_eq!(search(&bob, "question"), [""; 0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_timer_covers_one_chat_on_every_device_and_keeps_its_messages_out_of_archives() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let (alice2, carol) = (linked(&world, &alice, "alice-2").await, world.person("carol").await);

    alice.set_disappearing(&bob.chat(), Some(HOUR)).await.unwrap();
    alice2.say(&bob, "fleeting").await;
    alice2.say(&carol, "another chat").await;
    bob.set_disappearing(&alice.chat(), None).await.unwrap();
    alice2.say(&bob, "lasting").await;
    alice.sync().await.unwrap();
    assert_eq!(alice.texts(&bob), ["hello", "hi", "fleeting", "lasting"]);
    assert_eq!(alice2.save_archive(&folder_archive(&world)).await.unwrap(), 4);

    world.advance(DAY);
    assert_eq!(alice2.restore_archive(&folder_archive(&world)).await.unwrap(), 0);
    assert_eq!(list(&alice2, |_| {}), ["hello", "hi", "another chat", "lasting"]);
    assert_eq!(alice.texts(&bob), ["hello", "hi", "lasting"]);
}

/// The relay's clock, off by so many minutes.
struct Skewed(Arc<TestClock>, i64);

impl Clock for Skewed {
    fn now(&self) -> Time {
        Time::from_millis(self.0.now().millis().saturating_add_signed(self.1 * 60_000))
    }
}

fn skewed(world: &World, minutes: i64) -> Arc<dyn Clock> {
    Arc::new(Skewed(Arc::clone(world.stack.clock()), minutes))
}
