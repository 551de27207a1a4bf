//! What following the change log costs a client in a day, on a large relay.

use std::{
    mem::take,
    sync::{Arc, Mutex},
};

use anyhow::{Result, ensure};
use restante_dev::{Traced, lock};
use restante_protocol::{
    Bytes,
    api::{Call, changes::ReadChanges, lookup::Lookup, queue::DrainInbox},
    limits,
};
use serde_json::{Value, json};

use super::{Rig, appending};

/// One account in so many changes each day.
const CHANGING: u32 = 200;
/// The day passes in this many steps, which each reader's syncs divide.
const STEPS: u32 = 960;
/// Each with its syncs a day. The second reads the log every 4.5 minutes.
const READERS: [(&str, u32); 2] = [("phone", 30), ("busy", 320)];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The relay's accounts, of which 0.5% change in the day
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(200..=10_000_000))]
    accounts: u32,
    /// Each reader's contacts, of whom 0.5%, and at least one, link a device at noon
    #[arg(long, value_name = "N", default_value_t = 200)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=4_000))]
    contacts: u16,
    #[command(flatten)]
    load: appending::Load,
}

/// The bodies of requests and answers, as far as they are there for the log.
#[derive(Default)]
struct Traffic {
    request_bytes: usize,
    answer_bytes: usize,
    /// Those that were made for the log alone.
    requests: usize,
    lookups: usize,
    lookup_bytes: usize,
}

pub(super) async fn run(Args { accounts, contacts, load }: Args) -> Result<Value> {
    let following = Box::pin(follow(accounts / CHANGING, contacts.into())).await?;
    let appending = Box::pin(appending::run(load)).await?;
    Ok(json!({
        "bench": "changes",
        "accounts": accounts,
        "following": following,
        "appending": appending,
    }))
}

async fn follow(entries: u32, contacts: usize) -> Result<Value> {
    let rig = Rig::start().await?;
    let mut readers = Vec::new();
    for (name, syncs) in READERS {
        let (client, names) = rig.circle(name, contacts).await?;
        rig.sync(&client).await?;
        readers.push((client, names, syncs, Traffic::default()));
    }
    let latest = Arc::new(Mutex::new(Traffic::default()));
    let tap = Arc::clone(&latest);
    rig.stack.on_answer(move |request, answer| lock(&tap).note(request, answer));
    rig.stack.clock().freeze();

    let (store, changing) = (rig.stack.store(), contacts.div_ceil(CHANGING as usize));
    for step in 1..=STEPS {
        for _ in entries * (step - 1) / STEPS..entries * step / STEPS {
            Box::pin(store.append_change(Bytes(rand::random()))).await?;
        }
        rig.stack.clock().advance(limits::DAY / STEPS);
        rig.stack.settle().await;
        for (client, names, syncs, total) in &mut readers {
            if step == STEPS / 2 {
                for name in &names[..changing] {
                    rig.link(&rig.open(name)?, &format!("{name}-linked")).await?;
                }
            }
            if step.is_multiple_of(STEPS / *syncs) {
                *lock(&latest) = take(total);
                rig.sync(client).await?;
                *total = take(&mut *lock(&latest));
            }
        }
    }
    rig.stack.stop().await;

    let mut report =
        json!({ "generated_entries": entries, "contacts": contacts, "changed_contacts": changing });
    for ((name, _), (_, _, syncs, total)) in READERS.into_iter().zip(readers) {
        // A tag takes four characters.
        ensure!(total.answer_bytes >= 4 * entries as usize, "{name} has not read the whole log");
        report[name] = json!({
            "syncs": syncs,
            "bytes_per_day": total.request_bytes + total.answer_bytes,
            "request_bytes": total.request_bytes,
            "answer_bytes": total.answer_bytes,
            "extra_requests": total.requests,
            "lookups": total.lookups,
            "lookup_bytes": total.lookup_bytes,
        });
    }
    Ok(report)
}

impl Traffic {
    fn note(&mut self, request: &Traced, answer: &str) {
        if request.route == DrainInbox::ROUTE {
            self.request_bytes += changes_field_bytes(&request.body);
            self.answer_bytes += changes_field_bytes(answer);
        } else if request.route == ReadChanges::ROUTE || request.path.contains("/.well-known/") {
            self.requests += 1;
            self.request_bytes += request.body.len();
            self.answer_bytes += answer.len();
        } else if request.route == Lookup::ROUTE {
            self.lookups += 1;
            self.lookup_bytes += request.body.len() + answer.len();
        }
    }
}

/// How much shorter a body would be without its `changes`.
fn changes_field_bytes(body: &str) -> usize {
    let body: Value = serde_json::from_str(body).unwrap_or_default();
    body.get("changes").map_or(0, |changes| format!(r#","changes":{changes}"#).len())
}
