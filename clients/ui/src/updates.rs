//! Following a view.

use std::{fmt, hash::Hash, sync::Arc};

use restante::{Client, Result};

use crate::{
    Diff, Source,
    diff::{diffs, is_same},
};

/// A view's rows and its header.
pub(crate) type Frame<R, H> = (Vec<Arc<R>>, H);

type Draw<R, H> = dyn Fn(&Client) -> Result<Frame<R, H>> + Send + Sync;
type Compare<R> = dyn Fn(&[Arc<R>], &[Arc<R>]) -> Vec<Diff<R>> + Send + Sync;

/// A view as it now is, and how it differs from the last update.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Update<R, H> {
    /// Applied in order, they turn the last update's rows into these. The first update's start from none.
    pub diffs: Vec<Diff<R>>,
    /// All of its rows.
    pub rows: Vec<Arc<R>>,
    /// What it shows beside them.
    pub header: H,
}

/// One reader's updates. A slow reader gets fewer and larger ones, and misses nothing.
pub struct Updates<R, H> {
    source: Source,
    draw: Arc<Draw<R, H>>,
    compare: Box<Compare<R>>,
    last: Option<Arc<Frame<R, H>>>,
}

impl<R, H> Updates<R, H>
where
    R: PartialEq + Send + Sync + 'static,
    H: Clone + PartialEq + Send + Sync + 'static,
{
    pub(crate) fn new<K: Eq + Hash + 'static>(
        source: Source,
        key: fn(&R) -> &K,
        draw: impl Fn(&Client) -> Result<Frame<R, H>> + Send + Sync + 'static,
    ) -> Self {
        let compare = Box::new(move |old: &[Arc<R>], new: &[Arc<R>]| diffs(old, new, key));
        Self { source, draw: Arc::new(draw), compare, last: None }
    }

    /// The first call returns at once, and each later one when something has changed. Safe to cancel.
    pub async fn next(&mut self) -> Result<Update<R, H>> {
        let (draw, last) = (Arc::clone(&self.draw), self.last.clone());
        let changed = move |client: &Client| {
            let (rows, header) = draw(client)?;
            let is_shown = last.as_deref().is_some_and(|(old, old_header)| {
                *old_header == header
                    && old.len() == rows.len()
                    && old.iter().zip(&rows).all(|(a, b)| is_same(a, b))
            });
            Ok((!is_shown).then_some((rows, header)))
        };
        let (rows, header) = self.source.watch(changed).await?;
        let diffs = (self.compare)(self.last.as_ref().map_or(&[], |last| &last.0), &rows);
        self.last = Some(Arc::new((rows.clone(), header.clone())));
        Ok(Update { diffs, rows, header })
    }
}

impl<R, H> fmt::Debug for Updates<R, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Updates").finish_non_exhaustive()
    }
}
