//! What `restante-ui` needs of a client. All of it is outside the compatibility promise.

use restante_engine::{tx::Tx, view};

use crate::{Chat, Client, Person, Progress, Result, store::STORE_POLL};

#[doc(hidden)]
impl Client {
    pub fn peek<T>(&self, work: impl Fn(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.0.store.read(work)
    }

    /// As [`Self::peek`], once what has expired is erased.
    pub fn view<T>(&self, work: impl Fn(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.0.store.expire();
        self.peek(work)
    }

    /// Asks `ready` now, and whenever anything may have changed, until it gives something.
    pub async fn watch<T>(&self, ready: impl Fn(&Self) -> Result<Option<T>>) -> Result<T> {
        let mut written = self.0.store.written.subscribe();
        loop {
            if let Some(value) = ready(self)? {
                return Ok(value);
            }
            self.0.platform.timeout(STORE_POLL, written.changed()).await;
        }
    }

    /// Has each [`Self::watch`] look again now.
    pub fn wake_watchers(&self) {
        self.0.store.written.send_replace(());
    }

    /// In the order of their addresses.
    pub fn typists(&self) -> Result<Vec<(Chat, Person)>> {
        let (mut typists, mut typing) = (self.0.typists(), Vec::new());
        typists.sort_by(|one, other| one.from.cmp(&other.from));
        for typist in typists {
            if !self.peek(|tx| typist.has_finished(tx))? {
                typing.push((typist.chat, self.peek(|tx| view::person(tx, &typist.from))?));
            }
        }
        Ok(typing)
    }

    pub fn downloads(&self) -> Vec<Progress> {
        self.0.downloads.all()
    }
}
