//! Receipts and key requests, which go to a message's author alone.

use std::collections::{BTreeMap, BTreeSet};

use restante_crypto::group::{Parcel, Reader, key_id};
use restante_protocol::{
    Address, ConversationUri, DeviceId, Domain, MessageId, Time,
    ack::AckState,
    api::{
        conversation::{Delivered, Note, PostNote},
        post::DeviceCopy,
    },
    cbor,
    conversation::Credential,
    limits,
};
use serde::{Deserialize, Serialize};

use super::{Group, receive::Lack};
use crate::{
    Chat, Client, Error, Result, State,
    client::Core,
    outbox::{IDS_PER_RECEIPT, Owed},
    payload::Receipt,
    store::{
        Record, Tx,
        messages::{Row, Stored},
    },
};

/// One member's tick for a message of this account's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MemberTick {
    /// The member.
    pub member: Address,
    /// [`State::DeliveredRecipientRelay`] until a receipt of theirs has come.
    pub state: State,
}

#[derive(Serialize, Deserialize)]
struct Tick {
    row: Row,
    member: Address,
    state: AckState,
    until: Time,
}

impl Record for Tick {
    const KIND: &'static str = "member-tick";

    fn key(&self) -> Vec<u8> {
        tick_key(self.row, &self.member)
    }

    fn due(&self) -> Option<Time> {
        Some(self.until)
    }
}

fn tick_key(row: Row, member: &Address) -> Vec<u8> {
    [&row.to_be_bytes(), member.as_ref()].concat()
}

/// A key to ask for, or one to give to the device that has asked.
#[derive(Serialize, Deserialize)]
pub(super) struct Errand {
    pub(super) uri: ConversationUri,
    sequence: u64,
    give: Option<(Row, Address, DeviceId)>,
    /// The relay of whoever is asked, or given to.
    relay: Domain,
    until: Time,
}

impl Record for Errand {
    const KIND: &'static str = "group-errand";

    fn key(&self) -> Vec<u8> {
        cbor::encode(&(&self.uri, self.sequence, &self.give))
    }

    fn due(&self) -> Option<Time> {
        Some(self.until)
    }
}

impl Client {
    /// Each other member's tick for a message that this account sent to a group, for 60 days.
    pub fn member_ticks(&self, id: MessageId) -> Result<Vec<MemberTick>> {
        self.0.store.read(|tx| {
            let message = tx.sent_message(id)?;
            let (Chat::Group(uri), Some(sent)) =
                (&message.chat, message.group.filter(|_| message.sequence().is_some()))
            else {
                return Err(Error::invalid(
                    "unknown_message",
                    "no group has accepted that message",
                ));
            };
            let others = tx.chain(uri)?.seats.into_iter().filter(|(member, seat)| {
                seat.pin_at(sent.revision).is_some() && member != self.address()
            });
            let tick = |(member, _)| {
                let state = tx
                    .get::<Tick>(tick_key(message.row, &member))?
                    .map_or(State::DeliveredRecipientRelay, |tick| State::attested(tick.state));
                Ok(MemberTick { member, state })
            };
            others.map(tick).collect()
        })
    }
}

impl Core {
    /// All that is owed to one author under one key goes in one note.
    pub(super) async fn send_receipts(&self, uri: &ConversationUri) -> Result<()> {
        let chat = Chat::Group(uri.clone());
        let mut batches: BTreeMap<_, Vec<Owed>> = BTreeMap::new();
        for owed in
            self.store.read(|tx| tx.all::<Owed>())?.into_iter().filter(|owed| owed.chat == chat)
        {
            batches
                .entry((owed.author.clone(), owed.group.map(|(key, _)| key), owed.state))
                .or_default()
                .push(owed);
        }
        if !batches.is_empty() {
            // Tick 2 says that the message would outlast a power cut.
            self.store.harden()?;
        }
        let mut down = BTreeSet::new();
        for ((author, key, state), owed) in batches {
            let (key, credential) = self.store.read(|tx| {
                Ok((
                    key.map(|id| tx.reader_key(uri, Some(&author), id)).transpose()?.flatten(),
                    tx.credential()?,
                ))
            })?;
            for batch in owed.chunks(IDS_PER_RECEIPT) {
                if let Some((key, sequence)) =
                    key.as_ref().zip(batch.iter().filter_map(|owed| Some(owed.group?.1)).max())
                {
                    let receipt = Receipt::sign(
                        self.signer().key,
                        &chat,
                        &author,
                        state,
                        batch.iter().map(|owed| owed.message).collect(),
                    );
                    let body = key.seal_note(&(&credential, receipt), &mut rand::rng())?;
                    if !self
                        .post_note(uri, sequence, Note::Receipt(body), (author.domain(), &mut down))
                        .await?
                    {
                        break;
                    }
                }
                self.store.note(|tx| batch.iter().try_for_each(|owed| tx.settle(owed)))?;
            }
        }
        Ok(())
    }

    pub(super) async fn run_errands(&self, uri: &ConversationUri) -> Result<()> {
        let errands: Vec<_> = self
            .store
            .read(|tx| tx.all::<Errand>())?
            .into_iter()
            .filter(|errand| errand.uri == *uri)
            .collect();
        if errands.iter().any(|errand| errand.give.is_some()) {
            let group = self.sync_group(uri).await?;
            if group.check_member().is_ok() {
                self.refresh_pages(&group).await?;
            }
        }
        let mut down = BTreeSet::new();
        for errand in errands {
            let note = match &errand.give {
                None => Some(Note::KeyRequest),
                Some((row, to, device)) => {
                    self.store.read(|tx| self.key_for(tx, uri, *row, to, *device))?
                }
            };
            if let Some(note) = note
                && !self
                    .post_note(uri, errand.sequence, note, (errand.relay.clone(), &mut down))
                    .await?
            {
                continue;
            }
            self.store.note(|tx| tx.delete::<Errand>(errand.key()))?;
        }
        Ok(())
    }

    /// Only for a listed device of someone who was a member for that message and still is, and
    /// opening nothing before that message.
    fn key_for(
        &self,
        tx: &Tx<'_>,
        uri: &ConversationUri,
        row: Row,
        to: &Address,
        device: DeviceId,
    ) -> Result<Option<Note>> {
        let (group, chain) = (tx.group(uri)?, tx.chain(uri)?);
        let sent = tx
            .message(row)?
            .and_then(|message| message.group)
            .filter(|_| group.check_member().is_ok());
        let Some(sent) = sent.filter(|sent| {
            chain.seats.get(to).is_some_and(|seat| seat.is_member_at(sent.revision))
        }) else {
            return Ok(None);
        };
        let member = tx
            .seated_pages(&group, &chain)?
            .into_iter()
            .flatten()
            .find(|keys| keys.identity.address == *to);
        let prekeys =
            member.and_then(|keys| keys.prekeys.into_iter().find(|(listed, _)| *listed == device));
        let key = tx
            .reader_key(uri, Some(&self.me.address), sent.key)?
            .and_then(|key| key.starting_at(sent.index).ok());
        let Some(((_, prekeys), key)) = prekeys.zip(key) else { return Ok(None) };
        let parcel = Parcel::new(uri, key, Some((tx.credential()?, self.signer().key)), None);
        let body = Reader { uri, address: to, device }.seal(
            &prekeys,
            &cbor::encode(&parcel),
            &mut rand::rng(),
        );
        Ok(body.ok().map(|body| Note::Key { to: to.clone(), parcel: DeviceCopy { device, body } }))
    }

    /// Returns whether the note is done with; one that the authority will never take is. A relay
    /// that the authority cannot reach is added to `down`, and holds up no note for any other.
    async fn post_note(
        &self,
        uri: &ConversationUri,
        sequence: u64,
        note: Note,
        (relay, down): (Domain, &mut BTreeSet<Domain>),
    ) -> Result<bool> {
        if down.contains(&relay) {
            return Ok(false);
        }
        let (authority, call) =
            (self.authority(uri, None).await?, PostNote { conversation: uri.id, sequence, note });
        let outcome = if relay == uri.authority {
            authority.call(&call).await
        } else {
            authority.call_once(&call).await
        };
        match outcome {
            Err(error)
                if error.is_transient() && error.problem().is_some() && relay != uri.authority =>
            {
                tracing::warn!("a receipt or key for {relay} waits: {error}");
                down.insert(relay);
                Ok(false)
            }
            Err(error) if error.is_transient() => Err(error),
            _ => Ok(true),
        }
    }
}

impl Tx<'_> {
    /// Once an hour for each message at most.
    pub(super) fn ask_for_key(&self, uri: &ConversationUri, message: &Delivered) -> Result<()> {
        if !self.first_sight(
            "key-request",
            cbor::encode(&(uri, message.sequence, self.now.periods(limits::HOUR))),
        )? {
            return Ok(());
        }
        self.put(&Errand {
            uri: uri.clone(),
            sequence: message.sequence,
            give: None,
            relay: message.author.as_ref().map_or_else(|| uri.authority.clone(), Address::domain),
            until: self.now + limits::DAY,
        })
    }

    pub(super) fn take_key_request(
        &self,
        group: &Group,
        id: MessageId,
        from: &Address,
        device: DeviceId,
    ) -> Result<Option<Lack>> {
        let (uri, me) = (group.uri(), self.me()?);
        if device == me.device {
            return Ok(None);
        }
        let Some((row, sequence)) =
            self.own_in(uri, id)?.and_then(|message| Some((message.row, message.sequence()?)))
        else {
            return Ok(Some(Lack::Message));
        };
        if self.first_sight(
            "key-answer",
            cbor::encode(&(row, from, device, self.now.periods(limits::HOUR))),
        )? {
            self.put(&Errand {
                uri: uri.clone(),
                sequence,
                give: Some((row, from.clone(), device)),
                relay: from.domain(),
                until: self.now + limits::DAY,
            })?;
        }
        Ok(None)
    }

    /// Tick 2 or 3 turns when every other member of the message's revision has signed for it.
    pub(super) fn take_receipt(&self, group: &Group, body: &[u8]) -> Result<Option<Lack>> {
        let (uri, me) = (group.uri(), self.me()?.address);
        let Some(key) =
            key_id(body).ok().map(|id| self.reader_key(uri, Some(&me), id)).transpose()?.flatten()
        else {
            return Ok(Some(Lack::Message));
        };
        let Ok((signer, receipt)) = key.open_note::<(Credential, Receipt)>(body) else {
            return self.emit_unreadable("undecryptable", None).map(|()| None);
        };
        if signer.address == me
            || receipt.verify_by(&signer, &Chat::Group(uri.clone()), &me).is_err()
        {
            return self.emit_unreadable("forged", None).map(|()| None);
        }
        // Someone who has just joined is known here once the message that they answer has come.
        let Some(seat) = self.seat(uri, &signer.address)? else { return Ok(Some(Lack::Message)) };
        let mut lack = None;
        for id in &receipt.messages {
            let Some(mut message) = self.own_in(uri, *id)? else {
                lack = Some(Lack::Message);
                continue;
            };
            let before =
                self.get::<Tick>(tick_key(message.row, &signer.address))?.map(|tick| tick.state);
            let Some(sent) = message.group.as_mut().filter(|sent| {
                seat.pin_at(sent.revision) == Some(signer.pin) && before < Some(receipt.state)
            }) else {
                continue;
            };
            // A tick is remembered for longer than any receipt can be on its way, so none counts twice.
            let until = message.stored_at + 2 * limits::RETENTION + limits::DAY;
            if until <= self.now {
                continue;
            }
            sent.delivered += usize::from(before.is_none());
            sent.read += usize::from(receipt.state == AckState::Read);
            let reached = [(sent.read, State::Read), (sent.delivered, State::DeliveredClient)]
                .into_iter()
                .find(|(count, _)| *count >= sent.others);
            self.put(&Tick {
                row: message.row,
                member: signer.address.clone(),
                state: receipt.state,
                until,
            })?;
            self.save_message(&mut message)?;
            reached.map_or(Ok(()), |(_, state)| self.advance(&mut message, state))?;
        }
        Ok(lack)
    }

    fn own_in(&self, uri: &ConversationUri, id: MessageId) -> Result<Option<Stored>> {
        self.find_message(&Chat::Group(uri.clone()), &self.me()?.address, id)
    }

    pub(super) fn forget_old_notes(&self) -> Result<()> {
        self.expire::<Tick>()?;
        self.expire::<Errand>()
    }
}
