//! The everyday actions: writing, reading, deleting and listening.

use std::time::Duration;

use anyhow::{Context, Result};
use restante::{Draft, Error};
use tokio::time::{sleep, timeout};

use super::{
    device::HEARTBEAT,
    model::Place,
    shape::{NAMES, Shape},
    world::{GROUPS, World},
};

/// Too long for an entry, so that it travels as media.
const LONG_TEXT: usize = 12 * 1024;
/// For each message, so that no burst meets a rate limit that a person could not.
const TYPING: Duration = Duration::from_millis(200);
/// A lost frame leaves a socket waiting for much longer than a step should take.
const CONNECTING: Duration = Duration::from_millis(300);

impl World {
    /// One of the named people whose account is open.
    pub(super) fn someone_else(&mut self, person: usize) -> usize {
        let mut others = self.open_people();
        others.retain(|other| *other != person);
        others[self.dice.below("other", others.len())]
    }

    pub(super) fn any_place(&mut self, person: usize) -> Result<Place> {
        let people = (0..NAMES.len()).filter(|other| *other != person).map(Place::Person);
        let groups = (0..GROUPS).filter(|group| self.model.is_member(*group, person));
        let places: Vec<_> = people.chain(groups.map(Place::Group)).collect();
        self.dice.pick("place", &places).context("there is nobody to write to")
    }

    /// Writes a burst of letters, and makes one attempt to send them.
    pub(super) async fn send(&mut self, device: usize, place: Place) -> Result<()> {
        let reach = self.model.audience(self.model.owner(device), place).saturating_sub(1);
        let count = self.shape.burst(&mut self.dice, reach);
        self.compose(device, place, count).await?;
        self.try_sync(device).await
    }

    /// The same, with a short burst.
    pub(super) async fn send_few(&mut self, device: usize, place: Place) -> Result<()> {
        let count = Shape::short_burst(&mut self.dice);
        self.compose(device, place, count).await?;
        self.try_sync(device).await
    }

    /// Puts letters in a device's outbox.
    pub(super) async fn compose(
        &mut self,
        device: usize,
        place: Place,
        count: usize,
    ) -> Result<()> {
        if let Place::Person(to) = place
            && self.model.has_blocked(self.model.owner(device), to)
        {
            if self.model.blocked_on(device, to) {
                self.check_refusal(device, place);
            }
            return Ok(());
        }
        self.relays.pass(TYPING * u32::try_from(count)?).await;
        let first = self.model.next_letter();
        for _ in 0..count {
            let number = self.model.next_letter();
            let mut draft = Draft::text(format!("m{number}"));
            // Media is costly, so a long burst has little more of it than a short one.
            match self.dice.below("content", (10 * count).max(50)) {
                0 => draft.text.push_str(&".".repeat(LONG_TEXT)),
                1 | 2 => {
                    let path = self.relays.path(&format!("file-{number}"));
                    std::fs::write(&path, draft.text.repeat(1000))?;
                    draft.file = Some(path);
                }
                _ => {}
            }
            self.write(device, place, draft)?;
        }
        let written = self.model.next_letter() - first;
        let (from, to) = (self.model.device_name(device), self.model.place_name(place));
        self.log(format!("{from} writes {written} to {to}, from m{first} on"));
        Ok(())
    }

    fn check_refusal(&mut self, device: usize, blocked: Place) {
        let (from, to) = (self.model.device_name(device), self.model.place_name(blocked));
        self.log(format!("{from} tries to write to {to}, who is blocked"));
        let queued =
            self.devices[device].client.queue(&self.model.chat(blocked), Draft::text("no"));
        if !queued.is_err_and(|error| error.code() == "blocked") {
            self.model.violations.insert(format!("not blocked: {from} may write to {to}"));
        }
    }

    pub(super) fn write(&mut self, device: usize, place: Place, draft: Draft) -> Result<()> {
        let (text, file) = (draft.text.clone(), draft.file.clone());
        let id = match self.devices[device].client.queue(&self.model.chat(place), draft) {
            Ok(status) => status.id,
            Err(error) if self.may_refuse(device, place, &error) => return Ok(()),
            Err(error) => {
                let (from, to) = (self.model.device_name(device), self.model.place_name(place));
                return Err(error).context(format!("{from} cannot write to {to}"));
            }
        };
        self.files.extend(file.map(|path| (self.model.next_letter(), id, path)));
        self.model.write(device, place, id, text, self.relays.now());
        if self.devices[device].client.disappearing(&self.model.chat(place))?.is_some() {
            self.model.time_last_letter();
        }
        Ok(())
    }

    /// Whether a device may have yet to hear that its account has joined or has lifted a block, or
    /// that a contact is back. It may also have new keys to trust.
    pub(super) fn may_refuse(&self, device: usize, place: Place, error: &Error) -> bool {
        match place {
            Place::Group(_) => matches!(error.code(), "unknown_group" | "not_a_member"),
            Place::Person(to) => match error.code() {
                "blocked" => self.model.blocked_on_old_copy(device, to),
                "identity_changed" => self.model.has_yet_to_trust(device, to),
                "recipient_suspended" | "unknown_recipient" => self.model.has_ever_ended(to),
                _ => false,
            },
        }
    }

    pub(super) async fn read(&mut self, device: usize, place: Place) -> Result<()> {
        let (name, chat) = (self.model.device_name(device), self.model.place_name(place));
        self.log(format!("{name} reads {chat}, and syncs"));
        let person = self.model.owner(device);
        for message in self.devices[device].client.read(&self.model.chat(place))? {
            self.model.read(person, message.id);
        }
        self.try_sync(device).await
    }

    /// Deletes a few of the newest messages, which other devices are the likeliest to lack.
    pub(super) fn delete(&mut self, device: usize) -> Result<()> {
        let (count, mut letters) = (1 + self.dice.below("deletions", 6), Vec::new());
        for (number, id) in self.model.newest(device, count) {
            self.devices[device].client.delete_message(id)?;
            self.model.delete(device, number);
            letters.push(format!("m{number}"));
        }
        self.log(format!("{} deletes [{}]", self.model.device_name(device), letters.join(", ")));
        self.observe(device)
    }

    /// The device is connected while someone writes to it, and is killed before it has released.
    pub(super) async fn listen(&mut self, device: usize) -> Result<()> {
        let (person, name) = (self.model.owner(device), self.model.device_name(device));
        self.log(format!("{name} connects, for this step"));
        let connection = self.devices[device].client.connect();
        timeout(CONNECTING, connection.ready()).await.ok();
        let author = self.someone_else(person);
        self.send_few(self.first_device(author), Place::Person(person)).await?;
        sleep(2 * HEARTBEAT).await;
        drop(connection);
        tokio::task::yield_now().await;
        self.devices[device].reopen()?;
        self.relays.settle().await;
        self.observe(device)
    }

    /// A member of the crowd writes to its group, or reads it.
    pub(super) async fn stir_crowd(&mut self) -> Result<()> {
        let person = NAMES.len() + self.dice.below("guest", self.shape.crowd);
        let (device, group) = (self.first_device(person), Place::Group(0));
        if self.dice.below("writes", 2) == 0 {
            self.send_few(device, group).await
        } else {
            self.read(device, group).await
        }
    }
}
