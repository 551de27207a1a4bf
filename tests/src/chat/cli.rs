//! The chat commands, as processes. Each person acts from both of their devices.

use serde_json::{Value, json};

use super::{Scene, in_both};
use crate::{
    properties::parsers::photos::{PLACE, jpeg},
    support::{Person, contains, process::finish},
};

in_both!(react_edit_and_retract, typing, silent_mention_and_original, profiles_and_chats);

async fn send(scene: &Scene, from: &Person, args: &[&str]) -> String {
    let chat = scene.chat(from).to_string();
    let lines = from.cli().ok(&[&["send", &chat], args].concat()).await;
    scene.settle().await;
    lines[0]["id"].as_str().unwrap().to_owned()
}

async fn history(scene: &Scene, of: &Person) -> Vec<Value> {
    of.cli().ok(&["history", &scene.chat(of).to_string()]).await
}

async fn chat_line(scene: &Scene, of: &Person) -> Value {
    let mut lines = of.cli().ok(&["chats"]).await.into_iter();
    lines.find(|line| line["chat"] == scene.chat(of).to_string()).unwrap()
}

/// These fields of the newest row, which all four devices must have alike.
async fn newest(scene: &Scene, fields: &[&str]) -> Value {
    scene.settle().await;
    let mut seen = Vec::new();
    for person in scene.all() {
        let last = history(scene, person).await.pop().unwrap();
        seen.push(fields.iter().map(|field| last[field].clone()).collect::<Value>());
    }
    assert!(seen.iter().all(|it| *it == seen[0]), "{seen:?}");
    seen.remove(0)
}

async fn react_edit_and_retract(scene: Scene) {
    let Scene { alice, tablet, bob, laptop, .. } = &scene;
    let (a, b, id) = (alice.address(), bob.address(), &send(&scene, alice, &["rehersal"]).await);
    let rows = history(&scene, bob).await.len();
    bob.cli().ok(&["inbox"]).await;

    assert_eq!(laptop.cli().one(&["react", id, "👍"]).await["reactions"], json!({ "👍": [b] }));
    bob.cli().one(&["react", id, "🎉"]).await;
    tablet.cli().one(&["react", id, "👍"]).await;
    assert_eq!(newest(&scene, &["reactions"]).await, json!([{ "👍": [a, b], "🎉": [b] }]));
    laptop.cli().one(&["react", id, "🎉", "--remove"]).await;

    assert_eq!(tablet.cli().one(&["edit", id, "rehearsal"]).await["edited"], true);
    assert_eq!(
        finish(&mut alice.cli().command(&["edit", id, "-"]), b"rehearsal at 8").await.code,
        0
    );
    assert_eq!(bob.cli().run(&["edit", id, "no"]).await.error(), (1, "forbidden".into()));
    assert_eq!(bob.cli().run(&["retract", id]).await.error(), (1, "forbidden".into()));
    let fields = ["id", "text", "edited", "reactions", "retracted"];
    assert_eq!(
        newest(&scene, &fields).await,
        json!([id, "rehearsal at 8", true, { "👍": [a, b] }, null])
    );
    let event = bob
        .cli()
        .ok(&["inbox"])
        .await
        .into_iter()
        .rfind(|it| it["event"] == "message_changed")
        .unwrap();
    assert_eq!((&event["id"], &event["text"]), (&json!(id), &json!("rehearsal at 8")));

    assert_eq!(tablet.cli().one(&["retract", id]).await["retracted"], true);
    assert_eq!(newest(&scene, &fields).await, json!([id, "", null, null, true]));
    assert_eq!(bob.cli().run(&["react", id, "👍"]).await.error(), (1, "retracted".into()));
    assert_eq!(history(&scene, bob).await.len(), rows);
}

async fn typing(scene: Scene) {
    let Scene { alice, tablet, bob, laptop, .. } = &scene;
    let mut listeners = [bob, laptop].map(|it| it.cli().spawn(&["inbox", "--follow"]));
    for listener in &mut listeners {
        // A notice that finds no socket is gone, so it is repeated, as by someone who goes on typing.
        for typist in [alice, tablet] {
            let (cli, chat) = (typist.cli(), scene.chat(typist).to_string());
            let keep_typing = async {
                loop {
                    assert_eq!(cli.ok(&["typing", &chat]).await, [Value::Null; 0]);
                    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
                }
            };
            let event = tokio::select! { event = listener.event("typing") => event, () = keep_typing => unreachable!() };
            assert_eq!(
                event,
                json!({ "event": "typing", "chat": scene.chat(bob), "from": alice.address() })
            );
        }
    }
}

async fn silent_mention_and_original(scene: Scene) {
    let Scene { world, alice, tablet, bob, laptop, .. } = &scene;
    send(&scene, tablet, &["psst", "--silent"]).await;
    assert_eq!(newest(&scene, &["text", "silent", "unread"]).await, json!(["psst", true, null]));
    send(&scene, alice, &["everyone"]).await;
    send(&scene, alice, &["you", "--mention", "bob"]).await;
    assert_eq!(newest(&scene, &["mentions"]).await, json!([[bob.address()]]));
    for person in [bob, laptop] {
        let line = chat_line(&scene, person).await;
        assert_eq!((&line["unread"], &line["mentions"]), (&json!(2), &json!(1)));
    }

    let (photo, copy) = (world.path("photo.jpg"), world.path("copy"));
    std::fs::write(&photo, jpeg()).unwrap();
    for flags in [&[][..], &["--original"]] {
        let id = send(&scene, alice, &[&["--file", photo.to_str().unwrap()], flags].concat()).await;
        for person in [tablet, bob, laptop] {
            person.cli().ok(&["download", &id, "--out", copy.to_str().unwrap()]).await;
            let bytes = std::fs::read(&copy).unwrap();
            assert_eq!([contains(&bytes, PLACE), bytes == jpeg()], [!flags.is_empty(); 2]);
            std::fs::remove_file(&copy).unwrap();
        }
    }
}

async fn profiles_and_chats(scene: Scene) {
    let Scene { world, alice, tablet, bob, laptop, .. } = &scene;
    let title = if scene.group.is_some() { "Choir" } else { alice.address().as_str() };
    assert_eq!(chat_line(&scene, laptop).await["title"], title);

    let (picture, copy) = (world.path("picture"), world.path("copy"));
    let (picture, copy) = (picture.to_str().unwrap(), copy.to_str().unwrap());
    std::fs::write(picture, vec![7; 30_000]).unwrap();
    alice.cli().one(&["profile", "set", "--name", "Alice Ash", "--avatar", picture]).await;
    tablet.cli().one(&["profile", "set", "--about", "Alto"]).await;
    scene.settle().await;
    for person in scene.all() {
        let shown = person.cli().one(&["profile", "show", "alice"]).await;
        assert_eq!(
            [&shown["address"], &shown["name"], &shown["about"]],
            [alice.address().as_str(), "Alice Ash", "Alto"]
        );
        person.cli().one(&["profile", "avatar", "alice", "--out", copy]).await;
        assert_eq!(std::fs::read(copy).unwrap(), [7; 30_000]);
    }
    assert_eq!(
        bob.cli().one(&["profile", "show"]).await,
        json!({ "address": bob.address(), "name": null, "about": null })
    );

    let (chat, mut title) = (scene.chat(bob).to_string(), "Alice Ash");
    if scene.group.is_some() {
        title = "Tenors";
        assert_eq!(
            alice.cli().one(&["group", "update", &chat, "--title", title]).await["title"],
            title
        );
        let group = tablet
            .cli()
            .one(&["group", "update", &chat, "--description", "Tuesdays", "--avatar", picture])
            .await;
        assert_eq!([&group["title"], &group["description"]], [title, "Tuesdays"]);
        assert_eq!(
            bob.cli().run(&["group", "update", &chat, "--title", "Mine"]).await.error(),
            (1, "forbidden".into())
        );
        scene.settle().await;
        for person in scene.all() {
            assert_eq!(
                person.cli().one(&["group", "show", &chat]).await["description"],
                "Tuesdays"
            );
            assert_eq!(person.avatar(&scene.chat(bob)).unwrap(), Some(vec![7; 30_000]));
        }
    }
    bob.cli()
        .one(&[
            "chats",
            "set",
            &chat,
            "--pin",
            "on",
            "--draft",
            "Dear",
            "--mute-until",
            "2099-01-01",
        ])
        .await;
    laptop.cli().one(&["chats", "set", &chat, "--archive", "on", "--unread", "on"]).await;
    for person in [bob, laptop] {
        let line = chat_line(&scene, person).await;
        let fields: Value = ["title", "pinned", "draft", "archived", "marked_unread"]
            .map(|it| line[it].clone())
            .into();
        assert_eq!(fields, json!([title, true, "Dear", true, true]));
        assert!(line["muted_until"].is_string(), "{line}");
    }
}
