//! Inviting and being invited. Nothing is joined without the invitee's own word.

use restante_crypto::group::Reader;
use restante_db::Rng;
use restante_protocol::{
    Address, ConversationUri, DeviceId, Problem,
    api::post::DeviceCopy,
    cbor,
    conversation::{Candidate, Invitation, Policy, Profile},
    limits,
};

use super::{Group, amend_group, chain::load_chain, load_group, membership::own_credential};
use crate::{
    account::{Envelopes, Settings, load_me, signing_key},
    error::Result,
    events::{emit, emit_unreadable},
    identity::{VerifiedEntry, load_contact, own_identity},
    model::{Event, GroupStanding, Standing},
    tx::Tx,
};

/// Invitations that wait for an answer. Past this, new ones are set aside.
const PENDING: usize = 200;

/// The invitation of `invitee`, unless they are a member already.
pub(crate) fn sign_invitation(
    tx: &Tx<'_>,
    group: &Group,
    invitee: Candidate,
) -> Result<Option<Invitation>> {
    let seats = load_chain(tx, group.uri())?.seats;
    if seats
        .get(&invitee.address)
        .is_some_and(|seat| seat.left.is_none() && seat.pin == invitee.pin)
    {
        return Ok(None);
    }
    let (expires, key) = (tx.now + limits::INVITATION_LIFE, signing_key(tx)?);
    let invitation = Invitation::sign(&group.ledger, invitee, expires, own_credential(tx)?, &key);
    group.ledger.check_invitation(&seats, &invitation).map_err(Problem::from)?;
    Ok(Some(invitation))
}

pub fn begin_joining(tx: &Tx<'_>, uri: &ConversationUri) -> Result<()> {
    let mut group = load_group(tx, uri)?;
    match group.standing() {
        GroupStanding::Invited | GroupStanding::Joining if group.invitation.is_some() => {
            group.shared.standing = GroupStanding::Joining;
        }
        _ => group.check_member()?,
    }
    group.touch();
    tx.put(&group)
}

/// The authority will not seat this account. The invitation is open again, unless it `is_dead`.
pub fn note_join_refused(tx: &Tx<'_>, uri: &ConversationUri, is_dead: bool) -> Result<()> {
    amend_group(tx, uri, |group| {
        group.shared.standing = if is_dead { GroupStanding::Gone } else { GroupStanding::Invited };
        group.invitation.take_if(|_| is_dead);
    })
}

/// The title, for each device that has valid keys. It is padded, so that its length is hidden too.
pub fn seal_title(
    uri: &ConversationUri,
    title: &str,
    to: &VerifiedEntry,
    mut rng: Rng<'_>,
) -> Result<Vec<DeviceCopy>> {
    let mut plaintext = cbor::encode(title);
    plaintext.resize(limits::TITLE_BYTES + 8, 0);
    let valid = to.devices.iter().filter(|keys| {
        to.identity
            .device(keys.device)
            .is_some_and(|device| keys.prekeys.verify(&device.signing_key).is_ok())
    });
    let seal = |keys: &restante_protocol::api::lookup::DeviceKeys| {
        let reader = Reader { uri, address: &to.identity.address, device: keys.device };
        Ok(DeviceCopy {
            device: keys.device,
            body: reader.seal(&keys.prekeys, &plaintext, &mut rng)?,
        })
    };
    valid.map(seal).collect()
}

pub(crate) fn receive_invitation(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    invitation: Box<Invitation>,
    policy: &Policy,
    title: &[u8],
) -> Result<()> {
    let (me, from) = (own_identity(tx)?, invitation.inviter.address.clone());
    let inviter = load_contact(tx, &from)?;
    let is_for_me = (&invitation.uri, &invitation.invitee.address, invitation.invitee.pin)
        == (uri, &me.address, me.recovery_key);
    if !is_for_me
        || invitation.verify().is_err()
        || (!inviter.from_group && inviter.pin.is_some_and(|pin| pin != invitation.inviter.pin))
    {
        return emit_unreadable(tx, "forged", Some(&from));
    }
    let Some(mut group) =
        joinable_group(tx, uri, title)?.filter(|_| inviter.standing != Standing::Blocked)
    else {
        return Ok(());
    };
    if !tx.first_sight("invitation", invitation.signature)? {
        return Ok(());
    }
    if tx.all::<Group>()?.iter().filter(|group| group.standing() == GroupStanding::Invited).count()
        >= PENDING
    {
        return emit_unreadable(tx, "too_many_invitations", Some(&from));
    }
    let expected = inviter.standing == Standing::Accepted
        && policy.profile == Profile::Identity
        && tx.single::<Settings>()?.join_groups_of.contains(&from);
    group.shared.standing = if expected { GroupStanding::Joining } else { GroupStanding::Invited };
    group.invitation = Some(invitation);
    group.due = expected.then(Default::default);
    tx.put(&group)?;
    emit(tx, &Event::Invitation { uri: uri.clone(), from, title: group.shared.title })
}

/// Whether the manager is one that the app has pinned is decided once the chain is here.
pub(crate) fn receive_addition(tx: &Tx<'_>, uri: &ConversationUri, title: &[u8]) -> Result<()> {
    let Some(mut group) = joinable_group(tx, uri, title)? else {
        return amend_group(tx, uri, Group::refresh);
    };
    (group.shared.standing, group.invitation) = (GroupStanding::Added, None);
    group.admitted = group.wanted_admission();
    group.refresh();
    tx.put(&group)
}

/// The group with this title, unless the account is in it or has blocked it.
fn joinable_group(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    sealed_title: &[u8],
) -> Result<Option<Group>> {
    let mut group = tx
        .get::<Group>(uri.to_string())?
        .unwrap_or_else(|| Group::new(uri, String::new(), GroupStanding::Gone));
    let me = load_me(tx)?;
    let title = open_for_me::<String>(tx, uri, (&me.address, me.device), sealed_title)?;
    group.shared.title =
        title.filter(|title| title.len() <= limits::TITLE_BYTES).unwrap_or(group.shared.title);
    let vacant = matches!(group.standing(), GroupStanding::Invited | GroupStanding::Gone)
        && !group.shared.preferences.blocked;
    Ok(vacant.then_some(group))
}

pub(crate) fn open_for_me<T: serde::de::DeserializeOwned>(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    (address, device): (&Address, DeviceId),
    envelope: &[u8],
) -> Result<Option<T>> {
    Ok(Reader { uri, address, device }.open(&tx.single::<Envelopes>()?.0, envelope).ok())
}

#[cfg(test)]
mod tests {
    use restante_protocol::conversation::{Ledger, Rights};

    use super::*;
    use crate::fixture::{Fixture, new_uri};

    #[test]
    fn only_so_many_invitations_wait_for_an_answer() {
        let (alice, bob) = (Fixture::new("alice"), Fixture::new("bob"));
        let waiting = || Group::new(&new_uri(), String::new(), GroupStanding::Invited);
        alice.with(|tx| (0..199).try_for_each(|_| tx.put(&waiting())));
        let me = alice.with(own_identity);
        let invitee =
            Candidate { address: me.address, pin: me.recovery_key, rights: Rights::MEMBER };
        for reported in [vec![], vec!["too_many_invitations"]] {
            let (uri, key) = (new_uri(), bob.key());
            let invitation = bob.with(|tx| {
                let (ledger, expires) = (Ledger::new(uri.clone()), tx.now + limits::DAY);
                Ok(Invitation::sign(&ledger, invitee.clone(), expires, own_credential(tx)?, key))
            });
            alice.with(|tx| {
                receive_invitation(tx, &uri, Box::new(invitation), &Policy::default(), &[])
            });
            assert_eq!(alice.with(|tx| tx.count::<Group>()), 200);
            assert_eq!(alice.unreadable(), reported);
        }
    }
}
