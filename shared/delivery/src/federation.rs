//! Signed requests between relays.

use std::time::Duration;

use restante_peers::{Caps, Outbound, Peers, Policy, SystemDns};
use restante_protocol::{
    Address, Code, Domain, Problem,
    api::{
        Call,
        federation::{Evidence, Vouch},
    },
    auth::{Authorization, Signed},
    identity::Identity,
    limits,
};
use restante_runtime::{ConfigError, Environment, http::Request};
use restante_store::budgets::Budget;

use crate::Delivery;

/// Short, so that a slow peer holds a worker only briefly.
pub(crate) const ANSWER: Caps = Caps { bytes: 64 * 1024, time: Duration::from_secs(6) };
const PEER: Budget<'static> = Budget {
    name: "requests of one relay",
    limit: limits::PEER_REQUESTS_PER_MINUTE,
    period: limits::MINUTE,
};

pub(crate) fn peers(environment: &Environment) -> Result<Peers, ConfigError> {
    let listed = environment.list("FEDERATION_PEERS").into_iter();
    let policy = match environment.optional("FEDERATION") {
        None | Some("off") => Policy::Off,
        Some("allow-list") => Policy::AllowList(
            listed
                .map(str::parse)
                .collect::<Result<_, _>>()
                .map_err(|_| ConfigError("FEDERATION_PEERS"))?,
        ),
        Some("open") => Policy::Open,
        Some(_) => return Err(ConfigError("FEDERATION")),
    };
    let fixed = environment
        .optional("RESTANTE_RELAYS")
        .unwrap_or_default()
        .parse()
        .map_err(|_| ConfigError("RESTANTE_RELAYS"))?;
    Ok(Peers::new(policy, fixed, Outbound::public(), SystemDns))
}

impl Delivery {
    /// Calls another relay as this one.
    pub(crate) async fn call_peer<C: Call + Sync>(
        &self,
        peer: &Domain,
        call: &C,
    ) -> Result<C::Reply, Problem> {
        self.call_peer_within(peer, call, ANSWER).await
    }

    pub(crate) async fn call_peer_within<C: Call + Sync>(
        &self,
        peer: &Domain,
        call: &C,
        caps: Caps,
    ) -> Result<C::Reply, Problem> {
        self.peers.check_allowed(peer)?;
        let (now, body) = (self.context.now(), serde_json::to_vec(call).unwrap_or_default());
        let key = self.keys.signing_key(self.keys.current_id().await?).await?;
        let signed = Signed { audience: peer, route: C::ROUTE, body: &body };
        let header = (
            "authorization".to_owned(),
            Authorization::sign(&relay_address(&self.context.domain)?, &key, now, signed)
                .to_string(),
        );
        let (status, answer) =
            self.peers.request(peer, C::ROUTE, &[header], body, caps, now).await?;
        let garbled =
            || Problem::new(Code::Unavailable, format!("the other relay answered {status}"));
        if status == C::STATUS {
            return serde_json::from_slice(&answer).map_err(|_| garbled());
        }
        // Only its code is passed on: its words are not ours.
        Err(serde_json::from_slice::<Problem>(&answer).map_or_else(
            |_| garbled(),
            |problem| {
                // These two are between the relays, as just after a key rotation, and they pass.
                let passing = matches!(problem.error, Code::InvalidSignature | Code::ClockSkew);
                Problem::new(
                    if passing { Code::Unavailable } else { problem.error },
                    format!("the other relay refused: {}", problem.error.as_str()),
                )
            },
        ))
    }

    /// The relay that signed a request, checked against the keys that it publishes.
    pub(crate) async fn authenticate_peer(&self, request: &Request) -> Result<Domain, Problem> {
        let signer = self.context.signer(request)?;
        let peer = signer.address.domain();
        if peer == self.context.domain
            || !self.peers.signs_with(&peer, &signer.key, self.context.now()).await?
        {
            return Err(Problem::new(
                Code::InvalidSignature,
                "the request is not signed by a key of that relay",
            ));
        }
        Ok(peer)
    }

    /// For a conversation's member, whom no relay has vouched for and so none pays for.
    pub fn check_federated(&self, domain: &Domain) -> Result<(), Problem> {
        if *domain == self.context.domain { Ok(()) } else { self.peers.check_allowed(domain) }
    }

    /// Checks the operator's policy and the budget for what a relay, or one of its users, asks for.
    pub(crate) async fn charge_peer(&self, peer: &Domain) -> Result<(), Problem> {
        if *peer == self.context.domain {
            return Ok(());
        }
        self.peers.check_allowed(peer)?;
        self.context.charge(&relay_address(peer)?, PEER, 1).await
    }

    /// The identity of `address`, wherever it is hosted, if `evidence` shows that it is theirs.
    pub async fn identity_behind(
        &self,
        address: &Address,
        evidence: Evidence,
    ) -> Result<Option<Identity>, Problem> {
        let identity = if self.context.hosts(address) {
            let mut account = self.context.store.account(address).await?;
            if let Evidence::Key(key) = &evidence {
                account.take_if(|account| !account.admits(key));
            }
            if let Some(account) = account.as_ref().filter(|it| evidence.fits(&it.identity)) {
                restante_runtime::auth::check_not_suspended(account)?;
            }
            account.map(|account| account.identity)
        } else {
            match self
                .call_peer(
                    &address.domain(),
                    &Vouch { address: address.clone(), evidence: evidence.clone() },
                )
                .await
            {
                Ok(identity) => Some(identity)
                    .filter(|identity| identity.address == *address && identity.verify().is_ok()),
                Err(problem) if problem.error == Code::UnknownDevice => None,
                Err(problem) => return Err(problem),
            }
        };
        Ok(identity.filter(|identity| evidence.fits(identity)))
    }

    /// Tells another relay whose key it has been shown.
    pub async fn vouch(&self, request: &Request, call: Vouch) -> Result<Identity, Problem> {
        let peer = self.authenticate_peer(request).await?;
        let identity = if self.context.hosts(&call.address) {
            self.identity_behind(&call.address, call.evidence).await?
        } else {
            None
        };
        let identity = identity.ok_or_else(restante_runtime::auth::unknown_device)?;
        // Only now, since any stranger can make that relay ask.
        self.charge_peer(&peer).await.map(|()| identity)
    }
}

pub(crate) fn relay_address(domain: &Domain) -> Result<Address, Problem> {
    Address::parse_at("relay", domain).map_err(|error| Problem::bad_request(error.to_string()))
}
