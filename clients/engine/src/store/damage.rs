//! A damaged row is reported and costs that row. What rested on it is made again where it can be.

use restante_db::{Damage, Row, Table, rusqlite};
use restante_protocol::Time;

use super::schedule::schedule_all;
use crate::{
    account::{Envelopes, Prekeys, Settings},
    catch_up::break_all_links,
    contacts::Mailbox,
    error::Result,
    events::emit_unreadable,
    groups::check_all_groups,
    history::{Uploads, end_uploads, fail_message, load_message, load_uploads, queued_messages},
    identity::{Contact, Peer},
    link::withdraw_packets,
    model::State,
    outbox::dispatch_message,
    replica::restore_settings,
    tx::{Record, Tx},
};

/// Clears away the damage that this transaction has met, and says whether there was any.
pub(crate) fn clear_damage(tx: &Tx<'_>) -> Result<bool> {
    let found = tx.take_damage();
    for damage in &found {
        // A row's plain columns say what it was.
        let (kind, message) = match damage.table {
            Table::Records => (column::<String>(tx, "kind FROM records WHERE", damage)?, None),
            Table::Packets => {
                (None, column::<Row>(tx, "message FROM packets WHERE pending AND", damage)?)
            }
            _ => (None, None),
        };
        if kind.as_deref() == Some(Contact::KIND) {
            tx.remember_loss(damage.row)?;
        }
        if !tx.quarantine(damage)? {
            continue;
        }
        tracing::warn!("a damaged row of the local store has been set aside");
        emit_unreadable(tx, "damaged", None)?;
        match (damage.table, kind.as_deref()) {
            (Table::Messages, _) => forget_message(tx, damage.row)?,
            (Table::Packets, _) => message.map_or(Ok(()), |row| send_again(tx, row))?,
            (Table::Deferred, _) | (_, Some(Mailbox::KIND | Peer::KIND)) => {
                break_all_links(tx)?;
                check_all_groups(tx)?;
            }
            (_, Some(Uploads::KIND)) => fail_orphaned_uploads(tx)?,
            (_, Some(Envelopes::KIND)) => {
                tx.update(|keys: &mut Prekeys| keys.rotated = Time::default())?
            }
            (_, Some(Settings::KIND)) if tx.get::<Settings>("")?.is_none() => {
                tx.put(&Settings::when_damaged()?.unwrap_or_default())?;
                restore_settings(tx)?;
            }
            _ => {}
        }
        schedule_all(tx)?;
    }
    Ok(!found.is_empty())
}

fn column<T: rusqlite::types::FromSql>(
    tx: &Tx<'_>,
    what: &str,
    damage: &Damage,
) -> Result<Option<T>> {
    let sql = format!("SELECT {what} rowid = ?");
    Ok(tx.rows(&sql, [damage.row], |row| Ok(row.get::<_, Option<T>>(0)?))?.pop().flatten())
}

/// Its words are not known, so its index entries are found the slow way.
fn forget_message(tx: &Tx<'_>, row: Row) -> Result<()> {
    tx.execute("DELETE FROM terms WHERE message = ?", [row])?;
    end_uploads(tx, row)?;
    withdraw_packets(tx, row)?;
    tx.log_view_change()?;
    Ok(tx.log_change(row)?)
}

/// A device that has the message already ignores it.
fn send_again(tx: &Tx<'_>, row: Row) -> Result<()> {
    let message = load_message(tx, row)?.filter(|message| message.state() != Some(State::Failed));
    message.map_or(Ok(()), |message| dispatch_message(tx, &message))
}

/// Fails the queued messages that have something to upload, and no record of how far that came.
fn fail_orphaned_uploads(tx: &Tx<'_>) -> Result<()> {
    for mut message in queued_messages(tx)? {
        let has_upload = message.content.files().next().is_some() || message.overflow.is_some();
        let has_packet =
            tx.number("SELECT count(*) FROM packets WHERE message = ?", [message.row])? > 0;
        if has_upload
            && !has_packet
            && message.group.is_none()
            && load_uploads(tx, message.row)?.is_none()
        {
            fail_message(tx, &mut message, "damaged")?;
        }
    }
    Ok(())
}
