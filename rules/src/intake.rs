//! From a stream's batch to the rows of one of a rule's inputs: unions, lookups and the filter.

use cougar_sql::batch::Batch;
use cougar_sql::expr::Expr;
use cougar_sql::lookup::{Lookup, Tables};

use crate::plan::Input;
use crate::rows::{self, RowRef};

pub(crate) struct Intake {
    /// The columns needed up to and including the input's filter.
    read: Vec<usize>,
    /// Those still needed after it.
    pub kept: Vec<usize>,
    branches: Vec<Intake>,
}

/// Some events of one stream, as they come from the log.
#[derive(Clone, Copy)]
pub(crate) struct Events<'a> {
    pub stream: u64,
    pub batch: &'a Batch,
    /// The only rows that can pass the filter, if an index has picked some.
    pub candidates: Option<&'a [u32]>,
    pub tables: &'a Tables,
}

/// Rows of an input, and which event each is made from. `None` if they are all the events, in order.
type Made = (Batch, Option<Vec<u32>>);

impl Intake {
    pub fn new(input: &Input, kept: Vec<usize>) -> Self {
        let first = input.lookups.iter().flat_map(Lookup::expressions).chain(&input.filter);
        let read = sorted(first.flat_map(Expr::columns).chain(kept.clone()));
        let branches = input.branches().iter().map(|branch| {
            let needed = read.iter().filter_map(|column| branch.columns.get(*column));
            Self::new(&branch.input, sorted(needed.flat_map(Expr::columns)))
        });
        Self { branches: branches.collect(), read, kept }
    }

    pub fn rows(&self, input: &Input, events: Events<'_>) -> Option<Batch> {
        self.make(input, events).map(|(batch, _)| batch)
    }

    fn make(&self, input: &Input, events: Events<'_>) -> Option<Made> {
        let narrow = |batch: &Batch| rows::narrow(batch, &input.fields, &self.read);
        let (mut batch, origins) = match input.stream() {
            Some(stream) => (stream == events.stream).then(|| (narrow(events.batch), None))?,
            None => self.unite(input, events).map(|(batch, origins)| (narrow(&batch), origins))?,
        };
        if let Some(candidates) = events.candidates {
            batch = rows::take(&batch, candidates);
        }
        input.lookups.iter().for_each(|lookup| lookup.fill(&mut batch, events.tables, &self.read));
        let passed = input.filter.as_ref().map(|filter| rows::rows_where(filter, &batch));
        let batch = rows::narrow(&batch, &input.fields, &self.kept);
        match passed {
            Some(rows) if rows.is_empty() => None,
            Some(mut rows) if rows.len() < batch.rows() => {
                let batch = rows::take(&batch, &rows);
                if let Some(origins) = origins {
                    rows.iter_mut().for_each(|row| *row = origins[*row as usize]);
                }
                Some((batch, Some(rows)))
            }
            _ => Some((batch, origins)),
        }
    }

    /// In the order of the events and then of the branches, so that it is the same however batches are cut.
    fn unite(&self, input: &Input, events: Events<'_>) -> Option<Made> {
        let parts = input.branches().iter().zip(&self.branches).filter_map(|(branch, intake)| {
            let (batch, origins) = intake.make(&branch.input, events)?;
            let mut columns = vec![batch.times.clone(); branch.columns.len()];
            for &index in self.read.iter().filter(|index| **index < branch.columns.len()) {
                columns[index] = branch.columns[index].eval(&batch.columns, batch.rows());
            }
            Some((Batch { times: batch.times, columns }, origins))
        });
        let mut parts = Vec::from_iter(parts);
        if parts.len() <= 1 {
            return parts.pop();
        }
        let picks = (0..).zip(&parts).flat_map(|(source, (batch, origins))| {
            let origin = move |row: u32| origins.as_ref().map_or(row, |all| all[row as usize]);
            (0..batch.rows() as u32).map(move |row| (origin(row), RowRef { source, row }))
        });
        let mut picks = Vec::from_iter(picks);
        picks.sort_by_key(|(origin, _)| *origin);
        let (origins, picks): (Vec<_>, Vec<_>) = picks.into_iter().unzip();
        let sources = Vec::from_iter(parts.iter().map(|(batch, _)| batch));
        Some((rows::gather(&sources, &picks), Some(origins)))
    }
}

fn sorted(columns: impl Iterator<Item = usize>) -> Vec<usize> {
    std::collections::BTreeSet::from_iter(columns).into_iter().collect()
}
