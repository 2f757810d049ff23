//! `sum(x)`: in 128 bits for integers, and NULL if there was no value.
//!
//! Stored: the byte 0 if there was no value; else the byte 1 and the total (see `number`).

use std::marker::PhantomData;

use super::number::{Number, Scalar, load_flag, not_a_number};
use super::{Aggregate, Argument, Measure, exactly};
use crate::codec::{Corrupt, Reader};
use crate::value::{DataType, Value};

pub(super) fn bind(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [x] = exactly(arguments)?;
    let (sum, filled) = match x.data_type {
        DataType::Int => (Aggregate::new(Sum::<i64>(PhantomData), x.data_type), Value::Int(0)),
        DataType::Float => (Aggregate::new(Sum::<f64>(PhantomData), x.data_type), 0.0.value()),
        other => return Err(not_a_number(other)),
    };
    Ok(Aggregate { filled, ..sum })
}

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

    fn finish(&self, total: &Total<N>) -> Value {
        total.get().map_or(Value::Null, Scalar::value)
    }
}
