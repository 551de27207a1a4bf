//! Speaking to a relay as another relay does.

use std::{collections::BTreeMap, path::Path};

use ed25519_dalek::SigningKey;
use restante_protocol::{
    Address, Blob, Bytes, Code, ConversationUri, MessageId, Problem, Secret, Time, Transcript,
    api::{
        Call,
        conversation::Delivered,
        federation::{Consignment, Provide},
        post::PostIdentified,
    },
    auth::{Authorization, Signed},
    identity::Identity,
    limits,
};

use crate::support::raw::{addressed, filler, http};

/// The file in a stack's data folder that holds its keys, by id.
pub(super) const KEYS_FILE: &str = "ServerKeysSecret.secret";

/// A relay, and the time by its clock.
pub(super) struct Target<'a> {
    pub(super) domain: &'a str,
    pub(super) url: &'a str,
    pub(super) now: Time,
}

pub(super) struct Signer {
    pub(super) address: Address,
    pub(super) key: SigningKey,
}

impl Signer {
    /// Claims to be the relay of `domain`, with the current key of the stack in `data`.
    pub(super) fn relay(domain: &str, data: &Path) -> Self {
        let ring = std::fs::read(data.join(KEYS_FILE)).unwrap();
        let (_, root) =
            serde_json::from_slice::<BTreeMap<u8, String>>(&ring).unwrap().pop_last().unwrap();
        let secret = Secret::from_material(root.as_bytes(), &Transcript::new("relay-signing-key"));
        Self { address: format!("relay.{domain}").parse().unwrap(), key: secret.signing_key() }
    }

    /// Claims to be `address`, with a key that nobody has published.
    pub(super) fn impostor(address: &str) -> Self {
        let key = Secret::random(&mut rand::rng()).signing_key();
        Self { address: address.parse().unwrap(), key }
    }

    pub(super) async fn call<C: Call>(&self, to: &Target<'_>, call: &C) -> Result<C::Reply, Code> {
        let body = serde_json::to_string(call).unwrap();
        let audience = to.domain.parse().unwrap();
        let signed = Signed { audience: &audience, route: C::ROUTE, body: body.as_bytes() };
        let header = Authorization::sign(&self.address, &self.key, to.now, signed).to_string();
        post::<C>(to.url, Some(&header), &body).await
    }
}

/// Sends a header and a body exactly as given.
pub(super) async fn post<C: Call>(
    url: &str,
    authorization: Option<&str>,
    body: &str,
) -> Result<C::Reply, Code> {
    let path = C::ROUTE.strip_prefix("POST ").unwrap();
    let mut request =
        http().post(format!("{url}{path}")).header("content-type", "application/json");
    if let Some(authorization) = authorization {
        request = request.header("authorization", authorization);
    }
    let response = request.body(body.to_owned()).send().await.unwrap();
    let (status, body) = (response.status().as_u16(), response.bytes().await.unwrap());
    if status == C::STATUS {
        Ok(serde_json::from_slice(&body).unwrap())
    } else {
        Err(serde_json::from_slice::<Problem>(&body).unwrap().error)
    }
}

/// A well-formed delivery of a new message.
pub(super) fn delivery(uri: &ConversationUri, to: &[&Address]) -> Provide {
    let message = Delivered {
        id: MessageId::random(&mut rand::rng()),
        sequence: 1,
        revision: 1,
        author: None,
        body: Blob(vec![1; limits::CONVERSATION_BODY_SIZES[0]]),
        parcel: None,
    };
    let recipients = to.iter().map(|address| ((*address).clone(), Vec::new())).collect();
    Provide {
        nonce: Bytes::random(&mut rand::rng()),
        uri: uri.clone(),
        consignment: Consignment::Message { message, page: 0, recipients, silent: false },
    }
}

/// A well-formed identified post.
pub(super) fn letter(to: &Identity) -> PostIdentified {
    let id = MessageId::random(&mut rand::rng());
    PostIdentified { id, mail: addressed(to, &filler(1)), link: None }
}
