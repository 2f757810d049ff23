//! `sum(x)`: in 128 bits for integers, and NULL if there was no value.
//!
//! Stored: the byte 0 if there was no value; else the byte 1 and the total (see `number`).

use std::marker::PhantomData;
use std::sync::Arc;

use super::number::{Number, Scalar, load_flag, not_a_number, widen_optional};
use super::sliding::{Accumulator, Fold, Ring, Sliding, TwoStacks, double_column, doubles, words};
use super::{Aggregate, Argument, Measure, Running, Widened, exactly};
use crate::batch::Column;
use crate::codec::{Corrupt, Reader};
use crate::value::{DataType, Value};

pub(super) fn bind(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [x] = exactly(arguments)?;
    let (sum, filled) = match x.data_type {
        DataType::Int => (Aggregate::new(Sum::<i64>(PhantomData), x.data_type), Value::Int(0)),
        DataType::Float => (Aggregate::new(Sum::<f64>(PhantomData), x.data_type), 0.0.value()),
        other => return Err(not_a_number(other)),
    };
    Ok(Aggregate { filled, sliding: Some(sliding(x.data_type, false)), ..sum })
}

/// The sliding sum, or with `mean` the average. Only integers leave a frame by subtraction: with
/// DOUBLEs, the rounding of a huge value would stay long after the value had gone.
pub(super) fn sliding(data_type: DataType, mean: bool) -> Arc<dyn Sliding> {
    match data_type {
        DataType::Int => Arc::new(IntegerSum { mean }),
        _ => Arc::new(TwoStacks(FloatSum { mean })),
    }
}

pub(super) static RUNNING: Running = Running {
    add: |tally, value| match (&mut tally.value, value) {
        (Value::Int(total), Value::Int(number)) => *total += number,
        (Value::Float(total), Value::Float(number)) => *total += number,
        (empty, _) => *empty = value.clone(),
    },
    finish: |tally| tally.value.clone(),
};

#[derive(Debug, Clone)]
struct Sum<N>(PhantomData<N>);

/// An optional total in the space of a total: `Option<i128>` would take 32 bytes, not 16.
struct Total<N: Number>(N::Total);

impl<N: Number> Default for Total<N> {
    fn default() -> Self {
        Self(N::NO_TOTAL)
    }
}

impl<N: Number> Total<N> {
    #[inline]
    fn get(&self) -> Option<N::Total> {
        N::is_total(self.0).then_some(self.0)
    }

    #[inline]
    fn add(&mut self, amount: N::Total) {
        self.0 = self.get().unwrap_or_default().plus(amount);
    }
}

impl<N: Number> Measure for Sum<N> {
    type Input = N;
    type State = Total<N>;

    #[inline]
    fn add(&self, total: &mut Total<N>, number: N) {
        total.add(number.into());
    }

    #[inline]
    fn merge(&self, total: &mut Total<N>, other: &Total<N>) {
        if let Some(other) = other.get() {
            total.add(other);
        }
    }

    fn store(&self, total: &Total<N>, out: &mut Vec<u8>) {
        out.push(total.get().is_some().into());
        if let Some(total) = total.get() {
            total.store(out);
        }
    }

    #[inline]
    fn load(&self, total: &mut Total<N>, stored: &mut Reader) -> Result<(), Corrupt> {
        if load_flag(stored)? {
            total.add(Scalar::load(stored)?);
        }
        Ok(())
    }

    fn widen(&self, _: &[bool], stored: &mut Reader, out: &mut Vec<u8>) -> Widened {
        widen_optional::<i128>(stored, out)
    }

    fn finish(&self, total: &Total<N>) -> Value {
        total.get().map_or(Value::Null, Scalar::value)
    }
}

#[derive(Debug, Clone, PartialEq)]
struct IntegerSum {
    mean: bool,
}

impl Accumulator for IntegerSum {
    type Item = i64;
    type State = i128;
    type Output = (i128, usize);

    fn items(&self, arguments: &[Arc<Column>], _: usize) -> Vec<i64> {
        words(&arguments[0])
    }

    fn enter(&self, total: &mut i128, number: &i64) {
        *total += i128::from(*number);
    }

    fn leave(&self, total: &mut i128, ring: &mut Ring<i64>, _: usize) {
        *total -= i128::from(ring[0].1);
    }

    fn result(&self, total: &mut i128, _: &Ring<i64>, framed: usize) -> (i128, usize) {
        (*total, framed)
    }

    fn column(&self, totals: Vec<(i128, usize)>) -> Column {
        if self.mean {
            return double_column(
                totals.iter().map(|(total, count)| *total as f64 / *count as f64).collect(),
            );
        }
        let sum = |(total, count)| if count == 0 { Value::Null } else { Value::Int(total) };
        Column::from_values(DataType::Int, totals.into_iter().map(sum))
    }
}

#[derive(Debug, Clone, PartialEq)]
struct FloatSum {
    mean: bool,
}

impl Fold for FloatSum {
    type Item = f64;
    type Output = f64;

    fn items(&self, argument: &Column) -> Vec<f64> {
        doubles(argument)
    }

    #[inline]
    fn combine(&self, earlier: f64, later: f64) -> f64 {
        earlier + later
    }

    #[inline]
    fn finish(&self, total: Option<f64>, rows: usize) -> f64 {
        total.map_or(f64::NAN, |total| if self.mean { total / rows as f64 } else { total })
    }

    fn column(&self, outputs: Vec<f64>) -> Column {
        double_column(outputs)
    }
}
