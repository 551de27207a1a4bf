//! Members whose accounts may have changed. The authority is to ask about them before more is written to them.

use std::collections::BTreeSet;

use restante_protocol::{
    Address, ConversationUri, Domain, PublicKey, Time,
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
    /// Those whose relay did not answer. They are asked about again, and no message waits for that.
    unanswered: BTreeSet<Address>,
    retry_at: Time,
    /// The checks in a row that have left someone unanswered.
    failures: u32,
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
    let new = || DoubtedMembers {
        uri: uri.clone(),
        members: BTreeSet::new(),
        is_urgent,
        unanswered: BTreeSet::new(),
        retry_at: Time::default(),
        failures: 0,
        reasons: 0,
    };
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

pub(crate) fn member_check_due(tx: &Tx<'_>, uri: &ConversationUri) -> Result<Option<Time>> {
    let Some(doubted) = tx.get::<DoubtedMembers>(uri.to_string())? else { return Ok(None) };
    let retry = Some(doubted.retry_at).filter(|_| !doubted.unanswered.is_empty());
    let due = doubted.is_urgent.then(Time::default).or(retry);
    Ok(if is_member(tx, uri)? { due } else { None })
}

/// A check that a message waits for is not `with_retries`.
pub fn next_member_check(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    with_retries: bool,
) -> Result<Option<MemberCheck>> {
    let Some(doubted) = tx.get::<DoubtedMembers>(uri.to_string())? else { return Ok(None) };
    let retries = doubted.unanswered.iter().filter(|_| with_retries && doubted.retry_at <= tx.now);
    let members =
        Vec::from_iter(doubted.members.iter().chain(retries).take(limits::PAGE_MEMBERS).cloned());
    let is_wanted = (doubted.is_urgent || !members.is_empty()) && is_member(tx, uri)?;
    Ok(is_wanted.then_some(MemberCheck {
        call: CheckMembers { conversation: uri.id, members },
        reasons: doubted.reasons,
    }))
}

/// `answer` is absent if the authority has refused.
pub fn note_members_checked(
    tx: &Tx<'_>,
    uri: &ConversationUri,
    check: &MemberCheck,
    answer: Option<Checked>,
) -> Result<()> {
    let group = load_group(tx, uri)?;
    if answer
        .as_ref()
        .is_none_or(|now| (now.revision, now.devices) != (group.ledger.number, group.devices))
    {
        amend_group(tx, uri, Group::refresh)?;
    }
    let Some(mut doubted) = tx.take::<DoubtedMembers>(uri.to_string())? else { return Ok(()) };
    let asked = &check.call.members;
    if doubted.reasons == check.reasons {
        doubted.members.retain(|member| !asked.contains(member));
        doubted.is_urgent &= !doubted.members.is_empty();
    }
    doubted.unanswered.retain(|member| !asked.contains(member));
    let unanswered = Vec::from_iter(
        asked
            .iter()
            .filter(|member| answer.as_ref().is_none_or(|it| it.unanswered.contains(member)))
            .cloned(),
    );
    if !unanswered.is_empty() {
        doubted.unanswered.extend(unanswered);
        doubted.retry_at =
            tx.now + (limits::MINUTE * (1 << doubted.failures.min(11))).min(limits::DAY);
        doubted.failures += 1;
    }
    let is_done = !doubted.is_urgent && doubted.members.is_empty() && doubted.unanswered.is_empty();
    if is_done { Ok(()) } else { tx.put(&doubted) }
}

fn is_member(tx: &Tx<'_>, uri: &ConversationUri) -> Result<bool> {
    Ok(tx.get::<Group>(uri.to_string())?.is_some_and(|group| group.check_member().is_ok()))
}
