//! Following a relay's change log, and marking whom it names.

use std::collections::BTreeSet;

use restante_protocol::{
    Domain, PublicKey, Signature, Time,
    api::changes::{Changes, ReadChanges},
    changes::{LogHead, Tag, tags_in},
};

use crate::{
    account::load_me,
    error::{Error, Result},
    groups::{doubt_all_members, doubt_tagged_members},
    identity::{Contact, load_change_log},
    link::ask_devices,
    tx::Tx,
};

/// What a reader has to do after an answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Followed {
    /// Nothing: every change from before the request is known.
    Fully,
    ReadOn,
    /// Give the same answer again, with the keys that the relay publishes.
    FetchKeys,
}

pub fn next_changes(tx: &Tx<'_>, relay: &Domain) -> Result<ReadChanges> {
    Ok(ReadChanges { after: load_change_log(tx, relay)?.head.map(|head| head.size) })
}

/// Whether an answer only says that the log ends where this device has read to.
pub fn has_no_changes(tx: &Tx<'_>, relay: &Domain, answer: &Changes) -> Result<bool> {
    let Changes { restart, tags, pages, check, unnumbered, more } = answer;
    let is_empty =
        restart.is_none() && tags.is_empty() && pages.is_empty() && unnumbered.is_empty() && !more;
    Ok(is_empty && load_change_log(tx, relay)?.head.is_some_and(|head| head.check() == *check))
}

/// `keys` are the relay's, if they have just been fetched. It has none while it cannot read them,
/// and its next signature then covers these entries too.
pub fn take_changes(
    tx: &Tx<'_>,
    relay: &Domain,
    asked: ReadChanges,
    answer: &Changes,
    keys: Option<&[PublicKey]>,
) -> Result<Followed> {
    let mut log = load_change_log(tx, relay)?;
    // Another task or process has read on meanwhile.
    if log.head.map(|head| head.size) != asked.after {
        return Ok(Followed::ReadOn);
    }
    if let Some(head) = answer.restart {
        log.restart(head);
        tx.put(&log)?;
        return mark_everyone(tx, relay).map(|()| Followed::Fully);
    }
    let Some(head) = log.head else {
        return Err(Error::bad_answer("the relay does not say where its change log is"));
    };
    let (head, page_ends) = append_all(head, answer);
    let is_signed = |keys: &[PublicKey]| {
        page_ends.iter().all(|(head, signature)| {
            keys.iter().any(|key| head.verify(relay, key, signature).is_ok())
        })
    };
    let is_signed = match keys {
        None if !is_signed(&log.keys) => return Ok(Followed::FetchKeys),
        None | Some([]) => true,
        Some(keys) => {
            log.keys = keys.to_vec();
            is_signed(keys)
        }
    };
    if !is_signed || page_ends.len() != answer.pages.len() || head.check() != answer.check {
        tracing::warn!(
            "the change log of {relay} does not follow what was read before, so everyone there is checked"
        );
        log.head = None;
        return tx.put(&log).map(|()| Followed::ReadOn);
    }
    let tags: Vec<_> = tags_in(&answer.tags).chain(tags_in(&answer.unnumbered)).collect();
    log.head = Some(head);
    log.remember(&tags);
    tx.put(&log)?;
    // No signature will cover an unnumbered tag, so a relay could use one to ask who the user's contacts are.
    for (tags, at_once) in [(&answer.unnumbered, false), (&answer.tags, true)] {
        BTreeSet::from_iter(tags_in(tags))
            .into_iter()
            .try_for_each(|tag| mark_tagged(tx, relay, tag, at_once))?;
    }
    Ok(if answer.more { Followed::ReadOn } else { Followed::Fully })
}

/// The head after the answer's entries, and that at the end of each page, with its signature.
fn append_all(mut head: LogHead, answer: &Changes) -> (LogHead, Vec<(LogHead, Signature)>) {
    let (mut pages, mut ends) = (answer.pages.iter().peekable(), Vec::new());
    let mut tags = tags_in(&answer.tags);
    loop {
        if let Some(page) = pages.next_if(|page| page.size == head.size) {
            ends.push((head, page.signature));
        }
        let Some(tag) = tags.next() else { return (head, ends) };
        head = head.append(tag);
    }
}

fn mark_tagged(tx: &Tx<'_>, relay: &Domain, tag: Tag, at_once: bool) -> Result<()> {
    for mut contact in
        tx.within::<Contact>(tag)?.into_iter().filter(|it| it.address.domain() == *relay)
    {
        contact.checked = Time::default();
        if at_once && contact.address == load_me(tx)?.address {
            // Its list comes with every drain. But it may have been suspended, and a sender then gives
            // up on a message that only some of its devices have.
            ask_devices(tx, &contact)?;
        } else if at_once {
            contact.doubt();
        }
        tx.put(&contact)?;
    }
    doubt_tagged_members(tx, relay, tag)
}

/// Each is checked before the next mail to them. All at once, the lookups would list the user's contacts.
fn mark_everyone(tx: &Tx<'_>, relay: &Domain) -> Result<()> {
    for contact in tx.all::<Contact>()?.into_iter().filter(|it| it.address.domain() == *relay) {
        tx.put(&Contact { checked: Time::default(), ..contact })?;
    }
    doubt_all_members(tx, relay)
}
