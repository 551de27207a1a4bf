//! The table of packets. One is first for a contact; addressing makes a numbered copy per device,
//! which is kept until that device acknowledges it.

use restante_crypto::channel::Ciphertext;
use restante_db::{Row, Table, rusqlite};
use restante_protocol::{Address, Bytes, DeviceId, MessageId, Time, limits};
use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    identity::{Contact, Peer},
    jobs::Job,
    model::State,
    tx::{Record, Tx},
    wire::{Letter, OwnNote, Payload},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Packet {
    #[serde(skip)]
    pub(crate) row: Row,
    /// Absent until it is addressed.
    pub(crate) device: Option<DeviceId>,
    /// Its place among the packets to that device.
    pub(crate) number: u64,
    /// Its nonce, and the sum of the link's nonces up to it.
    #[serde(default)]
    pub(crate) nonces: (u16, u16),
    pub(crate) pending: bool,
    /// When the relay stored it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) posted: Option<Time>,
    /// The message that it carries or copies.
    pub(crate) message: Option<Row>,
    /// Shared by the copies of a packet that is for all of a contact's devices.
    pub(crate) broadcast: Option<Bytes<8>>,
    pub(crate) payload: Payload,
    /// Kept, so that a retry does not move the ratchet.
    pub(crate) ciphertext: Option<Ciphertext>,
    pub(crate) resends: u8,
    /// What [`Payload::Copies`] is to hold. It is filled in as it is encrypted, so a message that is
    /// deleted leaves nothing here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) copies: Vec<CopyOf>,
}

/// Names a direct message that a device is to be sent again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CopyOf {
    pub(crate) with: Address,
    pub(crate) from: Address,
    pub(crate) id: MessageId,
    pub(crate) posted: Option<Time>,
}

impl Packet {
    /// For all of a contact's devices.
    pub(crate) fn new(tx: &Tx<'_>, payload: Payload) -> Self {
        Self { broadcast: Some(Bytes::random(&mut tx.rng())), ..Self::single(payload) }
    }

    /// For one device.
    pub(crate) fn single(payload: Payload) -> Self {
        Self {
            row: 0,
            device: None,
            number: 0,
            nonces: (0, 0),
            pending: true,
            posted: None,
            message: None,
            broadcast: None,
            payload,
            ciphertext: None,
            resends: 0,
            copies: Vec::new(),
        }
    }

    pub(crate) fn carrying(self, message: Row) -> Self {
        Self { message: Some(message), ..self }
    }
}

/// One without a device goes to every device that the contact has when it is sent.
pub(crate) fn add_packet(tx: &Tx<'_>, to: &Address, packet: &Packet) -> Result<()> {
    tx.touch(Job::Post(to.clone()));
    let device = packet.device.as_ref().map(AsRef::as_ref);
    let (contact, value) = (contact_tag(tx, to), tx.seal(b"packet", packet));
    let row =
        (contact, device, packet.number, packet.pending, packet.message, tx.now.millis(), value);
    tx.execute("INSERT INTO packets VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
}

pub(crate) fn save_packet(tx: &Tx<'_>, packet: &Packet) -> Result<()> {
    let row = (packet.pending, packet.message, tx.seal(b"packet", packet), packet.row);
    tx.execute("UPDATE packets SET pending = ?, message = ?, value = ? WHERE row = ?", row)
        .map(drop)
}

pub(crate) fn load_packet(tx: &Tx<'_>, row: Row) -> Result<Option<Packet>> {
    Ok(select_packets(tx, "WHERE row = ?", [row])?.pop())
}

/// Removes and returns the packets that have no device yet, oldest first.
pub(crate) fn take_unaddressed(tx: &Tx<'_>, to: &Address) -> Result<Vec<Packet>> {
    let clause = "WHERE contact = ? AND device IS NULL ORDER BY row";
    let packets = select_packets(tx, clause, [contact_tag(tx, to)])?;
    delete_rows(tx, &packets).map(|()| packets)
}

pub(crate) fn next_packet(tx: &Tx<'_>, to: &Address, device: DeviceId) -> Result<Option<Packet>> {
    let clause = "INDEXED BY packets_pending WHERE contact = ? AND device = ? AND pending ORDER BY number LIMIT 1";
    Ok(select_packets(tx, clause, (contact_tag(tx, to), device.as_ref()))?.pop())
}

pub(crate) fn pending_packets(tx: &Tx<'_>, to: &Address) -> Result<Vec<Packet>> {
    select_packets(
        tx,
        "INDEXED BY packets_pending WHERE contact = ? AND pending ORDER BY row",
        [contact_tag(tx, to)],
    )
}

pub(crate) fn has_pending_packets(tx: &Tx<'_>, to: &Address) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM packets INDEXED BY packets_pending WHERE contact = ? AND pending)";
    Ok(tx.number(sql, [contact_tag(tx, to)])? > 0)
}

/// The copies of a message that have yet to be posted.
pub(crate) fn pending_copies(tx: &Tx<'_>, to: &Address, message: Row) -> Result<Vec<Packet>> {
    let clause = "INDEXED BY packets_message WHERE message = ? AND contact = ? AND pending AND device IS NOT NULL";
    select_packets(tx, clause, (message, contact_tag(tx, to)))
}

pub(crate) fn mark_posted(tx: &Tx<'_>, packet: Packet) -> Result<()> {
    save_packet(tx, &Packet { pending: false, posted: Some(tx.now), ciphertext: None, ..packet })
}

pub(crate) fn has_stored_copy(tx: &Tx<'_>, message: Row) -> Result<bool> {
    Ok(tx.number("SELECT count(*) FROM packets WHERE message = ? AND NOT pending", [message])? > 0)
}

/// The queued messages of which some device's copy has been posted.
pub(crate) fn partly_stored(tx: &Tx<'_>, to: &Address) -> Result<Vec<Row>> {
    let sql = "SELECT row FROM messages INDEXED BY messages_state WHERE state = ? AND EXISTS \
               (SELECT 1 FROM packets INDEXED BY packets_message \
                WHERE message = messages.row AND contact = ? AND NOT pending) ORDER BY row";
    tx.rows(sql, (State::Queued as u8, contact_tag(tx, to)), |row| Ok(row.get(0)?))
}

pub(crate) fn numbered_packet(tx: &Tx<'_>, peer: &Peer, number: u64) -> Result<Option<Packet>> {
    let values = (contact_tag(tx, &peer.address), peer.device.as_ref(), number);
    Ok(select_packets(tx, "WHERE contact = ? AND device = ? AND number = ?", values)?.pop())
}

/// Removes and returns the packets to a device, posted or not, in order.
pub(crate) fn take_packets(tx: &Tx<'_>, to: &Address, device: DeviceId) -> Result<Vec<Packet>> {
    let clause = "WHERE contact = ? AND device = ? ORDER BY number";
    let packets = select_packets(tx, clause, (contact_tag(tx, to), device.as_ref()))?;
    delete_rows(tx, &packets).map(|()| packets)
}

/// Deletes the packets that a device has acknowledged, and returns when the newest was queued.
/// Those of a queued message stay, to show that a copy is stored.
pub(crate) fn forget_acked(tx: &Tx<'_>, peer: &Peer) -> Result<Option<Time>> {
    let sql = "DELETE FROM packets WHERE contact = ? AND device = ? AND number <= ? AND NOT pending AND NOT EXISTS \
               (SELECT 1 FROM messages WHERE row = packets.message AND state = ?) RETURNING created";
    let values = (
        contact_tag(tx, &peer.address),
        peer.device.as_ref(),
        peer.link.acked,
        State::Queued as u8,
    );
    Ok(tx.rows(sql, values, |row| Ok(Time::from_millis(row.get(0)?)))?.into_iter().max())
}

/// One by one, since a damaged row must stay to say which message it carried.
fn delete_rows(tx: &Tx<'_>, packets: &[Packet]) -> Result<()> {
    packets.iter().try_for_each(|packet| {
        tx.execute("DELETE FROM packets WHERE row = ?", [packet.row]).map(drop)
    })
}

/// Empties the packets that carry a message. They keep their numbers, so no gap appears.
pub(crate) fn withdraw_packets(tx: &Tx<'_>, message: Row) -> Result<()> {
    tx.execute("DELETE FROM packets WHERE message = ? AND device IS NULL", [message])?;
    for packet in select_packets(tx, "WHERE message = ?", [message])? {
        save_packet(
            tx,
            &Packet {
                message: None,
                broadcast: None,
                payload: Payload::Void,
                ciphertext: None,
                ..packet
            },
        )?;
    }
    Ok(())
}

/// Has the packets that carry a message carry it as it now is.
pub(crate) fn replace_letter(tx: &Tx<'_>, message: Row, new: &Letter) -> Result<()> {
    for mut packet in select_packets(tx, "WHERE message = ?", [message])? {
        if let Payload::Letter(letter) | Payload::Own(OwnNote::Sent { letter, .. }) =
            &mut packet.payload
        {
            letter.clone_from(new);
            save_packet(tx, &packet)?;
        }
    }
    Ok(())
}

/// Deletes the packets to one device, or to all.
pub(crate) fn delete_packets(tx: &Tx<'_>, to: &Address, device: Option<DeviceId>) -> Result<()> {
    let parameters = (contact_tag(tx, to), device.as_ref().map(AsRef::as_ref));
    tx.execute("DELETE FROM packets WHERE contact = ?1 AND (?2 IS NULL OR device = ?2)", parameters)
        .map(drop)
}

/// Those of a queued message stay until it has been sent or has failed.
pub(crate) fn forget_old_packets(tx: &Tx<'_>) -> Result<()> {
    let sql = "DELETE FROM packets WHERE created < ? AND NOT EXISTS \
               (SELECT 1 FROM messages WHERE row = packets.message AND state = ?)";
    tx.execute(sql, ((tx.certain - limits::RETENTION).millis(), State::Queued as u8)).map(drop)
}

fn select_packets(
    tx: &Tx<'_>,
    clause: &str,
    parameters: impl rusqlite::Params,
) -> Result<Vec<Packet>> {
    let sql = format!("SELECT row, 'packet', value FROM packets {clause}");
    tx.select(&sql, parameters, usize::MAX, |found| {
        let row = found.get(0)?;
        Ok(tx.open_row(Table::Packets, found)?.map(|packet| Packet { row, ..packet }))
    })
}

fn contact_tag(tx: &Tx<'_>, address: &Address) -> [u8; 16] {
    tx.tag(Contact::KIND, address)
}
