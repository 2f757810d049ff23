//! `count(DISTINCT x)`: exact, by keeping every value whole. It is the one measure without a bound
//! on its size.
//!
//! Stored: the length in bytes of the rest, a varint; then each value (see `encoded`) after its
//! length as a varint, in any order.

use std::sync::Arc;

use ahash::AHashMap;

use super::encoded::Encoded;
use super::sliding::{Accumulator, Cell, Ring};
use super::states::put_with_length;
use super::value_list::ValueList;
use super::{Aggregate, Argument, Measure, exactly};
use crate::batch::{Column, Values};
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, Value};

pub(super) fn bind(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [_] = exactly(arguments)?;
    let aggregate = Aggregate::new(CountDistinct, DataType::Int).slides(CountDistinct);
    Ok(Aggregate { filled: Value::Int(0), ..aggregate })
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct CountDistinct;

#[inline]
fn settle_if_due(values: &mut ValueList<()>) {
    if values.has_grown(2) {
        values.settle(|(), ()| ());
    }
}

impl Measure for CountDistinct {
    type Input = Encoded;
    type State = ValueList<()>;

    #[inline]
    fn add(&self, values: &mut Self::State, value: &[u8]) {
        values.push(value, ());
        settle_if_due(values);
    }

    fn merge(&self, values: &mut Self::State, other: &Self::State) {
        values.extend(other);
        settle_if_due(values);
    }

    fn store(&self, values: &Self::State, out: &mut Vec<u8>) {
        put_with_length(out, |out| values.distinct().for_each(|value| out.put_bytes(value)));
    }

    fn load(&self, values: &mut Self::State, stored: &mut Reader) -> Result<(), Corrupt> {
        let mut stored = Reader::new(stored.bytes()?);
        while !stored.is_empty() {
            self.add(values, stored.bytes()?);
        }
        Ok(())
    }

    fn skip(&self, stored: &mut Reader) -> Result<(), Corrupt> {
        stored.bytes().map(drop)
    }

    fn finish(&self, values: &Self::State) -> Value {
        Value::Int(values.distinct().count() as i128)
    }

    #[inline]
    fn heap_bytes(values: &Self::State) -> usize {
        values.heap_bytes()
    }
}

impl Accumulator for CountDistinct {
    type Item = Cell;
    type State = AHashMap<Cell, usize>;
    type Output = i64;

    fn items(&self, arguments: &[Arc<Column>], _: usize) -> Vec<Cell> {
        Cell::all(&arguments[0], usize::MAX)
    }

    fn enter(&self, counts: &mut Self::State, cell: &Cell) {
        *counts.entry(cell.clone()).or_default() += 1;
    }

    fn leave(&self, counts: &mut Self::State, ring: &mut Ring<Cell>, _: usize) {
        match counts.get_mut(&ring[0].1) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(counts.remove(&ring[0].1)),
        }
    }

    fn result(&self, counts: &mut Self::State, _: &Ring<Cell>, _: usize) -> i64 {
        counts.len() as i64
    }

    fn column(&self, counts: Vec<i64>) -> Column {
        Values::Int(counts).into()
    }

    fn extra_bytes(cell: &Cell) -> usize {
        cell.extra_bytes()
    }
}
