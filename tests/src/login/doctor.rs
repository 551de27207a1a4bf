//! `restante doctor` on a relay with a login.

use super::{App, issuer::Key, mock};
use crate::support::{
    World,
    process::{Cli, Ran, finish},
};

/// Gives the tokens, if there are any, on stdin.
async fn doctor(world: &World, tokens: &[String]) -> Ran {
    let args = ["doctor", "--timeout", "100", "--relay", world.stack.http()];
    let mut doctor = Cli::at(world.path("unused")).command(&args);
    if !tokens.is_empty() {
        doctor.args(["--token-file", "-"]);
    }
    finish(&mut doctor, tokens.join("\r\n").as_bytes()).await
}

fn checks(ran: &Ran, ok: bool) -> Vec<String> {
    let lines = ran.lines().into_iter().filter(|line| line["ok"] == ok);
    lines.map(|line| line["check"].as_str().unwrap().to_owned()).collect()
}

fn assert_fails(ran: &Ran, check: &str, cause: &str) {
    assert_eq!(ran.error(), (1, "checks_failed".to_owned()), "{ran:?}");
    assert_eq!(checks(ran, false), [check], "{ran:?}");
    assert!(ran.stdout.contains(cause), "{cause}: {ran:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn doctor_passes_with_three_test_users_and_leaves_them_free_for_the_next_run() {
    let world = World::with(|options| options.mock_login = true).await;
    for _ in 0..2 {
        let mut tokens = Vec::new();
        for user in ["test-a", "auth0|Test-B", "auth0|Test-C"] {
            tokens.push(mock::token(&world.stack, user).await);
        }
        let ran = doctor(&world, &tokens).await;
        assert_eq!(ran.code, 0, "{ran:?}");
        let passed = checks(&ran, true).join(" ");
        assert!(passed.starts_with("discovery login registration tick_1"), "{passed}");
        assert!(passed.contains("sealed_route upload_guards") && passed.ends_with("cleanup"));
        assert!(ran.stdout.contains("accounts deleted: 3"), "{ran:?}");
        let printed = format!("{}{}", ran.stdout, ran.stderr);
        assert!(tokens.iter().all(|token| !printed.contains(token.trim())));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn doctor_leaves_the_account_of_a_user_who_has_one_alone() {
    let app = App::new().await;
    let ann = app.user("ann").await;
    for (users, check) in [(["x", "ann", "y"], "registration"), (["x", "y", "ann"], "login")] {
        let ran = doctor(&app, &users.map(|user| app.token(user))).await;
        assert_fails(&ran, check, "has an account already");
        ann.sync().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn doctor_frees_its_names_so_that_the_same_tokens_serve_again() {
    let app = App::new().await;
    let tokens = ["x", "y", "z"].map(|user| app.token(user));
    for _ in 0..2 {
        let ran = doctor(&app, &tokens).await;
        assert_eq!(ran.code, 0, "{ran:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn doctor_names_what_is_wrong_with_the_tokens() {
    let app = App::new().await;
    let tokens = |users: &[&str]| users.iter().map(|user| app.token(user)).collect::<Vec<_>>();
    assert_fails(&doctor(&app, &[]).await, "login", "pass --token-file");
    assert_eq!(doctor(&app, &tokens(&["a", "b"])).await.error(), (2, "usage".to_owned()));
    assert_fails(&doctor(&app, &tokens(&["a", "b", "a"])).await, "login", "the same user");

    let good = tokens(&["a", "b", "c"]);
    assert_fails(&doctor(&World::new().await, &good).await, "login", "has no login");
    app.issuer.publish(&Key::ec("another"));
    let ran = doctor(&app, &good).await;
    assert_fails(&ran, "login", "not signed by a key");
    assert_eq!(checks(&ran, true), ["discovery"]);
}
