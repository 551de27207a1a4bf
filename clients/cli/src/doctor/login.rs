//! A relay whose accounts come from an app's login: the test users, and whether it checks their tokens.

use std::path::PathBuf;

use restante::{ErrorCode, decode_text};
use restante_protocol::{Address, api::account::LoginToken};

use super::{accounts::Accounts, finding, require, uploads::BareAccount, wire::Wire};
use crate::{
    failure::{Failure, Outcome},
    input,
};

/// The labels of the accounts, each of which needs a user of its own.
const LABELS: [&str; 3] = ["a", "b", "c"];

/// A user of the login who has no account. One that an earlier run deleted needs a fresh login.
pub(super) struct TestUser {
    pub(super) label: &'static str,
    pub(super) name: String,
    pub(super) token: String,
}

/// A token for each account, or none if no file is given.
pub(super) fn read_tokens(files: &[PathBuf]) -> Outcome<Vec<String>> {
    let mut tokens = Vec::new();
    for file in files {
        let text = decode_text(&input::small_file(file)?)?;
        tokens.extend(text.split_whitespace().map(str::to_owned));
    }
    if files.is_empty() || tokens.len() == LABELS.len() {
        return Ok(tokens);
    }
    Err(Failure::usage(format!(
        "--token-file needs the tokens of {} test users, one a line or one a file, and got {}",
        LABELS.len(),
        tokens.len()
    )))
}

/// Registers the bare account, which is thus made while a short-lived token is still good.
pub(super) async fn check(
    wire: &Wire,
    accounts: &mut Accounts,
    tokens: &[String],
) -> Outcome<String> {
    let claim = (wire.relay.name_claim.as_deref())
        .ok_or_else(|| finding("this relay has no login; leave out --token-file"))?;
    accounts.users = test_users(wire, claim, tokens)?;
    let token = accounts.token("c").ok_or_else(|| {
        finding(format!(
            "this relay has a login; pass --token-file with the tokens of {} test users who have no account",
            LABELS.len()
        ))
    })?;

    let bare = BareAccount::new(wire, accounts, None)?;
    let outcome = register(accounts.bare.insert(bare), &token).await;
    // After a refusal there is nothing to delete. After any other failure there may be.
    let refusals = [
        ErrorCode::InvalidLogin,
        ErrorCode::StaleLogin,
        ErrorCode::NameTaken,
        ErrorCode::Forbidden,
    ];
    let is_refusal = |failure: &Failure| refusals.iter().any(|code| failure.is(*code));
    if outcome.as_ref().is_err_and(is_refusal) {
        accounts.bare = None;
    }
    outcome.map(|()| format!("a token registers by its {claim}; a damaged one, or none, does not"))
}

fn test_users(wire: &Wire, claim: &str, tokens: &[String]) -> Outcome<Vec<TestUser>> {
    let mut users = Vec::<TestUser>::new();
    for (label, token) in LABELS.into_iter().zip(tokens) {
        let id = LoginToken::new(token).user_id(claim).map_err(restante::Error::from)?;
        let name = Address::of_user(&id, &wire.relay.domain).map_err(finding)?.name().to_owned();
        require(users.iter().all(|user| user.name != name), "two tokens are of the same user")?;
        users.push(TestUser { label, name, token: token.clone() });
    }
    Ok(users)
}

async fn register(account: &mut BareAccount, token: &str) -> Outcome {
    let (signed, signature) = token.rsplit_once('.').unwrap_or_default();
    let damaged = format!("{signed}.{}", signature.chars().rev().collect::<String>());
    let cases = [
        (None, ErrorCode::RegistrationClosed, "no token"),
        (Some(damaged.as_str()), ErrorCode::InvalidLogin, "a token whose signature is wrong"),
    ];
    for (token, expected, what) in cases {
        match account.register(token).await {
            Ok(()) => return Err(finding(format!("the relay made an account for {what}"))),
            Err(failure) if failure.is(expected) => {}
            Err(failure) => return Err(failure),
        }
    }
    account.register(Some(token)).await
}
