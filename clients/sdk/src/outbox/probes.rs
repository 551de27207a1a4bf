//! Following up mail that went into a mailbox and has had no receipt.
//!
//! A store that is restored from an old copy closes the mailboxes that it does not know, with the
//! mail in them, and cannot ask a contact whom it does not know either. Any packet from that
//! contact starts the repair, so a sender that hears nothing sends an empty one.

use restante_protocol::{Address, DeviceId, MessageId, Time, limits};
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    client::Core,
    contacts::peer_key,
    payload::Payload,
    store::{Record, Tx},
};

/// The last message to one device.
#[derive(Serialize, Deserialize)]
struct Awaited {
    address: Address,
    device: DeviceId,
    message: MessageId,
    since: Time,
    probe: Time,
}

impl Record for Awaited {
    const KIND: &'static str = "awaited";

    fn key(&self) -> Vec<u8> {
        peer_key(&self.address, self.device)
    }

    fn due(&self) -> Option<Time> {
        Some(self.probe)
    }
}

impl Core {
    /// The first probe goes after an hour, and the pauses double up to [`limits::PROBE_PAUSE`].
    pub(super) fn queue_probes(&self) -> Result<()> {
        if self.store.read(|tx| tx.due::<Awaited>())?.is_empty() {
            return Ok(());
        }
        self.store.note(|tx| tx.due()?.into_iter().try_for_each(|awaited| tx.probe(awaited)))
    }
}

impl Tx<'_> {
    pub(super) fn await_receipt(
        &self,
        address: &Address,
        device: DeviceId,
        message: MessageId,
    ) -> Result<()> {
        let (since, probe) = (self.now, self.now + limits::HOUR);
        self.put(&Awaited { address: address.clone(), device, message, since, probe })
    }

    pub(crate) fn note_receipt(
        &self,
        from: &Address,
        device: DeviceId,
        messages: &[MessageId],
    ) -> Result<()> {
        match self.get::<Awaited>(peer_key(from, device))? {
            Some(awaited) if messages.contains(&awaited.message) => {
                self.delete::<Awaited>(awaited.key())
            }
            _ => Ok(()),
        }
    }

    /// Whether the last message to this device may have been lost with its mailbox.
    pub(super) fn receipt_is_overdue(&self, address: &Address, device: DeviceId) -> Result<bool> {
        let awaited = self.get::<Awaited>(peer_key(address, device))?;
        Ok(awaited.is_some_and(|awaited| self.now.since(awaited.since) >= limits::HOUR))
    }

    /// An inbox is never closed, so a pair is named once for this, and no more.
    pub(super) fn stop_probing(&self, address: &Address, device: DeviceId) -> Result<()> {
        self.delete::<Awaited>(peer_key(address, device))
    }

    fn probe(&self, awaited: Awaited) -> Result<()> {
        let (contact, waited) = (self.contact(&awaited.address)?, self.now.since(awaited.since));
        if waited >= limits::RETENTION
            || !contact.is_trusted_with_routes()
            || !contact.other_devices(self)?.contains(&awaited.device)
        {
            return self.delete::<Awaited>(awaited.key());
        }
        // A packet that waits to leave does as well.
        if self.next_packet(&awaited.address, awaited.device)?.is_none() {
            self.enqueue_for(&awaited.address, awaited.device, Payload::Void)?;
        }
        self.put(&Awaited { probe: self.now + waited.min(limits::PROBE_PAUSE), ..awaited })
    }
}
