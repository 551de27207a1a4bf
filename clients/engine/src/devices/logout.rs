//! Logging out. The relay refuses the device at once, and the first device then takes it off the list.

use restante_protocol::{DeviceId, api::account::SetDevices};
use serde::{Deserialize, Serialize};

use super::{first_device, list_devices, list_without_device};
use crate::{
    account::load_me,
    backup::Handover,
    error::{Error, ErrorCode, Result},
    history::queued_count,
    jobs::Job,
    link::{Packet, pending_packets},
    tx::{Record, Tx},
    wire::{OwnNote, Payload},
};

/// As the relay last named them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LoggedOut(pub(crate) Vec<DeviceId>);

impl Record for LoggedOut {
    const KIND: &'static str = "logged-out";

    fn jobs(&self) -> Vec<Job> {
        vec![Job::RevokeLoggedOut]
    }
}

/// Refuses to leave messages behind. For a first device, returns the one to promote: that which was
/// in use last.
pub fn begin_logout(tx: &Tx<'_>) -> Result<Option<DeviceId>> {
    let queued = queued_count(tx)?;
    if queued > 0 {
        let message =
            format!("{queued} messages have not been sent; wait for them, or cancel them");
        return Err(Error::refused(ErrorCode::OutboxNotEmpty, message));
    }
    let is_history = |packet: &Packet| matches!(packet.payload, Payload::Own(OwnNote::History(_)));
    if tx.count::<Handover>()? > 0
        || pending_packets(tx, &load_me(tx)?.address)?.iter().any(is_history)
    {
        let message =
            "a new device has not been sent all of the history yet; try again, or revoke it";
        return Err(Error::refused(ErrorCode::OutboxNotEmpty, message));
    }
    let (current, others): (Vec<_>, _) = list_devices(tx)?.into_iter().partition(|it| it.current);
    let successor = others.into_iter().max_by_key(|other| other.last_seen);
    Ok(successor.filter(|_| current.iter().any(|it| it.first)).map(|it| it.device))
}

pub(crate) fn devices_to_revoke(tx: &Tx<'_>) -> Result<Vec<DeviceId>> {
    let LoggedOut(mut devices) = tx.single()?;
    if !devices.is_empty() {
        let (me, list) = (load_me(tx)?.device, first_device(tx).ok().map(|(_, list)| list));
        devices
            .retain(|it| *it != me && list.as_ref().is_some_and(|list| list.device(*it).is_some()));
    }
    Ok(devices)
}

/// The list without the next device that has logged out.
pub fn list_without_logged_out(tx: &Tx<'_>) -> Result<Option<SetDevices>> {
    devices_to_revoke(tx)?.first().map(|device| list_without_device(tx, *device)).transpose()
}
