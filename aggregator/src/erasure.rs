//! What a DELETE picks out of a stream's events, and out of a view's groups.

use std::ops::Range;
use std::sync::Arc;

use cougar_sql::batch::{Batch, Column, Values};
use cougar_sql::value::{DataType, Value};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::key;
use crate::span::Span;

/// Values of one type. It has only their hashes, since it is stored where the values must not stay.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ValueSet {
    data_type: DataType,
    /// Sorted.
    hashes: Vec<[u64; 2]>,
}

/// The events of a stream that have these times, and one of the values in each of these columns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Deletion {
    pub micros: Range<i64>,
    pub columns: Vec<(usize, Arc<ValueSet>)>,
}

/// The groups of a view whose buckets start in `span`, and that have one of the values in each of these keys.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Erasure {
    pub span: Span,
    pub keys: Vec<(usize, Arc<ValueSet>)>,
}

impl ValueSet {
    pub(crate) fn new(data_type: DataType, values: &[Value]) -> Self {
        let column = Arc::new(Column::from_values(data_type, values.iter().cloned()));
        let rows = (0..column.len()).filter(|row| column.is_valid(*row));
        let mut hashes = Vec::from_iter(rows.map(|row| hash(&column, row, &mut Vec::new())));
        hashes.sort_unstable();
        Self { data_type, hashes }
    }

    /// Which rows have one of them. The column may be from before its type changed.
    pub(crate) fn matches(&self, column: &Arc<Column>) -> Vec<bool> {
        let (column, mut cell) = (Column::cast(column, self.data_type), Vec::new());
        let mut holds = |row| self.hashes.binary_search(&hash(&column, row, &mut cell)).is_ok();
        let rows = 0..column.len();
        let Values::Text(texts) = &column.values else { return rows.map(holds).collect() };
        let mut known = vec![None; texts.dictionary.len()];
        rows.map(|row| {
            column.is_valid(row)
                && *known[texts.codes[row] as usize].get_or_insert_with(|| holds(row))
        })
        .collect()
    }
}

fn hash(column: &Arc<Column>, row: usize, cell: &mut Vec<u8>) -> [u64; 2] {
    cell.clear();
    key::encode(std::slice::from_ref(column), row, cell);
    let hash = xxh3_128(cell);
    [(hash >> 64) as u64, hash as u64]
}

impl Deletion {
    pub const EVERYTHING: Self = Self { micros: i64::MIN..i64::MAX, columns: Vec::new() };

    /// `batch` without the events that it picks.
    pub fn apply(&self, batch: Batch) -> Batch {
        let mut picked = Vec::from_iter(batch.micros().iter().map(|it| self.micros.contains(it)));
        for (column, values) in &self.columns {
            let Some(column) = batch.columns.get(*column).filter(|_| picked.contains(&true)) else {
                return batch;
            };
            picked.iter_mut().zip(values.matches(column)).for_each(|(all, it)| *all &= it);
        }
        batch.retain(|row| !picked[row])
    }
}

impl Erasure {
    /// The least span that holds the buckets of `span` in which any group may be left.
    pub fn leaves_of(&self, span: Span) -> Span {
        if self.keys.is_empty() { span.without(self.span) } else { span }
    }
}
