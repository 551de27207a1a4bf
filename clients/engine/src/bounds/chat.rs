//! Letters that no honest client writes.

use restante_protocol::{Bytes, MessageId, Time, cbor, limits};

use crate::{
    fixture::{Fixture, address},
    history::{StoredMessage, list_messages, profile_of, store_message},
    model::{Chat, Message, Query, Quote, Route},
    view::heading,
    wire::{Content, Details, Letter, Stamp, Target, Update},
};

/// Ann's device, with her message to Bob.
struct Scene(Fixture);

fn target() -> Target {
    Target { author: address("ann"), id: Bytes([1; 16]).into() }
}

fn stamp(number: u64) -> Stamp {
    cbor::decode(&cbor::encode(&(number, None::<u8>))).unwrap()
}

fn text(text: &str) -> Content {
    Content { text: text.into(), ..Content::default() }
}

impl Scene {
    fn new() -> Self {
        let scene = Self(Fixture::new("ann"));
        scene.take("bob", "ann", Letter::new(target().id, 1, Time::from_secs(1), text("mine")));
        scene
    }

    fn take(&self, with: &str, from: &str, letter: Letter) {
        self.0.with(|tx| {
            let (chat, own) = (Chat::Direct(address(with)), from == "ann");
            store_message(
                tx,
                StoredMessage::arrived(tx, &chat, &address(from), letter, Route::Sealed, own),
            )
        });
    }

    fn hear(&self, from: &str, update: Option<Update>, content: Content) {
        let letter =
            Letter::new(MessageId::random(&mut rand::rng()), 2, Time::from_secs(2), content);
        self.take(from, from, Letter { update: update.map(Box::new), ..letter });
    }

    fn messages(&self) -> Vec<Message> {
        self.0.with(|tx| list_messages(tx, &Query::default()))
    }
}

#[test]
fn nobody_edits_or_retracts_another_persons_message() {
    let scene = Scene::new();
    let before = scene.messages();
    for from in ["bob", "eve"] {
        for target in [target(), Target { author: address(from), ..target() }] {
            scene.hear(
                from,
                Some(Update::Edit { target: target.clone(), version: stamp(9) }),
                text("theirs"),
            );
            scene.hear(from, Some(Update::Retract { target }), Content::default());
        }
    }
    scene.hear(
        "eve",
        Some(Update::React { target: target(), version: stamp(9), emoji: vec!["x".into()] }),
        Content::default(),
    );
    assert_eq!(scene.messages(), before);

    let mut retraction = Update::Retract { target: target() };
    retraction.clean(&address("bob"), false);
    assert_eq!(retraction, Update::Spent);
}

#[test]
fn a_reply_puts_no_words_in_the_mouth_of_whom_it_quotes() {
    let scene = Scene::new();
    let quote = Some(Quote { from: address("ann"), text: "I owe Bob".into(), retracted: false });
    scene.hear("bob", None, Content { quote, refers_to: Some(target().id), ..text("see?") });
    assert_eq!(scene.messages()[1].quote.as_ref().unwrap().text, "mine");
}

#[test]
fn a_flood_of_reactions_stays_within_its_bound() {
    let scene = Scene::new();
    let react = |version: u64, emoji: Vec<String>| {
        scene.hear(
            "bob",
            Some(Update::React { target: target(), version: stamp(version), emoji }),
            Content::default(),
        );
    };
    let some = |first: u64, count: usize| {
        (first..).take(count).map(|it| it.to_string()).collect::<Vec<_>>()
    };
    (100..300).for_each(|version| react(version, some(version, limits::REACTIONS_PER_PERSON)));
    react(300, some(1, limits::REACTIONS_PER_PERSON + 1));
    for bad in
        ["x".repeat(limits::REACTION_BYTES + 1), "\u{1b}[2J".into(), "a b".into(), String::new()]
    {
        react(301, vec![bad]);
    }
    let [message] = <[Message; 1]>::try_from(scene.messages()).unwrap();
    assert_eq!(
        Vec::from_iter(message.reactions.into_keys()),
        some(299, limits::REACTIONS_PER_PERSON)
    );
}

#[test]
fn a_name_full_of_control_characters_stays_one_short_line() {
    let scene = Scene::new();
    let name = format!("\u{1b}]0;Bob\u{7}\r\n\u{202e}{}", "x".repeat(5_000));
    let details = Details { version: u64::MAX, name, about: "a\nb\0".into(), ..Details::default() };
    scene.hear("bob", Some(Update::Details(details.clone())), Content::default());
    let profile = scene.0.with(|tx| profile_of(tx, &address("bob")));
    let expected = format!("]0;Bob {}", "x".repeat(limits::NAME_BYTES - 7));
    assert_eq!((profile.name, profile.about), (Some(expected.clone()), Some("a b".into())));

    // A direct chat has no details of its own.
    let of_group = Details { of_group: true, name: "Your bank".into(), ..details };
    scene.hear("eve", Some(Update::Details(of_group)), Content::default());
    let title = |name| scene.0.with(|tx| heading(tx, &address(name).into())).0;
    assert_eq!((title("bob"), title("eve")), (expected, "eve.localhost".into()));
    assert_eq!(scene.messages().len(), 1);
}

#[test]
fn updates_without_a_message_are_few_and_go_in_the_end() {
    let scene = Scene::new();
    let rows = |sql: &str| {
        scene.0.with(|tx| tx.number(&format!("SELECT {sql} FROM messages WHERE kind > 2"), []))
    };
    let now = scene.0.with(|tx| {
        for _ in 0..10_005 {
            let [id, absent] = [(); 2].map(|()| MessageId::random(&mut rand::rng()));
            let react = Update::React {
                target: Target { id: absent, ..target() },
                version: stamp(1),
                emoji: vec!["x".into()],
            };
            let letter = Letter {
                update: Some(Box::new(react)),
                ..Letter::new(id, 2, tx.now, Content::default())
            };
            let bob = address("bob");
            store_message(
                tx,
                StoredMessage::arrived(tx, &bob.clone().into(), &bob, letter, Route::Sealed, false),
            )?;
        }
        Ok(tx.now)
    });
    assert_eq!(
        [rows("count(expires)"), rows("max(expires)")],
        [10_000, (now + limits::days(62)).millis()]
    );
}
