//! What a relay says of its change log, and of an address's generations.

use restante_protocol::{Bytes, changes::tag};

use crate::{
    account::{Me, load_me},
    devices::{NewHome, begin_registration},
    fixture::Fixture,
    identity::load_change_log,
};

#[test]
fn a_lookup_is_in_doubt_once_more_than_256_changes_have_passed() {
    let alice = Fixture::new("alice");
    let mut log = alice.with(|tx| load_change_log(tx, &alice.address().domain()));
    let (key, other) = (Bytes([1; 32]), tag(&Bytes([2; 32])));
    log.remember(&[other; 256]);
    assert!(!log.may_name(&key, 0));
    log.remember(&[other]);
    assert!(log.may_name(&key, 0));
}

#[test]
fn a_relay_can_ask_for_no_generation_past_ten_thousand() {
    for (last, expected) in [(9_999, Some(10_000)), (10_000, None)] {
        let generation = Fixture::new("alice").with(|tx| {
            let Me { address, relay, .. } = load_me(tx)?;
            tx.delete::<Me>("")?;
            let home = NewHome { address, relay, has_login: false, label: String::new() };
            let begun = begin_registration(tx, &home, false, None, Some(last));
            Ok(begun.ok().map(|(call, _)| call.identity.list.generation))
        });
        assert_eq!(generation, expected);
    }
}
