//! Making what a sender chose safe to keep and to show.

use std::borrow::Cow;

use data_url::mime::Mime;
use restante_protocol::{Problem, limits};

use super::Content;
use crate::error::{Error, ErrorCode, Result};

const HTML: &str = "text/html";

const WEB_ARCHIVES: [&str; 4] = [
    "application/warc",
    "application/x-webarchive",
    "application/x-mimearchive",
    "multipart/related",
];

impl Content {
    /// Checks received content against the limits, sanitises HTML, and tames a file's name.
    pub(crate) fn clean(&mut self) -> std::result::Result<(), Problem> {
        self.check()?;
        if self.is_html() {
            // No image either: loading one would tell its host who read the message, and when.
            self.text = ammonia::Builder::default()
                .rm_tags(["img", "area", "map"])
                .clean(&self.text)
                .to_string();
        }
        if let Some(file) = &mut self.file {
            Problem::at_most("bytes in a file", file.media.size, limits::FILE_BYTES)?;
            file.name = display_name(&file.name);
        }
        Ok(())
    }

    pub(crate) fn check(&self) -> std::result::Result<(), Problem> {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        Problem::at_most("bytes of text", self.text.len(), limits::TEXT_BYTES)?;
        Problem::at_most("bytes of data", length(&self.data), limits::DATA_BYTES)?;
        Problem::at_most(
            "bytes in a content type",
            length(&self.content_type),
            limits::CONTENT_TYPE_BYTES,
        )?;
        if let Some(file) =
            self.file.as_ref().filter(|_| WEB_ARCHIVES.contains(&self.essence().as_str()))
        {
            Problem::at_most("bytes in a web archive", file.media.size, limits::WEB_ARCHIVE_BYTES)?;
        }
        // The parser's time grows with the square of the nesting, which only the tags can make.
        Problem::at_most(
            "tags in HTML",
            if self.is_html() { self.text.matches('<').count() } else { 0 },
            limits::HTML_TAGS,
        )
    }

    /// The text as a person reads it, without markup.
    pub(crate) fn readable_text(&self) -> Cow<'_, str> {
        if !self.is_html() {
            return self.text.as_str().into();
        }
        ammonia::Builder::empty().clean(&self.text.replace('<', " <")).to_string().into()
    }

    /// The type without parameters, in lower case. It is empty for what is no media type.
    pub(crate) fn essence(&self) -> String {
        let name = self.content_type.as_deref().unwrap_or("text/plain");
        media_type(name).unwrap_or_default()
    }

    fn is_html(&self) -> bool {
        self.content_type.is_some() && self.essence() == HTML
    }
}

/// `name` without parameters and in lower case, if a browser takes it for a media type.
fn media_type(name: &str) -> Option<String> {
    let Mime { type_, subtype, .. } = name.parse().ok()?;
    Some(format!("{type_}/{subtype}"))
}

/// The types that a group or a link allows.
pub(crate) fn media_types(names: &[String]) -> Result<Vec<String>> {
    let invalid =
        || Error::invalid(ErrorCode::InvalidType, "a content type must look like text/plain");
    names.iter().map(|name| media_type(name).ok_or_else(invalid)).collect()
}

pub(crate) fn is_safe_to_show(c: char) -> bool {
    !c.is_control()
        && !matches!(c, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The last part of a path, without characters that could move a cursor or disguise an extension.
pub(crate) fn display_name(name: &str) -> String {
    let last = name.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or_default();
    let mut name: String = last.chars().filter(|c| is_safe_to_show(*c)).collect();
    name.truncate(name.floor_char_boundary(limits::FILE_NAME_BYTES));
    if name.chars().all(|c| c == '.' || c.is_whitespace()) { "file".to_owned() } else { name }
}

#[cfg(test)]
mod tests {
    use restante_protocol::{Secret, capability::DownloadKey};

    use super::*;
    use crate::wire::{Attachment, MediaRef};

    fn with_file(name: String, size: u64) -> Content {
        let (download, key) = (DownloadKey::random(&mut rand::rng()), Secret::new([1; 32]));
        let file = Some(Attachment { name, media: MediaRef { download, key, size } });
        Content { file, ..Content::default() }
    }

    #[test]
    fn a_received_file_name_is_cut_between_characters() {
        let start = "x".repeat(limits::FILE_NAME_BYTES - 1);
        for (end, kept) in [("y", "y"), ("yz", "y"), ("é", "")] {
            let mut content = with_file(format!("{start}{end}"), 1);
            content.clean().unwrap();
            assert_eq!(content.file.unwrap().name, format!("{start}{kept}"));
        }
    }

    #[test]
    fn a_received_web_archive_has_a_largest_size() {
        let refusal = |content_type: &str, size| {
            let content_type = Some(content_type.to_owned());
            Content { content_type, ..with_file("page".to_owned(), size) }.clean().err()
        };
        let limit = limits::WEB_ARCHIVE_BYTES;
        for content_type in ["application/warc", " Multipart/Related; type=text/html"] {
            assert_eq!(refusal(content_type, limit), None);
            assert!(refusal(content_type, limit + 1).unwrap().message.contains("web archive"));
        }
        assert_eq!(refusal("application/pdf", limit + 1), None);
    }
}
