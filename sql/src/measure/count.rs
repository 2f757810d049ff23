//! `count(*)`, and `count(x)` of the rows where `x` is not NULL.
//!
//! Stored: the count, a varint.

use super::{Aggregate, Argument, Measure, wrong_count};
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, Value};

pub(super) fn bind(arguments: &[Argument]) -> Result<Aggregate, String> {
    let inputs: &[usize] = match arguments {
        [] => &[],
        [_] => &[0],
        _ => return Err(wrong_count(arguments)),
    };
    Ok(Aggregate { inputs, filled: Value::Int(0), ..Aggregate::new(Count, DataType::Int) })
}

#[derive(Debug, Clone)]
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
