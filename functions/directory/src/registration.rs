//! Creating an account, and resetting one by a fresh login.

use restante_protocol::{
    Code, DeviceId, Problem, Secret, Transcript,
    api::account::{Register, Registered},
    identity::ListVersion,
    limits,
};
use restante_runtime::{
    ConfigError, Environment, auth::check_not_suspended, http::Request, secrets::CachedSecret,
};
use restante_store::{accounts::Account, budgets::Budget};

use crate::{
    Directory,
    accounts::raced,
    devices,
    login::{LoggedIn, Login},
};

const RESETS: Budget<'static> =
    Budget { name: "resets", limit: limits::RESETS_PER_DAY, period: limits::DAY };

/// Who may create an account.
pub(crate) enum Registration {
    Open,
    /// Whoever knows the operator's code.
    Code(Box<CachedSecret>),
    /// The users of an app, each under their own name, and nobody else.
    Login(Box<Login>),
}

impl Registration {
    pub(crate) fn new(environment: &Environment) -> Result<Self, ConfigError> {
        if let Some(issuer) = environment.optional("OIDC_ISSUER") {
            return Ok(Self::Login(Box::new(Login::new(issuer, environment)?)));
        }
        match environment.text("REGISTRATION")? {
            "open" => Ok(Self::Open),
            "code" => Ok(Self::Code(Box::new(CachedSecret::new(
                environment,
                "REGISTRATION_CODE_SECRET",
            )?))),
            _ => Err(ConfigError("REGISTRATION")),
        }
    }

    pub(crate) fn name_claim(&self) -> Option<&str> {
        if let Self::Login(login) = self { Some(&login.name_claim) } else { None }
    }
}

impl Directory {
    pub(crate) async fn register(
        &self,
        request: &Request,
        call: Register,
    ) -> Result<Registered, Problem> {
        let (store, identity) = (&self.context.store, &call.identity);
        let signer = self.context.signer(request)?;
        devices::check_list(&signer, identity)?;
        devices::check_prekeys(&call.prekeys, &signer.key)?;
        if identity.list != (ListVersion { generation: 1, version: 1 })
            || identity.devices.len() != 1
        {
            return Err(Problem::bad_request(
                "an account starts at generation 1, version 1, with one device",
            ));
        }
        if !self.context.hosts(&identity.address) {
            return Err(Problem::new(
                Code::NotLocal,
                format!("this relay's domain is {}", self.context.domain),
            ));
        }
        let login = self.admit(&call).await?;

        let device = DeviceId::of(&signer.key);
        let mut account = store.account_in_any_state(&identity.address).await?;
        if account.is_none() {
            // A login makes only its own account. Where a code is needed, no stranger gets here.
            if login.is_none() {
                self.charge_network(request, self.allowances.registrations).await?;
            }
            let spent = login.as_ref().map(|login| login.spent_until);
            let keys = (device, &call.prekeys);
            if store
                .create_account(identity, keys, call.invite_only, spent, self.context.now())
                .await?
            {
                return Ok(Registered { finished: true });
            }
            account = store.account_in_any_state(&identity.address).await?;
        }
        let account = account.ok_or_else(raced)?;
        let is_repeat = account.identity == *identity;
        if is_repeat || login.is_some() {
            check_not_suspended(&account)?;
        }
        match login {
            _ if is_repeat && account.resetting => {
                self.continue_reset(&call, account.removed).await
            }
            _ if is_repeat && !account.deleting => Ok(Registered { finished: true }),
            Some(login) if call.reset => self.reset(account, &call, device, &login).await,
            Some(_) => Err(Problem::new(
                Code::NameTaken,
                "this user has an account already: link this device, recover it, or reset it",
            )),
            None => Err(Problem::new(Code::NameTaken, "this name is taken")),
        }
    }

    async fn admit(&self, call: &Register) -> Result<Option<LoggedIn>, Problem> {
        let closed = |message| Problem::new(Code::RegistrationClosed, message);
        match &self.registration {
            Registration::Login(login) => {
                let token = (call.token.as_ref())
                    .ok_or_else(|| closed("this relay needs a token from its app's login"))?;
                login.verify(token, &call.identity.address, self.context.now()).await.map(Some)
            }
            _ if call.reset => {
                Err(Problem::new(Code::Forbidden, "this relay has no login, so nothing is reset"))
            }
            Registration::Open => Ok(None),
            Registration::Code(expected) => {
                let code = call.code.as_deref().ok_or_else(|| {
                    closed("this relay needs a registration code from its operator")
                })?;
                let comparable = |code: &str| {
                    Secret::from_material(code.trim().as_bytes(), &Transcript::new("registration"))
                };
                if comparable(code) == comparable(&expected.get().await?) {
                    return Ok(None);
                }
                Err(closed("the registration code is wrong"))
            }
        }
    }

    async fn reset(
        &self,
        account: Account,
        call: &Register,
        device: DeviceId,
        login: &LoggedIn,
    ) -> Result<Registered, Problem> {
        let old = &account.identity;
        let last_login = account.last_login.ok_or_else(|| {
            Problem::new(Code::NameTaken, "no login made this account, so none can reset it")
        })?;
        login.check_fresh(last_login, self.context.now())?;
        // Contacts would take the new list for an old one of the key that they have pinned.
        if old.recovery_key == call.identity.recovery_key {
            return Err(Problem::new(
                Code::Conflict,
                "this is the account's own recovery secret: recover with it, or reset with another",
            ));
        }
        self.context.charge(&old.address, RESETS, 1).await?;
        // The account is about to forget the devices that an earlier change removed.
        self.evict_all(&old.address, account.removed.clone()).await;
        let now = self.context.now();
        if !self.context.store.begin_reset(old, call, device, login.spent_until, now).await? {
            return Err(raced());
        }
        self.continue_reset(call, old.device_ids().collect()).await
    }

    async fn continue_reset(
        &self,
        call: &Register,
        old_devices: Vec<DeviceId>,
    ) -> Result<Registered, Problem> {
        let mut finished = true;
        // Every socket closes in the first step, however much mail the first inbox holds.
        for device in old_devices {
            finished &= self.evict(&call.identity.address, device).await?;
        }
        let finished = finished
            && self.context.store.continue_reset(&call.identity, self.context.now()).await?;
        Ok(Registered { finished })
    }
}
