//! A member's linked devices are offline while a large group writes, and then catch up.
//!
//! One device's inbox takes what its lane holds, and the rest comes from the authority's backlog.
//! The other's is full from the start, so that a short and a long backlog come the same way.
//!
//! Every member is a real account that a manager seats, and every message is accepted for all of
//! them. But a real fanout would take hours, so it reaches only the reader: the jobs of all pages
//! but the first are dropped, and the others on that page have blocked the group. The clock stands
//! still, so the sweeper queues nothing again. None of this is part of what is measured.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use restante::{
    Chat, Client, ConversationUri, Draft, GroupOptions, GroupStanding, Manager, MessageId, Query,
    State,
};
use restante_dev::{Call, Fault, Meter, Service, list, prices, text};
use restante_protocol::{QueueId, limits};
use serde_json::{Value, json};

use super::{Rig, millis, rig::OPEN_AT_ONCE, round};
use crate::quota;

const TITLE: &str = "Bench";
const AUTHORS: usize = 3;
/// The most that an author writes before the next takes over.
const TURN: usize = 100;
/// A device that has not caught up after this many syncs never will.
const SYNCS: usize = 20;
const FANOUT: &str = "only to the reader: the jobs of other pages are dropped, and the other \
                      members of the reader's page have blocked the group";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many members
    #[arg(long, value_name = "N", default_value_t = limits::MEMBERS as u64)]
    #[arg(value_parser = clap::value_parser!(u64).range(4..=limits::MEMBERS as u64))]
    members: u64,
    /// How many messages the longer backlog has
    #[arg(long, value_name = "N", default_value_t = 5_000)]
    #[arg(value_parser = clap::value_parser!(u16).range(30..=20_000))]
    messages: u16,
}

struct Group<'a> {
    rig: &'a Rig,
    uri: ConversationUri,
    authors: Vec<Client>,
    /// The reader's first device, which keeps up.
    online: Client,
    /// The linked device whose inbox has room.
    open: Client,
    /// The one whose inbox has none.
    full: Client,
    sent: Vec<(MessageId, String)>,
}

/// One device's catching up.
struct Run {
    messages: usize,
    inbox_entries: u64,
    syncs: usize,
    time: Duration,
    meter: Meter,
}

pub(super) async fn run(Args { members, messages }: Args) -> Result<Value> {
    let (rig, start) = (Rig::start().await?, Instant::now());
    let mut group = Group::form(&rig, usize::try_from(members)?).await?;
    let setup_seconds = round(start.elapsed().as_secs_f64());
    rig.stack.clock().freeze();
    rig.next_minute();
    rig.stack.settle().await;
    rig.stack.on_call(skip_other_pages);

    let (short_open, short_full) = group.miss(usize::from(messages) / 10).await?;
    let (long_open, long_full) = group.miss(usize::from(messages)).await?;
    drop(group);
    rig.stack.stop().await;
    Ok(json!({
        "bench": "backlog",
        "members": members,
        "authors": AUTHORS,
        "fanout": FANOUT,
        "setup_seconds": setup_seconds,
        "open_inbox": compare(&short_open, &long_open),
        "full_inbox": compare(&short_full, &long_full),
    }))
}

impl<'a> Group<'a> {
    async fn form(rig: &'a Rig, members: usize) -> Result<Self> {
        let manager =
            Manager::with_clock(rig.stack.http(), &rig.manager, rig.stack.clock().clone()).await?;
        let uri = manager.create_group("backlog", &GroupOptions::new(TITLE)).await?;
        eprintln!("Seating {members} members.");
        let online = rig.register("reader").await?;
        let (open, full) = (rig.link(&online, "open").await?, rig.link(&online, "full").await?);
        manager.add_member(&uri, online.address(), TITLE).await?;

        let names: Vec<_> = (1..members - AUTHORS).map(|it| format!("member-{it}")).collect();
        let (neighbours, rest) = names.split_at(names.len().min(limits::PAGE_MEMBERS - 1));
        seat(rig, &manager, &uri, neighbours).await?;
        let group = uri.clone();
        rig.each(neighbours, async move |member| {
            member.sync().await?;
            member.set_group_preferences(&group, |it| it.blocked = true).await?;
            Ok(())
        })
        .await?;
        seat(rig, &manager, &uri, rest).await?;
        let mut authors = Vec::new();
        for number in 0..AUTHORS {
            let author = rig.register(&format!("author-{number}")).await?;
            manager.add_member(&uri, author.address(), TITLE).await?;
            authors.push(author);
        }

        for device in authors.iter().chain([&online, &open, &full]) {
            let group = uri.clone();
            rig.with(device, async move |device| {
                device.sync().await?;
                let seen = device.refresh_group(&group).await?;
                let joined =
                    seen.standing == GroupStanding::Member && seen.members.len() == members;
                ensure!(joined, "{} has not joined the whole group", device.address());
                Ok(())
            })
            .await?;
        }
        Ok(Self { rig, uri, authors, online, open, full, sent: Vec::new() })
    }

    /// Both linked devices miss so many messages. Returns the runs of the open and the full one.
    async fn miss(&mut self, messages: usize) -> Result<(Run, Run)> {
        eprintln!("Writing {messages} messages.");
        let rig = self.rig;
        quota::hold_full(&rig.stack, inbox(&self.full)).await?;
        let turn = TURN.min(messages.div_ceil(AUTHORS));
        for (number, done) in (0..messages).step_by(turn).enumerate() {
            self.write(number % AUTHORS, turn.min(messages - done)).await?;
            rig.stack.settle().await;
            rig.sync(&self.online).await?;
        }
        quota::release(&rig.stack, inbox(&self.full)).await?;
        eprintln!("Catching up.");
        Ok((self.catch_up(&self.open, messages).await?, self.catch_up(&self.full, messages).await?))
    }

    async fn write(&mut self, author: usize, count: usize) -> Result<()> {
        let (chat, first) = (Chat::Group(self.uri.clone()), self.sent.len());
        let writing = self.rig.with(&self.authors[author], async move |author| {
            let mut queued = Vec::new();
            for number in first..first + count {
                let text = format!("Message {number}");
                queued.push((author.queue(&chat, Draft::text(&text))?.id, text));
            }
            author.sync().await?;
            for (id, _) in &queued {
                let status = author.status(*id)?;
                let is_sent = status.state.has_reached(State::DeliveredRecipientRelay);
                ensure!(is_sent, "a message was not sent: {status:?}");
            }
            Ok(queued)
        });
        let queued = writing.await?;
        self.sent.extend(queued);
        Ok(())
    }

    /// Fails unless the device ends with every message, in order, and with no gap.
    async fn catch_up(&self, device: &Client, messages: usize) -> Result<Run> {
        let stack = &self.rig.stack;
        let before = stack.meter().await;
        let inbox_entries = quota::count_entries(stack, inbox(device)).await?;
        let (mut time, mut syncs) = (Duration::ZERO, 0);
        loop {
            let start = Instant::now();
            self.rig.sync(device).await?;
            (time, syncs) = (time + start.elapsed(), syncs + 1);
            let history = device.history(&Query::chat(self.uri.clone()))?;
            let rows = history.len();
            let gaps = history.iter().filter(|message| message.missing.is_some()).count();
            let held = history.into_iter().map(|message| (message.id, message.text));
            if held.eq(self.sent.iter().cloned()) {
                let meter = stack.meter().await - before;
                return Ok(Run { messages, inbox_entries, syncs, time, meter });
            }
            ensure!(
                syncs < SYNCS,
                "the history is not the {} messages in order: it has {rows} rows, {gaps} of them gaps",
                self.sent.len()
            );
        }
    }
}

/// Registers these accounts, and has the manager add them in this order.
async fn seat(rig: &Rig, manager: &Manager, uri: &ConversationUri, names: &[String]) -> Result<()> {
    let registered = stream::iter(names).map(|name| rig.register(name)).buffered(OPEN_AT_ONCE);
    registered
        .try_for_each(|member| async move {
            Ok(manager.add_member(uri, member.address(), TITLE).await?)
        })
        .await
}

fn inbox(device: &Client) -> QueueId {
    QueueId::inbox(device.address(), device.device())
}

/// SQS refuses each batch of fanout jobs that has none for the first page, and loses the others.
fn skip_other_pages(call: &Call) -> Option<Fault> {
    let parse = |json: &str| serde_json::from_str::<Value>(json).unwrap_or_default();
    let is_skipped = |job: &str| parse(job)["page"].as_u64().is_some_and(|page| page > 0);
    match call.service {
        Service::Sqs if call.operation == "SendMessageBatch" => {
            let batch = parse(&call.body);
            let refusal = Fault::Error { status: 400, code: "AccessDenied" };
            let mut jobs = list(&batch["Entries"]).iter();
            jobs.all(|entry| is_skipped(text(&entry["MessageBody"]))).then_some(refusal)
        }
        Service::SqsDelivery => is_skipped(&call.body).then_some(Fault::Drop),
        _ => None,
    }
}

fn compare(short: &Run, long: &Run) -> Value {
    let ratio = |measure: fn(&Run) -> f64| round(measure(long) / measure(short));
    let ratios = json!({
        "time": ratio(|run| run.time.as_secs_f64()),
        "read_units": ratio(|run| run.meter.read_units),
        "write_units": ratio(|run| run.meter.write_units),
        "requests": ratio(|run| run.meter.http_requests as f64),
        "usd": ratio(|run| prices::usd(&run.meter)),
    });
    json!({ "short": short.report(), "long": long.report(), "ratios": ratios })
}

impl Run {
    fn report(&self) -> Value {
        let usd = (prices::usd(&self.meter) * 1e7).round() / 1e7;
        json!({
            "messages": self.messages,
            "inbox_entries": self.inbox_entries,
            "syncs": self.syncs,
            "catch_up_ms": millis(self.time),
            "read_units": self.meter.read_units,
            "write_units": self.meter.write_units,
            "requests": self.meter.http_requests,
            "usd": usd,
        })
    }
}
