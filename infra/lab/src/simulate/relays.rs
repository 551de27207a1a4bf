//! Two relays that federate, and what can befall their tables.

use std::{
    collections::HashMap,
    convert::Infallible,
    future::ready,
    net::{Ipv4Addr, TcpListener},
    path::PathBuf,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use aws_sdk_dynamodb::types::AttributeValue;
use restante::{Address, ConversationUri, ManagerKey, ObligationState, Registration, RelayMap};
use restante_dev::{Options, Stack, TestClock};
use restante_protocol::{Clock, Time, limits};
use restante_store::obligations::MessageRef;
use serde_json::Value;
use tempfile::TempDir;

use super::seeds::Seeds;

pub(super) const DOMAINS: [&str; 2] = ["a.test", "b.test"];
/// The secret of both relays' manager.
pub(super) const MANAGER: [u8; 32] = [7; 32];
const DURABLE: &str = "DurableTable";
const TRANSIT: &str = "TransitTable";

pub(super) type Item = HashMap<String, AttributeValue>;

pub(super) struct Relays {
    pub(super) stacks: Vec<Stack>,
    pub(super) clock: Arc<TestClock>,
    pub(super) started: Time,
    pub(super) seeds: Rc<Seeds>,
    map: RelayMap,
    http: reqwest::Client,
    folder: TempDir,
}

impl Relays {
    pub(super) async fn start(clock: TestClock, seed: u64) -> Result<Self> {
        // Each must know the other's URL from the start, so the ports are held until they are used.
        let (mut ports, mut entries) = (Vec::new(), Vec::new());
        for domain in DOMAINS {
            let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            entries.push(format!("{domain}=http://{}", port.local_addr()?));
            ports.push(port);
        }
        let (folder, map) = (tempfile::tempdir()?, entries.join(","));
        let (started, seeds) = (clock.now(), Rc::new(Seeds::new(seed)));
        let (clock, mut stacks) = (Arc::new(clock), Vec::new());
        for (domain, port) in DOMAINS.into_iter().zip(ports) {
            let mut options = Options::new(folder.path().join(domain));
            options.listen = port.local_addr()?;
            options.domain = domain.to_owned();
            options.clock = Arc::clone(&clock);
            options.seed = Some(seeds.fresh(domain));
            options.variables.insert("RESTANTE_RELAYS".to_owned(), map.clone());
            options.mock_login = true;
            options
                .parameters
                .insert("ManagerKeys".to_owned(), ManagerKey::of(&MANAGER).to_string());
            drop(port);
            stacks.push(Box::pin(Stack::start(options)).await?);
        }
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(Self { stacks, clock, started, seeds, map: map.parse()?, http, folder })
    }

    /// With the token of a login at this moment.
    pub(super) async fn registration(&self, relay: usize, name: &str) -> Result<Registration> {
        let url = self.stacks[relay].http();
        let answer = self.http.get(format!("{url}/_dev/token?user={name}")).send().await?;
        let answer: Value = answer.error_for_status()?.json().await?;
        let token = answer["token"].as_str().context("the mock login gave no token")?.to_owned();
        Ok(Registration::with_login(url, move || ready(Ok::<_, Infallible>(token.clone()))))
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// For a client that can reach both relays, and nothing else.
    pub(super) fn options(&self, home: &str) -> restante::Options {
        let mut options = restante::Options::new(self.path(home));
        options.relays = Some(self.map.clone());
        options
    }

    pub(super) fn now(&self) -> Time {
        self.clock.now()
    }

    /// Twice over, since one relay's work may give the other some.
    pub(super) async fn settle(&self) {
        for stack in self.stacks.iter().chain(&self.stacks) {
            stack.settle().await;
        }
    }

    pub(super) async fn pass(&self, time: Duration) {
        self.clock.advance(time);
        self.settle().await;
    }

    pub(super) async fn copy(&self, relay: usize) -> Result<Vec<Item>> {
        self.stacks[relay].dump(DURABLE).await
    }

    /// As an operator would: only the durable table comes back, and a new incarnation begins.
    pub(super) async fn restore(&self, relay: usize, copy: &[Item]) -> Result<()> {
        // Incarnations are numbered by the clock.
        self.pass(Duration::from_secs(1)).await;
        let stack = &self.stacks[relay];
        for item in stack.dump(DURABLE).await? {
            delete(stack, DURABLE, item).await?;
        }
        for item in copy {
            let put = stack.dynamodb().put_item().table_name(stack.table(DURABLE));
            Box::pin(put.set_item(Some(item.clone())).send()).await?;
        }
        Box::pin(stack.store().begin_incarnation(self.now())).await?;
        Ok(())
    }

    /// Does what DynamoDB's TTL does. Until this is called, expired items stay.
    pub(super) async fn collect_expired(&self, relay: usize) -> Result<()> {
        let stack = &self.stacks[relay];
        for table in [DURABLE, TRANSIT] {
            for item in stack.dump(table).await? {
                let expires = item.get("x").and_then(|x| x.as_n().ok()?.parse::<u64>().ok());
                if expires.is_some_and(|expires| expires < self.now().secs()) {
                    delete(stack, table, item).await?;
                }
            }
        }
        Ok(())
    }

    /// Makes every queue look full, as a long run of posts that crashed after their first step would.
    pub(super) async fn leak_quotas(&self, relay: usize) -> Result<()> {
        // Past any recount's lease.
        self.pass(limits::MINUTE).await;
        let stack = &self.stacks[relay];
        let head = AttributeValue::S("H".to_owned());
        for item in stack.dump(TRANSIT).await? {
            if item.get("sk") == Some(&head) {
                let full = AttributeValue::N(limits::QUEUE_ENTRIES.to_string());
                let update = (stack.dynamodb().update_item().table_name(stack.table(TRANSIT)))
                    .set_key(Some(key_of(item)))
                    .update_expression("SET c = :full")
                    .expression_attribute_values(":full", full);
                Box::pin(update.send()).await?;
            }
        }
        Ok(())
    }

    /// The first message after `after` with an obligation that is pending, and to whom. If there is
    /// none, the sequence of the last message that the group's authority has accepted.
    pub(super) async fn first_open(
        &self,
        relay: usize,
        uri: &ConversationUri,
        after: u64,
    ) -> Result<(u64, Vec<Address>)> {
        let store = self.stacks[relay].store();
        let Some(head) = store.conversation(uri.id).await? else { return Ok((after, Vec::new())) };
        let every_page: Vec<usize> = (0..head.snapshot().len()).collect();
        for sequence in after + 1..=head.sequence {
            let at = MessageRef { conversation: uri.id, sequence };
            // One read settles nearly every message.
            if store.page_results(at, &every_page).await?.iter().all(|page| !page.is_open()) {
                continue;
            }
            let Some(message) = store.accepted(at, self.now()).await? else { continue };
            let results = store.page_results(at, &message.pages()).await?;
            let owed = store.obligations(at, &message, results).await?.into_iter();
            let pending = owed.filter(|owed| owed.state == ObligationState::Pending);
            let members: Vec<_> = pending.map(|owed| owed.recipient).collect();
            if !members.is_empty() {
                return Ok((sequence, members));
            }
        }
        Ok((head.sequence, Vec::new()))
    }
}

fn key_of(mut item: Item) -> Item {
    item.retain(|name, _| name == "pk" || name == "sk");
    item
}

async fn delete(stack: &Stack, table: &str, item: Item) -> Result<()> {
    let delete = stack.dynamodb().delete_item().table_name(stack.table(table));
    Box::pin(delete.set_key(Some(key_of(item))).send()).await?;
    Ok(())
}
