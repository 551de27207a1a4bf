//! Reactions, edits and retractions.
//!
//! Each is a hidden row that travels like a message, so it is retried, acknowledged and caught up on like
//! one. Its effect is written into its target, by rules whose outcome is the same in any order.

use std::mem::discriminant;

use restante_protocol::ack::AckState;

use super::{
    cache::uncache_files,
    details::take_details,
    has_had,
    messages::{
        delete_message, find_message, has_retraction, load_message, rewrite_message, rows_about,
        save_message, surplus_updates,
    },
    receipts::owe_receipt,
    start_timer,
    stored::{Kind, StoredMessage, UPDATE_LIFE},
    ticks::{CANCELLED, fail_message},
    uploads::end_uploads,
};
use crate::{
    account::load_me,
    error::Result,
    events::emit_message_changed,
    link::replace_letter,
    model::{Chat, State},
    tx::Tx,
    wire::{Content, RetractedBy, Stamp, Target, Update},
};

/// One author's updates that wait for their target or have been spent. Past this the oldest go.
const IDLE_UPDATES: usize = 10_000;

impl StoredMessage {
    /// Applies an update. Returns false if a later one has replaced it, or it does not fit.
    fn amend(&mut self, update: &Self) -> bool {
        match update.update.as_deref() {
            Some(Update::Retract { .. }) => {
                let is_author = update.from == self.from;
                self.retract(if is_author { RetractedBy::Author } else { RetractedBy::Admin });
                true
            }
            _ if self.content.retracted.is_some() => false,
            Some(Update::Edit { version, .. }) => {
                let text = update.content.text.clone();
                let mut edited = Content { text, edited: Some(*version), ..self.content.clone() };
                let wins = edited.clean().is_ok() && self.take_edit(&edited);
                self.unverified |= wins && update.unverified;
                wins
            }
            Some(Update::React { version, emoji, .. }) => {
                let (new, known) = (
                    (*version, emoji.clone()),
                    self.reactions.entry(update.from.clone()).or_default(),
                );
                let wins = new >= *known;
                *known = new.max(known.clone());
                wins
            }
            _ => false,
        }
    }

    fn take_edit(&mut self, edited: &Content) -> bool {
        let wins = edited.edited.is_some()
            && (edited.edited, &edited.text) >= (self.content.edited, &self.content.text);
        if wins {
            (self.content.text, self.content.edited) = (edited.text.clone(), edited.edited);
        }
        wins
    }

    fn retract(&mut self, by: RetractedBy) {
        self.content =
            Content { retracted: self.content.retracted.max(Some(by)), ..Content::default() };
        (self.overflow, self.incomplete, self.unread) = (None, false, false);
        self.reactions.clear();
    }

    fn retract_quote(&mut self) {
        if let Some(quote) = &mut self.content.quote {
            (quote.text, quote.retracted) = (String::new(), true);
        }
    }

    /// Takes over what has been done to another copy of the same message.
    pub(super) fn merge_amendments(&mut self, other: &Self) {
        if let Some(by) = other.content.retracted {
            self.retract(by);
        }
        if self.content.retracted.is_some() || !self.takes_edits() {
            return;
        }
        self.take_edit(&other.content);
        for (who, theirs) in &other.reactions {
            let known = self.reactions.entry(who.clone()).or_default();
            *known = theirs.clone().max(known.clone());
        }
        if other.content.quote.as_ref().is_some_and(|quote| quote.retracted) {
            self.retract_quote();
        }
    }

    /// A queued message's content may still have to be uploaded as it was.
    fn takes_edits(&self) -> bool {
        !self.incomplete && self.state() != Some(State::Queued)
    }

    pub(super) fn looks_like(&self, other: &Self) -> bool {
        self.content == other.content && self.reactions == other.reactions
    }

    fn is_edit(&self) -> bool {
        matches!(self.update.as_deref(), Some(Update::Edit { .. }))
    }

    fn is_retraction(&self) -> bool {
        matches!(self.update.as_deref(), Some(Update::Retract { .. }))
    }

    fn is_sent(&self) -> bool {
        !matches!(self.state(), Some(State::Queued | State::Failed))
    }
}

/// A message as it will be once this device's updates have been sent.
pub(crate) fn with_echo(tx: &Tx<'_>, mut message: StoredMessage) -> Result<StoredMessage> {
    if message.has_echo {
        for update in unapplied_updates(tx, &message)? {
            message.amend(&update);
        }
    }
    Ok(message)
}

fn unapplied_updates(tx: &Tx<'_>, message: &StoredMessage) -> Result<Vec<StoredMessage>> {
    let (me, kinds) = (load_me(tx)?.address, Kind::Update..=Kind::Waiting);
    let mut updates = Vec::new();
    for row in rows_about(tx, &message.chat, &message.as_target(), kinds, Some(&me))? {
        updates.extend(load_message(tx, row)?);
    }
    updates.retain(|it| !it.incomplete && (it.waits || it.state() == Some(State::Queued)));
    Ok(updates)
}

/// Has a message and its quotes show the updates of this device that are under way.
pub(crate) fn refresh_echo(tx: &Tx<'_>, chat: &Chat, target: &Target) -> Result<()> {
    let Some(mut message) = find_message(tx, chat, &target.author, target.id)? else {
        return Ok(());
    };
    message.has_echo = !unapplied_updates(tx, &message)?.is_empty();
    save_message(tx, &mut message)?;
    refresh_quotes(tx, chat, target)
}

/// Gives up this device's queued edits of a message, and its reactions to it.
pub(crate) fn cancel_updates(tx: &Tx<'_>, message: &StoredMessage) -> Result<()> {
    let mut updates = unapplied_updates(tx, message)?.into_iter().filter(|it| !it.is_retraction());
    updates.try_for_each(|mut update| fail_message(tx, &mut update, CANCELLED))
}

/// Sees to all that follows from a row that is new, has become complete, or has left the outbox. `row` is
/// then as the store has it. A change to another message raises an event if it `is_news`.
pub(crate) fn settle(tx: &Tx<'_>, row: &mut StoredMessage, is_news: bool) -> Result<()> {
    match (row.kind(), row.target()) {
        (Kind::Details, _) => take_details(tx, row.clone())?,
        (Kind::Update | Kind::Waiting, Some(target)) => {
            settle_update(tx, row.clone(), &target, is_news)?
        }
        (Kind::Message | Kind::Redacted, _) if !settle_message(tx, row)? => return Ok(()),
        _ => {}
    }
    if let Some(stored) = load_message(tx, row.row)? {
        *row = stored;
    }
    if row.update.is_some() {
        let surplus = surplus_updates(tx, &row.from, IDLE_UPDATES)?;
        surplus.iter().try_for_each(|update| delete_message(tx, update))?;
    }
    Ok(())
}

/// Returns whether it may have changed.
fn settle_message(tx: &Tx<'_>, message: &StoredMessage) -> Result<bool> {
    let (chat, target) = (&message.chat, &message.as_target());
    let loses_quote =
        message.target().map_or(Ok(false), |quoted| is_retracted(tx, chat, &quoted))?;
    if loses_quote {
        retract_quote(tx, message)?;
    }
    if rows_about(tx, chat, target, Kind::Message..=Kind::Waiting, None)?.is_empty() {
        return Ok(loses_quote);
    }
    for row in rows_about(tx, chat, target, Kind::Update..=Kind::Waiting, None)? {
        if let Some(update) = load_message(tx, row)?.filter(|it| it.waits || it.is_retraction()) {
            settle_update(tx, update, target, false)?;
        }
    }
    if message.content.retracted.is_some() {
        clear_traces(tx, chat, target)
    } else {
        refresh_quotes(tx, chat, target)
    }?;
    Ok(true)
}

fn settle_update(
    tx: &Tx<'_>,
    mut update: StoredMessage,
    target: &Target,
    is_news: bool,
) -> Result<()> {
    let chat = &update.chat.clone();
    let found = find_target(tx, chat, target)?;
    let (row, has_echo) = found.as_ref().map_or((0, false), |it| (it.row, it.has_echo));
    // Whether it waits. It is absent for one that can have no effect.
    let waits = match found {
        _ if update.state() == Some(State::Queued) => return Ok(()),
        Some(_) if update.state() == Some(State::Failed) => {
            emit_message_changed(tx, row)?;
            None
        }
        Some(old)
            if old.content.retracted.is_none()
                && !update.is_retraction()
                && (update.incomplete
                    || old.incomplete
                    || (update.is_edit() && !old.takes_edits())) =>
        {
            Some(true)
        }
        Some(old) => {
            let mut new = old.clone();
            let wins = new.amend(&update);
            if !new.looks_like(&old) {
                save_amended(tx, &old, &mut new)?;
                if is_news && !update.quiet && !new.quiet {
                    emit_message_changed(tx, row)?;
                }
            }
            wins.then_some(false)
        }
        None if !update.is_sent() => None,
        None if update.is_retraction() => {
            clear_traces(tx, chat, target)?;
            Some(true)
        }
        None => {
            let is_gone =
                has_had(tx, chat, &target.author, target.id)? || is_retracted(tx, chat, target)?;
            (!is_gone).then_some(true)
        }
    };
    match waits {
        None => spend(tx, update)?,
        Some(waits) => {
            if std::mem::replace(&mut update.waits, waits) != waits {
                save_message(tx, &mut update)?;
            }
            if !(waits && update.is_edit()) {
                spend_replaced(tx, &update, target)?;
            }
        }
    }
    if has_echo { refresh_echo(tx, chat, target) } else { Ok(()) }
}

/// Of one author's updates of one kind to one message, only the latest is kept.
fn spend_replaced(tx: &Tx<'_>, update: &StoredMessage, target: &Target) -> Result<()> {
    let kind_of = |row: &StoredMessage| row.update.as_deref().map(discriminant);
    let mut rivals = Vec::new();
    for row in
        rows_about(tx, &update.chat, target, Kind::Update..=Kind::Waiting, Some(&update.from))?
    {
        rivals.extend(load_message(tx, row)?.filter(|it| kind_of(it) == kind_of(update)));
    }
    // An edit that waits may yet turn out not to fit its target.
    rivals.retain(|it| it.is_sent() && !(it.waits && it.is_edit()));
    rivals.sort_by_cached_key(|it| match it.update.as_deref() {
        Some(Update::Edit { version, .. }) => (*version, vec![it.content.text.clone()], it.id),
        Some(Update::React { version, emoji, .. }) => (*version, emoji.clone(), it.id),
        _ => (Stamp::default(), Vec::new(), it.id),
    });
    rivals.pop();
    rivals.into_iter().try_for_each(|rival| spend(tx, rival))
}

/// Saves a message that was `old` before it was edited, retracted or reacted to.
pub(super) fn save_amended(
    tx: &Tx<'_>,
    old: &StoredMessage,
    new: &mut StoredMessage,
) -> Result<()> {
    let (chat, target) = (&old.chat, &old.as_target());
    if new.content.retracted.is_none() {
        rewrite_message(tx, old, new)?;
        return if old.content == new.content { Ok(()) } else { refresh_quotes(tx, chat, target) };
    }
    if old.unread {
        start_timer(tx, new);
    }
    uncache_files(tx, old)?;
    end_uploads(tx, old.row)?;
    save_redacted(tx, old, new)?;
    clear_traces(tx, chat, target)?;
    fail_message(tx, new, CANCELLED)
}

/// Saves a row from which words have been taken, and takes them from wherever else this device has them.
fn save_redacted(tx: &Tx<'_>, old: &StoredMessage, new: &mut StoredMessage) -> Result<()> {
    rewrite_message(tx, old, new)?;
    if old.content != new.content {
        tx.note_erased();
    }
    if old.incomplete && !new.incomplete && new.ticks.is_none() {
        owe_receipt(tx, new, AckState::DeliveredClient)?;
    }
    replace_letter(tx, new.row, &new.letter())
}

/// Empties an update that has no effect any more. It stays for a while, so that nobody sends it again.
pub(super) fn spend(tx: &Tx<'_>, update: StoredMessage) -> Result<()> {
    let mut spent = StoredMessage {
        update: Some(Box::new(Update::Spent)),
        content: Content::default(),
        overflow: None,
        incomplete: false,
        waits: false,
        lifetime: Some(UPDATE_LIFE),
        ..update.clone()
    };
    // A group's first row shows someone who is given its history that they have all of it.
    if spent.sequence() != Some(1) {
        start_timer(tx, &mut spent);
    }
    save_redacted(tx, &update, &mut spent)
}

/// Takes a retracted message's words out of its edits and of the replies to it.
fn clear_traces(tx: &Tx<'_>, chat: &Chat, target: &Target) -> Result<()> {
    for row in rows_about(tx, chat, target, Kind::Message..=Kind::Redacted, None)? {
        load_message(tx, row)?.map_or(Ok(()), |reply| retract_quote(tx, &reply))?;
    }
    spend_updates(tx, chat, target)
}

/// One that is still to be uploaded keeps its quote until it has left the outbox.
fn retract_quote(tx: &Tx<'_>, reply: &StoredMessage) -> Result<()> {
    let mut new = reply.clone();
    if reply.overflow.is_none() || reply.takes_edits() {
        new.retract_quote();
    }
    if new.looks_like(reply) { Ok(()) } else { save_redacted(tx, reply, &mut new) }
}

/// For a message that has been deleted. A retraction stays, in case an archive has the message.
pub(super) fn settle_departure(tx: &Tx<'_>, message: &StoredMessage) -> Result<()> {
    spend_updates(tx, &message.chat, &message.as_target())
}

fn spend_updates(tx: &Tx<'_>, chat: &Chat, target: &Target) -> Result<()> {
    for row in rows_about(tx, chat, target, Kind::Update..=Kind::Waiting, None)? {
        let update = load_message(tx, row)?.filter(|it| it.is_sent() && !it.is_retraction());
        update.map_or(Ok(()), |update| spend(tx, update))?;
    }
    Ok(())
}

/// A reply shows its quote from the message itself, if that is here.
fn refresh_quotes(tx: &Tx<'_>, chat: &Chat, target: &Target) -> Result<()> {
    let replies = rows_about(tx, chat, target, Kind::Message..=Kind::Redacted, None)?;
    Ok(replies.into_iter().try_for_each(|row| tx.log_change(row))?)
}

/// A row that is no message counts as absent, as it did before it came.
fn find_target(tx: &Tx<'_>, chat: &Chat, target: &Target) -> Result<Option<StoredMessage>> {
    let found = find_message(tx, chat, &target.author, target.id)?;
    Ok(found.filter(|it| it.is_listed() && it.missing.is_none()))
}

fn is_retracted(tx: &Tx<'_>, chat: &Chat, target: &Target) -> Result<bool> {
    if let Some(message) = find_target(tx, chat, target)? {
        return Ok(message.content.retracted.is_some());
    }
    has_retraction(tx, chat, target)
}
