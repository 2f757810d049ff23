//! Finds the rules that may want an event, without trying each one's filter.
//!
//! A filter that pins a column to a few values is listed under those values, with any bounds that it
//! sets on a number. An event then costs one look-up for each such column, however many rules there
//! are. The whole filter is still applied, to the few events that get through.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_sql::batch::{Batch, Column, Values};
use cougar_sql::expr::Expr;
use cougar_sql::value::DataType;

use crate::partitions::Partitions;
use crate::plan::Input;

/// One input of one rule in a watermark group.
#[derive(Clone, Copy)]
pub(crate) struct Tap {
    pub member: usize,
    pub input: usize,
}

#[derive(Default)]
pub(crate) struct Index {
    /// These see every event.
    pub unlisted: Vec<Tap>,
    listed: Vec<Tap>,
    columns: BTreeMap<usize, Listing>,
}

struct Listing {
    column: Expr,
    values: Partitions,
    /// By the value's id.
    entries: Vec<Vec<Entry>>,
}

#[derive(Clone, Copy)]
struct Entry {
    listed: u32,
    bounds: Option<Bounds>,
}

#[derive(Clone, Copy)]
struct Bounds {
    column: usize,
    low: f64,
    high: f64,
}

impl Bounds {
    #[inline]
    fn exclude(self, batch: &Batch, row: usize) -> bool {
        let number = match batch.columns.get(self.column).map(|column| &column.values) {
            Some(Values::Float(all)) => all[row],
            Some(Values::Int(all)) => all[row] as f64,
            _ => return false,
        };
        number < self.low || number > self.high
    }
}

impl Index {
    pub fn add(&mut self, tap: Tap, input: &Input) {
        // A union's filter is not over the stream's own columns.
        let Some((filter, _)) = input.filter.as_ref().zip(input.stream()) else {
            return self.unlisted.push(tap);
        };
        // A table's columns are filled only after this has picked the rows.
        let mut columns = filter.columns();
        columns.retain(|column| *column < input.stream_width());
        let pinned =
            columns.iter().filter_map(|column| Some((*column, filter.allowed_values(*column)?)));
        // Text tends to have the most values, and so to pass the fewest events.
        let rank = |column: usize| input.fields[column].data_type != DataType::Text;
        let Some((column, values)) =
            pinned.min_by_key(|(column, values)| (rank(*column), values.len()))
        else {
            return self.unlisted.push(tap);
        };
        let bounds = columns.iter().find_map(|&column| {
            filter.allowed_range(column).map(|(low, high)| Bounds { column, low, high })
        });
        let data_type = input.fields[column].data_type;
        let listing = self.columns.entry(column).or_insert_with(|| Listing {
            column: Expr::column(column, data_type),
            values: Partitions::default(),
            entries: Vec::new(),
        });
        let count = values.len();
        let mut ids =
            listing.values.intern(&[Arc::new(Column::from_values(data_type, values))], count);
        ids.dedup();
        listing.entries.resize(listing.values.bound(), Vec::new());
        for id in ids {
            listing.entries[id as usize].push(Entry { listed: self.listed.len() as u32, bounds });
        }
        self.listed.push(tap);
    }

    /// Gives each listed tap the rows that it may want, in order, if there are any.
    pub fn route(&self, batch: &Batch, mut deliver: impl FnMut(Tap, &[u32])) {
        let mut hits = Vec::new();
        for listing in self.columns.values() {
            let column = listing.column.eval(&batch.columns, batch.rows());
            for (row, id) in listing.values.find(&[column], batch.rows()).into_iter().enumerate() {
                for entry in listing.entries.get(id as usize).into_iter().flatten() {
                    if !entry.bounds.is_some_and(|bounds| bounds.exclude(batch, row)) {
                        hits.push((entry.listed, row as u32));
                    }
                }
                if hits.len() >= MAX_HITS {
                    self.flush(&mut hits, &mut deliver);
                }
            }
        }
        self.flush(&mut hits, &mut deliver);
    }

    fn flush(&self, hits: &mut Vec<(u32, u32)>, deliver: &mut impl FnMut(Tap, &[u32])) {
        hits.sort_unstable();
        for same in hits.chunk_by(|one, other| one.0 == other.0) {
            deliver(self.listed[same[0].0 as usize], &Vec::from_iter(same.iter().map(|hit| hit.1)));
        }
        hits.clear();
    }
}

/// Bounds the memory when many rules want the same events.
const MAX_HITS: usize = 128 << 10;
