//! The chat list and timelines, on real clients.

use std::time::Duration;

use restante::{Attachment, Chat, Client, Draft, GroupUpdate, MessageChange, Query, State};
use restante_ui::{ActivityKind, ChatList, Place, Timeline, TimelineHeader, TimelineRow, Update};

use super::{group_of, set_name};
use crate::support::World;

type Screen = Update<TimelineRow, TimelineHeader>;

async fn now(timeline: &Timeline) -> Screen {
    timeline.updates().next().await.unwrap()
}

fn lines(screen: &Screen) -> Vec<String> {
    let line = |row: &TimelineRow| match (&row.message, &row.activity) {
        (Some(message), None) => message.text.clone(),
        (None, Some(activity)) => activity.text(),
        _ => panic!("{row:?}"),
    };
    screen.rows.iter().map(|row| line(row)).collect()
}

async fn titles(list: &ChatList) -> Vec<String> {
    list.updates().next().await.unwrap().rows.iter().map(|row| row.title.clone()).collect()
}

async fn open(client: &Client, chat: &Chat) -> Timeline {
    Timeline::open(client, chat.clone(), Place::FirstUnread).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_keeps_its_key_from_its_echo_through_a_retry_to_its_last_tick() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    bob.read(&alice.chat()).unwrap();
    world.settle(&[&bob, &alice]).await;
    let timeline = open(&alice, &bob.chat()).await;
    let mut updates = timeline.updates();
    updates.next().await.unwrap();
    let mut changed_row = async || {
        let [diff] = <[_; 1]>::try_from(updates.next().await.unwrap().diffs).unwrap();
        assert_eq!((diff.index, diff.inserted.len()), (2, 1));
        let row = &diff.inserted[0];
        (row.key.clone(), row.message.as_ref().unwrap().state.unwrap(), row.failure.clone())
    };
    timeline.set_draft("lun".into()).await.unwrap();
    let id = timeline.send(Draft::text("lunch?")).await.unwrap().id;
    let (key, state, _) = changed_row().await;
    assert_eq!(
        (state, alice.chat_preferences(&bob.chat()).unwrap().draft),
        (State::Queued, String::new())
    );
    assert_eq!(timeline.retry(id).await.unwrap_err().code(), "not_failed");
    timeline.cancel(id).await.unwrap();
    assert_eq!(changed_row().await, (key.clone(), State::Failed, Some("cancelled".into())));
    timeline.retry(id).await.unwrap();
    assert_eq!(changed_row().await, (key.clone(), State::Queued, None));
    world.settle(&[&alice, &bob]).await;
    let theirs = open(&bob, &alice.chat()).await;
    theirs.mark_read().await.unwrap();
    theirs.change(id, MessageChange::React("👍".into())).await.unwrap();
    world.settle(&[&bob, &alice]).await;
    assert_eq!(changed_row().await, (key, State::Read, None));
    assert_eq!(lines(&now(&theirs).await), ["hello", "hi", "lunch?"]);
    assert!(!alice.take_events().is_empty(), "a view has taken the events");

    let mut draft = Draft::default();
    draft.attachments = vec![Attachment::bytes("a", "one"), Attachment::bytes("b", "three")];
    timeline.send(draft).await.unwrap();
    let progress = async || {
        now(&timeline).await.rows[3]
            .progress
            .iter()
            .map(|it| (it.file, it.done, it.total))
            .collect::<Vec<_>>()
    };
    assert_eq!(progress().await, [(0, 0, 3), (1, 0, 5)]);
    alice.resume_uploads().await.unwrap();
    assert_eq!(progress().await, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_timeline_pages_both_ways_within_its_window() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    alice.read(&bob.chat()).unwrap();
    let write = |numbers: std::ops::Range<usize>| {
        numbers.for_each(|number| {
            drop(alice.queue(&bob.chat(), Draft::text(format!("m{number}x"))).unwrap())
        });
    };
    write(0..1_100);
    let timeline = open(&alice, &bob.chat()).await;
    let ends = async || {
        let screen = now(&timeline).await;
        let (lines, TimelineHeader { has_earlier, has_later, .. }) =
            (lines(&screen), screen.header);
        format!("{has_earlier} {} {} {} {has_later}", lines[0], lines.len(), lines[lines.len() - 1])
    };
    assert_eq!(ends().await, "true m1050x 50 m1099x false");
    for _ in 0..22 {
        timeline.load_earlier().await.unwrap();
    }
    assert_eq!(ends().await, "false hello 1000 m997x true");
    timeline.load_later().await.unwrap();
    assert_eq!(ends().await, "true m48x 1000 m1047x true");

    let hit = &alice.history(&Query::search("m500x")).unwrap()[0];
    timeline.jump(Place::Message(hit.into())).await.unwrap();
    assert_eq!(ends().await, "true m475x 51 m525x true");
    let screen = now(&timeline).await;
    assert_eq!(screen.header.focus.as_ref(), Some(&screen.rows[25].key));
    timeline.send(Draft::text("back")).await.unwrap();
    assert_eq!(ends().await, "true m1051x 50 back false");
    write(0..2_000);
    assert_eq!(ends().await, "true m0x 2000 m1999x false");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_happens_to_a_chat_is_in_its_timeline_and_not_in_its_history() {
    let world = World::new().await;
    let [alice, bob, carol] =
        [world.person("alice").await, world.person("bob").await, world.person("carol").await];
    for (person, name) in [(&alice, "Alice"), (&bob, "Bob"), (&carol, "Carol")] {
        set_name(person, name).await;
    }
    let uri = group_of(&alice, &bob).await;
    let (chat, all) = (Chat::Group(uri.clone()), [&alice, &bob, &carol]);
    alice.say_in(&chat, "one").await;
    alice.bring_in(&uri, &carol).await;
    world.settle(&all).await;
    bob.read(&chat).unwrap();
    let mut update = GroupUpdate::default();
    update.title = Some("Tenors".into());
    alice.update_group(&uri, update).await.unwrap();
    carol.say_in(&chat, "two").await;
    carol.leave_group(&uri).await.unwrap();
    alice.say_in(&chat, "three").await;
    world.settle(&all).await;
    alice.set_disappearing(&chat, Some(Duration::from_hours(1))).await.unwrap();
    alice.say_in(&chat, "four").await;
    world.settle(&all).await;

    let expected = [
        "Bob joined",
        "one",
        "Carol joined",
        "Alice renamed the group to “Tenors”",
        "two",
        "Carol left",
        "three",
        "Messages disappear after 1 hour",
        "four",
    ];
    for person in [&alice, &bob] {
        // A group's timer is the choice of one account, for what it writes.
        let is_shown =
            |line: &&str| person.address() == alice.address() || !line.starts_with("Messages");
        let expected: Vec<_> = expected.into_iter().filter(is_shown).map(String::from).collect();
        let shown = lines(&now(&open(person, &chat).await).await);
        assert!(shown.ends_with(&expected), "{shown:#?}");
        assert_eq!(person.texts_in(&chat), ["one", "two", "three", "four"]);
    }
    let screen = now(&open(&bob, &chat).await).await;
    let first_unread = screen
        .rows
        .iter()
        .find(|row| Some(&row.key) == screen.header.first_unread.as_ref())
        .unwrap();
    assert_eq!(
        (first_unread.sender.as_ref().unwrap().name.as_str(), screen.header.title.as_str()),
        ("Carol", "Tenors")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn new_keys_are_a_row_between_the_old_messages_and_the_new() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    bob.delete_account().await.unwrap();
    world.stack.settle().await;
    world.free_name("bob").await;
    let registration = restante::Registration::new("bob", world.stack.http());
    let other = world.register(world.options("other"), registration).await;
    other.say(&alice, "new phone").await;
    world.settle(&[&alice]).await;
    alice.trust(other.address()).await.unwrap();
    world.settle(&[&alice, &other]).await;
    alice.say(&other, "welcome").await;
    let screen = now(&open(&alice, &other.chat()).await).await;
    assert_eq!(
        screen.rows[2].activity.as_ref().map(|it| it.kind),
        Some(ActivityKind::KeysChanged),
        "{:?}",
        lines(&screen)
    );
    assert_eq!(lines(&screen).last().unwrap(), "welcome");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_list_has_the_pinned_then_the_latest_and_the_archive_apart() {
    let world = World::frozen().await;
    let (alice, bob) = world.pair().await;
    let carol = world.person("carol").await;
    set_name(&bob, "Bob").await;
    set_name(&carol, "Carol").await;
    let (list, archive) = (
        ChatList::open(&alice.client).await.unwrap(),
        ChatList::open_archive(&alice.client).await.unwrap(),
    );
    world.advance(Duration::from_secs(1));
    let group = Chat::Group(group_of(&alice, &bob).await);
    world.advance(Duration::from_secs(1));
    carol.say(&alice, "hello\nthere").await;
    world.settle(&[&alice]).await;
    assert_eq!(titles(&list).await, ["Carol", "Choir", "Bob"]);
    let row = &list.updates().next().await.unwrap().rows[0];
    assert_eq!((row.preview.as_str(), row.unread, row.is_request), ("hello there", 1, true));

    alice.set_chat_preferences(&group, |it| it.pinned = true).unwrap();
    world.advance(Duration::from_secs(1));
    bob.say(&alice, "again").await;
    alice.sync().await.unwrap();
    assert_eq!(titles(&list).await, ["Choir", "Bob", "Carol"]);
    alice
        .set_chat_preferences(&bob.chat(), |it| (it.archived, it.marked_unread) = (true, true))
        .unwrap();
    assert_eq!([titles(&list).await, titles(&archive).await], [&["Choir", "Carol"][..], &["Bob"]]);
    alice.read(&bob.chat()).unwrap();
    assert!(!alice.chat_preferences(&bob.chat()).unwrap().marked_unread);

    for number in 0..60 {
        alice.queue(&alice.parse_chat(&format!("p{number}")).unwrap(), Draft::text("hi")).unwrap();
    }
    let page = list.updates().next().await.unwrap();
    assert_eq!((page.rows.len(), page.header.has_more), (50, true));
    list.load_more().await.unwrap();
    assert_eq!(titles(&list).await.len(), 62);
}
