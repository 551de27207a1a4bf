//! An OpenID Connect issuer on loopback.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, AtomicUsize, Ordering},
};

use aws_lc_rs::{
    rand::SystemRandom,
    rsa,
    signature::{self, EcdsaKeyPair, KeyPair},
};
use axum::{Json, Router, extract::State, http::StatusCode, routing::get};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};

pub(crate) struct Issuer {
    pub(crate) url: String,
    pub(super) state: Arc<Published>,
    server: JoinHandle<()>,
}

#[derive(Default)]
pub(super) struct Published {
    keys: Mutex<Vec<Value>>,
    pub(super) fetches: AtomicUsize,
    pub(super) down: AtomicBool,
}

pub(crate) struct Key {
    id: String,
    pair: Pair,
}

enum Pair {
    Ec(Box<EcdsaKeyPair>),
    Rsa(Box<rsa::KeyPair>),
}

impl Issuer {
    pub(crate) async fn start(key: &Key) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        // With a path, as Cognito's has.
        let url = format!("http://{}/pool", listener.local_addr().unwrap());
        let discovery = json!({ "issuer": url, "jwks_uri": format!("{url}/keys") });
        let discovery = move || std::future::ready(Json(discovery.clone()));
        let state = Arc::new(Published::default());
        let routes = Router::new()
            .route("/pool/.well-known/openid-configuration", get(discovery))
            .route("/pool/keys", get(keys))
            .with_state(Arc::clone(&state));
        let server = tokio::spawn(async move { axum::serve(listener, routes).await.unwrap() });
        let issuer = Self { url, state, server };
        issuer.publish(key);
        issuer
    }

    /// Makes this the only key, beside one that nobody can read.
    pub(super) fn publish(&self, key: &Key) {
        *self.state.keys.lock().unwrap() = vec![json!({ "kty": "future" }), key.jwk()];
    }
}

impl Drop for Issuer {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn keys(State(state): State<Arc<Published>>) -> Result<Json<Value>, StatusCode> {
    state.fetches.fetch_add(1, Ordering::SeqCst);
    if state.down.load(Ordering::SeqCst) {
        return Err(StatusCode::SERVICE_UNAVAILABLE);
    }
    let keys = state.keys.lock().unwrap().clone();
    Ok(Json(json!({ "keys": keys })))
}

impl Key {
    pub(crate) fn ec(id: &str) -> Self {
        let pair = EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        Self { id: id.to_owned(), pair: Pair::Ec(Box::new(pair)) }
    }

    pub(super) fn rsa(id: &str) -> Self {
        let pair = rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap();
        Self { id: id.to_owned(), pair: Pair::Rsa(Box::new(pair)) }
    }

    pub(super) fn jwk(&self) -> Value {
        match &self.pair {
            Pair::Ec(pair) => {
                let point: &[u8] = pair.public_key().as_ref();
                let (x, y) = (encode(&point[1..33]), encode(&point[33..]));
                json!({ "kty": "EC", "crv": "P-256", "kid": self.id, "x": x, "y": y })
            }
            Pair::Rsa(pair) => {
                let n = encode(pair.public_key().modulus().big_endian_without_leading_zero());
                let e = encode(pair.public_key().exponent().big_endian_without_leading_zero());
                json!({ "kty": "RSA", "alg": "RS256", "use": "sig", "kid": self.id, "n": n, "e": e })
            }
        }
    }

    pub(crate) fn sign(&self, claims: &Value) -> String {
        self.sign_with(&json!({}), claims)
    }

    /// With `changes` to the usual header.
    pub(super) fn sign_with(&self, changes: &Value, claims: &Value) -> String {
        let algorithm = if matches!(self.pair, Pair::Ec(_)) { "ES256" } else { "RS256" };
        let header = changed(json!({ "typ": "JWT", "alg": algorithm, "kid": self.id }), changes);
        let message = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        let rng = SystemRandom::new();
        let signed = match &self.pair {
            Pair::Ec(pair) => encode(pair.sign(&rng, message.as_bytes()).unwrap()),
            Pair::Rsa(pair) => {
                let mut signed = vec![0; pair.public_modulus_len()];
                pair.sign(&signature::RSA_PKCS1_SHA256, &rng, message.as_bytes(), &mut signed)
                    .unwrap();
                encode(signed)
            }
        };
        format!("{message}.{signed}")
    }
}

/// A JWT's first two parts.
pub(super) fn unsigned(algorithm: &str, key: &str, claims: &Value) -> String {
    let header = json!({ "typ": "JWT", "alg": algorithm, "kid": key });
    format!("{}.{}", encode(header.to_string()), encode(claims.to_string()))
}

/// An object with the fields of `changes`. A null removes a field.
pub(super) fn changed(mut object: Value, changes: &Value) -> Value {
    let fields = object.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    object
}

pub(super) fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}
