//! What an app hands over to be sent.

use std::path::PathBuf;

use restante_protocol::{Address, Blob, MessageId};
use serde::{Deserialize, Serialize};

/// A message to send.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Draft {
    /// At most `limits::TEXT_BYTES`.
    pub text: String,
    /// A file of at most `limits::FILE_BYTES`. It is copied before the call returns.
    pub file: Option<PathBuf>,
    /// Files that follow `file`: at most `limits::FILES_PER_MESSAGE` in all.
    pub attachments: Vec<Attachment>,
    /// Sends photos and videos as they are, with the place where they were taken.
    pub original: bool,
    /// An app-defined content type, such as `text/html`.
    pub content_type: Option<String>,
    /// App-defined content, of at most `limits::DATA_BYTES` as JSON.
    pub data: Option<serde_json::Value>,
    /// Text for an app that does not know `content_type`: at most `limits::FALLBACK_BYTES`.
    pub fallback: Option<String>,
    /// The message that this one answers. Its start goes along as a quote.
    pub refers_to: Option<MessageId>,
    /// The people whom it calls on: at most `limits::MENTIONS`.
    pub mentions: Vec<Address>,
    /// It wakes no phone, and is never unread.
    pub silent: bool,
    /// Sending again with the same key, to the same chat, sends nothing new.
    pub key: Option<String>,
}

/// A file to send. It is copied before the call returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attachment {
    /// What the recipient sees it called.
    pub name: String,
    /// What the recipient can show before they have the file.
    pub details: FileDetails,
    #[doc(hidden)]
    pub origin: Origin,
}

/// Where an attachment's bytes are.
#[derive(Clone, Debug)]
pub enum Origin {
    Path(PathBuf),
    Bytes(Vec<u8>),
}

/// What the app says about a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FileDetails {
    /// Such as `image/jpeg`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub media_type: Option<String>,
    /// At most `limits::CAPTION_BYTES`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caption: Option<String>,
    /// In pixels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<u32>,
    /// In pixels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub height: Option<u32>,
    /// Of a sound or a video, in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u32>,
    /// A picture of at most `limits::THUMBNAIL_BYTES`. JSON has it in base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thumbnail: Option<Blob>,
}

/// What can be done to a message that has been sent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MessageChange {
    /// Adds a reaction of this account's.
    React(String),
    /// Takes one away.
    Unreact(String),
    /// Replaces the text of this account's own message.
    Edit(String),
    /// Takes the message back for everyone. Its author may, and so may a group's admin.
    Retract,
}

impl Draft {
    /// Plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A file with no caption.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self { file: Some(path.into()), ..Self::default() }
    }
}

impl Attachment {
    /// A file on the disk, under its own name.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { name, details: FileDetails::default(), origin: Origin::Path(path) }
    }

    /// A file in memory.
    pub fn bytes(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        let origin = Origin::Bytes(bytes.into());
        Self { name: name.into(), details: FileDetails::default(), origin }
    }
}
