//! Choosing a step's action. To add one, give it a variant, a weight and a case.

use std::time::Duration;

use anyhow::{Context, Result};
use restante::Client;

use super::{
    endings::Ending,
    shape::Mix,
    world::{World, relay_of},
};

const SKEW_MINUTES: [i64; 5] = [-50, -10, 0, 10, 50];
/// One step in so many also reads its device's whole history.
const FULL_READ_EVERY: u64 = 10;

#[derive(Clone, Copy)]
enum Action {
    Send,
    Sync,
    Read,
    Delete,
    Choose,
    Listen,
    Crowd,
    Wait,
    Rotate,
    Block,
    LinkOrRevoke,
    Recover,
    SendAndVanish,
    Reset,
    Suspend,
    DeleteAccount,
    Reopen,
    Trust,
    SyncStopped,
    Membership,
    Admins,
    BackUp,
    RollBack,
    CopyRelays,
    RestoreRelay,
    Absence,
    FillInbox,
    Skew,
    WipeQueues,
    LeakQuotas,
    CollectExpired,
    ColdStart,
}

const WEIGHTS: &[(Action, usize)] = &[
    (Action::Send, 74),
    (Action::Choose, 6),
    (Action::Sync, 14),
    (Action::Read, 12),
    (Action::Delete, 6),
    (Action::Listen, 8),
    (Action::Crowd, 10),
    (Action::Wait, 8),
    (Action::Rotate, 2),
    (Action::Block, 3),
    (Action::LinkOrRevoke, 5),
    (Action::Recover, 1),
    (Action::SendAndVanish, 2),
    (Action::Reset, 1),
    (Action::Suspend, 1),
    (Action::DeleteAccount, 1),
    (Action::Reopen, 8),
    (Action::Trust, 8),
    (Action::SyncStopped, 3),
    (Action::Membership, 6),
    (Action::Admins, 3),
    (Action::BackUp, 5),
    (Action::RollBack, 4),
    (Action::CopyRelays, 1),
    (Action::RestoreRelay, 1),
    (Action::Absence, 1),
    (Action::FillInbox, 4),
    (Action::Skew, 2),
    (Action::WipeQueues, 3),
    (Action::LeakQuotas, 1),
    (Action::CollectExpired, 1),
    (Action::ColdStart, 1),
];

impl Action {
    /// What its weight is multiplied by.
    fn boost(self, mix: Mix) -> usize {
        let is_upheaval = matches!(
            self,
            Self::Block
                | Self::LinkOrRevoke
                | Self::Recover
                | Self::SendAndVanish
                | Self::Reset
                | Self::Suspend
                | Self::DeleteAccount
                | Self::BackUp
                | Self::RollBack
                | Self::CopyRelays
                | Self::RestoreRelay
        );
        if is_upheaval && mix == Mix::Eventful { 3 } else { 1 }
    }
}

impl World {
    pub(super) async fn act(&mut self) -> Result<()> {
        let weighted = WEIGHTS
            .iter()
            .flat_map(|&(action, n)| std::iter::repeat_n(action, n * action.boost(self.shape.mix)));
        let action = self.dice.pick("action", &weighted.collect::<Vec<_>>());
        let device = self.any_device()?;
        let (person, name) = (self.model.owner(device), self.model.device_name(device));
        let relay = relay_of(person);
        let domain = self.relays.stacks[relay].domain().to_owned();
        let (untrusted, stopped) = (self.untrusted(device), self.model.stopped());
        match action.context("there is no action")? {
            Action::Send => {
                let place = self.any_place(person)?;
                self.send(device, place).await?;
            }
            Action::Crowd if self.shape.crowd > 0 => Box::pin(self.stir_crowd()).await?,
            Action::Reopen if self.model.closed.is_some() => {
                Box::pin(self.reopen_account()).await?
            }
            Action::Trust if !untrusted.is_empty() => {
                Box::pin(self.trust(device, untrusted[0])).await?;
            }
            Action::SyncStopped if !stopped.is_empty() => {
                let device = stopped[self.dice.below("stopped", stopped.len())];
                self.sync_stopped(device).await?;
            }
            Action::Sync | Action::Crowd | Action::Reopen | Action::Trust | Action::SyncStopped => {
                self.log(format!("{name} syncs"));
                self.try_sync(device).await?;
            }
            Action::Read => {
                let place = self.any_place(person)?;
                self.read(device, place).await?;
            }
            Action::Delete => self.delete(device)?,
            Action::Choose => Box::pin(self.choose(device)).await?,
            Action::Listen => Box::pin(self.listen(device)).await?,
            Action::Wait => {
                let minutes = 1 << self.dice.below("minutes", 7);
                self.log(format!("everyone is offline for {minutes} minutes"));
                self.relays.pass(Duration::from_mins(minutes)).await;
            }
            Action::Rotate => {
                self.log(format!("{name} rotates its token and mailboxes"));
                let rotate = async |client: Client| -> Result<()> { Ok(client.rotate().await?) };
                self.attempt(device, rotate).await?.ok();
            }
            Action::Block if self.model.block.is_some() => Box::pin(self.unblock()).await?,
            Action::Block => Box::pin(self.block(person)).await?,
            Action::LinkOrRevoke => Box::pin(self.link_or_revoke(device)).await?,
            Action::Recover => Box::pin(self.end(person, Ending::Recovery)).await?,
            Action::Reset => Box::pin(self.end(person, Ending::Reset)).await?,
            Action::Suspend => Box::pin(self.end(person, Ending::Suspension)).await?,
            Action::DeleteAccount => Box::pin(self.end(person, Ending::Deletion)).await?,
            Action::SendAndVanish => Box::pin(self.send_and_vanish(device)).await?,
            Action::Membership => Box::pin(self.change_membership()).await?,
            Action::Admins => Box::pin(self.change_admins()).await?,
            Action::BackUp => Box::pin(self.back_up(device)).await?,
            Action::RollBack => self.roll_back()?,
            Action::CopyRelays => self.copy_relays().await?,
            Action::RestoreRelay => Box::pin(self.restore_relay(relay)).await?,
            Action::Absence => Box::pin(self.go_away(device)).await?,
            Action::FillInbox => Box::pin(self.fill_inbox(device)).await?,
            Action::Skew => {
                let minutes = SKEW_MINUTES[self.dice.below("skew", SKEW_MINUTES.len())];
                self.log(format!("the clock of {name} is {minutes} minutes fast"));
                self.devices[device].skew(minutes);
                if minutes != 0 {
                    self.injector.note("clock-skew");
                }
            }
            Action::WipeQueues => {
                self.log(format!("{domain} loses all of SQS"));
                self.injector.note("sqs-wipe");
                self.relays.stacks[relay].wipe_queues().await;
            }
            Action::LeakQuotas => {
                self.log(format!("every queue of {domain} looks full"));
                self.injector.note("quota-leak");
                self.relays.leak_quotas(relay).await?;
            }
            Action::CollectExpired => {
                self.log(format!("TTL runs on {domain}"));
                self.relays.collect_expired(relay).await?;
            }
            Action::ColdStart => {
                self.log(format!("the functions of {domain} start cold"));
                self.relays.stacks[relay].cold_start();
            }
        }
        if self.step.is_multiple_of(FULL_READ_EVERY) {
            self.observe_all(device)?;
        }
        Ok(())
    }

    /// An active device of one of the named people whose account is open.
    pub(super) fn any_device(&mut self) -> Result<usize> {
        let people = self.open_people();
        let person = people[self.dice.below("person", people.len())];
        self.dice.pick("device", &self.model.devices_of(person)).context("no device is left")
    }
}
