//! Copying stores and relays, and going back to those copies, whatever has happened in between.

use anyhow::Result;

use super::{shape::Shape, world::World};

impl World {
    /// The copy is taken as the store is, or after a sync, or with letters in its outbox.
    pub(super) async fn back_up(&mut self, device: usize) -> Result<()> {
        match self.dice.below("before the backup", 4) {
            0 => self.catch_up(&[device]).await?,
            1 => {
                let place = self.any_place(self.model.owner(device))?;
                let count = Shape::short_burst(&mut self.dice);
                self.compose(device, place, count).await?;
            }
            _ => {}
        }
        self.copy_store(device)
    }

    pub(super) fn copy_store(&mut self, device: usize) -> Result<()> {
        self.log(format!("{} is backed up", self.model.device_name(device)));
        self.observe_all(device)?;
        self.devices[device].back_up(&self.relays.path(&format!("copy-{}", self.step)))?;
        self.model.back_up(device);
        Ok(())
    }

    /// Restores any device that has a backup, which it keeps. One that is retired stays so.
    pub(super) fn roll_back(&mut self) -> Result<()> {
        let has_backup = |device: &usize| self.devices[*device].backup.is_some();
        let candidates: Vec<_> = (0..self.devices.len()).filter(has_backup).collect();
        let Some(device) = self.dice.pick("restored", &candidates) else { return Ok(()) };
        self.observe_all(device)?;
        self.restore_store(device)
    }

    pub(super) fn restore_store(&mut self, device: usize) -> Result<()> {
        self.log(format!("{} is restored from its backup", self.model.device_name(device)));
        self.devices[device].roll_back(&self.relays.path(&format!("home-{}", self.step)))?;
        self.model.roll_back(device);
        self.observe_all(device)
    }

    pub(super) async fn copy_relays(&mut self) -> Result<()> {
        self.log("the durable tables are copied");
        for (relay, copy) in self.copies.iter_mut().enumerate() {
            *copy = self.relays.copy(relay).await?;
        }
        Ok(())
    }

    pub(super) async fn restore_relay(&mut self, relay: usize) -> Result<()> {
        self.log(format!("{} is restored", self.relays.stacks[relay].domain()));
        self.relays.restore(relay, &self.copies[relay]).await
    }
}
