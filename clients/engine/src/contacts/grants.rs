//! Telling a contact how to reach this device, and learning how to reach theirs.

use restante_protocol::{
    Address, Time, Transcript,
    api::account::{CreateLink, LinkScope, RevokeLink},
    cbor,
    identity::ListVersion,
    limits,
};

use super::{mailboxes::Mailbox, resync::tend_links_of, sharing::share_contact};
use crate::{
    account::{OwnTokens, Prekeys, RecordState, load_keyring, load_me},
    error::Result,
    identity::{Contact, Peer, load_contact, load_peers, own_identity},
    link::{Packet, address_packet, has_pending_packets, link_work_due, owe_work, retry_now},
    model::Standing,
    tx::Tx,
    wire::{Grant, Payload},
};

/// What must happen before a contact's packets can go.
pub struct Preparation {
    pub lookup: bool,
    /// They are to be told of new routes.
    pub grant: bool,
    /// A link to them has work that is due.
    pub links: bool,
}

/// A change to the link that lets a contact find an invite-only account.
pub enum LinkUpdate {
    Create(CreateLink),
    Revoke(RevokeLink),
}

pub fn preparation(tx: &Tx<'_>, address: &Address) -> Result<Preparation> {
    let contact = load_contact(tx, address)?;
    let (peers, grant) = (load_peers(tx, &contact)?, contact.is_due(tx.now));
    let is_own = *address == load_me(tx)?.address;
    let routes = grant && contact.is_trusted_with_routes() && !(is_own && peers.is_empty());
    let has_mail = routes || contact.broken || has_pending_packets(tx, address)?;
    let is_stale = |peer: &Peer| peer.lacks_keys() || peer.prekeys_until <= tx.now;
    let lookup = has_mail
        && contact.changed.is_none()
        && (contact.needs_check() || peers.iter().any(is_stale));
    let links =
        contact.changed.is_none() && link_work_due(tx, address)?.is_some_and(|due| due <= tx.now);
    Ok(Preparation { lookup, grant, links })
}

/// Whether they are to have a mailbox.
fn wants_routes(tx: &Tx<'_>, contact: &Contact) -> Result<bool> {
    Ok(contact.is_trusted_with_routes() && !contact.other_devices(tx)?.is_empty())
}

/// A link does not wait until they can be reached: their own may have died with a device, as this one did.
fn wants_link(tx: &Tx<'_>, contact: &Contact) -> Result<bool> {
    Ok(contact.is_correspondent()
        && contact.changed.is_none()
        && contact.pin.is_some()
        && (contact.address != load_me(tx)?.address || wants_routes(tx, contact)?))
}

pub fn link_update(tx: &Tx<'_>, contact: &Contact) -> Result<Option<LinkUpdate>> {
    let revoke = contact.link_registered && contact.standing == Standing::Blocked;
    if !revoke && (contact.link_registered || !wants_link(tx, contact)?) {
        return Ok(None);
    }
    Ok(load_keyring(tx)?.link_for(&contact.address).map(|token| {
        let (hash, scope) = (token.hash(), LinkScope { message: true, ..LinkScope::default() });
        if revoke {
            LinkUpdate::Revoke(RevokeLink { id: hash.prefix().into() })
        } else {
            LinkUpdate::Create(CreateLink { hash, scope, expires: None, uses: None })
        }
    }))
}

pub fn note_link_updated(tx: &Tx<'_>, address: &Address, update: &LinkUpdate) -> Result<()> {
    let registered = matches!(update, LinkUpdate::Create(_));
    tx.amend(address, |contact: &mut Contact| contact.link_registered = registered)
}

/// When a contact next needs a new mailbox, if they are to have any.
pub fn mailbox_due(tx: &Tx<'_>, contact: &Contact) -> Result<Option<Time>> {
    Ok(wants_routes(tx, contact)?.then_some(contact.mailbox_due))
}

/// Tells a contact how to reach this device, if that has changed, ahead of their other mail.
/// Returns whether it has first restarted the links to them.
pub fn grant_routes(tx: &Tx<'_>, address: &Address) -> Result<bool> {
    let Some(mut contact) = tx.get::<Contact>(address)? else { return Ok(false) };
    let restarts = contact.changed.is_none() && std::mem::take(&mut contact.broken);
    if restarts {
        for mut peer in load_peers(tx, &contact)? {
            peer.link.break_off(0);
            tx.put(&peer)?;
            owe_work(tx, address, peer.device, |_| {})?;
        }
        tend_links_of(tx, &mut contact)?;
    }
    contact.due = None;
    if contact.unshared && contact.identity.is_some() {
        share_contact(tx, &mut contact)?;
        tx.update(RecordState::change_now)?;
    }
    let devices = contact.other_devices(tx)?;
    if contact.is_trusted_with_routes() && !devices.is_empty() {
        let Prekeys { signed, rotated, .. } = tx.single()?;
        if let Some(keys) = signed.filter(|_| std::mem::take(&mut contact.lacks_prekeys)) {
            let packet = Packet::single(Payload::Prekeys { keys, made: rotated });
            devices.iter().try_for_each(|device| address_packet(tx, address, *device, &packet))?;
        }
        let mailbox = contact.mailbox.map(|queue| tx.get::<Mailbox>(queue)).transpose()?.flatten();
        let grant = Grant {
            tokens: tx.single::<OwnTokens>()?.current,
            mailbox: mailbox.map(|mailbox| mailbox.drain_key.send_address()),
            link: load_keyring(tx)?.link_for(address),
        };
        let digest = Transcript::new("grant").field(cbor::encode(&grant)).digest();
        if contact.granted.is_none_or(|(granted, _)| granted != digest) {
            if contact.granted.is_none() {
                announce_list(tx, &contact)?;
            }
            contact.granted = Some((digest, tx.now));
            let packet = Packet::single(Payload::Grant(grant));
            devices.iter().try_for_each(|device| address_packet(tx, address, *device, &packet))?;
        }
    }
    tx.put(&contact).map(|()| restarts)
}

/// A mailbox hides a stale device list from the relay. So the list goes ahead of it to whoever
/// may have missed a change: a stranger at the time, someone blocked, or a contact's new device.
fn announce_list(tx: &Tx<'_>, contact: &Contact) -> Result<()> {
    let identity = own_identity(tx)?;
    if contact.address == identity.address
        || identity.list == (ListVersion { generation: 1, version: 1 })
    {
        return Ok(());
    }
    let announcement = Packet::single(Payload::Identity { identity });
    let mut devices = contact.other_devices(tx)?.into_iter();
    devices.try_for_each(|device| address_packet(tx, &contact.address, device, &announcement))
}

/// Takes what a contact's device says about reaching it.
pub(crate) fn adopt_grant(
    tx: &Tx<'_>,
    contact: &mut Contact,
    peer: &mut Peer,
    grant: Grant,
) -> Result<()> {
    let is_new = peer.mailbox != grant.mailbox;
    peer.mailbox = grant.mailbox;
    retry_now(tx, contact)?;
    if contact.address == load_me(tx)?.address {
        return grant
            .tokens
            .map_or(Ok(()), |tokens| tx.update(|own: &mut OwnTokens| own.adopt(tokens)));
    }
    contact.link = grant.link;
    if is_new && contact.standing == Standing::Accepted {
        // The last mailbox has a week of grace.
        tx.update(|record: &mut RecordState| record.change_by(tx.now + limits::DAY))?;
    }
    let serial = contact.tokens.as_ref().map(|tokens| tokens.serial);
    let Some(tokens) = grant.tokens.filter(|tokens| Some(tokens.serial) > serial) else {
        return Ok(());
    };
    let routine = contact.tokens.as_ref().is_some_and(|old| old.calls == tokens.calls);
    (contact.tokens, contact.dropped_since, contact.consent) = (Some(tokens), None, false);
    if contact.standing != Standing::Accepted {
        return Ok(());
    }
    // A routine rotation can wait, since the old token has a week of grace.
    let due = if routine { tx.now + limits::DAY } else { tx.now };
    tx.update(|record: &mut RecordState| record.change_by(due))
}
