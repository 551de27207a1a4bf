//! One conditional write, run alone or as part of a transaction.

use std::{collections::HashMap, time::Duration};

use aws_sdk_dynamodb::{
    operation::{
        delete_item::DeleteItemError, put_item::PutItemError,
        transact_write_items::TransactWriteItemsError, update_item::UpdateItemError,
    },
    types::{
        AttributeValue, ConditionCheck, Delete, Put, ReturnValue,
        ReturnValuesOnConditionCheckFailure::AllOld, TransactWriteItem, Update,
    },
};

use crate::{
    Result, StoreError,
    item::{FORMAT, Item, Key, number},
    table::{Table, back_off},
};

/// How often a write or a transaction is tried while other writers keep getting in its way.
const CONFLICT_TRIES: u32 = 10;
const CONFLICT_PAUSE: Duration = Duration::from_millis(8);

#[must_use]
pub(crate) struct Write<'a> {
    table: &'a Table,
    action: Action,
    condition: Option<String>,
    values: HashMap<String, AttributeValue>,
}

enum Action {
    Put(Item),
    Update(Key, String),
    Delete(Key),
    Check(Key),
}

pub(crate) enum Outcome {
    /// With the whole new item, after an update.
    Written(Item),
    /// The condition did not hold for this item, which is empty if there was none.
    Refused(Item),
}

impl Outcome {
    pub(crate) fn is_written(&self) -> bool {
        matches!(self, Self::Written(_))
    }
}

impl Table {
    pub(crate) fn put(&self, item: Item) -> Write<'_> {
        self.write(Action::Put(item)).unless_newer()
    }

    /// Updates or creates an item.
    pub(crate) fn update(&self, key: Key, expression: impl AsRef<str>) -> Write<'_> {
        let expression = match expression.as_ref().split_once("SET ") {
            Some((before, after)) => format!("{before}SET v = :format, {after}"),
            None => format!("SET v = :format {}", expression.as_ref()),
        };
        self.write(Action::Update(key, expression)).unless_newer()
    }

    pub(crate) fn delete(&self, key: Key) -> Write<'_> {
        self.write(Action::Delete(key))
    }

    /// A condition on an item that a transaction does not change.
    pub(crate) fn check(&self, key: Key) -> Write<'_> {
        self.write(Action::Check(key))
    }

    fn write(&self, action: Action) -> Write<'_> {
        Write { table: self, action, condition: None, values: HashMap::new() }
    }
}

macro_rules! conditional {
    ($write:expr, $builder:expr) => {
        $builder
            .table_name(&$write.table.name)
            .set_condition_expression($write.condition.clone())
            .set_expression_attribute_values(Some($write.values.clone()).filter(|v| !v.is_empty()))
            .return_values_on_condition_check_failure(AllOld)
    };
}

/// Sends a plain write. DynamoDB rejects one while a transaction holds its item, and the SDK does
/// not try that again.
macro_rules! outcome {
    ($request:expr, $error:ident, $operation:literal) => {{
        for attempt in 0..CONFLICT_TRIES {
            match Box::pin($request.send()).await {
                Ok(output) => {
                    return Ok(Outcome::Written(Item(output.attributes.unwrap_or_default())));
                }
                Err(error) => match error.as_service_error() {
                    Some($error::ConditionalCheckFailedException(refusal)) => {
                        let item = refusal.item.clone().unwrap_or_default();
                        return Item(item).readable().map(Outcome::Refused);
                    }
                    Some($error::TransactionConflictException(_)) => {}
                    _ => return Err(StoreError::call($operation, &error)),
                },
            }
            back_off(CONFLICT_PAUSE, attempt).await;
        }
        Err(StoreError::Busy($operation))
    }};
}

impl Write<'_> {
    /// Adds a condition. All of them must hold.
    pub(crate) fn when(mut self, condition: impl AsRef<str>) -> Self {
        let condition = condition.as_ref();
        // DynamoDB refuses redundant parentheses, so only an OR gets them.
        let clause =
            if condition.contains(" OR ") { format!("({condition})") } else { condition.into() };
        self.condition = Some(match self.condition {
            Some(earlier) => format!("{earlier} AND {clause}"),
            None => clause,
        });
        self
    }

    pub(crate) fn when_new(self) -> Self {
        self.when("attribute_not_exists(pk)")
    }

    pub(crate) fn when_present(self) -> Self {
        self.when("attribute_exists(pk)")
    }

    /// Without this, a write would stamp a later release's item with this one's format.
    fn unless_newer(self) -> Self {
        self.when("attribute_not_exists(v) OR v <= :format").value(":format", number(FORMAT))
    }

    pub(crate) fn value(mut self, name: &str, value: AttributeValue) -> Self {
        self.values.insert(name.to_owned(), value);
        self
    }

    /// Runs the write, and ignores a condition that did not hold.
    pub(crate) async fn apply(self) -> Result<()> {
        self.run().await.map(drop)
    }

    pub(crate) async fn run(self) -> Result<Outcome> {
        let client = &self.table.client;
        match &self.action {
            Action::Put(item) => {
                let request = || client.put_item().set_item(Some(item.0.clone()));
                outcome!(conditional!(self, request()), PutItemError, "PutItem")
            }
            Action::Update(key, expression) => {
                let request = || {
                    (client.update_item().set_key(Some(key.attributes())))
                        .update_expression(expression)
                        .return_values(ReturnValue::AllNew)
                };
                outcome!(conditional!(self, request()), UpdateItemError, "UpdateItem")
            }
            Action::Delete(key) => {
                let request = || client.delete_item().set_key(Some(key.attributes()));
                outcome!(conditional!(self, request()), DeleteItemError, "DeleteItem")
            }
            Action::Check(_) => Ok(match transact(&[self]).await? {
                None => Outcome::Written(Item::default()),
                Some(_) => Outcome::Refused(Item::default()),
            }),
        }
    }

    fn transaction_item(&self) -> Option<TransactWriteItem> {
        let item = TransactWriteItem::builder();
        let item = match &self.action {
            Action::Put(new) => item.put(
                conditional!(self, Put::builder().set_item(Some(new.0.clone()))).build().ok()?,
            ),
            Action::Update(key, expression) => {
                let update = Update::builder().set_key(Some(key.attributes()));
                item.update(conditional!(self, update.update_expression(expression)).build().ok()?)
            }
            Action::Delete(key) => {
                let delete = Delete::builder().set_key(Some(key.attributes()));
                item.delete(conditional!(self, delete).build().ok()?)
            }
            Action::Check(key) => {
                let check = ConditionCheck::builder().set_key(Some(key.attributes()));
                item.condition_check(conditional!(self, check).build().ok()?)
            }
        };
        Some(item.build())
    }
}

/// Commits all of `writes`, or returns the position of the first whose condition did not hold.
///
/// A cancellation for any other reason is a conflict or a throttle, and is tried again.
pub(crate) async fn transact(writes: &[Write<'_>]) -> Result<Option<usize>> {
    let Some(first) = writes.first() else { return Ok(None) };
    let items: Option<Vec<_>> = writes.iter().map(Write::transaction_item).collect();
    for attempt in 0..CONFLICT_TRIES {
        let request = first.table.client.transact_write_items().set_transact_items(items.clone());
        let Err(error) = Box::pin(request.send()).await else { return Ok(None) };
        let Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) =
            error.as_service_error()
        else {
            return Err(StoreError::call("TransactWriteItems", &error));
        };
        let reasons = cancelled.cancellation_reasons();
        if let Some(refused) =
            reasons.iter().position(|r| r.code() == Some("ConditionalCheckFailed"))
        {
            Item(reasons[refused].item().cloned().unwrap_or_default()).readable()?;
            return Ok(Some(refused));
        }
        back_off(CONFLICT_PAUSE, attempt).await;
    }
    Err(StoreError::Busy("TransactWriteItems"))
}
