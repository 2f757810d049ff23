//! A stream's definition: its columns, and how lines become them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::batch::{Batch, Column};
use crate::syntax::statement::ColumnDefinition;
use crate::value::{DataType, Field};

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Stream {
    pub id: u64,
    pub name: String,
    /// The present definition, as a statement that would create it.
    pub sql: String,
    /// Columns are added at the end, and one that is dropped keeps its place, so an index stays good.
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
    /// Without one, it reads the field that has its name.
    pub from: Option<Origin>,
}

/// Where a column's values come from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Something known about a line that is not in it, such as its host.
    Label(String),
    /// The whole record.
    Line {},
    /// A JSON Pointer, or a field's or regex group's name. Only this is stored as plain text, so a
    /// release that knows no other kind refuses the others.
    #[serde(untagged)]
    Field(String),
}

impl StreamColumn {
    /// The name or JSON Pointer of the field that it reads, if it reads one.
    pub fn field(&self) -> Option<&str> {
        match &self.from {
            None => Some(&self.name),
            Some(Origin::Field(field)) => Some(field),
            Some(_) => None,
        }
    }
}

/// What the catalog needs to know about formats, which live in another crate.
pub trait Formats: Sync {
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

    /// The columns that have not been dropped, each with its index.
    pub fn present_columns(&self) -> impl Iterator<Item = (usize, &StreamColumn)> {
        self.columns.iter().enumerate().filter(|(_, column)| !column.is_dropped())
    }

    /// The stream that its SQL would create, where dropped columns have no place.
    #[must_use]
    pub fn without_dropped(&self) -> Self {
        Self {
            columns: self.present_columns().map(|(_, column)| column.clone()).collect(),
            time: self.present_columns().position(|(index, _)| Some(index) == self.time),
            ..self.clone()
        }
    }

    /// Gives a batch that was read under another definition the types of this one.
    pub fn conform(&self, mut batch: Batch) -> Batch {
        for (column, wanted) in batch.columns.iter_mut().zip(&self.columns) {
            if column.data_type() != wanted.data_type && !wanted.is_dropped() {
                *column = Column::cast(column, wanted.data_type);
            }
        }
        batch
    }

    /// A statement that creates a stream with these columns and options.
    pub fn to_sql(&self) -> String {
        let mut sql = format!("CREATE STREAM {}", identifier(&self.name));
        if !self.columns.is_empty() {
            let columns: Vec<_> = self.present_columns().map(|(_, it)| format!("  {it}")).collect();
            sql += &format!(" (\n{}\n)", columns.join(",\n"));
        }
        if !self.options.is_empty() {
            let option = |(name, value): (&String, &String)| {
                format!("{} = {}", identifier(name), quoted(value, '\''))
            };
            let options: Vec<_> = self.options.iter().map(option).collect();
            sql += &format!(" WITH ({})", options.join(", "));
        }
        sql
    }
}

impl StreamColumn {
    /// What keeps a dropped column's place. No statement can spell its name.
    pub const DROPPED: Self = Self { name: String::new(), data_type: DataType::Bool, from: None };

    pub fn is_dropped(&self) -> bool {
        self.name.is_empty()
    }
}

/// Gives a batch of a stream's present columns NULL at the indexes of those that are `dropped`.
pub fn with_dropped(mut batch: Batch, dropped: &[usize]) -> Batch {
    for index in dropped {
        let nulls = Column::nulls(StreamColumn::DROPPED.data_type, batch.rows());
        batch.columns.insert(*index, Arc::new(nulls));
    }
    batch
}

impl From<ColumnDefinition> for StreamColumn {
    fn from(column: ColumnDefinition) -> Self {
        Self { name: column.name.text, data_type: column.data_type, from: column.from }
    }
}

impl fmt::Display for StreamColumn {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", identifier(&self.name), self.data_type)?;
        self.from.iter().try_for_each(|from| write!(out, " FROM {from}"))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(field) => write!(out, "{}", quoted(field, '\'')),
            Self::Label(label) => write!(out, "LABEL {}", quoted(label, '\'')),
            Self::Line {} => write!(out, "LINE"),
        }
    }
}

fn quoted(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
}

/// A name as SQL, in double quotes if it would not read back as itself without them.
pub fn identifier(name: &str) -> String {
    let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !name.starts_with(|first: char| first.is_ascii_digit());
    if plain { name.to_owned() } else { quoted(name, '"') }
}
