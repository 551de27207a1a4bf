//! What the relay and a sleeping phone learn of silent entries.

use restante::{Chat, Draft, MessageChange};
use restante_dev::Traced;
use restante_protocol::limits;
use serde_json::Value;

use super::{Scene, group_of, in_both};
use crate::{privacy::with_push, support::push::Service};

in_both!(the_relay_cannot_tell_a_change_from_any_other_silent_entry);

/// JSON with each string's length in its place, and no number.
fn outline(value: &Value) -> Value {
    match value {
        Value::String(text) => text.len().into(),
        Value::Number(_) => Value::Null,
        Value::Array(items) => items.iter().map(outline).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, it)| (name.clone(), outline(it))).collect()
        }
        other => other.clone(),
    }
}

/// All of a request but the values of its ids, counters and ciphertext.
fn form(entry: &Traced) -> String {
    let body = outline(&serde_json::from_str(&entry.body).unwrap_or_default());
    format!("{} {:?} {body}", entry.route, Vec::from_iter(entry.headers.keys()))
}

async fn the_relay_cannot_tell_a_change_from_any_other_silent_entry(scene: Scene) {
    let Scene { world, alice, .. } = &scene;
    let chat = scene.chat(alice);
    let id = alice.say_in(&chat, "a message").await.id;
    let silent = || {
        let mut draft = Draft::text("a silent message");
        draft.silent = true;
        alice.queue(&chat, draft).unwrap();
    };
    // Every request of every device, from the post to the last receipt.
    let requests_after = async |queue: &dyn Fn()| {
        scene.settle().await;
        let start = world.stack.trace().len();
        queue();
        scene.settle().await;
        let mut forms: Vec<_> = world.stack.trace()[start..].iter().map(form).collect();
        // How often a drain or a release is needed depends on when the fanout ends.
        forms.retain(|it| {
            !["/drain", "/release", "/changes"].iter().any(|route| it.contains(route))
        });
        forms.sort();
        forms
    };
    requests_after(&silent).await;
    let expected = requests_after(&silent).await;
    assert!(expected.len() >= 2, "{expected:#?}");
    for change in [
        MessageChange::React("👍".into()),
        MessageChange::Edit("new words".into()),
        MessageChange::Unreact("👍".into()),
        MessageChange::Retract,
    ] {
        assert_eq!(
            requests_after(&|| drop(alice.queue_change(id, &change).unwrap())).await,
            expected,
            "{change:?}"
        );
    }
    assert_ne!(
        requests_after(&|| drop(alice.queue(&chat, Draft::text("loud")).unwrap())).await,
        expected
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_silent_wakes_a_phone() {
    let (world, services) = with_push().await;
    let (alice, bob) = world.pair().await;
    let chats = [bob.chat(), Chat::Group(group_of(&alice, &bob).await)];
    let ids = [alice.say_in(&chats[0], "one").await.id, alice.say_in(&chats[1], "two").await.id];
    world.settle(&[&alice, &bob]).await;
    let token = services.token(Service::Fcm, "phone");
    bob.configure(|settings| settings.wake_token = Some(token)).await.unwrap();
    let pushes = async || {
        world.stack.settle().await;
        world.advance(limits::MINUTE);
        world.stack.settle().await;
        services.accepted().len()
    };
    let before = pushes().await;
    for (chat, id) in chats.iter().zip(ids) {
        let mut draft = Draft::text("psst");
        draft.silent = true;
        alice.send(chat, draft).await.unwrap();
        alice.react(id, "👍").await.unwrap();
        alice.edit(id, "three").await.unwrap();
        alice.retract(id).await.unwrap();
        alice.typing(chat).await.unwrap();
    }
    super::set_name(&alice, "Alice Ash").await;
    assert_eq!(pushes().await, before);
    alice.say_in(&chats[1], "wake up").await;
    assert_eq!(pushes().await, before + 1);
}
