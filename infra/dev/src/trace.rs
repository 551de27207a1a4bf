//! What the functions have seen of their clients.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Mutex,
};

use serde::{Deserialize, Serialize};

use crate::lock;

const ENTRIES: usize = 10_000;
const BODY_BYTES: usize = 64 * 1024;

/// A request or a frame, as its function received it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traced {
    pub function: String,
    /// The gateway's route key.
    pub route: String,
    pub path: String,
    /// The socket's id, or none for HTTP.
    pub connection: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// Cut at 64 KiB. Empty for `$connect` and `$disconnect`.
    pub body: String,
}

#[derive(Default)]
pub(crate) struct Trace(Mutex<VecDeque<Traced>>, Mutex<Option<Observer>>);

type Observer = Box<dyn Fn(&Traced, &str) + Send + Sync>;

impl Trace {
    pub(crate) fn record(&self, mut entry: Traced) {
        entry.body.truncate(entry.body.floor_char_boundary(BODY_BYTES));
        entry.body.shrink_to_fit();
        let mut entries = lock(&self.0);
        if entries.len() == ENTRIES {
            entries.pop_front();
        }
        entries.push_back(entry);
    }

    pub(crate) fn observe(&self, observer: Observer) {
        *lock(&self.1) = Some(observer);
    }

    pub(crate) fn note_answer(&self, request: &Traced, body: &str) {
        if let Some(observer) = lock(&self.1).as_ref() {
            observer(request, body);
        }
    }

    pub(crate) fn entries(&self) -> Vec<Traced> {
        lock(&self.0).iter().cloned().collect()
    }

    /// A view of each of the last `count` entries, newest first.
    pub(crate) fn newest<T>(&self, count: usize, view: impl Fn(&Traced) -> T) -> Vec<T> {
        lock(&self.0).iter().rev().take(count).map(view).collect()
    }

    pub(crate) fn clear(&self) {
        lock(&self.0).clear();
    }
}
