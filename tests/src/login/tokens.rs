//! Which tokens register, and under which name.

use std::{sync::atomic::Ordering, time::Duration};

use aws_lc_rs::hmac;
use restante::{Client, Registration};
use restante_crypto::device::{EnvelopeKeys, OlmAccount};
use restante_dev::Stack;
use restante_protocol::{
    Address, Clock, Code, Problem, Secret,
    api::{
        Call,
        account::{LoginToken, Register},
        queue::DrainInbox,
    },
    auth::{Authorization, Signed},
    identity::{Device, Identity},
    public_key,
};
use serde_json::{Value, json};

use super::{
    App,
    issuer::{Key, encode, unsigned},
};
use crate::support::{World, contains, files_under, raw};

#[tokio::test(flavor = "multi_thread")]
async fn a_token_registers_its_own_name_and_no_other() {
    let app = App::new().await;
    let (ann, odd) = (app.user("ann").await, app.user("auth0|Ab1").await);
    assert_eq!(ann.address().as_str(), "ann.localhost");
    assert_eq!(odd.address(), &ann.address_of("auth0|Ab1").unwrap());
    for other in ["auth0|ab1", "auth0-ab1", odd.address().name()] {
        assert_ne!(odd.address(), &ann.address_of(other).unwrap());
    }
    ann.say(&odd, "hello").await;
    odd.sync().await.unwrap();
    assert_eq!(odd.texts(&ann), ["hello"]);

    let mut other_name = app.registration(&app.token("bob"));
    other_name.name = "carol".to_owned();
    assert_eq!(app.refusal(other_name).await.code(), "forbidden");
    // The relay does not leave that check to the SDK.
    assert_eq!(register_raw(&app, "carol", &app.token("bob")).await, 403);
    assert_eq!(register_raw(&app, "carol", &app.token("carol")).await, 201);

    let without = Registration::new("dave", app.stack.http());
    assert_eq!(app.refusal(without).await.code(), "registration_closed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_token_is_refused_with_its_cause() {
    let app = App::new().await;
    let (good, now) = (app.claims("ann", json!({})), app.now());
    let with = |changes: Value| app.key.sign(&app.claims("ann", changes));
    let shared = unsigned("HS256", "first", &good);
    let public = hmac::Key::new(hmac::HMAC_SHA256, app.key.jwk().to_string().as_bytes());
    let mac = encode(hmac::sign(&public, shared.as_bytes()));
    let cases = [
        (with(json!({ "exp": now - 1 })), "expired"),
        (with(json!({ "exp": null })), "expired"),
        (with(json!({ "nbf": now + 1800 })), "not valid yet"),
        (with(json!({ "aud": "other" })), "audience"),
        (with(json!({ "aud": null })), "audience"),
        (with(json!({ "aud": "other", "client_id": "phone" })), "audience"),
        (with(json!({ "aud": "other", "azp": "phone" })), "its aud is not"),
        (
            with(json!({ "aud": null, "client_id": "other", "azp": "phone" })),
            "its client_id is not",
        ),
        (with(json!({ "aud": null, "azp": "other" })), "its azp is not"),
        (
            with(
                json!({ "auth_time": null, "amr": [{ "method": "otp", "timestamp": now + 1800 }] }),
            ),
            "not valid yet",
        ),
        (with(json!({ "iss": "https://other.invalid" })), "another issuer"),
        (with(json!({ "sub": null })), "no user id"),
        (Key::ec("unknown").sign(&good), "not signed by a key"),
        (Key::ec("first").sign(&good), "not signed by a key"),
        (format!("{}.", unsigned("none", "first", &good)), "public-key signature"),
        (format!("{shared}.{mac}"), "public-key signature"),
        (format!("{shared}.{mac}"), "signed with HS256"),
        (app.key.sign_with(&json!({ "alg": "ES512" }), &good), "signed with ES512"),
        (app.key.sign_with(&json!({ "alg": "made up" }), &good), "signed with no known algorithm"),
        ("opaque".to_owned(), "not a JWT"),
    ];
    for (token, cause) in cases {
        let error = app.refusal(app.registration(&token)).await;
        assert_eq!(error.code(), "invalid_login", "{cause}: {error}");
        assert!(error.to_string().contains(cause), "{cause}: {error}");
    }

    // By the relay's clock, and not the system's.
    let token = app.token("ann");
    app.advance(Duration::from_hours(2));
    assert!(app.refusal(app.registration(&token)).await.to_string().contains("expired"));
    app.user("ann").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn another_claim_can_name_the_account() {
    let app = App::with_claim("email").await;
    let token = |verified: bool| {
        let email = json!({ "email": "ann@example.org", "email_verified": verified });
        app.key.sign(&app.claims("ignored", email))
    };
    let error = app.refusal(app.registration(&token(false))).await;
    assert!(error.to_string().contains("not verified"), "{error}");
    let ann = app.register(app.phone("ann"), app.registration(&token(true))).await;
    assert_eq!(ann.address(), &ann.address_of("ann@example.org").unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_are_cached_follow_a_rotation_and_are_fetched_only_so_often() {
    let app = App::new().await;
    app.stack.clock().freeze();
    let fetches = || app.issuer.state.fetches.load(Ordering::SeqCst);
    let register = async |key: &Key, user: &str| {
        register_raw(&app, user, &key.sign(&app.claims(user, json!({})))).await
    };
    assert_eq!([register(&app.key, "a").await, register(&app.key, "b").await], [201, 201]);
    assert_eq!(fetches(), 1);

    let next = Key::ec("next");
    app.issuer.publish(&next);
    assert_eq!(register(&next, "c").await, 201);
    assert_eq!(register(&app.key, "d").await, 401);
    for made_up in 0..8 {
        assert_eq!(register(&Key::ec(&made_up.to_string()), "d").await, 401);
    }
    assert_eq!(fetches(), 5);

    app.issuer.state.down.store(true, Ordering::SeqCst);
    app.advance(Duration::from_hours(1));
    assert_eq!(register(&next, "d").await, 201);
    assert_eq!(register(&Key::ec("later"), "e").await, 503);
    app.advance(Duration::from_hours(24));
    assert_eq!(register(&next, "e").await, 503);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_opens_no_mail_links_no_device_and_is_kept_nowhere() {
    let app = App::new().await;
    let token = app.token("ann");
    let ann = app.register(app.phone("ann"), app.registration(&token)).await;
    app.user("bob").await.say(&ann, "private").await;

    let bearer = Some(format!("Bearer {token}"));
    assert_eq!(raw::request(&app.stack, DrainInbox::ROUTE, bearer, b"{}".to_vec()).await.0, 401);
    app.advance(Duration::from_secs(2));
    assert_eq!(app.refusal(app.registration(&app.token("ann"))).await.code(), "name_taken");
    ann.sync().await.unwrap();
    assert_eq!(ann.devices().unwrap().len(), 1);

    let signature = token.rsplit('.').next().unwrap();
    assert!(!format!("{:?}", LoginToken::new(&token)).contains(signature));
    for table in ["DurableTable", "TransitTable"] {
        assert!(!format!("{:?}", app.stack.dump(table).await.unwrap()).contains(signature));
    }
    assert!(!files_under(&ann.options.home).iter().any(|(_, bytes)| contains(bytes, signature)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_relay_without_a_login_and_a_failed_login_say_so() {
    let (app, plain) = (App::new().await, World::new().await);
    let mut registration = app.registration(&app.token("ann"));
    registration.relay = plain.stack.http().to_owned();
    assert_eq!(app.refusal(registration).await.code(), "no_login");

    let cancelled = || async { Err::<String, _>("cancelled") };
    let registration = Registration::with_login(app.stack.http(), cancelled);
    let error = Client::register(app.phone("ann"), registration).await.unwrap_err();
    assert_eq!(error.code(), "login_failed");
    assert!(error.to_string().contains("cancelled"));
}

async fn register_raw(app: &App, name: &str, token: &str) -> u16 {
    let (status, answer) = try_register(&app.stack, name, token).await;
    if status == 401 {
        assert_eq!(serde_json::from_slice::<Problem>(&answer).unwrap().error, Code::InvalidLogin);
    }
    status
}

/// Asks for `name` whatever the token says, once, and returns the status and the body.
pub(super) async fn try_register(stack: &Stack, name: &str, token: &str) -> (u16, Vec<u8>) {
    let address: Address = format!("{name}.localhost").parse().unwrap();
    let key = Secret::random(&mut rand::rng()).signing_key();
    let mut olm = OlmAccount::generate();
    let prekeys = olm.rotate(&mut EnvelopeKeys::default(), &key, 1, &mut rand::rng());
    let device = Device::certify(&address, &key, public_key(&key), olm.public_key());
    let call = Register {
        identity: Identity::found(address.clone(), &key, &key, 1, device),
        prekeys,
        invite_only: false,
        code: None,
        token: Some(LoginToken::new(token)),
        reset: false,
        approval: None,
    };
    let body = serde_json::to_vec(&call).unwrap();
    let signed = Signed { audience: &address.domain(), route: Register::ROUTE, body: &body };
    let header = Authorization::sign(&address, &key, stack.clock().now(), signed).to_string();
    raw::request(stack, Register::ROUTE, Some(header), body).await
}
