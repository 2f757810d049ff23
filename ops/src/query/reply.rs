//! A query's JSON reply, read so that columns keep their order and integers every digit.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct Reply<'a> {
    pub step: Option<String>,
    #[serde(borrow)]
    pub rows: Rows<'a>,
    pub approximate: BTreeMap<String, Approximation>,
    #[serde(default)]
    pub partial: Vec<String>,
}

#[derive(Deserialize)]
pub struct Approximation {
    pub relative_error: f64,
}

#[derive(Default)]
pub struct Rows<'a> {
    /// Empty if there are no rows.
    pub columns: Vec<String>,
    pub cells: Vec<Vec<Cell<'a>>>,
}

#[derive(Deserialize, Clone, Copy)]
pub struct Cell<'a>(#[serde(borrow)] &'a RawValue);

#[derive(Deserialize)]
pub struct TopItem<'a> {
    /// Or a histogram's bound.
    #[serde(borrow, alias = "le")]
    pub value: Cell<'a>,
    #[serde(borrow)]
    pub count: Cell<'a>,
}

impl<'a> Cell<'a> {
    pub fn json(self) -> &'a str {
        self.0.get()
    }

    pub fn is_null(self) -> bool {
        self.json() == "null"
    }

    pub fn number(self) -> Option<f64> {
        self.json().parse().ok()
    }

    pub fn top(self) -> Option<Vec<TopItem<'a>>> {
        serde_json::from_str(self.json()).ok()
    }

    /// A string without its quotes; anything else as it is written in JSON.
    pub fn text(self) -> String {
        serde_json::from_str(self.json()).unwrap_or_else(|_| self.json().to_owned())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Rows<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut rows = Self::default();
        for row in Vec::<&RawValue>::deserialize(input)? {
            let mut row = serde_json::Deserializer::from_str(row.get());
            let (columns, cells) =
                row.deserialize_map(ReplyRow).map_err(serde::de::Error::custom)?;
            if rows.cells.is_empty() {
                rows.columns = columns;
            } else if columns != rows.columns {
                return Err(serde::de::Error::custom("its rows have different columns"));
            }
            rows.cells.push(cells);
        }
        Ok(rows)
    }
}

struct ReplyRow;

impl<'de> Visitor<'de> for ReplyRow {
    type Value = (Vec<String>, Vec<Cell<'de>>);

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a row")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| map.next_entry::<String, Cell>().transpose()).collect()
    }
}
