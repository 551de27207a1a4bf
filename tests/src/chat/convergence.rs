//! Real devices that act at random, sync in any order and get their mail more than once.

use std::sync::Arc;

use futures_util::FutureExt;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use restante::{Draft, MessageChange, Query};
use restante_dev::{Fault, Service};
use restante_protocol::limits;
use restante_ui::{Place, Timeline, TimelineRow};

use super::{Scene, in_both};

in_both!(all_devices_end_with_one_timeline_and_its_diffs_lead_there);

const STEPS: usize = 120;

/// A row without what only one side has: ticks, and whether it is unread.
fn shared_part(row: &Arc<TimelineRow>) -> String {
    let message = row
        .message
        .as_ref()
        .map(|it| (&it.text, it.edited, it.retracted, &it.reactions, &it.quote));
    format!("{:?}", (&row.key, message, &row.sender, &row.activity))
}

async fn all_devices_end_with_one_timeline_and_its_diffs_lead_there(scene: Scene) {
    let (mut rng, mut views) = (StdRng::seed_from_u64(21), Vec::new());
    for person in scene.all() {
        let timeline =
            Timeline::open(&person.client, scene.chat(person), Place::Newest).await.unwrap();
        views.push((timeline.updates(), Vec::new()));
    }
    // What is not released comes again.
    scene.world.stack.on_call(|call| {
        (call.service == Service::Http && call.operation.ends_with("/release"))
            .then_some(Fault::Error { status: 500, code: "InternalFailure" })
    });
    let mut made = 0;
    for step in 0..STEPS {
        let at = rng.random_range(0..views.len());
        let (person, chat) = (scene.all()[at], scene.chat(scene.all()[at]));
        let mut messages = person.history(&Query::chat(chat.clone())).unwrap();
        messages.retain(|it| !it.retracted);
        let (target, emoji) = (messages.choose(&mut rng), ["👍", "🎉"][step % 2].to_owned());
        let is_own = target.is_some_and(|it| it.from == *person.address());
        let change = match rng.random_range(0..10) {
            0 | 1 if is_own => Some(MessageChange::Edit(format!("edit {step}"))),
            2 if is_own && messages.len() > 3 => Some(MessageChange::Retract),
            3 => Some(MessageChange::Unreact(emoji)),
            4..=7 => Some(MessageChange::React(emoji)),
            _ => None,
        };
        if let Some((target, change)) = target.zip(change) {
            person.queue_change(target, &change).unwrap();
            made += 1;
        } else {
            let mut draft = Draft::text(format!("message {step}"));
            draft.refers_to = target.map(|it| it.id).filter(|_| step % 2 == 0);
            person.queue(&chat, draft).unwrap();
        }
        if rng.random_bool(0.5) {
            scene.all().choose(&mut rng).unwrap().sync().await.ok();
        }
        let (updates, rows) = &mut views[at];
        if let Some(update) = updates.next().now_or_never() {
            update.unwrap().diffs.iter().for_each(|diff| diff.apply(rows));
        }
    }
    assert!(made > STEPS / 3);
    scene.world.stack.clear_faults();
    scene.world.advance(limits::HOUR);
    scene.settle().await;

    let mut timelines = Vec::new();
    for (person, (mut updates, mut rows)) in scene.all().into_iter().zip(views) {
        if let Some(update) = updates.next().now_or_never() {
            update.unwrap().diffs.iter().for_each(|diff| diff.apply(&mut rows));
        }
        let fresh =
            Timeline::open(&person.client, scene.chat(person), Place::Newest).await.unwrap();
        fresh.load_earlier().await.unwrap();
        assert_eq!(rows, fresh.updates().next().await.unwrap().rows);
        // Someone who cancels a message before it has left is alone in having its row.
        rows.retain(|row| row.failure.is_none() && row.message.is_some());
        timelines.push(rows.iter().map(shared_part).collect::<Vec<_>>());
    }
    assert!(timelines[0].len() > STEPS / 6);
    timelines.iter().for_each(|timeline| assert_eq!(timeline, &timelines[0]));
}
