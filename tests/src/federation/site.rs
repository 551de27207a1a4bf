//! Relays in this process. They share one clock, which moves only when the test moves it.

use std::{ops::Deref, sync::Arc};

use restante::Registration;
use restante_dev::{Fault, Service, Stack, TestClock};
use restante_protocol::{
    Clock, QueueId,
    api::{Call, queue::Mail},
};

use super::{
    front::{Front, fronts},
    wire::{KEYS_FILE, Signer, Target},
};
use crate::support::{Person, World, queues::first_page, scratch, trace::requests};

pub(crate) struct Site {
    world: World,
    pub(super) front: Front,
    options: restante_dev::Options,
    /// The value of `RESTANTE_RELAYS`.
    pub(crate) map: String,
}

/// `a.test`, `b.test` and so on, which federate with each other.
pub(super) async fn sites<const N: usize>() -> [Site; N] {
    sites_with(|_| {}).await
}

pub(crate) async fn sites_with<const N: usize>(
    configure: impl Fn(&mut restante_dev::Options),
) -> [Site; N] {
    let (fronts, map) = fronts::<N>();
    let clock = Arc::new(TestClock::new());
    clock.freeze();
    let mut sites = Vec::new();
    for front in fronts {
        let folder = scratch();
        let mut options = restante_dev::Options::new(folder.path().join("relay"));
        options.domain = front.domain.to_owned();
        options.public_url = Some(front.url.clone());
        options.clock = Arc::clone(&clock);
        options.variables.insert("RESTANTE_RELAYS".to_owned(), map.clone());
        configure(&mut options);
        let stack = Stack::start(options.clone()).await.unwrap();
        front.open(stack.address());
        sites.push(Site { world: World { stack, folder }, front, options, map: map.clone() });
    }
    sites.try_into().unwrap_or_else(|_| panic!("each front has a site"))
}

impl Deref for Site {
    type Target = World;
    fn deref(&self) -> &World {
        &self.world
    }
}

impl Site {
    /// Registers someone who can reach the other sites.
    pub(crate) async fn resident(&self, name: &str) -> Person {
        self.resident_with(name, |_, _| {}).await
    }

    pub(super) async fn resident_with(
        &self,
        name: &str,
        configure: impl FnOnce(&mut restante::Options, &mut Registration),
    ) -> Person {
        let mut options = self.world.options(name);
        options.relays = Some(self.map.parse().unwrap());
        let mut registration = Registration::new(name, self.stack.http());
        configure(&mut options, &mut registration);
        self.register(options, registration).await
    }

    /// Registers someone whose map of relays has `decoy` for the other relay. What they send
    /// straight to that relay goes no further, and the decoy counts it.
    pub(super) async fn walled_in(&self, name: &str, decoy: &Front) -> Person {
        let map = format!("{},{}", self.front.entry(), decoy.entry());
        self.resident_with(name, |options, _| options.relays = Some(map.parse().unwrap())).await
    }

    /// Undoes `front.close()`.
    pub(super) fn come_back(&self) {
        self.front.open(self.stack.address());
    }

    /// Restarts the relay with these server keys.
    pub(super) async fn with_keys(self, ring: &serde_json::Value) -> Self {
        let Self { world: World { stack, folder }, front, options, map } = self;
        front.close();
        stack.stop().await;
        std::fs::write(options.data.join(KEYS_FILE), ring.to_string()).unwrap();
        let stack = Stack::start(options.clone()).await.unwrap();
        front.open(stack.address());
        Self { world: World { stack, folder }, front, options, map }
    }

    pub(super) fn signer(&self) -> Signer {
        Signer::relay(self.front.domain, &self.options.data)
    }

    pub(super) fn target(&self) -> Target<'_> {
        Target { domain: self.front.domain, url: &self.front.url, now: self.stack.clock().now() }
    }

    pub(super) fn requests<C: Call>(&self) -> Vec<C> {
        requests(&self.stack)
    }

    /// Applies `fault` to every request for `route`.
    pub(super) fn spoil(&self, route: &'static str, fault: Fault) {
        self.stack.on_call(move |call| {
            (call.service == Service::Http && call.operation == route).then(|| fault.clone())
        });
    }

    /// What the relay holds in an inbox, before any client has weeded out duplicates.
    pub(super) async fn waiting(&self, inbox: QueueId) -> Vec<Mail> {
        first_page(&self.stack, inbox).await.into_iter().map(|entry| entry.mail).collect()
    }
}
