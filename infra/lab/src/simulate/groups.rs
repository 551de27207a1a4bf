//! The actions that change a group's members and admins. Each is tried until it has worked.

use anyhow::{Result, ensure};
use restante::{Client, GroupStanding, LinkOptions, Rights};

use super::{
    shape::NAMES,
    world::{GROUPS, World},
};

impl World {
    /// An admin invites or removes someone else, or that person leaves.
    pub(super) async fn change_membership(&mut self) -> Result<()> {
        let group = self.dice.below("group", GROUPS);
        let Some(admin) = self.any_admin(group) else { return Ok(()) };
        let person = self.someone_else(admin);
        if !self.model.is_member(group, person) {
            Box::pin(self.invite(group, admin, person)).await
        } else if self.dice.below("leaves", 2) == 0 {
            Box::pin(self.leave(group, person)).await
        } else {
            Box::pin(self.remove(group, admin, person)).await
        }
    }

    /// An admin leaves, or appoints or demotes one, who may be the last.
    pub(super) async fn change_admins(&mut self) -> Result<()> {
        let group = self.dice.below("group", GROUPS);
        let Some(admin) = self.any_admin(group) else { return Ok(()) };
        let mut members = self.open_people();
        members.retain(|person| self.model.is_member(group, *person));
        let person = match self.dice.below("admin change", 3) {
            // The crowd stays, and so does a group's last member.
            0 if admin < NAMES.len() && members.len() > 1 => {
                return Box::pin(self.leave(group, admin)).await;
            }
            1 => admin,
            _ => self.dice.pick("member", &members).unwrap_or(admin),
        };
        let appoints = !self.model.admins(group).contains(&person);
        let (by, name) = (self.model.person_name(admin), self.model.person_name(person));
        let what = if appoints { "appoints" } else { "demotes" };
        self.log(format!("{by} {what} {name} in group {group}"));
        self.count(if appoints { "admins_appointed" } else { "admins_demoted" });
        let (uri, address) = (self.model.groups[group].clone(), self.model.people[person].clone());
        let rights = if appoints { Rights::ADMIN } else { Rights::MEMBER };
        let set_rights = async |admin: Client| -> Result<()> {
            admin.sync().await?;
            let roles = admin.refresh_group(&uri).await?.roles;
            if roles.get(&address).is_some_and(|rights| rights.is_admin()) != appoints {
                admin.set_rights(&uri, &address, rights).await?;
            }
            Ok(())
        };
        let device = self.decider(admin).await?;
        self.insist(device, set_rights).await?;
        self.model.set_admin(group, person, appoints);
        Ok(())
    }

    /// There is none if the group is empty, or its only admin is suspended.
    fn any_admin(&mut self, group: usize) -> Option<usize> {
        let mut admins = self.model.admins(group);
        admins.retain(|admin| self.model.is_open(*admin));
        self.dice.pick("admin", &admins)
    }

    async fn leave(&mut self, group: usize, person: usize) -> Result<()> {
        self.log(format!("{} leaves group {group}", NAMES[person]));
        if self.model.admins(group).contains(&person) {
            self.count("admins_left");
        }
        let uri = self.model.groups[group].clone();
        let leave = async |client: Client| -> Result<()> {
            client.sync().await?;
            let standing = client.leave_group(&uri).await?.standing;
            ensure!(standing == GroupStanding::Gone, "the authority has not been told");
            Ok(())
        };
        let device = self.decider(person).await?;
        self.insist(device, leave).await?;
        self.model.leave(group, person);
        Ok(())
    }

    async fn remove(&mut self, group: usize, admin: usize, person: usize) -> Result<()> {
        let by = self.model.person_name(admin);
        self.log(format!("{by} removes {} from group {group}", NAMES[person]));
        let (uri, address) = (self.model.groups[group].clone(), self.model.people[person].clone());
        let remove = async |admin: Client| -> Result<()> {
            admin.sync().await?;
            if admin.refresh_group(&uri).await?.members.contains(&address) {
                admin.remove_member(&uri, &address).await?;
            }
            Ok(())
        };
        let device = self.decider(admin).await?;
        self.insist(device, remove).await?;
        self.model.leave(group, person);
        Ok(())
    }

    pub(super) async fn invite(&mut self, group: usize, admin: usize, person: usize) -> Result<()> {
        if self.model.has_blocked(person, admin) {
            return Ok(());
        }
        // Until someone posts, the deleted account's seat may stand, and it has the same key.
        if self.model.is_back_with_old_key(person) {
            Box::pin(self.remove(group, admin, person)).await?;
        }
        let (host, guest) = (self.decider(admin).await?, self.decider(person).await?);
        Box::pin(self.trust(host, person)).await?;
        Box::pin(self.trust(guest, admin)).await?;
        let (by, name) = (self.model.person_name(admin), self.model.person_name(person));
        self.log(format!("{by} invites {name} to group {group}, who joins"));
        // The invitation would count as delivered if only a sibling had room for it.
        self.make_room(&[guest]).await?;
        let uri = self.model.groups[group].clone();
        let make_link = async |guest: Client| -> Result<_> {
            let mut options = LinkOptions::default();
            options.invite = true;
            Ok(guest.create_link(options).await?)
        };
        let link = self.insist(guest, make_link).await?;
        // A successor becomes an admin only once the last one has been found to be gone.
        let may_be_successor = (0..NAMES.len()).any(|other| self.model.has_ever_ended(other));
        let invite = async |host: Client| -> Result<()> {
            host.sync().await?;
            if may_be_successor {
                host.refresh_group(&uri).await?;
            }
            Ok(host.invite(&uri, &link, Rights::MEMBER).await?)
        };
        self.insist(host, invite).await?;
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

    /// Each member asks the authority, and must be shown the admins that the model has.
    pub(super) async fn check_admins(&mut self) -> Result<()> {
        for group in 0..GROUPS {
            let uri = self.model.groups[group].clone();
            // A successor may turn out to be gone too.
            let refresh = async |client: Client| -> Result<_> {
                loop {
                    let known = client.group(&uri)?.revision;
                    let shown = client.refresh_group(&uri).await?;
                    if shown.revision == known {
                        return Ok(shown);
                    }
                }
            };
            for member in self.model.members(group) {
                let device = self.first_device(member);
                let shown = self.insist(device, &refresh).await?;
                self.model.check_admins(device, group, &shown);
            }
        }
        Ok(())
    }
}
