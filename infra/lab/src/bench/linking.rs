//! Linking a device to an account with a long history. The new device has its own process, so that
//! the memory is its alone. Times count from the moment that the first device is asked to approve.
//!
//! Half of the chats are in use throughout. Each of the others has had its turn, so its newest page is old.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use restante::{Address, ArchiveLocation, Client, Clock, ErrorCode, Event, Options, Query};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
};

use super::{
    Rig,
    made_up_archive::{self, Archived},
    peak_rss_bytes, round,
    texts::text_for,
};

const PAGE: usize = 50;
const APPROVAL_POLL: Duration = Duration::from_millis(10);
/// The text of each chat's last message.
const LAST: &str = "the last word";
/// What each chat holds before the history is added.
const GREETINGS: usize = 2;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many messages the account has
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    messages: usize,
    /// In how many chats
    #[arg(long, value_name = "N", default_value_t = 200)]
    chats: usize,
    /// Have the first device hand everything over
    #[arg(long)]
    no_backup: bool,
}

#[derive(clap::Args)]
pub(crate) struct NewDevice {
    home: PathBuf,
    relay: String,
    chats: usize,
}

pub(super) async fn run(Args { messages, chats, no_backup }: Args) -> Result<Value> {
    ensure!(
        chats >= 2 && messages >= 2 * PAGE * chats,
        "each of 2 or more chats needs 100 messages"
    );
    let rig = Rig::start().await?;
    let (phone, _) = rig.circle("alice", chats).await?;
    fill(&rig, &phone, messages).await?;
    let start = Instant::now();
    let save = async move |phone: Client| {
        if no_backup {
            phone.set_backup(false).await?
        } else {
            phone.back_up().await.map(drop)?
        }
        Ok(phone.backup_status().await?.bytes)
    };
    let backup_mib = rig.with(&phone, save).await? >> 20;
    let backup_seconds = round(start.elapsed().as_secs_f64());

    let mut command = Command::new(std::env::current_exe()?);
    command.args(["bench", "new-device"]).arg(rig.path("laptop"));
    command.args([rig.stack.http(), &chats.to_string()]);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
    let code = lines.next_line().await?.context("the new device gave no code")?;
    child.stdin.take().context("no pipe")?.write_all(b"approving\n").await?;
    let start = Instant::now();
    rig.with(&phone, async move |phone| Ok(phone.approve_device(&code).await?)).await?;
    let approve_seconds = round(start.elapsed().as_secs_f64());
    let device: Value =
        serde_json::from_str(&lines.next_line().await?.context("the new device failed")?)?;
    let expected = messages + GREETINGS * chats;
    ensure!(
        device["messages"] == expected,
        "{} of {expected} messages have come",
        device["messages"]
    );
    rig.stack.stop().await;
    Ok(json!({
        "bench": "linking",
        "chats": chats,
        "backup": { "mib": backup_mib, "seconds": backup_seconds },
        "approve_seconds": approve_seconds,
        "new_device": device,
    }))
}

async fn fill(rig: &Rig, phone: &Client, messages: usize) -> Result<()> {
    let contacts: Vec<Address> = phone.contacts()?.into_iter().map(|it| it.address).collect();
    let (me, now, half) = (phone.address(), rig.stack.clock().now(), contacts.len() / 2);
    let chat_of = |number: usize| match number % 2 {
        0 => number / 2 % half,
        _ => half + number * (contacts.len() - half) / messages,
    };
    let mut last = vec![0; contacts.len()];
    (0..messages).for_each(|number| last[chat_of(number)] = number);
    let message = |number: usize| {
        let (with, at) =
            (&contacts[chat_of(number)], now - Duration::from_mins((messages - number) as u64));
        let text = if last[chat_of(number)] == number { LAST.to_owned() } else { text_for(number) };
        Archived::new(
            with,
            if rand::random() { me } else { with },
            (PAGE + number) as u64,
            at,
            &text,
        )
    };
    let folder = rig.path("archive");
    made_up_archive::write(&folder, (me, rig.secret), (0..messages).map(message))?;
    let archive = ArchiveLocation::Folder(folder);
    rig.with(phone, async move |phone| Ok(phone.restore_archive(&archive).await.map(drop)?)).await
}

impl NewDevice {
    pub(super) async fn run(self) -> Result<Value> {
        let (client, code) =
            Client::request_device(Options::new(self.home), "alice", &self.relay).await?;
        writeln!(io::stdout(), "{code}")?;
        io::stdin().read_line(&mut String::new())?;
        let start = Instant::now();
        while client
            .backup_status()
            .await
            .is_err_and(|it| it.error_code() == ErrorCode::NotApproved)
        {
            tokio::time::sleep(APPROVAL_POLL).await;
        }
        let (_connection, mut events, mut pages_seconds) =
            (client.connect(), client.events(), None);
        loop {
            let Event::History { done, total, .. } = events.next().await? else { continue };
            if pages_seconds.is_none() && has_every_page(&client, self.chats)? {
                pages_seconds = Some(round(start.elapsed().as_secs_f64()));
            }
            if done == total {
                break;
            }
        }
        let all_seconds = round(start.elapsed().as_secs_f64());
        let peak_rss_mib =
            peak_rss_bytes(std::process::id()).map(|bytes| round(bytes / f64::from(1 << 20)));
        let mut messages = 0;
        for summary in client.chats()? {
            messages += client.history(&Query::chat(summary.chat))?.len();
        }
        Ok(json!({
            "pages_seconds": pages_seconds,
            "all_seconds": all_seconds,
            "peak_rss_mib": peak_rss_mib,
            "messages": messages,
        }))
    }
}

fn has_every_page(client: &Client, chats: usize) -> Result<bool> {
    let listed = client.chats()?;
    if listed.len() < chats || listed.iter().any(|summary| summary.last.text != LAST) {
        return Ok(false);
    }
    for summary in listed {
        let mut query = Query::chat(summary.chat);
        query.limit = Some(PAGE);
        if client.history(&query)?.len() < PAGE {
            return Ok(false);
        }
    }
    Ok(true)
}
