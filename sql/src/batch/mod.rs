//! Events in columns: the unit of work from the decoder to the shards.

mod codec;
mod column;
mod strings;

use std::sync::Arc;

pub use codec::BatchVersion;
pub use column::{Column, Texts, Values};
pub use strings::Strings;

/// Decoders cut a request into batches of at most this many rows, so that one stays in the cache.
pub const MAX_BATCH_ROWS: usize = 16 << 10;

/// Events of one stream.
#[derive(Debug, Clone, PartialEq)]
pub struct Batch {
    /// Each event's time, never NULL. A stream's time column is this same column, shared.
    pub times: Arc<Column>,
    /// In the order of the stream's columns.
    pub columns: Vec<Arc<Column>>,
}

impl Batch {
    pub fn rows(&self) -> usize {
        self.times.len()
    }

    /// Each event's time in microseconds.
    pub fn micros(&self) -> &[i64] {
        match &self.times.values {
            Values::Time(micros) => micros,
            _ => &[],
        }
    }

    /// The rows for which `keep` holds, with nothing left of the others.
    #[must_use]
    pub fn retain(self, keep: impl Fn(usize) -> bool) -> Self {
        let rows = Vec::from_iter((0..self.rows() as u32).filter(|row| keep(*row as usize)));
        if rows.len() == self.rows() {
            return self;
        }
        let only = |column| Arc::new(Arc::<Column>::unwrap_or_clone(column).only(&rows));
        let times = only(self.times.clone());
        let columns = self.columns.into_iter().map(|column| {
            if Arc::ptr_eq(&column, &self.times) { times.clone() } else { only(column) }
        });
        Self { columns: columns.collect(), times }
    }

    pub fn heap_bytes(&self) -> usize {
        self.columns.iter().chain([&self.times]).map(|column| column.heap_bytes()).sum()
    }
}
