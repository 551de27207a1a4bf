//! Turns faults on and off, kills clients, and keeps count.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use restante_dev::{
    Call, Fault, Service, Stack, lock,
    random_faults::{RandomFaults, Spec, is_aws},
};
use restante_protocol::{QueueId, api::mailbox::DrainMailboxes};
use tokio::sync::Notify;

pub(super) struct Injector {
    state: Mutex<State>,
    killed: Notify,
}

struct State {
    faults: RandomFaults,
    active: bool,
    /// The HTTP requests that are left before the client is killed.
    fuse: Option<usize>,
    aws_calls: u64,
    struck: BTreeMap<String, u64>,
    /// While drains are watched, the mailboxes that they have named.
    drained: Option<BTreeSet<QueueId>>,
}

impl Injector {
    pub(super) fn new(spec: Spec, seed: u64) -> Arc<Self> {
        let state = State {
            faults: RandomFaults::new(spec, seed),
            active: true,
            fuse: None,
            aws_calls: 0,
            struck: BTreeMap::new(),
            drained: None,
        };
        Arc::new(Self { state: Mutex::new(state), killed: Notify::new() })
    }

    pub(super) fn attach(self: &Arc<Self>, stack: &Stack) {
        let this = Arc::clone(self);
        stack.on_call(move |call| this.decide(call));
    }

    pub(super) fn turn_to(&self, step: u64) {
        lock(&self.state).faults.turn_to(step);
    }

    pub(super) fn is_active(&self) -> bool {
        lock(&self.state).active
    }

    /// Returns the setting before.
    pub(super) fn set_active(&self, active: bool) -> bool {
        std::mem::replace(&mut lock(&self.state).active, active)
    }

    /// Counts a fault that was brought about elsewhere.
    pub(super) fn note(&self, name: &str) {
        lock(&self.state).note(name);
    }

    /// How often each fault has struck since this was last called.
    pub(super) fn take_struck(&self) -> BTreeMap<String, u64> {
        std::mem::take(&mut lock(&self.state).struck)
    }

    pub(super) fn watch_drains(&self) {
        lock(&self.state).drained = Some(BTreeSet::new());
    }

    /// The mailboxes that were drained since [`Self::watch_drains`], which this ends.
    pub(super) fn take_drained(&self) -> BTreeSet<QueueId> {
        lock(&self.state).drained.take().unwrap_or_default()
    }

    /// Those that functions made while faults were active.
    pub(super) fn aws_calls(&self) -> u64 {
        lock(&self.state).aws_calls
    }

    /// Cancels `work` once `fuse` requests have passed and the next has reached a relay, which
    /// still carries it out.
    pub(super) async fn unless_killed<T>(
        &self,
        fuse: Option<usize>,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let killed = self.killed.notified();
        lock(&self.state).fuse = fuse;
        let outcome = tokio::select! {
            biased;
            () = killed => None,
            done = work => Some(done),
        };
        lock(&self.state).fuse = None;
        outcome
    }

    fn decide(&self, call: &Call) -> Option<Fault> {
        let mut state = lock(&self.state);
        if let Some(drained) = state.drained.as_mut()
            && call.operation == "POST /mailboxes/drain"
            && let Ok(drain) = serde_json::from_str::<DrainMailboxes>(&call.body)
        {
            drained.extend(drain.mailboxes.iter().map(|probe| probe.drain_key.queue()));
        }
        if !state.active {
            return None;
        }
        state.aws_calls += u64::from(is_aws(call));
        if call.service == Service::Http
            && let Some(left) = state.fuse
        {
            state.fuse = left.checked_sub(1);
            if left == 0 {
                state.note("client-kill");
                self.killed.notify_waiters();
                return None;
            }
        }
        let mut struck = None;
        let fault = state.faults.choose(call, |kind| struck = Some(kind));
        if let Some(kind) = struck {
            state.note(&kind.to_string());
        }
        fault
    }
}

impl State {
    fn note(&mut self, name: &str) {
        *self.struck.entry(name.to_owned()).or_default() += 1;
    }
}
