//! The limits of a message's fields, of profiles and of drafts.

use restante::{
    Attachment, Blob, Chat, Draft, FileDetails, GroupUpdate, MessageChange, ProfileUpdate, Result,
};
use restante_protocol::{api::post::PostTyping, capability::SendAddress, limits};

use super::group_of;
use crate::support::{World, raw::call};

async fn edge<T>(limit: usize, attempt: impl AsyncFn(usize) -> Result<T>) {
    let refusal = attempt(limit + 1).await.err().unwrap();
    assert!(
        refusal.code() == "too_large" && refusal.to_string().contains(&limit.to_string()),
        "{limit}: {refusal}"
    );
    assert_eq!(attempt(limit).await.err().map(|error| error.to_string()), None);
}

fn with<T: Default>(change: impl FnOnce(&mut T)) -> T {
    let mut value = T::default();
    change(&mut value);
    value
}

#[tokio::test(flavor = "multi_thread")]
async fn each_field_is_taken_at_its_bound_and_refused_past_it() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let (chat, uri) = (bob.chat(), group_of(&alice, &bob).await);
    let text = |bytes: usize| "x".repeat(bytes);
    let send = async |draft: Draft| alice.send(&chat, draft).await;
    let files = |count, details: FileDetails| {
        let mut file = Attachment::bytes("file", "x");
        file.details = details;
        with(|it: &mut Draft| it.attachments = vec![file; count])
    };
    let caption = |bytes| with(|it: &mut FileDetails| it.caption = Some(text(bytes)));
    edge(limits::CAPTION_BYTES, async |n| send(files(1, caption(n))).await).await;
    edge(limits::THUMBNAIL_BYTES, async |n| {
        send(files(1, with(|it: &mut FileDetails| it.thumbnail = Some(Blob(vec![1; n]))))).await
    })
    .await;
    edge(limits::FALLBACK_BYTES, async |n| {
        send(with(|it: &mut Draft| (it.text, it.fallback) = (text(1), Some(text(n))))).await
    })
    .await;
    let people =
        |count| (0..count).map(|it| alice.parse_address(&format!("p{it}")).unwrap()).collect();
    edge(limits::MENTIONS, async |n| {
        send(with(|it: &mut Draft| (it.text, it.mentions) = (text(1), people(n)))).await
    })
    .await;
    let mut largest = caption(limits::CAPTION_BYTES);
    largest.thumbnail = Some(Blob(vec![1; limits::THUMBNAIL_BYTES]));
    edge(limits::FILES_PER_MESSAGE, async |n| send(files(n, largest.clone())).await).await;

    let id = alice.say(&bob, &text(1_000)).await.id;
    edge(limits::REACTION_BYTES, async |n| alice.react(id, &text(n)).await).await;
    let more = (0..limits::REACTIONS_PER_PERSON)
        .map(|it| alice.queue_change(id, &MessageChange::React(it.to_string())));
    assert_eq!(more.filter(Result::is_ok).count(), limits::REACTIONS_PER_PERSON - 1);
    let reply = send(with(|it: &mut Draft| (it.text, it.refers_to) = (text(1), Some(id))))
        .await
        .unwrap()
        .id;
    assert_eq!(alice.message(reply).unwrap().quote.unwrap().text.len(), limits::QUOTE_BYTES);
    edge(limits::DRAFT_BYTES, async |n| alice.set_chat_preferences(&chat, |it| it.draft = text(n)))
        .await;

    edge(limits::NAME_BYTES, async |n| {
        alice.set_profile(with(|it: &mut ProfileUpdate| it.name = Some(text(n)))).await
    })
    .await;
    edge(limits::ABOUT_BYTES, async |n| {
        alice.set_profile(with(|it: &mut ProfileUpdate| it.about = Some(text(n)))).await
    })
    .await;
    edge(limits::AVATAR_BYTES, async |n| {
        alice.set_profile(with(|it: &mut ProfileUpdate| it.avatar = Some(vec![1; n]))).await
    })
    .await;
    edge(limits::TITLE_BYTES, async |n| {
        alice.update_group(&uri, with(|it: &mut GroupUpdate| it.title = Some(text(n)))).await
    })
    .await;
    edge(limits::DESCRIPTION_BYTES, async |n| {
        alice.update_group(&uri, with(|it: &mut GroupUpdate| it.description = Some(text(n)))).await
    })
    .await;

    alice.resume_uploads().await.unwrap();
    world.settle(&[&alice, &bob]).await;
    assert_eq!(bob.unreadable(), [""; 0]);
    assert_eq!(bob.texts(&alice), alice.texts(&bob));
    assert_eq!(bob.avatar(&alice.chat()).unwrap().unwrap().len(), limits::AVATAR_BYTES);
    assert_eq!(bob.title(&Chat::Group(uri)).unwrap().len(), limits::TITLE_BYTES);

    for (bytes, is_taken) in [(limits::TYPING_BYTES, true), (limits::TYPING_BYTES + 1, false)] {
        let typing = PostTyping {
            mailbox: SendAddress::random(&mut rand::rng()),
            body: Blob(vec![1; bytes]),
        };
        assert_eq!(call(&world.stack, &typing).await.is_ok(), is_taken);
    }
    std::fs::write(world.path("large"), vec![1; (16 << 20) + 1]).unwrap();
    let ran = alice
        .cli()
        .run(&["profile", "set", "--avatar", world.path("large").to_str().unwrap()])
        .await;
    assert!(ran.code != 0 && ran.stdout.contains("16777216"), "{ran:?}");
    let mut read = |span: std::ops::Range<u64>| Ok([0xff, 0xd8, 0xff].repeat(span.count()));
    let refusal = restante_engine::photo::clean(limits::PHOTO_BYTES + 1, &mut read).err().unwrap();
    assert!(refusal.to_string().contains(&limits::PHOTO_BYTES.to_string()));
}
