//! Commands that react to a message, edit it and retract it. Each prints the message as it then stands.

use restante::{MessageChange, MessageRef, State};

use crate::{Session, failure::Outcome, input, messages::Pick, send::judge};

impl Session {
    pub(crate) async fn react(&self, pick: &Pick, emoji: String, remove: bool) -> Outcome {
        self.change(
            pick,
            if remove { MessageChange::Unreact(emoji) } else { MessageChange::React(emoji) },
        )
        .await
    }

    pub(crate) async fn edit(&self, pick: &Pick, text: String) -> Outcome {
        let text = if text == "-" { input::stdin_text()? } else { text };
        self.change(pick, MessageChange::Edit(text)).await
    }

    pub(crate) async fn retract(&self, pick: &Pick) -> Outcome {
        self.change(pick, MessageChange::Retract).await
    }

    async fn change(&self, pick: &Pick, change: MessageChange) -> Outcome {
        let client = self.open()?;
        let message: MessageRef = pick.message(&client)?;
        let status = client.change_message(message.clone(), change).await?;
        self.out.message(client.message(message)?)?;
        if status.state != State::Queued
            && let Err(error) = client.flush().await
        {
            tracing::warn!("your other devices will be told later: {error}");
        }
        judge(&status, State::DeliveredRecipientRelay)
    }
}
