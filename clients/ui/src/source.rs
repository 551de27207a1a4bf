//! Where a view gets its client.

use restante::{Client, Phone, Result};

/// A [`Client`] or a [`Phone`]. A view of a phone holds no store open, and waits out a suspension.
#[derive(Clone, Debug)]
pub struct Source(Holder);

#[derive(Clone, Debug)]
enum Holder {
    Client(Client),
    Phone(Phone),
}

impl From<&Client> for Source {
    fn from(client: &Client) -> Self {
        Self(Holder::Client(client.clone()))
    }
}

impl From<&Phone> for Source {
    fn from(phone: &Phone) -> Self {
        Self(Holder::Phone(phone.clone()))
    }
}

impl Source {
    /// It fails with `app_suspended` while a phone is.
    pub(crate) async fn run<T, F>(
        &self,
        work: impl FnOnce(Client) -> F + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        match &self.0 {
            Holder::Client(client) => work(client.clone()).await,
            Holder::Phone(phone) => phone.run(work).await,
        }
    }

    /// For work that uses no network.
    pub(crate) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Client) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|client| async move { work(&client) }).await
    }

    /// Waits until `ready` gives something.
    pub(crate) async fn watch<T: Send + 'static>(
        &self,
        ready: impl Fn(&Client) -> Result<Option<T>> + Clone + Send + Sync + 'static,
    ) -> Result<T> {
        match &self.0 {
            Holder::Client(client) => client.watch(ready).await,
            Holder::Phone(phone) => {
                phone.run_when_awake(|client| async move { client.watch(ready).await }).await
            }
        }
    }
}
