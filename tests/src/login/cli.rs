//! The login and reports, through the two commands.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use super::issuer::{Issuer, Key};
use crate::support::{
    process::{Cli, Running, command},
    scratch,
};

#[tokio::test(flavor = "multi_thread")]
async fn init_takes_a_token_and_resets_only_when_asked() {
    let (folder, key) = (scratch(), Key::ec("first"));
    let (issuer, path) = (Issuer::start(&key).await, |name: &str| folder.path().join(name));
    let mut relay = Running::start(
        command("restante-dev")
            .args(["up", "--port", "0", "--oidc-audience", "app", "--oidc-issuer"])
            .arg(&issuer.url)
            .arg("--data")
            .arg(path("relay"))
            .stderr(std::fs::File::create(path("log")).unwrap()),
    );
    let url = relay.line().await["http"].as_str().unwrap().to_owned();
    // This relay's clock cannot be moved, so a later login is one from an issuer that runs ahead.
    let token = |user: &str, ahead: u64| {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + ahead;
        key.sign(&json!({
            "iss": issuer.url, "aud": "app", "sub": user,
            "auth_time": now, "iat": now, "exp": now + 900,
        }))
    };
    let init = async |home: &str, name: &str, token: &str, more: &[&str]| {
        let file = path("token");
        std::fs::write(&file, format!("{token}\r\n")).unwrap();
        let args = ["init", name, "--relay", url.as_str(), "--token-file", file.to_str().unwrap()];
        Cli::at(path(home)).run(&[args.as_slice(), more].concat()).await
    };

    let (anns, bobs) = (token("ann", 0), token("auth0|Bob", 0));
    assert_eq!(init("ann", "carol", &anns, &[]).await.error(), (1, "forbidden".to_owned()));
    assert_eq!(init("ann", "ann", &anns, &[]).await.lines()[0]["address"], "ann.localhost");
    let first = init("bob", "auth0|Bob", &bobs, &[]).await.lines().remove(0);
    let address = first["address"].as_str().unwrap();
    let name = address.split('.').next().unwrap();

    let (ann, bob) = (Cli::at(path("ann")), Cli::at(path("bob")));
    let sent = bob.one(&["send", "ann", "abuse"]).await;
    let reported = ann.one(&["report", sent["id"].as_str().unwrap(), "--reason", "spam"]).await;
    assert_eq!(reported["reported"], sent["id"]);

    let fresh = token("auth0|Bob", 30);
    assert_eq!(init("new", name, &fresh, &[]).await.error(), (1, "name_taken".to_owned()));
    assert_eq!(init("new", name, &bobs, &["--reset"]).await.error(), (1, "stale_login".to_owned()));
    assert_eq!(init("new", name, &fresh, &["--reset"]).await.lines()[0]["address"], address);
    assert_eq!(bob.run(&["inbox"]).await.error(), (1, "unknown_device".to_owned()));

    relay.kill().await;
    let log = std::fs::read_to_string(path("log")).unwrap();
    assert!(log.contains("stale_login"), "{log}");
    for part in [&anns, &bobs, &fresh].into_iter().flat_map(|token| token.split('.')) {
        assert!(!log.contains(part));
    }
}
