//! The result of a statement.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::Arc;

use cougar_aggregator::memory::Reservation;
use cougar_aggregator::query::Approximation;
use cougar_sql::batch::Column;
use cougar_sql::value::Value;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::Type;

#[derive(Debug)]
pub struct Selection {
    pub columns: Vec<OutputColumn>,
    pub warnings: Vec<String>,
    /// Whether one of those is that some partition did not give its latest events.
    pub lacks_partitions: bool,
    /// Whether a view that it read is still being filled from the log.
    pub is_filling: bool,
    /// Each with its number of rows.
    pub(crate) chunks: Vec<(Vec<Arc<Column>>, usize)>,
    /// The rows count against the budget until the reply has been sent.
    pub(crate) _memory: Reservation,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct OutputColumn {
    /// No two of a statement's are the same.
    pub name: String,
    #[serde(rename = "type")]
    pub of_type: Type,
    /// `None` if it is exact.
    #[serde(skip)]
    pub relative_error: Option<f64>,
}

/// Gives a repeated name a number, as in `sum`, `sum_2`.
pub(crate) fn make_names_unique(columns: &mut [OutputColumn]) {
    let written = HashSet::<String>::from_iter(columns.iter().map(|column| column.name.clone()));
    let mut counts = BTreeMap::<String, usize>::new();
    for column in columns {
        let count = counts.entry(column.name.clone()).or_default();
        *count += 1;
        while *count > 1 && written.contains(&format!("{}_{count}", column.name)) {
            *count += 1;
        }
        if *count > 1 {
            column.name = format!("{}_{count}", column.name);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    described: &'a [OutputColumn],
    columns: &'a [Arc<Column>],
    row: usize,
}

/// Displays as in a CSV file, with NULL empty.
#[derive(Debug, Clone, PartialEq)]
pub struct Cell {
    pub value: Value,
    pub of_type: Type,
}

impl Selection {
    pub fn len(&self) -> usize {
        self.chunks.iter().map(|(_, rows)| rows).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> + Send {
        self.rows_from(0)
    }

    /// Passes over whole chunks, so that reading a result in pages does not take its length squared.
    pub fn rows_from(&self, mut skipped: usize) -> impl Iterator<Item = Row<'_>> + Send {
        let described = self.columns.as_slice();
        self.chunks.iter().flat_map(move |(columns, rows)| {
            let first = skipped.min(*rows);
            skipped -= first;
            (first..*rows).map(move |row| Row { described, columns, row })
        })
    }

    pub fn approximate(&self) -> BTreeMap<&str, Approximation> {
        let errors = self.columns.iter().filter_map(|column| {
            Some((column.name.as_str(), Approximation { relative_error: column.relative_error? }))
        });
        errors.collect()
    }
}

impl Row<'_> {
    pub fn cells(self) -> impl Iterator<Item = Cell> {
        let columns = self.columns.iter().zip(self.described);
        columns.map(move |(column, it)| Cell { value: column.value(self.row), of_type: it.of_type })
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value {
            Value::Time(micros) => self.of_type.time_kind().text(micros).fmt(out),
            _ => self.value.fmt(out),
        }
    }
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.value {
            Value::Time(_) => out.collect_str(self),
            _ => self.value.serialize(out),
        }
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut row = out.serialize_map(None)?;
        for (column, cell) in self.described.iter().zip(self.cells()) {
            row.serialize_entry(&column.name, &cell)?;
        }
        row.end()
    }
}
