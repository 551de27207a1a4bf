//! The list of chats, and how each is kept.

use clap::{Args, Subcommand, builder::BoolishValueParser};
use restante::{Chat, ChatPreferences, Client, GroupStanding, Time};
use serde::Serialize;

use crate::{Session, failure::Outcome, input, online, output::describe_gap};

#[derive(Subcommand)]
pub(crate) enum ChatsCommand {
    /// Mute, pin, archive or mark a chat, or keep its draft, on all of your devices
    Set(SetArgs),
}

#[derive(Args)]
pub(crate) struct SetArgs {
    /// An address, or a group's URI
    chat: String,
    /// It makes no notification before this date or time; or off
    #[arg(long, value_name = "WHEN", value_parser = mute_end)]
    mute_until: Option<MuteEnd>,
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pin: Option<bool>,
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    archive: Option<bool>,
    /// Show it as unread until it is next read
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    unread: Option<bool>,
    /// Text that has not been sent; empty for none
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    draft: Option<String>,
}

#[derive(Clone)]
struct MuteEnd(Option<Time>);

/// A chat in which nothing has been said, or whose choices have just been set.
#[derive(Serialize)]
struct Line {
    chat: Chat,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unread: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    disappear_after_secs: Option<u64>,
    #[serde(flatten)]
    preferences: ChatPreferences,
}

impl Session {
    pub(crate) async fn chats(&self, command: Option<ChatsCommand>) -> Outcome {
        let client = self.synced_or_offline().await?;
        match command {
            Some(ChatsCommand::Set(args)) => self.set_chat(&client, args).await,
            None => self.list_chats(&client),
        }
    }

    pub(crate) async fn typing(&self, chat: &str) -> Outcome {
        let client = self.synced().await?;
        Ok(client.typing(&client.parse_chat(chat)?).await?)
    }

    fn list_chats(&self, client: &Client) -> Outcome {
        let chats = client.chats()?;
        for chat in &chats {
            let mut line = describe(&chat.chat, &chat.title, chat.unread, &chat.preferences);
            line.extend((chat.mentions > 0).then(|| format!("  mentions you: {}", chat.mentions)));
            line.extend(chat.last.missing.map(|missing| format!("  {}", describe_gap(missing))));
            self.out.item(chat, line)?;
        }
        for group in client.groups()? {
            let chat = Chat::Group(group.uri);
            if group.standing != GroupStanding::Member || chats.iter().any(|it| it.chat == chat) {
                continue;
            }
            let (title, preferences) = (client.title(&chat)?, client.chat_preferences(&chat)?);
            let human = describe(&chat, &title, 0, &preferences);
            let disappear_after_secs = client.disappearing(&chat)?.map(|after| after.as_secs());
            self.out.item(
                &Line {
                    chat,
                    title: Some(title),
                    unread: Some(0),
                    disappear_after_secs,
                    preferences,
                },
                human,
            )?;
        }
        Ok(())
    }

    async fn set_chat(&self, client: &Client, args: SetArgs) -> Outcome {
        let chat = client.parse_chat(&args.chat)?;
        let preferences = client.set_chat_preferences(&chat, |it| {
            it.muted_until = args.mute_until.map_or(it.muted_until, |end| end.0);
            it.pinned = args.pin.unwrap_or(it.pinned);
            it.archived = args.archive.unwrap_or(it.archived);
            it.marked_unread = args.unread.unwrap_or(it.marked_unread);
            it.draft = args.draft.unwrap_or(std::mem::take(&mut it.draft));
        })?;
        online(client.sync().await)?;
        let human = format!("{chat}{}", marks(&preferences));
        self.out.item(
            &Line { chat, title: None, unread: None, disappear_after_secs: None, preferences },
            human,
        )
    }
}

fn mute_end(text: &str) -> Result<MuteEnd, String> {
    if text.trim().eq_ignore_ascii_case("off") {
        Ok(MuteEnd(None))
    } else {
        input::instant(text).map(Some).map(MuteEnd)
    }
}

fn describe(chat: &Chat, title: &str, unread: u64, preferences: &ChatPreferences) -> String {
    let title = if title == chat.to_string() { String::new() } else { format!("  {title:?}") };
    format!("{unread:>4} unread  {chat}{title}{}", marks(preferences))
}

fn marks(preferences: &ChatPreferences) -> String {
    let marks = [
        (preferences.pinned, "  pinned"),
        (preferences.archived, "  archived"),
        (preferences.marked_unread, "  marked as unread"),
        (!preferences.draft.is_empty(), "  has a draft"),
    ];
    let mut text: String =
        marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark)).collect();
    text.extend(preferences.muted_until.map(|until| format!("  muted until {until}")));
    text
}
