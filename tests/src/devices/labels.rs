//! What the list of devices says beside their ids.

use restante::{Client, Clock};
use restante_protocol::limits;

use crate::{
    limits::edge,
    support::{Person, World},
};

fn labels(person: &Person) -> Vec<Option<String>> {
    person.devices().unwrap().into_iter().map(|info| info.label).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn labels_and_last_use_reach_the_other_devices_and_not_the_relay() {
    let world = World::frozen().await;
    let (phone, mut options) = (world.person("alice").await, world.options("laptop"));
    options.device_label = " Büro-Laptop\r\n".to_owned();
    let (client, code) =
        Client::request_device(options.clone(), "alice", world.stack.http()).await.unwrap();
    phone.approve_device(&code).await.unwrap();
    assert_eq!(labels(&phone), [None, Some("Büro-Laptop".to_owned())]);
    phone.set_device_label("Phone").await.unwrap();
    let laptop = Person { client, options, phrase: String::new() };
    world.settle(&[&laptop, &phone]).await;
    assert_eq!(labels(&laptop), [Some("Phone".to_owned()), Some("Büro-Laptop".to_owned())]);
    assert!(world.stack.trace().iter().all(|request| !request.body.contains("Laptop")));

    let (linked, seen) = (world.stack.clock().now(), || phone.devices().unwrap()[1].last_seen);
    world.advance(limits::days(3));
    phone.sync().await.unwrap();
    assert_eq!(seen(), Some(linked));
    world.settle(&[&laptop, &phone]).await;
    assert_eq!(seen(), Some(linked + limits::days(3)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_label_is_one_short_line() {
    let world = World::new().await;
    let phone = world.person("alice").await;
    edge(limits::DEVICE_LABEL_BYTES, async |bytes| {
        phone.set_device_label(&"x".repeat(bytes)).await
    })
    .await;
    for label in ["two\nlines", "\u{1b}[2J", "\u{202e}pot"] {
        assert_eq!(phone.set_device_label(label).await.unwrap_err().code(), "invalid_label");
    }
    phone.set_device_label(" ").await.unwrap();
    assert_eq!(labels(&phone), [None]);
}
