//! Error lines and exit codes.

use restante_dev::Fault;
use serde_json::json;

use super::{events, homes};
use crate::{
    direct::helpers::{always, is_request},
    support::{
        World,
        process::{Cli, command, finish},
    },
};

#[tokio::test(flavor = "multi_thread")]
async fn every_failure_ends_in_one_error_line_and_its_exit_code() {
    let (world, alice, _bob) = homes().await;
    let empty = Cli::at(world.path("empty"));
    let cases = [
        (&alice, vec!["send", "nobody", "hello"], 1, "unknown_recipient"),
        (&alice, vec!["send", "not an address", "hello"], 1, "invalid_address"),
        (
            &alice,
            vec!["messages", "status", "--id", "msg_00000000000000000000000000000000"],
            1,
            "unknown_message",
        ),
        (&empty, vec!["whoami"], 1, "not_initialized"),
        (&empty, vec!["init", "bob", "--relay", world.stack.http()], 1, "name_taken"),
        (&alice, vec!["send", "bob"], 2, "usage"),
        (&alice, vec!["send", "bob", "hello", "--wait", "forever"], 2, "usage"),
        (&alice, vec!["no-such-command"], 2, "usage"),
    ];
    for (cli, args, exit, code) in cases {
        let ran = cli.run(&args).await;
        assert_eq!(ran.error(), (exit, code.to_owned()), "{args:?}");
        assert!(!ran.lines().last().unwrap()["message"].as_str().unwrap().is_empty());
    }
    let usage = alice.run(&["read"]).await.lines().pop().unwrap();
    assert_eq!(usage["message"], "the following required arguments were not provided: <CHAT>");
    let failed = alice.one(&["messages", "status"]).await;
    assert_eq!(failed["state"], "failed");
    assert_eq!(failed["reason"], "unknown_recipient");

    always(&world.stack, Fault::Drop, is_request);
    assert_eq!(alice.run(&["inbox", "--timeout", "0.3"]).await.code, 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_send_to_a_changed_identity_exits_4_until_it_is_trusted() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    bob.delete_account().await.unwrap();
    world.free_name("bob").await;
    let (alice, successor) = (alice.cli(), Cli::at(world.path("successor")));
    successor.one(&["init", "bob", "--relay", world.stack.http()]).await;

    for _ in 0..2 {
        let ran = alice.run(&["send", "bob", "for the old bob"]).await;
        assert_eq!(ran.error(), (4, "identity_changed".to_owned()));
    }
    assert_eq!(events(&alice, "identity_changed").await.len(), 1);

    alice.ok(&["contact", "trust", "bob"]).await;
    alice.one(&["send", "bob", "for the new bob"]).await;
    successor.ok(&["inbox"]).await;
    assert_eq!(successor.texts("alice").await, ["for the new bob"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_used_home_is_left_alone_by_init() {
    let world = World::new().await;
    let alice = Cli::at(world.path("alice"));
    let made = alice.one(&["init", "Alice", "--relay", world.stack.http()]).await;
    assert!(made["recovery_phrase"].as_str().unwrap().split(' ').count() >= 12);
    for name in ["alice", "carol"] {
        let again = alice.run(&["init", name, "--relay", world.stack.http()]).await;
        assert_eq!(again.error(), (1, "already_initialized".to_owned()));
    }

    // The home may come from the environment, and a global flag after the subcommand.
    let ran = finish(
        command("restante").env("RESTANTE_HOME", &alice.home).args(["whoami", "--json"]),
        b"",
    )
    .await;
    assert_eq!(ran.lines(), [json!({ "address": "alice.localhost", "device": made["device"] })]);
    Cli::init(world.folder.path(), "carol", world.stack.http()).await;
}
