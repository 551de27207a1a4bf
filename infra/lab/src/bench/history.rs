//! Paging, searching and sending with a full store.
//!
//! The store is filled by queueing messages and cancelling them. They are encrypted and indexed like
//! any other, and never touch the relay.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use restante::{Client, Draft, MessageId, Options, Query};
use serde_json::{Value, json};

use super::{
    Rig, chat_with, deliver, round, summary,
    texts::{sentence, text_for},
};

const CHATS: usize = 8;
const PAGE: usize = 50;
const QUERY_RUNS: usize = 30;
const SEND_RUNS: usize = 100;

const RARE_WORD: &str = "zeppelin";
const RARE_EVERY: usize = 10_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many messages the store holds
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    messages: usize,
    /// A fast folder to fill the store in, such as /dev/shm. It is measured in the temporary folder
    #[arg(long, value_name = "DIR")]
    fill_in: Option<PathBuf>,
}

pub(super) async fn run(Args { messages, fill_in }: Args) -> Result<Value> {
    ensure!(messages > 0, "--messages must be at least 1");
    let rig = Rig::start().await?;
    let scratch = tempfile::tempdir_in(fill_in.unwrap_or_else(std::env::temp_dir))?;
    let filling = rig.register_in(scratch.path(), "full").await?;
    let empty = rig.register("empty").await?;
    let mut contacts = Vec::new();
    for number in 0..CHATS {
        let contact = rig.register(&format!("contact-{number}")).await?;
        for sender in [&filling, &empty] {
            deliver(sender, &chat_with(&contact), Draft::text("hello")).await?;
            deliver(&contact, &chat_with(sender), Draft::text("hi")).await?;
            sender.sync().await?;
        }
        contacts.push(contact);
    }

    let start = Instant::now();
    let deep = fill(&filling, &contacts, messages)?;
    let fill_seconds = round(start.elapsed().as_secs_f64());
    drop(filling);
    copy_folder(scratch.path(), &rig.path("full"))?;
    let full = Client::open(Options::new(rig.path("full")))?;

    let chat = chat_with(&contacts[0]);
    let newest = Query::chat(chat.clone());
    let mut earlier = newest.clone();
    earlier.before = Some(deep);
    let pages = json!({ "newest": measure(&full, newest)?, "deep": measure(&full, earlier)? });
    let search = |words: &str| measure(&full, Query::search(words));
    let searches = json!({
        "rare_word": search(RARE_WORD)?,
        "common_word": search("the")?,
        "two_words": search("dinner station")?,
        "cjk": search("明天北京")?,
    });

    let mut senders = [(&full, Vec::new()), (&empty, Vec::new())];
    for run in 0..SEND_RUNS {
        let text = sentence();
        // Each goes first in half of the runs.
        for turn in [run % 2, 1 - run % 2] {
            let (sender, timings) = &mut senders[turn];
            let start = Instant::now();
            deliver(sender, &chat, Draft::text(&text)).await?;
            timings.push(start.elapsed());
        }
    }
    let [send_full, send_empty] = senders.map(|(_, timings)| summary(timings));

    let store_bytes = fs::metadata(rig.path("full").join("store.db"))?.len();
    rig.stack.stop().await;
    Ok(json!({
        "bench": "history",
        "messages": messages,
        "fill_seconds": fill_seconds,
        "store_mib": store_bytes >> 20,
        "page": pages,
        "search": searches,
        "send": { "full_store": send_full, "empty_store": send_empty },
    }))
}

/// Returns a message of the first chat that nine tenths of the history came after.
fn fill(client: &Client, contacts: &[Client], messages: usize) -> Result<MessageId> {
    let mut deep = None;
    for (number, contact) in (0..messages).zip(contacts.iter().cycle()) {
        let mut text = text_for(number);
        if number % RARE_EVERY == 0 {
            text = format!("{text} {RARE_WORD}");
        }
        let id = client.queue(&chat_with(contact), Draft::text(text))?.id;
        client.cancel(id)?;
        if number % contacts.len() == 0 && number <= messages / 10 {
            deep = Some(id);
        }
    }
    deep.context("no message was stored")
}

/// Times one page of a query. The first run, with a cold cache, counts too.
fn measure(client: &Client, mut query: Query) -> Result<Value> {
    query.limit = Some(PAGE);
    let (mut timings, mut found) = (Vec::new(), 0);
    for _ in 0..QUERY_RUNS {
        let start = Instant::now();
        found = client.history(&query)?.len();
        timings.push(start.elapsed());
    }
    let mut report = summary(timings);
    report["found"] = found.into();
    Ok(report)
}

/// Syncs the copy, so that writing it back does not slow what is measured next.
fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), &target)?;
            fs::File::options().write(true).open(target)?.sync_all()?;
        }
    }
    Ok(())
}
