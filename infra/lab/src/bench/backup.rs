//! What the backup adds to the bill in a month. Two users live the same 30 days, one with a backup
//! and one without, and the meter is read around each day's first sync.

use anyhow::{Result, ensure};
use restante::{Client, Draft};
use restante_dev::prices;
use restante_protocol::limits;
use serde_json::{Value, json};

use super::{Rig, chat_with, deliver, texts::sentence};

const DAYS: u64 = 30;
const TEXTS_EACH_WAY: u64 = 20;
/// A daily write first downloads the last segment, which is at most this large.
const LAST_SEGMENT_BYTES: u64 = 160 * 1024;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many devices the user has
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=8))]
    devices: u8,
}

/// A user's devices, and the contact whom they write with.
struct User {
    devices: Vec<Client>,
    contact: Client,
}

pub(super) async fn run(Args { devices }: Args) -> Result<Value> {
    let rig = Rig::start().await?;
    let with = User::new(&rig, "with", devices, true).await?;
    let without = User::new(&rig, "without", devices, false).await?;
    let (mut requests, mut downloaded, mut bytes) = (0.0, 0, 0);
    for _ in 0..DAYS {
        with.talk(&rig).await?;
        without.talk(&rig).await?;
        rig.stack.clock().advance(limits::DAY);
        requests += with.cost_of_syncing(&rig).await? - without.cost_of_syncing(&rig).await?;
        bytes = with.devices[0].backup_status().await?.bytes;
        downloaded += bytes.min(LAST_SEGMENT_BYTES) * u64::from(devices);
    }
    // It must have been written on its own, and lack nothing.
    let before = with.devices[0].backup_status().await?.saved_at;
    let messages = with.devices[0].back_up().await?;
    ensure!(messages == 2 * TEXTS_EACH_WAY * DAYS, "the backup holds {messages} messages");
    ensure!(with.devices[0].backup_status().await?.saved_at == before, "the backup was behind");
    rig.stack.stop().await;
    let (storage, downloads) =
        (bytes as f64 * prices::S3_BYTE_MONTH, downloaded as f64 * prices::EGRESS_BYTE);
    Ok(json!({
        "bench": "backup",
        "devices": devices,
        "messages": messages,
        "bytes": bytes,
        "usd_a_month": {
            "metered": requests,
            "downloads_at_most": downloads,
            "storage": storage,
            "total": requests + downloads + storage,
        },
    }))
}

impl User {
    async fn new(rig: &Rig, name: &str, devices: u8, has_backup: bool) -> Result<Self> {
        let (first, contact) =
            (rig.register(name).await?, rig.register(&format!("{name}-friend")).await?);
        first.set_backup(has_backup).await?;
        contact.set_backup(false).await?;
        let mut all = vec![first.clone()];
        for number in 1..devices {
            all.push(rig.link(&first, &format!("{name}-{number}")).await?);
        }
        Ok(Self { devices: all, contact })
    }

    async fn talk(&self, rig: &Rig) -> Result<()> {
        let (phone, contact) = (&self.devices[0], &self.contact);
        for _ in 0..TEXTS_EACH_WAY {
            deliver(phone, &chat_with(contact), Draft::text(sentence())).await?;
            deliver(contact, &chat_with(phone), Draft::text(sentence())).await?;
        }
        for (reader, other) in [(phone, contact), (contact, phone)] {
            rig.sync(reader).await?;
            reader.read(&chat_with(other))?;
        }
        for client in self.devices.iter().chain([contact]).cycle().take(2 * self.devices.len() + 3)
        {
            rig.sync(client).await?;
        }
        Ok(())
    }

    async fn cost_of_syncing(&self, rig: &Rig) -> Result<f64> {
        let before = rig.stack.meter().await;
        for device in &self.devices {
            rig.sync(device).await?;
        }
        Ok(prices::usd(&(rig.stack.meter().await - before)))
    }
}
