//! How the user keeps each chat. Changes to different fields on different devices all last.

use restante_protocol::{Problem, limits};

use crate::{
    account::RecordState,
    error::Result,
    link::tell_own_devices,
    model::{Chat, ChatPreferences},
    tx::{Record, Tx},
    wire::{ChatEntry, OwnNote, Stamp},
};

impl Record for ChatEntry {
    const KIND: &'static str = "chat-preferences";

    fn key(&self) -> Vec<u8> {
        self.chat.to_string().into_bytes()
    }

    fn shown_in(&self) -> Option<Chat> {
        Some(self.chat.clone())
    }
}

impl ChatEntry {
    fn load(tx: &Tx<'_>, chat: &Chat) -> Result<Self> {
        let (muted_until, pinned, archived, marked_unread, draft) = Default::default();
        let blank =
            || Self { chat: chat.clone(), muted_until, pinned, archived, marked_unread, draft };
        Ok(tx.get(chat.to_string())?.unwrap_or_else(blank))
    }

    fn preferences(self) -> ChatPreferences {
        ChatPreferences {
            muted_until: self.muted_until.1,
            pinned: self.pinned.1,
            archived: self.archived.1,
            marked_unread: self.marked_unread.1,
            draft: self.draft.1,
        }
    }

    /// As the recovery record has it, which holds no text of a message. Absent if nothing else was chosen.
    pub(super) fn without_draft(self) -> Option<Self> {
        let stamps = [self.muted_until.0, self.pinned.0, self.archived.0, self.marked_unread.0];
        (stamps != [Stamp::default(); 4]).then_some(Self { draft: Default::default(), ..self })
    }
}

pub fn chat_preferences(tx: &Tx<'_>, chat: &Chat) -> Result<ChatPreferences> {
    ChatEntry::load(tx, chat).map(ChatEntry::preferences)
}

pub fn set_chat_preferences(
    tx: &Tx<'_>,
    chat: &Chat,
    change: impl FnOnce(&mut ChatPreferences),
) -> Result<ChatPreferences> {
    let known = ChatEntry::load(tx, chat)?;
    let (mut entry, mut wanted) = (known.clone(), known.clone().preferences());
    change(&mut wanted);
    Problem::at_most("bytes in a draft", wanted.draft.len(), limits::DRAFT_BYTES)?;
    choose(tx, &mut entry.muted_until, wanted.muted_until);
    choose(tx, &mut entry.pinned, wanted.pinned);
    choose(tx, &mut entry.archived, wanted.archived);
    choose(tx, &mut entry.marked_unread, wanted.marked_unread);
    // A signed write at this moment would mark the posts to the account's other devices, and the receipts.
    if entry != known {
        tx.update(|record: &mut RecordState| record.change_later(tx.now))?;
    }
    choose(tx, &mut entry.draft, wanted.draft.clone());
    if entry != known {
        tx.put(&entry)?;
        tell_own_devices(tx, OwnNote::Preferences(entry), None)?;
    }
    Ok(wanted)
}

fn choose<T: PartialEq>(tx: &Tx<'_>, field: &mut (Stamp, T), value: T) {
    if field.1 != value {
        *field = (tx.stamp(field.0), value);
    }
}

pub(crate) fn merge_preferences(tx: &Tx<'_>, other: ChatEntry) -> Result<()> {
    let known = ChatEntry::load(tx, &other.chat)?;
    let merged = ChatEntry {
        chat: other.chat,
        muted_until: known.muted_until.max(other.muted_until),
        pinned: known.pinned.max(other.pinned),
        archived: known.archived.max(other.archived),
        marked_unread: known.marked_unread.max(other.marked_unread),
        draft: known.draft.clone().max(other.draft),
    };
    if merged == known { Ok(()) } else { tx.put(&merged) }
}
