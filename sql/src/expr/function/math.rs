//! Functions of numbers. Powers and logarithms give a DOUBLE, and the rest their argument's type.

use std::sync::Arc;

use super::{Arguments, Scalar};
use crate::batch::{Column, Values};
use crate::expr::arithmetic::finite;
use crate::expr::kernel::{mistyped, try_map, try_zip};
use crate::expr::{Arithmetic, Built, Expr, Operation};
use crate::value::{DataType, Value};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::expr) enum Math {
    Abs,
    Floor,
    Ceil,
    Trunc,
    Sign,
    Round,
}

pub(super) fn abs(arguments: Vec<Expr>) -> Built {
    Math::Abs.of(arguments)
}

pub(super) fn floor(arguments: Vec<Expr>) -> Built {
    Math::Floor.of(arguments)
}

pub(super) fn ceil(arguments: Vec<Expr>) -> Built {
    Math::Ceil.of(arguments)
}

pub(super) fn trunc(arguments: Vec<Expr>) -> Built {
    Math::Trunc.of(arguments)
}

pub(super) fn sign(arguments: Vec<Expr>) -> Built {
    Math::Sign.of(arguments)
}

pub(super) fn remainder(mut arguments: Vec<Expr>) -> Built {
    arguments.remove(0).arithmetic(Arithmetic::Remainder, arguments.remove(0))
}

pub(super) fn power<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let exponent = arguments.float(1)?;
    real(arguments, |base| base.powf(exponent))
}

pub(super) fn real(arguments: Arguments<'_>, function: impl Fn(f64) -> f64) -> Option<Scalar<'_>> {
    finite(function(arguments.float(0)?)).map(Scalar::Float)
}

/// From 1 to `count` between the ends, which may descend; 0 before them, and `count + 1` after.
pub(super) fn width_bucket<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let (number, low, high) = (arguments.float(0)?, arguments.float(1)?, arguments.float(2)?);
    let count = arguments.integer(3).filter(|count| (1..=i32::MAX.into()).contains(count))?;
    let place = finite(count as f64 * (number - low) / (high - low))?;
    Some(Scalar::Int(place.floor().clamp(-1.0, count as f64) as i128 + 1))
}

fn sign_of(value: f64) -> Option<f64> {
    Some(if value == 0.0 { 0.0 } else { value.signum() })
}

pub(super) fn round(mut arguments: Vec<Expr>) -> Built {
    let digits = if arguments.len() == 2 { arguments.pop() } else { None };
    arguments.push(
        digits.unwrap_or(Expr::constant(Value::Int(0), DataType::Int)).coerce(DataType::Int)?,
    );
    Math::Round.of(arguments)
}

/// Halves go away from zero.
pub(super) fn round_float(value: f64, digits: i128) -> Option<f64> {
    /// A DOUBLE of this size or more has no fraction.
    const WHOLE: f64 = (1_u64 << 52) as f64;
    let scale = 10_f64.powi(digits.unsigned_abs().min(308) as i32);
    finite(match value * scale {
        _ if digits < -308 => 0.0,
        _ if digits < 0 => (value / scale).round() * scale,
        scaled if scaled.abs() < WHOLE => scaled.round() / scale,
        _ => value,
    })
}

fn round_integer(value: i128, digits: i128) -> Option<i128> {
    if digits >= 0 {
        return Some(value);
    }
    let Some(unit) = 10_i128.checked_pow(digits.unsigned_abs().min(64) as u32) else {
        return Some(0);
    };
    (value.checked_add(unit / 2 * value.signum())? / unit).checked_mul(unit)
}

impl Math {
    fn of(self, mut arguments: Vec<Expr>) -> Built {
        let number = arguments.remove(0).into_number()?;
        let data_type = number.data_type();
        if data_type == DataType::Int && matches!(self, Self::Floor | Self::Ceil | Self::Trunc) {
            return Ok(number);
        }
        arguments.insert(0, number);
        Expr::apply(Operation::Math(self), arguments, data_type)
    }

    pub fn row(self, operands: &[Value]) -> Value {
        use Value::{Float, Int};
        let result = match (self, operands) {
            (Self::Abs, [Int(value)]) => value.checked_abs().map(Int),
            (Self::Abs, [Float(value)]) => finite(value.abs()).map(Float),
            (Self::Floor, [Float(value)]) => finite(value.floor()).map(Float),
            (Self::Ceil, [Float(value)]) => finite(value.ceil()).map(Float),
            (Self::Trunc, [Float(value)]) => finite(value.trunc()).map(Float),
            (Self::Sign, [Int(value)]) => Some(Int(value.signum())),
            (Self::Sign, [Float(value)]) => sign_of(*value).map(Float),
            (Self::Round, [Int(value), Int(digits)]) => round_integer(*value, *digits).map(Int),
            (Self::Round, [Float(value), Int(digits)]) => round_float(*value, *digits).map(Float),
            _ => None,
        };
        result.unwrap_or_default()
    }

    pub fn batch(self, operands: &[Arc<Column>]) -> Column {
        use Values::{Float, Int};
        match (self, &operands[0].values, operands.get(1).map(|digits| &digits.values)) {
            (Self::Abs, Int(all), _) => try_map(all, Int, i64::checked_abs),
            (Self::Abs, Float(all), _) => try_map(all, Float, |value| finite(value.abs())),
            (Self::Floor, Float(all), _) => try_map(all, Float, |value| finite(value.floor())),
            (Self::Ceil, Float(all), _) => try_map(all, Float, |value| finite(value.ceil())),
            (Self::Trunc, Float(all), _) => try_map(all, Float, |value| finite(value.trunc())),
            (Self::Sign, Int(all), _) => try_map(all, Int, |value| Some(value.signum())),
            (Self::Sign, Float(all), _) => try_map(all, Float, sign_of),
            (Self::Round, Int(all), Some(Int(digits))) => {
                try_zip(all, digits, Int, |value, digits| {
                    round_integer(value.into(), digits.into())?.try_into().ok()
                })
            }
            (Self::Round, Float(all), Some(Int(digits))) => {
                try_zip(all, digits, Float, |value, digits| round_float(value, digits.into()))
            }
            _ => mistyped(),
        }
    }
}
