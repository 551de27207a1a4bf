//! Finding out who sent an entry, and decrypting it. Whatever is wrong with one entry ends in an
//! event, never in an error: only a fault of the store may keep mail on the relay.

use restante_crypto::{
    CryptoError,
    enclosure::{End, Numbered, Path, Unverified, is_envelope},
};
use restante_protocol::{
    Address, Blob, QueueId,
    api::queue::{Entry, Mail},
    cbor,
};
use serde::{Deserialize, Serialize};

use super::held::Wait;
use crate::{
    Result, Route, Standing,
    account::Envelopes,
    client::Core,
    contacts::{Contact, Mailbox, Peer},
    payload::Payload,
    store::Tx,
};

/// Ciphertext, and what its way here says about it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Arrival {
    body: Blob,
    route: Route,
    /// Whom the relay authenticated, or whose mailbox it came through.
    sender: Option<Address>,
}

/// What became of an arrival.
pub(super) enum Fate {
    Done,
    Held(Address, Wait),
}

impl Tx<'_> {
    /// Returns false for an entry of a queue that is not this device's to release.
    pub(super) fn receive(&self, queue: QueueId, entry: Entry) -> Result<bool> {
        let me = self.me()?;
        // One that is not open may be what a later copy of this store made for someone else.
        let mailbox = self.get::<Mailbox>(queue)?.filter(Mailbox::is_drained);
        if mailbox.is_none() && queue != QueueId::inbox(&me.address, me.device) {
            return Ok(false);
        }
        if !self.first_sight("entry", [queue.as_ref(), entry.id.as_ref()].concat())? {
            return Ok(true);
        }
        let arrival = match (entry.mail, mailbox) {
            (Mail::Anonymous { body }, Some(mailbox)) => {
                Arrival { body, route: Route::Anonymous, sender: Some(mailbox.contact) }
            }
            (Mail::Sealed { body }, None) => Arrival { body, route: Route::Sealed, sender: None },
            (Mail::Identified { from, body }, None) => {
                Arrival { body, route: Route::Identified, sender: Some(from) }
            }
            (Mail::Acks { acks }, None) => {
                return acks.into_iter().try_for_each(|ack| self.apply_ack(ack)).map(|()| true);
            }
            (Mail::Conversation { uri, news }, None) => {
                return self.receive_news(uri, news).map(|()| true);
            }
            _ => return self.emit_unreadable("unsupported", None).map(|()| true),
        };
        if let Fate::Held(from, wait) = self.open(&arrival, self.can_hold()?)? {
            self.hold(arrival, from, wait)?;
        }
        Ok(true)
    }

    /// While `patient`, a packet that is ahead of its turn waits for those before it.
    pub(super) fn open(&self, arrival: &Arrival, patient: bool) -> Result<Fate> {
        if let Some(sender) = &arrival.sender
            && self.contact(sender)?.standing == Standing::Blocked
        {
            return Ok(Fate::Done);
        }
        let opened = if is_envelope(&arrival.body) {
            self.open_envelope(arrival)?
        } else {
            self.open_wrap(arrival)?
        };
        let (mut contact, peer, content) = match opened {
            Ok(opened) => *opened,
            Err(fate) => return Ok(fate),
        };
        // Olm keeps few skipped keys, so taking packets far out of order would lose the early ones.
        let fate = if patient && content.number > peer.highest.saturating_add(1) {
            self.put(&peer)?;
            Fate::Held(contact.address.clone(), Wait::Turn(content.number))
        } else {
            self.decrypt(&mut contact, peer, &content, arrival.route)?;
            Fate::Done
        };
        self.put(&contact)?;
        Ok(fate)
    }

    fn open_wrap(&self, arrival: &Arrival) -> Result<Opened> {
        let me = self.me()?;
        if let Some(sender) = arrival.sender.as_ref().filter(|_| arrival.route == Route::Anonymous)
        {
            let contact = self.contact(sender)?;
            for mut peer in self.peers(&contact)? {
                let (from, to) = (
                    End { address: sender, device: peer.device },
                    End { address: &me.address, device: me.device },
                );
                if let Ok(content) = peer.pairs.unwrap(Path { from, to }, &arrival.body) {
                    return Ok(Ok(Box::new((contact, peer, content))));
                }
            }
        }
        self.give_up(arrival, "undecryptable")
    }

    fn open_envelope(&self, arrival: &Arrival) -> Result<Opened> {
        let me = self.me()?;
        let to = End { address: &me.address, device: me.device };
        let Ok(envelope) = Unverified::open(&self.single::<Envelopes>()?.0, to, &arrival.body)
        else {
            return self.give_up(arrival, "undecryptable");
        };
        let End { address, device } = envelope.from();
        let forged = || {
            self.set_aside(&arrival.body, "forged", arrival.sender.as_ref())
                .map(|()| Err(Fate::Done))
        };
        let mut contact = self.contact(address)?;
        let is_valid = |identity: &restante_protocol::identity::Identity| {
            identity.address == *address && identity.verify().is_ok()
        };
        if arrival.sender.as_ref().is_some_and(|sender| sender != address)
            || !envelope.identity().is_none_or(is_valid)
        {
            return forged();
        }
        if contact.standing == Standing::Blocked {
            return Ok(Err(Fate::Done));
        }
        if envelope.identity().is_some_and(|identity| {
            contact.pin != Some(identity.recovery_key)
                && contact.former_pins.contains(&identity.recovery_key)
        }) {
            return self
                .set_aside(&arrival.body, "former_identity", Some(address))
                .map(|()| Err(Fate::Done));
        }
        if !self.admit_stranger(address)? {
            return self
                .set_aside(&arrival.body, "too_many_requests", Some(address))
                .map(|()| Err(Fate::Done));
        }

        // Anyone can make up keys for an address. A first or changed recovery key is believed only
        // from the address's relay: by the identified route, or by a lookup.
        let vouched = arrival.route == Route::Identified && *address != me.address;
        if let Some(identity) = envelope
            .identity()
            .filter(|identity| vouched || contact.pin == Some(identity.recovery_key))
        {
            self.adopt_identity(&mut contact, identity.clone())?;
        }
        // An old copy of this store may never have had the link that the lookup takes.
        if let Some(link) = envelope.link().filter(|_| contact.pin.is_none()) {
            contact.link = Some(link.clone());
        }
        self.put(&contact)?;
        let listed = contact.identity.as_ref().and_then(|identity| identity.device(device));
        let Some(certificate) = listed.filter(|_| contact.changed.is_none()) else {
            let wait = if contact.changed.is_some() { Wait::Trust } else { Wait::Lookup };
            return Ok(Err(Fate::Held(address.clone(), wait)));
        };
        let mut peer = self.peer(address, device)?;
        match envelope.verify(certificate, to, &mut peer.pairs, self.now) {
            Ok(content) => Ok(Ok(Box::new((contact, peer, content)))),
            Err(_) => forged(),
        }
    }

    fn decrypt(
        &self,
        contact: &mut Contact,
        mut peer: Peer,
        content: &Numbered,
        route: Route,
    ) -> Result<()> {
        // A retry encloses the same Olm message afresh.
        if !self.first_sight("ciphertext", &content.ciphertext)? {
            return self.put(&peer);
        }
        let certificate = contact
            .identity
            .as_ref()
            .and_then(|identity| identity.device(peer.device))
            .ok_or(cbor::Malformed)?;
        let mut started_over = false;
        let plaintext = match peer.channel.decrypt(&content.ciphertext) {
            Err(CryptoError::NoSession) => {
                started_over =
                    content.number <= peer.highest && !peer.missing.contains(&content.number);
                let mut olm = self.olm()?;
                let accepted = peer.channel.accept(&mut olm.0, certificate, &content.ciphertext);
                self.put(&olm)?;
                accepted
            }
            decrypted => decrypted,
        };
        let is_newest = content.number > peer.highest;
        // The gap that a block leaves is forgiven. But a store that has lost a session may also
        // have lost mail from after the block, which lies in that gap too.
        if is_newest && plaintext.is_err() && peer.was_blocked() {
            peer.repair.want(peer.highest, true);
        }
        if let Some(after) = self.note_number(&mut peer, content.number) {
            peer.repair.want(after, false);
        }
        match plaintext {
            Ok(plaintext) => {
                peer.knows_us = true;

                match cbor::decode(&plaintext) {
                    Ok(payload) => {
                        // Its store is an old copy that does not know of us. The request's own number
                        // shows it what it has missed.
                        if started_over && !matches!(payload, Payload::Repair(_)) {
                            peer.repair.want(peer.highest, false);
                        }
                        if is_newest && !matches!(payload, Payload::Resent { .. }) {
                            peer.ask_again_if_overdue(self.now);
                        }
                        return self.apply(contact, peer, payload, route);
                    }
                    Err(_) => self.set_aside(&plaintext, "unsupported", Some(&contact.address))?,
                }
            }
            Err(error) => {
                if error == CryptoError::UnknownPrekey {
                    Core::distrust_prekeys(self)?;
                }
                self.set_aside(
                    content.ciphertext.as_ref(),
                    "undecryptable",
                    Some(&contact.address),
                )?;
                peer.note_garbled(content.number);
            }
        }
        self.advance_repair(contact, &mut peer)?;
        self.put(&peer)
    }

    /// The enclosure does not open. If its way names a sender, each of their devices is asked
    /// for what has not come.
    fn give_up(&self, arrival: &Arrival, reason: &str) -> Result<Opened> {
        self.set_aside(&arrival.body, reason, arrival.sender.as_ref())?;
        if let Some(sender) = &arrival.sender
            && self.admit_stranger(sender)?
        {
            let mut contact = self.contact(sender)?;
            if contact.identity.is_none() {
                contact.broken = true;
                contact.touch();
            }
            self.repair_contact(&mut contact)?;
            self.put(&contact)?;
        }
        Ok(Err(Fate::Done))
    }
}

/// The sender and what it enclosed, or why there is nothing more to do now.
type Opened = std::result::Result<Box<(Contact, Peer, Numbered)>, Fate>;

impl Arrival {
    pub(super) fn body(&self) -> &[u8] {
        &self.body
    }
}
