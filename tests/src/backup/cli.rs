//! The backup, devices and shared history through the command line.

use serde_json::{Value, json};

use crate::support::{World, process::Cli};

#[tokio::test(flavor = "multi_thread")]
async fn the_commands_back_up_recover_promote_and_log_out() {
    let world = World::new().await;
    let (relay, phone) = (world.stack.http(), Cli::at(world.path("phone")));
    let made = phone.one(&["init", "alice", "--relay", relay, "--label", "Old phone"]).await;
    std::fs::write(world.path("phrase"), made["recovery_phrase"].as_str().unwrap()).unwrap();
    let _bob = Cli::init(world.folder.path(), "bob", relay).await;
    phone.ok(&["send", "bob", "hello"]).await;
    let status = phone.one(&["backup", "status"]).await;
    assert_eq!(
        [&status["enabled"], &status["bytes"], &status["saved_at"]],
        [&json!(true), &json!(0), &Value::Null]
    );
    assert_eq!(phone.one(&["backup", "now"]).await, json!({ "messages": 1 }));
    assert!(phone.one(&["backup", "status"]).await["saved_at"].is_string());

    let laptop = Cli::at(world.path("laptop"));
    let asked =
        laptop.one(&["device", "request", "alice", "--relay", relay, "--label", "Laptop"]).await;
    phone.ok(&["device", "approve", asked["code"].as_str().unwrap()]).await;
    assert!(laptop.ok(&["inbox"]).await.iter().all(|line| line["event"] == "history"));
    assert_eq!(laptop.texts("bob").await, ["hello"]);

    let (new, phrase) = (Cli::at(world.path("new")), world.path("phrase"));
    new.one(&[
        "recover",
        "alice",
        "--relay",
        relay,
        "--phrase-file",
        phrase.to_str().unwrap(),
        "--keep-devices",
    ])
    .await;
    assert_eq!(new.texts("bob").await, ["hello"]);
    new.ok(&["device", "label", "New phone"]).await;
    phone.ok(&["device", "logout"]).await;
    assert_eq!(phone.run(&["whoami"]).await.error(), (1, "not_initialized".to_owned()));
    new.ok(&["device", "promote", asked["device"].as_str().unwrap()]).await;
    let listed = laptop.ok(&["device", "list"]).await;
    assert!(listed.iter().all(|device| device["last_seen"].is_string()));
    let labels =
        listed.iter().map(|device| (device["label"].as_str().unwrap(), device["first"] == true));
    assert_eq!(Vec::from_iter(labels), [("Laptop", true), ("New phone", false)]);

    assert_eq!(laptop.one(&["settings", "--backup", "off"]).await["backup"], false);
    assert_eq!(new.run(&["backup", "now"]).await.error(), (1, "backup_off".to_owned()));
    assert_eq!(
        new.one(&["group", "create", "Choir", "--history", "shared"]).await["shared_history"],
        true
    );
}
