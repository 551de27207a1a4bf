//! What a member's relay tells another relay's authority about accounts and full inboxes.

use restante_protocol::{
    Blob, Bytes, Code, ConversationUri,
    api::{
        conversation::{
            Admission, News,
            ObligationState::{self, Cancelled},
            SetAdmission,
        },
        federation::{
            AccountStatus::{self, Gone, Keys, Unchanged},
            Consignment, KnownAccount, MemberChanged, Provide,
        },
    },
    identity::ListVersion,
    limits,
};

use super::{
    site::{Site, sites},
    wire::Signer,
};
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

async fn ask(from: &Site, to: &Site, members: Vec<KnownAccount>) -> Vec<AccountStatus> {
    let (nonce, consignment) = (Bytes::random(&mut rand::rng()), Consignment::Accounts { members });
    let call = Provide { nonce, uri: conversation_at(from), consignment };
    from.signer().call(&to.target(), &call).await.unwrap().accounts
}

#[tokio::test(flavor = "multi_thread")]
async fn without_its_recovery_key_a_peer_cannot_tell_an_account_from_a_free_name() {
    let [a, b] = sites().await;
    let identity = RawAccount::register(&b.stack, "bob").await.identity;
    let known = KnownAccount::from(&identity);
    let members = vec![
        known.clone(),
        KnownAccount { recovery_key: Bytes([1; 32]), ..known.clone() },
        KnownAccount { address: "nobody.b.test".parse().unwrap(), ..known.clone() },
    ];
    let statuses = ask(&a, &b, members).await;
    assert!(matches!(statuses.as_slice(), [Unchanged, Gone, Gone]), "{statuses:?}");
    let members = vec![known; limits::PAGE_MEMBERS + 1];
    assert_eq!(consign(&a, &b, Consignment::Accounts { members }).await, Err(Code::TooLarge));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_an_admitted_conversation_is_given_newer_keys_and_keeps_a_seat_across_identity_keys() {
    let [a, b] = sites().await;
    let bob = RawAccount::register(&b.stack, "bob").await;
    let list = ListVersion { generation: 1, version: 0 };
    let older = KnownAccount { list, ..KnownAccount::from(&bob.identity) };
    let members = vec![older.clone(), KnownAccount { identity_key: Bytes([1; 32]), ..older }];
    let statuses = ask(&a, &b, members.clone()).await;
    assert!(matches!(statuses.as_slice(), [Unchanged, Gone]), "{statuses:?}");

    let admit = |admission| SetAdmission { uri: conversation_at(&a), admission: Some(admission) };
    bob.call(&b.stack, &admit(Admission::Blocked)).await.unwrap();
    let statuses = ask(&a, &b, members.clone()).await;
    assert!(matches!(statuses.as_slice(), [Unchanged, Unchanged]), "{statuses:?}");

    bob.call(&b.stack, &admit(Admission::Muted)).await.unwrap();
    let statuses = ask(&a, &b, members).await;
    let [Keys(keys), Keys(_)] = statuses.as_slice() else { panic!("{statuses:?}") };
    assert!(keys.is_valid() && keys.identity == bob.identity);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_relay_reports_changes_of_its_own_users_only() {
    let [a, b] = sites().await;
    let change = |member: &str| MemberChanged {
        conversation: conversation_at(&a).id,
        member: member.parse().unwrap(),
    };
    let (own, other) = (change("bob.b.test"), change("alice.a.test"));
    b.signer().call(&a.target(), &own).await.unwrap();
    assert_eq!(b.signer().call(&a.target(), &other).await.unwrap_err(), Code::Forbidden);
    let forged = Signer::impostor("relay.b.test").call(&a.target(), &own).await;
    assert_eq!(forged.unwrap_err(), Code::InvalidSignature);
    assert!(b.requests::<Provide>().is_empty(), "there is no such conversation");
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
