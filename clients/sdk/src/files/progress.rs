//! How far files have moved, for the app's callback and for timelines.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::{Progress, client::Core};

/// The downloads that are under way in this process. The store has the progress of an upload.
#[derive(Default)]
pub(crate) struct Downloads(Mutex<Vec<Weak<Mutex<Progress>>>>);

/// It is listed until it is dropped.
pub(super) struct Download(Arc<Mutex<Progress>>);

impl Downloads {
    pub(super) fn begin(&self, progress: Progress) -> Download {
        let download = Arc::new(Mutex::new(progress));
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&download));
        Download(download)
    }

    pub(crate) fn all(&self) -> Vec<Progress> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let read = |it: Arc<Mutex<Progress>>| *it.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().filter_map(Weak::upgrade).map(read).collect()
    }
}

impl Download {
    pub(super) fn advance(&self, bytes: u64) -> Progress {
        let mut progress = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        progress.done += bytes;
        *progress
    }
}

impl Core {
    pub(super) fn report(&self, progress: Progress) {
        if let Some(on_progress) = &self.options.on_progress {
            on_progress(progress);
        }
    }
}
