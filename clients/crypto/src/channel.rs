//! The Olm sessions between two devices.

use restante_protocol::{
    Blob, PublicKey,
    identity::Device,
    prekey::{OneTimeKey, SignedPrekeys},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use vodozemac::{
    Curve25519PublicKey,
    olm::{self, OlmMessage, SessionConfig, SessionCreationError},
};

use crate::{CryptoError, Result, device::OlmAccount};

/// Sessions kept for mail still in flight. It bounds the trial that finds a message's session.
const SESSIONS: usize = 5;

/// An Olm message. It never travels without an enclosure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ciphertext(pub(crate) u8, pub(crate) Blob);

impl AsRef<[u8]> for Ciphertext {
    fn as_ref(&self) -> &[u8] {
        &self.1
    }
}

/// The sessions with one other device, the one to send on first.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Channel(Vec<Session>);

#[derive(Serialize, Deserialize)]
struct Session {
    #[serde(serialize_with = "pickle", deserialize_with = "unpickle")]
    olm: olm::Session,
    /// Replaced after trouble: it may still decrypt, but is never sent on again.
    retired: bool,
}

impl Channel {
    pub fn can_send(&self) -> bool {
        self.0.first().is_some_and(|session| !session.retired)
    }

    /// Starts a session, after checking that `peer` signed the keys.
    pub fn start(
        &mut self,
        account: &OlmAccount,
        peer: &Device,
        prekeys: &SignedPrekeys,
        one_time: Option<&OneTimeKey>,
    ) -> Result<()> {
        prekeys.verify(&peer.signing_key)?;
        one_time.map(|key| key.verify(&peer.signing_key)).transpose()?;
        let prekey = one_time.map_or(prekeys.last_resort_key, |key| key.key);
        let olm = (account.0.create_outbound_session(
            SessionConfig::version_1(),
            curve(peer.olm_key),
            curve(prekey),
        ))
        .map_err(|_| CryptoError::Malformed)?;
        self.prefer(Session { olm, retired: false });
        Ok(())
    }

    /// Stops sending on every session but the first `keep`.
    pub fn retire(&mut self, keep: usize) {
        self.0.iter_mut().skip(keep).for_each(|session| session.retired = true);
    }

    pub fn encrypt(&mut self, plaintext: &[u8]) -> Result<Ciphertext> {
        let session =
            self.0.first_mut().filter(|session| !session.retired).ok_or(CryptoError::NoSession)?;
        let message = session.olm.encrypt(plaintext).map_err(|_| CryptoError::NoSession)?;
        let is_normal = matches!(message, OlmMessage::Normal(_));
        Ok(Ciphertext(is_normal.into(), Blob(message.to_parts().1)))
    }

    /// Decrypts with a known session. A failure changes nothing; [`CryptoError::NoSession`]
    /// means that the message starts a new one, for [`Self::accept`].
    pub fn decrypt(&mut self, ciphertext: &Ciphertext) -> Result<Vec<u8>> {
        let message = parse(ciphertext)?;
        let named = match &message {
            OlmMessage::PreKey(first) => Some(first.session_id()),
            OlmMessage::Normal(_) => None,
        };
        let mut error =
            if named.is_some() { CryptoError::NoSession } else { CryptoError::Undecryptable };
        for (position, session) in self.0.iter_mut().enumerate() {
            if named.as_ref().is_some_and(|named| *named != session.olm.session_id()) {
                continue;
            }
            let mut copy = olm::Session::from_pickle(session.olm.pickle());
            let Ok(plaintext) = copy.decrypt(&message) else {
                error = CryptoError::Undecryptable;
                continue;
            };
            session.olm = copy;
            if !session.retired {
                self.0[..=position].rotate_right(1);
            }
            return Ok(plaintext);
        }
        Err(error)
    }

    /// Joins the session that `ciphertext` starts. The one-time key is spent only on success.
    pub fn accept(
        &mut self,
        account: &mut OlmAccount,
        peer: &Device,
        ciphertext: &Ciphertext,
    ) -> Result<Vec<u8>> {
        let OlmMessage::PreKey(first) = parse(ciphertext)? else {
            return Err(CryptoError::Undecryptable);
        };
        let mut copy = olm::Account::from_pickle(account.0.pickle());
        let created = copy
            .create_inbound_session(SessionConfig::version_1(), curve(peer.olm_key), &first)
            .map_err(|error| match error {
                SessionCreationError::MissingOneTimeKey(_) => CryptoError::UnknownPrekey,
                _ => CryptoError::Undecryptable,
            })?;
        account.0 = copy;
        self.prefer(Session { olm: created.session, retired: false });
        Ok(created.plaintext)
    }

    fn prefer(&mut self, session: Session) {
        self.0.insert(0, session);
        self.0.truncate(SESSIONS);
    }
}

fn parse(ciphertext: &Ciphertext) -> Result<OlmMessage> {
    OlmMessage::from_parts(ciphertext.0.into(), &ciphertext.1).map_err(|_| CryptoError::Malformed)
}

fn curve(key: PublicKey) -> Curve25519PublicKey {
    Curve25519PublicKey::from_bytes(key.0)
}

fn pickle<S: Serializer>(
    session: &olm::Session,
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    session.pickle().serialize(serializer)
}

fn unpickle<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<olm::Session, D::Error> {
    olm::SessionPickle::deserialize(deserializer).map(olm::Session::from_pickle)
}
