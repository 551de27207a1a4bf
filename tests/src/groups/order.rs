//! Events come in the order written, however the fanout has filled the inbox.

use restante::Event;

use super::{
    authority::{hand, intercept},
    trio,
};
use crate::support::{World, queues::inbox};

#[tokio::test(flavor = "multi_thread")]
async fn waiting_messages_are_told_in_order_and_a_missing_one_is_fetched() {
    let world = World::new().await;
    let (group, [alice, bob, _]) = trio(&world).await;
    for order in [&[3, 1, 0, 4, 2][..], &[0, 2, 1, 4, 3], &[4, 0, 3, 1]] {
        let mut news = Vec::new();
        for number in 0..5 {
            group.say(&alice, &number.to_string()).await;
            world.stack.settle().await;
            news.extend(intercept(&world.stack, inbox(&bob)).await);
        }
        assert_eq!(news.len(), 5);
        for index in order {
            hand(&world.stack, inbox(&bob), &group.uri, news[*index].clone()).await;
        }
        bob.sync().await.unwrap();
        let text = |event| if let Event::Message(it) = event { Some(it.text) } else { None };
        let told = Vec::from_iter(bob.take_events().into_iter().filter_map(text));
        assert_eq!(told, ["0", "1", "2", "3", "4"]);
    }
}
