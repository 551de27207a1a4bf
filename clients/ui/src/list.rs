//! The list of chats.

use std::sync::{Arc, Mutex, PoisonError};

use restante::Result;
use restante_engine::view::{ListWindow, Mark, PAGE};

use crate::{ChatRow, Source, Updates};

/// The account's chats: the pinned ones, then the most recently active. Clones share everything.
#[derive(Clone, Debug)]
pub struct ChatList {
    source: Source,
    window: Arc<Mutex<ListWindow>>,
}

/// What a chat list shows beside its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListHeader {
    /// [`ChatList::load_more`] would add rows.
    pub has_more: bool,
}

impl ChatList {
    /// The first 50 chats that are not archived. A group is listed even if nothing has been said in it.
    pub async fn open(source: impl Into<Source>) -> Result<Self> {
        Self::of(source.into(), false).await
    }

    /// As [`Self::open`], for the archived chats.
    pub async fn open_archive(source: impl Into<Source>) -> Result<Self> {
        Self::of(source.into(), true).await
    }

    async fn of(source: Source, is_archive: bool) -> Result<Self> {
        let list = Self { source, window: Arc::new(Mutex::new(ListWindow::new(is_archive))) };
        list.load_more().await.map(|()| list)
    }

    /// Adds the next 50.
    pub async fn load_more(&self) -> Result<()> {
        let window = Arc::clone(&self.window);
        let load = move |client: &restante::Client| {
            let mut window = window.lock().unwrap_or_else(PoisonError::into_inner);
            *window = client.view(|tx| window.read(tx, PAGE))?;
            client.wake_watchers();
            Ok(())
        };
        self.source.call(load).await
    }

    /// A snapshot, and then each change.
    pub fn updates(&self) -> Updates<ChatRow, ListHeader> {
        let window = Arc::clone(&self.window);
        Updates::new(
            self.source.clone(),
            |row: &ChatRow| &row.chat,
            move |client| {
                let mut window = window.lock().unwrap_or_else(PoisonError::into_inner);
                if client.peek(Mark::now)? != window.mark {
                    *window = client.view(|tx| window.read(tx, 0))?;
                }
                let mut rows = window.rows.clone();
                for (chat, person) in client.typists()? {
                    if let Some(row) = rows.iter_mut().find(|row| row.chat == chat) {
                        Arc::make_mut(row).typing.push(person);
                    }
                }
                Ok((rows, ListHeader { has_more: window.has_more }))
            },
        )
    }
}
