//! Taking back from devices what a restore of the durable table has lost, and no journal has.

use restante_protocol::{
    Code, DeviceId, Problem, QueueId,
    api::{Done, account::RestoreDevices},
    identity::Identity,
    limits,
};
use restante_runtime::{
    auth::{check_not_suspended, unknown_device},
    http::Request,
};
use restante_store::accounts::Account;

use crate::{Directory, devices::check_prekeys};

impl Directory {
    pub(crate) async fn restore_devices(
        &self,
        request: &Request,
        call: RestoreDevices,
    ) -> Result<Done, Problem> {
        let (store, new) = (&self.context.store, &call.keys.identity);
        let signer = self.context.signer(request)?;
        Problem::at_most(
            "devices",
            new.devices.len().max(call.keys.prekeys.len()),
            limits::DEVICES,
        )?;
        // The transit table is not restored, so it still knows who was registered and not revoked.
        let inbox = QueueId::inbox(&new.address, DeviceId::of(&signer.key));
        if signer.address != new.address
            || !new.lists(&signer.key)
            || new.verify().is_err()
            || !store.has_inbox(inbox).await?
        {
            return Err(unknown_device());
        }
        for (device, prekeys) in &call.keys.prekeys {
            check_prekeys(prekeys, &new.device(*device).ok_or_else(unknown_device)?.signing_key)?;
        }

        let account = store.account_in_any_state(&new.address).await?;
        let may_replace = match &account {
            Some(account) => self.follows(account, new).await?,
            None => store.tombstone(&new.address).await?.is_none(),
        };
        let has_ended = u64::from(new.list.generation) <= store.last_generation(new).await?;
        if has_ended || !may_replace {
            return Err(unknown_device());
        }
        account.iter().try_for_each(check_not_suspended)?;
        let old = account.map(|account| account.identity);
        if old.as_ref() != Some(new) {
            self.context.charge(&new.address, crate::devices::LINKS, 1).await?;
            if !store
                .restore_identity(
                    old.as_ref(),
                    new,
                    (call.invite_only, self.registration.name_claim().is_some()),
                    self.context.now(),
                )
                .await?
            {
                return Err(Problem::new(
                    Code::Unavailable,
                    "another device is restoring the account; try again",
                ));
            }
        }
        for (device, prekeys) in &call.keys.prekeys {
            store.restore_prekeys(&new.address, *device, prekeys, self.context.now()).await?;
        }
        Ok(Done {})
    }

    async fn follows(&self, account: &Account, new: &Identity) -> Result<bool, Problem> {
        let old = &account.identity;
        if account.incarnation == 0 || account.deleting {
            return Ok(false);
        }
        if old.recovery_key == new.recovery_key {
            return Ok(old == new || old.list < new.list);
        }
        // A reset has emptied the inbox of every device that the old keys had.
        for device in old.device_ids() {
            if self.context.store.has_inbox(QueueId::inbox(&old.address, device)).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
