//! The rules by which a revision follows the last.

use std::collections::BTreeMap;

use ed25519_dalek::SigningKey;
use serde::{Deserialize, Serialize};

use super::{
    Actor, Candidate, Change, Checkpoint, Invitation, Policy, Profile, Proposal, Revision, Rights,
    conversation_id,
};
use crate::{Address, BadSignature, Bytes, ConversationUri, Digest, PublicKey, limits};

/// Why a revision does not follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Breach {
    #[error("a signature does not verify")]
    Forged,
    #[error("it does not follow the last revision")]
    OutOfPlace,
    #[error("{0}")]
    NotAllowed(&'static str),
    #[error("a conversation has at most {} members", limits::MEMBERS)]
    Full,
}

impl From<BadSignature> for Breach {
    fn from(_: BadSignature) -> Self {
        Self::Forged
    }
}

/// Someone who is or was a member.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub pin: PublicKey,
    pub rights: Rights,
    /// The revisions in which they joined, and left or were removed.
    pub joined: u64,
    pub left: Option<u64>,
    /// They neither left nor were removed: their account is gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub vacated: bool,
    /// Their last few seats before this one, since mail from then may still be on its way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<(PublicKey, std::ops::Range<u64>)>,
}

const EARLIER_SEATS: usize = 8;

/// Must hold everyone that a change names, as [`Proposal::names`] lists them, if they ever had a seat.
/// For [`Change::Promote`] it must hold every member.
pub type Seats = BTreeMap<Address, Seat>;

/// What the chain amounts to, apart from the seats. Its size does not grow with them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    pub uri: ConversationUri,
    /// The last revision; 0 before the first.
    pub number: u64,
    pub digest: Digest,
    pub epoch: u64,
    pub policy: Policy,
    pub members: usize,
    /// The XOR of the hashes of the members' seats.
    roster: Digest,
    pub authority_key: PublicKey,
    pub manager: Option<PublicKey>,
    /// In the first release the creator set roles whatever their own, so its chains verify only with this.
    /// No such revision is made any more.
    creator: Option<(Address, PublicKey)>,
}

impl Seat {
    /// The key under which this address was a member in `revision`, if it was one.
    pub fn pin_at(&self, revision: u64) -> Option<PublicKey> {
        let latest = (self.pin, self.joined..self.left.unwrap_or(u64::MAX));
        self.earlier
            .iter()
            .chain([&latest])
            .find(|(_, span)| span.contains(&revision))
            .map(|(pin, _)| *pin)
    }

    /// Whether it was a member in `revision`, under the key that it has now.
    pub fn is_member_at(&self, revision: u64) -> bool {
        self.pin_at(revision) == Some(self.pin)
    }

    fn after(former: Option<&Self>, pin: PublicKey, rights: Rights, joined: u64) -> Self {
        let history = |former: &Self| {
            let latest = (former.pin, former.joined..former.left.unwrap_or(joined));
            std::iter::once(latest).chain(former.earlier.clone()).take(EARLIER_SEATS).collect()
        };
        Self {
            pin,
            rights,
            joined,
            left: None,
            vacated: false,
            earlier: former.map(history).unwrap_or_default(),
        }
    }
}

impl Proposal {
    /// Everyone whose seat the change reads or writes.
    pub fn names(&self) -> impl Iterator<Item = &Address> {
        let other = match &self.change {
            Change::Join(invitation) => Some(&invitation.inviter.address),
            _ => self.subject(),
        };
        self.actor.address().into_iter().chain(other)
    }

    /// Whose seat it changes.
    pub fn subject(&self) -> Option<&Address> {
        match &self.change {
            Change::Create { .. } | Change::Join(_) | Change::Leave => self.actor.address(),
            Change::Add(Candidate { address, .. })
            | Change::Remove(address)
            | Change::SetRights(address, _)
            | Change::Vacate(address)
            | Change::Promote(address) => Some(address),
            Change::Rekey => None,
        }
    }
}

impl Ledger {
    pub fn new(uri: ConversationUri) -> Self {
        let (zero, policy) = (Bytes([0; 32]), Policy::default());
        Self {
            uri,
            number: 0,
            digest: zero,
            epoch: 0,
            policy,
            members: 0,
            roster: zero,
            authority_key: zero,
            manager: None,
            creator: None,
        }
    }

    /// Signs `change` as the next revision, if the rules allow it.
    pub fn propose(
        &self,
        seats: &Seats,
        change: Change,
        actor: Actor,
        key: &SigningKey,
    ) -> Result<Proposal, Breach> {
        let (number, previous) = (self.number + 1, self.digest);
        let mut proposal = Proposal {
            number,
            previous,
            change,
            epoch: 0,
            roster: previous,
            actor,
            signature: Bytes([0; 64]),
        };
        self.check_new(seats, &proposal)?;
        let (next, _) = self.outcome(seats, &proposal)?;
        (proposal.epoch, proposal.roster) = (next.epoch, next.roster);
        proposal.signature = proposal.transcript(&self.uri).sign(key);
        Ok(proposal)
    }

    /// Checks the authority, the actor and the rules. Nothing changes unless all of them hold.
    pub fn apply(&mut self, seats: &mut Seats, revision: &Revision) -> Result<Checkpoint, Breach> {
        let proposal = &revision.proposal;
        if (proposal.number, proposal.previous) != (self.number + 1, self.digest) {
            return Err(Breach::OutOfPlace);
        }
        proposal.actor.verify(
            &self.authority_key,
            &proposal.transcript(&self.uri),
            &proposal.signature,
        )?;
        let (next, seat) = self.outcome(seats, proposal)?;
        let checkpoint = revision.checkpoint(&self.uri);
        checkpoint.verify(&self.uri, &next.authority_key)?;
        if (next.epoch, next.roster) != (proposal.epoch, proposal.roster) {
            return Err(Breach::OutOfPlace);
        }
        seats.extend(proposal.subject().cloned().zip(seat));
        let authority_key = revision.next_key.unwrap_or(next.authority_key);
        *self = Self { number: proposal.number, digest: checkpoint.digest, authority_key, ..next };
        Ok(checkpoint)
    }

    /// What a revision that is made now must meet, beyond [`Self::apply`].
    pub fn check_new(&self, seats: &Seats, proposal: &Proposal) -> Result<(), Breach> {
        let may_set_roles = match &proposal.actor {
            Actor::Member(member) => current(seats, &member.address)
                .is_some_and(|seat| seat.pin == member.pin && seat.rights.is_admin()),
            Actor::Manager(key) => self.manager == Some(*key),
            Actor::Authority => false,
        };
        require(
            may_set_roles || !matches!(proposal.change, Change::SetRights(..)),
            "only an admin sets roles",
        )
    }

    /// Checks that an invitation could be accepted now.
    pub fn check_invitation(&self, seats: &Seats, invitation: &Invitation) -> Result<(), Breach> {
        self.check_offer(seats, invitation)?;
        let (inviter, invitee) = (&invitation.inviter, &invitation.invitee);
        // Whoever may remove members may seat someone's new keys in place of their old ones.
        let replaces = current(seats, &invitee.address)
            .is_some_and(|old| old.pin != invitee.pin && old.joined <= invitation.revision)
            && current(seats, &inviter.address).is_some_and(|seat| seat.rights.remove);
        self.check_vacancy(seats, invitee, replaces)
    }

    /// Checks that an invitation still stands, whether or not there is a seat for it.
    pub fn check_offer(&self, seats: &Seats, invitation: &Invitation) -> Result<(), Breach> {
        invitation.verify()?;
        let (inviter, invitee) = (&invitation.inviter, &invitation.invitee);
        let seat = current(seats, &inviter.address)
            .filter(|seat| seat.pin == inviter.pin && seat.joined <= invitation.revision);
        require(
            seat.is_some_and(|seat| seat.rights.invite && seat.rights.covers(invitee.rights)),
            "the inviter may not invite to this role",
        )?;
        // A seat may be vacated just after its owner has been invited back.
        let last_decision = |seat: &Seat| if seat.vacated { Some(seat.joined) } else { seat.left };
        let since_removal = seats
            .get(&invitee.address)
            .and_then(last_decision)
            .is_none_or(|at| at <= invitation.revision);
        require(
            invitation.uri == self.uri && invitation.revision <= self.number && since_removal,
            "the invitation is no longer valid",
        )
    }

    /// Who is to become an admin, if a conversation without a manager has none. `seats` must hold every member.
    pub fn successor<'a>(&self, seats: &'a Seats) -> Option<&'a Address> {
        let members = || seats.iter().filter(|(_, seat)| seat.left.is_none());
        let is_led = self.manager.is_some() || members().any(|(_, seat)| seat.rights.is_admin());
        members()
            .min_by_key(|(_, seat)| seat.joined)
            .map(|(address, _)| address)
            .filter(|_| !is_led)
    }

    fn check_vacancy(
        &self,
        seats: &Seats,
        candidate: &Candidate,
        replaces: bool,
    ) -> Result<(), Breach> {
        require(
            replaces || current(seats, &candidate.address).is_none(),
            "they are a member already",
        )?;
        require(
            self.policy.profile == Profile::Identity || candidate.rights == Rights::MEMBER,
            "roles need the identity profile",
        )?;
        if replaces || self.members < limits::MEMBERS { Ok(()) } else { Err(Breach::Full) }
    }

    /// The ledger after `proposal`, and its subject's seat.
    fn outcome(&self, seats: &Seats, proposal: &Proposal) -> Result<(Self, Option<Seat>), Breach> {
        let (mut next, number) = (self.clone(), proposal.number);
        let member = if let Actor::Member(member) = &proposal.actor { Some(member) } else { None };
        let own_seat = member.and_then(|member| {
            current(seats, &member.address).filter(|seat| seat.pin == member.pin)
        });
        let is_manager = self.manager.is_some_and(|key| proposal.actor == Actor::Manager(key));
        let is_authority = proposal.actor == Actor::Authority;
        let before = proposal.subject().and_then(|address| current(seats, address));
        let target = || before.cloned().ok_or(Breach::NotAllowed("they are not a member"));
        let former = proposal.subject().and_then(|address| seats.get(address));
        let seated = |pin, rights| Some(Seat::after(former, pin, rights, number));
        require(
            (self.number == 0) == matches!(proposal.change, Change::Create { .. }),
            "a conversation is created once, first",
        )?;

        let after = match &proposal.change {
            Change::Create { nonce, policy, authority_key } => {
                require(
                    !is_authority && conversation_id(&proposal.actor, *nonce) == self.uri.id,
                    "the URI is not this founder's",
                )?;
                (next.policy, next.authority_key, next.epoch) = (policy.clone(), *authority_key, 1);

                next.manager =
                    if let Actor::Manager(key) = proposal.actor { Some(key) } else { None };
                next.creator = member.map(|member| (member.address.clone(), member.pin));
                member.and_then(|member| seated(member.pin, Rights::ADMIN))
            }
            Change::Join(invitation) => {
                let invitee = &invitation.invitee;
                require(
                    member.is_some_and(|member| {
                        (&member.address, member.pin) == (&invitee.address, invitee.pin)
                    }),
                    "the invitation is for someone else",
                )?;
                self.check_invitation(seats, invitation)?;
                seated(invitee.pin, invitee.rights)
            }
            Change::Add(candidate) => {
                require(is_manager, "only the manager adds members without an invitation")?;
                self.check_vacancy(seats, candidate, false)?;
                seated(candidate.pin, candidate.rights)
            }
            Change::Remove(_) => {
                require(
                    is_manager || own_seat.is_some_and(|seat| seat.rights.remove),
                    "this role may not remove members",
                )?;

                Some(Seat { left: Some(number), ..target()? })
            }
            Change::Leave => Some(Seat {
                left: Some(number),
                ..own_seat.cloned().ok_or(Breach::NotAllowed("only a member can leave"))?
            }),
            Change::SetRights(_, rights) => {
                let by_creator = own_seat.is_some()
                    && member.map(|member| (member.address.clone(), member.pin)) == self.creator;
                if !by_creator {
                    self.check_new(seats, proposal)?;
                }
                require(
                    self.policy.profile == Profile::Identity,
                    "roles need the identity profile",
                )?;

                Some(Seat { rights: *rights, ..target()? })
            }
            Change::Vacate(_) => {
                require(is_authority, "only the authority vacates a seat")?;
                Some(Seat { left: Some(number), vacated: true, ..target()? })
            }
            Change::Promote(address) => {
                require(
                    is_authority && self.successor(seats) == Some(address),
                    "only the longest-standing member succeeds the last admin",
                )?;
                Some(Seat { rights: Rights::ADMIN, ..target()? })
            }
            Change::Rekey => {
                require(is_manager || own_seat.is_some(), "only a member can start an epoch")
                    .map(|()| None)?
            }
        };

        // The first release let nobody else change the creator's seat, so the chain is later than that.
        let is_decision = matches!(
            proposal.change,
            Change::Remove(_) | Change::SetRights(..) | Change::Vacate(_)
        );
        next.creator.take_if(|(creator, pin)| {
            is_decision
                && proposal.subject() == Some(creator)
                && before.is_some_and(|seat| seat.pin == *pin)
        });
        let staying = after.as_ref().filter(|seat| seat.left.is_none());
        let tightened = before.is_some_and(|before| {
            staying
                .is_none_or(|after| after.pin != before.pin || !after.rights.covers(before.rights))
        });
        next.epoch += u64::from(tightened || proposal.change == Change::Rekey);
        next.members =
            next.members + usize::from(staying.is_some()) - usize::from(before.is_some());
        for (address, seat) in
            before.into_iter().chain(staying).filter_map(|seat| Some((proposal.subject()?, seat)))
        {
            let hash = Candidate { address: address.clone(), pin: seat.pin, rights: seat.rights }
                .transcript()
                .digest();
            next.roster = Bytes(std::array::from_fn(|i| next.roster.0[i] ^ hash.0[i]));
        }
        Ok((next, after))
    }
}

fn current<'a>(seats: &'a Seats, address: &Address) -> Option<&'a Seat> {
    seats.get(address).filter(|seat| seat.left.is_none())
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), Breach> {
    if holds { Ok(()) } else { Err(Breach::NotAllowed(otherwise)) }
}
