//! The result of a query.

use std::collections::BTreeMap;

use cougar_sql::value::{Field, Value};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::memory::Reservation;

/// Serializes as the JSON reply of the query route.
#[derive(Debug, Serialize)]
pub struct Answer {
    /// The range that was read; `None` at an end left open over a view with no data.
    pub from: Option<String>,
    pub to: Option<String>,
    pub step: Option<String>,
    pub(super) rows: Rows,
    pub approximate: BTreeMap<String, Approximation>,
    /// The steps that the range cuts short, or that are still open.
    pub partial: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Approximation {
    pub relative_error: f64,
}

/// A row's columns, then any measures that it is only ordered by.
pub(super) type Cells = Box<[Value]>;

#[derive(Debug)]
pub(super) struct Rows {
    pub(super) columns: Vec<Field>,
    pub(super) keys: usize,
    /// Each step's start as text, if there are steps, and its rows.
    pub(super) steps: Vec<(Option<String>, Vec<Cells>)>,
    /// The rows count against the budget until the reply has been sent.
    pub(super) _memory: Reservation,
}

#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    /// The start of the row's step, in the query's zone.
    pub time: Option<&'a str>,
    /// One for each of the answer's columns.
    pub values: &'a [Value],
    columns: &'a [Field],
}

impl Answer {
    /// The `by` columns, then the measures. `time` is not among them.
    pub fn columns(&self) -> &[Field] {
        &self.rows.columns
    }

    /// How many of the columns are `by` columns.
    pub fn keys(&self) -> usize {
        self.rows.keys
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> + Send {
        self.rows.iter()
    }
}

impl Rows {
    fn iter(&self) -> impl Iterator<Item = Row<'_>> + Send {
        let columns = self.columns.as_slice();
        self.steps.iter().flat_map(move |(time, rows)| {
            let time = time.as_deref();
            rows.iter().map(move |cells| Row { time, values: &cells[..columns.len()], columns })
        })
    }
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.iter())
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut row = out.serialize_map(None)?;
        if let Some(time) = self.time {
            row.serialize_entry("time", time)?;
        }
        for (column, value) in self.columns.iter().zip(self.values) {
            row.serialize_entry(&column.name, value)?;
        }
        row.end()
    }
}
