//! The routing signature that authenticates a request.

use std::{fmt, str::FromStr};

use ed25519_dalek::SigningKey;

use crate::{
    Address, Bytes, Code, Domain, Problem, PublicKey, Signature, Time, Transcript, limits,
    public_key,
};

/// The value of an `Authorization` header: `Restante <address>:<key>:<time>:<signature>`.
///
/// It carries the key, so a relay checks the signature before it reads anything.
#[derive(Clone, Debug)]
pub struct Authorization {
    pub address: Address,
    pub key: PublicKey,
    pub time: Time,
    signature: Signature,
}

/// What a routing signature covers, besides who signed and when.
#[derive(Clone, Copy)]
pub struct Signed<'a> {
    /// The relay that the request is meant for.
    pub audience: &'a Domain,
    /// The route key, such as `POST /messages`.
    pub route: &'a str,
    pub body: &'a [u8],
}

impl Authorization {
    pub fn sign(address: &Address, key: &SigningKey, time: Time, signed: Signed<'_>) -> Self {
        let signature = transcript(address, time, signed).sign(key);
        Self { address: address.clone(), key: public_key(key), time, signature }
    }

    /// Checks the signature and its age. Whether the key belongs to the address is left open.
    pub fn verify(&self, signed: Signed<'_>, now: Time) -> Result<(), Problem> {
        transcript(&self.address, self.time, signed).verify(&self.key, &self.signature).map_err(
            |_| Problem::new(Code::InvalidSignature, "the request's signature does not verify"),
        )?;
        check_time(self.time, now)
    }
}

/// Refuses a signed time that is too far from `now`, and tells the client the right one.
pub fn check_time(signed: Time, now: Time) -> Result<(), Problem> {
    let skew = now.since(signed).max(signed.since(now));
    if skew <= limits::CLOCK_SKEW {
        return Ok(());
    }
    let message = format!("the device's clock is {} seconds away from the relay's", skew.as_secs());
    Err(Problem { now: Some(now), ..Problem::new(Code::ClockSkew, message) })
}

fn transcript(address: &Address, time: Time, signed: Signed<'_>) -> Transcript {
    Transcript::new("request")
        .field(signed.audience)
        .field(signed.route)
        .field(address)
        .number(time.millis())
        .field(signed.body)
}

impl fmt::Display for Authorization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Restante {}:{}:{}:{}",
            self.address,
            self.key,
            self.time.millis(),
            self.signature
        )
    }
}

impl FromStr for Authorization {
    type Err = Problem;

    fn from_str(header: &str) -> Result<Self, Problem> {
        let parse = || {
            let mut parts = header.strip_prefix("Restante ")?.splitn(4, ':');
            Some(Self {
                address: parts.next()?.parse().ok()?,
                key: Bytes::from_base64(parts.next()?)?,
                time: Time::from_millis(parts.next()?.parse().ok()?),
                signature: Bytes::from_base64(parts.next()?)?,
            })
        };
        let expected = "expected the header Authorization: Restante ADDRESS:KEY:TIME:SIGNATURE";
        parse().ok_or_else(|| Problem::new(Code::Unauthenticated, expected))
    }
}
