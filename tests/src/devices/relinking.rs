//! History that is older than its device: in a home that is linked again, or from an archive.

use restante::{ArchiveLocation, Client, Draft, GroupOptions, Query, State};
use restante_protocol::limits;

use super::recover;
use crate::support::{Person, World};

#[tokio::test(flavor = "multi_thread")]
async fn a_revoked_device_is_linked_again_with_its_history() {
    let world = World::new().await;
    let (phone, bob) = world.pair().await;
    let uri = bob.create_group(GroupOptions::new("Choir")).await.unwrap().uri;
    bob.bring_in(&uri, &phone).await;
    let (laptop, group) = (world.link(&phone, "laptop").await, uri.into());
    bob.say(&phone, "before").await;
    world.settle(&[&phone, &laptop, &bob]).await;
    let ask =
        async |name| Client::request_device(laptop.options.clone(), name, world.stack.http()).await;
    assert_eq!(ask("alice").await.unwrap_err().code(), "already_initialized");

    phone.revoke_device(laptop.device()).await.unwrap();

    bob.say(&phone, "meanwhile").await;
    bob.say_in(&group, "meanwhile").await;
    // What is chosen on a revoked device is not the account's choice.
    laptop.configure(|it| it.presence = true).await.ok();
    let unsent = laptop.queue(&bob.chat(), Draft::text("unsent")).unwrap().id;
    assert_eq!(ask("bob").await.unwrap_err().code(), "already_initialized");
    let (client, code) = ask("alice").await.unwrap();
    assert_ne!(phone.approve_device(&code).await.unwrap(), laptop.device());
    let laptop = Person { client, ..laptop };
    assert_eq!(laptop.state(unsent), State::Failed);
    laptop.delete_message(unsent).unwrap();
    bob.say(&phone, "after").await;
    world.settle(&[&laptop, &phone, &bob]).await;
    world.advance(limits::MINUTE);
    world.settle(&[&laptop, &phone, &bob]).await;
    assert_eq!(laptop.texts(&bob), ["hello", "hi", "before", "meanwhile", "after"]);
    assert_eq!(laptop.texts_in(&group), ["meanwhile"]);
    assert!(!laptop.settings().unwrap().presence && !phone.settings().unwrap().presence);
}

#[tokio::test(flavor = "multi_thread")]
async fn restored_messages_are_listed_by_when_they_first_came() {
    let world = World::frozen().await;
    let (lost, bob) = world.pair().await;
    let cy = world.person("cy").await;
    let say = async |from: &Person, to: &Person, text| {
        world.advance(limits::MINUTE);
        from.say(to, text).await;
        to.sync().await.unwrap();
    };
    say(&bob, &lost, "news 1").await;
    say(&bob, &lost, "news 2").await;
    let archive = ArchiveLocation::Folder(world.path("archive"));
    lost.save_archive(&archive).await.unwrap();

    let found = recover(&world, &lost, "new phone").await;
    say(&cy, &found, "news 3").await;
    say(&cy, &found, "news 4").await;
    found.restore_archive(&archive).await.unwrap();
    let chats: Vec<_> = found.chats().unwrap().into_iter().map(|it| it.chat).collect();
    assert_eq!(chats, [cy.chat(), bob.chat()]);

    let (mut query, mut pages) = (Query::search("news"), Vec::new());
    query.limit = Some(1);
    while let Some(hit) = found.history(&query).unwrap().pop() {
        query.before = Some(hit.id);
        pages.push(hit.text);
    }
    assert_eq!(pages, ["news 4", "news 3", "news 2", "news 1"]);
    let all: Vec<_> =
        found.history(&Query::default()).unwrap().into_iter().map(|it| it.text).collect();
    assert_eq!(all[2..], ["news 1", "news 2", "news 3", "news 4"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_archive_brings_back_nothing_that_the_user_has_deleted() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let id = alice.say(&bob, "regretted").await.id;
    let archive = ArchiveLocation::Folder(world.path("archive"));
    assert_eq!(alice.save_archive(&archive).await.unwrap(), 3);
    alice.delete_message(id).unwrap();
    assert_eq!(alice.restore_archive(&archive).await.unwrap(), 0);
    assert_eq!(alice.texts(&bob), ["hello", "hi"]);
}
