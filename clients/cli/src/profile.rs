//! Commands for profiles and pictures.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use clap::Subcommand;
use restante::{ErrorCode, ProfileUpdate, UserProfile};
use serde_json::json;

use crate::{
    Session,
    failure::{Exit, Failure, Outcome},
    input,
};

#[derive(Subcommand)]
pub(crate) enum ProfileCommand {
    /// Change your profile, which your contacts and groups are sent. An empty value removes that part
    Set {
        #[arg(long, value_name = "N", allow_hyphen_values = true)]
        name: Option<String>,
        /// A line of text
        #[arg(long, value_name = "T", allow_hyphen_values = true)]
        about: Option<String>,
        /// A picture of at most 256 KiB
        #[arg(long, value_name = "FILE")]
        avatar: Option<OsString>,
    },
    /// Show someone's profile, or your own. Only the address is verified
    Show { address: Option<String> },
    /// Save the picture of a person or a group
    Avatar {
        /// An address, or a group's URI
        of: String,
        #[arg(long, value_name = "PATH")]
        out: PathBuf,
    },
}

impl Session {
    pub(crate) async fn profile(&self, command: ProfileCommand) -> Outcome {
        let profile = match command {
            ProfileCommand::Set { name, about, avatar } => {
                let mut update = ProfileUpdate::default();
                (update.name, update.about) = (name, about);
                update.avatar = avatar.as_deref().map(input::picture).transpose()?;
                self.open()?.set_profile(update).await?
            }
            ProfileCommand::Show { address } => {
                let client = self.synced_or_offline().await?;
                let address = address.map(|text| client.parse_address(&text)).transpose()?;
                client.profile(address.as_ref().unwrap_or(client.address()))?
            }
            ProfileCommand::Avatar { of, out } => return self.save_avatar(&of, &out).await,
        };
        self.out.item(&profile, describe(&profile))
    }

    async fn save_avatar(&self, of: &str, out: &Path) -> Outcome {
        let client = self.synced_or_offline().await?;
        let of = client.parse_chat(of)?;
        let none = || {
            Failure::new(
                Exit::Failed,
                ErrorCode::NoFile,
                format!("no picture of {of} is known here"),
            )
        };
        let (picture, path) = (client.avatar(&of)?.ok_or_else(none)?, out.to_string_lossy());
        std::fs::write(out, &picture).map_err(|error| {
            Failure::new(Exit::Failed, ErrorCode::File, format!("{path}: {error}"))
        })?;
        let size = picture.len();
        self.out.item(
            &json!({ "path": path, "size": size }),
            format_args!("Saved {size} bytes to {path}."),
        )
    }
}

fn describe(UserProfile { address, name, about, avatar, .. }: &UserProfile) -> String {
    let mut text = address.to_string();
    text.extend(name.iter().map(|name| format!("  {name:?}")));
    text.extend(avatar.iter().map(|_| "  (has a picture)"));
    text.extend(about.iter().map(|about| format!("\n    {about}")));
    text
}
