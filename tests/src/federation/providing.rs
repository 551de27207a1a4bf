//! What a member's relay tells another relay's authority about accounts and full inboxes.

use restante_protocol::{
    Blob, Bytes, Code, ConversationUri,
    api::{
        conversation::{
            Admission, News,
            ObligationState::{self, Cancelled, Delivered, Rejected},
            SetAdmission,
        },
        federation::{Consignment, Provide},
    },
    limits,
};

use super::site::{Site, sites};
use crate::support::{queues::fill_lane, raw::RawAccount};

fn conversation_at(authority: &Site) -> ConversationUri {
    ConversationUri {
        authority: authority.stack.domain().parse().unwrap(),
        id: Bytes([1; 16]).into(),
    }
}

async fn consign(
    from: &Site,
    to: &Site,
    consignment: Consignment,
) -> Result<Vec<ObligationState>, Code> {
    let nonce = Bytes::random(&mut rand::rng());
    let call = Provide { nonce, uri: conversation_at(from), consignment };
    from.signer().call(&to.target(), &call).await.map(|provided| provided.states)
}

#[tokio::test(flavor = "multi_thread")]
async fn without_its_recovery_key_a_peer_cannot_tell_an_account_from_a_free_name() {
    let [a, b] = sites().await;
    let identity = RawAccount::register(&b.stack, "bob").await.identity;
    let known = (identity.address.clone(), identity.recovery_key);
    let members = vec![
        known.clone(),
        (identity.address.clone(), Bytes([1; 32])),
        ("nobody.b.test".parse().unwrap(), identity.recovery_key),
    ];
    let states = consign(&a, &b, Consignment::Accounts { members }).await;
    assert_eq!(states, Ok(vec![Delivered, Rejected, Rejected]));
    let members = vec![known; limits::PAGE_MEMBERS + 1];
    assert_eq!(consign(&a, &b, Consignment::Accounts { members }).await, Err(Code::TooLarge));
}

#[tokio::test(flavor = "multi_thread")]
async fn another_authority_is_told_that_a_note_found_no_room() {
    let [a, b] = sites().await;
    let bob = RawAccount::register(&b.stack, "bob").await;
    fill_lane(&b.stack, bob.inbox(), "cn").await;
    for (admission, answer) in
        [(Admission::Accepted, Err(Code::QueueFull)), (Admission::Blocked, Ok(vec![Cancelled]))]
    {
        let admit = SetAdmission { uri: conversation_at(&a), admission: Some(admission) };
        bob.call(&b.stack, &admit).await.unwrap();
        let news = News::Key { parcel: Blob(vec![1; 64]) };
        let note = Consignment::Note { to: bob.identity.address.clone(), device: None, news };
        assert_eq!(consign(&a, &b, note).await, answer);
    }
}
