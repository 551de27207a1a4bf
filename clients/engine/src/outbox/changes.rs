//! Reacting to a message, editing it and retracting it.

use restante_protocol::MessageId;

use super::{
    announce::announce_before_writing,
    queue::{Queued, check_not_retracted, enqueue, open_chat},
};
use crate::{
    account::load_me,
    error::{Error, ErrorCode, Result},
    groups::load_seat,
    history::{
        CANCELLED, StoredMessage, cancel_updates, fail_message, known_message, refresh_echo,
        with_echo,
    },
    model::{Chat, MessageChange, MessageRef},
    tx::Tx,
    wire::{Content, Letter, Update, check_reactions},
};

/// Queues the change. It is shown at once, and no longer if it fails.
pub fn queue_change(tx: &Tx<'_>, picked: &MessageRef, change: &MessageChange) -> Result<Queued> {
    let (mut stored, me) = (known_message(tx, picked)?, load_me(tx)?.address);
    let (message, chat, target) =
        (with_echo(tx, stored.clone())?, &stored.chat.clone(), stored.as_target());
    if *change != MessageChange::Retract {
        check_not_retracted(&message)?;
    }
    let mut content = Content::default();
    let update = match change {
        MessageChange::React(given) | MessageChange::Unreact(given) => {
            let (version, mut emoji) = message.reactions.get(&me).cloned().unwrap_or_default();
            let given = [given.trim().to_owned()];
            check_reactions(&given)?;
            emoji.retain(|known| *known != given[0]);
            emoji.extend(given.into_iter().filter(|_| matches!(change, MessageChange::React(_))));
            emoji.sort();
            check_reactions(&emoji)?;
            Update::React { target: target.clone(), version: tx.stamp(version), emoji }
        }
        MessageChange::Edit(_) if message.from != me => {
            return Err(forbidden("only its author can edit a message"));
        }
        MessageChange::Edit(text) => {
            let version = tx.stamp(message.content.edited.unwrap_or_default());
            Content { text: text.clone(), ..message.content }.check()?;
            content.text.clone_from(text);
            Update::Edit { target: target.clone(), version }
        }
        MessageChange::Retract => {
            check_may_retract(tx, &stored)?;
            cancel_updates(tx, &stored)?;
            // A post that was on its way may still arrive, so the retraction goes all the same.
            stored = known_message(tx, picked)?;
            fail_message(tx, &mut stored, CANCELLED)?;
            Update::Retract { target: target.clone() }
        }
    };
    let route = open_chat(tx, chat)?;
    announce_before_writing(tx, chat, route)?;
    let letter = Letter::new(MessageId::random(&mut tx.rng()), 0, tx.now, content);
    let queued =
        enqueue(tx, chat, route, Letter { update: Some(Box::new(update)), ..letter }, Vec::new())?;
    refresh_echo(tx, chat, &target).map(|()| queued)
}

fn check_may_retract(tx: &Tx<'_>, message: &StoredMessage) -> Result<()> {
    let me = load_me(tx)?.address;
    let is_allowed = match &message.chat {
        _ if message.from == me => true,
        Chat::Group(uri) => load_seat(tx, uri, &me)?.is_some_and(|seat| seat.rights.is_admin()),
        Chat::Direct(_) => false,
    };
    if is_allowed {
        Ok(())
    } else {
        Err(forbidden("only its author or a group's admin can retract a message"))
    }
}

pub(super) fn forbidden(reason: &str) -> Error {
    Error::refused(ErrorCode::Forbidden, reason)
}
