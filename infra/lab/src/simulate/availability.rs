//! Sends between connected clients, in real time, while one AWS call in twenty fails.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use anyhow::{Result, ensure};
use futures_util::future::{join_all, try_join_all};
use restante::{Chat, Client, Connection, Draft, Event, State};
use restante_dev::{
    TestClock,
    random_faults::{Kind, Spec},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{injector::Injector, relays::Relays};

/// Every other pair is on two relays.
const PAIRS: usize = 10;
/// Between two sends, whatever became of the first. It keeps each pair under its rate limit.
const INTERVAL: Duration = Duration::from_millis(20);
const LIMIT: Duration = Duration::from_secs(10);
const FAILURES: [Kind; 4] = [Kind::Error, Kind::Throttle, Kind::LostCall, Kind::LostAnswer];
const FAILING: f64 = 0.05;
const ACCEPTED_TARGET: f64 = 0.9995;
const DELIVERED_TARGET: f64 = 0.999;

type Arrivals = RefCell<HashMap<String, Instant>>;

/// Returns the report, and whether both targets were met.
pub(super) async fn run(seed: u64, sends: u32) -> Result<(Value, bool)> {
    let relays = Relays::start(TestClock::new(), seed).await?;
    let (mut pairs, mut connections) = (Vec::new(), Vec::new());
    for pair in 0..PAIRS {
        let from = register(&relays, &format!("from-{pair}"), 0).await?;
        let to = register(&relays, &format!("to-{pair}"), pair % 2).await?;
        for (author, reader) in [(&from, &to), (&to, &from)] {
            ensure!(send(author, reader, "hello".to_owned()).await, "a greeting was not sent");
        }
        connections.extend([from.connect(), to.connect()]);
        pairs.push((from, to));
    }
    timeout(LIMIT, try_join_all(connections.iter().map(Connection::ready))).await??;

    let rates = FAILURES.map(|kind| (kind, FAILING / FAILURES.len() as f64));
    let injector = Injector::new(Spec(BTreeMap::from(rates)), seed);
    for stack in &relays.stacks {
        injector.attach(stack);
    }
    let (arrivals, start) = (Arrivals::default(), Instant::now());
    let one = |number: u32| {
        let ((from, to), due) = (&pairs[number as usize % PAIRS], start + INTERVAL * number);
        async move {
            sleep_until(due).await;
            let text = number.to_string();
            let accepted = send(from, to, text.clone()).await && due.elapsed() <= LIMIT;
            accepted.then(|| (text, Instant::now()))
        }
    };
    let sending = async {
        let accepted: Vec<_> = join_all((0..sends).map(one)).await.into_iter().flatten().collect();
        let deadline = Instant::now() + LIMIT;
        let all_here = || accepted.iter().all(|(text, _)| arrivals.borrow().contains_key(text));
        while !all_here() && Instant::now() < deadline {
            sleep(INTERVAL).await;
        }
        accepted
    };
    let accepted = tokio::select! {
        accepted = sending => accepted,
        Err(error) = try_join_all(pairs.iter().map(|(_, to)| receive(to, &arrivals))) => {
            return Err(error);
        }
    };

    let in_time = |(text, at): &&(String, Instant)| {
        arrivals.borrow().get(text).is_some_and(|arrived| *arrived <= *at + LIMIT)
    };
    let share = |count: usize| count as f64 / f64::from(sends);
    let (accepted, delivered) =
        (share(accepted.len()), share(accepted.iter().filter(in_time).count()));
    let report = json!({
        "sends": sends,
        "aws_calls": injector.aws_calls(),
        "failed_calls": injector.take_struck().values().sum::<u64>(),
        "accepted_within_10s": accepted,
        "delivered_within_10s_more": delivered,
    });
    Ok((report, accepted >= ACCEPTED_TARGET && delivered >= DELIVERED_TARGET))
}

async fn register(relays: &Relays, name: &str, relay: usize) -> Result<Client> {
    let registration = relays.registration(relay, name).await?;
    let mut options = relays.options(name);
    options.seed = Some(relays.seeds.fresh(name));
    Ok(Box::pin(Client::register(options, registration)).await?.0)
}

/// Returns whether it reached tick 1.
async fn send(from: &Client, to: &Client, text: String) -> bool {
    let chat = Chat::Direct(to.address().clone());
    let status = Box::pin(from.send(&chat, Draft::text(text))).await;
    status.is_ok_and(|status| status.state.has_reached(State::DeliveredRecipientRelay))
}

/// Ends only with an error.
async fn receive(client: &Client, arrivals: &Arrivals) -> Result<()> {
    let mut events = client.events();
    loop {
        if let Event::Message(message) = events.next().await? {
            arrivals.borrow_mut().insert(message.text, Instant::now());
        }
    }
}
