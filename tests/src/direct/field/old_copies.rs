//! A client or a relay that is put back from an old copy.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use restante::{Route, State};
use restante_dev::{Fault, Stack};
use restante_protocol::{
    api::{
        Call,
        mailbox::CreateMailbox,
        post::{PostAnonymous, PostIdentified},
    },
    limits,
};

use crate::support::{
    Person, World, copy_folder,
    queues::{inbox, key},
    trace::requests,
    until, while_closed,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_client_restored_from_an_old_copy_recovers_in_both_directions() {
    for restored_writes_first in [true, false] {
        let world = World::new().await;
        let (home, backup) = (world.path("bob"), world.path("backup"));
        let (alice, bob) = world.pair().await;
        let bob = while_closed(bob, || copy_folder(&home, &backup));
        for _ in 0..3 {
            alice.say(&bob, "forgotten question").await;
            bob.say(&alice, "forgotten answer").await;
        }
        world.settle(&[&alice, &bob]).await;
        let bob = while_closed(bob, || copy_folder(&backup, &home));

        let (first, second) = if restored_writes_first { (&bob, &alice) } else { (&alice, &bob) };
        let sent = [first.say(second, "first").await.id, second.say(first, "second").await.id];
        for _ in 0..2 {
            world.settle(&[&alice, &bob]).await;
        }
        for (reader, writer, text, id) in
            [(second, first, "first", sent[0]), (first, second, "second", sent[1])]
        {
            let copies = reader.texts(writer).iter().filter(|known| *known == text).count();
            assert_eq!(
                (copies, writer.state(id)),
                (1, State::DeliveredClient),
                "{text} by {}",
                writer.address()
            );
        }

        world.stack.clear_trace();
        world.settle(&[&alice, &bob]).await;
        let routes: BTreeSet<_> =
            world.stack.trace().into_iter().map(|traced| traced.route).collect();
        assert!(
            routes.iter().all(|route| route.ends_with("/drain")),
            "the repair goes on: {routes:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_that_is_restored_twice_gets_the_mail_of_mailboxes_that_it_never_knew() {
    let world = World::new().await;
    let (home, backup) = (world.path("bob"), world.path("backup"));
    let (alice, bob) = world.pair().await;
    world.settle(&[&alice, &bob]).await;
    let mut bob = while_closed(bob, || copy_folder(&home, &backup));
    bob.rotate().await.unwrap();
    // The first restore closes the mailbox that the copy would make next.
    for text in ["before the first restore", "before the second"] {
        world.settle(&[&alice, &bob]).await;
        assert_eq!(alice.say(&bob, text).await.route, Route::Anonymous);
        bob = while_closed(bob, || copy_folder(&backup, &home));
        for _ in 0..2 {
            world.settle(&[&bob, &alice]).await;
        }
        assert_eq!(bob.texts(&alice).last().unwrap(), text);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_copy_gets_mail_from_a_contact_whom_it_never_knew_and_who_writes_no_more() {
    for (token_dies, invite_only) in [(false, false), (true, false), (false, true)] {
        let world = World::new().await;
        let (home, backup) = (world.path("bob"), world.path("backup"));
        let bob = world.person("bob").await;
        let alice = if invite_only {
            world.invite_only("alice").await
        } else {
            world.person("alice").await
        };
        let bob = while_closed(bob, || copy_folder(&home, &backup));
        alice.befriend(&bob).await;
        world.settle(&[&alice, &bob]).await;
        let bob = while_closed(bob, || copy_folder(&backup, &home));
        let sent = alice.say(&bob, "after the restore").await;
        assert_eq!(sent.route, Route::Anonymous);
        bob.sync().await.unwrap();
        if token_dies {
            let carol = world.person("carol").await;
            bob.befriend(&carol).await;
            bob.block(carol.address()).await.unwrap();
        }

        for _ in 0..2 {
            world.advance(limits::HOUR);
            for _ in 0..3 {
                world.settle(&[&alice, &bob]).await;
            }
        }
        assert_eq!(
            bob.texts(&alice).last().unwrap(),
            "after the restore",
            "{token_dies} {invite_only}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_copy_from_just_after_a_block_gets_the_mail_that_followed_it() {
    let world = World::frozen().await;
    let (home, backup) = (world.path("bob"), world.path("backup"));
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    bob.block(alice.address()).await.unwrap();
    bob.accept(alice.address()).await.unwrap();
    let bob = while_closed(bob, || copy_folder(&home, &backup));
    world.advance(limits::MINUTE);
    bob.befriend(&alice).await;
    world.settle(&[&alice, &bob]).await;
    let bob = while_closed(bob, || copy_folder(&backup, &home));
    assert_eq!(alice.say(&bob, "after the restore").await.route, Route::Anonymous);
    bob.sync().await.unwrap();

    for _ in 0..2 {
        world.advance(limits::HOUR);
        for _ in 0..3 {
            world.settle(&[&alice, &bob]).await;
        }
    }
    assert_eq!(bob.texts(&alice).last().unwrap(), "after the restore");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hello_names_a_blocked_sender_ever_more_rarely_and_never_in_lockdown() {
    // The first hello, after an hour, finds the token dead, and then waits before it goes by name.
    for (lockdown, expected) in [(false, &[2, 4, 8][..]), (true, &[])] {
        let world = World::frozen().await;
        let (alice, bob) = world.pair().await;
        alice.configure(|settings| settings.lockdown = lockdown).await.unwrap();
        world.settle(&[&alice, &bob]).await;
        let sent = alice.say(&bob, "too late").await;
        bob.block(alice.address()).await.unwrap();
        let mut named_at = Vec::new();
        for hour in 1..=8 {
            world.stack.clear_trace();
            world.advance(limits::HOUR);
            alice.sync().await.unwrap();
            named_at.extend(requests::<PostIdentified>(&world.stack).iter().map(|_| hour));
        }
        assert_eq!(named_at, expected);
        world.settle(&[&bob, &alice]).await;
        assert_eq!(alice.state(sent.id), State::DeliveredRecipientRelay);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_device_is_probed_ever_more_rarely_until_the_message_expires() {
    let world = World::frozen().await;
    let (alice, bob) = world.pair().await;
    world.settle(&[&alice, &bob]).await;
    alice.say(&bob, "anyone there?").await;
    let mut waited = 0;
    for hours in [1, 2, 4, 8, 16, 32, 64, 128, 224, 320, 416, 512, 608, 704] {
        let pause = limits::HOUR * (hours - waited);
        assert_eq!(posts_after(&world, &alice, pause - limits::MINUTE).await, 0, "{hours}");
        assert_eq!(posts_after(&world, &alice, limits::MINUTE).await, 1, "{hours}");
        waited = hours;
    }
    // Tokens and mailboxes are replaced at 30 days, and that is announced.
    posts_after(&world, &alice, limits::days(4)).await;
    assert_eq!(posts_after(&world, &alice, limits::days(4)).await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_receipt_ends_the_probes() {
    let world = World::frozen().await;
    let (alice, bob) = world.pair().await;
    world.settle(&[&alice, &bob]).await;
    alice.say(&bob, "anyone there?").await;
    assert_eq!(posts_after(&world, &alice, limits::HOUR).await, 1);
    world.settle(&[&bob, &alice]).await;
    assert_eq!(posts_after(&world, &alice, limits::HOUR * 12).await, 0);
    assert_eq!(bob.unreadable(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_was_never_stored_starts_no_probe() {
    let world = World::frozen().await;
    let (alice, bob) = world.pair().await;
    world.settle(&[&alice, &bob]).await;
    bob.block(alice.address()).await.unwrap();
    let sent = alice.try_once(&bob, "on second thought").await;
    assert_eq!(alice.cancel(sent.id).unwrap().state, State::Failed);
    for _ in 0..3 {
        posts_after(&world, &alice, limits::HOUR).await;
        assert!(requests::<PostIdentified>(&world.stack).is_empty());
    }
}

/// How many posts to mailboxes `sender` makes once `pause` has passed.
async fn posts_after(world: &World, sender: &Person, pause: Duration) -> usize {
    world.stack.clear_trace();
    world.advance(pause);
    sender.sync().await.unwrap();
    requests::<PostAnonymous>(&world.stack).len()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_copy_takes_no_mail_from_a_mailbox_that_a_later_copy_made_for_someone_else() {
    let world = World::new().await;
    let stack = &world.stack;
    let (alice, bob) = world.pair().await;
    let (carol, dave) = (world.person("carol").await, world.person("dave").await);
    world.settle(&[&alice, &bob]).await;
    let later = while_closed(bob, || copy_folder(&world.path("bob"), &world.path("old")));
    let old = later.reopen(|options| options.home = world.path("old"));

    let refused = Arc::new(Mutex::new(String::new()));
    let refuse_mailboxes = || {
        let refused = Arc::clone(&refused);
        stack.on_call(move |call| {
            (call.operation == CreateMailbox::ROUTE).then(|| {
                refused.lock().unwrap().clone_from(&call.body);
                Fault::Error { status: 503, code: "ServiceUnavailable" }
            })
        });
    };
    // Both copies derive the same next mailbox. One begins it for Carol, and one makes it for Dave.
    refuse_mailboxes();
    old.try_once(&carol, "hello").await;
    stack.clear_faults();
    // Otherwise the inbox would tell the later copy that another is in use.
    let unmark = (stack.dynamodb().update_item().table_name(stack.table("TransitTable")))
        .set_key(Some(key(inbox(&old), "H")))
        .update_expression("REMOVE mk");
    Box::pin(unmark.send()).await.unwrap();
    let begun: CreateMailbox = serde_json::from_str(&refused.lock().unwrap()).unwrap();
    later.befriend(&dave).await;
    world.settle(&[&later, &dave]).await;

    refuse_mailboxes();
    let connection = old.connect();
    connection.ready().await.unwrap();
    stack.clear_trace();
    dave.say(&later, "for the later copy").await;
    let posts = requests::<PostAnonymous>(stack);
    assert!(posts.iter().any(|post| post.mailbox == begun.drain_key.send_address()));
    // This is pushed behind Dave's, on the same socket.
    assert_eq!(alice.say(&old, "for either").await.route, Route::Anonymous);
    until("both pushes have been read", || old.texts(&alice).len() == 3).await;
    assert_eq!(old.unreadable(), [""; 0]);

    drop(connection);
    later.sync().await.unwrap();
    assert_eq!(later.texts(&dave), ["hello", "hi", "for the later copy"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_relay_restored_from_an_old_copy_still_carries_old_and_new_chats() {
    let world = World::new().await;
    let (alice, bob, carol) =
        (world.person("alice").await, world.person("bob").await, world.person("carol").await);
    let (data, backup) = (world.path("relay"), world.path("backup"));
    let world = while_stopped(world, || copy_folder(&data, &backup)).await;
    alice.say(&bob, "before").await;
    world.settle(&[&bob, &alice]).await;
    let world = while_stopped(world, || copy_folder(&backup, &data)).await;

    // Carol is given the one-time key that Alice has used, and entry numbers start again.
    let sent =
        [(&carol, carol.say(&bob, "hello").await.id), (&alice, alice.say(&bob, "after").await.id)];
    for _ in 0..2 {
        world.settle(&[&bob, &alice, &carol]).await;
    }
    assert_eq!(bob.texts(&alice), ["before", "after"]);
    assert_eq!(bob.texts(&carol), ["hello"]);
    for (sender, id) in sent {
        assert_eq!(sender.state(id), State::DeliveredClient);
    }
}

/// Stops the relay, does `work`, and starts it again on the same port and folder.
async fn while_stopped(world: World, work: impl FnOnce()) -> World {
    let mut options = restante_dev::Options::new(world.path("relay"));
    options.listen = world.stack.address();
    options.clock = Arc::clone(world.stack.clock());
    let World { stack, folder } = world;
    stack.stop().await;
    work();
    World { stack: Stack::start(options).await.unwrap(), folder }
}
