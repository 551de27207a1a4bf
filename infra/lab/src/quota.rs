//! Making a queue refuse mail as a full one does, without storing thousands of entries.

use anyhow::{Context, Result};
use aws_sdk_dynamodb::types::AttributeValue;
use restante_dev::Stack;
use restante_protocol::{Bytes, QueueId, limits};

const TRANSIT: &str = "TransitTable";
/// A recount in this slot lies centuries ahead, so no other begins.
const FAR_SLOT: u64 = 1_000_000_000_000;

/// Sets a queue's counter to full, and holds the lease of the recount that would correct it.
pub(crate) async fn hold_full(stack: &Stack, queue: QueueId) -> Result<()> {
    let values = [(":full", limits::QUEUE_ENTRIES), (":slot", FAR_SLOT)];
    update_head(stack, queue, "SET c = :full, rs = :slot, rd = :slot", &values).await
}

/// Gives the lease back, so that the next post recounts the queue.
pub(crate) async fn release(stack: &Stack, queue: QueueId) -> Result<()> {
    update_head(stack, queue, "REMOVE rs, rd", &[]).await
}

/// The entries that are really there.
pub(crate) async fn count_entries(stack: &Stack, queue: QueueId) -> Result<u64> {
    let (mut count, mut start) = (0, None);
    loop {
        let query = (stack.dynamodb().query().table_name(stack.table(TRANSIT)))
            .key_condition_expression("pk = :queue AND begins_with(sk, :entry)")
            .expression_attribute_values(":queue", partition(queue)?)
            .expression_attribute_values(":entry", AttributeValue::S("e_".to_owned()))
            .set_exclusive_start_key(start);
        let page = Box::pin(query.send()).await?;
        count += page.items().len() as u64;
        start = page.last_evaluated_key;
        if start.is_none() {
            return Ok(count);
        }
    }
}

/// Does nothing to a queue that does not exist.
async fn update_head(
    stack: &Stack,
    queue: QueueId,
    expression: &str,
    values: &[(&str, u64)],
) -> Result<()> {
    let mut update = (stack.dynamodb().update_item().table_name(stack.table(TRANSIT)))
        .key("pk", partition(queue)?)
        .key("sk", AttributeValue::S("H".to_owned()))
        .condition_expression("attribute_exists(pk)")
        .update_expression(expression);
    for (name, value) in values {
        update = update.expression_attribute_values(*name, AttributeValue::N(value.to_string()));
    }
    if let Err(error) = Box::pin(update.send()).await
        && !error.as_service_error().is_some_and(|it| it.is_conditional_check_failed_exception())
    {
        return Err(error.into());
    }
    Ok(())
}

fn partition(queue: QueueId) -> Result<AttributeValue> {
    let id = Bytes::<16>::from_slice(queue.as_ref()).context("a queue's id is not 16 bytes")?;
    Ok(AttributeValue::S(format!("Q#{id}")))
}
