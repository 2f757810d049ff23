//! The rows of one partition that a match may still read.

use std::collections::VecDeque;

use cougar_sql::stored::stored_fields;
use cougar_sql::value::Value;

use super::automaton::Automaton;

#[derive(Clone, Copy)]
pub(super) struct PatternRow {
    pub micros: i64,
    /// Counts the rows of all partitions.
    pub number: u64,
    /// A bit for each variable that it may be.
    pub variables: u64,
}

stored_fields!(PatternRow: micros, number, variables);

/// The rows that are still needed, by their index in the partition.
#[derive(Default)]
pub(super) struct Kept {
    pub first: u64,
    pub rows: VecDeque<PatternRow>,
    /// Each row's arguments, end to end.
    pub values: VecDeque<Value>,
    pub text_bytes: usize,
}

stored_fields!(Kept: first, rows, values, text_bytes);

pub(super) struct History<'a> {
    pub automaton: &'a Automaton,
    pub kept: &'a Kept,
}

impl Kept {
    pub fn end(&self) -> u64 {
        self.first + self.rows.len() as u64
    }

    pub fn get(&self, row: u64) -> Option<PatternRow> {
        self.rows.get(row.checked_sub(self.first)? as usize).copied()
    }
}

pub(super) fn text_bytes(value: &Value) -> usize {
    if let Value::Text(text) = value { text.len().next_multiple_of(16) } else { 0 }
}

impl History<'_> {
    pub fn end(&self) -> u64 {
        self.kept.end()
    }

    pub fn row(&self, row: u64) -> PatternRow {
        self.kept.rows[(row - self.kept.first) as usize]
    }

    pub fn value(&self, row: u64, argument: usize) -> Option<&Value> {
        let width = self.automaton.pattern.arguments.len();
        self.kept.values.get(row.checked_sub(self.kept.first)? as usize * width + argument)
    }
}
