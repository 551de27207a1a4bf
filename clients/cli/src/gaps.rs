//! Finding the gaps that belong with a chat's new messages. A gap is never unread itself.

use restante::{Chat, Client, Message, Query};

/// `new`, with the gaps just before, among and after them. With no `new`, those that end the chat.
pub(crate) fn with_gaps(
    client: &Client,
    chat: &Chat,
    new: Vec<Message>,
) -> restante::Result<Vec<Message>> {
    let (mut newest, mut limit) = (Query::chat(chat.clone()), new.len() + 2);
    loop {
        newest.limit = Some(limit);
        let mut rows = client.history(&newest)?;
        let first_new = match new.first() {
            Some(first) => rows.iter().position(|row| is_same(row, first)).unwrap_or(0),
            None => rows.len(),
        };
        let last_old = rows[..first_new].iter().rposition(|row| row.missing.is_none());
        if last_old.is_some() || rows.len() < limit {
            return Ok(merge(rows.split_off(last_old.map_or(0, |old| old + 1)), new));
        }
        limit = limit.saturating_mul(2);
    }
}

/// The gaps of `rows` and all of `new`, in the order of `rows`.
fn merge(rows: Vec<Message>, new: Vec<Message>) -> Vec<Message> {
    let mut new = new.into_iter().peekable();
    let pick = |row: Message| match row.missing {
        Some(_) => Some(row),
        None => new.next_if(|next| is_same(next, &row)),
    };
    let mut merged: Vec<_> = rows.into_iter().filter_map(pick).collect();
    merged.extend(new);
    merged
}

fn is_same(one: &Message, other: &Message) -> bool {
    one.id == other.id && one.from == other.from
}
