//! What an app says about the account to recover.

use std::fmt;

use restante_crypto::recovery::parse_phrase;
use restante_protocol::Secret;

use crate::{Error, ErrorCode, Result};

/// The account to recover, for [`crate::Client::recover_with`].
#[derive(Clone)]
#[non_exhaustive]
pub struct Recovery {
    /// Where accounts come from a login, it may be the user id.
    pub name: String,
    /// The relay's URL.
    pub relay: String,
    /// Leaves every device linked, also a lost one, which the new first device should then revoke.
    pub keep_devices: bool,
    pub(super) secret: Secret,
}

impl Recovery {
    /// With the 24 words, in any letter case and with any numbering or line breaks.
    pub fn with_phrase(
        name: impl Into<String>,
        relay: impl Into<String>,
        phrase: &str,
    ) -> Result<Self> {
        let secret = parse_phrase(phrase)
            .map_err(|error| Error::invalid(ErrorCode::InvalidPhrase, error))?;
        Ok(Self::with_secret(name, relay, &secret.expose().0))
    }

    /// With the bytes given to [`crate::Registration::recovery_secret`].
    pub fn with_secret(
        name: impl Into<String>,
        relay: impl Into<String>,
        secret: &[u8; 32],
    ) -> Self {
        Self {
            name: name.into(),
            relay: relay.into(),
            keep_devices: false,
            secret: Secret::new(*secret),
        }
    }
}

impl fmt::Debug for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recovery")
            .field("name", &self.name)
            .field("relay", &self.relay)
            .field("keep_devices", &self.keep_devices)
            .finish_non_exhaustive()
    }
}
