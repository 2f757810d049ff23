//! `count(DISTINCT x)`: exact, by keeping every value whole. It is the one measure without a bound
//! on its size.
//!
//! Stored: the length in bytes of the rest, a varint; then each value (see `encoded`) after its
//! length as a varint, in any order.

use std::sync::Arc;

use ahash::AHashMap;

use super::encoded::Encoded;
use super::sliding::{Accumulator, Cell, Ring};
use super::states::{Groups, put_with_length};
use super::value_list::ValueList;
use super::{Aggregate, Argument, Growth, HashRange, Measure, Sets, exactly};
use crate::batch::{Column, Values};
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, Value};

pub(super) fn bind(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [_] = exactly(arguments)?;
    let aggregate = Aggregate::new(ExactSet(HashRange::ALL), DataType::Int).slides(CountDistinct);
    Ok(Aggregate { filled: Value::Int(0), growth: Growth::Unbounded, ..aggregate })
}

/// Of stored values, it merges only those in this range.
#[derive(Debug, Clone)]
pub(super) struct ExactSet(HashRange);

#[derive(Default)]
pub(super) struct Set {
    values: ValueList<()>,
    /// The values of earlier ranges of hashes.
    tallied: u64,
}

pub(super) type AllSets = Groups<ExactSet>;

impl Set {
    #[inline]
    fn settle_if_due(&mut self) {
        if self.values.has_grown(2) {
            self.values.settle(|(), ()| ());
        }
    }

    fn count(&self) -> u64 {
        self.tallied + self.values.distinct().count() as u64
    }
}

impl Measure for ExactSet {
    type Input = Encoded;
    type State = Set;

    #[inline]
    fn add(&self, set: &mut Set, value: &[u8]) {
        set.values.push(value, ());
        set.settle_if_due();
    }

    fn merge(&self, set: &mut Set, other: &Set) {
        debug_assert_eq!(other.tallied, 0, "a tally cannot tell which values it has");
        set.values.extend(&other.values);
        set.settle_if_due();
    }

    fn store(&self, set: &Set, out: &mut Vec<u8>) {
        put_with_length(out, |out| set.values.distinct().for_each(|value| out.put_bytes(value)));
    }

    fn load(&self, set: &mut Set, stored: &mut Reader) -> Result<(), Corrupt> {
        let mut stored = Reader::new(stored.bytes()?);
        while !stored.is_empty() {
            let value = stored.bytes()?;
            if self.0.holds(value) {
                self.add(set, value);
            }
        }
        Ok(())
    }

    fn skip(&self, stored: &mut Reader) -> Result<(), Corrupt> {
        stored.bytes().map(drop)
    }

    fn finish(&self, set: &Set) -> Value {
        Value::Int(set.count().into())
    }

    #[inline]
    fn heap_bytes(set: &Set) -> usize {
        set.values.heap_bytes()
    }
}

impl Sets for AllSets {
    fn value_bytes(&self) -> usize {
        self.held_bytes
    }

    fn keep_only(&mut self, range: HashRange) {
        self.measure.0 = range;
        for Set { values, .. } in &mut self.states {
            values.settle(|(), ()| ());
            values.retain(|value, ()| range.holds(value).then_some(()));
            values.shrink();
        }
        self.held_bytes = self.states.iter().map(ExactSet::heap_bytes).sum();
    }

    fn tally(&mut self) {
        self.states
            .iter_mut()
            .for_each(|set| *set = Set { tallied: set.count(), ..Set::default() });
        self.held_bytes = 0;
    }

    fn store_in_parts(&self, group: u32, bytes: usize, write: &mut dyn FnMut(HashRange, &[u8])) {
        const PLACE_BITS: u32 = u64::BITS - HashRange::BITS;
        let values = &self.states[group as usize].values;
        let hash = |entry: &u64| (entry >> PLACE_BITS) as u32;
        let value = |entry: &u64| values.at((entry & ((1 << PLACE_BITS) - 1)) as usize);
        let entry = |at: usize| u64::from(HashRange::hash(values.at(at))) << PLACE_BITS | at as u64;
        let mut entries = Vec::from_iter(values.places().map(entry));
        entries.sort_unstable_by(|a, b| hash(a).cmp(&hash(b)).then_with(|| value(a).cmp(value(b))));
        entries.dedup_by(|a, b| hash(a) == hash(b) && value(a) == value(b));
        let (mut rest, mut part) = (entries.as_slice(), Vec::new());
        while let Some(start) = rest.first().map(hash) {
            let mut end = start;
            put_with_length(&mut part, |out| {
                while out.len() < bytes
                    && let Some(entry) = rest.split_off_first()
                {
                    out.put_bytes(value(entry));
                    end = hash(entry) + 1;
                }
            });
            write(HashRange { start, end }, &part);
            part.clear();
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct CountDistinct;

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
