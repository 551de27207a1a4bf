//! Limits at their edge and one past it. `docs/limits.md` names the test of each.

mod accounts;
mod allowances;
mod answers;
mod calls;
#[cfg(target_os = "linux")]
mod capped;
mod changes;
mod content;
mod groups;
mod inboxes;
mod keys;
mod missing_mailboxes;
mod requests;
mod sockets;
pub(crate) mod stand_in;
mod stranger;
mod table;
mod transfers;
mod unproven;

use aws_sdk_dynamodb::types::{AttributeValue, PutRequest, WriteRequest};
use restante_dev::Stack;

use crate::support::{World, raw::RawAccount};

/// One past `limit` is too large, with the limit named, and `limit` itself is taken.
pub(crate) async fn edge<T, E>(limit: usize, attempt: impl AsyncFn(usize) -> Result<T, E>)
where
    E: Into<restante::Error>,
{
    let Err(error) = attempt(limit + 1).await else { panic!("one past {limit} is taken") };
    let error: restante::Error = error.into();
    assert_eq!(error.code(), "too_large", "{error}");
    assert!(error.to_string().contains(&limit.to_string()), "{limit} is not named: {error}");
    if let Err(error) = attempt(limit).await {
        let error: restante::Error = error.into();
        panic!("{limit} is refused: {error}");
    }
}

async fn account() -> (World, RawAccount) {
    let world = World::frozen().await;
    let alice = RawAccount::register(&world.stack, "alice").await;
    (world, alice)
}

/// Copies the only row whose sort key starts with `prefix`, until there are `total`.
async fn multiply(stack: &Stack, table: &str, prefix: &str, total: usize) {
    let mut rows = stack.dump(table).await.unwrap();
    rows.retain(|row| row["sk"].as_s().unwrap().starts_with(prefix));
    assert_eq!(rows.len(), 1);
    let copy = |number: usize| {
        let mut row = rows[0].clone();
        row.insert("sk".to_owned(), AttributeValue::S(format!("{prefix}copy{number}")));
        let put = PutRequest::builder().set_item(Some(row)).build().unwrap();
        WriteRequest::builder().put_request(put).build()
    };
    let (copies, dynamodb) = ((1..total).map(copy).collect::<Vec<_>>(), stack.dynamodb());
    for batch in copies.chunks(25) {
        let write = dynamodb.batch_write_item().request_items(stack.table(table), batch.to_vec());
        Box::pin(write.send()).await.unwrap();
    }
}
