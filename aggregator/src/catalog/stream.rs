//! A stream's definition: its columns, and how lines become them.

use std::collections::BTreeMap;

use crate::value::{DataType, Field};

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Stream {
    pub id: u64,
    pub name: String,
    /// The present definition, as a statement that would create it.
    pub sql: String,
    /// Columns are only ever added at the end, so an index stays good.
    pub columns: Vec<StreamColumn>,
    /// The index of the column with the event's time. Without one, it is the time of arrival.
    pub time: Option<usize>,
    /// Names are in lower case; values are as written, without their quotes.
    pub options: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StreamColumn {
    pub name: String,
    pub data_type: DataType,
    /// A JSON Pointer, or a field's or regex group's name, where that differs from `name`.
    pub from: Option<String>,
}

/// What the catalog needs to know about formats, which live in another crate.
pub trait Formats {
    /// Checks a new stream's options, and completes it with its format's own columns and its time
    /// column. It gets the columns as declared, maybe none, and no `time`.
    fn complete(&self, stream: &mut Stream) -> Result<(), String>;
}

impl Stream {
    /// The columns, as a scope for expressions.
    pub fn fields(&self) -> Vec<Field> {
        let field = |column: &StreamColumn| Field {
            name: column.name.clone(),
            data_type: column.data_type,
        };
        self.columns.iter().map(field).collect()
    }
}
