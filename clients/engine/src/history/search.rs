//! Full-text search through an index of keyed hashes.
//!
//! A query word matches the start of a word, whatever its case or accents. Scripts that are
//! written without spaces match anywhere, through single characters and pairs. Each emoji is a
//! word of its own. A change to these rules needs a migration that builds the index again.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use icu_properties::props::{
    BinaryProperty, Emoji, EnumeratedProperty, ExtendedPictographic, GeneralCategory,
};
use restante_db::{
    Row,
    rusqlite::{self, types::Value},
};
use unicode_segmentation::UnicodeSegmentation;

use super::{fold::fold, messages::read_message, query::Filter, stored::StoredMessage};
use crate::{
    error::{Error, ErrorCode, Result},
    tx::Tx,
};

/// The lengths, in characters, of the word beginnings in the index. A shorter word is there whole.
const PREFIXES: [usize; 8] = [3, 4, 5, 6, 8, 12, 16, 32];

/// More terms would barely narrow a search, and every hit is checked against the text anyway.
const QUERY_TERMS: usize = 12;

/// Enough rows to tell a rare term from a common one.
const RARITY_SAMPLE: u64 = 2_000;

const ADD_TERM: &str = "INSERT OR IGNORE INTO terms VALUES (?, ?)";

#[derive(Debug, PartialEq)]
enum SearchToken {
    Word(Vec<char>),
    /// A stretch of a script without spaces, or one symbol.
    Run(Vec<char>),
}

impl SearchToken {
    fn index_terms(&self) -> Vec<String> {
        match self {
            Self::Word(word) if word.len() < PREFIXES[0] => vec![word.iter().collect()],
            Self::Word(word) => PREFIXES
                .iter()
                .filter_map(|length| word.get(..*length))
                .map(String::from_iter)
                .collect(),
            Self::Run(run) => run.windows(1).chain(run.windows(2)).map(String::from_iter).collect(),
        }
    }

    fn query_terms(&self) -> Vec<String> {
        match self {
            Self::Word(_) => self.index_terms().pop().into_iter().collect(),
            Self::Run(run) => run.windows(run.len().clamp(1, 2)).map(String::from_iter).collect(),
        }
    }

    fn holds(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (Self::Word(word), Self::Word(start)) => word.starts_with(start),
            (Self::Run(run), Self::Run(part)) => {
                run.windows(part.len().max(1)).any(|window| window == part)
            }
            _ => false,
        }
    }
}

pub(crate) fn index_message(tx: &Tx<'_>, message: &StoredMessage) -> Result<()> {
    each_term(tx, message, ADD_TERM)
}

/// The rows of many messages, by term. Each term is hashed once, and the index is written in its own order.
#[derive(Default)]
pub(super) struct IndexBatch(HashMap<String, Vec<Row>>);

impl IndexBatch {
    pub(super) fn add(&mut self, message: &StoredMessage) {
        for term in searchable(message).iter().flat_map(SearchToken::index_terms) {
            self.0.entry(term).or_default().push(message.row);
        }
    }

    pub(super) fn write(self, tx: &Tx<'_>) -> Result<()> {
        let mut terms: BTreeMap<i64, BTreeSet<Row>> = BTreeMap::new();
        for (term, rows) in self.0 {
            terms.entry(term_id(tx, &term)).or_default().extend(rows);
        }
        let pairs = terms.iter().flat_map(|(term, rows)| rows.iter().map(move |row| (term, row)));
        Ok(tx.execute_each(ADD_TERM, pairs)?)
    }
}

pub(crate) fn unindex_message(tx: &Tx<'_>, message: &StoredMessage) -> Result<()> {
    each_term(tx, message, "DELETE FROM terms WHERE term = ? AND message = ?")
}

fn each_term(tx: &Tx<'_>, message: &StoredMessage, sql: &str) -> Result<()> {
    let terms: BTreeSet<_> =
        searchable(message).iter().flat_map(SearchToken::index_terms).collect();
    Ok(tx.execute_each(sql, terms.iter().map(|term| (term_id(tx, term), message.row)))?)
}

fn term_id(tx: &Tx<'_>, text: &str) -> i64 {
    // A collision costs one decryption, since hits are checked.
    (u128::from_be_bytes(tx.tag("term", text)) >> 80) as i64
}

/// The newest `limit` messages that hold every word of `text`, newest first.
pub(crate) fn search_messages(
    tx: &Tx<'_>,
    text: &str,
    mut filter: Filter,
    limit: usize,
) -> Result<Vec<StoredMessage>> {
    let wanted = tokenize(text);
    let mut terms = Vec::new();
    for term in wanted.iter().flat_map(SearchToken::query_terms).take(QUERY_TERMS) {
        let sql = "SELECT count(*) FROM (SELECT 1 FROM terms WHERE term = ? LIMIT ?)";
        terms.push((tx.number(sql, (term_id(tx, &term), RARITY_SAMPLE))?, term_id(tx, &term)));
    }
    terms.sort_unstable();
    let Some(((_, rarest), others)) = terms.split_first() else {
        return Err(Error::invalid(ErrorCode::EmptyQuery, "the query holds no word to search for"));
    };
    filter.and("hit.term = ?", Some(Value::Integer(*rarest)));
    for (_, term) in others {
        filter.and(
            "EXISTS (SELECT 1 FROM terms WHERE term = ? AND message = hit.message)",
            Some(Value::Integer(*term)),
        );
    }

    let sql = format!(
        "SELECT row, key, value FROM terms hit CROSS JOIN messages ON row = hit.message WHERE {} ORDER BY hit.message DESC",
        filter.clauses.join(" AND ")
    );

    let holds_all = |message: &StoredMessage| {
        let found = searchable(message);
        wanted.iter().all(|wanted| found.iter().any(|token| token.holds(wanted)))
    };
    tx.select(&sql, rusqlite::params_from_iter(filter.values), limit, |row| {
        Ok(read_message(tx, row)?.filter(holds_all))
    })
}

/// Only what a person reads: no key, capability or app data.
fn searchable(message: &StoredMessage) -> Vec<SearchToken> {
    let mut found = tokenize(&message.content.readable_text());
    found.extend(message.content.file.iter().flat_map(|file| tokenize(&file.name)));
    found
}

fn tokenize(text: &str) -> Vec<SearchToken> {
    // Most text needs none of Unicode's tables.
    if text.is_ascii() {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let lower = |word: &str| word.chars().map(|c| c.to_ascii_lowercase()).collect();
        return words.map(|word| SearchToken::Word(lower(word))).collect();
    }
    if !has_emoji(text) {
        return words(text);
    }
    // Emoji are taken out first, since folding turns some into letters or punctuation.
    let (mut tokens, mut start) = (Vec::new(), 0);
    for (at, emoji) in text.grapheme_indices(true).filter(|(_, grapheme)| has_emoji(grapheme)) {
        tokens.extend(words(&text[start..at]));
        // Keyboards differ in the joiners and variation selectors that they add.
        let visible = emoji.chars().filter(|c| !matches!(c, '\u{200d}' | '\u{fe0e}' | '\u{fe0f}'));
        tokens.push(SearchToken::Run(visible.collect()));
        start = at + emoji.len();
    }
    tokens.extend(words(&text[start..]));
    tokens
}

fn words(text: &str) -> Vec<SearchToken> {
    let folded = fold(text);
    let mut tokens = Vec::new();
    let mut open = false;
    for grapheme in folded.graphemes(true) {
        let Some(first) = grapheme.chars().next() else { continue };
        match tokens.last_mut().filter(|_| open) {
            Some(SearchToken::Run(run)) if is_unspaced(first) => run.extend(grapheme.chars()),
            Some(SearchToken::Word(word)) if first.is_alphanumeric() && !is_unspaced(first) => {
                word.extend(grapheme.chars())
            }
            _ if is_unspaced(first) || is_symbol(first) => {
                tokens.push(SearchToken::Run(grapheme.chars().collect()))
            }
            _ if first.is_alphanumeric() => {
                tokens.push(SearchToken::Word(grapheme.chars().collect()))
            }
            _ => {}
        }
        open = first.is_alphanumeric() || is_unspaced(first);
    }
    tokens
}

/// Digits, `#` and `*` are emoji only under a keycap.
fn has_emoji(text: &str) -> bool {
    (text.chars().filter(|c| !c.is_ascii()))
        .any(|c| c == '\u{20e3}' || Emoji::for_char(c) || ExtendedPictographic::for_char(c))
}

/// Thai, Lao, Tibetan, Myanmar, Khmer, kana, Han, and Hangul, whose particles join their words.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{3ffff}')
}

fn is_symbol(c: char) -> bool {
    GeneralCategory::for_char(c) == GeneralCategory::OtherSymbol
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ascii_is_cut_into_the_same_words_as_any_other_text() {
        for between in '\0'..='\u{7f}' {
            let text = format!("Ab1{between}c\r\n{between}{between}D");
            assert_eq!(tokenize(&text), words(&text), "{between:?}");
        }
    }
}
