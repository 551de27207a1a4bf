//! Giving a member the messages that their device lacks.

use std::ops::Range;

use restante_protocol::{
    ConversationId, DeviceId, Problem,
    api::conversation::{Backlog, Delivered, FetchBacklog, ParcelPlace, Parcels},
    limits,
};
use restante_runtime::http::Request;
use restante_store::{
    conversations::{Head, Member},
    obligations::{Accepted, MessageRef},
};

use crate::{
    Conversations,
    access::{Party, not_a_member},
};

/// Messages in one query. Few, so that a page that is cut short has read little in vain.
const BATCH: usize = 20;
const S3_READS_PER_PAGE: usize = 16;

/// A page as it is filled.
struct Page {
    backlog: Backlog,
    /// Nothing before this is reported as expired. Absent until the first retained message, for a
    /// seat whose beginning is not known.
    first_owed: Option<u64>,
    bytes: usize,
    s3_reads: usize,
}

impl Conversations {
    pub(crate) async fn backlog(
        &self,
        request: &Request,
        call: FetchBacklog,
    ) -> Result<Backlog, Problem> {
        let (head, party) = self.enter(request, call.conversation).await?;
        let Party::Seated(member, device) = &party else { return Err(not_a_member()) };
        let seat = &member.seat;
        let (last, is_certain) = self.last_for(&head, member).await?;
        let was_here_before = seat.earlier.iter().any(|(pin, _)| *pin == seat.pin);
        let after = match member.joined_after {
            _ if !is_certain => last,
            Some(joined) if !was_here_before => call.after.max(joined),
            _ => call.after,
        };
        let mut page = Page {
            backlog: Backlog {
                messages: Vec::new(),
                expired: Vec::new(),
                through: after.min(last),
                last,
                revision: seat.left.unwrap_or(head.ledger.number),
                joined_after: member.joined_after.unwrap_or(0),
            },
            first_owed: match member.joined_after {
                Some(joined) => Some(joined + 1),
                None => (call.after > 0).then_some(1),
            },
            bytes: 0,
            s3_reads: 0,
        };
        let end = call.before.unwrap_or(u64::MAX).min(last + 1);
        if page.next() < end {
            let limit = limits::BACKLOG_PAGES_PER_DAY;
            self.charge_sender(&head, &party, "pages of backlog", limit, 1).await?;
            self.fill(&mut page, call.conversation, end, member, *device).await?;
        }
        Ok(page.backlog)
    }

    /// The last sequence of a seat, and whether that is certain. The first release did not note it
    /// when someone left, so the messages must tell. Once all of theirs have expired, none does.
    async fn last_for(&self, head: &Head, member: &Member) -> Result<(u64, bool), Problem> {
        let (Some(left), None) = (member.seat.left, member.left_after) else {
            return Ok((member.left_after.unwrap_or(head.sequence), true));
        };
        let (store, now) = (&self.context.store, self.context.now());
        let (conversation, all) = (head.ledger.uri.id, 1..head.sequence + 1);
        let is_later = move |message: &Accepted| message.revision >= left;
        let sequence = store.first_message(conversation, all, is_later, now).await? - 1;
        Ok((sequence, store.accepted(MessageRef { conversation, sequence }, now).await?.is_some()))
    }

    async fn fill(
        &self,
        page: &mut Page,
        id: ConversationId,
        end: u64,
        member: &Member,
        device: DeviceId,
    ) -> Result<(), Problem> {
        let (store, now) = (&self.context.store, self.context.now());
        for _ in 0..limits::PAGE_ENTRIES / BATCH {
            let mut batch = store.messages(id, page.next()..end, BATCH, now).await?;
            // TTL may leave expired items for days, so a run of them is jumped over.
            let has_begun = page.first_owed.is_some();
            let counts = move |message: &Accepted| has_begun || message.payload.is_some();
            if !batch.messages.iter().any(|(_, message)| counts(message)) {
                batch.end = store.first_message(id, batch.end..end, counts, now).await?;
            }
            for (sequence, message) in batch.messages {
                page.expire_until(sequence);
                if !self.add(page, id, (sequence, message), member, device).await? {
                    return Ok(());
                }
                page.backlog.through = sequence;
            }
            page.expire_until(batch.end);
            if page.next() >= end {
                break;
            }
        }
        Ok(())
    }

    /// Returns false if the page has no room for the message.
    async fn add(
        &self,
        page: &mut Page,
        conversation: ConversationId,
        (sequence, message): (u64, Accepted),
        member: &Member,
        device: DeviceId,
    ) -> Result<bool, Problem> {
        let Accepted { id, author, revision, payload, .. } = message;
        let is_theirs = member.seat.is_member_at(revision);
        let Some((body, parcels)) = payload else {
            if is_theirs {
                page.expire_until(sequence + 1);
            }
            return Ok(true);
        };
        page.first_owed.get_or_insert(sequence);
        if !page.take_room(body.len(), parcels.as_ref(), is_theirs.then_some(member.page)) {
            return Ok(false);
        }
        if is_theirs {
            let members =
                self.blobs.parcel_page(conversation, parcels.as_ref(), member.page).await?;
            let parcel = (members.into_iter())
                .filter(|(address, _)| *address == member.keys.identity.address)
                .flat_map(|(_, copies)| copies)
                .find(|copy| copy.device == device)
                .map(|copy| copy.body);
            page.backlog.messages.push(Delivered { id, sequence, revision, author, body, parcel });
        }
        Ok(true)
    }
}

impl Page {
    fn next(&self) -> u64 {
        self.backlog.through + 1
    }

    /// Moves on to `end`, over messages that the authority no longer has.
    fn expire_until(&mut self, end: u64) {
        let owed: Range<u64> = self.next().max(self.first_owed.unwrap_or(end))..end;
        self.backlog.through = self.backlog.through.max(end - 1);
        if owed.is_empty() {
            return;
        }
        match self.backlog.expired.last_mut() {
            Some(previous) if previous.end == owed.start => previous.end = owed.end,
            _ => self.backlog.expired.push(owed),
        }
    }

    /// Counts what is read for a message, with the parcels of `members` if those are wanted. The
    /// largest message fits an empty page.
    fn take_room(
        &mut self,
        body: usize,
        parcels: Option<&Parcels>,
        members: Option<usize>,
    ) -> bool {
        self.bytes += body;
        match parcels {
            Some(Parcels { place: ParcelPlace::Inline(all), .. }) => self.bytes += all.len(),
            Some(stored) => {
                let range = members.and_then(|page| stored.range(page)).unwrap_or_default();
                self.bytes += (range.end - range.start) as usize;
                self.s3_reads += usize::from(!range.is_empty());
            }
            None => {}
        }
        self.bytes <= limits::PAGE_BYTES && self.s3_reads <= S3_READS_PER_PAGE
    }
}
