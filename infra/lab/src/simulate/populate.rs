//! Setting up a seed's people, devices and groups, without faults.

use anyhow::Result;
use restante::{Client, GroupOptions, LinkOptions};

use super::{
    shape::NAMES,
    world::{GROUPS, World, relay_of},
};

impl World {
    /// Nobody has written to anybody yet, so first contact happens under faults.
    pub(super) async fn populate(&mut self) -> Result<()> {
        self.injector.set_active(false);
        for name in NAMES {
            Box::pin(self.register(name)).await?;
        }
        for (person, name) in NAMES.into_iter().enumerate() {
            let habits = self.shape.habits_of(person);
            self.log(format!("{} has {habits:?}", name));
            if habits.invite_only {
                let others: Vec<_> = (0..NAMES.len()).filter(|other| *other != person).collect();
                Box::pin(self.introduce(person, &others)).await?;
            }
        }
        for group in 0..GROUPS {
            let create = async |client: Client| -> Result<_> {
                Ok(client.create_group(GroupOptions::new("Simulated")).await?.uri)
            };
            let uri = self.insist(self.first_device(group), create).await?;
            self.model.groups.push(uri);
            self.model.join(group, group);
            self.model.set_admin(group, group, true);
            for guest in [group + 1, group + 2] {
                Box::pin(self.invite(group, group, guest)).await?;
            }
        }
        for number in 0..self.shape.crowd {
            let person = Box::pin(self.register(&format!("guest{number}"))).await?;
            Box::pin(self.invite(0, 0, person)).await?;
        }
        for person in 0..NAMES.len() {
            for _ in 0..self.shape.habits_of(person).first_links {
                Box::pin(self.link(person)).await?;
            }
        }
        self.copy_relays().await?;
        self.injector.set_active(true);
        Ok(())
    }

    /// Returns the new person.
    async fn register(&mut self, name: &str) -> Result<usize> {
        let (person, setup) = (self.model.people.len(), self.setup());
        let mut registration = self.relays.registration(relay_of(person), name).await?;
        registration.invite_only = self.shape.habits_of(person).invite_only;
        let (client, phrase) =
            Box::pin(Client::register(setup.fresh_options(), registration)).await?;
        self.model.people.push(client.address().clone());
        self.phrases.push(phrase.as_str().to_owned());
        let device = self.add_device(person, client, setup);
        self.finish_setup(device).await?;
        Ok(person)
    }

    /// The others add an invite-only account by its link.
    pub(super) async fn introduce(&mut self, person: usize, others: &[usize]) -> Result<()> {
        let make_link = async |client: Client| -> Result<_> {
            Ok(client.create_link(LinkOptions::default()).await?)
        };
        let link = self.insist(self.first_device(person), make_link).await?;
        for other in others {
            let add = async |client: Client| -> Result<()> { Ok(client.add_contact(&link).await?) };
            self.insist(self.first_device(*other), add).await?;
        }
        Ok(())
    }
}
