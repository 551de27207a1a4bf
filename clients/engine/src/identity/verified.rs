//! The one place where a device list's signatures are checked.

use std::ops::Deref;

use restante_protocol::{
    Address,
    api::{conversation::MemberKeys, lookup::Found},
    identity::Identity,
};

use crate::error::{Error, ErrorCode, Result};

/// Proof that a device list is `address`'s and that its signatures verify. Whether its recovery
/// key is the right one is left open.
#[derive(Clone)]
pub(crate) struct VerifiedIdentity(Identity);

/// A directory entry whose device list has been verified.
pub struct VerifiedEntry(Found);

/// A member's device list and prekeys, all of whose signatures verify.
pub struct VerifiedMember(MemberKeys);

impl VerifiedMember {
    pub(crate) fn check(keys: MemberKeys) -> Option<Self> {
        keys.is_valid().then_some(Self(keys))
    }

    pub(crate) fn verified_identity(&self) -> VerifiedIdentity {
        VerifiedIdentity(self.0.identity.clone())
    }

    pub(crate) fn into_inner(self) -> MemberKeys {
        self.0
    }
}

impl VerifiedIdentity {
    pub(crate) fn check(identity: Identity, address: &Address) -> Option<Self> {
        (identity.address == *address && identity.verify().is_ok()).then_some(Self(identity))
    }

    pub(crate) fn into_inner(self) -> Identity {
        self.0
    }
}

impl VerifiedEntry {
    pub fn check(found: Found, address: &Address) -> Result<Self> {
        if VerifiedIdentity::check(found.identity.clone(), address).is_some() {
            return Ok(Self(found));
        }
        let message = format!("the relay's device list for {address} does not verify");
        Err(Error::refused(ErrorCode::BadAnswer, message))
    }

    pub(crate) fn verified_identity(&self) -> VerifiedIdentity {
        VerifiedIdentity(self.0.identity.clone())
    }
}

impl Deref for VerifiedIdentity {
    type Target = Identity;

    fn deref(&self) -> &Identity {
        &self.0
    }
}

impl Deref for VerifiedEntry {
    type Target = Found;

    fn deref(&self) -> &Found {
        &self.0
    }
}
