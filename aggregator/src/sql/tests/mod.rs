//! SQL as users meet it: text in, text out.

mod batches;
mod expressions;
mod limits;
mod statements;

use crate::catalog::{Applied, Catalog, Formats, Stream, StreamColumn};
use crate::expr::Expr;
use crate::sql::{SqlError, projection};
use crate::value::{DataType, Field};

/// The real formats live in a crate above this one. This does what the catalog relies on: it
/// refuses some options, supplies columns for `access`, and finds the time column.
struct FewFormats;

impl Formats for FewFormats {
    fn complete(&self, stream: &mut Stream) -> Result<(), String> {
        match stream.options.get("format").map(String::as_str) {
            Some("access") if stream.columns.is_empty() => {
                let column = |(name, data_type): (&str, _)| StreamColumn {
                    name: name.into(),
                    data_type,
                    from: None,
                };
                let columns =
                    [("ts", DataType::Time), ("agent", DataType::Text), ("status", DataType::Int)];
                stream.columns = columns.map(column).into();
            }
            Some("xml") => return Err("there is no format \"xml\"".into()),
            _ => {}
        }
        let time = stream.options.get("time");
        stream.time = stream.columns.iter().position(|column| Some(&column.name) == time);
        Ok(())
    }
}

fn apply(catalog: &Catalog, sql: &str) -> Result<Applied, SqlError> {
    catalog.apply(sql, &FewFormats)
}

/// Two fields of each type.
fn fields() -> Vec<Field> {
    use DataType::{Bool, Float, Int, Text, Time};
    let types = [Int, Int, Float, Float, Text, Text, Bool, Bool, Time, Time];
    let names = ["i", "j", "x", "y", "s", "t", "p", "q", "ts", "seen"];
    names
        .into_iter()
        .zip(types)
        .map(|(name, data_type)| Field { name: name.into(), data_type })
        .collect()
}

fn expression(text: &str) -> Result<Expr, SqlError> {
    Ok(projection(&format!("{text} AS result"), &fields())?.remove(0).1)
}
