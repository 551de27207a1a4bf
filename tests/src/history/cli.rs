//! The history through the command line.

use restante_dev::{ARCHIVES_ACCESS_KEY, ARCHIVES_BUCKET, ARCHIVES_SECRET_KEY};
use serde_json::json;

use crate::support::{
    World,
    process::{Cli, finish},
};

#[tokio::test(flavor = "multi_thread")]
async fn the_commands_page_search_and_archive() {
    let world = World::new().await;
    let (folder, relay) = (world.folder.path(), world.stack.http());
    let (alice, _bob) = (Cli::at(world.path("alice")), Cli::init(folder, "bob", relay).await);
    let (made, phrase) =
        (alice.one(&["init", "alice", "--relay", relay]).await, world.path("phrase"));
    std::fs::write(&phrase, made["recovery_phrase"].as_str().unwrap()).unwrap();
    alice.ok(&["send", "bob", "Café at nine"]).await;
    alice.ok(&["send", "bob", "or at ten"]).await;

    let newest = alice.one(&["history", "bob", "--limit", "1"]).await;
    assert_eq!(newest["text"], "or at ten");
    let earlier = alice.one(&["history", "bob", "--before", newest["id"].as_str().unwrap()]).await;
    assert_eq!(alice.one(&["search", "cafe nine"]).await, earlier);
    assert_eq!(alice.ok(&["search", "eleven"]).await.len(), 0);

    let archive = async |cli: &Cli, verb: &str, location: &str| {
        let mut command = cli.command(&["archive", verb, location]);
        command.env("AWS_ENDPOINT_URL", relay).env("AWS_ACCESS_KEY_ID", ARCHIVES_ACCESS_KEY);
        finish(command.env("AWS_SECRET_ACCESS_KEY", ARCHIVES_SECRET_KEY), b"").await.lines()
    };
    let (local, remote) = (world.path("archive"), format!("s3://{ARCHIVES_BUCKET}/alice"));
    let local = local.to_str().unwrap();
    assert_eq!(archive(&alice, "save", local).await, [json!({ "messages": 2 })]);
    assert_eq!(archive(&alice, "save", &remote).await, [json!({ "messages": 2 })]);

    let laptop = Cli::at(world.path("laptop"));
    let phrase = phrase.to_str().unwrap();
    laptop.ok(&["recover", "alice", "--relay", relay, "--phrase-file", phrase]).await;
    assert_eq!(archive(&laptop, "restore", &remote).await, [json!({ "messages": 2 })]);
    assert_eq!(archive(&laptop, "restore", local).await, [json!({ "messages": 0 })]);
    assert_eq!(laptop.texts("bob").await, ["Café at nine", "or at ten"]);
}
