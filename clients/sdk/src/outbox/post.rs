//! Posting one contact's packets.
//!
//! Each device has one packet in flight, so packets arrive in order and the ratchet never runs far
//! ahead of what the relay has stored.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use restante_crypto::enclosure::{End, Numbered, Path, Stationery};
use restante_protocol::{
    Address, Blob, Bytes, Code, DeviceId, MessageId,
    api::post::{Addressed, DeviceCopy, PostAnonymous, PostIdentified, PostSealed, Posted},
    cbor, limits,
};

use super::route::Way;
use crate::{
    Error, Result, Route, State,
    client::Core,
    contacts::{Contact, Peer},
    net::{Manner, retrying},
    payload::{CallNote, Payload},
    store::{Tx, messages::Row, packets::Packet},
};

/// One packet, enclosed for one attempt.
struct Attempt {
    device: DeviceId,
    packet: Row,
    way: Way,
    body: Blob,
    /// The message's id, or a random one for other packets.
    id: MessageId,
    wake: bool,
}

/// What one flush has learned so far.
#[derive(Default)]
struct Progress {
    /// The last route that dropped each device's current packet.
    dropped: BTreeMap<DeviceId, Route>,
    /// Devices that take nothing more for now.
    stalled: BTreeSet<DeviceId>,
    refreshed: bool,
}

impl Core {
    pub(crate) async fn flush_contact(&self, address: &Address) -> Result<()> {
        let _turn = self.turn(address).await;
        let idle = |tx: &Tx<'_>| {
            Ok(!tx.has_pending_packets(address)? && !tx.contact(address)?.is_due(tx.now))
        };
        if self.store.read(idle)? {
            return Ok(());
        }
        let setback = match retrying(|| self.post_packets(address)).await {
            Err(error) if is_final_for_contact(&error) => {
                self.store.write(|tx| tx.give_up_on(address, error.code()))?;
                None
            }
            Err(error) => {
                // A relay that does not answer is not waited for by every command.
                if error.code() == "timeout" && address.domain() != self.me.relay.domain {
                    self.store.note(|tx| {
                        tx.amend(address, |contact: &mut Contact| {
                            contact.postpone(tx.now + limits::MINUTE)
                        })
                    })?;
                }
                return self.excuse(&address.domain(), Err(error));
            }
            Ok(setback) => setback,
        };
        setback.map_or(Ok(()), Err)
    }

    async fn post_packets(&self, address: &Address) -> Result<Option<Error>> {
        let mut setback = self.tend(address).await?;
        let mut progress = Progress::default();
        loop {
            let (contact, attempts) =
                self.store.write(|tx| self.enclose_heads(tx, address, &mut progress))?;
            if attempts.is_empty() {
                return Ok(setback);
            }
            let groups = group(&attempts);
            let answers = join_all(groups.iter().map(|group| self.post(&contact, group))).await;

            let (mut look_again, mut failure) = (false, None);
            let more = self.store.note(|tx| {
                for (group, answer) in groups.iter().zip(answers) {
                    match answer {
                        Ok(posted) => {
                            look_again |= tx.record(address, group, &posted, &mut progress)?
                        }
                        Err(error) if error.is(Code::StaleDeviceList) && !progress.refreshed => {
                            look_again = true
                        }
                        Err(error)
                            if [Code::StaleDeviceList, Code::QueueFull, Code::RateLimited]
                                .iter()
                                .any(|code| error.is(*code)) =>
                        {
                            tracing::warn!("mail for {address} waits: {error}");
                            progress.stalled.extend(group.iter().map(|attempt| attempt.device));
                        }
                        Err(error) => failure = Some(error),
                    }
                }
                tx.has_pending_packets(address)
            })?;
            failure.map_or(Ok(()), Err)?;
            if look_again && !std::mem::replace(&mut progress.refreshed, true) {
                self.look_up(address, true).await?;
                setback = self.tend(address).await?;
            } else if !more {
                return Ok(setback);
            }
        }
    }

    /// Encrypts the next packet of each device that can take one, and encloses it for its route.
    fn enclose_heads(
        &self,
        tx: &Tx<'_>,
        address: &Address,
        progress: &mut Progress,
    ) -> Result<(Contact, Vec<Attempt>)> {
        let mut contact = tx.contact(address)?;
        let mut attempts = Vec::new();
        if contact.identity.is_none() || contact.changed.is_some() {
            return Ok((contact, attempts));
        }
        let devices = contact.other_devices(tx)?;
        for packet in tx.take_unaddressed(address)? {
            devices.iter().try_for_each(|device| tx.address_packet(address, *device, &packet))?;
        }

        for device in devices {
            let Some(mut packet) = tx.next_packet(address, device)? else { continue };
            let mut peer = tx.peer(address, device)?;
            let way =
                tx.choose_way(&contact, &peer, &packet, progress.dropped.get(&device).copied())?;
            let ready = !progress.stalled.contains(&device) && !peer.lacks_keys();
            let Some(way) = way.filter(|_| ready) else {
                progress.stalled.insert(device);
                continue;
            };
            let body = self.enclose(tx, &mut peer, &mut packet, &way)?;
            let (id, wake) = match &packet.payload {
                Payload::Letter(letter) => (letter.id, true),
                other => (
                    Bytes::random(&mut rand::rng()).into(),
                    matches!(other, Payload::Call(CallNote::Invite { .. })),
                ),
            };
            if let (Payload::Letter(_), Some(message)) = (&packet.payload, packet.message) {
                tx.note_route(message, way.route())?;
            }
            attempts.push(Attempt { device, packet: packet.row, way, body, id, wake });
        }

        if attempts.is_empty() && !progress.stalled.is_empty() {
            // The longer their token has been dead, the longer it is left alone.
            let dead_for = contact.dropped_since.map(|since| tx.now.since(since));
            contact.retry_at = tx.now + dead_for.unwrap_or_default().min(limits::DAY);
            tx.put(&contact)?;
        }
        Ok((contact, attempts))
    }

    fn enclose(
        &self,
        tx: &Tx<'_>,
        peer: &mut Peer,
        packet: &mut Packet,
        way: &Way,
    ) -> Result<Blob> {
        let ciphertext = match packet.ciphertext.clone() {
            Some(kept) => kept,
            None => {
                let fresh = packet
                    .ciphertext
                    .insert(peer.channel.encrypt(&cbor::encode(&packet.payload))?)
                    .clone();
                tx.save_packet(packet)?;
                fresh
            }
        };
        let content = Numbered { number: packet.number, ciphertext };
        let from = End { address: &self.me.address, device: self.me.device };
        let path = Path { from, to: End { address: &peer.address, device: peer.device } };
        let rng = &mut rand::rng();
        let body = if matches!(way, Way::Anonymous(_)) && peer.pairs.can_wrap(tx.now) {
            peer.pairs.wrap(path, &content, rng)?
        } else {
            let identity = (!peer.knows_us).then(|| tx.own_identity()).transpose()?;
            let prekeys = peer.prekeys.as_ref().ok_or(cbor::Malformed)?;
            let link = match tx.keyring()?.link_for(&peer.address) {
                Some(link) if tx.contact(&peer.address)?.is_trusted_with_routes() => Some(link),
                _ => None,
            };
            let stationery = Stationery {
                signing_key: self.signer().key,
                identity: identity.as_ref(),
                link: link.as_ref(),
                prekeys,
            };
            peer.pairs.seal(path, &stationery, &content, tx.now, rng)?
        };
        tx.put(&*peer)?;
        Ok(body)
    }

    async fn post(&self, contact: &Contact, group: &[&Attempt]) -> Result<Posted> {
        let (Some(first), Some(identity)) = (group.first(), &contact.identity) else {
            return Ok(Posted::default());
        };
        let relay = self.relay(&contact.address.domain()).await?;
        let mail = || Addressed {
            to: contact.address.clone(),
            list: identity.list,
            copies: group
                .iter()
                .map(|attempt| DeviceCopy { device: attempt.device, body: attempt.body.clone() })
                .collect(),
            wake: first.wake,
        };
        match first.way.clone() {
            Way::Anonymous(mailbox) => {
                let post = PostAnonymous { mailbox, body: first.body.clone(), wake: first.wake };
                self.net.call_once(&relay, &post, Manner::default()).await
            }
            Way::Sealed(token) => {
                self.net
                    .call_once(&relay, &PostSealed { mail: mail(), token }, Manner::default())
                    .await
            }
            Way::Identified => {
                let post =
                    PostIdentified { id: first.id, mail: mail(), link: contact.link.clone() };
                self.net
                    .call_once(
                        &relay,
                        &post,
                        Manner { signer: Some(self.signer()), ..Manner::default() },
                    )
                    .await
            }
        }
    }
}

impl Tx<'_> {
    /// Records a relay's answer. Returns whether the contact should be looked up again.
    fn record(
        &self,
        address: &Address,
        group: &[&Attempt],
        posted: &Posted,
        progress: &mut Progress,
    ) -> Result<bool> {
        for attempt in group {
            let route = attempt.way.route();
            if posted.stored
                && (route == Route::Anonymous || posted.devices.contains(&attempt.device))
            {
                progress.dropped.remove(&attempt.device);
                match (route, self.note_stored(attempt.packet)?) {
                    (Route::Anonymous, true) => {
                        self.await_receipt(address, attempt.device, attempt.id)?
                    }
                    (Route::Identified, _) => self.stop_probing(address, attempt.device)?,
                    _ => {}
                }
            } else if posted.stored {
                // The token is good, and this device's inbox is full.
                progress.stalled.insert(attempt.device);
            } else {
                progress.dropped.insert(attempt.device, route);
            }
        }
        if !group.iter().any(|attempt| attempt.way.route() == Route::Sealed) {
            return Ok(false);
        }
        let mut contact = self.contact(address)?;
        let first_drop = contact.dropped_since.is_none();
        contact.dropped_since = contact.dropped_since.or(Some(self.now)).filter(|_| !posted.stored);
        self.put(&contact)?;
        // A dropped token may mean that the account is gone, or someone else's now.
        Ok(!posted.stored && (first_drop || self.now.since(contact.checked) >= limits::MINUTE))
    }

    /// Returns whether the packet was a message.
    fn note_stored(&self, row: Row) -> Result<bool> {
        // A repair may have cleared the ciphertext meanwhile, and then the packet must go again.
        let Some(packet) = self.packet(row)?.filter(|packet| packet.ciphertext.is_some()) else {
            return Ok(false);
        };
        let message = packet.message.filter(|_| matches!(packet.payload, Payload::Letter(_)));
        self.save_packet(&Packet { pending: false, ciphertext: None, ..packet })?;
        if let Some(mut message) = message.map(|row| self.message(row)).transpose()?.flatten() {
            self.advance(&mut message, State::DeliveredRecipientRelay)?;
        }
        Ok(message.is_some())
    }

    fn give_up_on(&self, address: &Address, reason: &str) -> Result<()> {
        self.abandon_outbox(address, reason)?;
        let mut contact = self.contact(address)?;
        if contact.pin.is_none() && contact.standing != crate::Standing::Blocked {
            return self.delete::<Contact>(address);
        }
        contact.note_unknown();
        self.put(&contact)
    }
}

/// Copies that name the recipient share a request. Each mailbox gets its own.
fn group(attempts: &[Attempt]) -> Vec<Vec<&Attempt>> {
    let mut groups: Vec<Vec<&Attempt>> = Vec::new();
    for attempt in attempts {
        let shares = |other: &Attempt| {
            attempt.way.route() != Route::Anonymous
                && (other.way.route(), other.wake) == (attempt.way.route(), attempt.wake)
        };
        match groups.iter_mut().find(|group| shares(group[0])) {
            Some(group) => group.push(attempt),
            None => groups.push(vec![attempt]),
        }
    }
    groups
}

/// Trying again cannot help this contact's mail, and no other contact is concerned.
pub(super) fn is_final_for_contact(error: &Error) -> bool {
    error.is(Code::UnknownRecipient)
        || error.is(Code::RecipientSuspended)
        || error.code() == "not_local"
}
