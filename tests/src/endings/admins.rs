//! A group keeps an admin, and an invitation ends with what signed it.

use std::time::Duration;

use restante::{Chat, ConversationUri, GroupOptions, GroupStanding, Rights};
use restante_protocol::limits;

use super::relays::Relays;
use crate::{
    formats::fixture::{Fixture, root},
    restore::{copy, restore},
    support::{Person, World},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Departure {
    Leaving,
    Demotion,
    Reset,
    Deletion,
}

/// Ann is an admin, at the first relay. Zoe joined before Bob, and both before her.
struct Scene {
    relays: Relays,
    /// Which relay the group is at.
    authority: usize,
    uri: ConversationUri,
    creator: Person,
    zoe: Person,
    bob: Person,
    ann: Person,
}

impl Scene {
    /// The group at Ann's own relay, or at the other.
    async fn at(authority: usize) -> Self {
        let relays = Relays::start::<2>().await;
        let creator = relays.user_with(authority, "creator", |usual| usual).await;
        let zoe = relays.user_with(1, "zoe", |usual| usual).await;
        let (bob, ann) = (relays.user("bob").await, relays.user("ann").await);
        let uri = creator.create_group(GroupOptions::new("Trip")).await.unwrap().uri;
        for (member, rights) in
            [(&zoe, Rights::READER), (&bob, Rights::MEMBER), (&ann, Rights::ADMIN)]
        {
            invite(&creator, &uri, member, rights).await;
            member.accept_invitation(&uri).await.unwrap();
        }
        Self { relays, authority, uri, creator, zoe, bob, ann }
    }

    /// Someone whom `inviter` has invited.
    async fn guest_of(&self, inviter: &Person, name: &str) -> Person {
        let guest = self.relays.user_with(1, name, |usual| usual).await;
        invite(inviter, &self.uri, &guest, Rights::MEMBER).await;
        guest
    }

    /// A second device of Ann's, which knows the group.
    async fn laptop(&self) -> Person {
        let laptop = self.relays.second_device(&self.ann).await;
        self.relays.settle(&[&self.ann, &laptop]).await;
        laptop
    }

    async fn assert_refused(&self, guest: &Person) {
        let refused = guest.accept_invitation(&self.uri).await.unwrap_err();
        assert_eq!(refused.code(), "invitation_refused", "at relay {}", self.authority);
        assert_eq!(guest.group(&self.uri).unwrap().standing, GroupStanding::Gone);
        let members = self.creator.refresh_group(&self.uri).await.unwrap().members;
        assert!(!members.contains(guest.address()));
    }

    fn authority(&self) -> &World {
        &self.relays.sites[self.authority]
    }
}

async fn invite(inviter: &Person, uri: &ConversationUri, guest: &Person, rights: Rights) {
    inviter.invite(uri, &guest.invitable().await, rights).await.unwrap();
    guest.sync().await.unwrap();
}

/// The admins' names, once `member` has asked the authority.
async fn admins(member: &Person, uri: &ConversationUri) -> Vec<String> {
    let roles = member.refresh_group(uri).await.unwrap().roles;
    let admins = roles.iter().filter(|(_, rights)| rights.is_admin());
    admins.map(|(address, _)| address.name().to_owned()).collect()
}

async fn check_succession(departure: Departure) {
    for authority in 0..2 {
        let scene = Box::pin(Scene::at(authority)).await;
        let Scene { relays, uri, creator, zoe, bob, ann, .. } = &scene;
        creator.leave_group(uri).await.unwrap();
        assert_eq!(admins(bob, uri).await, ["ann"]);
        match departure {
            Departure::Leaving => drop(ann.leave_group(uri).await.unwrap()),
            Departure::Demotion => {
                ann.set_rights(uri, ann.address(), Rights::MEMBER).await.unwrap();
            }
            Departure::Reset => drop(relays.reset(ann).await),
            Departure::Deletion => {
                relays.manager().await.delete_account(ann.address()).await.unwrap();
            }
        }
        relays.stack.settle().await;
        if authority == 1 {
            // Ann's relay has told the authority, though no member has asked.
            let head = scene.authority().stack.store().conversation(uri.id).await.unwrap().unwrap();
            assert_eq!(head.admin.as_ref(), Some(zoe.address()));
        }

        assert_eq!(admins(bob, uri).await, ["zoe"], "at relay {authority}");
        let stays = bob.group(uri).unwrap().members.contains(ann.address());
        assert_eq!(stays, departure == Departure::Demotion);
        zoe.sync().await.unwrap();
        assert!(zoe.group(uri).unwrap().roles[zoe.address()].is_admin(), "she is told");
        let members = zoe.remove_member(uri, bob.address()).await.unwrap().members;
        assert!(!members.contains(bob.address()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_longest_standing_member_succeeds_a_last_admin_who_leaves() {
    Box::pin(check_succession(Departure::Leaving)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_longest_standing_member_succeeds_a_last_admin_who_steps_down() {
    Box::pin(check_succession(Departure::Demotion)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_longest_standing_member_succeeds_a_last_admin_who_resets() {
    Box::pin(check_succession(Departure::Reset)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_longest_standing_member_succeeds_a_last_admin_who_is_deleted() {
    Box::pin(check_succession(Departure::Deletion)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn any_admin_sets_roles_and_the_creator_is_removed_and_comes_back() {
    let scene = Box::pin(Scene::at(1)).await;
    let Scene { relays, uri, creator, bob, ann, .. } = &scene;
    ann.set_rights(uri, bob.address(), Rights::ADMIN).await.unwrap();
    bob.set_rights(uri, creator.address(), Rights::MEMBER).await.unwrap();
    let refused = creator.set_rights(uri, creator.address(), Rights::ADMIN).await.unwrap_err();
    assert_eq!(refused.code(), "forbidden");

    bob.remove_member(uri, creator.address()).await.unwrap();
    relays.settle(&[creator]).await;
    assert_eq!(creator.group(uri).unwrap().standing, GroupStanding::Gone);
    invite(ann, uri, creator, Rights::MEMBER).await;
    assert_eq!(creator.accept_invitation(uri).await.unwrap().members.len(), 4);
    assert_eq!(admins(creator, uri).await, ["ann", "bob"]);

    // Their standing counts from their return.
    ann.leave_group(uri).await.unwrap();
    bob.leave_group(uri).await.unwrap();
    assert_eq!(admins(creator, uri).await, ["zoe"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_invitation_dies_with_the_device_that_signed_it() {
    for authority in 0..2 {
        let scene = Box::pin(Scene::at(authority)).await;
        let laptop = scene.laptop().await;
        let by_laptop = scene.guest_of(&laptop, "mallory").await;
        let by_phone = scene.guest_of(&scene.ann, "dave").await;
        scene.ann.revoke_device(laptop.device()).await.unwrap();
        scene.assert_refused(&by_laptop).await;
        by_phone.accept_invitation(&scene.uri).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_invitation_dies_at_once_with_its_inviters_suspension() {
    for authority in 0..2 {
        let scene = Box::pin(Scene::at(authority)).await;
        let guest = scene.guest_of(&scene.ann, "mallory").await;
        scene.relays.suspend(&scene.ann, true).await;
        scene.assert_refused(&guest).await;
        assert_eq!(admins(&scene.bob, &scene.uri).await, ["ann", "creator"], "she keeps her seat");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_invitation_dies_with_its_inviters_rights_even_if_they_come_back() {
    let scene = Box::pin(Scene::at(0)).await;
    let Scene { uri, creator, ann, .. } = &scene;
    let guests = [scene.guest_of(ann, "early").await, scene.guest_of(ann, "late").await];
    for (guest, rights) in guests.iter().zip([Rights::MEMBER, Rights::ADMIN]) {
        creator.set_rights(uri, ann.address(), rights).await.unwrap();
        scene.assert_refused(guest).await;
    }
    invite(ann, uri, &guests[1], Rights::MEMBER).await;
    guests[1].accept_invitation(uri).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_invitation_is_withdrawn_by_any_admin_and_can_be_sent_again() {
    let scene = Box::pin(Scene::at(1)).await;
    let Scene { relays, uri, creator, bob, ann, .. } = &scene;
    let guest = scene.guest_of(creator, "dave").await;
    let refused = bob.withdraw_invitation(uri, guest.address()).await.unwrap_err();
    assert_eq!(refused.code(), "forbidden");
    ann.withdraw_invitation(uri, guest.address()).await.unwrap();
    scene.assert_refused(&guest).await;

    relays.advance(Duration::from_secs(1));
    invite(creator, uri, &guest, Rights::MEMBER).await;
    guest.accept_invitation(uri).await.unwrap();

    // At the same revision and the same instant.
    let hasty = scene.guest_of(ann, "erin").await;
    ann.withdraw_invitation(uri, hasty.address()).await.unwrap();
    invite(ann, uri, &hasty, Rights::MEMBER).await;
    assert_eq!(hasty.accept_invitation(uri).await.unwrap().members.len(), 6);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restore_brings_back_no_invitation() {
    let scene = Box::pin(Scene::at(0)).await;
    let Scene { uri, creator, ann, .. } = &scene;
    let withdrawn = scene.guest_of(creator, "dave").await;
    let lapsed = scene.guest_of(ann, "erin").await;
    let standing = scene.guest_of(creator, "frank").await;
    let old = copy(scene.authority()).await;
    creator.withdraw_invitation(uri, withdrawn.address()).await.unwrap();
    for rights in [Rights::MEMBER, Rights::ADMIN] {
        creator.set_rights(uri, ann.address(), rights).await.unwrap();
    }
    restore(scene.authority(), old).await;

    scene.assert_refused(&withdrawn).await;
    scene.assert_refused(&lapsed).await;
    standing.accept_invitation(uri).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revoked_or_suspended_device_fetches_no_backlog_from_another_relay() {
    let scene = Box::pin(Scene::at(1)).await;
    let Scene { relays, uri, creator, zoe, bob, ann, .. } = &scene;
    let (chat, laptop) = (Chat::Group(uri.clone()), scene.laptop().await);
    creator.say_in(&chat, "before").await;
    for device in [&laptop, bob] {
        device.refresh_group(uri).await.unwrap();
        assert_eq!(device.texts_in(&chat), ["before"]);
    }

    ann.revoke_device(laptop.device()).await.unwrap();
    relays.suspend(bob, true).await;
    relays.advance(limits::VOUCH_LIFE);
    creator.say_in(&chat, "after").await;
    for device in [&laptop, bob] {
        device.refresh_group(uri).await.ok();
        assert_eq!(device.texts_in(&chat), ["before"]);
    }
    for device in [ann, zoe] {
        device.refresh_group(uri).await.unwrap();
        assert_eq!(device.texts_in(&chat), ["before", "after"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_of_the_first_release_gets_an_admin_when_its_creator_goes() {
    for deletes in [false, true] {
        let fixture = Fixture::start(root().join("v1")).await;
        let Chat::Group(uri) = &fixture.facts.group else { panic!("it is a group") };
        let (alice, bob) = (fixture.person("alice"), fixture.person("bob"));
        if deletes {
            alice.delete_account().await.unwrap();
        } else {
            alice.leave_group(uri).await.unwrap();
        }
        assert_eq!(admins(&bob, uri).await, ["bob"]);

        let dave = fixture.world.person("dave").await;
        bob.bring_in(uri, &dave).await;
        bob.set_rights(uri, dave.address(), Rights::ADMIN).await.unwrap();
        assert_eq!(admins(&dave, uri).await, ["bob", "dave"]);
    }
}
