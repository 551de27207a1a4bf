//! The actions that change devices and blocks. Each is tried until it has worked.

use anyhow::Result;
use restante::{Client, DeviceId};
use restante_protocol::limits;

use super::{device::sync, endings::Ending, model::Block, shape::NAMES, world::World};

fn is_listed(client: &Client, id: DeviceId) -> Result<bool> {
    Ok(client.devices()?.iter().any(|listed| listed.device == id))
}

impl World {
    /// Links another device for this one's owner, or revokes one, within what they like to have.
    pub(super) async fn link_or_revoke(&mut self, device: usize) -> Result<()> {
        let person = self.model.owner(device);
        let devices = self.model.devices_of(person);
        let has_room = devices.len() < self.shape.habits_of(person).most_devices;
        match self.dice.pick("revoked", &devices[1..]) {
            Some(linked) if !has_room || self.dice.below("revokes", 3) == 0 => {
                Box::pin(self.end(person, Ending::Revocation(linked))).await
            }
            _ => Box::pin(self.link(person)).await,
        }
    }

    pub(super) async fn link(&mut self, person: usize) -> Result<()> {
        self.log(format!("{} links device {}", NAMES[person], self.devices.len()));
        let (first, setup, url) = (self.decider(person).await?, self.setup(), self.url(person));
        let request = async |_: Client| -> Result<_> {
            Ok(Client::request_device(setup.fresh_options(), NAMES[person], &url).await?)
        };
        let (client, code) = self.insist(first, request).await?;
        let (id, handed) = (client.device(), self.model.lasting(first));
        let approve = async |first: Client| -> Result<()> {
            first.sync().await?;
            if !is_listed(&first, id)? {
                first.approve_device(&code).await?;
            }
            Ok(())
        };
        self.insist(first, approve).await?;
        let device = self.add_device(person, client, setup);
        self.model.hand_over(first, device, handed);
        self.insist(device, sync).await?;
        self.finish_setup(device).await
    }

    pub(super) async fn revoke(&mut self, device: usize) -> Result<()> {
        self.log(format!("{} is revoked", self.model.device_name(device)));
        self.count("revocations");
        let id = self.devices[device].client.device();
        let revoke = async |first: Client| -> Result<()> {
            first.sync().await?;
            if is_listed(&first, id)? {
                first.revoke_device(id).await?;
            }
            Ok(())
        };
        let first = self.decider(self.model.owner(device)).await?;
        self.insist(first, revoke).await?;
        self.observe_all(device)?;
        self.model.retire(device, self.relays.now());
        Ok(())
    }

    pub(super) async fn recover(&mut self, person: usize) -> Result<()> {
        self.log(format!("{} recovers on device {}", NAMES[person], self.devices.len()));
        self.count("recoveries");
        let (setup, url, phrase) = (self.setup(), self.url(person), self.phrases[person].clone());
        let recover = async |_: Client| -> Result<Client> {
            match Client::recover(setup.fresh_options(), NAMES[person], &url, &phrase).await {
                // An earlier try got as far as its first sync.
                Err(error) if error.code() == "already_initialized" => {
                    let client = Client::open(setup.fresh_options())?;
                    client.sync().await?;
                    Ok(client)
                }
                client => Ok(client?),
            }
        };
        let client = self.insist(self.model.newest_device(person), recover).await?;
        for lost in self.model.devices_of(person) {
            self.observe_all(lost)?;
        }
        let device = self.add_device(person, client, setup);
        self.model.recover(device, self.relays.now());
        self.observe(device)?;
        self.finish_setup(device).await
    }

    pub(super) async fn block(&mut self, person: usize) -> Result<()> {
        let (device, whom) = (self.decider(person).await?, self.someone_else(person));
        self.log(format!("{} blocks {}", NAMES[person], NAMES[whom]));
        let address = self.model.people[whom].clone();
        let block = async |client: Client| -> Result<()> { Ok(client.block(&address).await?) };
        self.insist(device, block).await?;
        self.model.begin_block(device, whom);
        Ok(())
    }

    /// A device throws mail away until it has heard that the block is over, so they all do at once.
    pub(super) async fn unblock(&mut self) -> Result<()> {
        let Some(Block { by, whom }) = self.model.block else { return Ok(()) };
        self.log(format!("{} unblocks {}", NAMES[by], NAMES[whom]));
        let (devices, address) = (self.model.devices_of(by), self.model.people[whom].clone());
        self.make_room(&devices).await?;
        // Past the backoff from a sibling that was full.
        self.relays.pass(limits::MINUTE).await;
        let first = self.decider(by).await?;
        self.model.end_block();
        let accept = async |client: Client| -> Result<()> { Ok(client.accept(&address).await?) };
        self.insist(first, accept).await?;
        // Twice, since a sibling's link may have to be restarted first.
        self.catch_up(&devices).await?;
        self.catch_up(&devices).await
    }
}
