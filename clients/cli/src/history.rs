//! Commands for what has been said.

use std::time::Duration;

use clap::{Args, Subcommand};
use restante::{ArchiveLocation, Bucket, MessageId, Query, State, Time};
use serde_json::json;

use crate::{
    Session,
    failure::{Failure, Outcome},
    input,
};

#[derive(Args)]
pub(crate) struct Filter {
    /// Only the newest N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Only those earlier than this message
    #[arg(long, value_name = "ID")]
    before: Option<MessageId>,
    /// Only by this author
    #[arg(long, value_name = "ADDRESS")]
    from: Option<String>,
    /// Only those sent at or after this date or time
    #[arg(long, value_name = "WHEN", value_parser = input::instant)]
    since: Option<Time>,
    /// Only those sent before this date or time
    #[arg(long, value_name = "WHEN", value_parser = input::instant)]
    until: Option<Time>,
    /// Only of this app-defined type
    #[arg(long = "type", value_name = "TYPE")]
    content_type: Option<String>,
    /// Only sent messages in this state
    #[arg(long, value_parser = input::word::<State>)]
    state: Option<State>,
    /// Only unread messages
    #[arg(long)]
    unread: bool,
}

#[derive(Subcommand)]
#[command(
    after_help = "LOCATION is a folder, or s3://BUCKET/PREFIX with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY \
                        and, as needed, AWS_REGION, AWS_ENDPOINT_URL and AWS_SESSION_TOKEN set."
)]
pub(crate) enum ArchiveCommand {
    /// Add what is new to an archive
    Save { location: String },
    /// Add an archive's messages to the history
    Restore { location: String },
}

impl Session {
    pub(crate) async fn history(
        &self,
        chat: Option<&str>,
        text: Option<String>,
        filter: Filter,
    ) -> Outcome {
        let names: Vec<_> = chat.into_iter().chain(filter.from.as_deref()).collect();
        let client = self.open_for(&names).await?;
        let mut query = Query::default();
        query.chat = chat.map(|chat| client.parse_chat(chat)).transpose()?;
        query.from = filter.from.map(|from| client.parse_address(&from)).transpose()?;
        (query.text, query.limit, query.before) = (text, filter.limit, filter.before);
        (query.since, query.until) = (filter.since, filter.until);
        (query.content_type, query.state, query.unread) =
            (filter.content_type, filter.state, filter.unread);
        client.history(&query)?.into_iter().try_for_each(|message| self.out.message(message))
    }

    pub(crate) async fn disappear(&self, chat: &str, after: Option<Duration>) -> Outcome {
        let client = self.open_for(&[chat]).await?;
        Ok(client.set_disappearing(&client.parse_chat(chat)?, after).await?)
    }

    pub(crate) async fn archive(&self, command: ArchiveCommand) -> Outcome {
        let (ArchiveCommand::Save { location } | ArchiveCommand::Restore { location }) = &command;
        let (location, client) = (parse_location(location)?, self.synced_or_offline().await?);
        let (messages, verb) = match command {
            ArchiveCommand::Save { .. } => (client.save_archive(&location).await?, "Saved"),
            ArchiveCommand::Restore { .. } => {
                (client.restore_archive(&location).await?, "Restored")
            }
        };
        self.out
            .item(&json!({ "messages": messages }), format_args!("{verb} {messages} new messages."))
    }
}

/// Credentials come from these variables alone, never from a profile or an instance's metadata.
fn parse_location(text: &str) -> Outcome<ArchiveLocation> {
    let Some((scheme, place)) = text.trim().split_once("://") else {
        return Ok(ArchiveLocation::Folder(text.into()));
    };
    if !scheme.eq_ignore_ascii_case("s3") {
        return Err(Failure::usage("a location is a folder, or s3://BUCKET/PREFIX"));
    }
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let needed = |name| {
        variable(name)
            .ok_or_else(|| Failure::usage(format!("an archive in a bucket needs {name} to be set")))
    };
    let (name, prefix) = place.split_once('/').unwrap_or((place, ""));
    let mut bucket = Bucket::default();
    (bucket.name, bucket.prefix) = (name.to_owned(), prefix.to_owned());
    (bucket.access_key, bucket.secret_key) =
        (needed("AWS_ACCESS_KEY_ID")?, needed("AWS_SECRET_ACCESS_KEY")?);
    bucket.session_token = variable("AWS_SESSION_TOKEN");
    bucket.endpoint = variable("AWS_ENDPOINT_URL_S3").or_else(|| variable("AWS_ENDPOINT_URL"));
    bucket.region = variable("AWS_REGION")
        .or_else(|| variable("AWS_DEFAULT_REGION"))
        .unwrap_or_else(|| "us-east-1".to_owned());
    Ok(ArchiveLocation::Bucket(bucket))
}
