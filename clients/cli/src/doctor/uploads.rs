//! Whether the object store holds an upload to what the relay signed. The media budget rests on it.

use reqwest::StatusCode;
use restante::ErrorCode;
use restante_crypto::{
    device::{EnvelopeKeys, OlmAccount},
    recovery::RecoverySecret,
};
use restante_protocol::{
    Address, Bytes, Secret,
    api::{
        Call,
        account::{DeleteAccount, LoginToken, Register},
        media::{ChunkUpload, CreateMedia, Layout, SignUploads},
    },
    capability::UploadKey,
    identity::{Device, Identity},
    public_key,
};
use sha2::{Digest as _, Sha256};

use super::{
    accounts::Accounts,
    finding, require,
    wire::{Wire, unanswered},
};
use crate::failure::Outcome;

/// An account whose key is at hand, since the SDK gives out no upload URL.
pub(super) struct BareAccount {
    wire: Wire,
    device_seed: Secret,
    registration: Register,
}

pub(super) async fn guards(wire: &Wire, accounts: &mut Accounts) -> Outcome<String> {
    // The login's check has made it already.
    let account = match accounts.bare.take() {
        Some(account) => accounts.bare.insert(account),
        None => {
            let account = BareAccount::new(wire, accounts, accounts.code.clone())?;
            let account = accounts.bare.insert(account);
            account.register(None).await?;
            account
        }
    };
    let (key, layout) = (UploadKey::random(&mut rand::rng()), Layout::of(0));
    account.signed(&CreateMedia { id: key.download_key().hash(), layout }).await?;

    let length = usize::try_from(layout.stored_len(0).unwrap_or_default()).map_err(finding)?;
    let (right, changed, longer) = (vec![0_u8; length], vec![1_u8; length], vec![0_u8; length + 1]);
    let checksum = put(wire, &key, &right, &changed).await?;
    require(checksum.is_client_error(), format!("a wrong checksum was answered {checksum}"))?;
    let size = put(wire, &key, &longer, &longer).await?;
    require(size.is_client_error(), format!("a wrong length was answered {size}"))?;
    // Without this, a store that refuses everything would pass.
    let stored = put(wire, &key, &right, &right).await?;
    require(stored.is_success(), format!("a correct upload was answered {stored}"))?;
    Ok(format!("a wrong checksum gets {checksum}, and a wrong length {size}"))
}

/// Has a URL signed for `announced`, and sends `body` to it.
async fn put(wire: &Wire, key: &UploadKey, announced: &[u8], body: &[u8]) -> Outcome<StatusCode> {
    let chunk = ChunkUpload { index: 0, sha256: Bytes(Sha256::digest(announced).into()) };
    let call = SignUploads { key: key.clone(), chunks: vec![chunk] };
    let signed = wire.call(&call, |_| None).await?.urls.pop();
    let signed = signed.ok_or_else(|| finding("the relay signed no URL"))?;
    let mut request = wire.client_for(&signed.url)?.put(&signed.url);
    for (name, value) in &signed.headers {
        if !name.eq_ignore_ascii_case("content-length") {
            request = request.header(name, value);
        }
    }
    Ok(request.body(body.to_vec()).send().await.map_err(unanswered)?.status())
}

impl BareAccount {
    pub(super) fn new(wire: &Wire, accounts: &Accounts, code: Option<String>) -> Outcome<Self> {
        let address =
            Address::parse_at(&accounts.name("c"), &wire.relay.domain).map_err(finding)?;
        let recovery_key = RecoverySecret::new(&accounts.secret, &address).signing_key();
        let [identity_seed, device_seed] = [(); 2].map(|()| Secret::random(&mut rand::rng()));
        let (identity_key, device_key) = (identity_seed.signing_key(), device_seed.signing_key());
        let mut olm = OlmAccount::generate();
        let prekeys = olm.rotate(&mut EnvelopeKeys::default(), &device_key, 1, &mut rand::rng());
        let device =
            Device::certify(&address, &identity_key, public_key(&device_key), olm.public_key());
        let identity = Identity::found(address, &recovery_key, &identity_key, 1, device);
        let registration = Register {
            identity,
            prekeys,
            invite_only: true,
            code,
            token: None,
            reset: false,
            approval: None,
        };
        Ok(Self { wire: wire.clone(), device_seed, registration })
    }

    pub(super) async fn register(&mut self, token: Option<&str>) -> Outcome {
        self.registration.token = token.map(LoginToken::new);
        while !self.signed(&self.registration).await?.finished {}
        Ok(())
    }

    pub(super) fn address(&self) -> &Address {
        &self.registration.identity.address
    }

    pub(super) async fn delete(&self) -> Outcome {
        loop {
            match self.signed(&DeleteAccount {}).await {
                Ok(deleted) if !deleted.finished => {}
                // An unknown device means that the account was never made.
                Err(failure) if !failure.is(ErrorCode::UnknownDevice) => {
                    return Err(failure);
                }
                _ => return Ok(()),
            }
        }
    }

    async fn signed<C: Call>(&self, call: &C) -> Outcome<C::Reply> {
        self.wire.signed(call, self.address(), &self.device_seed.signing_key()).await
    }
}
