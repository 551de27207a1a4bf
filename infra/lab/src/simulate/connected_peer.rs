//! A contact who stays connected through an ending, and goes on writing by the anonymous route.
//!
//! Any other writer has just caught up, and so has just read the change log.

use std::time::Duration;

use anyhow::Result;
use restante::{Client, Connection, Draft, Route, State};
use tokio::time::{Instant, sleep, timeout};

use super::{
    model::{NOTICE, Place},
    pushes::{NO_HEARTBEAT, POLL},
    world::{GROUPS, World},
};

/// In real time. A letter that takes longer, as in Lockdown, is left to a later sync.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct ConnectedPeer {
    device: usize,
    connection: Connection,
    /// The groups that it shares with the person.
    groups: Vec<usize>,
    is_anonymous: bool,
}

impl World {
    /// Connects a contact of this device's owner, unless a block or a new key is in the way.
    pub(super) async fn connect_peer(&mut self, ending: usize) -> Result<Option<ConnectedPeer>> {
        let person = self.model.owner(ending);
        let other = self.someone_else(person);
        let device = self.first_device(other);
        if self.model.has_blocked(person, other)
            || self.model.has_blocked(other, person)
            || self.model.has_yet_to_trust(device, person)
            || self.model.has_yet_to_trust(ending, other)
        {
            return Ok(None);
        }
        let active = self.injector.set_active(false);
        self.log(format!("{} connects, and stays so", self.model.device_name(device)));
        self.catch_up(&[device]).await?;
        if !self.writes_anonymously(device, person)? {
            for (from, to) in [(device, ending), (ending, device)] {
                self.write_text(from, Place::Person(self.model.owner(to)))?;
                self.catch_up(&[from, to]).await?;
            }
        }
        // With no heartbeat there is no periodic drain, so only the log's age makes it read again.
        let mut options = self.devices[device].setup.fresh_options();
        options.heartbeat = NO_HEARTBEAT;
        self.devices[device].client = Client::open(options)?;
        let connection = self.devices[device].client.connect();
        timeout(PATIENCE, connection.ready()).await.ok();
        self.model.connected = Some(device);
        self.post(device, Place::Person(person)).await?;
        self.injector.set_active(active);
        let is_shared = |group: &usize| {
            self.model.is_member(*group, person) && self.model.is_member(*group, other)
        };
        let groups = (0..GROUPS).filter(is_shared).collect();
        let is_anonymous = self.writes_anonymously(device, person)?;
        Ok(Some(ConnectedPeer { device, connection, groups, is_anonymous }))
    }

    /// The peer writes once the notice is over, and often before. Then whatever has ended syncs.
    pub(super) async fn write_past_the_end(
        &mut self,
        peer: ConnectedPeer,
        person: usize,
    ) -> Result<()> {
        let ConnectedPeer { device, connection, groups, is_anonymous } = peer;
        let active = self.injector.set_active(false);
        if self.dice.below("writes at once", 2) == 0 {
            self.post(device, Place::Person(person)).await?;
        }
        self.log("five minutes pass");
        self.relays.pass(NOTICE).await;
        self.post(device, Place::Person(person)).await?;
        if let Some(group) = self.dice.pick("shared group", &groups) {
            self.post(device, Place::Group(group)).await?;
        }
        if is_anonymous {
            self.count("late_anonymous_sends");
        }
        drop(connection);
        self.model.connected = None;
        tokio::task::yield_now().await;
        self.devices[device].reopen()?;
        self.relays.settle().await;
        self.observe(device)?;
        for stopped in self.model.stopped() {
            if self.model.owner(stopped) == person {
                self.sync_stopped(stopped).await?;
            }
        }
        self.injector.set_active(active);
        Ok(())
    }

    fn writes_anonymously(&self, device: usize, to: usize) -> Result<bool> {
        let (contacts, address) = (self.devices[device].client.contacts()?, &self.model.people[to]);
        Ok(contacts.iter().any(|it| it.address == *address && it.route == Route::Anonymous))
    }

    /// Writes a letter, and leaves the sending to the connection.
    async fn post(&mut self, device: usize, place: Place) -> Result<()> {
        if self.write_text(device, place)? {
            let (client, deadline) = (&self.devices[device].client, Instant::now() + PATIENCE);
            let id = self.model.id_of(self.model.next_letter() - 1);
            while client.status(id)?.state == State::Queued && Instant::now() < deadline {
                sleep(POLL).await;
            }
        }
        self.relays.settle().await;
        self.observe(device)
    }

    /// Returns whether the device took it.
    fn write_text(&mut self, device: usize, place: Place) -> Result<bool> {
        let number = self.model.next_letter();
        self.write(device, place, Draft::text(format!("m{number}")))?;
        let is_taken = self.model.next_letter() > number;
        let (from, to) = (self.model.device_name(device), self.model.place_name(place));
        let what = if is_taken { "writes" } else { "may not write" };
        self.log(format!("{from} {what} m{number} to {to}"));
        Ok(is_taken)
    }
}
