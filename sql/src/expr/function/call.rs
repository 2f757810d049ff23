//! Runs a function that is written for one value over a batch: once for each dictionary entry when
//! its only varying argument is text, else once for each row.

use std::sync::Arc;

use jiff::tz::TimeZone;
use regex::Regex;

use crate::batch::{Column, Values};
use crate::expr::dictionary::Dictionary;
use crate::expr::{Built, Expr, Operation, kernel};
use crate::value::{DataType, Value};

/// A function of values that are not NULL. `None` is NULL. The result may borrow from the
/// arguments or from the buffer, which starts empty, so no call needs to allocate.
pub(in crate::expr) type Run = for<'a> fn(Arguments<'a>, &'a mut String) -> Option<Scalar<'a>>;

#[derive(Debug, Clone, Copy)]
pub(in crate::expr) enum Scalar<'a> {
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(&'a str),
    Time(i64),
}

#[derive(Clone, Copy)]
pub(in crate::expr) struct Arguments<'a> {
    pub values: &'a [Scalar<'a>],
    pub regex: Option<&'a Regex>,
    pub zone: Option<&'a TimeZone>,
}

#[derive(Debug, Clone)]
pub(in crate::expr) struct Call {
    pub name: &'static str,
    run: Run,
    /// Compiled from constant arguments, which stay among the operands.
    regex: Option<Regex>,
    pub zone: Option<TimeZone>,
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl<'a> Arguments<'a> {
    pub fn text(&self, index: usize) -> Option<&'a str> {
        match self.values.get(index)? {
            Scalar::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn float(&self, index: usize) -> Option<f64> {
        match self.values.get(index)? {
            Scalar::Float(value) => Some(*value),
            _ => None,
        }
    }

    pub fn time(&self, index: usize) -> Option<i64> {
        match self.values.get(index)? {
            Scalar::Time(micros) => Some(*micros),
            _ => None,
        }
    }

    pub fn integer(&self, index: usize) -> Option<i128> {
        match self.values.get(index)? {
            Scalar::Int(value) => Some(*value),
            _ => None,
        }
    }
}

impl<'a> Scalar<'a> {
    fn of(value: &'a Value) -> Option<Self> {
        match value {
            Value::Bool(value) => Some(Self::Bool(*value)),
            Value::Int(value) => Some(Self::Int(*value)),
            Value::Float(value) => Some(Self::Float(*value)),
            Value::Text(text) => Some(Self::Text(text)),
            Value::Time(micros) => Some(Self::Time(*micros)),
            Value::Null | Value::Top(_) => None,
        }
    }

    fn at(column: &'a Column, row: usize) -> Self {
        match &column.values {
            Values::Bool(all) => Self::Bool(all[row]),
            Values::Int(all) => Self::Int(all[row].into()),
            Values::Float(all) => Self::Float(all[row]),
            Values::Text(all) => Self::Text(all.get(row)),
            Values::Time(all) => Self::Time(all[row]),
        }
    }
}

impl From<Scalar<'_>> for Value {
    fn from(scalar: Scalar<'_>) -> Self {
        match scalar {
            Scalar::Bool(value) => Self::Bool(value),
            Scalar::Int(value) => Self::Int(value),
            Scalar::Float(value) => Self::Float(value),
            Scalar::Text(text) => Self::Text(text.to_owned()),
            Scalar::Time(micros) => Self::Time(micros),
        }
    }
}

impl Call {
    /// Calls with one `name` must do the same thing: that is how expressions are compared.
    pub fn new(name: &'static str, run: Run) -> Self {
        Self { name, run, regex: None, zone: None }
    }

    pub(super) fn with_regex(self, regex: Regex) -> Self {
        Self { regex: Some(regex), ..self }
    }

    pub(super) fn with_zone(self, zone: TimeZone) -> Self {
        Self { zone: Some(zone), ..self }
    }

    pub(super) fn over(self, arguments: Vec<Expr>, takes: &[DataType], gives: DataType) -> Built {
        let arguments: Result<Vec<_>, _> = arguments
            .into_iter()
            .zip(takes)
            .map(|(argument, wanted)| argument.coerce(*wanted))
            .collect();
        Expr::apply(Operation::Call(self), arguments?, gives)
    }

    fn once<'a>(&'a self, values: &'a [Scalar<'a>], buffer: &'a mut String) -> Option<Scalar<'a>> {
        buffer.clear();
        (self.run)(
            Arguments { values, regex: self.regex.as_ref(), zone: self.zone.as_ref() },
            buffer,
        )
    }

    pub fn row(&self, operands: &[Value]) -> Value {
        let values: Option<Vec<_>> = operands.iter().map(Scalar::of).collect();
        values
            .and_then(|values| self.once(&values, &mut String::new()).map(Value::from))
            .unwrap_or_default()
    }

    pub fn batch(&self, operands: &[Arc<Column>], data_type: DataType, rows: usize) -> Column {
        let mut values: Vec<_> = operands.iter().map(|operand| Scalar::at(operand, 0)).collect();
        let varying: Vec<usize> =
            (0..operands.len()).filter(|index| operands[*index].len() > 1).collect();
        let (mut results, mut buffer) = (Results::new(data_type), String::new());
        if let [index] = varying[..]
            && let Values::Text(texts) = &operands[index].values
            && texts.dictionary.len() <= rows
        {
            for entry in texts.dictionary.iter() {
                values[index] = Scalar::Text(entry);
                results.push(self.once(&values, &mut buffer));
            }
            return kernel::gather(results.finish(), &texts.codes);
        }
        for row in 0..rows {
            varying.iter().for_each(|index| values[*index] = Scalar::at(&operands[*index], row));
            results.push(self.once(&values, &mut buffer));
        }
        results.finish()
    }
}

enum Results {
    Text { dictionary: Dictionary, codes: Vec<u32>, valid: Vec<bool> },
    Other(Column),
}

impl Results {
    fn new(data_type: DataType) -> Self {
        match data_type {
            DataType::Text => Self::Text {
                dictionary: Dictionary::default(),
                codes: Vec::new(),
                valid: Vec::new(),
            },
            _ => Self::Other(Column::from_values(data_type, [])),
        }
    }

    fn push(&mut self, result: Option<Scalar<'_>>) {
        match self {
            Self::Text { dictionary, codes, valid } => {
                let text = if let Some(Scalar::Text(text)) = result { text } else { "" };
                codes.push(dictionary.code(text));
                valid.push(result.is_some());
            }
            Self::Other(column) => column.push(&result.map_or(Value::Null, Value::from)),
        }
    }

    fn finish(self) -> Column {
        match self {
            Self::Text { dictionary, codes, valid } => {
                kernel::with_validity(dictionary.into_values(codes), valid)
            }
            Self::Other(column) => column,
        }
    }
}
