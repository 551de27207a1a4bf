//! Asking a directory for someone's devices and keys.

use restante_engine::{
    contacts, deferred,
    identity::{self, VerifiedEntry},
    ingest,
    tx::Tx,
};
use restante_protocol::{
    Address, Code, DeviceId, Problem,
    api::lookup::{Claim, Found, LinkUse, Lookup},
    capability::LinkToken,
    limits,
};

use crate::{Result, Settings, client::Core, net::RequestAuth};

impl Core {
    /// Refreshes a contact from the directory. It fails if their account is suspended or gone.
    pub(crate) async fn look_up(&self, address: &Address, start_sessions: bool) -> Result<()> {
        let next_plan = |tx: &Tx<'_>| contacts::plan_lookup(tx, address, start_sessions);
        let mut plan = self.store.read(next_plan)?;
        loop {
            let found = match self
                .find(address, plan.link.as_ref(), plan.claim_all_but.clone())
                .await
            {
                Err(error) if !error.is(Code::UnknownRecipient) || *address == self.me.address => {
                    return Err(error);
                }
                found => found,
            };
            // Their last messages may still be on the relay.
            if self.store.read(|tx| contacts::ends_contact(tx, address, found.as_ref().ok()))? {
                Box::pin(self.drain()).await?;
            }
            let found = match found {
                Ok(found) => found,
                Err(error) => {
                    return self
                        .store
                        .write(|tx| contacts::adopt_unknown(tx, address, &plan))
                        .and(Err(error));
                }
            };
            let next = self.store.write(|tx| {
                contacts::adopt_found(tx, &found, &plan).and_then(|()| next_plan(tx))
            })?;
            if found.suspended {
                return Err(Problem::new(
                    Code::RecipientSuspended,
                    "the recipient's account is suspended",
                )
                .into());
            }
            // A plain check may have shown new devices, whose keys must then be claimed.
            if plan.claim_all_but.is_some() || next.claim_all_but.is_none() {
                return Ok(());
            }
            plan = next;
        }
    }

    pub(crate) async fn look_up_if_unknown(&self, address: &Address) -> Result<()> {
        if self.store.read(|tx| identity::load_contact(tx, address))?.pin.is_some() {
            return Ok(());
        }
        match self.look_up(address, false).await {
            Err(error) if error.is(Code::RecipientSuspended) => Ok(()),
            found => found,
        }
    }

    /// Looks a contact up if their relay's change log has named them.
    pub(crate) async fn confirm_keys(&self, address: &Address) -> Result<()> {
        self.follow_changes(&address.domain()).await?;
        let is_doubted = self.store.read(|tx| identity::load_contact(tx, address))?.needs_check();
        if is_doubted { self.look_up(address, false).await } else { Ok(()) }
    }

    /// As [`Self::confirm_keys`], for what the user can also do while their relay does not answer.
    pub(crate) async fn try_to_confirm_keys(&self, address: &Address) {
        let confirmed = self.platform.timeout(self.net.patience(), self.confirm_keys(address));
        if let Some(Err(error)) = confirmed.await {
            tracing::warn!("the keys of {address} are taken as last seen: {error}");
        }
    }

    /// Looks up someone whose keys are in doubt, and settles the mail that waits for them.
    pub(crate) async fn look_up_doubted(&self, address: &Address) -> Result<()> {
        let through = self.store.write_unsynced(|tx| {
            contacts::postpone_recheck(tx, address)?;
            deferred::newest_deferred(tx)
        })?;
        let found = self.look_up(address, false).await;
        if found.as_ref().err().is_some_and(|error| !error.is_final()) {
            return found;
        }
        let is_left = self.store.write(|tx| {
            ingest::apply_after_lookup(tx, address, through, found.is_err())?;
            contacts::lookup_due(tx, address)
        })?;
        if is_left { found } else { Ok(()) }
    }

    /// A directory entry. With `claim_all_but`, it has a one-time key of every other device.
    pub(crate) async fn find(
        &self,
        address: &Address,
        link: Option<&LinkToken>,
        claim_all_but: Option<Vec<DeviceId>>,
    ) -> Result<VerifiedEntry> {
        let Some(mut done) = claim_all_but else {
            return VerifiedEntry::check(
                self.request_entry(address, link, Claim::None).await?,
                address,
            );
        };
        // One lookup takes the one-time keys of only a few devices, so a larger account needs more.
        let mut found = self.request_entry(address, link, Claim::AllBut(done.clone())).await?;
        for _ in 1..limits::DEVICES.div_ceil(limits::CLAIMS_PER_LOOKUP) {
            let asked: Vec<_> =
                found.identity.device_ids().filter(|id| !done.contains(id)).collect();
            done.extend(asked.into_iter().take(limits::CLAIMS_PER_LOOKUP));
            if found
                .devices
                .iter()
                .all(|keys| keys.one_time_key.is_some() || done.contains(&keys.device))
            {
                break;
            }
            let mut next = self.request_entry(address, link, Claim::AllBut(done.clone())).await?;
            for keys in next.devices.iter_mut().filter(|keys| keys.one_time_key.is_none()) {
                let earlier = found.devices.iter().find(|earlier| earlier.device == keys.device);
                keys.one_time_key = earlier.and_then(|earlier| earlier.one_time_key.clone());
            }
            found = next;
        }
        VerifiedEntry::check(found, address)
    }

    /// Asks anonymously about anyone else. If strangers have used up the home relay's allowance, it
    /// asks again as this account, which shows the relay whom it looks up. Lockdown waits instead.
    async fn request_entry(
        &self,
        address: &Address,
        link: Option<&LinkToken>,
        claim: Claim,
    ) -> Result<Found> {
        let link = link.map(|token| LinkUse::by(token, &self.me.address));
        let lookup = Lookup { address: address.clone(), link, claim };
        if *address == self.me.address {
            return self.signed(&lookup).await;
        }
        let relay = self.relay(&address.domain()).await?;
        match self.net.call(&relay, &lookup, RequestAuth::default()).await {
            Err(error) if error.is(Code::RateLimited) && relay.domain == self.home.domain => {
                let lockdown = self.store.read(|tx| tx.single::<Settings>())?.lockdown;
                if lockdown { Err(error) } else { self.signed(&lookup).await }
            }
            answer => answer,
        }
    }
}
