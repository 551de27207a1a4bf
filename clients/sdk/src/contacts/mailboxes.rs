//! The jobs that make and close this device's anonymous mailboxes.

use restante_crypto::{blind::Blinding, recovery::MailboxSeed};
use restante_engine::{
    account,
    contacts::{self, DeadSeed, LinkUpdate},
    devices, identity,
    jobs::Job,
};
use restante_protocol::{
    Address, Code, DeviceId, Problem,
    api::mailbox::{CloseMailboxes, FetchTokenKey},
    capability::DrainKey,
    limits,
};

use crate::{
    Result,
    client::{Core, Turn},
};

const CREATE_TRIES: usize = 4;

impl Core {
    /// A chat works without a mailbox, and an open account without a link, so neither waits for the other.
    pub(crate) async fn prepare_routes(&self, address: &Address) -> Result<()> {
        let (link, mailbox) = self.store.read(|tx| {
            let contact = identity::load_contact(tx, address)?;
            let is_due = contacts::mailbox_due(tx, &contact)?.is_some_and(|due| due <= tx.now);
            Ok((contacts::link_update(tx, &contact)?, is_due))
        })?;
        let linked = match link {
            Some(update) => self.update_link(address, &update).await,
            None => Ok(()),
        };
        if mailbox {
            self.create_mailbox(address).await?;
        }
        linked
    }

    async fn update_link(&self, address: &Address, update: &LinkUpdate) -> Result<()> {
        match update {
            LinkUpdate::Create(call) => self.signed(call).await,
            LinkUpdate::Revoke(call) => self.signed(call).await,
        }?;
        self.store.write_unsynced(|tx| contacts::note_link_updated(tx, address, update))
    }

    async fn create_mailbox(&self, contact: &Address) -> Result<()> {
        for _ in 0..CREATE_TRIES {
            self.fetch_mailbox_tokens(1).await?;
            let Some(call) = self.store.write(|tx| contacts::begin_mailbox(tx, contact))? else {
                continue;
            };
            match self.anonymous(&call).await {
                Ok(_) => return self.store.write(|tx| contacts::open_mailbox(tx, &call.drain_key)),
                Err(error) if error.is(Code::Conflict) => {
                    self.store.write(|tx| contacts::note_mailbox_taken(tx, &call.drain_key))?;
                    self.store.write(devices::note_old_copy)?;
                    self.run_job(&Job::RenewOldCopy).await?;
                }
                Err(error) if error.is(Code::InvalidToken) => {
                    self.store.write(|tx| contacts::note_token_refused(tx, &call.drain_key))?;
                }
                Err(error) => return Err(error),
            }
        }
        Err(Problem::new(Code::Unavailable, "the relay keeps refusing a new mailbox").into())
    }

    pub(crate) async fn stock_mailbox_tokens(&self) -> Result<()> {
        self.fetch_mailbox_tokens(account::TOKEN_RESERVE).await
    }

    async fn fetch_mailbox_tokens(&self, wanted: usize) -> Result<()> {
        let is_stocked = || self.store.read(|tx| account::has_mailbox_tokens(tx, wanted));
        if is_stocked()? {
            return Ok(());
        }
        let _turn = self.turn(Turn::MailboxTokens).await;
        if is_stocked()? {
            return Ok(());
        }
        let key = self.anonymous(&FetchTokenKey {}).await?;
        let batch = self.store.read(|tx| account::next_token_batch(tx, key.id.epoch))?;
        let (blinding, request) = Blinding::new(key, batch.queues.clone())?;
        let tokens = blinding.finish(&self.signed(&request).await?)?;
        self.store.write_unsynced(|tx| account::add_mailbox_tokens(tx, &batch, tokens))
    }

    /// A later copy of this store may have made mailboxes that this one does not know. Closing them
    /// sends their contacts to the sealed route, and a new epoch brings what was in them.
    pub(crate) async fn close_unknown_mailboxes(&self) -> Result<()> {
        let (unmade, keyring) =
            self.store.read(|tx| Ok((account::unmade_indexes(tx)?, account::load_keyring(tx)?)))?;

        for (epoch, first) in unmade {
            let next = self.close_from(&keyring.mailbox_seed, epoch, first).await?;
            self.store.write(|tx| account::skip_mailboxes(tx, epoch, next))?;
        }
        Ok(())
    }

    pub(crate) async fn close_finished_mailboxes(&self) -> Result<()> {
        for grace in [false, true] {
            let keys = self.store.read(|tx| contacts::mailboxes_to_close(tx, grace))?;
            for batch in keys.chunks(limits::MAILBOX_CLOSES_PER_REQUEST) {
                self.close_batch(batch, grace).await?;
                self.store.write_unsynced(|tx| {
                    batch.iter().try_for_each(|key| contacts::note_mailbox_closed(tx, key, grace))
                })?;
            }
        }
        Ok(())
    }

    pub(crate) async fn close_mailboxes_of_device(&self, device: DeviceId) -> Result<()> {
        let Some(dead) = self.store.read(|tx| tx.get::<DeadSeed>(device))? else { return Ok(()) };
        for seed in dead.seeds() {
            self.close_mailboxes_of(&seed).await?;
        }
        self.store.write_unsynced(|tx| contacts::forget_dead_seed(tx, device))
    }

    pub(crate) async fn close_mailboxes_of(&self, seed: &MailboxSeed) -> Result<()> {
        for epoch in self.store.read(|tx| Ok(account::live_epochs(tx)))? {
            self.close_from(seed, epoch, 0).await?;
        }
        Ok(())
    }

    /// Closes an epoch's mailboxes from index `first` until a page finds none, and returns an
    /// index past them all.
    async fn close_from(&self, seed: &MailboxSeed, epoch: u64, mut first: u64) -> Result<u64> {
        let (page, mut next) = (limits::MAILBOX_CLOSES_PER_REQUEST as u64, first);
        loop {
            let keys: Vec<_> =
                (first..first + page).map(|index| seed.drain_key(epoch, index)).collect();
            match self.close_batch(&keys, false).await? {
                0 => return Ok(next),
                found => (next, first) = (first + found as u64, first + page),
            }
        }
    }

    /// Closes all of `keys`, and returns how many exist. The relay stops early if few of them do.
    async fn close_batch(&self, mut keys: &[DrainKey], grace: bool) -> Result<usize> {
        let mut found = 0;
        while !keys.is_empty() {
            let closed =
                self.anonymous(&CloseMailboxes { drain_keys: keys.to_vec(), grace }).await?;
            found += closed.found.min(keys.len());
            let resume =
                closed.resume.and_then(|queue| keys.iter().position(|key| key.queue() == queue));
            keys = &keys[resume.map_or(keys.len(), |position| position.max(1))..];
        }
        Ok(found)
    }
}
