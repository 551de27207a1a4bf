//! The throwaway accounts. Each is noted before it is made, so that none is forgotten.

use std::{convert::Infallible, future::ready, path::PathBuf, time::Duration};

use restante::{Client, ErrorCode, ErrorKind, NetworkOptions, Options, Registration, RelayMap};
use restante_crypto::recovery::RecoverySecret;
use restante_protocol::{
    Address, Secret,
    api::account::{AccountAction, ManageAccount},
};
use tempfile::TempDir;

use super::{DoctorArgs, login::TestUser, uploads::BareAccount, wire::Wire};
use crate::failure::Outcome;

pub(super) struct Accounts {
    pub(super) relay: String,
    pub(super) code: Option<String>,
    pub(super) timeout: Duration,
    pub(super) network: NetworkOptions,
    /// The account that is used without the SDK.
    pub(super) bare: Option<BareAccount>,
    /// Whose the accounts are, on a relay with a login.
    pub(super) users: Vec<TestUser>,
    /// The relay, once it has been found.
    pub(super) wire: Option<Wire>,
    /// Recovers each of the accounts.
    pub(super) secret: Secret,
    labels: Vec<&'static str>,
    run: u64,
    folder: TempDir,
}

impl Accounts {
    pub(super) fn new(
        args: &DoctorArgs,
        timeout: Duration,
        network: NetworkOptions,
    ) -> Outcome<Self> {
        Ok(Self {
            relay: args.relay.clone(),
            code: args.code.clone(),
            timeout,
            network,
            bare: None,
            users: Vec::new(),
            labels: Vec::new(),
            wire: None,
            secret: Secret::random(&mut rand::rng()),
            run: rand::random(),
            folder: tempfile::Builder::new().prefix("restante-doctor-").tempdir()?,
        })
    }

    pub(super) fn name(&self, label: &str) -> String {
        match self.user(label) {
            Some(user) => user.name.clone(),
            None => format!("doctor-{:016x}-{label}", self.run),
        }
    }

    pub(super) fn token(&self, label: &str) -> Option<String> {
        self.user(label).map(|user| user.token.clone())
    }

    fn user(&self, label: &str) -> Option<&TestUser> {
        self.users.iter().find(|user| user.label == label)
    }

    pub(super) fn path(&self, label: &str) -> PathBuf {
        self.folder.path().join(label)
    }

    pub(super) fn options(&self, label: &str) -> Options {
        let mut options = Options::new(self.path(label));
        options.timeout = self.timeout;
        options.network = self.network.clone();
        // A heartbeat drains, which would hide a push that never came.
        options.heartbeat = Duration::from_hours(24);
        options.relays = Some(RelayMap::default());
        options
    }

    pub(super) async fn register(&mut self, label: &'static str) -> Outcome<Client> {
        self.labels.push(label);
        let registered = self.try_register(label).await;
        // With no answer, the account may exist all the same.
        if registered.as_ref().is_err_and(|error| error.kind() != ErrorKind::Unavailable) {
            self.labels.pop();
        }
        Ok(registered?)
    }

    async fn try_register(&self, label: &str) -> restante::Result<Client> {
        let mut registration = match self.token(label) {
            Some(token) => {
                let login = move || ready(Ok::<_, Infallible>(token.clone()));
                Registration::with_login(self.relay.clone(), login)
            }
            None => Registration::new(self.name(label), &self.relay),
        };
        registration.code.clone_from(&self.code);
        let registration = registration.recovery_secret(&self.secret.expose().0);
        Ok(Client::register(self.options(label), registration).await?.0)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.bare.is_none()
    }

    /// Tries every account, whatever becomes of the others.
    pub(super) async fn delete(&mut self) -> Outcome<String> {
        let count = self.labels.len() + usize::from(self.bare.is_some());
        let mut outcome = Ok(());
        for label in self.labels.clone() {
            let deleted = self.delete_one(label).await;
            self.labels.retain(|other| deleted.is_err() || *other != label);
            outcome = outcome.and(deleted);
        }
        if let Some(bare) = &self.bare {
            let deleted = async {
                bare.delete().await?;
                self.free_name(bare.address()).await
            }
            .await;
            self.bare.take_if(|_| deleted.is_ok());
            outcome = outcome.and(deleted);
        }
        outcome.map(|()| format!("accounts deleted: {count}"))
    }

    async fn delete_one(&self, label: &str) -> Outcome {
        let client = match Client::open(self.options(label)) {
            Ok(client) => client,
            // Only a registration that has been finished can be undone.
            Err(_) => self.try_register(label).await?,
        };
        client.delete_account().await?;
        self.free_name(client.address()).await
    }

    /// So that the next run can use the same users.
    async fn free_name(&self, address: &Address) -> Outcome {
        let Some(wire) = &self.wire else { return Ok(()) };
        let call = ManageAccount { address: address.clone(), action: AccountAction::FreeName };
        let key = RecoverySecret::new(&self.secret, address).signing_key();
        match wire.signed(&call, address, &key).await {
            // The account was never made, so no tombstone of this run's holds the name.
            Err(failure) if failure.is(ErrorCode::Forbidden) => Ok(()),
            freed => freed.map(drop),
        }
    }

    /// Says what could not be deleted, and keeps the homes that can still do it.
    pub(super) fn leftovers(mut self) -> Vec<String> {
        let (mut advice, mut keep) = (Vec::new(), false);
        for label in &self.labels {
            let mut line = format!("the account {} may be left", self.name(label));
            if Client::open(self.options(label)).is_ok() {
                let home = self.path(label);
                line += &format!("; delete it with: restante --home {home:?} account delete --yes");
                keep = true;
            }
            advice.push(line);
        }
        advice.extend(
            self.bare.iter().map(|bare| format!("the account {} may be left", bare.address())),
        );
        self.folder.disable_cleanup(keep);
        advice
    }
}
