//! Telling the app that someone's keys or account have changed.

use restante_protocol::{PublicKey, cbor};

use super::Contact;
use crate::{
    error::Result,
    events::emit,
    model::{AccountState, Event, Standing},
    tx::Tx,
};

/// Once for each change, however many groups and lookups bring it.
pub(crate) fn report_identity_change(tx: &Tx<'_>, contact: &Contact, key: PublicKey) -> Result<()> {
    // With the keys before it, since a series of changes may come back to an earlier pair.
    let change = cbor::encode(&(&contact.address, key, contact.pin, &contact.former_pins));
    if tx.first_sight("identity", change)? {
        emit(tx, &Event::IdentityChanged { address: contact.address.clone() })?;
    }
    Ok(())
}

/// The caller stores `contact`.
pub(crate) fn report_account(
    tx: &Tx<'_>,
    contact: &mut Contact,
    account: AccountState,
) -> Result<()> {
    if std::mem::replace(&mut contact.account, account) == account
        || contact.standing == Standing::Blocked
    {
        return Ok(());
    }
    emit(tx, &Event::AccountChanged { address: contact.address.clone(), account })
}
