//! What an app sees and chooses. The JSON of these types is that of the command line.

mod choices;
mod event;
mod message;
mod text;
pub(crate) mod times;

pub use choices::{
    AccountState, GroupPreferences, GroupStanding, IdentityChange, ManagerKey, ReadReceiptPolicy,
    Standing,
};
pub use event::Event;
pub use message::{Chat, Draft, FileInfo, Message, MessageRef, Query, Route, State, Status};
pub use text::decode_text;
