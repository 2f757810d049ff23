//! `avg(x)`: a count and a total. Integers are summed exactly and divided only at the end.
//!
//! Stored: the count, a varint; then, unless it is 0, the total (see `number`).

use std::marker::PhantomData;

use super::number::{Number, Scalar, not_a_number};
use super::{Aggregate, Argument, Measure, Running, Widened, exactly, sum};
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, Value};

pub(super) fn bind(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [x] = exactly(arguments)?;
    let avg = match x.data_type {
        DataType::Int => Aggregate::new(Avg::<i64>(PhantomData), DataType::Float),
        DataType::Float => Aggregate::new(Avg::<f64>(PhantomData), DataType::Float),
        other => return Err(not_a_number(other)),
    };
    Ok(Aggregate { sliding: Some(sum::sliding(x.data_type, true)), ..avg })
}

pub(super) static RUNNING: Running = Running {
    add: |tally, value| {
        tally.count += 1;
        (sum::RUNNING.add)(tally, value);
    },
    finish: |tally| {
        tally.value.as_f64().map_or(Value::Null, |total| Value::Float(total / tally.count as f64))
    },
};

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

    fn widen(&self, _: &[bool], stored: &mut Reader, out: &mut Vec<u8>) -> Widened {
        let mut mean = Mean::default();
        Avg::<i64>(PhantomData).load(&mut mean, stored)?;
        Avg::<f64>(PhantomData).store(&Mean { count: mean.count, total: mean.total as f64 }, out);
        Ok(())
    }

    fn finish(&self, mean: &Self::State) -> Value {
        match mean.count {
            0 => Value::Null,
            count => (mean.total.to_f64() / count as f64).value(),
        }
    }
}
