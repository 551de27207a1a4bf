//! A window on one chat's rows.

use std::{collections::HashMap, sync::Arc};

use restante_db::Row;

use super::{
    Mark, PAGE, heading,
    rows::{People, TimelineRow, draw, key_of},
};
use crate::{
    error::{Error, ErrorCode, Result},
    history::{chat_tag, load_message, picked_message},
    model::{Chat, MessageRef, State},
    tx::Tx,
};

/// Paging past this many rows drops those at the other end.
const PAGED_ROWS: usize = 1_000;
/// New messages drop the oldest rows only past this many, so that none goes while it is being read.
const MOST_ROWS: usize = 2 * PAGED_ROWS;
/// It sorts after every position.
pub(super) const END: [u8; 40] = [u8::MAX; 40];

/// Where in a chat a timeline is to be.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Place {
    /// At its end, where it follows new messages.
    Newest,
    /// Around the first unread message, or else at its end.
    FirstUnread,
    /// Around a message, such as a search hit or one that is quoted.
    Message(MessageRef),
}

#[derive(Clone, Debug)]
pub enum Step {
    Refresh,
    Earlier,
    Later,
    Jump(Place),
}

#[derive(Clone, Debug)]
pub struct TimelineWindow {
    pub chat: Chat,
    pub title: String,
    pub avatar: Option<String>,
    pub rows: Vec<Arc<TimelineRow>>,
    pub has_earlier: bool,
    pub has_later: bool,
    /// The key of the row that was the first unread one at the last jump.
    pub first_unread: Option<String>,
    /// The key of the row that the last jump led to.
    pub focus: Option<String>,
    pub mark: Mark,
    /// Where each of `rows` is stored.
    slots: Vec<Slot>,
}

#[derive(Clone, Debug)]
struct Slot {
    position: Vec<u8>,
    row: Row,
    revision: u64,
}

impl TimelineWindow {
    /// It has no rows until its first jump.
    pub fn new(chat: Chat) -> Self {
        let (title, avatar, rows, first_unread, focus, mark, slots) = Default::default();
        Self {
            chat,
            title,
            avatar,
            rows,
            has_earlier: false,
            has_later: false,
            first_unread,
            focus,
            mark,
            slots,
        }
    }

    pub fn read(&self, tx: &Tx<'_>, step: &Step) -> Result<Self> {
        let mut next = Self::new(self.chat.clone());
        (next.first_unread, next.focus) = (self.first_unread.clone(), self.focus.clone());
        let ends = self.slots.first().zip(self.slots.last());
        let mut span = ends.map(|(first, last)| {
            (
                first.position.clone(),
                if self.has_later { last.position.clone() } else { END.to_vec() },
            )
        });
        let (earlier, later) = match step {
            Step::Refresh => (0, 0),
            Step::Earlier => (PAGE, 0),
            Step::Later => (0, PAGE),
            Step::Jump(place) => {
                span = next.find(tx, place)?.map(|position| (position.clone(), position));
                (PAGE / 2, PAGE / 2)
            }
        };
        let (start, end) = span.unwrap_or((END.to_vec(), END.to_vec()));
        let mut slots =
            self.select(tx, "BETWEEN ?3 AND ?4 ORDER BY position DESC", (&start, &end), MOST_ROWS)?;
        slots.reverse();
        let mut after =
            self.select(tx, "> ?3 AND position < ?4 ORDER BY position", (&end, &END), later + 1)?;
        next.has_later = after.len() > later;
        after.truncate(later);
        slots.extend(after);
        let (start, earlier) = (
            slots.first().map_or(&start, |it| &it.position),
            earlier.max(PAGE.saturating_sub(slots.len())),
        );
        let mut before = self.select(
            tx,
            "> ?3 AND position < ?4 ORDER BY position DESC",
            (&[], start),
            earlier + 1,
        )?;
        next.has_earlier = before.len() > earlier;
        before.truncate(earlier);
        slots.splice(..0, before.into_iter().rev());
        match (step, slots.len().saturating_sub(PAGED_ROWS)) {
            (Step::Earlier, 1..) => (next.has_later, slots) = (true, slots[..PAGED_ROWS].to_vec()),
            (Step::Later, surplus @ 1..) => {
                (next.has_earlier, slots) = (true, slots.split_off(surplus))
            }
            _ => {}
        }
        next.fill(tx, slots, self)
    }

    /// The position to jump to, unless that is the end.
    fn find(&mut self, tx: &Tx<'_>, place: &Place) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT row FROM messages INDEXED BY messages_unread \
                   WHERE chat = ? AND unread AND NOT incomplete ORDER BY position LIMIT 1";
        let row = tx.rows(sql, [chat_tag(tx, &self.chat)], |row| Ok(row.get(0)?))?.pop();
        let unread = row.map(|row| load_message(tx, row)).transpose()?.flatten();
        self.first_unread = unread.as_ref().map(key_of).or(self.first_unread.take());
        let found = match place {
            Place::Newest => None,
            Place::FirstUnread => unread,
            Place::Message(picked) => {
                let found = picked_message(tx, picked)?.filter(|it| it.chat == self.chat);
                let unknown = || {
                    Error::invalid(
                        ErrorCode::UnknownMessage,
                        format!("this chat has no message {}", picked.id),
                    )
                };
                Some(found.ok_or_else(unknown)?)
            }
        };
        self.focus = found.as_ref().map(key_of);
        Ok(found.map(|message| message.position()))
    }

    fn select(
        &self,
        tx: &Tx<'_>,
        condition: &str,
        (from, to): (&[u8], &[u8]),
        limit: usize,
    ) -> Result<Vec<Slot>> {
        let sql = format!(
            "SELECT position, row, coalesce(revision, 0) FROM messages INDEXED BY messages_chat \
             LEFT JOIN changes ON message = row WHERE chat = ?1 AND kind <= 2 AND NOT incomplete \
             AND (expires IS NULL OR expires > ?2) AND position {condition} LIMIT ?5"
        );
        let values = (chat_tag(tx, &self.chat), tx.now.millis(), from, to, limit);
        tx.rows(&sql, values, |row| {
            Ok(Slot { position: row.get(0)?, row: row.get(1)?, revision: row.get(2)? })
        })
    }

    /// Takes from `last` the rows that have not changed.
    fn fill(mut self, tx: &Tx<'_>, slots: Vec<Slot>, last: &Self) -> Result<Self> {
        (self.mark, (self.title, self.avatar)) = (Mark::now(tx)?, heading(tx, &self.chat)?);
        let kept = last
            .slots
            .iter()
            .zip(&last.rows)
            .filter(|_| last.mark.rest[..2] == self.mark.rest[..2]);
        let kept: HashMap<_, _> =
            kept.map(|(slot, row)| ((slot.row, slot.revision), row)).collect();
        let mut people = People::default();
        for slot in slots {
            let row = match kept.get(&(slot.row, slot.revision)) {
                Some(row) => Arc::clone(row),
                None => match load_message(tx, slot.row)? {
                    Some(stored) => Arc::new(draw(tx, stored, &mut people)?),
                    None => continue,
                },
            };
            // Nobody else has one that was retracted before it had left.
            if !row
                .message
                .as_ref()
                .is_some_and(|it| it.retracted && it.state == Some(State::Failed))
            {
                self.rows.push(row);
                self.slots.push(slot);
            }
        }
        // A device that was away has learned late of what happened.
        for at in (1..self.rows.len()).rev() {
            let next = self.rows[at].time;
            if self.rows[at - 1].activity.is_some() && self.rows[at - 1].time > next {
                Arc::make_mut(&mut self.rows[at - 1]).time = next;
            }
        }
        Ok(self)
    }
}
