//! The Rust examples of docs/integrate.md.

use std::{convert::Infallible, error::Error, future::ready, time::Duration};

use restante::{Client, Draft, GroupOptions, GroupStanding, Manager, Options, Registration, Rights};

use crate::login::{App, MANAGER};

#[derive(Clone)]
struct Auth(String);

impl Auth {
    fn id_token(&self) -> impl Future<Output = Result<String, Infallible>> + use<> {
        ready(Ok(self.0.clone()))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_logs_in_and_writes() -> Result<(), Box<dyn Error>> {
    let app = App::new().await;
    let reader = app.user("auth0|Ab1").await;
    let (relay_url, options, auth) = (app.stack.http(), app.phone("ann"), Auth(app.token("ann")));
    let registration = Registration::with_login(relay_url, move || {
        let auth = auth.clone();
        async move { auth.id_token().await } // Result<String, impl Display>
    });
    let (client, phrase) = Client::register(options, registration).await?;
    let bob = client.address_of("auth0|Ab1")?;
    client.send(&bob.into(), Draft::text("Hello")).await?;
    drop(phrase);
    reader.sync().await?;
    assert_eq!(reader.texts_in(&client.address().clone().into()), ["Hello"]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secret_recovers_an_account() -> Result<(), Box<dyn Error>> {
    let app = App::new().await;
    let (relay_url, user_id, secret, auth) = (app.stack.http(), "ann", [9; 32], Auth(app.token("ann")));
    let (options, token) = (app.phone("old"), move || auth.id_token());
    let registration = Registration::with_login(relay_url, token).recovery_secret(&secret);
    let (client, _) = Client::register(options, registration).await?;
    let (_lost, options) = (client, app.phone("new"));

    // On the next phone:
    let client = Client::recover_with_secret(options, user_id, relay_url, &secret).await?;
    assert_eq!(client.address().name(), "ann");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backend_approves_a_reset() -> Result<(), Box<dyn Error>> {
    let app = App::new().await;
    let (lost, manager) = (app.user("ann").await, app.manager(&MANAGER).await);
    app.advance(Duration::from_secs(2));
    let (relay_url, user_id, auth) = (app.stack.http(), "ann", Auth(app.refreshed_token("ann")));
    let token = move || auth.id_token();
    // In the backend, once the user has proved again who they are:
    let approval = manager.approve_login(&manager.address_of(user_id)?);

    // On the new phone:
    let mut registration = Registration::with_login(relay_url, token);
    registration.reset = true;
    registration.approval = Some(approval);
    Client::register(app.phone("new"), registration).await?;
    assert_eq!(lost.sync().await.unwrap_err().code(), "unknown_device");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_is_invited_by_a_link() -> Result<(), Box<dyn Error>> {
    let app = App::new().await;
    let (admin, user) = (app.user("ann").await, app.user("bob").await);
    let (uri, link) = (admin.create_group(GroupOptions::new("Trip")).await?.uri, user.invitable().await);
    admin.invite(&uri, &link, Rights::MEMBER).await?; // after `trust`, if the two are contacts
    user.accept_invitation(&uri).await?;
    assert_eq!(user.group(&uri)?.standing, GroupStanding::Member);
    Ok(())
}

#[expect(dead_code, reason = "it names a proxy that is not on this machine")]
async fn behind_a_proxy(home: &str, relay_url: &str, secret: [u8; 32]) -> Result<Manager, Box<dyn Error>> {
    let mut options = Options::new(home);
    options.network.proxy = Some("http://proxy.example.org:3128".into());
    options.network.ca_certificates = Some(std::fs::read_to_string("office.pem")?);

    let manager = Manager::connect_with(relay_url, &secret, &options.network).await?;
    Ok(manager)
}
