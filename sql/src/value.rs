//! Types and single values. Events travel as columns; a `Value` is for constants and answers.

use std::cmp::Ordering;
use std::fmt;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

/// Times are microseconds since the Unix epoch.
pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

/// A key or top-k value is cut to this many bytes, at a character's end.
pub const MAX_KEY_BYTES: usize = 8 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DataType {
    Bool,
    Int,
    Float,
    Text,
    Time,
    /// The list that `topk` or `histogram` gives. No column has this type.
    Top,
}

impl DataType {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Float)
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Bool => "BOOLEAN",
            Self::Int => "BIGINT",
            Self::Float => "DOUBLE",
            Self::Text => "TEXT",
            Self::Time => "TIMESTAMP",
            Self::Top => "LIST",
        })
    }
}

/// A name that an expression can refer to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub data_type: DataType,
}

#[derive(Debug, Clone, PartialEq, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    /// Wider than a column's integers, because sums do not overflow.
    Int(i128),
    Float(f64),
    Text(String),
    Time(i64),
    Top(Vec<TopItem>),
}

/// One entry of a `topk` list. The true count lies in `count ..= count + error`.
///
/// A histogram's bucket is one too: its `value` is its bound, and its `error` is NULL.
#[derive(Debug, Clone, PartialEq)]
pub struct TopItem {
    pub value: Value,
    pub count: Value,
    pub error: Value,
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Int(value) => Some(value as f64),
            Self::Float(value) => Some(value),
            _ => None,
        }
    }

    /// As a column can hold it: a list becomes JSON text.
    #[must_use]
    pub fn into_cell(self) -> Self {
        match self {
            Self::Top(_) => Self::Text(serde_json::to_string(&self).expect("it is plain data")),
            other => other,
        }
    }

    /// The order of two values of one type, with NULL last as in PostgreSQL.
    pub fn order(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(b).unwrap_or_else(|| a.total_cmp(b)),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Time(a), Self::Time(b)) => a.cmp(b),
            _ => self.is_null().cmp(&other.is_null()),
        }
    }

    /// Memory that the value holds beyond its own size.
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.capacity(),
            Self::Top(items) => {
                items.iter().map(|item| size_of::<TopItem>() + item.value.heap_bytes()).sum()
            }
            _ => 0,
        }
    }
}

/// The text of a value, as in a cast or a CSV cell. NULL is empty.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Bool(value) => value.fmt(out),
            Self::Int(value) => value.fmt(out),
            Self::Float(value) => value.fmt(out),
            Self::Text(text) => text.fmt(out),
            Self::Time(micros) => match jiff::Timestamp::from_microsecond(*micros) {
                Ok(time) => time.fmt(out),
                Err(_) => micros.fmt(out),
            },
            Self::Top(items) => items.iter().enumerate().try_for_each(|(index, item)| {
                let separator = if index == 0 { "" } else { ", " };
                write!(out, "{separator}{} ({})", item.value, item.count)
            }),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_none(),
            Self::Bool(value) => out.serialize_bool(*value),
            Self::Int(value) => out.serialize_i128(*value),
            Self::Float(value) => out.serialize_f64(*value),
            Self::Text(text) => out.serialize_str(text),
            Self::Time(_) => out.collect_str(self),
            Self::Top(items) => items.serialize(out),
        }
    }
}

impl Serialize for TopItem {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (mut item, is_bucket) = (out.serialize_map(None)?, self.error.is_null());
        item.serialize_entry(if is_bucket { "le" } else { "value" }, &self.value)?;
        item.serialize_entry("count", &self.count)?;
        if !is_bucket {
            item.serialize_entry("error", &self.error)?;
        }
        item.end()
    }
}
