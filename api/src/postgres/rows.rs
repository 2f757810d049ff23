//! A result's columns and rows, as text or binary.

use std::fmt::Write;

use bytes::{BufMut, BytesMut};
use cougar_select::{Cell, OutputColumn, Row, Type};
use cougar_sql::value::{MICROS_PER_DAY, Value};
use jiff::SignedDuration;
use jiff::civil::date;
use pgwire::messages::data::{DataRow, FieldDescription, RowDescription};

use super::failure::without_nul;

/// The start of 2000, from which PostgreSQL counts.
pub(super) const EPOCH_MICROS: i64 = 10_957 * MICROS_PER_DAY;

/// Which values are binary: none, all by one code, or each by its own.
#[derive(Default)]
pub(super) struct Formats(pub Vec<i16>);

impl Formats {
    pub fn is_binary(&self, place: usize) -> bool {
        self.0.get(if self.0.len() == 1 { 0 } else { place }) == Some(&1)
    }
}

pub(super) fn description(columns: &[OutputColumn], formats: &Formats) -> RowDescription {
    let field = |(place, column): (usize, &OutputColumn)| {
        let bytes = match column.of_type {
            Type::Text => -1,
            Type::Boolean => 1,
            Type::Date => 4,
            _ => 8,
        };
        let (name, oid) = (without_nul(&column.name), column.of_type.in_postgres().0);
        FieldDescription::new(name, 0, 0, oid, bytes, -1, formats.is_binary(place).into())
    };
    RowDescription::new(columns.iter().enumerate().map(field).collect())
}

pub(super) fn data(row: Row<'_>, formats: &Formats) -> DataRow {
    let (mut out, mut count) = (BytesMut::with_capacity(128), 0);
    for cell in row.cells() {
        let start = out.len();
        out.put_i32(-1);
        if !cell.value.is_null() {
            if formats.is_binary(count) {
                binary(&cell, &mut out)
            } else {
                text(&cell, &mut out)
            }
            let length = (out.len() - start - 4) as i32;
            out[start..start + 4].copy_from_slice(&length.to_be_bytes());
        }
        count += 1;
    }
    DataRow::new(out, count as i16)
}

fn binary(cell: &Cell, out: &mut BytesMut) {
    match cell.value {
        Value::Bool(flag) => out.put_u8(flag.into()),
        Value::Int(number) => out.put_i64(number as i64),
        Value::Float(number) => out.put_f64(number),
        Value::Time(micros) => match micros.saturating_sub(EPOCH_MICROS) {
            since if cell.of_type == Type::Date => {
                out.put_i32(since.div_euclid(MICROS_PER_DAY) as i32)
            }
            since => out.put_i64(since),
        },
        _ => text(cell, out),
    }
}

fn text(cell: &Cell, out: &mut BytesMut) {
    let written = match cell.value {
        Value::Bool(flag) => out.write_char(if flag { 't' } else { 'f' }),
        Value::Time(micros) => time(micros, cell.of_type, out),
        ref other => write!(out, "{other}"),
    };
    written.expect("a buffer grows as it must");
}

fn time(micros: i64, of_type: Type, out: &mut BytesMut) -> std::fmt::Result {
    let time = date(1970, 1, 1).at(0, 0, 0, 0).saturating_add(SignedDuration::from_micros(micros));
    let (year, era) = if time.year() > 0 { (time.year(), "") } else { (1 - time.year(), " BC") };
    let rest = match of_type {
        Type::Date => "-%m-%d",
        Type::LocalTimestamp => "-%m-%d %T%.f",
        _ => "-%m-%d %T%.f+00",
    };
    write!(out, "{year:04}{}{era}", time.strftime(rest))
}
