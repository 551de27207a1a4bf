//! Reading a conversation's retained messages in order.

use std::ops::Range;

use restante_protocol::{ConversationId, Time};

use crate::{
    Result, Store, StoreError,
    obligations::{Accepted, MessageRef},
};

/// What one query found.
pub struct MessageBatch {
    /// The unexpired ones, by rising sequence.
    pub messages: Vec<(u64, Accepted)>,
    /// The first sequence that was not looked for.
    pub end: u64,
}

impl Store {
    /// Reads the first `limit` items of `sequences`, which is not empty. A missing one costs nothing.
    pub async fn messages(
        &self,
        conversation: ConversationId,
        sequences: Range<u64>,
        limit: usize,
        now: Time,
    ) -> Result<MessageBatch> {
        let [first, last] = [sequences.start, sequences.end.saturating_sub(1)]
            .map(|sequence| MessageRef { conversation, sequence }.key("m"));
        let mut scan = self.transit.scan_between(first, last);
        let mut batch = MessageBatch { messages: Vec::new(), end: sequences.start };
        for item in scan.page(Some(limit)).await?.unwrap_or_default() {
            let at = MessageRef::of(&item.key(), "m#").ok_or(StoreError::Corrupt("sk"))?;
            batch.end = at.sequence + 1;
            if item.is_live(now) {
                batch.messages.push((at.sequence, item.decode("m")?));
            }
        }
        if scan.is_finished() {
            batch.end = sequences.end;
        }
        Ok(batch)
    }

    /// The first of `sequences` that is unexpired and passes `test`, or their end. It bisects, since
    /// messages expire in order, so `test` must hold from some point on.
    pub async fn first_message(
        &self,
        conversation: ConversationId,
        mut sequences: Range<u64>,
        test: impl Fn(&Accepted) -> bool,
        now: Time,
    ) -> Result<u64> {
        while !sequences.is_empty() {
            let sequence = sequences.start.midpoint(sequences.end);
            match self.accepted(MessageRef { conversation, sequence }, now).await? {
                Some(message) if test(&message) => sequences.end = sequence,
                _ => sequences.start = sequence + 1,
            }
        }
        Ok(sequences.end)
    }
}
