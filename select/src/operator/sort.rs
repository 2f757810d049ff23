//! ORDER BY. Under a LIMIT it keeps only the rows that can still be among the first.

use crate::chunk::{Buffer, CHUNK_ROWS, Chunk, picks};
use crate::execution::{Execution, Halt, Sink};
use crate::order::{RowOrder, SortKey};
use crate::plan::Plan;

#[derive(Clone)]
pub(crate) struct Sort {
    pub keys: Vec<SortKey>,
    pub first: Option<usize>,
    /// Whether rows that tie with the last of the `first` are kept too.
    pub has_ties: bool,
}

impl Sort {
    pub fn run(&self, plan: &Plan, execution: &Execution<'_>, sink: Sink<'_>) -> Result<(), Halt> {
        let input = &plan.inputs[0];
        let (mut buffer, mut held) =
            (Buffer::new(&input.needed, execution.columns), execution.held());
        let (mut kept, mut last) = (self.first.unwrap_or(usize::MAX), None);
        execution.each_chunk(input, |chunk| {
            buffer.append(&chunk, &self.contenders(&chunk, last.as_ref()));
            if buffer.rows >= kept.saturating_mul(2).max(CHUNK_ROWS / 8) {
                execution.hold(&mut held, 2 * buffer.heap_bytes())?;
                let all = buffer.drain();
                let first = self.sorted(&all);
                buffer.append(&all, &first);
                last = first.last().map(|row| all.take(&input.needed, &[*row]));
                kept = buffer.rows;
            }
            // The order, and the sort's scratch space.
            Ok(execution
                .hold(&mut held, buffer.heap_bytes() + buffer.rows * 2 * size_of::<u32>())?)
        })?;
        let all = buffer.drain();
        execution.emit(&all, &plan.needed, &self.sorted(&all), sink)
    }

    /// The rows whose first key does not already put them after `last`.
    fn contenders(&self, chunk: &Chunk, last: Option<&Chunk>) -> Vec<u32> {
        let mut rows = picks(0..chunk.rows);
        if let Some((key, last)) = self.keys.first().zip(last) {
            let (column, last) = (chunk.eval(&key.expr), last.eval(&key.expr));
            rows.retain(|row| key.compare(&column, *row as usize, &last, 0).is_le());
        }
        rows
    }

    fn sorted(&self, all: &Chunk) -> Vec<u32> {
        let (order, mut rows) = (RowOrder::new(&self.keys, all), picks(0..all.rows));
        rows.sort_by(|a, b| order.compare(*a, *b));
        if let Some(first) = self.first.filter(|first| *first < rows.len()) {
            let is_tied = |row: &&u32| {
                self.has_ties && first > 0 && order.compare(rows[first - 1], **row).is_eq()
            };
            rows.truncate(first + rows[first..].iter().take_while(is_tied).count());
        }
        rows
    }
}
