//! Paging, filtering and searching.

use restante::{Clock, Draft, MessageId, Query, State};
use restante_protocol::limits::HOUR;

use super::{list, search};
use crate::support::World;

#[tokio::test(flavor = "multi_thread")]
async fn pages_cover_a_chat_exactly_once_while_it_grows() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let write = |text: String| alice.queue(&bob.chat(), Draft::text(text)).unwrap();
    for number in 0..10 {
        write(number.to_string());
    }
    let whole = alice.texts(&bob);

    let (mut query, mut pages) = (Query::chat(bob.chat()), Vec::new());
    query.limit = Some(5);
    for _ in 0..4 {
        let page = alice.history(&query).unwrap();
        query.before = page.first().map(|message| message.id);
        pages.insert(0, page.into_iter().map(|message| message.text).collect::<Vec<_>>());
        write("meanwhile".to_owned());
    }

    assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [0, 2, 5, 5]);
    assert_eq!(pages.concat(), whole);
    query.before = Some(MessageId::random(&mut rand::rng()));
    assert_eq!(alice.history(&query).unwrap_err().code(), "unknown_message");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_filter_narrows_the_history() {
    let world = World::new().await;
    world.stack.clock().freeze();
    let (alice, bob) = world.pair().await;
    let carol = world.person("carol").await;
    bob.read(&alice.chat()).unwrap();
    alice.read(&bob.chat()).unwrap();
    world.settle(&[&bob, &alice]).await;

    world.advance(HOUR);
    let noon = world.stack.clock().now();
    let mut poll = Draft::text("lunch poll");
    poll.content_type = Some("app/poll".to_owned());
    alice.send(&carol.chat(), poll).await.unwrap();
    world.advance(HOUR);
    bob.say(&alice, "lunch at one").await;
    alice.sync().await.unwrap();
    alice.queue(&bob.chat(), Draft::text("not yet sent")).unwrap();

    assert_eq!(list(&alice, |_| {}), ["hello", "hi", "lunch poll", "lunch at one", "not yet sent"]);
    assert_eq!(list(&alice, |q| q.chat = Some(carol.chat())), ["lunch poll"]);
    assert_eq!(list(&alice, |q| q.from = Some(bob.address().clone())), ["hi", "lunch at one"]);
    assert_eq!(list(&alice, |q| q.until = Some(noon)), ["hello", "hi"]);
    assert_eq!(
        list(&alice, |q| (q.since, q.until) = (Some(noon), Some(noon + HOUR))),
        ["lunch poll"]
    );
    assert_eq!(list(&alice, |q| q.content_type = Some("app/poll".into())), ["lunch poll"]);
    assert_eq!(list(&alice, |q| q.unread = true), ["lunch at one"]);
    for (state, text) in [
        (State::Queued, "not yet sent"),
        (State::DeliveredRecipientRelay, "lunch poll"),
        (State::Read, "hello"),
    ] {
        assert_eq!(list(&alice, |q| q.state = Some(state)), [text]);
    }
    let lunch = || Some("lunch".to_owned());
    assert_eq!(list(&alice, |q| (q.text, q.chat) = (lunch(), Some(carol.chat()))), ["lunch poll"]);
    assert_eq!(list(&alice, |q| (q.text, q.limit) = (lunch(), Some(1))), ["lunch at one"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn search_finds_words_in_any_script() {
    let world = World::new().await;
    let (alice, bob) = world.pair().await;
    let cases = [
        ("Rendez-vous au Café de l'Été", ["cafe", "ÉTÉ", "cafe\u{301} rendez"]),
        ("Die Straße ist gesperrt", ["strasse", "STRAßE", "gesp"]),
        ("Встретимся завтра в Москве", ["москве", "ЗАВТРА", "Москв"]),
        ("Ο δρόμος είναι κλειστός", ["δρομος", "ΔΡΟΜΟΣ", "κλειστός"]),
        ("مَرْحَبًا يا صديقي", ["مرحبا", "صديقي", "صديق"]),
        ("कल दिल्ली में मिलते हैं", ["दिल्ली", "मिलते", "कल"]),
        ("我们明天在北京见面", ["北京", "明天在", "见"]),
        ("東京でラーメンを食べました", ["ラーメン", "食べ", "ﾗｰﾒﾝ"]),
        ("พรุ่งนี้ไปกรุงเทพกัน", ["กรุงเทพ", "พรุ่งนี้", "ไป"]),
        ("well done🎉🎂 ❤️", ["🎂", "❤", "done"]),
    ];
    for (text, _) in cases {
        alice.queue(&bob.chat(), Draft::text(text)).unwrap();
    }
    alice.sync().await.unwrap();
    bob.sync().await.unwrap();

    for person in [&alice, &bob] {
        for (text, queries) in cases {
            for words in queries {
                assert_eq!(search(person, words), [text], "{words}");
            }
        }
        for words in ["cafeteria", "cafe strasse", "京北", "दाल", "🎈", "\" OR 1=1 --"] {
            assert_eq!(search(person, words), [""; 0], "{words}");
        }
    }
    assert_eq!(bob.history(&Query::search(" ?! ")).unwrap_err().code(), "empty_query");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_search_of_restored_history_spans_months_and_pages_through_them() {
    let world = World::frozen().await;
    let (alice, bob) = world.pair().await;
    for text in ["rent for May", "rent for June", "no word of it", "rent for July"] {
        alice.say(&bob, text).await;
        world.advance(restante_protocol::limits::DAY * 14);
        world.settle(&[&bob, &alice]).await;
    }
    let laptop = super::linked(&world, &alice, "laptop").await;
    laptop.say(&bob, "rent for August").await;

    let all = laptop.history(&Query::search("rent for")).unwrap();
    let texts: Vec<_> = all.iter().map(|message| &message.text["rent for ".len()..]).collect();
    assert_eq!(texts, ["May", "June", "July", "August"]);
    let page = list(&laptop, |query| {
        (query.text, query.before, query.limit) = (Some("rent".into()), Some(all[3].id), Some(2));
    });
    assert_eq!(page, ["rent for June", "rent for July"]);

    laptop.delete_message(all[1].id).unwrap();
    assert_eq!(search(&laptop, "rent jul"), ["rent for July"]);
    assert_eq!(search(&laptop, "june"), [""; 0]);
}
