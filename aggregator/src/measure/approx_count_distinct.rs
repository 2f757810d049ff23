//! `approx_count_distinct(x)`: a set of 64-bit hashes up to 1,000 values, then a HyperLogLog.
//!
//! A value's hash is the unseeded XXH3-64 of its encoding (see `encoded`).
//!
//! Stored: a varint. Up to 1,000, that many hashes follow in any order, eight bytes each, low byte
//! first. After 1,001 come the 16,384 registers (see `hyperloglog`).

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use super::encoded::Encoded;
use super::hyperloglog::{HyperLogLog, REGISTERS, STANDARD_ERROR};
use super::{Aggregate, Argument, Measure, exactly};
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, Value};

const MOST_EXACT: usize = 1_000;
const SKETCH_TAG: u64 = MOST_EXACT as u64 + 1;
/// As many hashes as fit in the space of a table's handle.
const MOST_INLINE: usize = 2;

pub(super) fn bind(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [_] = exactly(arguments)?;
    Ok(Aggregate {
        relative_error: Some(STANDARD_ERROR),
        filled: Value::Int(0),
        ..Aggregate::new(ApproxCountDistinct, DataType::Int)
    })
}

#[derive(Debug, Clone)]
struct ApproxCountDistinct;

enum Seen {
    Inline { len: u8, hashes: [u64; MOST_INLINE] },
    Table(HashTable<u64>),
    Sketch(HyperLogLog),
}

impl Default for Seen {
    fn default() -> Self {
        Self::Inline { len: 0, hashes: [0; MOST_INLINE] }
    }
}

impl Seen {
    #[inline]
    fn insert(&mut self, hash: u64) {
        match self {
            Self::Sketch(sketch) => sketch.insert(hash),
            Self::Table(table) => {
                table.entry(hash, |known| *known == hash, |known| *known).or_insert(hash);
                if table.len() > MOST_EXACT {
                    self.sketch();
                }
            }
            Self::Inline { len, hashes } if hashes[..usize::from(*len)].contains(&hash) => {}
            Self::Inline { len, hashes } if usize::from(*len) < MOST_INLINE => {
                hashes[usize::from(*len)] = hash;
                *len += 1;
            }
            Self::Inline { .. } => self.spill(hash),
        }
    }

    #[cold]
    fn spill(&mut self, hash: u64) {
        let inline = std::mem::replace(self, Self::Table(HashTable::with_capacity(7)));
        inline.each_hash(|known| self.insert(known));
        self.insert(hash);
    }

    /// Gives up exactness, if that has not happened yet.
    #[cold]
    fn sketch(&mut self) -> &mut HyperLogLog {
        match self {
            Self::Sketch(sketch) => sketch,
            exact => {
                let mut sketch = HyperLogLog::new();
                exact.each_hash(|hash| sketch.insert(hash));
                *exact = Self::Sketch(sketch);
                exact.sketch()
            }
        }
    }

    /// A sketch has none.
    fn each_hash(&self, visit: impl FnMut(u64)) {
        match self {
            Self::Inline { len, hashes } => {
                hashes.iter().take((*len).into()).copied().for_each(visit)
            }
            Self::Table(table) => table.iter().copied().for_each(visit),
            Self::Sketch(_) => {}
        }
    }

    fn hash_count(&self) -> usize {
        match self {
            Self::Inline { len, .. } => (*len).into(),
            Self::Table(table) => table.len(),
            Self::Sketch(_) => 0,
        }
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
    type Input = Encoded;
    type State = Seen;

    #[inline]
    fn add(&self, seen: &mut Seen, value: &[u8]) {
        seen.insert(xxh3_64(value));
    }

    fn merge(&self, seen: &mut Seen, other: &Seen) {
        match other {
            Seen::Sketch(other) => seen.sketch().merge(other.registers()),
            exact => exact.each_hash(|hash| seen.insert(hash)),
        }
    }

    fn store(&self, seen: &Seen, out: &mut Vec<u8>) {
        if let Seen::Sketch(sketch) = seen {
            out.put_varint(SKETCH_TAG);
            out.extend_from_slice(sketch.registers());
        } else {
            out.put_varint(seen.hash_count() as u64);
            seen.each_hash(|hash| out.extend_from_slice(&hash.to_le_bytes()));
        }
    }

    fn load(&self, seen: &mut Seen, stored: &mut Reader) -> Result<(), Corrupt> {
        match read(stored)? {
            Stored::Hashes(all) => {
                all.iter().for_each(|hash| seen.insert(u64::from_le_bytes(*hash)))
            }
            Stored::Registers(registers) => seen.sketch().merge(registers),
        }
        Ok(())
    }

    fn skip(&self, stored: &mut Reader) -> Result<(), Corrupt> {
        read(stored).map(drop)
    }

    fn finish(&self, seen: &Seen) -> Value {
        let count = match seen {
            // There is a sketch only if the exact range was passed.
            Seen::Sketch(sketch) => (sketch.estimate().round() as u64).max(MOST_EXACT as u64 + 1),
            exact => exact.hash_count() as u64,
        };
        Value::Int(count.into())
    }

    #[inline]
    fn heap_bytes(seen: &Seen) -> usize {
        match seen {
            Seen::Inline { .. } => 0,
            Seen::Table(table) => table.allocation_size(),
            Seen::Sketch(_) => REGISTERS,
        }
    }
}
