//! What to ask a contact's relay, and what follows from its answer.

use restante_protocol::{Address, DeviceId, PublicKey, Time, capability::LinkToken, limits};

use super::{keys::adopt_identity, mailboxes::close_mailboxes_for};
use crate::{
    account::{PREKEYS_GOOD_FOR, load_me, load_olm},
    catch_up::WINDOW,
    deferred::{Wait, count_waiting, wake_mail_of},
    error::Result,
    identity::{Contact, VerifiedEntry, load_change_log, load_contact, load_peers, report_account},
    jobs::Job,
    model::{AccountState, Standing},
    tx::Tx,
};

pub struct LookupPlan {
    pub link: Option<LinkToken>,
    /// Set if one-time keys are to be claimed: the devices that need none.
    pub claim_all_but: Option<Vec<DeviceId>>,
    /// How much of their relay's change log had been taken.
    taken: u64,
}

/// A plain check names no device, so it does not show what the caller knows already.
pub fn plan_lookup(tx: &Tx<'_>, address: &Address, start_sessions: bool) -> Result<LookupPlan> {
    let (contact, me) = (load_contact(tx, address)?, load_me(tx)?);
    let (ready, lacking): (Vec<_>, Vec<_>) =
        load_peers(tx, &contact)?.into_iter().partition(|peer| peer.channel.can_send());
    let claims = start_sessions
        && contact.changed.is_none()
        && (contact.identity.is_none() || !lacking.is_empty());
    let own = (*address == me.address).then_some(me.device);
    let known = ready.iter().map(|peer| peer.device).chain(own);
    let taken = load_change_log(tx, &address.domain())?.taken;
    Ok(LookupPlan { link: contact.link, claim_all_but: claims.then(|| known.collect()), taken })
}

pub fn lookup_due(tx: &Tx<'_>, address: &Address) -> Result<bool> {
    Ok(next_lookup(tx, address)?.is_some_and(|due| due <= tx.now))
}

pub(crate) fn next_lookup(tx: &Tx<'_>, address: &Address) -> Result<Option<Time>> {
    let contact = tx.get::<Contact>(address)?;
    if contact.as_ref().is_some_and(|it| it.recheck)
        || count_waiting(tx, &Wait::Lookup(address))? > 0
    {
        return Ok(Some(Time::default()));
    }
    let rechecks = contact.filter(|it| it.standing != Standing::Blocked).and_then(|it| it.rechecks);
    Ok(rechecks.filter(|it| !it.is_empty()).map(|it| it.start))
}

/// Today's question about a suspension has been asked, whether or not it gets an answer.
pub fn postpone_recheck(tx: &Tx<'_>, address: &Address) -> Result<()> {
    let Some(mut contact) = tx.get::<Contact>(address)? else { return Ok(()) };
    let Some(rechecks) = &mut contact.rechecks else { return Ok(()) };
    rechecks.start = tx.now + limits::DAY;
    tx.put(&contact)
}

/// Whether this answer, or an unknown recipient, stops a contact's mail from being taken.
pub fn ends_contact(tx: &Tx<'_>, address: &Address, found: Option<&VerifiedEntry>) -> Result<bool> {
    let contact = load_contact(tx, address)?;
    Ok(contact.identity.is_some()
        && contact.is_reachable()
        && found.is_none_or(|found| found.suspended || !contact.pins(&found.identity)))
}

/// Stores what a lookup found, and starts the sessions that it claimed keys for.
pub fn adopt_found(tx: &Tx<'_>, found: &VerifiedEntry, plan: &LookupPlan) -> Result<()> {
    let (address, key) = (&found.identity.address, found.identity.recovery_key);
    let mut contact = load_contact(tx, address)?;
    let (was_reachable, known) =
        (contact.is_reachable(), contact.identity.as_ref().map(|it| it.list));
    if contact.pins(&found.identity) && known <= Some(found.identity.list) {
        contact.changed = None;
    }
    adopt_identity(tx, &mut contact, found.verified_identity())?;
    if known.is_some_and(|known| known.generation < found.identity.list.generation) {
        // A new generation has not said so itself, so it may not know this account, and no new token will come.
        contact.tokens.iter_mut().for_each(|tokens| tokens.expires = Time::default());
    }
    (contact.checked, contact.recheck) = (tx.now, false);
    if found.suspended {
        end_contact(tx, &mut contact, AccountState::Suspended)?;
    } else {
        report_account(tx, &mut contact, AccountState::Active)?;
    }
    if !was_reachable && contact.is_reachable() {
        // Mail has been held back, or thrown away, on both sides.
        contact.break_links();
        wake_mail_of(tx, address)?;
    }
    finish_lookup(tx, &mut contact, Some(key), plan)?;
    if contact.is_reachable() {
        adopt_device_keys(tx, &contact, found, plan.claim_all_but.is_some())
    } else {
        Ok(())
    }
}

/// Their relay does not know them, or does not say so to this account.
pub fn adopt_unknown(tx: &Tx<'_>, address: &Address, plan: &LookupPlan) -> Result<()> {
    let Some(mut contact) = tx.get::<Contact>(address)? else { return Ok(()) };
    contact.recheck = false;
    // New keys that wait for trust may have an entry that no link here opens yet.
    if contact.pin.is_some() && !contact.from_group && contact.changed.is_none() {
        end_contact(tx, &mut contact, AccountState::Gone)?;
    }
    let key = contact.newest_key();
    finish_lookup(tx, &mut contact, key, plan)
}

fn end_contact(tx: &Tx<'_>, contact: &mut Contact, account: AccountState) -> Result<()> {
    report_account(tx, contact, account)?;
    contact.note_unknown();
    close_mailboxes_for(tx, contact)
}

/// An answer is out of date if the change log has named the account while it was on its way.
fn finish_lookup(
    tx: &Tx<'_>,
    contact: &mut Contact,
    key: Option<PublicKey>,
    plan: &LookupPlan,
) -> Result<()> {
    let log = load_change_log(tx, &contact.address.domain())?;
    if key.is_some_and(|key| log.may_name(&key, plan.taken)) {
        contact.doubt();
    }
    // Another relay's log is read only to send there, so nothing else would start the catching up.
    let is_awaited = contact.account == AccountState::Suspended
        && contact.address.domain() != load_me(tx)?.address.domain();
    let end = contact.rechecks.as_ref().map_or(tx.now + WINDOW, |it| it.end);
    contact.rechecks = is_awaited.then(|| tx.now + limits::DAY..end);
    tx.touch(Job::LookUp(contact.address.clone()));
    tx.put(&*contact)
}

fn adopt_device_keys(
    tx: &Tx<'_>,
    contact: &Contact,
    found: &VerifiedEntry,
    start_sessions: bool,
) -> Result<()> {
    let Some(identity) = &contact.identity else { return Ok(()) };
    for mut peer in load_peers(tx, contact)? {
        let keys = found.devices.iter().find(|keys| keys.device == peer.device);
        (peer.keys_refused, peer.prekeys_until) = (true, tx.now + PREKEYS_GOOD_FOR);
        if let Some((keys, device)) = keys.zip(identity.device(peer.device))
            && keys.prekeys.verify(&device.signing_key).is_ok()
            && (peer.channel.can_send()
                || !start_sessions
                || peer
                    .channel
                    .start(&load_olm(tx)?.0, device, &keys.prekeys, keys.one_time_key.as_ref())
                    .is_ok())
        {
            (peer.prekeys, peer.keys_refused) = (Some(keys.prekeys.clone()), false);
        } else if peer.lacks_keys() {
            tracing::warn!(
                "device {} of {} has no valid keys, and gets no mail for now",
                peer.device,
                peer.address
            );
        }
        tx.put(&peer)?;
    }
    Ok(())
}
