//! Commands for the account's devices.

use std::io::IsTerminal;

use clap::Subcommand;
use restante::{Client, DeviceId, DeviceInfo};
use serde_json::json;

use crate::{Session, account::Place, failure::Outcome};

#[derive(Subcommand)]
pub(crate) enum DeviceCommand {
    /// On a new device: show the code to approve
    Request(Place),
    /// On the first device: link the device that shows a code, and give it the history
    Approve {
        #[arg(required = true)]
        code: Vec<String>,
    },
    /// On the first device: remove a device
    Revoke { device: DeviceId },
    /// On the first device: make another the first
    Promote { device: DeviceId },
    /// Rename this device
    Label {
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Remove this device from the account, and its data from the home
    Logout,
    /// List the account's devices
    List,
}

impl Session {
    pub(crate) async fn device(&self, command: DeviceCommand) -> Outcome {
        let done = |device: DeviceId, what: &str| {
            self.out.item(&json!({ "device": device }), format_args!("{what} {device}."))
        };
        match command {
            DeviceCommand::Request(place) => self.request_device(&place).await,
            DeviceCommand::Approve { code } => {
                done(self.open()?.approve_device(&code.concat()).await?, "Linked")
            }
            DeviceCommand::Revoke { device } => {
                self.open()?.revoke_device(device).await?;
                done(device, "Revoked")
            }
            DeviceCommand::Promote { device } => {
                self.open()?.promote_device(device).await?;
                done(device, "Promoted")
            }
            DeviceCommand::Label { text } => {
                let client = self.open()?;
                client.set_device_label(&text).await?;
                done(client.device(), "Renamed")
            }
            DeviceCommand::Logout => {
                let client = self.open()?;
                Box::pin(client.log_out()).await?;
                done(client.device(), "Logged out")
            }
            DeviceCommand::List => {
                let devices = self.synced().await?.devices()?;
                devices.iter().try_for_each(|info| self.out.item(info, describe(info)))
            }
        }
    }

    async fn request_device(&self, place: &Place) -> Outcome {
        let (client, code) =
            Client::request_device(self.options_at(place)?, &place.name, &place.relay).await?;
        if std::io::stderr().is_terminal() {
            self.out.qr(&code);
        }
        self.out.item(
            &json!({ "code": code, "address": client.address(), "device": client.device() }),
            format_args!("On the first device, within 15 minutes: restante device approve {code}"),
        )
    }
}

fn describe(info: &DeviceInfo) -> String {
    let parts = [
        Some(info.device.to_string()),
        info.label.clone(),
        info.first.then(|| "first".to_owned()),
        if info.current {
            Some("this one".to_owned())
        } else {
            info.last_seen.map(|at| format!("last seen {at}"))
        },
    ];
    Vec::from_iter(parts.into_iter().flatten()).join("  ")
}
