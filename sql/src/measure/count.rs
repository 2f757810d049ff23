//! `count(*)`, and `count(x)` of the rows where `x` is not NULL.
//!
//! Stored: the count, a varint.

use std::sync::Arc;

use super::sliding::{Accumulator, Ring};
use super::{Aggregate, Argument, Measure, Running, wrong_count};
use crate::batch::{Column, Values};
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, Value};

pub(super) fn bind(arguments: &[Argument]) -> Result<Aggregate, String> {
    let inputs: &[usize] = match arguments {
        [] => &[],
        [_] => &[0],
        _ => return Err(wrong_count(arguments)),
    };
    Ok(Aggregate { inputs, filled: Value::Int(0), ..Aggregate::new(Count, DataType::Int) }
        .slides(Count))
}

pub(super) static RUNNING: Running =
    Running { add: |tally, _| tally.count += 1, finish: |tally| Value::Int(tally.count.into()) };

#[derive(Debug, Clone, PartialEq)]
struct Count;

impl Measure for Count {
    type Input = ();
    type State = u64;

    #[inline]
    fn add(&self, count: &mut u64, (): ()) {
        self.merge(count, &1);
    }

    #[inline]
    fn merge(&self, count: &mut u64, other: &u64) {
        *count = count.wrapping_add(*other);
    }

    fn store(&self, count: &u64, out: &mut Vec<u8>) {
        out.put_varint(*count);
    }

    #[inline]
    fn load(&self, count: &mut u64, stored: &mut Reader) -> Result<(), Corrupt> {
        stored.varint().map(|other| self.merge(count, &other))
    }

    fn finish(&self, count: &u64) -> Value {
        Value::Int((*count).into())
    }
}

impl Accumulator for Count {
    type Item = ();
    type State = ();
    type Output = i64;

    fn items(&self, _: &[Arc<Column>], rows: usize) -> Vec<()> {
        vec![(); rows]
    }

    fn enter(&self, (): &mut (), (): &()) {}

    fn leave(&self, (): &mut (), _: &mut Ring<()>, _: usize) {}

    fn result(&self, (): &mut (), _: &Ring<()>, framed: usize) -> i64 {
        framed as i64
    }

    fn column(&self, counts: Vec<i64>) -> Column {
        Values::Int(counts).into()
    }
}
