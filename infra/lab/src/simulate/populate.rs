//! Setting up a seed's people, devices and groups, without faults.

use anyhow::Result;
use restante::{Client, GroupOptions, LinkOptions, Registration};

use super::{
    shape::NAMES,
    world::{GROUPS, World},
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
                Box::pin(self.introduce(person)).await?;
            }
        }
        for group in 0..GROUPS {
            let create = async |client: Client| -> Result<_> {
                Ok(client.create_group(GroupOptions::new("Simulated")).await?.uri)
            };
            let uri = self.insist(self.first_device(group), create).await?;
            self.model.groups.push(uri);
            self.model.join(group, group);
            for guest in [group + 1, group + 2] {
                Box::pin(self.invite(group, guest)).await?;
            }
        }
        for number in 0..self.shape.crowd {
            let person = Box::pin(self.register(&format!("guest{number}"))).await?;
            Box::pin(self.invite(0, person)).await?;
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
        let mut registration = Registration::new(name, self.url(person));
        registration.invite_only = self.shape.habits_of(person).invite_only;
        let (client, phrase) =
            Box::pin(Client::register(setup.fresh_options(), registration)).await?;
        self.model.people.push(client.address().clone());
        self.phrases.push(phrase.as_str().to_owned());
        let device = self.add_device(person, client, setup);
        self.finish_setup(device).await?;
        Ok(person)
    }

    /// The other named people add an invite-only account by its link.
    async fn introduce(&mut self, person: usize) -> Result<()> {
        let make_link = async |client: Client| -> Result<_> {
            Ok(client.create_link(LinkOptions::default()).await?)
        };
        let link = self.insist(self.first_device(person), make_link).await?;
        for other in (0..NAMES.len()).filter(|other| *other != person) {
            let add = async |client: Client| -> Result<()> { Ok(client.add_contact(&link).await?) };
            self.insist(self.first_device(other), add).await?;
        }
        Ok(())
    }
}
