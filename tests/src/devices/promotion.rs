//! Making another device the first.

use restante::{Client, DeviceId};

use super::device_ids;
use crate::support::World;

#[tokio::test(flavor = "multi_thread")]
async fn a_promoted_device_links_and_revokes_and_its_predecessor_cannot() {
    let world = World::new().await;
    let (phone, bob) = world.pair().await;
    let laptop = world.link(&phone, "laptop").await;
    world.settle(&[&laptop, &phone, &bob]).await;
    assert_eq!(
        laptop.promote_device(laptop.device()).await.unwrap_err().code(),
        "not_first_device"
    );
    let stranger: DeviceId = bob.device();
    assert_eq!(phone.promote_device(stranger).await.unwrap_err().code(), "unknown_device");

    phone.promote_device(laptop.device()).await.unwrap();
    phone.promote_device(laptop.device()).await.unwrap();
    assert_eq!(phone.revoke_device(laptop.device()).await.unwrap_err().code(), "not_first_device");
    assert_eq!(phone.delete_account().await.unwrap_err().code(), "not_first_device");
    let (_, code) =
        Client::request_device(world.options("other"), "alice", world.stack.http()).await.unwrap();
    assert_eq!(phone.approve_device(&code).await.unwrap_err().code(), "not_first_device");

    let tablet = world.link(&laptop, "tablet").await;
    world.settle(&[&tablet, &phone, &laptop, &bob]).await;
    assert_eq!(device_ids(&phone), [laptop.device(), phone.device(), tablet.device()]);
    laptop.revoke_device(phone.device()).await.unwrap();
    bob.say(&laptop, "after").await;
    world.settle(&[&tablet, &laptop]).await;
    assert_eq!(phone.sync().await.unwrap_err().code(), "unknown_device");
    assert_eq!(phone.texts(&bob), ["hello", "hi"]);
    assert_eq!(tablet.texts(&bob), ["hello", "hi", "after"]);
    assert_eq!(tablet.back_up().await.unwrap(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_place_can_be_given_back() {
    let world = World::new().await;
    let phone = world.person("alice").await;
    let laptop = world.link(&phone, "laptop").await;
    for (from, to) in [(&phone, &laptop), (&laptop, &phone), (&phone, &laptop), (&laptop, &phone)] {
        from.promote_device(to.device()).await.unwrap();
    }
    world.settle(&[&phone, &laptop]).await;
    phone.revoke_device(laptop.device()).await.unwrap();
}
