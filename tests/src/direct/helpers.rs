//! Faults at exact points, and posts that no SDK made.

use std::{
    process::Stdio,
    sync::atomic::{AtomicUsize, Ordering},
};

use aws_sdk_dynamodb::types::AttributeValue;
use restante_dev::{Call, Fault, Gate, Service, Stack};
use restante_protocol::{
    MessageId, Problem,
    api::{
        post::{PostIdentified, Posted},
        queue::{DrainInbox, InboxPage, Mail},
    },
    cbor,
    identity::Identity,
};

use crate::support::{
    PATIENCE,
    process::Cli,
    queues::Row,
    raw::{RawAccount, addressed, filler},
};

/// Where a client is stopped: with its request unsent, or carried out and unanswered.
#[derive(Clone, Copy, Debug)]
pub(super) enum Moment {
    Before,
    After,
}

/// Applies `fault` to every call that matches.
pub(super) fn always(
    stack: &Stack,
    fault: Fault,
    matches: impl Fn(&Call) -> bool + Send + Sync + 'static,
) {
    stack.on_call(move |call| matches(call).then(|| fault.clone()));
}

/// Applies `fault` to the first call that matches.
pub(super) fn once(
    stack: &Stack,
    fault: Fault,
    matches: impl Fn(&Call) -> bool + Send + Sync + 'static,
) {
    always(stack, fault, nth(0, matches));
}

/// Matches only the call at `position` among those that `matches` does.
pub(super) fn nth(position: usize, matches: impl Fn(&Call) -> bool) -> impl Fn(&Call) -> bool {
    let seen = AtomicUsize::new(0);
    move |call: &Call| matches(call) && seen.fetch_add(1, Ordering::SeqCst) == position
}

pub(super) fn is_request(call: &Call) -> bool {
    call.service == Service::Http
}

pub(super) fn request_to(route: &'static str) -> impl Fn(&Call) -> bool {
    move |call: &Call| is_request(call) && call.operation == route
}

/// Step 2 of a post.
pub(super) fn is_put(call: &Call) -> bool {
    call.function == "relay" && call.operation == "PutItem"
}

pub(super) async fn reached(gate: &Gate) {
    tokio::time::timeout(PATIENCE, gate.reached()).await.expect("a call comes to the gate");
}

/// Runs a command and kills it at the first request that matches. Returns false if it ended first.
pub(super) async fn kill_at(
    stack: &Stack,
    cli: &Cli,
    args: &[&str],
    moment: Moment,
    matches: impl Fn(&Call) -> bool + Send + Sync + 'static,
) -> bool {
    let gate = Gate::default();
    let fault = match moment {
        Moment::Before => Fault::Hold(gate.clone()),
        Moment::After => Fault::HoldAfter(gate.clone()),
    };
    always(stack, fault, matches);
    let mut child = cli.command(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let ended = tokio::select! {
        () = reached(&gate) => None,
        status = child.wait() => Some(status.unwrap()),
    };
    match ended {
        Some(status) => assert!(status.success(), "{args:?}: {status}"),
        None => child.kill().await.unwrap(),
    }
    stack.clear_faults();
    ended.is_none()
}

/// An identified post whose body is filled with `byte`.
pub(super) fn letter(to: &Identity, byte: u8) -> PostIdentified {
    PostIdentified {
        id: MessageId::random(&mut rand::rng()),
        mail: addressed(to, &filler(byte)),
        link: None,
    }
}

pub(super) async fn post(
    stack: &Stack,
    from: &RawAccount,
    to: &RawAccount,
    byte: u8,
) -> Result<Posted, Problem> {
    from.call(stack, &letter(&to.identity, byte)).await
}

pub(super) async fn drain(stack: &Stack, owner: &RawAccount) -> InboxPage {
    owner.call(stack, &DrainInbox::default()).await.unwrap()
}

/// Copies of entries, each under an id of its own and with one bit of its ciphertext flipped.
pub(super) fn damaged(rows: &[Row]) -> Vec<Row> {
    let damage = |row: &Row| {
        let mut mail: Mail = cbor::decode(row["m"].as_b().unwrap().as_ref()).unwrap();
        if let Mail::Identified { body, .. } | Mail::Sealed { body } | Mail::Anonymous { body } =
            &mut mail
        {
            body.0[100] ^= 1;
        }
        let id = row["sk"].as_s().unwrap();
        let id = format!("{}{}", &id[..id.len() - 16], "0".repeat(16));
        let mut copy = row.clone();
        copy.insert("sk".to_owned(), AttributeValue::S(id));
        copy.insert("m".to_owned(), AttributeValue::B(cbor::encode(&mail).into()));
        copy
    };
    rows.iter().map(damage).collect()
}
