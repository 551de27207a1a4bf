//! Adding messages that another device has kept: in an archive, in the backup, or in a handover.

use std::collections::{BTreeMap, btree_map::Entry};

use restante_db::Row;
use restante_protocol::{Address, Bytes, Time};

use super::{
    amendments::{save_amended, settle},
    chats::{observe_in_chat, reach_position},
    details::{adopt_details, attach_picture},
    eras::{align_era, is_other_key, key_of_message, renumber_era},
    gaps::{fill_gap, missing_in},
    mark_read,
    messages::{find_message, load_message, save_message, write_message},
    query::row_for_restored,
    search::IndexBatch,
    stored::{Kind, StoredMessage, identity_of},
};
use crate::{
    account::{InboxState, Settings},
    deferred::{Wait, WaitKind, count_of_kinds, wake},
    error::Result,
    events::emit_message,
    identity::load_contact,
    link::tell_own_devices,
    model::{Chat, Standing, State},
    tx::Tx,
    wire::{Cleared, Deletion, OwnNote},
};

/// What has become of a message that was offered.
pub(crate) enum Restored {
    /// It `is_ahead` if this device knows of a later tick or update, or that it has been read.
    Stored { row: Row, is_ahead: bool },
    /// The user has deleted it, or it is older than they keep messages.
    Deleted,
    /// It is mail that this device missed, from someone who is blocked.
    Blocked,
}

/// What was new here.
pub(crate) struct Regained {
    pub listed: u64,
    /// By contact, the account's own messages that have only tick 1.
    pub unconfirmed: BTreeMap<Address, Vec<Row>>,
}

/// Restores many messages in one transaction. What they share is read and written once.
pub(crate) struct Restorer<'a> {
    tx: &'a Tx<'a>,
    made: Time,
    /// Whether what was written after this device was `made` raises events, as mail that this device has missed.
    announces: bool,
    oldest: Time,
    has_early_ticks: bool,
    /// Some updates wait for their target.
    has_orphans: bool,
    /// The rows from which something may follow for others.
    unsettled: Vec<Row>,
    chats: BTreeMap<Chat, ChatRun>,
    index: IndexBatch,
    regained: Regained,
}

struct ChatRun {
    cleared: Option<Time>,
    has_gaps: bool,
    last: Option<EraRun>,
}

/// Successive messages of one era.
struct EraRun {
    /// As they came.
    given: (u32, Option<Bytes<8>>),
    era: u32,
    highest: u64,
}

/// A message as another device needs it.
pub(crate) fn for_export(tx: &Tx<'_>, mut message: StoredMessage) -> Result<StoredMessage> {
    if let Chat::Direct(with) = &message.chat {
        message.key = key_of_message(tx, with, message.era, message.key)?;
    }
    attach_picture(tx, &mut message)?;
    Ok(StoredMessage { has_echo: false, ..message })
}

impl<'a> Restorer<'a> {
    pub(crate) fn new(tx: &'a Tx<'a>) -> Result<Self> {
        let InboxState { made, migrated, .. } = tx.single()?;
        let kept = tx.single::<Settings>()?.history_retention;
        let orphans = "SELECT EXISTS (SELECT 1 FROM messages INDEXED BY messages_idle WHERE kind IN (4, 5) AND kind = 4)";
        Ok(Self {
            tx,
            made: made.or(migrated).unwrap_or_default(),
            announces: true,
            oldest: kept.map_or(Time::default(), |kept| tx.certain - kept),
            has_early_ticks: count_of_kinds(tx, &[WaitKind::Message])? > 0,
            has_orphans: tx.number(orphans, [])? > 0,
            unsettled: Vec::new(),
            chats: BTreeMap::new(),
            index: IndexBatch::default(),
            regained: Regained { listed: 0, unconfirmed: BTreeMap::new() },
        })
    }

    /// One that raises no event.
    pub(crate) fn silent(tx: &'a Tx<'a>) -> Result<Self> {
        Ok(Self { announces: false, ..Self::new(tx)? })
    }

    /// A message that is known only moves forward, and so does `message`.
    pub(crate) fn restore(&mut self, message: &mut StoredMessage) -> Result<Restored> {
        let tx = self.tx;
        if let Some(known) = find_message(tx, &message.chat, &message.from, message.id)? {
            return self.merge(known, message);
        }
        let run = match self.chats.entry(message.chat.clone()) {
            Entry::Occupied(run) => run.into_mut(),
            Entry::Vacant(run) => run.insert(ChatRun::begin(tx, &message.chat)?),
        };
        let is_too_old = message.stored_at < self.oldest && message.kind() != Kind::Details;
        if is_too_old || (message.update.is_none() && is_deleted(tx, message, run.cleared)?) {
            return Ok(Restored::Deleted);
        }
        let is_missed = message.stored_at.min(message.sent_at) > self.made;
        let is_news = self.announces && is_missed;
        if is_news
            && let (Chat::Direct(with), None) = (&message.chat, &message.ticks)
            && load_contact(tx, with)?.standing == Standing::Blocked
        {
            return Ok(Restored::Blocked);
        }

        let mut new = message.clone();
        if message.notice.is_none() {
            new.era = run.place(tx, message, is_missed)?;
        }
        new.stored_at = new.stored_at.min(tx.now);
        // Whose receipts were counted is known only to the device that counted them.
        new.group.take_if(|_| message.ticks.is_some());
        new.row = 0;
        let row = row_for_restored(tx, new.stored_at)?;
        write_message(tx, &mut new, Some(row))?;
        self.index.add(&new);
        self.regained.listed += u64::from(new.is_listed());
        if self.has_orphans || new.kind() != Kind::Message || new.content.quote.is_some() {
            self.unsettled.push(row);
        }
        if let (Chat::Direct(with), Some(State::DeliveredRecipientRelay)) = (&new.chat, new.state())
        {
            self.regained.unconfirmed.entry(with.clone()).or_default().push(row);
        }
        if run.has_gaps {
            fill_gap(tx, &new)?;
        }
        if self.has_early_ticks {
            wake(tx, &Wait::Message(&new.chat, new.id))?;
        }
        if is_news && !new.quiet && new.is_listed() {
            emit_message(tx, row)?;
        }
        Ok(Restored::Stored { row, is_ahead: false })
    }

    fn merge(&mut self, known: StoredMessage, other: &mut StoredMessage) -> Result<Restored> {
        let tx = self.tx;
        if known.kind() == Kind::Spent {
            return Ok(Restored::Deleted);
        }
        // This device may have failed to fetch the picture.
        if let Some((details, picture)) = known.details().zip(other.content.avatar.as_ref()) {
            adopt_details(tx, &known.subject(), details, Some(picture), Some(tx.now))?;
        }
        let (mut merged, given) = (known.clone(), other.clone());
        merged.merge_amendments(other);
        other.merge_amendments(&merged);
        if !merged.looks_like(&known) {
            std::mem::take(&mut self.index).write(tx)?;
            save_amended(tx, &known, &mut merged)?;
        }
        let is_ahead = merge_ticks(tx, &mut merged, other)? || !other.looks_like(&given);
        Ok(Restored::Stored { row: known.row, is_ahead })
    }

    pub(crate) fn finish(self) -> Result<Regained> {
        self.finish_with(|| Ok(()))
    }

    /// Runs `stored` once the rows are as they were given, before any update is applied to them.
    pub(crate) fn finish_with(self, stored: impl FnOnce() -> Result<()>) -> Result<Regained> {
        let tx = self.tx;
        for (chat, run) in self.chats {
            run.last.map_or(Ok(()), |last| last.end(tx, &chat))?;
        }
        self.index.write(tx)?;
        stored()?;
        for row in self.unsettled {
            load_message(tx, row)?.map_or(Ok(()), |mut message| settle(tx, &mut message, false))?;
        }
        // A quote may now be shown from its message.
        tx.log_view_change()?;
        Ok(self.regained)
    }
}

impl ChatRun {
    fn begin(tx: &Tx<'_>, chat: &Chat) -> Result<Self> {
        let cleared = tx.get::<Cleared>(chat.to_string())?.map(|cleared| cleared.before);
        Ok(Self { cleared, has_gaps: missing_in(tx, chat)? > 0, last: None })
    }

    /// The era that `message` has on this device.
    fn place(&mut self, tx: &Tx<'_>, message: &StoredMessage, is_missed: bool) -> Result<u32> {
        let (chat, given) = (&message.chat, (message.era, message.key));
        if let Some(ended) = self.last.take_if(|last| last.given != given) {
            ended.end(tx, chat)?;
        }
        let last = match (&mut self.last, chat) {
            (Some(last), _) => last,
            (last, Chat::Direct(with)) if message.key.is_some() => {
                let era = era_here(tx, with, message, is_missed)?;
                last.insert(EraRun { given, era, highest: 0 })
            }
            (last, _) => last.insert(EraRun { given, era: message.era, highest: 0 }),
        };
        last.highest = last.highest.max(message.counter);
        Ok(last.era)
    }
}

impl EraRun {
    /// Makes sure that what is written next sorts after them.
    fn end(self, tx: &Tx<'_>, chat: &Chat) -> Result<()> {
        match self.given {
            (_, Some(_)) => observe_in_chat(tx, chat, Some(self.era), self.highest).map(drop),
            (_, None) => reach_position(tx, chat, self.era, self.highest),
        }
    }
}

/// This device may have met the contact under a later key than the history has, and so have begun
/// with the same era.
fn era_here(tx: &Tx<'_>, with: &Address, message: &StoredMessage, is_missed: bool) -> Result<u32> {
    let contact = load_contact(tx, with)?;
    let was_replaced = contact.former_pins.iter().any(|pin| message.key == Some(pin.prefix()));
    if contact.pin.is_some()
        && is_other_key(message.key, contact.pin)
        && (was_replaced || !is_missed)
    {
        renumber_era(tx, &message.chat, contact.pin, message.era.saturating_add(1))?;
    }
    align_era(tx, with, message.era, message.key)
}

/// For a message that is not in the history, of a chat that the user may have `cleared`.
fn is_deleted(tx: &Tx<'_>, message: &StoredMessage, cleared: Option<Time>) -> Result<bool> {
    let identity = identity_of(&message.chat, &message.from, message.id);
    if Some(message.stored_at) < cleared || tx.get::<Deletion>(&identity)?.is_some() {
        return Ok(true);
    }
    // It went by its age here, and came later to another device, which has to be told.
    let was_cleared = cleared.is_some() && tx.has_seen("cleared", &identity)?;
    if was_cleared {
        tx.put(&Deletion::of(message))?;
        tell_own_devices(tx, OwnNote::Deleted(Deletion::of(message)), None)?;
    }
    Ok(was_cleared)
}

/// Returns whether `known` was ahead.
fn merge_ticks(tx: &Tx<'_>, known: &mut StoredMessage, other: &mut StoredMessage) -> Result<bool> {
    let is_sent = |message: &StoredMessage| matches!(message.state(), Some(state) if state != State::Queued && state != State::Failed);
    let are_sent = is_sent(known) && is_sent(other);
    let has_later_tick = are_sent && known.state() > other.state();
    if has_later_tick {
        other.ticks.clone_from(&known.ticks);
    } else if are_sent && other.state() > known.state() {
        known.ticks.clone_from(&other.ticks);
        save_message(tx, known)?;
    }
    let is_ahead = has_later_tick || (other.unread && !known.unread);
    other.unread &= known.unread;
    if !other.unread {
        mark_read(tx, known)?;
    }
    Ok(is_ahead)
}
