//! A table's rows at one moment.
//!
//! They are a few runs, each much smaller than the one before, and the newest run that has a key decides.
//! A change adds a small run and shares the rest, so it is cheap and leaves the old rows as they were.

use std::fmt;
use std::sync::Arc;

use super::gather::{Pick, Repeats, gather, gather_rows};
use super::run::{self, ABSENT, Part, ROW_BITS, Run, same_row, timeless};
use super::{Columns, Table};
use crate::batch::{Batch, Column, MAX_BATCH_ROWS};
use crate::codec::Corrupt;
use crate::expr::Expr;

/// Leaves room in a run's index for two tables' worth, as when one is replaced by a change.
pub const MAX_ROWS: usize = 1 << (ROW_BITS - 2);
/// A run is merged into the one before once it is over this fraction of it. A join reads every run.
const RUN_RATIO: usize = 16;
/// So small a run always takes the next one in.
const MIN_RUN_ROWS: usize = 128;

#[derive(Clone)]
pub struct Rows {
    table: Arc<Table>,
    /// Oldest first.
    runs: Vec<Arc<Run>>,
    len: usize,
}

/// The difference between a table's rows at two moments. A row that has changed is on both sides.
#[derive(Debug, Default)]
pub struct Delta {
    pub removed: Vec<Batch>,
    pub added: Vec<Batch>,
}

impl Delta {
    /// The change that undoes this one.
    pub fn reversed(self) -> Self {
        Self { removed: self.added, added: self.removed }
    }
}

impl Rows {
    pub fn empty(table: &Arc<Table>) -> Self {
        Self { table: table.clone(), runs: Vec::new(), len: 0 }
    }

    /// From the ids of its runs, and `len`, as they were stored. A run that `known` has is not read again.
    pub fn load<E: From<Corrupt>>(
        table: &Arc<Table>,
        ids: &[String],
        len: usize,
        known: Option<&Self>,
        read: impl Fn(&str) -> Result<Vec<u8>, E>,
    ) -> Result<Self, E> {
        let runs = ids.iter().map(|id| {
            match known.iter().flat_map(|known| &known.runs).find(|run| run.id() == id) {
                Some(run) => Ok(run.clone()),
                None => Ok(Arc::new(Run::read(table, id, &read(id)?)?)),
            }
        });
        Ok(Self { table: table.clone(), runs: runs.collect::<Result<_, E>>()?, len })
    }

    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }

    pub fn runs(&self) -> &[Arc<Run>] {
        &self.runs
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn heap_bytes(&self) -> usize {
        self.runs.iter().map(|run| run.heap_bytes()).sum()
    }

    /// Every row, in no promised order. Free if there is one run; otherwise it copies them.
    pub fn columns(&self) -> Columns {
        match &self.runs[..] {
            [only] => only.columns.clone(),
            _ => self.gather_rows(&self.picks_where(|_, _| true)),
        }
    }

    /// Each run's columns, with those of its rows that are the table's. It copies nothing.
    pub fn by_run(&self) -> impl Iterator<Item = (&Columns, Vec<u32>)> {
        self.runs.iter().enumerate().map(|(source, run)| {
            let mut is_live = Vec::from_iter((0..run.len()).map(|row| !run.is_removed(row)));
            for newer in &self.runs[source + 1..] {
                let all = Vec::from_iter(0..newer.len() as u32);
                let found = run.find(&newer.keys, &run::hashes(&newer.keys), &all).into_iter();
                found.filter(|row| *row != ABSENT).for_each(|row| is_live[row as usize] = false);
            }
            (&run.columns, (0..run.len() as u32).filter(|row| is_live[*row as usize]).collect())
        })
    }

    /// The rows that meet `condition`. If that lists the keys, no other row is read.
    pub fn matching(&self, condition: &Expr) -> Columns {
        let Some(keys) = self.listed_keys(condition) else {
            let holds = self.runs.iter().map(|run| condition.eval(&run.columns, run.len()));
            let holds = Vec::from_iter(holds);
            return self.gather_rows(&self.picks_where(|source, row| holds[source].is_true(row)));
        };
        let mut picks = self.find(&keys);
        picks.dedup();
        let holds = condition.eval(&self.gather_rows(&picks), picks.len());
        let picks = picks.into_iter().enumerate();
        let picks = picks.filter(|(row, pick)| *pick != Pick::NONE && holds.is_true(*row));
        self.gather_rows(&Vec::from_iter(picks.map(|(_, pick)| pick)))
    }

    fn listed_keys(&self, condition: &Expr) -> Option<Columns> {
        let keys = self.table.key.iter().map(|key| {
            let mut values = condition.allowed_values(*key)?;
            values.sort_by(|a, b| a.order(b));
            let data_type = self.table.columns[*key].data_type;
            let column = Column::from_values(data_type, values);
            let is_usable =
                column.valid.is_none() && (self.table.key.len() == 1 || column.len() == 1);
            is_usable.then(|| Arc::new(column))
        });
        keys.collect()
    }

    /// These rows without the keys of `removed`, and then with `added`, where a row replaces any earlier
    /// one with its key. `version` is that of the catalog which they are for.
    pub fn changed(&self, removed: &[Columns], added: &[Columns], version: u64) -> Self {
        let removed = removed.iter().map(|columns| Part { columns, removed: &|_| true });
        let added = added.iter().map(|columns| Part { columns, removed: &|_| false });
        let parts = Vec::from_iter(removed.chain(added));
        let newest = Run::new(&self.table, &parts, self.runs.is_empty(), version);
        let had = self.find(&newest.keys).into_iter().filter(|pick| *pick != Pick::NONE).count();
        let len = self.len - had + (0..newest.len()).filter(|row| !newest.is_removed(*row)).count();

        let mut runs = self.runs.clone();
        let (mut first, mut merged_rows) = (runs.len(), newest.len());
        runs.push(Arc::new(newest));
        while first > 0 && runs[first - 1].len() < MIN_RUN_ROWS.max(merged_rows * RUN_RATIO) {
            first -= 1;
            merged_rows += runs[first].len();
        }
        if runs.len() - first > 1 {
            let merged = runs.split_off(first);
            let flags = Vec::from_iter(merged.iter().map(|run| |row| run.is_removed(row)));
            let parts = merged.iter().zip(&flags);
            let parts = parts.map(|(run, removed)| Part { columns: &run.columns, removed });
            runs.push(Arc::new(Run::new(&self.table, &Vec::from_iter(parts), first == 0, version)));
        }
        runs.retain(|run| run.len() > 0);
        Self { table: self.table.clone(), runs, len }
    }

    /// As [`changed`](Self::changed), by a difference that has been stored.
    pub fn apply(&self, delta: Delta, version: u64) -> Result<Self, Corrupt> {
        let checked = |batches: Vec<Batch>| -> Result<Vec<_>, _> {
            batches.into_iter().map(|batch| self.table.checked(batch.columns)).collect()
        };
        Ok(self.changed(&checked(delta.removed)?, &checked(delta.added)?, version))
    }

    /// The rows here that `other` does not have just so, a batch at a time. Both ways round, that is their
    /// [`Delta`]. The runs that they share are not read.
    pub fn lacking_in(&self, other: &Self) -> impl Iterator<Item = Batch> {
        let shared =
            self.runs.iter().zip(&other.runs).take_while(|(a, b)| a.id() == b.id()).count();
        let mut picks = Vec::new();
        let mut look_up = |run: &Run, is_own: bool| {
            for (own, theirs) in self.find(&run.keys).into_iter().zip(other.find(&run.keys)) {
                let is_same = || {
                    let columns = &self.runs[own.source as usize].columns;
                    other.runs.get(theirs.source as usize).is_some_and(|it| {
                        same_row(columns, own.row as usize, &it.columns, theirs.row as usize)
                    })
                };
                if own != Pick::NONE && (is_own || (own.source as usize) < shared) && !is_same() {
                    picks.push(own);
                }
            }
        };
        self.runs[shared..].iter().for_each(|run| look_up(run, true));
        if shared > 0 {
            other.runs[shared..].iter().for_each(|run| look_up(run, false));
        }
        picks.sort_unstable_by_key(|pick| (pick.source, pick.row));
        picks.dedup();
        (0..picks.len()).step_by(MAX_BATCH_ROWS).map(move |start| {
            timeless(self.gather_rows(&picks[start..picks.len().min(start + MAX_BATCH_ROWS)]))
        })
    }

    /// How many keys are here and not in `other`.
    pub fn keys_lacking_in(&self, other: &Self) -> usize {
        let found = other.find(&self.table.key_of(&self.columns()));
        found.into_iter().filter(|pick| *pick == Pick::NONE).count()
    }

    /// The row that has each of `keys`. A NULL equals nothing.
    pub(super) fn find(&self, keys: &[Arc<Column>]) -> Vec<Pick> {
        let mut picks = vec![Pick::NONE; keys[0].len()];
        if self.runs.is_empty() {
            return picks;
        }
        let (hashes, mut pending) = (run::hashes(keys), Vec::from_iter(0..picks.len() as u32));
        for valid in keys.iter().filter_map(|key| key.valid.as_ref()) {
            pending.retain(|row| valid[*row as usize]);
        }
        for (source, run) in self.runs.iter().enumerate().rev() {
            let mut found = run.find(keys, &hashes, &pending).into_iter();
            pending.retain(|row| {
                let Some(own) = found.next().filter(|own| *own != ABSENT) else { return true };
                if !run.is_removed(own as usize) {
                    picks[*row as usize] = Pick::new(source, own as usize);
                }
                false
            });
        }
        picks
    }

    pub(super) fn gather(&self, column: usize, picks: &[Pick]) -> Column {
        let sources = Vec::from_iter(self.runs.iter().map(|run| &*run.columns[column]));
        gather(self.table.columns[column].data_type, &sources, picks, Repeats::Keep)
    }

    fn gather_rows(&self, picks: &[Pick]) -> Columns {
        let sources = Vec::from_iter(self.runs.iter().map(|run| &run.columns[..]));
        gather_rows(&self.table, &sources, picks, Repeats::Keep)
    }

    /// The rows that no newer run replaces or removes, and that are `wanted`, by their run and place.
    fn picks_where(&self, wanted: impl Fn(usize, usize) -> bool) -> Vec<Pick> {
        let picks = self.by_run().enumerate().flat_map(|(source, (_, live))| {
            live.into_iter().map(move |row| (source, row as usize))
        });
        picks.filter(|it| wanted(it.0, it.1)).map(|(source, row)| Pick::new(source, row)).collect()
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} rows of {}", self.len, self.table.name)
    }
}
