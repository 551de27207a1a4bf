//! Commands for the account's backup.

use clap::Subcommand;
use serde_json::json;

use crate::{Session, failure::Outcome};

#[derive(Subcommand)]
pub(crate) enum BackupCommand {
    /// Check the backup, and write all that it lacks
    Now,
    /// Show whether it is on, its size, and when it was last written
    Status,
}

impl Session {
    pub(crate) async fn backup(&self, command: BackupCommand) -> Outcome {
        match command {
            BackupCommand::Now => {
                let messages = self.open()?.back_up().await?;
                let text = format_args!("The backup holds {messages} messages.");
                self.out.item(&json!({ "messages": messages }), text)
            }
            BackupCommand::Status => {
                let status = self.synced().await?.backup_status().await?;
                let mut text = match (status.enabled, status.saved_at) {
                    (false, _) => "The backup is off.".to_owned(),
                    (true, None) => "The backup is on, and has not been written yet.".to_owned(),
                    (true, Some(at)) => format!(
                        "The backup was written at {at}, and takes {} of {} bytes.",
                        status.bytes, status.quota
                    ),
                };
                text.extend(
                    status.problem.iter().map(|problem| format!(" Last problem: {problem}.")),
                );
                self.out.item(&status, text)
            }
        }
    }
}
