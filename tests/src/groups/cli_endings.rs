//! What the command line does and shows when an invitation or an account ends.

use serde_json::json;

use super::{Group, trio};
use crate::support::{
    Person, World,
    process::{command, finish},
};

/// What a command prints without `--json`.
async fn text(person: &Person, args: &[&str]) -> String {
    let mut restante = command("restante");
    let ran = finish(restante.arg("--home").arg(&person.options.home).args(args), b"").await;
    assert_eq!(ran.code, 0, "{ran:?}");
    ran.stdout
}

#[tokio::test(flavor = "multi_thread")]
async fn a_withdrawn_invitation_admits_nobody_and_a_new_one_does() {
    let world = World::new().await;
    let (group, [alice, bob, _]) = trio(&world).await;
    let (uri, dave) = (&group.uri.to_string(), world.person("dave").await);
    group.invite(&alice, &dave).await;
    dave.sync().await.unwrap();

    let (withdraw, accept) =
        (["group", "withdraw", uri.as_str(), "Dave@localhost"], ["group", "accept", uri.as_str()]);
    assert_eq!(bob.cli().run(&withdraw).await.error(), (1, "forbidden".to_owned()));
    let withdrawn = alice.cli().one(&withdraw).await;
    assert_eq!(withdrawn, json!({ "uri": uri, "withdrawn": "dave.localhost" }));
    assert_eq!(dave.cli().run(&accept).await.error(), (1, "invitation_refused".to_owned()));

    group.invite(&alice, &dave).await;
    assert_eq!(dave.cli().one(&accept).await["members"].as_array().unwrap().len(), 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_admin_is_shown_as_gone_and_succeeded() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let uri = &Group::of(&alice, &[&bob]).await.uri.to_string();
    assert_eq!(bob.cli().one(&["contact", "list"]).await["account"], "active");

    alice.delete_account().await.unwrap();
    assert_eq!(bob.cli().one(&["contact", "list"]).await["account"], "gone");
    assert!(text(&bob, &["contact", "list"]).await.contains("account gone"));
    assert!(text(&bob, &["group", "show", uri]).await.contains("bob.localhost  admin"));
    let inbox = text(&bob, &["inbox"]).await;
    for line in [
        "The account of alice.localhost is gone",
        "alice.localhost has left",
        "bob.localhost has a new role",
    ] {
        assert!(inbox.contains(line), "{line}: {inbox}");
    }
}
