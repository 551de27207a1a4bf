//! One chat's rows, and what a chat screen does with them.

use std::sync::{Arc, Mutex, PoisonError};

use restante::{Chat, Client, Draft, MessageChange, MessageId, MessageRef, Result, Status};
use restante_engine::view::{Mark, Step, TimelineWindow};

use crate::{FileProgress, Person, Place, Source, TimelineRow, Updates};

/// A window on one chat, oldest row first. It opens with 50 rows, and paging keeps it within 1,000.
/// Clones share everything.
///
/// What it sends is shown at once, online or not. A connection or a sync then delivers it.
#[derive(Clone, Debug)]
pub struct Timeline {
    source: Source,
    chat: Chat,
    window: Arc<Mutex<TimelineWindow>>,
}

/// What a timeline shows beside its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimelineHeader {
    /// The group's title, or the person's name, or their address.
    pub title: String,
    /// Set once `Client::avatar` has a picture. It is another for each picture.
    pub avatar: Option<String>,
    /// Who is typing.
    pub typing: Vec<Person>,
    /// The key of the row that was the first unread one at the last jump. It stays when that is read.
    pub first_unread: Option<String>,
    /// The key of the row that the last jump led to, unless that was the end.
    pub focus: Option<String>,
    /// [`Timeline::load_earlier`] would add rows.
    pub has_earlier: bool,
    /// [`Timeline::load_later`] would add rows. Until then new messages do not appear.
    pub has_later: bool,
}

impl Timeline {
    /// Opens a chat at `place`. It uses no network.
    pub async fn open(source: impl Into<Source>, chat: Chat, place: Place) -> Result<Self> {
        let window = Arc::new(Mutex::new(TimelineWindow::new(chat.clone())));
        let timeline = Self { source: source.into(), chat, window };
        timeline.jump(place).await.map(|()| timeline)
    }

    /// A snapshot, and then each change.
    pub fn updates(&self) -> Updates<TimelineRow, TimelineHeader> {
        let window = Arc::clone(&self.window);
        Updates::new(
            self.source.clone(),
            |row: &TimelineRow| &row.key,
            move |client| {
                let mut window = window.lock().unwrap_or_else(PoisonError::into_inner);
                if client.peek(Mark::now)? != window.mark {
                    *window = client.view(|tx| window.read(tx, &Step::Refresh))?;
                }
                Ok((with_downloads(client, window.rows.clone()), header_of(client, &window)?))
            },
        )
    }

    /// Adds up to 50 rows at the start.
    pub async fn load_earlier(&self) -> Result<()> {
        self.step(Step::Earlier).await
    }

    /// Adds up to 50 rows at the end.
    pub async fn load_later(&self) -> Result<()> {
        self.step(Step::Later).await
    }

    /// Moves the window. The header's `focus` then names the row to scroll to.
    pub async fn jump(&self, place: Place) -> Result<()> {
        self.step(Step::Jump(place)).await
    }

    /// Queues a message, empties the chat's draft, and goes to the end if the window is not there.
    pub async fn send(&self, draft: Draft) -> Result<Status> {
        let chat = self.chat.clone();
        let status = self.source.call(move |client| client.queue(&chat, draft)).await?;
        // An error would say that nothing has been queued.
        self.set_draft(String::new()).await.ok();
        if self.window.lock().unwrap_or_else(PoisonError::into_inner).has_later {
            self.jump(Place::Newest).await.ok();
        }
        Ok(status)
    }

    /// Reacts to a message, edits it or retracts it.
    pub async fn change(
        &self,
        message: impl Into<MessageRef>,
        change: MessageChange,
    ) -> Result<Status> {
        let message = message.into();
        self.source.call(move |client| client.queue_change(message, &change)).await
    }

    /// Queues a failed message again. Its row keeps its key.
    pub async fn retry(&self, id: MessageId) -> Result<Status> {
        self.source.call(move |client| client.retry(id)).await
    }

    /// Withdraws a message that has not reached tick 1.
    pub async fn cancel(&self, id: MessageId) -> Result<Status> {
        self.source.call(move |client| client.cancel(id)).await
    }

    /// Marks the whole chat as read. That accepts a stranger's request.
    pub async fn mark_read(&self) -> Result<()> {
        let chat = self.chat.clone();
        self.source.call(move |client| client.read(&chat).map(drop)).await
    }

    /// Keeps unsent text, on all of the account's devices.
    pub async fn set_draft(&self, text: String) -> Result<()> {
        let chat = self.chat.clone();
        self.source
            .call(move |client| client.set_chat_preferences(&chat, |it| it.draft = text).map(drop))
            .await
    }

    /// Says that the user is typing. Call it on every keystroke. Being offline is no error.
    pub async fn typing(&self) -> Result<()> {
        let chat = self.chat.clone();
        match self.source.run(|client| async move { client.typing(&chat).await }).await {
            Err(error) if !error.is_final() => Ok(()),
            told => told,
        }
    }

    async fn step(&self, step: Step) -> Result<()> {
        let window = Arc::clone(&self.window);
        let take = move |client: &Client| {
            let mut window = window.lock().unwrap_or_else(PoisonError::into_inner);
            *window = client.view(|tx| window.read(tx, &step))?;
            client.wake_watchers();
            Ok(())
        };
        self.source.call(take).await
    }
}

fn header_of(client: &Client, window: &TimelineWindow) -> Result<TimelineHeader> {
    let typists = client.typists()?.into_iter().filter(|(chat, _)| *chat == window.chat);
    Ok(TimelineHeader {
        title: window.title.clone(),
        avatar: window.avatar.clone(),
        typing: typists.map(|(_, person)| person).collect(),
        first_unread: window.first_unread.clone(),
        focus: window.focus.clone(),
        has_earlier: window.has_earlier,
        has_later: window.has_later,
    })
}

fn with_downloads(client: &Client, mut rows: Vec<Arc<TimelineRow>>) -> Vec<Arc<TimelineRow>> {
    for restante::Progress { message, file, done, total, .. } in client.downloads() {
        let is_its =
            |row: &&mut Arc<TimelineRow>| row.message.as_ref().is_some_and(|it| it.id == message);
        if let Some(row) = rows.iter_mut().find(is_its) {
            Arc::make_mut(row).progress.push(FileProgress { file, done, total });
        }
    }
    rows
}
