//! The rows that a change of a group's members leaves in its timeline.

use restante_protocol::{
    ConversationUri,
    conversation::{Change, Revision, Seat, Seats},
};

use super::backlog::first_wanted;
use crate::{
    account::load_me,
    error::Result,
    history::{Happening, Notice, add_notice},
    tx::Tx,
};

/// For a revision that has just led to `seats`. Its subject had the seat `before`.
pub(super) fn note_revision(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    seats: &Seats,
    Revision { proposal, after, .. }: &Revision,
    before: Option<&Seat>,
) -> Result<()> {
    let (me, number) = (load_me(tx)?.address, proposal.number);
    let is_witness = seats.get(&me).is_some_and(|seat| seat.left.is_none_or(|left| left == number));
    let (Some(after), Some(member), true) = (*after, proposal.subject().cloned(), is_witness)
    else {
        return Ok(());
    };
    // What happened before this device's time comes with the history, if the user has kept it.
    if after.saturating_add(1) < first_wanted(tx, uri)? {
        return Ok(());
    }
    let has_new_keys = before.zip(seats.get(&member)).is_some_and(|(old, new)| old.pin != new.pin);
    let keys = has_new_keys.then(|| (Happening::KeysChanged(member.clone()), None));
    let actor = proposal.actor.address();
    let change = match &proposal.change {
        Change::Join(invitation) => (Happening::Joined(member), Some(&invitation.inviter.address)),
        Change::Create { .. } | Change::Add(_) => (Happening::Joined(member), actor),
        Change::Remove(_) => (Happening::Removed(member), actor),
        Change::Leave => (Happening::Left(member), actor),
        Change::Vacate(_) => (Happening::Vacated(member), None),
        Change::SetRights(..) | Change::Promote(_) => (Happening::RoleChanged(member), actor),
        Change::Rekey => return Ok(()),
    };
    for ((what, by), order) in std::iter::once(change).chain(keys).zip(2 * number..) {
        add_notice(tx, Notice { what, order }.row(tx, &uri.clone().into(), by, after)?)?;
    }
    Ok(())
}
