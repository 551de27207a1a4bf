//! The steps after a point-in-time restore of the durable table.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use aws_sdk_dynamodb::{Client, types::AttributeValue};
use clap::Args;
use futures_util::{StreamExt, TryStreamExt, stream};
use restante_protocol::{Clock, SystemClock};
use serde_json::json;

use crate::{
    output::Output,
    relay::{Relay, failed},
};

const WRITES_IN_FLIGHT: usize = 32;
const KEY: [&str; 2] = ["pk", "sk"];

type Item = HashMap<String, AttributeValue>;

#[derive(Args)]
pub(crate) struct Restored {
    /// First make the durable table a copy of this one, which DynamoDB has restored. Stop all traffic before
    #[arg(long, value_name = "TABLE", requires = "yes")]
    from: Option<String>,
    /// Confirm that the durable table is to be overwritten
    #[arg(long, requires = "from")]
    yes: bool,
}

impl Restored {
    pub(crate) async fn run(self, relay: &Relay, output: Output) -> Result<()> {
        let store = relay.store()?;
        if let Some(source) = self.from.filter(|_| self.yes) {
            let (durable, transit) = (relay.names.durable_table()?, relay.names.transit_table()?);
            ensure!(source != durable && source != transit, "{source} is the relay's own table");
            mirror(&relay.dynamodb, &source, durable).await?;
        }
        let incarnation = store.begin_incarnation(SystemClock.now()).await?;
        output.item(
            &json!({ "incarnation": incarnation }),
            &format!("The relay is now incarnation {incarnation}."),
        )
    }
}

/// DynamoDB restores into a new table, and the stack can only use its own. This can be repeated.
async fn mirror(client: &Client, source: &str, target: &str) -> Result<()> {
    let (mut kept, mut deleted) = (HashSet::new(), 0);
    each_page(client, source, async |items: Vec<Item>| {
        kept.extend(items.iter().map(key));
        let puts = items
            .into_iter()
            .map(|item| Box::pin(client.put_item().table_name(target).set_item(Some(item)).send()));
        let written = stream::iter(puts).buffer_unordered(WRITES_IN_FLIGHT);
        written
            .map_ok(drop)
            .try_collect::<()>()
            .await
            .map_err(|error| failed("copy an item", error))
    })
    .await?;
    ensure!(!kept.is_empty(), "{source} is empty, so nothing was changed");

    each_page(client, target, async |mut items: Vec<Item>| {
        items.retain(|item| !kept.contains(&key(item)));
        deleted += items.len();
        let deletes = items.into_iter().map(|mut item| {
            item.retain(|name, _| KEY.contains(&name.as_str()));
            Box::pin(client.delete_item().table_name(target).set_key(Some(item)).send())
        });
        let done = stream::iter(deletes).buffer_unordered(WRITES_IN_FLIGHT);
        done.map_ok(drop).try_collect::<()>().await.map_err(|error| failed("delete an item", error))
    })
    .await?;
    eprintln!("Copied {} items, and deleted {deleted} newer ones.", kept.len());
    Ok(())
}

async fn each_page(
    client: &Client,
    table: &str,
    mut visit: impl AsyncFnMut(Vec<Item>) -> Result<()>,
) -> Result<()> {
    let mut pages = client.scan().table_name(table).consistent_read(true).into_paginator().send();
    while let Some(page) = pages.next().await {
        let page = page.map_err(|error| failed(&format!("read the table {table}"), error))?;
        visit(page.items.unwrap_or_default()).await?;
    }
    Ok(())
}

fn key(item: &Item) -> [Option<String>; 2] {
    KEY.map(|name| item.get(name)?.as_s().ok().cloned())
}
