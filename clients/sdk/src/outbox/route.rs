//! Choosing a route. Only a drop moves mail to a less private one; an error or a timeout never does.

use std::time::Duration;

use restante_protocol::{
    Time,
    capability::{DeliveryToken, SendAddress},
};

use crate::{
    Result, Route, Settings,
    account::OwnTokens,
    contacts::{Contact, Peer},
    payload::Payload,
    store::{Tx, packets::Packet},
};

/// How long a token that has not expired must be dropped before mail is sent by name.
const PATIENCE: Duration = Duration::from_mins(10);

/// A route, with the capability that it takes.
#[derive(Clone)]
pub(super) enum Way {
    Anonymous(SendAddress),
    Sealed(DeliveryToken),
    Identified,
}

impl Way {
    pub(super) fn route(&self) -> Route {
        match self {
            Self::Anonymous(_) => Route::Anonymous,
            Self::Sealed(_) => Route::Sealed,
            Self::Identified => Route::Identified,
        }
    }
}

impl Tx<'_> {
    /// The least private of the routes that a message would try first.
    pub(crate) fn planned_route(&self, contact: &Contact) -> Result<Route> {
        let peers = self.peers(contact)?;
        Ok(if !peers.is_empty() && peers.iter().all(|peer| peer.mailbox.is_some()) {
            Route::Anonymous
        } else if self.delivery_token(contact)?.is_some() {
            Route::Sealed
        } else {
            Route::Identified
        })
    }

    /// The most private way below `dropped`, or none if the packet must wait.
    pub(super) fn choose_way(
        &self,
        contact: &Contact,
        peer: &Peer,
        head: &Packet,
        dropped: Option<Route>,
    ) -> Result<Option<Way>> {
        if let Some(mailbox) = peer.mailbox.clone().filter(|_| dropped.is_none()) {
            return Ok(Some(Way::Anonymous(mailbox)));
        }
        if let Some(token) = self.delivery_token(contact)?.filter(|_| dropped < Some(Route::Sealed))
        {
            return Ok(Some(Way::Sealed(token)));
        }
        Ok((dropped < Some(Route::Identified) && self.may_identify(contact, peer, head)?)
            .then_some(Way::Identified))
    }

    fn delivery_token(&self, contact: &Contact) -> Result<Option<DeliveryToken>> {
        let tokens = if contact.address == self.me()?.address {
            self.single::<OwnTokens>()?.current
        } else {
            contact.tokens.clone()
        };
        Ok(tokens.map(|tokens| tokens.delivery))
    }

    /// Receipts and control messages never name both parties on their own account. They may go
    /// along when something that must get through is about to do so anyway, or has yet to be
    /// heard of.
    fn may_identify(&self, contact: &Contact, peer: &Peer, head: &Packet) -> Result<bool> {
        // Between one's own devices there is no second party to hide.
        if contact.address == self.me()?.address {
            return Ok(true);
        }
        let any = |wanted: &dyn Fn(&Payload) -> bool| -> Result<bool> {
            Ok(wanted(&head.payload)
                || self
                    .pending_packets(&contact.address)?
                    .iter()
                    .any(|packet| wanted(&packet.payload)))
        };
        let first_contact = contact.tokens.is_none() && contact.former_pins.is_empty();
        if self.single::<Settings>()?.lockdown && !contact.consent && !first_contact {
            return Ok(false);
        }
        let Some(tokens) = &contact.tokens else {
            return any(&|payload| !matches!(payload, Payload::Receipt(_) | Payload::Call(_)));
        };

        let token_is_dead =
            tokens.expires <= self.now || has_run_out(contact.dropped_since, self.now);
        if token_is_dead && self.receipt_is_overdue(&contact.address, peer.device)? {
            return Ok(true);
        }
        any(&|payload| match payload {
            Payload::Repair(request) => request.reset,
            Payload::Letter(_) => token_is_dead,
            // A recovered device has no other way to make itself known.
            Payload::Grant(_) => token_is_dead && !peer.knows_us,
            _ => false,
        })
    }
}

fn has_run_out(dropped_since: Option<Time>, now: Time) -> bool {
    dropped_since.is_some_and(|since| now.since(since) >= PATIENCE)
}
