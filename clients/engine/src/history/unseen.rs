//! The events that the app has not taken yet.

use restante_db::{Row, Table};
use restante_protocol::limits;

use super::{messages::load_message, showing::show_message};
use crate::{
    error::Result,
    model::{Event, Message},
    tx::Tx,
};

/// The oldest event from row `first` on that is ready to be shown.
pub fn next_event(tx: &Tx<'_>, first: Row) -> Result<Option<(Row, Event)>> {
    let sql = "SELECT events.row, 'event', events.value, message FROM events LEFT JOIN messages ON messages.row = message \
               WHERE events.row >= ? AND (message IS NULL OR (NOT incomplete AND (expires IS NULL OR expires > ?))) \
               ORDER BY events.row";
    let mut found = tx.select(sql, (first, tx.now.millis()), 1, |row| {
        let event = match row.get(3)? {
            Some(message) => load_message(tx, message)?
                .map(|message| show_message(tx, message))
                .transpose()?
                .map(if row.get::<_, Option<Vec<u8>>>(2)?.is_some() {
                    Event::MessageChanged
                } else {
                    event_of
                }),
            // It is authentic, so if it does not parse, a later release wrote it.
            None => tx.open_row::<String>(Table::Events, row)?.map(|json| {
                let unsupported =
                    |_| Event::Unreadable { reason: "unsupported".into(), from: None };
                serde_json::from_str(&json).unwrap_or_else(unsupported)
            }),
        };
        Result::Ok(Some(row.get(0)?).zip(event))
    })?;
    Ok(found.pop())
}

fn event_of(message: Message) -> Event {
    match message.missing {
        Some(missing) => Event::Gap { chat: message.chat, id: message.id, missing },
        None => Event::Message(message),
    }
}

/// Hands over each waiting event that no earlier call has, oldest first. They stay waiting.
pub fn announce_events(tx: &Tx<'_>, mut announce: impl FnMut(Event) -> Result<()>) -> Result<()> {
    // Well within the time for which a sighting is remembered.
    let oldest = (tx.now - limits::RETENTION).millis();
    let sql = "SELECT row FROM events WHERE created > ? ORDER BY row";
    for row in tx.rows(sql, [oldest], |row| Ok(row.get::<_, Row>(0)?))? {
        if !tx.has_seen("announced", row.to_be_bytes())?
            && let Some((_, event)) = next_event(tx, row)?.filter(|(ready, _)| *ready == row)
        {
            tx.first_sight("announced", row.to_be_bytes())?;
            announce(event)?;
        }
    }
    Ok(())
}

pub fn delete_event(tx: &Tx<'_>, row: Row) -> Result<()> {
    tx.execute("DELETE FROM events WHERE row = ?", [row]).map(drop)
}

#[cfg(test)]
mod tests {
    use crate::fixture::Fixture;

    #[test]
    fn an_event_of_an_unknown_kind_holds_up_no_other() {
        let alice = Fixture::new("alice");
        alice.with(|tx| {
            for json in [r#"{"event":"poll"}"#, r#"{"event":"unreadable","reason":"forged","n":1}"#]
            {
                let row = (tx.now.millis(), tx.seal(b"event", &json));
                tx.execute("INSERT INTO events (created, value) VALUES (?, ?)", row)?;
            }
            Ok(())
        });
        assert_eq!(alice.unreadable(), ["unsupported", "forged"]);
    }
}
