//! An address that comes back under another recovery key.

use restante::{Draft, ErrorKind, Event, Registration, State};

use crate::support::World;

#[tokio::test(flavor = "multi_thread")]
async fn mail_under_a_new_recovery_key_waits_until_it_is_trusted() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    bob.delete_account().await.unwrap();
    world.free_name("bob").await;
    let successor = world
        .register(world.options("successor"), Registration::new("bob", world.stack.http()))
        .await;
    let id = successor.say(&alice, "new phone").await.id;
    world.settle(&[&alice, &successor]).await;

    let mut events = alice.take_events();
    events.retain(|event| !matches!(event, Event::Status(_)));
    let [Event::IdentityChanged { address, .. }] = &events[..] else { panic!("{events:?}") };
    assert_eq!(address, successor.address());
    assert_eq!(alice.texts(&successor), ["hello", "hi"]);
    assert_eq!(successor.state(id), State::DeliveredRecipientRelay);
    let refused = alice.send(&successor.chat(), Draft::text("a secret")).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::IdentityChanged);

    alice.trust(successor.address()).await.unwrap();
    alice.say(&successor, "welcome back").await;
    world.settle(&[&successor, &alice]).await;
    assert_eq!(alice.texts(&successor), ["hello", "hi", "new phone", "welcome back"]);
    assert_eq!(successor.texts(&alice), ["new phone", "welcome back"]);
    assert_eq!(successor.state(id), State::DeliveredClient);
}
