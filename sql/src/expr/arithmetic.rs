//! `+ - * / %`. Overflow and division by zero give NULL.

use jiff::Timestamp;

use super::kernel::{mistyped, try_zip};
use super::{Built, Expr, Operation};
use crate::batch::{Column, Values};
use crate::value::{DataType, Value};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// A float that a column may hold. Adding zero turns -0 into 0, so that the two are one key.
#[inline]
pub(super) fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value + 0.0)
}

fn shifted(micros: i64, by: i64) -> Option<i64> {
    micros.checked_add(by).filter(|micros| Timestamp::from_microsecond(*micros).is_ok())
}

impl Expr {
    pub fn arithmetic(self, arithmetic: Arithmetic, right: Self) -> Built {
        if self.data_type == DataType::Time || right.data_type == DataType::Time {
            return self.date_arithmetic(arithmetic, right);
        }
        let (left, right) = (self.into_number()?, right.into_number()?);
        let whole = arithmetic != Arithmetic::Divide
            && (left.data_type, right.data_type) == (DataType::Int, DataType::Int);
        let data_type = if whole { DataType::Int } else { DataType::Float };
        let operands = [left.coerce(data_type)?, right.coerce(data_type)?];
        Self::apply(Operation::Arithmetic(arithmetic), operands, data_type)
    }

    /// A time plus a fixed length.
    pub(super) fn shift(self, micros: i64) -> Built {
        let by = Self::constant(Value::Int(micros.into()), DataType::Int);
        let operands = [self.coerce(DataType::Time)?, by];
        Self::apply(Operation::Arithmetic(Arithmetic::Add), operands, DataType::Time)
    }
}

impl Arithmetic {
    pub(super) fn row(self, left: &Value, right: &Value) -> Value {
        let result = match (left, right) {
            (&Value::Int(left), &Value::Int(right)) => match self {
                Self::Add => left.checked_add(right),
                Self::Subtract => left.checked_sub(right),
                Self::Multiply => left.checked_mul(right),
                Self::Remainder => (right != 0).then(|| left.wrapping_rem(right)),
                Self::Divide => mistyped(),
            }
            .map(Value::Int),
            (&Value::Time(micros), &Value::Int(by)) => {
                i64::try_from(by).ok().and_then(|by| shifted(micros, by)).map(Value::Time)
            }
            _ => left.as_f64().zip(right.as_f64()).and_then(|(left, right)| {
                let result = match self {
                    Self::Add => left + right,
                    Self::Subtract => left - right,
                    Self::Multiply => left * right,
                    Self::Divide => left / right,
                    Self::Remainder => left % right,
                };
                finite(result).map(Value::Float)
            }),
        };
        result.unwrap_or_default()
    }

    pub(super) fn batch(self, left: &Values, right: &Values) -> Column {
        use Values::{Float, Int, Time};
        match (left, right) {
            (Int(left), Int(right)) => match self {
                Self::Add => try_zip(left, right, Int, i64::checked_add),
                Self::Subtract => try_zip(left, right, Int, i64::checked_sub),
                Self::Multiply => try_zip(left, right, Int, i64::checked_mul),
                Self::Remainder => {
                    try_zip(left, right, Int, |a, b| (b != 0).then(|| a.wrapping_rem(b)))
                }
                Self::Divide => mistyped(),
            },
            (Float(left), Float(right)) => match self {
                Self::Add => try_zip(left, right, Float, |a, b| finite(a + b)),
                Self::Subtract => try_zip(left, right, Float, |a, b| finite(a - b)),
                Self::Multiply => try_zip(left, right, Float, |a, b| finite(a * b)),
                Self::Divide => try_zip(left, right, Float, |a, b| finite(a / b)),
                Self::Remainder => try_zip(left, right, Float, |a, b| finite(a % b)),
            },
            (Time(micros), Int(by)) => try_zip(micros, by, Time, shifted),
            _ => mistyped(),
        }
    }
}
