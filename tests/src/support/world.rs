//! A local stack, and people on it.

use std::{ops::Deref, path::PathBuf, time::Duration};

use restante::{
    Bucket, Chat, Client, ContactLink, ConversationUri, Draft, Event, LinkOptions, MessageId,
    Options, Query, Registration, Rights, Route, State, Status,
};
use restante_dev::{ARCHIVES_ACCESS_KEY, ARCHIVES_BUCKET, ARCHIVES_SECRET_KEY, Stack};
use tempfile::TempDir;

use super::{PATIENCE, process::Cli, scratch};

/// One relay and a folder for homes. The relay and every client share one clock.
pub(crate) struct World {
    pub(crate) stack: Stack,
    pub(crate) folder: TempDir,
}

/// One device.
#[derive(Clone)]
pub(crate) struct Person {
    pub(crate) client: Client,
    pub(crate) options: Options,
    pub(crate) phrase: String,
}

impl World {
    pub(crate) async fn new() -> Self {
        Self::with(|_| {}).await
    }

    pub(crate) async fn with(configure: impl FnOnce(&mut restante_dev::Options)) -> Self {
        let folder = scratch();
        let mut options = restante_dev::Options::new(folder.path().join("relay"));
        configure(&mut options);
        Self { stack: Stack::start(options).await.unwrap(), folder }
    }

    /// A world whose clock moves only when the test moves it.
    pub(crate) async fn frozen() -> Self {
        Self::with(|options| options.clock.freeze()).await
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Options for the home `label`, with a timeout that no passing test reaches.
    pub(crate) fn options(&self, label: &str) -> Options {
        let mut options = Options::new(self.path(label));
        options.clock = self.stack.clock().clone();
        options.timeout = PATIENCE;
        options.relays = Some(restante::RelayMap::default());
        options
    }

    /// A place in the bucket that the local stack keeps for archives.
    pub(crate) fn bucket(&self) -> Bucket {
        let mut bucket = Bucket::default();
        (bucket.endpoint, bucket.region) = (Some(self.stack.http().into()), "us-east-1".into());
        (bucket.name, bucket.prefix) = (ARCHIVES_BUCKET.into(), "people/alice".into());
        (bucket.access_key, bucket.secret_key) =
            (ARCHIVES_ACCESS_KEY.into(), ARCHIVES_SECRET_KEY.into());
        bucket
    }

    pub(crate) async fn person(&self, name: &str) -> Person {
        self.register(self.options(name), Registration::new(name, self.stack.http())).await
    }

    pub(crate) async fn invite_only(&self, name: &str) -> Person {
        let mut registration = Registration::new(name, self.stack.http());
        registration.invite_only = true;
        self.register(self.options(name), registration).await
    }

    pub(crate) async fn register(&self, options: Options, registration: Registration) -> Person {
        let (client, phrase) = Client::register(options.clone(), registration).await.unwrap();
        Person { client, options, phrase: phrase.as_str().to_owned() }
    }

    /// Alice and Bob, who have each written once and are on the anonymous route.
    pub(crate) async fn pair(&self) -> (Person, Person) {
        let (alice, bob) = (self.person("alice").await, self.person("bob").await);
        alice.befriend(&bob).await;
        (alice, bob)
    }

    /// Links a new device to `first`. The new device has not run yet.
    pub(crate) async fn link(&self, first: &Person, label: &str) -> Person {
        let options = self.options(label);
        let (client, code) =
            Client::request_device(options.clone(), first.address().name(), self.stack.http())
                .await
                .unwrap();
        first.approve_device(&code).await.unwrap();
        Person { client, options, phrase: first.phrase.clone() }
    }

    /// Lets anyone take the name of a deleted account, as the operator can.
    pub(crate) async fn free_name(&self, name: &str) {
        let address = format!("{name}.{}", self.stack.domain()).parse().unwrap();
        let now = restante::Clock::now(self.stack.clock().as_ref());
        assert!(self.stack.store().free_name(&address, now).await.unwrap());
    }

    pub(crate) fn advance(&self, duration: Duration) {
        self.stack.clock().advance(duration);
    }

    /// Has everyone sync until no receipt or control message can be left.
    pub(crate) async fn settle(&self, people: &[&Person]) {
        for _ in 0..3 {
            self.stack.settle().await;
            for person in people {
                person.sync().await.unwrap();
            }
        }
    }
}

impl Deref for Person {
    type Target = Client;
    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Person {
    /// The chat that others have with this person.
    pub(crate) fn chat(&self) -> Chat {
        Chat::Direct(self.address().clone())
    }

    /// The command line on this person's home.
    pub(crate) fn cli(&self) -> Cli {
        Cli::at(&self.options.home)
    }

    /// Another handle on the same home, as a second process has.
    pub(crate) fn reopen(&self, configure: impl FnOnce(&mut Options)) -> Self {
        let mut options = self.options.clone();
        configure(&mut options);
        Self {
            client: Client::open(options.clone()).unwrap(),
            options,
            phrase: self.phrase.clone(),
        }
    }

    /// Sends text, and expects tick 1.
    pub(crate) async fn say(&self, to: &Person, text: &str) -> Status {
        self.say_in(&to.chat(), text).await
    }

    pub(crate) async fn say_in(&self, chat: &Chat, text: &str) -> Status {
        let status = self.send(chat, Draft::text(text)).await.unwrap();
        assert!(!matches!(status.state, State::Queued | State::Failed), "{status:?}");
        status
    }

    /// Queues text and tries once, for a send that is not expected to get through.
    pub(crate) async fn try_once(&self, to: &Person, text: &str) -> Status {
        let id = self.queue(&to.chat(), Draft::text(text)).unwrap().id;
        self.sync().await.ok();
        self.status(id).unwrap()
    }

    /// Exchanges "hello" and "hi", and takes the events so far.
    pub(crate) async fn befriend(&self, other: &Person) {
        self.say(other, "hello").await;
        assert_eq!(other.say(self, "hi").await.route, Route::Anonymous);
        for person in [self, other] {
            person.sync().await.unwrap();
            person.take_events();
        }
    }

    /// A link that allows messages and invitations.
    pub(crate) async fn invitable(&self) -> ContactLink {
        let mut options = LinkOptions::default();
        options.invite = true;
        self.create_link(options).await.unwrap()
    }

    /// Invites `guest` to a group, and has them accept.
    pub(crate) async fn bring_in(&self, uri: &ConversationUri, guest: &Person) {
        self.invite(uri, &guest.invitable().await, Rights::MEMBER).await.unwrap();
        guest.accept_invitation(uri).await.unwrap();
    }

    pub(crate) fn texts(&self, with: &Person) -> Vec<String> {
        self.texts_in(&with.chat())
    }

    pub(crate) fn texts_in(&self, chat: &Chat) -> Vec<String> {
        self.history(&Query::chat(chat.clone()))
            .unwrap()
            .into_iter()
            .map(|message| message.text)
            .collect()
    }

    pub(crate) fn state(&self, id: MessageId) -> State {
        self.status(id).unwrap().state
    }

    pub(crate) fn take_events(&self) -> Vec<Event> {
        let mut events = self.events();
        std::iter::from_fn(|| events.try_next().unwrap()).collect()
    }

    /// The reasons of the `unreadable` events. It takes all events.
    pub(crate) fn unreadable(&self) -> Vec<String> {
        let reason =
            |event| if let Event::Unreadable { reason, .. } = event { Some(reason) } else { None };
        self.take_events().into_iter().filter_map(reason).collect()
    }
}
