//! Plain requests to the relay, for what the SDK never sends and for times without its retries.

use std::time::Duration;

use ed25519_dalek::SigningKey;
use reqwest::{Client, RequestBuilder, redirect::Policy};
use restante::NetworkOptions;

use restante_protocol::{
    Address, Clock, Problem, SystemClock,
    api::{
        Call,
        lookup::{Describe, RelayInfo},
    },
    auth::{Authorization, Signed},
    limits,
};
use tokio::time::Instant;

use super::{finding, median, millis};
use crate::failure::{Failure, Outcome};

const WARM_REQUESTS: usize = 5;

#[derive(Clone)]
pub(super) struct Wire {
    pub(super) relay: RelayInfo,
    pub(super) timeout: Duration,
    url: String,
    network: NetworkOptions,
}

impl Wire {
    /// The first answer includes the connection, and a cold start if there is one.
    pub(super) async fn discover(
        url: &str,
        timeout: Duration,
        network: NetworkOptions,
    ) -> Outcome<(Self, String)> {
        let url = url.trim().trim_end_matches('/');
        let url = if url.contains("://") { url.to_owned() } else { format!("https://{url}") };
        let client = build_client(&url, timeout, &network)?;
        let describe = || answer::<Describe>(client.get(endpoint::<Describe>(&url)));

        let began = Instant::now();
        let relay = describe().await?;
        let (first, mut warm) = (millis(began.elapsed()), Vec::new());
        for _ in 0..WARM_REQUESTS {
            let began = Instant::now();
            describe().await?;
            warm.push(began.elapsed());
        }
        let detail = format!(
            "{}: the first answer took {first} ms, the next {WARM_REQUESTS} a median of {} ms",
            relay.domain,
            median(warm)
        );
        Ok((Self { relay, timeout, url, network }, detail))
    }

    pub(super) async fn signed<C: Call>(
        &self,
        call: &C,
        address: &Address,
        key: &SigningKey,
    ) -> Outcome<C::Reply> {
        let authorize = |body: &[u8]| {
            let signed = Signed { audience: &self.relay.domain, route: C::ROUTE, body };
            Some(Authorization::sign(address, key, SystemClock.now(), signed).to_string())
        };
        self.call(call, authorize).await
    }

    /// `authorize` is given the body, and may sign it.
    pub(super) async fn call<C: Call>(
        &self,
        call: &C,
        authorize: impl FnOnce(&[u8]) -> Option<String>,
    ) -> Outcome<C::Reply> {
        let body = serde_json::to_vec(call).map_err(finding)?;
        let mut request = self
            .client_for(&self.url)?
            .post(endpoint::<C>(&self.url))
            .header("content-type", "application/json");
        if let Some(authorization) = authorize(&body) {
            request = request.header("authorization", authorization);
        }
        answer::<C>(request.body(body)).await
    }

    pub(super) fn client_for(&self, url: &str) -> Outcome<Client> {
        build_client(url, self.timeout, &self.network)
    }

    pub(super) fn socket_url(&self) -> String {
        self.relay.socket_url(&self.url)
    }
}

/// The SDK chooses the proxy and the certificate authorities, so the checks go the way that mail does.
fn build_client(url: &str, timeout: Duration, network: &NetworkOptions) -> Outcome<Client> {
    let builder = network.client_builder(url)?.http1_only().redirect(Policy::none());
    builder.timeout(timeout).build().map_err(unanswered)
}

/// Leaves out the URL, which may be a presigned one.
pub(super) fn unanswered(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    finding(format!("no answer: {}", causes.last().unwrap_or(&error)))
}

fn endpoint<C: Call>(url: &str) -> String {
    format!("{url}{}", C::ROUTE.split_once(' ').unwrap_or_default().1)
}

async fn answer<C: Call>(request: RequestBuilder) -> Outcome<C::Reply> {
    let mut response = request.send().await.map_err(unanswered)?;
    let (status, mut body) = (response.status(), Vec::new());
    while body.len() < limits::REQUEST_BYTES
        && let Some(piece) = response.chunk().await.map_err(unanswered)?
    {
        body.extend_from_slice(&piece);
    }
    let reply = serde_json::from_slice::<C::Reply>(&body).ok().filter(|_| status.is_success());
    reply.ok_or_else(|| match serde_json::from_slice::<Problem>(&body) {
        Ok(problem) => restante::Error::from(problem).into(),
        Err(_) => finding(format!("{} answered {status}, and not like a relay", C::ROUTE)),
    })
}
