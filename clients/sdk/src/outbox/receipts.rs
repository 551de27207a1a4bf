//! The ticks that this device owes. Each goes back the way its message came.

use std::collections::BTreeMap;

use restante_crypto::group::KeyId;
use restante_protocol::{
    Address, Bytes, Code, MessageId, Time,
    ack::{Ack, AckState, Claim},
    api::post::{LINK_HEADER, PostAcks},
    cbor, limits,
};
use serde::{Deserialize, Serialize};

use super::post::is_final_for_contact;
use crate::{
    Chat, Result, Route, Standing,
    client::Core,
    net::Manner,
    payload::{Payload, Receipt},
    store::{
        Record, Tx,
        messages::{Stored, identity_of},
        packets::Packet,
    },
};

/// Message ids in one receipt: a backlog then takes few posts, and each fits an entry.
pub(crate) const IDS_PER_RECEIPT: usize = 500;

/// Written in the transaction that stores or reads the message.
#[derive(Serialize, Deserialize)]
pub(crate) struct Owed {
    pub(crate) chat: Chat,
    pub(crate) author: Address,
    pub(crate) message: MessageId,
    pub(crate) state: AckState,
    pub(crate) route: Route,
    /// In a group: the key that the message came under, and its sequence.
    pub(crate) group: Option<(KeyId, u64)>,
    since: Time,
}

impl Record for Owed {
    const KIND: &'static str = "owed";

    fn key(&self) -> Vec<u8> {
        identity_of(&self.chat, &self.author, self.message).as_ref().to_vec()
    }

    /// After this the ack is given up.
    fn due(&self) -> Option<Time> {
        Some(self.since + limits::RETENTION)
    }
}

impl Tx<'_> {
    /// Tick 3 takes the place of a tick 2 that has not left.
    pub(crate) fn owe(&self, message: &Stored, state: AckState) -> Result<()> {
        let (chat, author) = (message.chat.clone(), message.from.clone());
        // A late tick 3 for a first message would name a pair that has since gone out of sight.
        let settled = state == AckState::Read
            && message.route == Route::Identified
            && self.is_out_of_sight(&author)?;
        let owed = Owed {
            chat,
            author,
            message: message.id,
            state,
            route: if settled { Route::Anonymous } else { message.route },
            group: message.group.map(|group| (group.key, message.counter)),
            since: self.now,
        };
        if message.unverified
            || message.quiet
            || self.get::<Owed>(owed.key())?.is_some_and(|earlier| earlier.state >= state)
        {
            return Ok(());
        }
        self.put(&owed)
    }

    /// Forgets what has been sent, unless a higher tick has come to be owed meanwhile.
    pub(crate) fn settle(&self, owed: &Owed) -> Result<()> {
        match self.get::<Owed>(owed.key())? {
            Some(current) if current.state == owed.state => self.delete::<Owed>(owed.key()),
            _ => Ok(()),
        }
    }

    fn owed_by(&self, wanted: impl Fn(Route) -> bool) -> Result<BTreeMap<Address, Vec<Owed>>> {
        let mut by_author: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for owed in self.all::<Owed>()?.into_iter().filter(|owed| wanted(owed.route)) {
            by_author.entry(owed.author.clone()).or_default().push(owed);
        }
        Ok(by_author)
    }

    fn may_acknowledge(&self, author: &Address) -> Result<bool> {
        let contact = self.contact(author)?;
        Ok(contact.standing != Standing::Blocked
            && contact.changed.is_none()
            && contact.identity.is_some())
    }
}

impl Core {
    /// Turns what is owed by the private routes into packets.
    pub(super) fn pack_receipts(&self) -> Result<()> {
        if self.store.read(|tx| tx.count::<Owed>())? == 0 {
            return Ok(());
        }
        self.store.note(|tx| {
            for (author, owed) in tx.owed_by(|route| route <= Route::Sealed)? {
                owed.iter().try_for_each(|owed| tx.settle(owed))?;
                if !tx.may_acknowledge(&author)? {
                    continue;
                }
                for state in [AckState::DeliveredClient, AckState::Read] {
                    let ids: Vec<_> = owed
                        .iter()
                        .filter(|owed| owed.state == state)
                        .map(|owed| owed.message)
                        .collect();
                    for ids in ids.chunks(IDS_PER_RECEIPT) {
                        let receipt = Receipt::sign(
                            self.signer().key,
                            &self.me.address.clone().into(),
                            &author,
                            state,
                            ids.to_vec(),
                        );
                        tx.add_packet(&author, &Packet::new(Payload::Receipt(receipt)))?;
                    }
                }
            }
            Ok(())
        })
    }

    /// Posts what is owed for identified mail.
    pub(super) async fn post_acks(&self) -> Result<()> {
        let _turn = self.turn("acks").await;
        let mut outcome = Ok(());
        let due = self.store.read(|tx| tx.owed_by(|route| route == Route::Identified))?;
        if !due.is_empty() {
            // Tick 2 says that the message would outlast a power cut.
            self.store.harden()?;
        }
        for (author, owed) in due {
            for batch in owed.chunks(limits::ACKS_PER_POST) {
                match self.post_batch(&author, batch).await {
                    Err(error) if error.is(Code::QueueFull) || error.is(Code::RateLimited) => break,
                    Err(error) if !is_final_for_contact(&error) => {
                        outcome = outcome.and(self.excuse(&author.domain(), Err(error)));
                        break;
                    }
                    _ => self.store.note(|tx| batch.iter().try_for_each(|owed| tx.settle(owed)))?,
                }
            }
            if outcome.as_ref().is_err_and(|error| error.code() == "timeout") {
                break;
            }
        }
        outcome
    }

    async fn post_batch(&self, author: &Address, batch: &[Owed]) -> Result<()> {
        let (allowed, link, identity) = self.store.read(|tx| {
            Ok((tx.may_acknowledge(author)?, tx.contact(author)?.link, tx.own_identity()?))
        })?;
        if !allowed {
            return Ok(());
        }
        let certificate = identity.device(self.me.device).ok_or(cbor::Malformed)?;
        let sign = || {
            let mut acks: Vec<_> = (batch.iter())
                .map(|owed| {
                    let (id, at) = (Bytes::random(&mut rand::rng()), self.net.now());
                    let claim = Claim {
                        id,
                        message: owed.message,
                        state: owed.state,
                        sender: &self.me.address,
                        recipient: author,
                        at,
                    };
                    Ack::sign(&claim, self.signer().key, Some(certificate))
                })
                .collect();
            match acks.pop_if(|_| batch.len() == 1) {
                Some(only) => PostAcks::One(Box::new(only)),
                None => PostAcks::Many(acks),
            }
        };
        let link = link.map(|token| token.0.expose().to_string());
        let manner = Manner {
            header: link.as_deref().map(|token| (LINK_HEADER, token)),
            identifying: true,
            ..Manner::default()
        };
        let relay = self.relay(&author.domain()).await?;
        match self.net.call(&relay, &sign(), manner).await {
            Err(error) if error.is(Code::ClockSkew) => {
                self.net.call(&relay, &sign(), manner).await.map(drop)
            }
            outcome => outcome.map(drop),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::account::fixture::Fixture;

    #[test]
    fn a_receipt_names_only_so_many_messages() {
        let (alice, bob) = (Fixture::new("alice"), Fixture::new("bob"));
        let (author, identity) = (bob.client.address(), bob.with(|tx| tx.own_identity()));
        alice.with(|tx| {
            let mut contact = tx.contact(author)?;
            tx.adopt_identity(&mut contact, identity)?;
            tx.put(&contact)
        });
        let owed = |since| Owed {
            chat: Chat::Direct(author.clone()),
            author: author.clone(),
            message: MessageId::random(&mut rand::rng()),
            state: AckState::Read,
            route: Route::Anonymous,
            group: None,
            since,
        };
        let ids = |packet: Packet| match packet.payload {
            Payload::Receipt(receipt) => receipt.messages.len(),
            other => panic!("{other:?}"),
        };
        for (count, expected) in [(500, vec![500]), (501, vec![500, 1])] {
            alice.with(|tx| (0..count).try_for_each(|_| tx.put(&owed(tx.now))));
            alice.client.0.pack_receipts().unwrap();
            let packets = alice.with(|tx| tx.take_unaddressed(author));
            assert_eq!(packets.into_iter().map(ids).collect::<Vec<_>>(), expected);
        }
    }
}
