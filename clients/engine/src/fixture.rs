//! An account with no relay, for testing the bounds that no caller can reach quickly.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use ed25519_dalek::SigningKey;
use rand::Rng as _;
use restante_db::{Durability, Host, Protection};
use restante_protocol::{Address, Bytes, Clock, ConversationUri, DeviceId, MessageId, Time};

use crate::{
    account::{Endpoints, Me, load_me},
    contacts::adopt_identity,
    devices::{NewHome, begin_registration, finish_registration},
    error::Result,
    history::{delete_event, next_event},
    identity::{VerifiedIdentity, load_contact, own_identity},
    model::{Chat, Draft, Event, State},
    outbox::{check_draft, queue_message},
    store::Store,
    tx::{Config, Record, Tx},
};

const SERIES: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)";

pub(crate) struct Fixture {
    store: Store,
    me: Me,
    key: SigningKey,
    clock: Arc<Stopped>,
}

struct Stopped(Mutex<Time>);

impl Clock for Stopped {
    fn now(&self) -> Time {
        *self.0.lock().unwrap()
    }
}

impl Host for Stopped {
    fn clock(&self) -> &dyn Clock {
        self
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        rand::rng().fill_bytes(bytes);
    }
}

pub(crate) fn address(name: &str) -> Address {
    format!("{name}.localhost").parse().unwrap()
}

pub(crate) fn new_uri() -> ConversationUri {
    let id = Bytes::random(&mut rand::rng()).into();
    ConversationUri { authority: "localhost".parse().unwrap(), id }
}

impl Fixture {
    pub(crate) fn new(name: &str) -> Self {
        let clock = Arc::new(Stopped(Mutex::new(Time::from_secs(1_800_000_000))));
        let protection = Protection { name: "test", material: Box::new(|_, _| Ok(vec![1].into())) };
        let store =
            Store::open(Path::new(":memory:"), clock.clone(), &protection, Config::default())
                .unwrap();
        let address = address(name);
        let relay = Endpoints { domain: address.domain(), http: String::new(), ws: String::new() };
        let register = |tx: &Tx<'_>| {
            begin_registration(
                tx,
                &NewHome { address, relay, has_login: false, label: String::new() },
                false,
                None,
                None,
            )?;
            finish_registration(tx)?;
            load_me(tx)
        };
        let (me, _) = store.write(Durability::Unsynced, register).unwrap();
        Self { store, key: me.signing_seed.signing_key(), me, clock }
    }

    pub(crate) fn address(&self) -> &Address {
        &self.me.address
    }

    pub(crate) fn device(&self) -> DeviceId {
        self.me.device
    }

    pub(crate) fn key(&self) -> &SigningKey {
        &self.key
    }

    pub(crate) fn with<T>(&self, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> T {
        self.store.write(Durability::Unsynced, work).unwrap().0
    }

    /// Does what opening the store does.
    pub(crate) fn reopen(&self) {
        self.store.resume().unwrap();
    }

    pub(crate) fn queue(&self, chat: &Chat, text: &str) -> Result<MessageId> {
        let queue = |tx: &Tx<'_>| {
            queue_message(tx, chat, check_draft(tx, chat, &Draft::text(text))?, Vec::new())
        };
        Ok(self.store.write(Durability::Unsynced, queue)?.0.id)
    }

    /// Pins `other`'s keys.
    pub(crate) fn meet(&self, other: &Self) {
        let identity = VerifiedIdentity::check(other.with(own_identity), other.address()).unwrap();
        self.with(|tx| {
            let mut contact = load_contact(tx, other.address())?;
            adopt_identity(tx, &mut contact, identity)?;
            tx.put(&contact)
        });
    }

    pub(crate) fn advance(&self, by: Duration) {
        let mut now = self.clock.0.lock().unwrap();
        *now = *now + by;
    }

    /// The reasons of the `unreadable` events. It takes all events.
    pub(crate) fn unreadable(&self) -> Vec<String> {
        self.with(|tx| {
            let mut reasons = Vec::new();
            while let Some((row, event)) = next_event(tx, 0)? {
                delete_event(tx, row)?;
                if let Event::Unreadable { reason, .. } = event {
                    reasons.push(reason);
                }
            }
            Ok(reasons)
        })
    }
}

/// Rows that can only be counted, to bring a test to the edge of a bound at once.
impl Tx<'_> {
    pub(crate) fn fill<R: Record>(&self, count: u32) -> Result<usize> {
        let insert = "INSERT INTO records (kind, key, value) SELECT ?, randomblob(16), x'' FROM n";
        self.execute(&format!("{SERIES} {insert}"), (count, R::KIND))
    }

    pub(crate) fn fill_deferred(&self, kind: &str, count: u32) -> Result<usize> {
        let insert = "INSERT INTO deferred (kind, key, value) SELECT ?, randomblob(16), x'' FROM n";
        self.execute(&format!("{SERIES} {insert}"), (count, kind))
    }

    pub(crate) fn fill_outbox(&self, count: u32) -> Result<usize> {
        let insert = "INSERT INTO messages (state, key, id, chat, author, position, value, \
                      sent_at, stored_at, unread, incomplete) \
                      SELECT ?, randomblob(16), x'', x'', x'', x'', x'', 0, 0, 0, 0 FROM n";
        self.execute(&format!("{SERIES} {insert}"), (count, State::Queued as u8))
    }
}
