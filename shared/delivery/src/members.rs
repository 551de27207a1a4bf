//! What a member's relay and their conversation's authority tell each other about the member's account.

use restante_peers::Caps;
use restante_protocol::{
    Address, Bytes, Code, ConversationUri, Domain, Problem,
    api::{
        conversation::{Admission, MemberKeys},
        federation::{AccountStatus, Consignment, KnownAccount, MemberChanged, Provide},
    },
    identity::Identity,
};
use restante_runtime::http::Request;

use crate::{Delivery, federation::ANSWER};

/// Room for the keys of a page of members with eight devices each.
const ACCOUNTS_ANSWER: Caps = Caps { bytes: 1024 * 1024, time: ANSWER.time };

impl Delivery {
    /// The authority's side: asks the relay of `domain`, be that this one or another, about at most a
    /// page of its accounts.
    pub async fn ask_about_accounts(
        &self,
        domain: &Domain,
        uri: &ConversationUri,
        members: Vec<KnownAccount>,
    ) -> Result<Vec<AccountStatus>, Problem> {
        if *domain == self.context.domain {
            return self.describe_accounts(uri, &members).await;
        }
        let (asked, nonce) = (members.len(), Bytes::random(&mut rand::rng()));
        let call =
            Provide { nonce, uri: uri.clone(), consignment: Consignment::Accounts { members } };
        let accounts = self.call_peer_within(domain, &call, ACCOUNTS_ANSWER).await?.accounts;
        if accounts.len() != asked {
            return Err(Problem::new(Code::Unavailable, "the other relay's answer is incomplete"));
        }
        Ok(accounts)
    }

    /// The member's side: has another relay's authority check one of this relay's accounts.
    pub async fn tell_authority(
        &self,
        uri: &ConversationUri,
        member: Address,
    ) -> Result<(), Problem> {
        let call = MemberChanged { conversation: uri.id, member };
        self.call_peer(&uri.authority, &call).await.map(drop)
    }

    /// Checks that a request comes from the relay that hosts `member`, and charges that relay.
    pub async fn authenticate_relay_of(
        &self,
        request: &Request,
        member: &Address,
    ) -> Result<(), Problem> {
        let peer = self.authenticate_peer(request).await?;
        if peer != member.domain() {
            return Err(Problem::new(Code::Forbidden, "a relay speaks only for its own users"));
        }
        self.charge_peer(&peer).await
    }

    /// A name that nobody has and one under another key get the same answer. So only someone who
    /// has been given an account's recovery key learns that it exists.
    pub(crate) async fn describe_accounts(
        &self,
        uri: &ConversationUri,
        members: &[KnownAccount],
    ) -> Result<Vec<AccountStatus>, Problem> {
        let addresses: Vec<Address> = members.iter().map(|known| known.address.clone()).collect();
        let accounts = self.context.store.accounts(&addresses).await?;
        let mut statuses = Vec::new();
        for known in members {
            let position = accounts.iter().position(|account| {
                account.identity.address == known.address
                    && account.identity.recovery_key == known.recovery_key
            });
            statuses.push(match position {
                Some(position) => self.status(uri, known, &accounts[position].identity).await?,
                None => AccountStatus::Gone,
            });
        }
        Ok(statuses)
    }

    /// Of an account that is there under the recovery key that the authority knows.
    async fn status(
        &self,
        uri: &ConversationUri,
        known: &KnownAccount,
        identity: &Identity,
    ) -> Result<AccountStatus, Problem> {
        let store = &self.context.store;
        let (same_key, newer) =
            (identity.identity_key == known.identity_key, identity.list > known.list);
        if same_key && !newer {
            return Ok(AccountStatus::Unchanged);
        }
        let admitted = store.admissions(uri, &[&identity.address]).await?.pop().flatten();
        Ok(match admitted {
            // A recovery keeps an account's admissions. This one was deleted, and registered again.
            None if !same_key => AccountStatus::Gone,
            Some((identity, admission)) if newer && admission != Admission::Blocked => {
                let prekeys = store.signed_prekeys(&identity).await?;
                AccountStatus::Keys(Box::new(MemberKeys { identity, prekeys }))
            }
            _ => AccountStatus::Unchanged,
        })
    }
}
