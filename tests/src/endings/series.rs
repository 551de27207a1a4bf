//! One name through many lives. However few of them a contact saw, one `trust` is enough.

use restante::Registration;
use restante_protocol::limits::DAY;

use self::Step::{Delete, FreeName, Glance, Recover, Register, Reset};
use super::relays::{Relays, refusal};
use crate::support::Person;

/// A number stands for a recovery secret. The account begins with secret 1.
#[derive(Clone, Copy, Debug)]
enum Step {
    Reset(u8),
    Register(u8),
    Recover,
    Delete,
    FreeName,
    /// The contact who misses the other steps syncs, and trusts nothing.
    Glance,
}

#[tokio::test(flavor = "multi_thread")]
async fn resets_lead_to_fresh_secrets_and_back_to_the_first() {
    check(false, &[Reset(2), Glance, Reset(3), Reset(1)]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secret_comes_back_after_recoveries_have_raised_its_generation() {
    check(false, &[Recover, Recover, Glance, Reset(2), Reset(1)]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_account_comes_back_by_registering_and_by_recovering() {
    check(false, &[Recover, Delete, Register(1), Delete, Glance, Recover]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_freed_name_goes_to_a_fresh_secret() {
    check(false, &[Delete, Glance, FreeName, Register(2), Recover]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_freed_name_goes_back_to_an_earlier_secret() {
    check(false, &[Recover, Reset(2), Glance, Delete, FreeName, Register(1)]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_invite_only_account_is_reached_again_by_a_new_link() {
    check(true, &[Recover, Reset(2), Glance, Delete, Recover, Delete, Register(1)]).await;
}

async fn check(invite_only: bool, steps: &[Step]) {
    let relays = Relays::start::<1>().await;
    let register = async |secret: u8, reset: bool| {
        let configure = |mut registration: Registration| {
            (registration.invite_only, registration.reset) = (invite_only, reset);
            registration.recovery_secret(&[secret; 32])
        };
        Box::pin(relays.user_with(0, "bob", configure)).await
    };
    let reach = async |contact: &Person, bob: &Person, text: &str| {
        Box::pin(assert_reaches(&relays, contact, bob, invite_only, text)).await;
    };
    let mut bob = register(1, false).await;
    let (near, distant) = (relays.user("near").await, relays.user("distant").await);
    for contact in [&near, &distant] {
        reach(contact, &bob, "at first").await;
    }

    for (position, step) in steps.iter().enumerate() {
        // So that no daily budget is spent.
        relays.advance(DAY);
        match *step {
            Reset(secret) => bob = register(secret, true).await,
            Register(secret) => bob = register(secret, false).await,
            Recover => {
                let (recovered, outcome) = relays.recover(&bob).await;
                outcome.unwrap();
                bob = recovered;
            }
            Delete => bob.delete_account().await.unwrap(),
            FreeName => relays.manager().await.free_name(bob.address()).await.unwrap(),
            Glance => distant.sync().await.unwrap(),
        }
        near.sync().await.unwrap();
        if matches!(step, Reset(_) | Register(_) | Recover) {
            reach(&near, &bob, &format!("after step {position}, {step:?}")).await;
        }
    }
    reach(&distant, &bob, "at last").await;
}

/// With at most one `trust`, mail passes both ways between a contact and Bob's current keys.
async fn assert_reaches(
    relays: &Relays,
    contact: &Person,
    bob: &Person,
    by_link: bool,
    text: &str,
) {
    let refused = if by_link {
        let added = contact.add_contact(&bob.invitable().await).await;
        added.err().map(|error| error.code().to_owned())
    } else {
        refusal(contact, bob, "is it you?").await
    };
    if let Some(code) = refused {
        assert_eq!(code, "identity_changed", "{text}");
        contact.trust(bob.address()).await.unwrap();
    }
    relays.exchange(contact, bob, text).await;
}
