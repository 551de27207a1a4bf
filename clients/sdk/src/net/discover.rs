//! From a URL to a relay's endpoints.

use restante_protocol::api::{
    Call,
    lookup::{Describe, RelayInfo},
};
use url::{Host, Url};

use super::{Net, Relay, interpret, retrying, transport::Prepared};
use crate::{Error, Result};

impl Net {
    /// Asks the relay at `url` to describe itself, and goes on using that URL.
    pub(crate) async fn discover(&self, url: &str) -> Result<Relay> {
        let http = parse_relay_url(url)?;
        let info = self.describe(&http).await?;
        let ws = info.socket_url(&http);
        Ok(Relay {
            domain: info.domain,
            ws: parse_relay_url(&ws)?,
            http,
            name_claim: info.name_claim,
            via: None,
        })
    }

    /// Follows a domain's well-known document, which may be served apart from its relay.
    pub(super) async fn discover_from(&self, url: &str) -> Result<Relay> {
        let info = self.describe(url).await?;
        let (http, ws) =
            (parse_relay_url(&info.http)?, parse_relay_url(&info.socket_url(&info.http))?);
        if !http.starts_with("https:") || !ws.starts_with("https:") {
            return Err(Error::refused(
                "not_local",
                format!("the relay at {url} does not use HTTPS"),
            ));
        }
        Ok(Relay { domain: info.domain, http, ws, name_claim: info.name_claim, via: None })
    }

    async fn describe(&self, url: &str) -> Result<RelayInfo> {
        let ask = || async {
            let (status, body) =
                self.transmit(url, Describe::ROUTE, Prepared::default(), false).await?;
            interpret::<RelayInfo>(url, status, &body)
        };
        let info = retrying(ask).await?;
        if !info.versions.contains(&restante_protocol::VERSION) {
            return Err(Error::refused(
                "unsupported_relay",
                "the relay does not speak this version of the protocol",
            ));
        }
        Ok(info)
    }
}

/// Capabilities travel in requests, so plain HTTP is for a developer's own machine and network only.
fn parse_relay_url(text: &str) -> Result<String> {
    let text = text.trim();
    let invalid = |why: &dyn std::fmt::Display| {
        Error::invalid("invalid_url", format!("not a relay's URL: {why}"))
    };
    let url =
        Url::parse(&if text.contains("://") { text.to_owned() } else { format!("https://{text}") })
            .map_err(|error| invalid(&error))?;
    let local = match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback() || ip.is_private(),
        Some(Host::Ipv6(ip)) => ip.is_loopback() || ip.is_unique_local(),
        Some(Host::Domain(name)) => {
            !name.contains('.')
                || [".localhost", ".local", ".test", ".internal"]
                    .iter()
                    .any(|end| name.ends_with(end))
        }
        None => false,
    };
    match url.scheme() {
        _ if url.query().is_some() || url.fragment().is_some() || !url.username().is_empty() => {
            Err(invalid(&"it has a query, fragment or user"))
        }
        "https" => Ok(()),
        "http" if local => Ok(()),
        _ => Err(invalid(&"it must start with https://, or http:// on a private network")),
    }?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}
