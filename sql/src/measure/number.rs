//! The two kinds of number, so that a measure is written once for BIGINT and DOUBLE.
//!
//! Stored, an `i64` is a zigzag varint and an `f64` is its eight bytes, low first. An `i128` is
//! zigzagged too, and written as a varint of up to 19 bytes.

use std::cmp::Ordering;
use std::fmt::Debug;

use super::Widened;
use super::input::Input;
use crate::batch::Values;
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, Value};

pub(super) trait Scalar:
    Copy + Debug + Default + PartialOrd + Send + Sync + 'static
{
    /// Integers wrap. No real total overflows, but one read from damaged bytes may.
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn order(&self, other: &Self) -> Ordering;
    fn to_f64(self) -> f64;
    /// NULL for a DOUBLE that is not finite.
    fn value(self) -> Value;
    fn store(self, out: &mut Vec<u8>);
    fn load(stored: &mut Reader) -> Result<Self, Corrupt>;
}

/// What a column of numbers holds.
pub(super) trait Number: Scalar + for<'a> Input<Item<'a> = Self> {
    /// Wide enough for any sum.
    type Total: Scalar + From<Self>;
    /// Marks the sum of no rows. No real sum has this value.
    const NO_TOTAL: Self::Total;

    fn column(values: &Values) -> Option<&[Self]>;
    fn is_total(total: Self::Total) -> bool;
    /// `self - origin`, rounded only after the subtraction.
    fn offset_from(self, origin: Self) -> f64;
}

impl Number for i64 {
    type Total = i128;
    const NO_TOTAL: i128 = i128::MIN;

    #[inline]
    fn column(values: &Values) -> Option<&[i64]> {
        if let Values::Int(all) = values { Some(all) } else { None }
    }

    #[inline]
    fn is_total(total: i128) -> bool {
        total != Self::NO_TOTAL
    }

    #[inline]
    fn offset_from(self, origin: i64) -> f64 {
        self.checked_sub(origin).map_or_else(|| self as f64 - origin as f64, |offset| offset as f64)
    }
}

impl Number for f64 {
    type Total = f64;
    /// A sum that starts from +0 is never -0.
    const NO_TOTAL: f64 = -0.0;

    #[inline]
    fn column(values: &Values) -> Option<&[f64]> {
        if let Values::Float(all) = values { Some(all) } else { None }
    }

    #[inline]
    fn is_total(total: f64) -> bool {
        total.to_bits() != Self::NO_TOTAL.to_bits()
    }

    #[inline]
    fn offset_from(self, origin: f64) -> f64 {
        self - origin
    }
}

macro_rules! integer_arithmetic {
    () => {
        #[inline]
        fn plus(self, other: Self) -> Self {
            self.wrapping_add(other)
        }

        #[inline]
        fn minus(self, other: Self) -> Self {
            self.wrapping_sub(other)
        }

        #[inline]
        fn order(&self, other: &Self) -> Ordering {
            self.cmp(other)
        }

        fn to_f64(self) -> f64 {
            self as f64
        }
    };
}

impl Scalar for i64 {
    integer_arithmetic!();

    fn value(self) -> Value {
        Value::Int(self.into())
    }

    #[inline]
    fn store(self, out: &mut Vec<u8>) {
        out.put_signed(self);
    }

    #[inline]
    fn load(stored: &mut Reader) -> Result<Self, Corrupt> {
        stored.signed()
    }
}

impl Scalar for i128 {
    integer_arithmetic!();

    fn value(self) -> Value {
        Value::Int(self)
    }

    #[inline]
    fn store(self, out: &mut Vec<u8>) {
        let mut zigzag = ((self << 1) ^ (self >> 127)) as u128;
        while zigzag > u128::from(u64::MAX) {
            out.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        out.put_varint(zigzag as u64);
    }

    #[inline]
    fn load(stored: &mut Reader) -> Result<Self, Corrupt> {
        let mut zigzag = 0;
        for shift in (0..128).step_by(7) {
            let byte = stored.byte()?;
            zigzag |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1) as i128 ^ -((zigzag & 1) as i128));
            }
        }
        Err(Corrupt("a sum is too long"))
    }
}

impl Scalar for f64 {
    #[inline]
    fn plus(self, other: Self) -> Self {
        self + other
    }

    #[inline]
    fn minus(self, other: Self) -> Self {
        self - other
    }

    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        self.total_cmp(other)
    }

    fn to_f64(self) -> f64 {
        self
    }

    fn value(self) -> Value {
        if self.is_finite() { Value::Float(self) } else { Value::Null }
    }

    #[inline]
    fn store(self, out: &mut Vec<u8>) {
        out.put_f64(self);
    }

    #[inline]
    fn load(stored: &mut Reader) -> Result<Self, Corrupt> {
        stored.f64()
    }
}

/// Reads the byte that says whether a value follows.
#[inline]
pub(super) fn load_flag(stored: &mut Reader) -> Result<bool, Corrupt> {
    match stored.byte()? {
        0 => Ok(false),
        1 => Ok(true),
        _ => Err(Corrupt("a measure's flag is neither 0 nor 1")),
    }
}

/// Copies a flag, and the integer that it announces as a DOUBLE.
pub(super) fn widen_optional<Integer: Scalar>(stored: &mut Reader, out: &mut Vec<u8>) -> Widened {
    let is_there = load_flag(stored)?;
    out.push(is_there.into());
    if is_there {
        Integer::load(stored)?.to_f64().store(out);
    }
    Ok(())
}

pub(super) fn not_a_number(data_type: DataType) -> String {
    format!("needs a BIGINT or DOUBLE, not {data_type}")
}
