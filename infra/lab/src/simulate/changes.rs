//! The actions that change who is entitled to what. Each is tried until it has worked.

use anyhow::{Result, ensure};
use restante::{Client, DeviceId, GroupStanding, LinkOptions, Rights};
use restante_protocol::limits;

use super::{
    device::sync,
    model::Block,
    shape::NAMES,
    world::{GROUPS, World},
};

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
                Box::pin(self.revoke(linked)).await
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
        let id = client.device();
        let approve = async |first: Client| -> Result<()> {
            first.sync().await?;
            if !is_listed(&first, id)? {
                first.approve_device(&code).await?;
            }
            Ok(())
        };
        self.insist(first, approve).await?;
        let device = self.add_device(person, client, setup);
        self.insist(device, sync).await?;
        self.finish_setup(device).await
    }

    pub(super) async fn revoke(&mut self, device: usize) -> Result<()> {
        self.log(format!("{} is revoked", self.model.device_name(device)));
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
        self.model.retire(device);
        Ok(())
    }

    pub(super) async fn recover(&mut self, person: usize) -> Result<()> {
        self.log(format!("{} recovers on device {}", NAMES[person], self.devices.len()));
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
        let client = self.insist(self.first_device(person), recover).await?;
        for lost in self.model.devices_of(person) {
            self.observe_all(lost)?;
        }
        let device = self.add_device(person, client, setup);
        self.model.recover(device);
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

    /// Someone who did not make the group is invited, is removed, or leaves.
    pub(super) async fn change_membership(&mut self) -> Result<()> {
        let group = self.dice.below("group", GROUPS);
        let person = self.someone_else(group);
        if !self.model.is_member(group, person) {
            return self.invite(group, person).await;
        }
        let (uri, address) = (self.model.groups[group].clone(), self.model.people[person].clone());
        if self.dice.below("leaves", 2) == 0 {
            self.log(format!("{} leaves group {group}", NAMES[person]));
            let leave = async |client: Client| -> Result<()> {
                client.sync().await?;
                let standing = client.leave_group(&uri).await?.standing;
                ensure!(standing == GroupStanding::Gone, "the authority has not been told");
                Ok(())
            };
            let device = self.decider(person).await?;
            self.insist(device, leave).await?;
        } else {
            self.log(format!("{} is removed from group {group}", NAMES[person]));
            let remove = async |creator: Client| -> Result<()> {
                creator.sync().await?;
                if creator.refresh_group(&uri).await?.members.contains(&address) {
                    creator.remove_member(&uri, &address).await?;
                }
                Ok(())
            };
            let creator = self.decider(group).await?;
            self.insist(creator, remove).await?;
        }
        self.model.leave(group, person);
        Ok(())
    }

    pub(super) async fn invite(&mut self, group: usize, person: usize) -> Result<()> {
        if self.model.has_blocked(person, group) {
            return Ok(());
        }
        let name = self.model.person_name(person);
        self.log(format!("{name} is invited to group {group}, and joins"));
        let (creator, guest) = (self.decider(group).await?, self.decider(person).await?);
        // The invitation would count as delivered if only a sibling had room for it.
        self.make_room(&[guest]).await?;
        let uri = self.model.groups[group].clone();
        let make_link = async |guest: Client| -> Result<_> {
            let mut options = LinkOptions::default();
            options.invite = true;
            Ok(guest.create_link(options).await?)
        };
        let link = self.insist(guest, make_link).await?;
        let invite = async |creator: Client| -> Result<()> {
            creator.sync().await?;
            Ok(creator.invite(&uri, &link, Rights::MEMBER).await?)
        };
        self.insist(creator, invite).await?;
        self.model.join(group, person);
        let accept = async |guest: Client| -> Result<()> {
            guest.sync().await?;
            guest.accept_invitation(&uri).await?;
            let members = guest.refresh_group(&uri).await?.members;
            ensure!(members.contains(guest.address()), "the invitation gave no seat");
            Ok(())
        };
        self.insist(guest, accept).await
    }
}
