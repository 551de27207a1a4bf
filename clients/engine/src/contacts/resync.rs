//! Doing what is owed on the links to one person's devices.

use restante_protocol::{Address, Time, limits};

use super::timers::send_timer;
use crate::{
    account::load_me,
    catch_up::{restart_link, send_summary},
    error::Result,
    identity::{Contact, Peer, load_contact, load_peer},
    link::{LinkWork, Packet, append_packet, ask_devices, next_packet, retry_now},
    model::Standing,
    replica::send_comparison,
    tx::{Record, Tx},
    wire::Payload,
};

/// Each offer asks for a summary, and any sender can bring offers about. Later ones wait.
const SUMMARIES_PER_HOUR: u8 = 30;

pub fn tend_links(tx: &Tx<'_>, address: &Address) -> Result<()> {
    let mut contact = load_contact(tx, address)?;
    tend_links_of(tx, &mut contact)?;
    tx.put(&contact)
}

/// The caller stores `contact`.
pub(crate) fn tend_links_of(tx: &Tx<'_>, contact: &mut Contact) -> Result<()> {
    let devices = contact.other_devices(tx)?;
    for work in tx.within::<LinkWork>(&contact.address)? {
        if contact.standing == Standing::Blocked || !devices.contains(&work.device) {
            tx.take::<LinkWork>(work.key())?;
            continue;
        }
        let mut peer = load_peer(tx, &contact.address, work.device)?;
        let is_broken = peer.link.broken.is_some();
        let not_before = if is_broken { restart_link(tx, &mut peer)? } else { None };
        let mut work = tx.take::<LinkWork>(work.key())?.unwrap_or(work);
        let may_summarize = work.summary.is_none()
            || work.greeting
            || tx.within_budget("summary", peer.device, (SUMMARIES_PER_HOUR, limits::HOUR))?;
        let postponed = work.summary.take_if(|_| !may_summarize);
        let early_offer = work.offer.take_if(|_| work.offer_at > tx.now);
        do_work(tx, contact, &mut peer, &work)?;
        tx.put(&peer)?;
        let me = load_me(tx)?.address;
        // The sender may never come back, and another device of the account may have what was lost.
        if is_broken && not_before.is_none() && contact.address != me {
            ask_devices(tx, &load_contact(tx, &me)?)?;
        }
        let due =
            not_before.or(postponed.map(|_| (tx.now + limits::MINUTE).round_up(limits::HOUR)));
        if let Some(due) = due.into_iter().chain(early_offer.map(|_| work.offer_at)).min() {
            let mut later = LinkWork::new(&contact.address, peer.device, due);
            (later.summary, later.offer, later.offer_at) = (postponed, early_offer, work.offer_at);
            tx.put(&later)?;
        }
    }
    retry_now(tx, contact)
}

fn do_work(tx: &Tx<'_>, contact: &mut Contact, peer: &mut Peer, work: &LinkWork) -> Result<()> {
    if work.greeting {
        greet(tx, contact, peer)?;
    }
    if let Some(since) = work.greeting.then(Time::default).or(work.summary) {
        // Ahead of the summary, so that blocks and deletions are known before any copy comes.
        if contact.address == load_me(tx)?.address {
            send_comparison(tx, peer)?;
        }
        send_summary(tx, peer, since)?;
    }
    // An offer that has had no answer yet will do, since the answer decides what is sent.
    let is_offered = |since| {
        peer.offered.is_some_and(|(number, earlier)| number > peer.link.acked && earlier <= since)
    };
    if let Some(since) = work.offer.filter(|since| !is_offered(*since)) {
        append_packet(tx, peer, Packet::single(Payload::Offer { since }))?;
        peer.offered = Some((peer.link.sent, since));
    }
    if work.ack
        && next_packet(tx, &peer.address, peer.device)?
            .is_none_or(|next| next.ciphertext.is_some() && next.number == peer.link.sent)
    {
        append_packet(tx, peer, Packet::single(Payload::Void))?;
    }
    Ok(())
}

/// Tells a device what an old copy of its store may have forgotten.
fn greet(tx: &Tx<'_>, contact: &mut Contact, peer: &mut Peer) -> Result<()> {
    contact.granted = None;
    contact.touch();
    send_timer(tx, contact, peer)
}
