//! The change log. It is in the transit table, so a restore never takes it back.
//!
//! A change adds an item of its own, with no number, so no two changes conflict. One reader at a time
//! moves those items onto the open page, which numbers them. A page that has ended is an item until it expires.

use std::time::Duration;

use restante_protocol::{
    Blob, Bytes, PublicKey, Signature, Time,
    changes::{LogHead, TAG_BYTES, Tag, tag},
    limits,
};
use serde::{Deserialize, Serialize};

use crate::{
    Result, Store, StoreError,
    item::{Item, Key, binary, encoded, number, time},
    write::{Write, transact},
};

/// Longer than a function runs.
const LEASE_LIFE: Duration = Duration::from_secs(30);

const UNNUMBERED: &str = "changes#unnumbered";
const PAGES: &str = "changes#pages";

/// An entry that is on no page yet.
pub struct Unnumbered {
    key: Key,
    pub tag: Tag,
}

/// The right to number entries. Readers who all tried at once would use up the writes of the partition that every change needs.
pub struct Lease(Bytes<8>);

/// Consecutive entries of the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    pub tags: Blob,
    /// The log up to and including them.
    pub head: LogHead,
    /// When the first of them was numbered.
    pub opened: Time,
    /// Of `head`, once the page has ended.
    pub signature: Option<Signature>,
}

impl Page {
    fn empty_after(head: LogHead) -> Self {
        Self { tags: Blob::default(), head, opened: Time::default(), signature: None }
    }

    pub fn entries(&self) -> usize {
        self.tags.len() / TAG_BYTES
    }

    /// How many entries the log has before this page.
    pub fn start(&self) -> u64 {
        self.head.size.saturating_sub(self.entries() as u64)
    }

    /// The tags that follow the log's first `size` entries, if that place is on this page.
    pub fn tags_after(&self, size: u64) -> Option<&[u8]> {
        let skipped = usize::try_from(size.checked_sub(self.start())?).ok()?;
        self.tags.get(skipped.checked_mul(TAG_BYTES)?..)
    }

    #[must_use]
    pub fn with_entries(&self, entries: &[Unnumbered], now: Time) -> Self {
        let mut page = self.clone();
        if page.tags.is_empty() {
            page.opened = now;
        }
        for entry in entries {
            page.tags.0.extend(entry.tag.0);
            page.head = page.head.append(entry.tag);
        }
        page
    }
}

fn open_page_key() -> Key {
    Key::new("changes#open", "page")
}

fn lease_key() -> Key {
    Key::new("changes#lease", "lease")
}

/// By the log's size at the page's end.
fn page_key(size: u64) -> Key {
    Key::new(PAGES, format!("page#{size:020}"))
}

impl Store {
    /// The entry for a change to the account with this key, for the transaction that makes it.
    pub(crate) fn log_change(&self, recovery_key: &PublicKey) -> Write<'_> {
        self.log_tag(tag(recovery_key))
    }

    pub(crate) fn log_tag(&self, tag: Tag) -> Write<'_> {
        let key = Key::new(UNNUMBERED, format!("tag#{}", Bytes::<16>::random(&mut rand::rng())));
        self.transit.put(Item::new(&key).with("t", binary(tag)))
    }

    /// Appends an entry that goes with no change, for benchmarks and tests.
    pub async fn append_change(&self, tag: Tag) -> Result<()> {
        self.log_tag(tag).apply().await
    }

    /// Up to `most` unnumbered entries, and whether there are more.
    pub async fn unnumbered_changes(&self, most: usize) -> Result<(Vec<Unnumbered>, bool)> {
        let items = self.transit.scan(Key::new(UNNUMBERED, "")).first(most + 1).await?;
        let mut entries = Vec::new();
        for item in items.iter().take(most) {
            let tag = item.bytes("t").ok_or(StoreError::Corrupt("t"))?;
            entries.push(Unnumbered { key: item.key(), tag });
        }
        Ok((entries, items.len() > most))
    }

    pub async fn open_page(&self) -> Result<Page> {
        let item = self.transit.get(open_page_key()).await?;
        item.map_or_else(|| Ok(Page::empty_after(LogHead::EMPTY)), |item| item.decode("m"))
    }

    /// Returns nothing while another reader has it.
    pub async fn lease_numbering(&self, now: Time) -> Result<Option<Lease>> {
        // The mark lets the SDK's own retry of this write recognise it.
        let mark = Bytes::random(&mut rand::rng());
        let item = Item::new(&lease_key()).with("k", binary(mark)).expiring(now + LEASE_LIFE);
        let take =
            self.transit.put(item).when("attribute_not_exists(pk) OR x <= :now OR k = :mark");
        let taken = take.value(":now", time(now)).value(":mark", binary(mark)).run().await?;
        Ok(taken.is_written().then_some(Lease(mark)))
    }

    pub async fn end_lease(&self, Lease(mark): Lease) -> Result<()> {
        self.transit
            .delete(lease_key())
            .when("k = :mark")
            .value(":mark", binary(mark))
            .apply()
            .await
    }

    /// Stores `page`, which is the open page with `entries` added, and ends it if it is signed.
    /// Returns the page that is open then, or nothing if another reader was faster.
    ///
    /// The entries go only once the page is there, so a reader finds each in one place or the other.
    /// After a failure in between they are numbered twice, which does no harm.
    pub async fn number_changes(
        &self,
        page: Page,
        entries: &[Unnumbered],
        now: Time,
    ) -> Result<Option<Page>> {
        let size_before = page.head.size.saturating_sub(entries.len() as u64);
        let mut writes = Vec::new();

        let open = if page.signature.is_some() {
            let ended = Item::new(&page_key(page.head.size)).with("m", encoded(&page));
            writes.push(self.transit.put(ended.expiring(now + limits::CHANGES_LIFE)));
            Page::empty_after(page.head)
        } else {
            page
        };
        let item =
            Item::new(&open_page_key()).with("m", encoded(&open)).with("n", number(open.head.size));
        let replace = self.transit.put(item).when("attribute_not_exists(n) OR n = :before");
        writes.push(replace.value(":before", number(size_before)));
        if transact(&writes).await?.is_some() {
            return Ok(None);
        }
        self.transit
            .delete_all(Vec::from_iter(entries.iter().map(|entry| entry.key.clone())))
            .await?;
        Ok(Some(open))
    }

    /// The next few pages that have ended after the log's first `after` entries and before `open`,
    /// without those that have expired.
    pub async fn ended_pages(&self, after: u64, open: &Page, now: Time) -> Result<Vec<Page>> {
        if after >= open.start() {
            return Ok(Vec::new());
        }
        let range = self.transit.scan_between(page_key(after + 1), page_key(open.start()));
        let items = range.first(limits::CHANGE_PAGES_PER_ANSWER).await?;
        items.iter().filter(|item| item.is_live(now)).map(|item| item.decode("m")).collect()
    }
}
