//! `avg(x)`: a count and a total. Integers are summed exactly and divided only at the end.
//!
//! Stored: the count, a varint; then, unless it is 0, the total (see `number`).

use std::marker::PhantomData;

use super::number::{Number, Scalar, not_a_number};
use super::{Aggregate, Argument, Measure, exactly};
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, Value};

pub(super) fn bind(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [x] = exactly(arguments)?;
    match x.data_type {
        DataType::Int => Ok(Aggregate::new(Avg::<i64>(PhantomData), DataType::Float)),
        DataType::Float => Ok(Aggregate::new(Avg::<f64>(PhantomData), DataType::Float)),
        other => Err(not_a_number(other)),
    }
}

#[derive(Debug, Clone)]
struct Avg<N>(PhantomData<N>);

#[derive(Default)]
struct Mean<T> {
    count: u64,
    total: T,
}

impl<N: Number> Measure for Avg<N> {
    type Input = N;
    type State = Mean<N::Total>;

    #[inline]
    fn add(&self, mean: &mut Self::State, number: N) {
        self.merge(mean, &Mean { count: 1, total: number.into() });
    }

    #[inline]
    fn merge(&self, mean: &mut Self::State, other: &Self::State) {
        mean.count = mean.count.wrapping_add(other.count);
        mean.total = mean.total.plus(other.total);
    }

    fn store(&self, mean: &Self::State, out: &mut Vec<u8>) {
        out.put_varint(mean.count);
        if mean.count > 0 {
            mean.total.store(out);
        }
    }

    #[inline]
    fn load(&self, mean: &mut Self::State, stored: &mut Reader) -> Result<(), Corrupt> {
        let count = stored.varint()?;
        if count > 0 {
            self.merge(mean, &Mean { count, total: Scalar::load(stored)? });
        }
        Ok(())
    }

    fn finish(&self, mean: &Self::State) -> Value {
        match mean.count {
            0 => Value::Null,
            count => (mean.total.to_f64() / count as f64).value(),
        }
    }
}
