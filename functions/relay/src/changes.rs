//! Reading the change log. Whoever reads it first numbers the entries that have come since.

use restante_delivery::Delivery;
use restante_protocol::{
    Blob, Problem, Signature,
    api::changes::{Changes, PageEnd, ReadChanges},
    changes::LogHead,
    limits,
};
use restante_store::changes::{Page, Unnumbered};

/// This bounds a read's writes too.
const UNNUMBERED_PER_READ: usize = 490;
/// A page that cannot be signed stays open until it has this many entries. Later ones wait.
const OPEN_PAGE_ENTRIES: usize = 8 * limits::CHANGES_PER_PAGE;

pub(crate) async fn read(delivery: &Delivery, call: ReadChanges) -> Result<Changes, Problem> {
    let (store, now) = (&delivery.context.store, delivery.context.now());
    // In this order, so that an entry which is numbered meanwhile is in at least one of the two.
    let mut waiting = store.unnumbered_changes(UNNUMBERED_PER_READ).await?;
    // A fault is logged as it becomes a `Problem`.
    let lease = if waiting.0.is_empty() {
        None
    } else {
        store.lease_numbering(now).await.map_err(Problem::from).ok().flatten()
    };
    let is_numbering = lease.is_some();
    let numbered = async {
        if is_numbering {
            // The last holder may have numbered them.
            waiting = store.unnumbered_changes(UNNUMBERED_PER_READ).await?;
        }
        let (mut open, mut done) = (store.open_page().await?, 0);
        while is_numbering
            && let Some((count, page)) = number_some(delivery, &open, &waiting.0[done..]).await
        {
            (done, open) = (done + count, page);
        }
        Ok::<_, Problem>((open, done))
    }
    .await;
    if let Some(lease) = lease {
        store.end_lease(lease).await.map_err(Problem::from).ok();
    }
    let ((open, done), (entries, more)) = (numbered?, waiting);
    let unnumbered = &entries[done..];
    let mut answer = Changes {
        restart: Some(open.head),
        tags: Blob::default(),
        pages: Vec::new(),
        check: open.head.check(),
        unnumbered: Blob(unnumbered.iter().flat_map(|entry| entry.tag.0).collect()),
        more,
    };
    if let Some(after) = call.after {
        let ended = store.ended_pages(after, &open, now).await?;
        add_pages(&mut answer, after, &ended, &open);
    }
    Ok(answer)
}

/// Numbers those of `entries` that fit the open page. Returns how many, and the page that is
/// open then. What it cannot number is left to the next reader.
///
/// A page ends only together with its last entry, so whoever reads that entry gets the signature.
async fn number_some(
    delivery: &Delivery,
    open: &Page,
    entries: &[Unnumbered],
) -> Option<(usize, Page)> {
    let now = delivery.context.now();
    let room = match limits::CHANGES_PER_PAGE.saturating_sub(open.entries()) {
        0 => UNNUMBERED_PER_READ.min(OPEN_PAGE_ENTRIES.saturating_sub(open.entries())).max(1),
        room => room,
    };
    let batch = entries.chunks(room).next()?;
    let mut page = open.with_entries(batch, now);
    if page.entries() >= limits::CHANGES_PER_PAGE || now.since(page.opened) >= limits::DAY {
        page.signature = sign(delivery, page.head).await.ok();
    }
    if page.signature.is_none() && page.entries() > OPEN_PAGE_ENTRIES {
        return None;
    }
    let stored = delivery.context.store.number_changes(page, batch, now).await;
    Some((batch.len(), stored.map_err(Problem::from).ok()??))
}

async fn sign(delivery: &Delivery, head: LogHead) -> Result<Signature, Problem> {
    let key = delivery.keys.signing_key(delivery.keys.current_id().await?).await?;
    Ok(head.sign(&delivery.context.domain, &key))
}

/// Adds what follows the log's first `after` entries. If no page has that place, the answer stays
/// a restart.
fn add_pages(answer: &mut Changes, after: u64, ended: &[Page], open: &Page) {
    let mut size = after;
    for page in ended.iter().chain([open]).take(limits::CHANGE_PAGES_PER_ANSWER) {
        let Some(tags) = page.tags_after(size) else { break };
        size = page.head.size;
        (answer.restart, answer.check) = (None, page.head.check());
        answer.tags.0.extend_from_slice(tags);
        answer.pages.extend(page.signature.map(|signature| PageEnd { size, signature }));
    }
    answer.more |= answer.restart.is_none() && size < open.head.size;
}
