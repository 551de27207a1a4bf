//! Whether the change log holds up changes of accounts, while readers follow it.

use std::{
    cell::Cell,
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures_util::future::{join, join_all, try_join_all};
use restante::{Address, Manager};
use restante_dev::lock;
use restante_protocol::{
    api::changes::{Changes, ReadChanges},
    changes::{self, LogHead, Tag},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Rig, percentiles, rig::PATIENCE, round};

const READERS: usize = 4;
const READING_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Load {
    /// The changes that are offered each second: so many accounts are suspended and resumed in turn
    #[arg(long, value_name = "N", default_value_t = 120)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=500))]
    rate: u32,
    /// For how long they are offered
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=600))]
    seconds: u32,
}

/// What one reader has seen.
#[derive(Default)]
struct Reading {
    tags: Vec<Tag>,
    answers: usize,
    /// The answers that had entries which another reader was numbering.
    lost_races: usize,
}

pub(super) async fn run(Load { rate, seconds }: Load) -> Result<Value> {
    let rig = Rig::start().await?;
    let (mut addresses, mut expected) = (Vec::new(), Vec::new());
    for number in 0..rate {
        let address = rig.register(&format!("user-{number}")).await?.address().clone();
        let account = rig.stack.store().account_in_any_state(&address).await?;
        let tag = changes::tag(&account.context("an account is missing")?.identity.recovery_key);
        expected.extend(std::iter::repeat_n(tag, seconds as usize));
        addresses.push(address);
    }
    expected.sort_unstable();
    let manager =
        Manager::with_clock(rig.stack.http(), &rig.manager, rig.stack.clock().clone()).await?;
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let url = format!("{}/changes", rig.stack.http());
    let head = read(&http, &url, None).await?.restart.context("the log gave no head")?;

    let transactions = Arc::new(Mutex::new(BTreeMap::<String, u64>::new()));
    let counter = Arc::clone(&transactions);
    rig.stack.on_call(move |call| {
        if call.operation == "TransactWriteItems" {
            *lock(&counter).entry(call.function.clone()).or_default() += 1;
        }
        None
    });
    let before = rig.stack.meter().await;
    let (start, ended) = (Instant::now(), Cell::new(None));
    let changing = async {
        let accounts = addresses.iter().zip(0_u32..).map(|(address, number)| {
            toggle(&manager, address, start + Duration::from_secs(1) * number / rate, seconds)
        });
        let outcomes = join_all(accounts).await;
        ended.set(Some(Instant::now()));
        outcomes
    };
    let reading = try_join_all((0..READERS).map(|_| follow(&http, &url, head, &ended)));
    let (outcomes, readings) = join(changing, reading).await;
    let (readings, metered) = (readings?, rig.stack.meter().await - before);
    rig.stack.stop().await;

    let timings: Vec<Duration> = outcomes.into_iter().flatten().flatten().collect();
    let (made, failed) = (timings.len(), expected.len() - timings.len());
    // After a failure it is not known which changes were made.
    let is_exact = readings.iter().all(|reading| reading.tags == expected);
    ensure!(is_exact || failed > 0, "a reader has not seen each entry exactly once");
    let took = ended.get().map_or(Duration::ZERO, |ended| ended - start);
    let transactions = lock(&transactions).clone();
    Ok(json!({
        "offered_per_second": rate,
        "achieved_per_second": round(made as f64 / took.as_secs_f64()),
        "changes": made,
        "failed": failed,
        "latency_ms": percentiles(&timings),
        "write_units_per_change": round(metered.write_units / made as f64),
        "transactions": transactions,
        "readers": READERS,
        "reads": readings.iter().map(|reading| reading.answers).sum::<usize>(),
        "reads_that_lost_a_race": readings.iter().map(|reading| reading.lost_races).sum::<usize>(),
        "each_entry_once": is_exact,
    }))
}

/// Changes an account once a second. Gives the time from when each change was due, unless it failed.
async fn toggle(
    manager: &Manager,
    address: &Address,
    first: Instant,
    times: u32,
) -> Vec<Option<Duration>> {
    let mut timings = Vec::new();
    for second in 0..times {
        let due = first + Duration::from_secs(second.into());
        sleep_until(due).await;
        let outcome = Box::pin(manager.suspend_account(address, second.is_multiple_of(2))).await;
        timings.push(outcome.ok().map(|()| due.elapsed()));
    }
    timings
}

/// Reads on from `head` until the changes have ended and all have their numbers. Sorts the tags.
async fn follow(
    http: &reqwest::Client,
    url: &str,
    mut head: LogHead,
    ended: &Cell<Option<Instant>>,
) -> Result<Reading> {
    let mut reading = Reading::default();
    loop {
        let end = ended.get();
        ensure!(end.is_none_or(|end| end.elapsed() < PATIENCE), "entries stay without a number");
        let answer = read(http, url, Some(head.size)).await?;
        head = changes::tags_in(&answer.tags).fold(head, LogHead::append);
        ensure!(answer.restart.is_none() && answer.check == head.check(), "the chain is broken");
        reading.tags.extend(changes::tags_in(&answer.tags));
        reading.answers += 1;
        reading.lost_races += usize::from(!answer.unnumbered.is_empty());
        if end.is_some() && !answer.more && answer.unnumbered.is_empty() {
            reading.tags.sort_unstable();
            return Ok(reading);
        }
        sleep(READING_PAUSE).await;
    }
}

async fn read(http: &reqwest::Client, url: &str, after: Option<u64>) -> Result<Changes> {
    let answer = http.post(url).json(&ReadChanges { after }).send().await?;
    Ok(answer.error_for_status()?.json().await?)
}
