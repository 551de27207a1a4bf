//! A device that a contact has not heard of, or that has forgotten them, still gets their mail.

use restante::{Client, Route};

use crate::support::{Person, World, copy_folder};

#[tokio::test(flavor = "multi_thread")]
async fn someone_who_was_a_stranger_when_a_device_was_linked_learns_of_it_with_the_first_reply() {
    let world = World::new().await;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    alice.say(&bob, "a request").await;
    let bob2 = world.link(&bob, "bob-2").await;
    bob.say(&alice, "a reply").await;

    alice.say(&bob, "for both").await;
    world.settle(&[&bob2, &bob, &alice]).await;
    assert_eq!(bob2.texts(&alice), ["a request", "a reply", "for both"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn someone_who_was_blocked_when_a_device_was_linked_learns_of_it_when_the_block_ends() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    bob.block(alice.address()).await.unwrap();
    let bob2 = world.link(&bob, "bob-2").await;
    bob.accept(alice.address()).await.unwrap();
    world.settle(&[&bob2, &bob, &alice]).await;

    assert_eq!(alice.say(&bob, "for both").await.route, Route::Anonymous);
    world.settle(&[&bob2, &bob]).await;
    assert_eq!(bob2.texts(&alice), ["hello", "hi", "for both"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_copy_that_never_knew_a_contact_gets_their_mail_once_it_writes_to_them() {
    let world = World::new().await;
    let (alice, bob) = (world.person("alice").await, world.person("bob").await);
    let (options, backup) = (bob.options.clone(), world.path("backup"));
    let reopen = || Person {
        client: Client::open(options.clone()).unwrap(),
        options: options.clone(),
        phrase: String::new(),
    };
    drop(bob);
    copy_folder(&options.home, &backup);
    let bob = reopen();
    bob.say(&alice, "forgotten").await;
    assert_eq!(
        alice.say(&bob, "into a mailbox that the copy does not know").await.route,
        Route::Anonymous
    );

    drop(bob);
    copy_folder(&backup, &options.home);
    let bob = reopen();
    bob.say(&alice, "hello again").await;
    world.settle(&[&alice, &bob]).await;
    assert!(bob.texts(&alice).contains(&"into a mailbox that the copy does not know".to_owned()));
}
