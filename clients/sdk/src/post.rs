//! The jobs that send a contact their packets and their ticks.

use futures_util::future::join_all;
use restante_engine::{
    contacts, history,
    jobs::Job,
    outbox::{self, AckBatch, Post, PostProgress},
};
use restante_protocol::{
    Address, Code,
    api::post::{LINK_HEADER, Posted},
};

use crate::{Result, client::Core, jobs::JobResult, net::RequestAuth};

impl Core {
    pub(crate) async fn post_to(&self, address: &Address) -> JobResult {
        match self.net.retrying(|| self.post_packets(address)).await {
            Err(error) if outbox::is_final_for_contact(&error) => {
                self.store.write(|tx| outbox::give_up_on(tx, address, error.code())).map(|()| None)
            }
            outcome => outcome,
        }
    }

    async fn post_packets(&self, address: &Address) -> JobResult {
        let domain = address.domain();
        self.follow_changes(&domain).await?;
        self.prepare_contact(address).await?;
        let mut progress = PostProgress::default();
        while let Some(round) =
            self.store.write(|tx| outbox::next_round(tx, address, &mut progress))?
        {
            let answers = join_all(round.posts.iter().map(|post| self.post(address, post))).await;
            let outcome = self.store.write_unsynced(|tx| {
                outbox::record_round(tx, address, &round, answers, &mut progress)
            })?;
            outcome.failure.map_or(Ok(()), Err)?;
            if outcome.look_up {
                self.look_up(address, true).await?;
                self.prepare_contact(address).await?;
            } else if !outcome.more {
                return Ok(None);
            } else if self.follow_changes(&domain).await? {
                self.prepare_contact(address).await?;
            }
        }
        Ok(progress.setback())
    }

    /// Gets a contact's keys if they are stale, and puts new routes ahead of their other mail.
    async fn prepare_contact(&self, address: &Address) -> Result<()> {
        let needs = || self.store.read(|tx| contacts::preparation(tx, address));
        let mut needed = needs()?;
        if needed.links {
            self.store.write(|tx| contacts::tend_links(tx, address))?;
            needed = needs()?;
        }
        if needed.lookup {
            self.look_up(address, true).await?;
            needed = needs()?;
        }
        if !needed.grant {
            return Ok(());
        }
        self.run_first(&Job::PublishTokens).await?;
        self.run_first(&Job::PublishPrekeys).await?;
        if *address != self.me.address {
            // So that a new device of the account knows a contact before their mail comes.
            self.run_first(&Job::Post(self.me.address.clone())).await?;
        }
        self.run_first(&Job::PrepareRoutes(address.clone())).await?;
        let restarted = self.store.write(|tx| contacts::grant_routes(tx, address))?;
        // A new epoch needs keys for its new session.
        if (restarted || !needed.lookup) && needs()?.lookup {
            self.look_up(address, true).await
        } else {
            Ok(())
        }
    }

    async fn post(&self, to: &Address, post: &Post) -> Result<Posted> {
        let (relay, anonymous) = (self.relay(&to.domain()).await?, RequestAuth::default());
        match post {
            Post::Anonymous(post) => self.net.call_once(&relay, post, anonymous).await,
            Post::Sealed(post) => self.net.call_once(&relay, post, anonymous).await,
            Post::Identified(post) => {
                self.net.call_once(&relay, post, RequestAuth::signed(self.signer())).await
            }
        }
    }

    /// What came by a private route is acknowledged in a packet, and the rest by a post of its own.
    pub(crate) async fn acknowledge(&self, author: &Address) -> Result<()> {
        if !self.store.write_unsynced(|tx| outbox::pack_receipts(tx, author))? {
            return Ok(());
        }
        let mut skewed = false;
        while let Some(batch) =
            self.store.read(|tx| outbox::next_acks(tx, author, self.net.now()))?
        {
            // Tick 2 says that the message would outlast a power cut.
            self.store.fsync()?;
            match self.post_acks(author, &batch).await {
                // They are signed again, by the relay's time.
                Err(error)
                    if error.is(Code::ClockSkew) && !std::mem::replace(&mut skewed, true) => {}
                Err(error) if !outbox::is_final_for_contact(&error) => return Err(error),
                _ => {
                    self.store.write_unsynced(|tx| history::settle_receipts(tx, &batch.settles))?
                }
            }
        }
        Ok(())
    }

    async fn post_acks(&self, author: &Address, batch: &AckBatch) -> Result<()> {
        let link = batch.link.as_ref().map(|token| token.0.expose().to_string());
        let header = link.as_deref().map(|token| (LINK_HEADER, token));
        let auth = RequestAuth { header, identifying: true, ..RequestAuth::default() };
        self.net.call(&self.relay(&author.domain()).await?, &batch.acks, auth).await.map(drop)
    }
}
