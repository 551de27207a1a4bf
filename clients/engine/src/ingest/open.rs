//! Finding out who sent a packet, and decrypting it.

use std::time::Duration;

use restante_crypto::{
    CryptoError,
    enclosure::{End, Numbered, Path, Unverified, is_envelope},
};
use restante_protocol::{Address, Blob, cbor, identity::ListVersion};
use serde::{Deserialize, Serialize};

use super::{
    apply::{LaterPacket, apply_payload},
    copies::offer_to_own_devices,
    input::{Input, submit},
};
use crate::{
    account::{Envelopes, RecordState, distrust_prekeys, load_me, load_olm},
    catch_up::{take_header, take_unreadable},
    contacts::adopt_identity,
    error::Result,
    events::set_aside,
    identity::{
        Contact, Peer, VerifiedIdentity, admit_stranger, load_contact, load_peer, load_peers,
        own_identity,
    },
    jobs::Job,
    link::owe_work,
    link_state::Header,
    model::{AccountState, Route, Standing},
    tx::Tx,
    wire::{OwnNote, Payload},
};

const ACK_EVERY: u64 = 200;

/// Ciphertext, and what its way here says about it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub(crate) body: Blob,
    pub(crate) route: Route,
    /// Whom the relay authenticated, or whose mailbox it came through.
    pub(crate) sender: Option<Address>,
}

/// What became of an arrival.
pub(crate) enum Outcome {
    Done,
    Held(Address, Hold),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hold {
    /// For earlier packets that may be in another queue. These are its epoch and number.
    Turn((u64, u64)),
    /// For the directory to confirm its sender's keys. If it does not, the packet is set aside for this reason.
    Lookup(&'static str),
    /// For the user to trust its sender's new keys.
    Trust,
}

/// The sender and what it enclosed, or why there is nothing more to do now.
type Opened = std::result::Result<Box<(Contact, Peer, Numbered)>, Outcome>;

/// While `patient`, a packet that is ahead of its turn waits for those before it. It `is_new` unless it has waited.
pub(crate) fn open_arrival(
    tx: &Tx<'_>,
    arrival: &Arrival,
    is_new: bool,
    patient: bool,
) -> Result<Outcome> {
    if let Some(sender) = &arrival.sender
        && load_contact(tx, sender)?.standing == Standing::Blocked
    {
        return Ok(Outcome::Done);
    }
    let opened = if is_envelope(&arrival.body) {
        open_envelope(tx, arrival, is_new)?
    } else {
        open_wrap(tx, arrival)?
    };
    let (mut contact, peer, content) = match opened {
        Ok(opened) => *opened,
        Err(fate) => return Ok(fate),
    };
    let stored = cbor::encode(&contact);
    // Olm keeps few skipped keys, so taking packets far out of order would lose the early ones.
    let fate = if patient && peer.link.is_ahead(header_of(&content)) {
        tx.put(&peer)?;
        Outcome::Held(contact.address.clone(), Hold::Turn((content.epoch, content.number)))
    } else {
        decrypt_packet(tx, &mut contact, peer, &content, arrival.route)?;
        Outcome::Done
    };
    if cbor::encode(&contact) != stored {
        tx.put(&contact)?;
    }
    Ok(fate)
}

fn open_wrap(tx: &Tx<'_>, arrival: &Arrival) -> Result<Opened> {
    let me = load_me(tx)?;
    if let Some(sender) = arrival.sender.as_ref().filter(|_| arrival.route == Route::Anonymous) {
        let contact = load_contact(tx, sender)?;
        if !contact.is_reachable() {
            return Ok(Err(Outcome::Held(
                sender.clone(),
                Hold::Lookup(reason_to_refuse(&contact)),
            )));
        }
        for mut peer in load_peers(tx, &contact)? {
            let (from, to) = (
                End { address: sender, device: peer.device },
                End { address: &me.address, device: me.device },
            );
            if let Ok(content) = peer.pairs.unwrap(Path { from, to }, &arrival.body) {
                return Ok(Ok(Box::new((contact, peer, content))));
            }
        }
    }
    report_unopened(tx, arrival, "undecryptable")
}

fn open_envelope(tx: &Tx<'_>, arrival: &Arrival, is_new: bool) -> Result<Opened> {
    let me = load_me(tx)?;
    let to = End { address: &me.address, device: me.device };
    let Ok(envelope) = Unverified::open(&tx.single::<Envelopes>()?.0, to, &arrival.body) else {
        return report_unopened(tx, arrival, "undecryptable");
    };
    let End { address, device } = envelope.from();
    let forged = || {
        set_aside(tx, &arrival.body, "forged", arrival.sender.as_ref()).map(|()| Err(Outcome::Done))
    };
    let mut contact = load_contact(tx, address)?;
    let enclosed = envelope.identity().map(|it| VerifiedIdentity::check(it.clone(), address));
    if arrival.sender.as_ref().is_some_and(|sender| sender != address)
        || matches!(enclosed, Some(None))
    {
        return forged();
    }
    if contact.standing == Standing::Blocked {
        return Ok(Err(Outcome::Done));
    }

    if !admit_stranger(tx, address)? {
        return set_aside(tx, &arrival.body, "too_many_requests", Some(address))
            .map(|()| Err(Outcome::Done));
    }

    // Anyone can make up keys for an address. A first or changed recovery key is believed only
    // from the address's relay: by the identified route, or by a lookup.
    let vouched = arrival.route == Route::Identified && is_new && *address != me.address;
    let key = envelope.identity().map(|identity| identity.recovery_key);
    let is_former = key.is_some_and(|key| {
        contact.pin != Some(key) && contact.former_pins.contains(&key) && !contact.from_group
    });
    let is_pinned = envelope.identity().is_none_or(|identity| contact.pins(identity));
    // An old copy of this store may never have had the link that the lookup takes, and new keys have another.
    if let Some(link) = envelope
        .link()
        .filter(|_| contact.pin.is_none() || contact.from_group || (vouched && !is_pinned))
    {
        contact.link = Some(link.clone());
    }
    if let Some(identity) = enclosed.flatten().filter(|_| is_pinned || (vouched && !is_former)) {
        let is_change = !is_pinned && contact.pin.is_some() && !contact.from_group;
        adopt_identity(tx, &mut contact, identity)?;
        // The relay vouched for them when this was posted, and they may have changed again.
        if is_change {
            contact.doubt();
        }
    }
    if vouched && contact.account != AccountState::Active {
        contact.doubt();
    }
    let needs_trust = contact.changed.as_ref().is_some_and(|new| {
        new.device(device).is_some() || (key == Some(new.recovery_key) && key != contact.pin)
    });
    // If this device is lost with what it holds, the next one must know to ask for it.
    if needs_trust && vouched && !contact.engaged {
        contact.engage();
        tx.update(RecordState::change_now)?;
    }
    tx.put(&contact)?;
    if needs_trust {
        return Ok(Err(Outcome::Held(address.clone(), Hold::Trust)));
    }
    // What the relay took by name, it took before the account ended.
    let is_welcome =
        contact.is_reachable() || (contact.changed.is_none() && arrival.route == Route::Identified);
    let listed = contact.identity.as_ref().and_then(|identity| identity.device(device));
    let Some(certificate) = listed.filter(|_| is_welcome) else {
        // An invite-only account seems gone to someone whose link has died, and its mail brings a new one.
        if let Some((certificate, link)) = listed.zip(envelope.link().cloned())
            && contact.changed.is_none()
            && contact.link.as_ref() != Some(&link)
        {
            let (address, mut pairs) = (address.clone(), load_peer(tx, address, device)?.pairs);
            if envelope.verify(certificate, to, &mut pairs, tx.now).is_ok() {
                tx.put(&Contact { link: Some(link), ..contact })?;
                tx.hurry(Job::LookUp(address.clone()))?;
            }
            return Ok(Err(Outcome::Held(address, Hold::Lookup("unknown_device"))));
        }
        let reason = if is_former { "former_identity" } else { reason_to_refuse(&contact) };
        return Ok(Err(Outcome::Held(address.clone(), Hold::Lookup(reason))));
    };
    let mut peer = load_peer(tx, address, device)?;
    let link = envelope.link().cloned();
    let Ok(content) = envelope.verify(certificate, to, &mut peer.pairs, tx.now) else {
        return forged();
    };
    // The grant that had it may have been thrown away by a block, and no answer can go without it.
    if link.is_some() && link != contact.link {
        contact.link = link;
        tx.put(&contact)?;
    }
    Ok(Ok(Box::new((contact, peer, content))))
}

fn reason_to_refuse(sender: &Contact) -> &'static str {
    if sender.changed.is_some() { "former_identity" } else { "unknown_device" }
}

fn decrypt_packet(
    tx: &Tx<'_>,
    contact: &mut Contact,
    mut peer: Peer,
    content: &Numbered,
    route: Route,
) -> Result<()> {
    // A retry encloses the same Olm message afresh.
    if !tx.first_sight("ciphertext", &content.ciphertext)? {
        return tx.put(&peer);
    }
    let certificate = contact
        .identity
        .as_ref()
        .and_then(|identity| identity.device(peer.device))
        .ok_or(cbor::Malformed)?;

    let plaintext = match peer.channel.decrypt(&content.ciphertext) {
        Err(CryptoError::NoSession) => {
            let mut olm = load_olm(tx)?;
            let accepted = peer.channel.accept(&mut olm.0, certificate, &content.ciphertext);
            tx.put(&olm)?;
            accepted
        }
        decrypted => decrypted,
    };
    let plaintext = match plaintext {
        Ok(plaintext) => plaintext,
        Err(error) => {
            if error == CryptoError::UnknownPrekey {
                distrust_prekeys(tx)?;
            }
            set_aside(tx, content.ciphertext.as_ref(), "undecryptable", Some(&contact.address))?;
            take_unreadable(tx, &mut peer, Some(content.epoch))?;
            return tx.put(&peer);
        }
    };
    peer.knows_us = true;
    take_header(tx, &mut peer, header_of(content))?;
    let (from, device, payload) =
        (contact.address.clone(), peer.device, cbor::decode::<Payload>(&plaintext));
    // Without an ack now and then, a device that only listens would have everything kept for it.
    if payload.as_ref().is_ok_and(Payload::wants_ack) || content.number.is_multiple_of(ACK_EVERY) {
        owe_work(tx, &from, device, |work| work.ack = true)?;
    }
    let Ok(payload) = payload else {
        tx.put(&peer)?;
        return submit(
            tx,
            Input::LaterPacket(LaterPacket { from, device, route, plaintext: Blob(plaintext) }),
        );
    };
    if let Payload::Letter(letter) | Payload::Own(OwnNote::Sent { letter, .. }) = &payload {
        let ListVersion { generation, version } = own_identity(tx)?.list;
        // Its sender did not know all of the account's devices.
        if content.list.is_some_and(|list| list < (generation, version)) {
            offer_to_own_devices(tx, device, letter.sent_at - Duration::from_millis(1))?;
        }
    }
    apply_payload(tx, contact, peer, payload, route)
}

fn header_of(content: &Numbered) -> Header {
    let Numbered { epoch, number, ack, nonces: (nonce, ack_sum), .. } = *content;
    Header { epoch, number, nonce, ack, ack_sum }
}

/// The enclosure does not open. If its way names a sender, each of their devices is asked
/// for what has not come.
fn report_unopened(tx: &Tx<'_>, arrival: &Arrival, reason: &str) -> Result<Opened> {
    set_aside(tx, &arrival.body, reason, arrival.sender.as_ref())?;
    if let Some(sender) = &arrival.sender
        && admit_stranger(tx, sender)?
    {
        let mut contact = load_contact(tx, sender)?;
        if contact.identity.is_none() {
            contact.break_links();
        }
        for mut peer in load_peers(tx, &contact)? {
            take_unreadable(tx, &mut peer, None)?;
            tx.put(&peer)?;
        }
        tx.put(&contact)?;
    }
    Ok(Err(Outcome::Done))
}
