//! Short texts that are shown beside others, such as names. None can pass for what is around it.

use icu_properties::props::{BinaryProperty, DefaultIgnorableCodePoint};
use restante_protocol::limits;

pub(crate) fn is_safe_to_show(c: char) -> bool {
    !c.is_control()
        && !matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The last part of a path, without characters that could move a cursor or disguise an extension.
pub(crate) fn display_name(name: &str) -> String {
    let last = name.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or_default();
    let mut name: String = last.chars().filter(|c| is_safe_to_show(*c)).collect();
    name.truncate(name.floor_char_boundary(limits::FILE_NAME_BYTES));
    if name.chars().all(|c| c == '.' || c.is_whitespace()) { "file".to_owned() } else { name }
}

/// The first `limit` bytes of `text` on one line. It is empty if nothing of it could be seen.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for c in text.chars().filter(|c| c.is_whitespace() || is_safe_to_show(*c)) {
        let c = if is_safe_to_show(c) { c } else { ' ' };
        if line.len() + c.len_utf8() > limit {
            break;
        }
        if !(c.is_whitespace() && line.chars().next_back().is_none_or(char::is_whitespace)) {
            line.push(c);
        }
    }
    let is_seen = |c: char| !c.is_whitespace() && !DefaultIgnorableCodePoint::for_char(c);
    if line.contains(is_seen) { line.trim_end().to_owned() } else { String::new() }
}

/// As [`one_line`], but its line breaks stay.
pub(crate) fn paragraphs(text: &str, limit: usize) -> String {
    let mut kept = Vec::from_iter(text.lines().map(|line| one_line(line, limit))).join("\n");
    kept.truncate(kept.floor_char_boundary(limit));
    kept.trim().to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_name_keeps_its_letters_and_loses_what_acts_on_a_screen() {
        for (given, kept) in [
            ("  Zoë\r\n\tO'Neil ", "Zoë O'Neil"),
            ("\u{1b}[2JAnn\u{202e}\u{0}", "[2JAnn"),
            ("Ann\u{2028}Admin", "Ann Admin"),
            ("👩‍👩‍👧 می‌خواهم", "👩‍👩‍👧 می‌خواهم"),
            ("\u{200b}\u{3164} \u{feff}", ""),
        ] {
            assert_eq!(one_line(given, 100), kept);
        }
        assert_eq!(one_line("abé", 3), "ab");
        assert_eq!(paragraphs("one\r\n\r\ntwo\u{7}\n", 100), "one\n\ntwo");
    }

    proptest! {
        #[test]
        fn cleaning_twice_changes_nothing_more(text in "(.|\\s|\u{200d}|\u{202e}){0,40}", limit in 0..60_usize) {
            let line = one_line(&text, limit);
            prop_assert!(line.len() <= limit && line.chars().all(is_safe_to_show));
            prop_assert_eq!(one_line(&line, limit), line);
        }
    }
}
