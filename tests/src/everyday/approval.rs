//! A new device that connects while it shows its code.

use restante::{Client, ConnectionState};
use restante_protocol::api::{Call, account::FetchWelcome};

use crate::support::{PATIENCE, Person, World, until};

#[tokio::test(flavor = "multi_thread")]
async fn a_device_that_connects_before_its_approval_goes_live_with_it() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let options = world.options("laptop");
    let (client, code) =
        Client::request_device(options.clone(), "alice", world.stack.http()).await.unwrap();
    let laptop = Person { client, options, phrase: String::new() };

    let connection = laptop.connect();
    let asked =
        || world.stack.trace().iter().filter(|seen| seen.route == FetchWelcome::ROUTE).count();
    until("the laptop has asked again", || asked() >= 3).await;
    let ConnectionState::Waiting(reason) = connection.state() else { panic!("it is not waiting") };
    assert_eq!(reason.code(), "not_approved");

    alice.approve_device(&code).await.unwrap();
    tokio::time::timeout(PATIENCE, connection.ready()).await.unwrap().unwrap();
    bob.say(&alice, "welcome").await;
    until("the laptop has it", || laptop.texts(&bob) == ["hello", "hi", "welcome"]).await;
}
