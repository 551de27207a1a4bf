//! Getting into a group, and back into one under new keys.

use restante::{Chat, FanoutState, GroupOptions, GroupStanding, Rights};
use restante_dev::{Fault, Service};

use super::{App, MANAGER};
use crate::support::queues::{inbox, partition_of};

#[tokio::test(flavor = "multi_thread")]
async fn a_member_who_was_away_reads_what_was_sent_before_its_author_reset() {
    let app = App::new().await;
    let (ann, lost) = (app.user("ann").await, app.user("cy").await);
    let group = app.set_group(&["ann", "cy"]).await;
    lost.sync().await.unwrap();
    lost.say_in(&group, "before").await;
    app.stack.settle().await;
    app.reset("cy").await;
    app.set_group(&["ann", "cy"]).await;

    // She has the whole chain, with the new seat, before she opens the message.
    app.settle(&[&ann]).await;
    assert_eq!(ann.texts_in(&group), ["before"]);
    assert_eq!(ann.unreadable(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_creator_who_reset_is_invited_back_and_sets_roles_again() {
    let app = App::new().await;
    let (lost, bob, cy) = (app.user("ann").await, app.user("bob").await, app.user("cy").await);
    let uri = lost.create_group(GroupOptions::new("Trip")).await.unwrap().uri;
    let mut inviter = Rights::MEMBER;
    inviter.invite = true;
    for (member, rights) in [(&bob, Rights::ADMIN), (&cy, inviter)] {
        lost.invite(&uri, &member.invitable().await, rights).await.unwrap();
        member.accept_invitation(&uri).await.unwrap();
    }
    let before = bob.refresh_group(&uri).await.unwrap();

    let ann = app.reset("ann").await;
    let link = ann.invitable().await;
    app.settle(&[&bob, &cy]).await;
    assert_eq!(bob.refresh_group(&uri).await.unwrap().members.len(), 2);
    bob.invite(&uri, &link, Rights::ADMIN).await.unwrap();
    let after = ann.accept_invitation(&uri).await.unwrap();
    assert!(after.epoch > before.epoch);
    assert_eq!(after.members, before.members);

    let chat = Chat::Group(uri.clone());
    let id = ann.say_in(&chat, "back").await.id;
    let fanout = ann.wait_for_fanout(&uri, id).await.unwrap();
    assert_eq!((fanout.state, fanout.obligations.len()), (FanoutState::Delivered, 3));
    bob.say_in(&chat, "welcome").await;
    app.settle(&[&ann, &cy]).await;
    assert_eq!([ann.texts_in(&chat), cy.texts_in(&chat)], [["back", "welcome"]; 2]);
    ann.set_rights(&uri, cy.address(), Rights::MEMBER).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn adding_a_member_again_tells_one_whose_first_notice_failed() {
    let app = App::new().await;
    let (ann, manager) = (app.user("ann").await, app.manager(&MANAGER).await);
    let uri = manager.create_group("k", &GroupOptions::new("Trip")).await.unwrap();
    let partition = partition_of(inbox(&ann));
    app.stack.on_call(move |call| {
        (call.service == Service::DynamoDb && call.body.contains(&partition))
            .then_some(Fault::Error { status: 400, code: "AccessDeniedException" })
    });
    let error = manager.add_member(&uri, ann.address(), "Trip").await.unwrap_err();
    assert_eq!(error.code(), "unavailable");
    app.stack.clear_faults();
    assert_eq!(manager.members(&uri).await.unwrap(), [ann.address().clone()]);
    ann.sync().await.unwrap();
    assert!(ann.groups().unwrap().is_empty());

    manager.add_member(&uri, ann.address(), "Trip").await.unwrap();
    ann.sync().await.unwrap();
    let info = ann.group(&uri).unwrap();
    assert_eq!(
        (info.standing, info.title.as_str(), info.revision),
        (GroupStanding::Member, "Trip", 2)
    );
}
