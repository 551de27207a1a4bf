//! `restante init --approval-file`.

use std::time::Duration;

use serde_json::json;

use super::{App, MANAGER};
use crate::support::process::{Cli, finish};

#[tokio::test(flavor = "multi_thread")]
async fn an_approval_file_resets_once_with_a_token_that_has_no_login_time() {
    let app = App::new().await;
    let (ann, bob) = (app.user("ann").await, app.user("bob").await);
    let manager = app.manager(&MANAGER).await;
    app.advance(Duration::from_secs(2));
    let token = app.key.sign(&app.claims("ann", json!({ "auth_time": null })));
    let reset = async |home: &str, more: &[&str]| {
        let args = ["init", "ann", "--relay", app.stack.http(), "--token-file", "-", "--reset"];
        let mut init = Cli::at(app.path(home)).command(&args);
        finish(init.args(more), token.as_bytes()).await
    };
    let file = app.path("approval");
    let approved = ["--approval-file", file.to_str().unwrap()];

    assert_eq!(reset("new", &[]).await.error(), (1, "stale_login".to_owned()));
    std::fs::write(&file, manager.approve_login(bob.address())).unwrap();
    assert_eq!(reset("new", &approved).await.error(), (1, "invalid_login".to_owned()));
    ann.sync().await.unwrap();

    // As PowerShell saves it.
    let text = format!("\u{feff}{}\r\n", manager.approve_login(ann.address()));
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(&file, utf16).unwrap();
    let ran = reset("new", &approved).await;
    assert_eq!(ran.code, 0, "{ran:?}");
    assert_eq!(ran.lines()[0]["address"], "ann.localhost");
    assert_eq!(ann.sync().await.unwrap_err().code(), "unknown_device");
    assert_eq!(reset("again", &approved).await.error(), (1, "stale_login".to_owned()));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_approval_needs_a_token_and_does_not_share_stdin_with_it() {
    let app = App::new().await;
    let init = ["init", "ann", "--relay", app.stack.http(), "--approval-file", "-"];
    let cases: [&[&str]; 3] = [&[], &["--code", "sesame"], &["--token-file", "-"]];
    for more in cases {
        let ran = Cli::at(app.path("ann")).run(&[init.as_slice(), more].concat()).await;
        assert_eq!(ran.error(), (2, "usage".to_owned()), "{more:?}");
    }
}
