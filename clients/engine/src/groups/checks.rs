//! Members whose accounts may have changed. The authority is to ask about them before more is written to them.

use std::collections::BTreeSet;

use restante_protocol::{
    Address, ConversationUri, Domain, PublicKey,
    api::conversation::{CheckMembers, Checked},
    changes::{self, Tag},
    limits,
};
use serde::{Deserialize, Serialize};

use super::{
    Group, amend_group,
    chain::{SeatRecord, load_chain},
    group_uris, load_group,
    send::reshare_sender_key,
};
use crate::{
    account::load_me,
    error::Result,
    jobs::Job,
    tx::{Record, Tx},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct DoubtedMembers {
    uri: ConversationUri,
    members: BTreeSet<Address>,
    /// It does not wait for the next message.
    is_urgent: bool,
    /// Counts the reasons to ask, so that one which comes up during a request is not forgotten.
    reasons: u64,
}

impl Record for DoubtedMembers {
    const KIND: &'static str = "doubted-members";

    fn key(&self) -> Vec<u8> {
        self.uri.to_string().into_bytes()
    }

    fn jobs(&self) -> Vec<Job> {
        vec![Job::CheckMembers(self.uri.clone())]
    }
}

/// One request of a check.
pub struct MemberCheck {
    pub call: CheckMembers,
    reasons: u64,
}

/// With no `members`, the authority still makes sure that the group has an admin.
pub fn doubt_members(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    members: Vec<Address>,
    is_urgent: bool,
) -> Result<()> {
    let new =
        || DoubtedMembers { uri: uri.clone(), members: BTreeSet::new(), is_urgent, reasons: 0 };
    let mut doubted = tx.get(uri.to_string())?.unwrap_or_else(new);
    doubted.members.extend(members);
    tx.put(&DoubtedMembers {
        is_urgent: doubted.is_urgent || is_urgent,
        reasons: doubted.reasons + 1,
        ..doubted
    })
}

/// The account's own first device tells each authority of its changes.
pub(crate) fn doubt_tagged_members(tx: &Tx<'_>, relay: &Domain, tag: Tag) -> Result<()> {
    for SeatRecord { uri, member, .. } in tx.within(tag)? {
        if member.domain() == *relay && member != load_me(tx)?.address && is_member(tx, &uri)? {
            doubt_members(tx, &uri, vec![member], true)?;
        }
    }
    Ok(())
}

pub(crate) fn doubt_all_members(tx: &Tx<'_>, relay: &Domain) -> Result<()> {
    let me = load_me(tx)?.address;
    for uri in group_uris(tx)? {
        let chain = load_chain(tx, &uri)?;
        let members = Vec::from_iter(
            chain.members().filter(|it| it.domain() == *relay && **it != me).cloned(),
        );
        if !members.is_empty() && is_member(tx, &uri)? {
            doubt_members(tx, &uri, members, false)?;
        }
    }
    Ok(())
}

/// A device of the account with this key has ended, so no group's next message may be under a key that it holds.
pub(crate) fn reshare_sender_keys(tx: &Tx<'_>, key: &PublicKey) -> Result<()> {
    tx.within::<SeatRecord>(changes::tag(key))?
        .iter()
        .try_for_each(|seated| reshare_sender_key(tx, &seated.uri))
}

pub(crate) fn member_check_due(tx: &Tx<'_>, uri: &ConversationUri) -> Result<bool> {
    Ok(tx.get::<DoubtedMembers>(uri.to_string())?.is_some_and(|it| it.is_urgent)
        && is_member(tx, uri)?)
}

pub fn next_member_check(tx: &Tx<'_>, uri: &ConversationUri) -> Result<Option<MemberCheck>> {
    let Some(DoubtedMembers { members, reasons, .. }) = tx.get(uri.to_string())? else {
        return Ok(None);
    };
    let members = members.into_iter().take(limits::PAGE_MEMBERS).collect();
    Ok(is_member(tx, uri)?
        .then_some(MemberCheck { call: CheckMembers { conversation: uri.id, members }, reasons }))
}

/// `answer` is absent if the authority has refused for good.
pub fn note_members_checked(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    check: &MemberCheck,
    answer: Option<Checked>,
) -> Result<()> {
    let group = load_group(tx, uri)?;
    if answer.is_none_or(|now| (now.revision, now.devices) != (group.ledger.number, group.devices))
    {
        amend_group(tx, uri, Group::refresh)?;
    }
    let Some(mut doubted) = tx.take::<DoubtedMembers>(uri.to_string())? else { return Ok(()) };
    if doubted.reasons == check.reasons {
        doubted.members.retain(|member| !check.call.members.contains(member));
        if doubted.members.is_empty() {
            return Ok(());
        }
    }
    tx.put(&doubted)
}

fn is_member(tx: &Tx<'_>, uri: &ConversationUri) -> Result<bool> {
    Ok(tx.get::<Group>(uri.to_string())?.is_some_and(|group| group.check_member().is_ok()))
}
