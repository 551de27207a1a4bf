//! The authority's side of invitations that have been taken back, or whose inviter's rights have lapsed.

use restante::{Profile, Rights};
use restante_protocol::{
    Blob, Code, Problem,
    api::{
        Done,
        account::{CreateLink, LinkScope},
        conversation::{Invite, WithdrawInvitation},
        post::DeviceCopy,
    },
    capability::LinkToken,
    conversation::{Change, Invitation},
    limits,
};

use super::{
    bounds::leave_one,
    raw::{RawGroup, candidate, raw_pair, refusal},
};
use crate::support::{World, raw::RawAccount};

async fn withdraw(group: &RawGroup<'_>, by: &RawAccount, of: &RawAccount) -> Result<Done, Problem> {
    let call =
        WithdrawInvitation { conversation: group.uri.id, invitee: of.identity.address.clone() };
    group.call(Some(by), None, &call).await
}

async fn send(group: &RawGroup<'_>, by: &RawAccount, to: &RawAccount, invitation: &Invitation) {
    let link = LinkToken::random(&mut rand::rng());
    let scope = LinkScope { invite: true, ..LinkScope::default() };
    let create = CreateLink { hash: link.hash(), scope, expires: None, uses: None };
    to.call(group.stack, &create).await.unwrap();
    let titles = vec![DeviceCopy { device: to.device(), body: Blob(vec![0; 64]) }];
    let invite = Invite { invitation: invitation.clone(), link, titles };
    group.call(Some(by), None, &invite).await.unwrap();
}

async fn join(
    group: &RawGroup<'_>,
    by: &RawAccount,
    invitation: &Invitation,
) -> Result<Done, Problem> {
    group.change(by, Change::Join(Box::new(invitation.clone()))).await
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_withdrawal_only_what_is_sent_again_is_good_though_it_is_the_same_in_every_byte() {
    let world = World::frozen().await;
    let (group, [alice, _, carol]) = raw_pair(&world.stack, Profile::Identity).await;
    let as_admin = group.invitation(&alice, candidate(&carol, Rights::ADMIN)).await;
    let as_member = group.invitation(&alice, candidate(&carol, Rights::MEMBER)).await;
    for _ in 0..2 {
        withdraw(&group, &alice, &carol).await.unwrap();
        assert_eq!(refusal(join(&group, &carol, &as_member).await), Code::InvitationRefused);
        send(&group, &alice, &carol, &as_member).await;
    }
    assert_eq!(refusal(join(&group, &carol, &as_admin).await), Code::InvitationRefused);
    join(&group, &carol, &as_member).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_sixteen_invitations_since_a_withdrawal_are_good() {
    let world = World::frozen().await;
    let (group, [alice, _, carol]) = raw_pair(&world.stack, Profile::Identity).await;
    withdraw(&group, &alice, &carol).await.unwrap();
    let mut sent = Vec::new();
    for _ in 0..17 {
        world.advance(limits::MINUTE);
        let invitation = group.invitation(&alice, candidate(&carol, Rights::MEMBER)).await;
        send(&group, &alice, &carol, &invitation).await;
        sent.push(invitation);
    }
    assert_eq!(refusal(join(&group, &carol, &sent[0]).await), Code::InvitationRefused);
    join(&group, &carol, &sent[1]).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_withdrawal_outlasts_the_longest_invitation() {
    let world = World::frozen().await;
    let (group, [alice, _, carol]) = raw_pair(&world.stack, Profile::Identity).await;
    withdraw(&group, &alice, &carol).await.unwrap();
    world.advance(limits::INVITATION_LIFE);
    assert_eq!(refusal(group.join(&alice, &carol, Rights::MEMBER).await), Code::InvitationRefused);
    world.advance(limits::CLOCK_SKEW);
    group.join(&alice, &carol, Rights::MEMBER).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn whoever_may_invite_withdraws_within_a_budget_of_their_own() {
    let world = World::frozen().await;
    let (group, [alice, bob, carol]) = raw_pair(&world.stack, Profile::Identity).await;
    assert_eq!(refusal(withdraw(&group, &bob, &carol).await), Code::Forbidden);
    assert_eq!(refusal(withdraw(&group, &carol, &carol).await), Code::NotAMember);
    let promotion = Change::SetRights(bob.identity.address.clone(), Rights::ADMIN);
    group.change(&alice, promotion).await.unwrap();

    let name = format!("withdrawals#{}", bob.identity.address);
    leave_one(&group, &name, limits::INVITATIONS_PER_DAY).await;
    withdraw(&group, &bob, &carol).await.unwrap();
    assert_eq!(refusal(withdraw(&group, &bob, &carol).await), Code::OverBudget);
    withdraw(&group, &alice, &carol).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_right_that_has_lapsed_voids_only_the_invitations_that_needed_it() {
    let world = World::frozen().await;
    let (group, [alice, bob, carol]) = raw_pair(&world.stack, Profile::Identity).await;
    let role = |rights| Change::SetRights(bob.identity.address.clone(), rights);
    group.change(&alice, role(Rights::ADMIN)).await.unwrap();
    let as_admin = group.invitation(&bob, candidate(&carol, Rights::ADMIN)).await;
    let as_member = group.invitation(&bob, candidate(&carol, Rights::MEMBER)).await;

    let mut inviter = Rights::MEMBER;
    inviter.invite = true;
    for rights in [inviter, Rights::ADMIN] {
        group.change(&alice, role(rights)).await.unwrap();
    }
    assert_eq!(refusal(join(&group, &carol, &as_admin).await), Code::InvitationRefused);
    join(&group, &carol, &as_member).await.unwrap();
}
