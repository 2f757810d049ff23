//! Rows on their way out of a rule.

use std::ops::Range;
use std::time::Duration;

use cougar_sql::batch::Batch;
use cougar_sql::codec::{Corrupt, Reader};

use crate::rows;
use cougar_sql::stored::{Stored, stored_fields};

/// Some consecutive rows of one rule.
#[derive(Debug, Clone)]
pub struct Output {
    pub rule: u64,
    pub revision: u64,
    /// Each definition numbers its own rows, from 0.
    pub first_row: u64,
    pub batch: Batch,
}

stored_fields!(Output: rule, revision, first_row, batch);

impl Output {
    pub fn end_row(&self) -> u64 {
        self.first_row + self.batch.rows() as u64
    }

    /// Those of its rows that have these numbers, if any do.
    pub fn part(&self, numbers: Range<u64>) -> Option<Self> {
        let (first_row, end) = (numbers.start.max(self.first_row), numbers.end.min(self.end_row()));
        let index = |number: u64| (number - self.first_row) as usize;
        let batch =
            (first_row < end).then(|| rows::slice(&self.batch, index(first_row)..index(end)))?;
        Some(Self { first_row, batch, ..*self })
    }

    pub fn memory_bytes(&self) -> usize {
        rows::memory_bytes(&self.batch)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.store(out);
    }

    pub fn read(stored: &mut Reader<'_>) -> Result<Self, Corrupt> {
        Self::load(stored)
    }
}

/// Reads a monotonic clock. No row depends on it.
pub type Stopwatch = fn() -> Duration;

pub(crate) struct Outputs {
    /// Bounds the state of all the rules together, and also what one rule emits in one step.
    pub limit_bytes: usize,
    pub stopwatch: Option<Stopwatch>,
    untaken: Vec<Output>,
}

impl Outputs {
    pub fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, stopwatch: None, untaken: Vec::new() }
    }

    pub fn append(&mut self, outputs: Vec<Output>) {
        self.untaken.extend(outputs);
    }

    pub fn take(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.untaken)
    }
}
