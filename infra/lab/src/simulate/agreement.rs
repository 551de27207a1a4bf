//! The choices that hold for a whole account, and the check that its devices agree on them.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use restante::{Chat, Client, Error, ErrorCode, Query, Standing};
use restante_protocol::limits;

use super::{model::Place, world::World};

/// Longer than any run, so that neither a timer nor a retention deletes anything.
const AGES: Duration = limits::days(10_000);

impl World {
    /// The device changes a setting, the read-receipt policy, a timer or a group's preferences, or
    /// writes the backup.
    pub(super) async fn choose(&mut self, device: usize) -> Result<()> {
        let (person, step) = (self.model.owner(device), self.step);
        let (place, kind) = (self.any_place(person)?, self.dice.below("choice", 5));
        let (chat, span) = (self.model.chat(place), Some(AGES + Duration::from_secs(step)));
        let (name, about) = (self.model.device_name(device), self.model.place_name(place));
        self.log(format!("{name} makes choice {kind} about {about}"));
        let may_write = !matches!(place, Place::Person(to) if self.model.has_blocked(person, to));
        let choose = async |client: Client| -> Result<()> {
            match (kind, &chat) {
                (0, _) if may_write => client.set_disappearing(&chat, span).await?,
                (1, Chat::Group(uri)) => {
                    client
                        .set_group_preferences(uri, |it| it.collection = Some(step.to_string()))
                        .await?;
                }
                (1, _) => {
                    let mut policy = client.read_receipt_policy()?;
                    policy.disabled_for = [format!("step{step}.a.test").parse()?].into();
                    client.set_read_receipt_policy(&policy).await?;
                }
                (3.., _) => drop(client.back_up().await?),
                _ => drop(client.configure(|it| it.history_retention = span).await?),
            }
            Ok(())
        };
        let failure = self.attempt(device, choose).await?.err();
        let code =
            failure.as_ref().and_then(|it| it.downcast_ref::<Error>()).map(Error::error_code);
        if let Some(code @ (ErrorCode::BackupDamaged | ErrorCode::BackupRolledBack)) = code {
            self.model.violations.insert(format!("false alarm: {name} has {}", code.as_str()));
        }
        Ok(())
    }

    /// Describes each letter that a device lacks, and its account's backup or its handover has. Then
    /// each change to a letter that it lacks.
    pub(super) fn missing_history(&self) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for person in 0..self.model.people.len() {
            let Some(&first) = self.model.devices_of(person).first() else { continue };
            let has_backup = self.devices[first].client.has_backup()?;
            found.extend(self.model.missing_history(person, has_backup));
        }
        found.extend(self.missing_amendments()?);
        Ok(found)
    }

    /// Describes each thing that a device shows otherwise than its account's first.
    pub(super) fn disagreements(&self) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for person in 0..self.model.people.len() {
            let devices = self.model.devices_of(person);
            if devices.len() < 2 {
                continue;
            }
            let first = self.state_of(devices[0])?;
            for device in devices {
                let name = self.model.device_name(device);
                found.extend(
                    self.model.undeleted(device).map(|it| format!("not deleted: m{it} on {name}")),
                );
                for (what, value) in self.state_of(device)? {
                    if let Some(other) = first.get(&what).filter(|other| **other != value) {
                        found.push(format!(
                            "devices differ: {name} has {what} {value}, not {other}"
                        ));
                    }
                }
            }
        }
        Ok(found)
    }

    /// Each thing by its name. Which messages they have is compared apart.
    fn state_of(&self, device: usize) -> Result<BTreeMap<String, String>> {
        let (client, mut state) = (&self.devices[device].client, BTreeMap::new());
        let mut note =
            |what: String, value: &dyn std::fmt::Debug| state.insert(what, format!("{value:?}"));
        note("settings".into(), &client.settings()?);
        note("the backup".into(), &client.has_backup()?);
        note("the receipt policy".into(), &client.read_receipt_policy()?);
        let contacts = client.contacts()?;
        for address in &self.model.people {
            let standing = contacts.iter().find(|it| it.address == *address).map(|it| it.standing);
            note(format!("a block of {address}"), &(standing == Some(Standing::Blocked)));
            note(
                format!("the timer with {address}"),
                &client.disappearing(&address.clone().into())?,
            );
        }
        for group in client.groups()? {
            if group.standing == restante::GroupStanding::Member {
                note(format!("the preferences of {}", group.uri), &group.preferences);
            }
        }
        for uri in &self.model.groups {
            note(format!("the timer of {uri}"), &client.disappearing(&uri.clone().into())?);
        }
        for message in
            client.history(&Query::default())?.into_iter().filter(|it| it.missing.is_none())
        {
            note(format!("{} ({}) unread", message.id, message.from), &message.unread);
        }
        Ok(state)
    }
}
