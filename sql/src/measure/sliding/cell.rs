//! Columns as the items that frames hold, and results as columns again.

use std::sync::Arc;

use crate::batch::{Column, Values};
use crate::codec::{Corrupt, Put, Reader};
use crate::expr::kernel::gather;
use crate::stored::Stored;
use crate::value::{DataType, Value};

/// A value that sorts and hashes, and is cheap to copy.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cell {
    Word(i64),
    Text(Arc<str>),
}

impl Cell {
    pub fn all(column: &Column, max_bytes: usize) -> Vec<Self> {
        let Values::Text(texts) = &column.values else {
            return words(column).into_iter().map(Self::Word).collect();
        };
        let cell = |text: &str| Self::Text(text[..text.floor_char_boundary(max_bytes)].into());
        let entries: Vec<Self> = texts.dictionary.iter().map(cell).collect();
        texts.codes.iter().map(|code| entries[*code as usize].clone()).collect()
    }

    pub fn value(&self, data_type: DataType) -> Value {
        match self {
            Self::Word(word) => from_word(*word, data_type),
            Self::Text(text) => Value::Text(text.to_string()),
        }
    }

    /// Its memory at worst: when no other row shares its value, and it has an entry in a table.
    pub fn extra_bytes(&self) -> usize {
        48 + if let Self::Text(text) = self { text.len() + 16 } else { 0 }
    }
}

impl Stored for Cell {
    fn store(&self, out: &mut Vec<u8>) {
        match self {
            Self::Word(word) => (false, *word).store(out),
            Self::Text(text) => {
                true.store(out);
                out.put_bytes(text.as_bytes());
            }
        }
    }

    fn load(stored: &mut Reader<'_>) -> Result<Self, Corrupt> {
        Ok(if bool::load(stored)? {
            Self::Text(stored.text()?.into())
        } else {
            Self::Word(stored.signed()?)
        })
    }
}

/// A column of `cells`, in which a text that repeats from row to row is held once.
pub fn cell_column(cells: Vec<Option<Cell>>, data_type: DataType) -> Column {
    let runs: Vec<_> = cells.chunk_by(|one, other| one == other).collect();
    let values =
        runs.iter().map(|run| run[0].as_ref().map_or(Value::Null, |cell| cell.value(data_type)));
    let rows = (0..).zip(&runs).flat_map(|(row, run)| std::iter::repeat_n(row, run.len()));
    gather(Column::from_values(data_type, values), &Vec::from_iter(rows))
}

/// Turns the bits of a DOUBLE into an integer that sorts as it does, and back.
pub fn sortable(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// Any column but text, as integers that sort as its values do.
pub fn words(column: &Column) -> Vec<i64> {
    match &column.values {
        Values::Bool(all) => all.iter().map(|flag| i64::from(*flag)).collect(),
        Values::Int(all) | Values::Time(all) => all.clone(),
        Values::Float(all) => {
            all.iter().map(|number| sortable((number + 0.0).to_bits() as i64)).collect()
        }
        Values::Text(_) => Vec::new(),
    }
}

pub fn from_word(word: i64, data_type: DataType) -> Value {
    match data_type {
        DataType::Bool => Value::Bool(word != 0),
        DataType::Float => Value::Float(f64::from_bits(sortable(word) as u64)),
        DataType::Time => Value::Time(word),
        _ => Value::Int(word.into()),
    }
}

pub fn doubles(column: &Column) -> Vec<f64> {
    match &column.values {
        Values::Float(all) => all.clone(),
        Values::Int(all) => all.iter().map(|number| *number as f64).collect(),
        _ => Vec::new(),
    }
}

/// NULL wherever a number is not finite.
pub fn double_column(mut numbers: Vec<f64>) -> Column {
    let all_finite = numbers.iter().fold(true, |all, number| all & number.is_finite());
    let clear = |number: &mut f64| number.is_finite() || std::mem::take(number).is_finite();
    let valid = (!all_finite).then(|| numbers.iter_mut().map(clear).collect());
    Column { values: Values::Float(numbers), valid }
}
