//! `approx_count_distinct(x)`: a set of 64-bit hashes up to 1,000 values, then a HyperLogLog.
//!
//! A value's hash is the unseeded XXH3-64 of its encoding (see `encoded`).
//!
//! The HLL of `datasketches` miscounted 10 of 2,000 sets of 1,000 values, and took twice the CPU
//! time a row over 10,000 skewed groups.
//!
//! Stored: a varint. Up to 1,000, that many hashes follow in any order, eight bytes each, low byte
//! first. After 1,001 come the 16,384 registers (see `hyperloglog`).

use std::borrow::Cow;

use hashbrown::hash_table::{Entry, HashTable};
use xxhash_rust::xxh3::xxh3_64;

use super::count_distinct::CountDistinct;
use super::encoded::Distinct;
use super::hyperloglog::{HyperLogLog, REGISTERS, STANDARD_ERROR};
use super::{Aggregate, Argument, Growth, Measure, exactly};
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, Value};

const MAX_EXACT: usize = 1_000;
const SKETCH_TAG: u64 = MAX_EXACT as u64 + 1;
/// How many new hashes may wait to be deduplicated, on top of a multiple of the distinct ones.
const SPARE_HASHES: usize = 32;

pub(super) fn bind(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [_] = exactly(arguments)?;
    Ok(Aggregate {
        relative_error: Some(STANDARD_ERROR),
        filled: Value::Int(0),
        growth: Growth::UpTo(REGISTERS as u64 * 3 / 8),
        // A frame holds its rows anyway, so it may as well be exact.
        ..Aggregate::new(ApproxCountDistinct, DataType::Int).slides(CountDistinct)
    })
}

#[derive(Debug, Clone)]
struct ApproxCountDistinct;

/// Hashes are appended, and settled (deduplicated) in bursts: a row then costs no cache miss of its own.
#[derive(Clone, Default)]
struct Seen {
    hashes: Vec<u64>,
    /// This many hashes at the start are known to differ.
    settled: usize,
    sketch: Option<HyperLogLog>,
}

impl Seen {
    #[inline]
    fn settle_if_due(&mut self) {
        if self.hashes.len() >= (4 * self.settled + SPARE_HASHES).min(2 * MAX_EXACT) {
            self.settle();
        }
    }

    /// Leaves either distinct hashes or a sketch.
    #[inline(never)]
    fn settle(&mut self) {
        if self.sketch.is_none() {
            let mut known = HashTable::with_capacity(self.hashes.len());
            self.hashes.retain(|&hash| match known.entry(hash, |old| *old == hash, |old| *old) {
                Entry::Occupied(_) => false,
                Entry::Vacant(slot) => {
                    slot.insert(hash);
                    true
                }
            });
        }
        if self.sketch.is_some() || self.hashes.len() > MAX_EXACT {
            let sketch = self.sketch.get_or_insert_default();
            self.hashes.drain(..).for_each(|hash| sketch.insert(hash));
            self.hashes.shrink_to(SPARE_HASHES);
        }
        self.settled = self.hashes.len();
    }

    fn settled(&self) -> Cow<'_, Self> {
        let mut seen = Cow::Borrowed(self);
        let settled = if self.sketch.is_some() { 0 } else { self.settled.max(1) };
        if self.hashes.len() > settled {
            seen.to_mut().settle();
        }
        seen
    }

    fn extend(&mut self, hashes: impl Iterator<Item = u64>) {
        match &mut self.sketch {
            Some(sketch) => hashes.for_each(|hash| sketch.insert(hash)),
            None => self.hashes.extend(hashes),
        }
        self.settle_if_due();
    }
}

enum Stored<'a> {
    Hashes(&'a [[u8; 8]]),
    Registers(&'a [u8]),
}

fn read<'a>(stored: &mut Reader<'a>) -> Result<Stored<'a>, Corrupt> {
    match stored.varint()? {
        count @ ..SKETCH_TAG => Ok(Stored::Hashes(stored.take(count as usize * 8)?.as_chunks().0)),
        SKETCH_TAG => Ok(Stored::Registers(stored.take(REGISTERS)?)),
        _ => Err(Corrupt("a distinct count has an unknown form")),
    }
}

impl Measure for ApproxCountDistinct {
    type Input = Distinct;
    type State = Seen;

    #[inline]
    fn add(&self, seen: &mut Seen, value: &[u8]) {
        seen.hashes.push(xxh3_64(value));
        seen.settle_if_due();
    }

    fn merge(&self, seen: &mut Seen, other: &Seen) {
        if let Some(other) = &other.sketch {
            seen.sketch.get_or_insert_default().merge(other.registers());
        }
        seen.extend(other.hashes.iter().copied());
    }

    fn store(&self, seen: &Seen, out: &mut Vec<u8>) {
        let seen = seen.settled();
        if let Some(sketch) = &seen.sketch {
            out.put_varint(SKETCH_TAG);
            out.extend_from_slice(sketch.registers());
        } else {
            out.put_varint(seen.hashes.len() as u64);
            out.extend(seen.hashes.iter().flat_map(|hash| hash.to_le_bytes()));
        }
    }

    fn load(&self, seen: &mut Seen, stored: &mut Reader) -> Result<(), Corrupt> {
        match read(stored)? {
            Stored::Hashes(all) => seen.extend(all.iter().copied().map(u64::from_le_bytes)),
            Stored::Registers(registers) => seen.sketch.get_or_insert_default().merge(registers),
        }
        Ok(())
    }

    fn skip(&self, stored: &mut Reader) -> Result<(), Corrupt> {
        read(stored).map(drop)
    }

    fn finish(&self, seen: &Seen) -> Value {
        let seen = seen.settled();
        let count = match &seen.sketch {
            // There is a sketch only if the exact range was passed.
            Some(sketch) => (sketch.estimate().round() as u64).max(MAX_EXACT as u64 + 1),
            None => seen.hashes.len() as u64,
        };
        Value::Int(count.into())
    }

    #[inline]
    fn heap_bytes(seen: &Seen) -> usize {
        seen.hashes.capacity() * size_of::<u64>() + seen.sketch.as_ref().map_or(0, |_| REGISTERS)
    }
}
