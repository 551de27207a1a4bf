//! A chat list and timelines for a Restante client, as rows that are ready to draw.
//!
//! ```no_run
//! use restante::{Client, Draft};
//! use restante_ui::{Place, Timeline};
//!
//! # async fn example(client: Client) -> restante::Result<()> {
//! let _connection = client.connect();
//! let timeline = Timeline::open(&client, client.parse_chat("bob")?, Place::FirstUnread).await?;
//! timeline.send(Draft::text("Hello")).await?;
//!
//! let mut updates = timeline.updates();
//! loop {
//!     let update = updates.next().await?;
//!     for diff in &update.diffs {
//!         println!("at {}: {} gone, {} new", diff.index, diff.removed, diff.inserted.len());
//!     }
//! }
//! # }
//! ```
//!
//! The first update brings every row, and each later one what has changed. A view reads the store and
//! takes no event, so any number can be open beside the event stream, in any process.
#![warn(missing_docs)]

mod diff;
mod list;
mod source;
mod timeline;
mod updates;

pub use diff::Diff;
pub use list::{ChatList, ListHeader};
pub use restante::Person;
pub use restante_engine::view::{
    Activity, ActivityKind, ChatRow, FileProgress, Place, TimelineRow,
};
pub use source::Source;
pub use timeline::{Timeline, TimelineHeader};
pub use updates::{Update, Updates};
