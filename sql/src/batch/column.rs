//! One typed column, with its NULLs.

use std::sync::Arc;

use super::Strings;
use crate::expr::Expr;
use crate::value::{DataType, Value};

#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    /// A NULL row holds an arbitrary value, so that loops need not branch on it.
    pub values: Values,
    /// Which rows are not NULL; `None` when all are.
    pub valid: Option<Vec<bool>>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Values {
    Bool(Vec<bool>),
    Int(Vec<i64>),
    /// Always finite: what would be infinite or NaN is NULL.
    Float(Vec<f64>),
    Text(Texts),
    Time(Vec<i64>),
}

/// Text as codes into a dictionary, so that work on a value is done once however often it occurs.
///
/// Every code, a NULL row's too, names an entry. Entries may repeat: equal codes mean equal text,
/// but not the reverse.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Texts {
    pub dictionary: Strings,
    pub codes: Vec<u32>,
}

impl Texts {
    #[inline]
    pub fn get(&self, row: usize) -> &str {
        self.dictionary.get(self.codes[row])
    }
}

impl From<Values> for Column {
    fn from(values: Values) -> Self {
        Self { values, valid: None }
    }
}

impl Column {
    pub fn nulls(data_type: DataType, rows: usize) -> Self {
        let values = match data_type {
            DataType::Bool | DataType::Top => Values::Bool(vec![false; rows]),
            DataType::Int => Values::Int(vec![0; rows]),
            DataType::Float => Values::Float(vec![0.0; rows]),
            DataType::Time => Values::Time(vec![0; rows]),
            DataType::Text => {
                Values::Text(Texts { dictionary: Strings::from_iter([""]), codes: vec![0; rows] })
            }
        };
        Self { values, valid: Some(vec![false; rows]) }
    }

    /// A column of `data_type`, NULL wherever a value does not fit it.
    pub fn from_values(data_type: DataType, values: impl IntoIterator<Item = Value>) -> Self {
        let mut column = Self::nulls(data_type, 0);
        values.into_iter().for_each(|value| column.push(&value));
        column.valid.take_if(|valid| valid.iter().all(|valid| *valid));
        column
    }

    /// Appends a row, which is NULL if `value` does not fit the column.
    pub fn push(&mut self, value: &Value) {
        fn put<T: Default>(values: &mut Vec<T>, value: Option<T>) -> bool {
            let fits = value.is_some();
            values.push(value.unwrap_or_default());
            fits
        }
        let rows = self.len();
        let fits = match (&mut self.values, value) {
            (Values::Bool(all), Value::Bool(value)) => put(all, Some(*value)),
            (Values::Bool(all), _) => put(all, None),
            (Values::Int(all), Value::Int(value)) => put(all, i64::try_from(*value).ok()),
            (Values::Time(all), Value::Time(value)) => put(all, Some(*value)),
            (Values::Int(all) | Values::Time(all), _) => put(all, None),
            (Values::Float(all), _) => put(all, value.as_f64().filter(|value| value.is_finite())),
            (Values::Text(all), Value::Text(text)) => {
                put(&mut all.codes, Some(all.dictionary.push(text)))
            }
            (Values::Text(all), _) => {
                if all.dictionary.is_empty() {
                    all.dictionary.push("");
                }
                put(&mut all.codes, None)
            }
        };
        if !fits || self.valid.is_some() {
            self.valid.get_or_insert_with(|| vec![true; rows]).push(fits);
        }
    }

    pub fn data_type(&self) -> DataType {
        match self.values {
            Values::Bool(_) => DataType::Bool,
            Values::Int(_) => DataType::Int,
            Values::Float(_) => DataType::Float,
            Values::Text(_) => DataType::Text,
            Values::Time(_) => DataType::Time,
        }
    }

    pub fn len(&self) -> usize {
        match &self.values {
            Values::Bool(all) => all.len(),
            Values::Int(all) | Values::Time(all) => all.len(),
            Values::Float(all) => all.len(),
            Values::Text(all) => all.codes.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn is_valid(&self, row: usize) -> bool {
        self.valid.as_ref().is_none_or(|valid| valid[row])
    }

    pub fn is_all_null(&self) -> bool {
        self.valid.as_ref().is_some_and(|valid| !valid.contains(&true))
    }

    /// Whether a predicate holds in `row`: true, and not NULL.
    #[inline]
    pub fn is_true(&self, row: usize) -> bool {
        matches!(&self.values, Values::Bool(all) if all[row]) && self.is_valid(row)
    }

    pub fn value(&self, row: usize) -> Value {
        match &self.values {
            _ if !self.is_valid(row) => Value::Null,
            Values::Bool(all) => Value::Bool(all[row]),
            Values::Int(all) => Value::Int(all[row].into()),
            Values::Float(all) => Value::Float(all[row]),
            Values::Text(all) => Value::Text(all.get(row).to_owned()),
            Values::Time(all) => Value::Time(all[row]),
        }
    }

    /// The rows that `picks` name.
    #[must_use]
    pub fn gather(self, picks: &[u32]) -> Self {
        crate::expr::kernel::gather(self, picks)
    }

    /// As [`gather`](Self::gather), and no text of any other row stays in its dictionary.
    #[must_use]
    pub fn only(self, picks: &[u32]) -> Self {
        const UNUSED: u32 = u32::MAX;
        let Self { mut values, valid } = self.gather(picks);
        if let Values::Text(Texts { dictionary, codes }) = &mut values {
            let (mut kept, mut renamed) = (Strings::default(), vec![UNUSED; dictionary.len()]);
            for (row, code) in codes.iter_mut().enumerate() {
                if valid.as_ref().is_some_and(|valid| !valid[row]) {
                    *code = 0;
                    continue;
                }
                let new = &mut renamed[*code as usize];
                if *new == UNUSED {
                    *new = kept.push(dictionary.get(*code));
                }
                *code = *new;
            }
            *dictionary = if kept.is_empty() { Strings::from_iter([""]) } else { kept };
        }
        Self { values, valid }
    }

    /// As CAST makes it, or NULL if there is no such cast.
    pub fn cast(column: &Arc<Self>, wanted: DataType) -> Arc<Self> {
        match Expr::column(0, column.data_type()).cast(wanted) {
            Ok(cast) => cast.eval(std::slice::from_ref(column), column.len()),
            Err(_) => Arc::new(Self::nulls(wanted, column.len())),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let values = match &self.values {
            Values::Bool(all) => all.capacity(),
            Values::Text(all) => all.dictionary.heap_bytes() + all.codes.capacity() * 4,
            Values::Int(all) | Values::Time(all) => all.capacity() * 8,
            Values::Float(all) => all.capacity() * 8,
        };
        values + self.valid.as_ref().map_or(0, Vec::capacity)
    }
}
