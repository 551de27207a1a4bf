//! Contact links: an address, its pinned key, and a token that opens its directory entry.

use std::{fmt, str::FromStr, time::Duration};

use icu_properties::props::{BinaryProperty, DefaultIgnorableCodePoint};
use percent_encoding::percent_decode_str;
use restante_protocol::{
    Address, Bytes, LinkId, PublicKey, Secret,
    api::{
        account::{CreateLink, LinkScope},
        conversation::Invite,
    },
    capability::LinkToken,
    conversation::{Candidate, Rights},
};

use super::{
    lookup::{LookupPlan, adopt_found},
    standing::set_standing,
};
use crate::{
    error::{Error, ErrorCode, Result},
    groups::{Group, seal_title, sign_invitation},
    identity::{VerifiedEntry, load_contact, own_identity},
    model::Standing,
    tx::Tx,
    wire::media_types,
};

const PREFIX: &str = "restante://contact/";

/// 32 bytes in unpadded base64.
const TOKEN_CHARS: usize = 43;

/// A link that lets its holder reach an account. Its text form is a secret: share it with care.
#[derive(Clone, Debug)]
pub struct ContactLink {
    pub(crate) address: Address,
    pub(crate) pin: PublicKey,
    #[doc(hidden)]
    pub token: LinkToken,
}

impl ContactLink {
    /// Whose link it is.
    pub fn address(&self) -> &Address {
        &self.address
    }

    #[doc(hidden)]
    pub fn dead(&self) -> Error {
        let message =
            format!("the link of {} has expired, been revoked or been used up", self.address);
        Error::refused(ErrorCode::InvalidLink, message)
    }

    /// Reads what follows the prefix. A query is ignored, and so is all that follows the token:
    /// the rest of a sentence, or parts that a later release adds.
    fn parse_after_prefix(text: &str) -> Option<Self> {
        let (path, keys) = text.split_once('#')?;
        let address = path.split(['?', '/']).next()?.parse().ok()?;
        let (pin, rest) = keys.split_once('.')?;
        let token = LinkToken(Secret::new(Bytes::from_base64(rest.get(..TOKEN_CHARS)?)?.0));
        Some(Self { address, pin: Bytes::from_base64(pin)?, token })
    }

    /// What `Client::revoke_link` takes.
    pub fn id(&self) -> LinkId {
        self.token.hash().prefix().into()
    }
}

impl fmt::Display for ContactLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}#{}.{}", self.address, self.pin, self.token.0.expose())
    }
}

impl FromStr for ContactLink {
    type Err = Error;

    /// Finds the one link in `text`, as mail, chat and web pages hand it over.
    fn from_str(text: &str) -> Result<Self> {
        // Before decoding too, since a line break can split an escape.
        let text = unmangle(&percent_decode_str(&unmangle(text)).decode_utf8_lossy());
        let lower = text.to_ascii_lowercase();
        let mut links = lower
            .match_indices(PREFIX)
            .filter_map(|(at, _)| Self::parse_after_prefix(text.get(at + PREFIX.len()..)?));
        let link = links.next().ok_or_else(|| {
            Error::invalid(
                ErrorCode::InvalidLink,
                format!("not a whole contact link: expected {PREFIX}ADDRESS#KEY.TOKEN"),
            )
        })?;
        if links.any(|other| other.to_string() != link.to_string()) {
            return Err(Error::invalid(
                ErrorCode::InvalidLink,
                "there are several different links; give one",
            ));
        }
        Ok(link)
    }
}

/// What a new link allows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LinkOptions {
    /// Writing to this account.
    pub message: bool,
    /// Inviting this account to groups.
    pub invite: bool,
    /// The content types that such groups may carry. Empty allows any.
    pub content_types: Vec<String>,
    /// How long it lasts.
    pub lifetime: Option<Duration>,
    /// How many different people may use it.
    pub uses: Option<u32>,
}

impl Default for LinkOptions {
    /// Messages only, from any number of people, until it is revoked.
    fn default() -> Self {
        Self { message: true, invite: false, content_types: Vec::new(), lifetime: None, uses: None }
    }
}

/// Undoes line wrapping, mail's quoting and soft breaks, Markdown's escapes, invisible characters
/// and typographic dashes. None of these characters is part of a link.
fn unmangle(text: &str) -> String {
    let is_added = |c: char| {
        c.is_whitespace() || "<>\"'=\\".contains(c) || DefaultIgnorableCodePoint::for_char(c)
    };
    text.replace(is_added, "")
        .replace(['\u{2010}', '\u{2011}'], "-")
        .replace(['\u{2013}', '\u{2014}'], "--")
}

/// A link to this account, and the call that registers it.
pub fn new_link(tx: &Tx<'_>, options: &LinkOptions) -> Result<(ContactLink, CreateLink)> {
    let (own, token) = (own_identity(tx)?, LinkToken::random(&mut tx.rng()));
    let content_types = media_types(&options.content_types)?;
    let scope = LinkScope { message: options.message, invite: options.invite, content_types };
    let expires = options.lifetime.map(|lifetime| tx.now + lifetime);
    let call = CreateLink { hash: token.hash(), scope, expires, uses: options.uses };
    Ok((ContactLink { address: own.address, pin: own.recovery_key, token }, call))
}

/// What a link allows, given the entry that it has opened.
pub fn link_scope(link: &ContactLink, found: &VerifiedEntry) -> Result<LinkScope> {
    let scope = found.scope.clone().ok_or_else(|| link.dead())?;
    if found.identity.recovery_key != link.pin {
        return Err(Error::identity_changed(&link.address));
    }
    Ok(scope)
}

/// Accepts a link's owner. Returns whether they have other keys than were pinned.
pub fn accept_link(
    tx: &Tx<'_>,
    link: &ContactLink,
    found: &VerifiedEntry,
    plan: &LookupPlan,
) -> Result<bool> {
    if !link_scope(link, found)?.message {
        let message = "this link allows invitations, but no messages";
        return Err(Error::refused(ErrorCode::InvalidLink, message));
    }
    let was_reachable = load_contact(tx, &link.address)?.is_reachable();
    adopt_found(tx, found, plan)?;
    let mut contact = load_contact(tx, &link.address)?;
    contact.check_not_blocked()?;
    // One who has granted a token has also granted a link that lasts, unless it has died since.
    if contact.tokens.as_ref().is_none_or(|tokens| tokens.expires <= tx.now)
        || !was_reachable
        || contact.changed.is_some()
        || contact.dropped_since.is_some()
    {
        contact.link = Some(link.token.clone());
    }
    set_standing(tx, &mut contact, Standing::Accepted)?;
    tx.put(&contact).map(|()| contact.changed.is_some())
}

/// The call that invites a link's owner to `group`, unless they are a member.
pub fn invitation_by_link(
    tx: &Tx<'_>,
    group: &Group,
    (link, found): (&ContactLink, &VerifiedEntry),
    rights: Rights,
) -> Result<Option<Invite>> {
    if !link_scope(link, found)?.allows_invitation(&group.ledger.policy) {
        let message =
            format!("the link of {} does not allow an invitation to this group", link.address);
        return Err(Error::refused(ErrorCode::InvitationRefused, message));
    }
    let known = load_contact(tx, &link.address)?;
    if !known.from_group && known.pin.is_some_and(|pin| pin != link.pin) {
        return Err(Error::identity_changed(&link.address));
    }
    let invitee = Candidate { address: link.address.clone(), pin: link.pin, rights };
    let Some(invitation) = sign_invitation(tx, group, invitee)? else { return Ok(None) };
    let titles = seal_title(group.uri(), &group.title(tx)?, found, tx.rng())?;
    Ok(Some(Invite { invitation, link: link.token.clone(), titles }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_that_a_later_release_adds_to_a_link_are_ignored() {
        let link = format!("{PREFIX}bob.example.org#{}.{}", Bytes([1; 32]), Bytes([2; 32]));
        for ending in ["", ".", ",", ".,", ".more", ".more.still"] {
            assert_eq!(format!("{link}{ending}").parse::<ContactLink>().unwrap().to_string(), link);
        }
    }
}
