//! Nothing is stranded: a connected device gets its mail without asking for it.
//!
//! Catching up would hide a lost push, so each way of losing one is tried on its own at the end.

use std::time::Duration;

use anyhow::{Result, ensure};
use restante::{Client, Connection, ConnectionState, Draft, Query};
use restante_dev::{Call, Fault, Gate, Service};
use tokio::time::{sleep, timeout};

use super::{
    device::{HEARTBEAT, PAST_ANY_BACKOFF, sync},
    model::Place,
    world::World,
};

/// In real time. Only a failing run waits this long.
const PATIENCE: Duration = Duration::from_secs(20);
/// So long that no heartbeat or sweep can come to the rescue.
pub(super) const NO_HEARTBEAT: Duration = Duration::from_hours(1);
/// So long that the sender does not leave a held post for later.
const NO_TIMEOUT: Duration = Duration::from_hours(1);
pub(super) const POLL: Duration = Duration::from_millis(10);
/// Everyone has caught up, so little else can arrive with a message.
const NEWEST: usize = 20;
/// By the relay's clock.
const NUDGE_WITHIN: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Hazard {
    /// The device binds and drains while the post is about to put its entry.
    LateBind,
    FailedPush,
    FalseGone,
    LostFrame,
}

impl Hazard {
    fn fault(self, call: &Call, gate: &Gate) -> Option<Fault> {
        let pushes =
            |service: Service| call.service == service && call.body.contains(r#""type":"entry""#);
        match self {
            Self::LateBind => (call.operation == "PutItem" && call.body.contains(r#""S":"e_"#))
                .then(|| Fault::Hold(gate.clone())),
            Self::FailedPush => pushes(Service::Connections)
                .then_some(Fault::Error { status: 403, code: "ForbiddenException" }),
            Self::FalseGone => pushes(Service::Connections)
                .then_some(Fault::Error { status: 410, code: "GoneException" }),
            Self::LostFrame => pushes(Service::FrameOut).then_some(Fault::Drop),
        }
    }

    fn heartbeat(self) -> Duration {
        match self {
            Self::LateBind | Self::FailedPush => NO_HEARTBEAT,
            Self::FalseGone | Self::LostFrame => HEARTBEAT,
        }
    }
}

impl World {
    pub(super) async fn check_pushes(&mut self) -> Result<()> {
        // Where there is one, the reader is an account that has ended and is back.
        let mut readers = self.open_people();
        if readers.iter().any(|person| self.model.has_ever_ended(*person)) {
            readers.retain(|person| self.model.has_ever_ended(*person));
        }
        let reader = readers[self.dice.below("person", readers.len())];
        let author = self.someone_else(reader);
        let (from, to) = (self.first_device(author), self.first_device(reader));
        // Any repair that the pair still needs is done first.
        self.send_few(from, Place::Person(reader)).await?;
        if self.model.has_only_an_invitation(from, reader) {
            // An invitation dies with the device that made it, so they need a new one.
            Box::pin(self.introduce(reader, &[author])).await?;
            self.send_few(from, Place::Person(reader)).await?;
        }
        self.send_few(to, Place::Person(author)).await?;
        Box::pin(self.audit()).await?;
        // Each message below gets one sync, which must not skip it.
        self.relays.pass(PAST_ANY_BACKOFF).await;
        for hazard in [Hazard::LateBind, Hazard::FailedPush, Hazard::FalseGone, Hazard::LostFrame] {
            if self.model.violations.is_empty() {
                self.catch_up(&[to, from]).await?;
                self.push_past(hazard, from, to).await?;
            }
        }
        Ok(())
    }

    async fn push_past(&mut self, hazard: Hazard, from: usize, to: usize) -> Result<()> {
        let (number, gate) = (self.model.next_letter(), Gate::default());
        let (text, name) = (format!("m{number}"), self.model.device_name(to));
        self.log(format!("{text} is pushed to {name}, past {hazard:?}"));
        self.write(from, Place::Person(self.model.owner(to)), Draft::text(&text))?;
        ensure!(self.model.next_letter() > number, "a contact still cannot write to {name}");
        for stack in &self.relays.stacks {
            let gate = gate.clone();
            stack.on_call(move |call| hazard.fault(call, &gate));
        }
        let mut options = self.devices[to].setup.fresh_options();
        options.heartbeat = hazard.heartbeat();
        let listener = Client::open(options)?;
        let mut options = self.devices[from].setup.fresh_options();
        options.timeout = NO_TIMEOUT;
        let sender = Client::open(options)?;
        let connecting = async {
            if hazard == Hazard::LateBind {
                timeout(PATIENCE, gate.reached()).await.ok();
            }
            let connection = listener.connect();
            let is_live = timeout(PATIENCE, live(&connection)).await.is_ok();
            gate.open();
            (connection, is_live)
        };
        let sending = Box::pin(sync(sender));
        let ((connection, is_live), sent) = if hazard == Hazard::LateBind {
            tokio::join!(connecting, sending)
        } else {
            (connecting.await, sending.await)
        };
        sent?;
        ensure!(is_live, "{name} has no socket: {:?}", connection.state());
        self.relays.pass(NUDGE_WITHIN).await;
        match timeout(PATIENCE, arrival(&listener, &text)).await {
            Ok(Err(error)) => return Err(error),
            Ok(Ok(())) if !matches!(connection.state(), ConnectionState::Polling(_)) => {}
            _ => self.model.violate(&format!("stranded by {hazard:?}"), to, number),
        }
        drop(connection);
        for stack in &self.relays.stacks {
            stack.clear_faults();
        }
        tokio::task::yield_now().await;
        self.observe(to)?;
        self.observe(from)
    }
}

/// `Connection::ready` would also accept polling, which finds mail that no push has brought.
async fn live(connection: &Connection) {
    while !matches!(connection.state(), ConnectionState::Live) {
        sleep(POLL).await;
    }
}

async fn arrival(client: &Client, text: &str) -> Result<()> {
    let mut newest = Query::default();
    newest.limit = Some(NEWEST);
    while !client.history(&newest)?.iter().any(|message| message.text == text) {
        sleep(POLL).await;
    }
    Ok(())
}
