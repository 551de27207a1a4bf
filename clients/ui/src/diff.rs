//! What turns one list of rows into the next.

use std::{collections::HashMap, hash::Hash, sync::Arc};

/// Replaces `removed` rows at `index` with those that are `inserted`. A row that has changed or moved
/// comes again under the same key.
#[derive(Clone, Debug, PartialEq)]
pub struct Diff<R> {
    /// In the list as the diffs before this one have left it.
    pub index: usize,
    /// How many rows go.
    pub removed: usize,
    /// The rows that take their place.
    pub inserted: Vec<Arc<R>>,
}

impl<R> Diff<R> {
    /// Makes the change to a list of one's own.
    pub fn apply(&self, rows: &mut Vec<Arc<R>>) {
        rows.splice(self.index..self.index + self.removed, self.inserted.iter().cloned());
    }
}

/// Most rows are the very ones that were shown before.
pub(crate) fn is_same<R: PartialEq>(one: &Arc<R>, other: &Arc<R>) -> bool {
    Arc::ptr_eq(one, other) || one == other
}

/// The fewest rows that have to go and come.
pub(crate) fn diffs<R: PartialEq, K: Eq + Hash>(
    old: &[Arc<R>],
    new: &[Arc<R>],
    key: fn(&R) -> &K,
) -> Vec<Diff<R>> {
    let places: HashMap<_, _> = old.iter().enumerate().map(|(at, row)| (key(row), at)).collect();
    let unchanged = new.iter().enumerate().filter_map(|(to, row)| {
        places.get(key(row)).filter(|from| is_same(&old[**from], row)).map(|from| (*from, to))
    });
    let (mut diffs, mut next) = (Vec::new(), (0, 0));
    for (from, to) in longest_in_order(unchanged).into_iter().chain([(old.len(), new.len())]) {
        if (from, to) != next {
            diffs.push(Diff {
                index: next.1,
                removed: from - next.0,
                inserted: new[next.1..to].to_vec(),
            });
        }
        next = (from + 1, to + 1);
    }
    diffs
}

/// The longest run of `moves`, each from an old place to a new one, in which the old places rise too.
fn longest_in_order(moves: impl Iterator<Item = (usize, usize)>) -> Vec<(usize, usize)> {
    // Each move with the one before it in its run, and for each length the run that ends lowest.
    let (mut seen, mut ends) = (Vec::<((usize, usize), Option<usize>)>::new(), Vec::<usize>::new());
    for moved in moves {
        let length = ends.partition_point(|end| seen[*end].0.0 < moved.0);
        seen.push((moved, length.checked_sub(1).map(|before| ends[before])));
        ends.splice(length..ends.len().min(length + 1), [seen.len() - 1]);
    }
    let run = std::iter::successors(ends.last().copied(), |at| seen[*at].1);
    let mut run: Vec<_> = run.map(|at| seen[at].0).collect();
    run.reverse();
    run
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_map, prelude::*};

    use super::*;

    fn rows(pairs: impl IntoIterator<Item = (u8, u8)>) -> Vec<Arc<(u8, u8)>> {
        pairs.into_iter().map(Arc::new).collect()
    }

    fn list() -> impl Strategy<Value = Vec<Arc<(u8, u8)>>> {
        btree_map(0..12_u8, 0..2_u8, 0..12).prop_map(rows).prop_shuffle()
    }

    #[test]
    fn a_row_that_moves_touches_no_other() {
        let (old, new) =
            (rows([(1, 0), (2, 0), (3, 0), (4, 0)]), rows([(2, 0), (3, 0), (4, 0), (1, 0)]));
        let gone = Diff { index: 0, removed: 1, inserted: Vec::new() };
        let back = Diff { index: 3, removed: 0, inserted: rows([(1, 0)]) };
        assert_eq!(diffs(&old, &new, |row| &row.0), [gone, back]);
        assert_eq!(diffs(&old, &old, |row| &row.0), []);
    }

    proptest! {
        #[test]
        fn the_diffs_turn_any_list_into_any_other(old in list(), new in list()) {
            let mut shown = old.clone();
            diffs(&old, &new, |row| &row.0).iter().for_each(|diff| diff.apply(&mut shown));
            prop_assert_eq!(shown, new);
        }
    }
}
