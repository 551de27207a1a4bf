//! What a messenger has beside messages, and the views that show it.

mod bounds;
mod changes;
mod cli;
mod convergence;
mod files;
mod privacy;
mod profiles;
mod typing;
mod views;

use restante::{Chat, Client, ConversationUri, GroupOptions, ProfileUpdate};

use crate::support::{Person, World};

/// Alice and Bob in a chat, each with two devices. If it is a group, Alice is its admin.
struct Scene {
    world: World,
    alice: Person,
    tablet: Person,
    bob: Person,
    laptop: Person,
    group: Option<ConversationUri>,
}

/// Runs each `async fn(Scene)` in a direct chat and in a group.
macro_rules! in_both {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test(flavor = "multi_thread")]
            async fn direct() {
                Box::pin(super::$name(crate::chat::Scene::new(false).await)).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn group() {
                Box::pin(super::$name(crate::chat::Scene::new(true).await)).await;
            }
        }
    )*};
}
use in_both;

impl Scene {
    async fn new(is_group: bool) -> Self {
        let world = World::new().await;
        let (alice, bob) = (world.person("alice").await, world.person("bob").await);
        let (tablet, laptop) =
            (world.link(&alice, "tablet").await, world.link(&bob, "laptop").await);
        world.settle(&[&alice, &tablet, &bob, &laptop]).await;
        let mut group = None;
        if is_group {
            group = Some(group_of(&alice, &bob).await);
        } else {
            alice.say(&bob, "hello").await;
            bob.say(&alice, "hi").await;
        }
        let scene = Self { world, alice, tablet, bob, laptop, group };
        scene.settle().await;
        for person in scene.all() {
            person.read(&scene.chat(person)).unwrap();
            person.take_events();
        }
        scene.settle().await;
        scene
    }

    fn all(&self) -> [&Person; 4] {
        [&self.alice, &self.tablet, &self.bob, &self.laptop]
    }

    /// The chat as this device has it.
    fn chat(&self, of: &Client) -> Chat {
        let other = if of.address() == self.alice.address() { &self.bob } else { &self.alice };
        self.group.clone().map_or_else(|| other.chat(), Chat::Group)
    }

    async fn settle(&self) {
        self.world.settle(&self.all()).await;
    }
}

async fn group_of(admin: &Person, member: &Person) -> ConversationUri {
    let uri = admin.create_group(GroupOptions::new("Choir")).await.unwrap().uri;
    admin.bring_in(&uri, member).await;
    uri
}

async fn set_name(person: &Client, name: &str) {
    let mut update = ProfileUpdate::default();
    update.name = Some(name.to_owned());
    person.set_profile(update).await.unwrap();
}
