//! What the app's backend can do with its key, and what it cannot.

use std::time::Duration;

use aws_sdk_dynamodb::types::AttributeValue;
use restante::{Chat, Client, Event, GroupOptions, GroupStanding, State};
use serde_json::json;

use super::{App, MANAGER};
use crate::support::{
    queues::{inbox, partition_of},
    until,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_manager_makes_a_group_by_user_id_and_cannot_read_it() {
    let (app, users) = (App::new().await, ["ann", "auth0|Bob", "cy"]);
    let (ann, bob, cy) = (app.user("ann").await, app.user(users[1]).await, app.user("cy").await);
    let group = app.set_group(&users).await;
    assert_eq!(app.set_group(&users).await, group);
    let Chat::Group(uri) = &group else { panic!("{group}") };
    app.settle(&[&ann, &bob, &cy]).await;
    let info = bob.group(uri).unwrap();
    assert_eq!((info.standing, info.title.as_str()), (GroupStanding::Member, "Trip"));
    assert_eq!((info.members.len(), info.revision), (3, 8));

    ann.say_in(&group, "the first secret").await;
    app.stack.settle().await;
    let ciphertext = app.stack.dump("TransitTable").await.unwrap();
    bob.say_in(&group, "the second secret").await;
    app.settle(&[&ann, &bob, &cy]).await;
    assert_eq!(cy.texts_in(&group), ["the first secret", "the second secret"]);

    // The most that it can do: seat an account of its own, and hand it the members' stored mail.
    let reader = app.user("backend").await;
    app.set_group(&["ann", "auth0|Bob", "cy", "backend"]).await;
    reader.sync().await.unwrap();
    let mut handed = 0;
    for mut entry in ciphertext {
        let is_mail = [&bob, &cy]
            .into_iter()
            .any(|member| entry["pk"] == AttributeValue::S(partition_of(inbox(member))))
            && entry["sk"].as_s().unwrap().starts_with("e_");
        if is_mail {
            entry.insert("pk".to_owned(), AttributeValue::S(partition_of(inbox(&reader))));
            let put = app.stack.dynamodb().put_item().table_name(app.stack.table("TransitTable"));
            put.set_item(Some(entry)).send().await.unwrap();
            handed += 1;
        }
    }
    assert!(handed > 0);
    ann.say_in(&group, "in plain view").await;
    app.settle(&[&reader, &ann, &cy]).await;
    app.advance(Duration::from_mins(1));
    app.settle(&[&reader, &ann]).await;
    assert_eq!(reader.texts_in(&group), ["in plain view"]);
    let joined = |event: &Event| match event {
        Event::Group { uri: changed, change, member: Some(member), by: None, .. } => {
            changed == uri && change == "joined" && member == reader.address()
        }
        _ => false,
    };
    assert!(cy.take_events().iter().any(joined));

    let users = ["ann", "not-yet"];
    let order = json!({ "action": "set_group", "key": "k", "title": "Trip", "users": users });
    assert_eq!(app.order(order).await["waiting"], json!(["not-yet"]));
    cy.sync().await.unwrap();
    assert_eq!(cy.group(uri).unwrap().standing, GroupStanding::Gone);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unpinned_manager_is_refused_by_the_relay_and_by_the_app() {
    let app = App::new().await;
    let ann = app.user("ann").await;
    let bob = app.user("bob").await.reopen(|options| options.managers.clear());

    let stranger = app.manager(&[8; 32]).await;
    let refusals = [
        stranger.create_group("k", &GroupOptions::new("Trip")).await.map(drop),
        stranger.suspend_account(ann.address(), true).await,
        stranger.delete_account(ann.address()).await,
    ];
    for refusal in refusals {
        assert_eq!(refusal.unwrap_err().code(), "forbidden");
    }

    let group = app.set_group(&["ann", "bob"]).await;
    let Chat::Group(uri) = &group else { panic!("{group}") };
    ann.sync().await.unwrap();
    ann.say_in(&group, "unwanted").await;
    app.settle(&[&ann, &bob]).await;
    assert_eq!(bob.group(uri).unwrap().standing, GroupStanding::Added);
    assert!(bob.texts_in(&group).is_empty());
    let members = app.manager(&MANAGER).await.members(uri).await.unwrap();
    assert_eq!(members, [ann.address().clone(), bob.address().clone()]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_suspended_account_is_shut_out_keeps_its_mail_and_cannot_escape() {
    let app = App::new().await;
    let (ann, bob) = (app.user("ann").await, app.user("auth0|Bob").await);
    let group = app.set_group(&["ann", "auth0|Bob"]).await;
    let Chat::Group(uri) = &group else { panic!("{group}") };
    app.settle(&[&ann, &bob]).await;
    ann.say(&bob, "kept").await;
    app.order(json!({ "action": "suspend", "user": "auth0|Bob" })).await;

    let refused = ann.try_once(&bob, "refused").await;
    assert_eq!(refused.state, State::Failed);
    assert_eq!(refused.reason.as_deref(), Some("recipient_suspended"));
    app.advance(Duration::from_secs(2));
    let recovery = Client::recover(app.phone("new"), "auth0|Bob", app.stack.http(), &bob.phrase);
    let attempts = [
        bob.sync().await,
        bob.refresh_group(uri).await.map(drop),
        bob.delete_account().await,
        recovery.await.map(drop),
        Err(app.refusal(app.resetting(&app.token("auth0|Bob"))).await),
    ];
    for (number, attempt) in attempts.into_iter().enumerate() {
        assert_eq!(attempt.unwrap_err().code(), "suspended", "attempt {number}");
    }

    app.order(json!({ "action": "resume", "user": "auth0|Bob" })).await;
    bob.sync().await.unwrap();
    assert_eq!(bob.texts(&ann), ["kept"]);
    bob.say_in(&group, "back").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn suspending_closes_the_inbox_socket() {
    let app = App::new().await;
    let ann = app.user("ann").await;
    let connection = ann.connect();
    until("ann is live", || matches!(connection.state(), restante::ConnectionState::Live)).await;
    let open = app.stack.connections();
    app.order(json!({ "action": "suspend", "user": "ann" })).await;
    until("a socket closes", || open.iter().any(|id| !app.stack.connections().contains(id))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_manager_deletes_an_account_by_user_id() {
    let app = App::new().await;
    let (ann, bob) = (app.user("ann").await, app.user("auth0|Bob").await);
    ann.say(&bob, "unread").await;
    for _ in 0..2 {
        app.order(json!({ "action": "delete", "user": "auth0|Bob" })).await;
    }

    assert_eq!(bob.sync().await.unwrap_err().code(), "unknown_device");
    let own = [
        AttributeValue::S(format!("A#{}", bob.address())),
        AttributeValue::S(partition_of(inbox(&bob))),
    ];
    for table in ["DurableTable", "TransitTable"] {
        assert!(!app.stack.dump(table).await.unwrap().iter().any(|item| own.contains(&item["pk"])));
    }
    let manager = app.manager(&MANAGER).await;
    for suspended in [true, false] {
        let error = manager.suspend_account(bob.address(), suspended).await.unwrap_err();
        assert_eq!(error.code(), "not_found");
    }
}
