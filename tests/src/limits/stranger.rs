//! A caller with made-up keys and a public IP address, and the largest account to aim them at.

use restante_crypto::device::{EnvelopeKeys, OlmAccount};
use restante_dev::Stack;
use restante_protocol::{
    Address, Blob, Clock, Secret,
    api::{
        Call,
        account::{AddedDevice, PrekeyBatch, PublishPrekeys, Register, SetDevices},
    },
    identity::{Device, Identity},
    limits,
    prekey::SignedPrekeys,
    public_key,
};
use serde_json::{Value, json};

use crate::support::raw::RawAccount;

/// Keys for `address` that no relay has seen.
pub(super) fn made_up(address: &str) -> (RawAccount, SignedPrekeys) {
    let address: Address = address.parse().unwrap();
    let [recovery_key, identity_key, device_key] =
        [(); 3].map(|()| Secret::random(&mut rand::rng()).signing_key());
    let mut olm = OlmAccount::generate();
    let prekeys = olm.rotate(&mut EnvelopeKeys::default(), &device_key, 1, &mut rand::rng());
    let device =
        Device::certify(&address, &identity_key, public_key(&device_key), olm.public_key());
    let identity = Identity::found(address, &recovery_key, &identity_key, 1, device);
    (RawAccount { identity, identity_key, device_key, olm }, prekeys)
}

pub(super) fn registration(account: &RawAccount, prekeys: &SignedPrekeys) -> Register {
    Register {
        identity: account.identity.clone(),
        prekeys: prekeys.clone(),
        invite_only: false,
        code: None,
        token: None,
        reset: false,
        approval: None,
    }
}

/// An account with eight devices. Each has one-time keys, and each linked one the largest welcome.
pub(super) async fn largest_account(stack: &Stack, name: &str) -> RawAccount {
    let mut owner = RawAccount::register(stack, name).await;
    publish_one_time_keys(stack, &mut owner).await;
    for _ in 1..limits::DEVICES {
        let (mut linked, prekeys) = made_up(owner.identity.address.as_str());
        let (signing_key, olm_key) = (public_key(&linked.device_key), linked.olm.public_key());
        let mut devices = owner.identity.devices.clone();
        devices.push(Device::certify(
            &owner.identity.address,
            &owner.identity_key,
            signing_key,
            olm_key,
        ));
        owner.identity = owner.identity.clone().with_devices(&owner.identity_key, devices);
        let welcome = Some(Blob(vec![1; limits::WELCOME_BYTES]));
        let added = Some(AddedDevice { prekeys, welcome });
        owner
            .call(stack, &SetDevices { promotion: None, identity: owner.identity.clone(), added })
            .await
            .unwrap();
        publish_one_time_keys(stack, &mut linked).await;
    }
    owner
}

async fn publish_one_time_keys(stack: &Stack, device: &mut RawAccount) {
    let keys = device.olm.one_time_keys(&device.device_key);
    let one_time = Some(PrekeyBatch { number: 0, keys, replace: false });
    device.call(stack, &PublishPrekeys { signed: None, one_time }).await.unwrap();
}

/// Hands a route's function the event of a request from `source`. Returns the status and the body.
pub(super) async fn invoke_from(
    stack: &Stack,
    source: &str,
    route: &str,
    mut headers: Value,
    body: &str,
) -> (u64, String) {
    let (_, function) = stack.routes().into_iter().find(|(key, _)| key == route).unwrap();
    let (method, path) = route.split_once(' ').unwrap();
    headers["content-type"] = json!("application/json");
    let event = json!({
        "version": "2.0",
        "routeKey": route,
        "rawPath": path,
        "rawQueryString": "",
        "headers": headers,
        "requestContext": {
            "http": { "method": method, "path": path, "protocol": "HTTP/1.1", "sourceIp": source },
            "routeKey": route,
            "stage": "$default",
            "timeEpoch": stack.clock().now().millis(),
        },
        "body": body,
        "isBase64Encoded": false,
    });
    let reply = stack.invoke(&function, event).await.unwrap();
    (reply["statusCode"].as_u64().unwrap(), reply["body"].as_str().unwrap().to_owned())
}

/// The status of a call from `source`, signed if there is a signer.
pub(super) async fn status_from<C: Call>(
    stack: &Stack,
    source: &str,
    signer: Option<&RawAccount>,
    call: &C,
) -> u64 {
    let (mut headers, body) = (json!({}), serde_json::to_string(call).unwrap());
    if let Some(signer) = signer {
        headers["authorization"] = json!(signer.authorize(stack, C::ROUTE, body.as_bytes()));
    }
    invoke_from(stack, source, C::ROUTE, headers, &body).await.0
}
