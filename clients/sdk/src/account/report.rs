//! Reporting one message to the relay's operator.

use restante_protocol::{api::account::ReportAbuse, limits};

use crate::{Client, Error, MessageRef, Result};

impl Client {
    /// Shows a received message to the operator of this account's relay: its author, the first
    /// 16 KiB of its text, and `reason`. No key, file or other message goes with it.
    pub async fn report(&self, message: impl Into<MessageRef>, reason: &str) -> Result<()> {
        let picked = message.into();
        let received = self.0.store.read(|tx| {
            let theirs = tx.picked_message(&picked)?.filter(|message| message.ticks.is_none());
            theirs.map(|message| tx.show(message)).transpose()
        })?;
        let message = received.ok_or_else(|| {
            let id = picked.id;
            Error::invalid("unknown_message", format!("this device has received no message {id}"))
        })?;
        let end = message.text.floor_char_boundary(limits::REPORT_TEXT_BYTES);
        let report = ReportAbuse {
            author: message.from,
            text: message.text[..end].to_owned(),
            reason: reason.to_owned(),
        };
        self.0.signed(&report).await.map(drop)
    }
}
