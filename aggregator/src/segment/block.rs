//! A block: up to a few thousand rows of a segment, in order. This file has its keys and buckets.
//!
//! In version 2 they are the block's first [packed](super::packing) column, and each state of all the rows
//! is another. Numbers are varints:
//!
//! 1. The number of keys.
//! 2. For each of the key's columns, a dictionary of its [cells](crate::key) and then each key's code. A
//!    cell is the length that it shares with the one before, and then the rest of it. A code has one byte
//!    if that is enough, else two; there are none if the dictionary has one cell, or one for each key.
//! 3. For each key, its number of rows, and each row's distance in buckets from the one before. The
//!    first counts from the start of the block's span.
//!
//! In version 1 the block is one LZ4 frame of length-prefixed sections: the keys, the rows, and then each
//! state. Whole keys are written as cells are above. A row is twice its bucket's zigzag distance in
//! seconds from the row before, plus one if it starts the next key.

use std::ops::Range;

use cougar_sql::codec::{Corrupt, Put, Reader};
use cougar_sql::value::DataType;

use super::index::Place;
use super::slice::Slice;
use crate::key::{self, Keys};
use crate::slots::Slots;
use crate::table::GroupHasher;

/// The rows of a block that is being written.
#[derive(Default)]
pub(super) struct Rows {
    pub keys: Keys,
    /// Where each key's rows start.
    pub starts: Vec<u32>,
    pub buckets: Vec<i64>,
}

/// One of the key's columns, for each of a block's keys.
#[derive(Default)]
pub(super) struct KeyColumn {
    pub cells: Keys,
    pub codes: Vec<u32>,
}

/// The rows of a block that has been read.
#[derive(Default)]
pub(super) struct Block {
    pub columns: Vec<KeyColumn>,
    /// Where each key's rows start, and then where the last one's end.
    starts: Vec<u32>,
    pub buckets: Vec<i64>,
}

impl Rows {
    fn runs(&self) -> impl Iterator<Item = &[i64]> {
        let ends = self.starts.iter().skip(1).map(|end| *end as usize).chain([self.buckets.len()]);
        self.starts.iter().zip(ends).map(|(start, end)| &self.buckets[*start as usize..end])
    }

    /// Every bucket must be `origin` plus a multiple of `width`.
    pub fn write(
        &self,
        types: &[DataType],
        origin: i64,
        width: i64,
        out: &mut Vec<u8>,
    ) -> Result<(), Corrupt> {
        out.put_varint(self.keys.len() as u64);
        for KeyColumn { cells, codes } in split(&self.keys, types)? {
            out.put_varint(cells.len() as u64);
            put_front_coded(&cells, out);
            match code_bytes(cells.len(), codes.len()) {
                0 => {}
                1 => out.extend(codes.iter().map(|code| *code as u8)),
                _ => out.extend(codes.iter().flat_map(|code| (*code as u16).to_le_bytes())),
            }
        }
        for run in self.runs() {
            out.put_varint(run.len() as u64);
            let mut previous = origin;
            for bucket in run {
                out.put_varint(bucket.wrapping_sub(previous) as u64 / width as u64);
                previous = *bucket;
            }
        }
        Ok(())
    }

    /// The first two sections.
    pub fn write_version_1(&self, out: &mut Vec<u8>) {
        let (mut keys, mut rows, mut previous) = (Vec::new(), Vec::new(), 0);
        put_front_coded(&self.keys, &mut keys);
        for (at, bucket) in self.runs().flat_map(|run| run.iter().enumerate()) {
            let distance = bucket - std::mem::replace(&mut previous, *bucket);
            let zigzag = ((distance << 1) ^ (distance >> 63)) as u64;
            rows.put_varint(zigzag << 1 | u64::from(at == 0));
        }
        out.put_bytes(&keys);
        out.put_bytes(&rows);
    }
}

impl KeyColumn {
    #[inline]
    pub fn cell(&self, key: usize) -> &[u8] {
        self.cells.get(self.codes[key])
    }
}

impl Block {
    pub fn read(plain: &[u8], columns: usize, origin: i64, width: i64) -> Result<Self, Corrupt> {
        let (mut reader, mut block) = (Reader::new(plain), Self::default());
        let keys = reader.count()?;
        for _ in 0..columns {
            let count = reader.count()?;
            let cells = read_front_coded(&mut reader, count)?;
            let codes: Vec<u32> = match code_bytes(count, keys) {
                0 if count == 1 => vec![0; keys],
                0 => (0..keys as u32).collect(),
                1 => reader.take(keys)?.iter().map(|code| u32::from(*code)).collect(),
                _ => {
                    let codes = reader.take(2 * keys)?.as_chunks().0.iter();
                    codes.map(|code| u16::from_le_bytes(*code).into()).collect()
                }
            };
            if codes.iter().max().is_some_and(|code| *code as usize >= cells.len()) {
                return Err(Corrupt("a key's code has no value"));
            }
            block.columns.push(KeyColumn { cells, codes });
        }
        block.starts.reserve(keys + 1);
        block.buckets.reserve(reader.rest().len());
        for _ in 0..keys {
            block.starts.push(block.buckets.len() as u32);
            let mut bucket = origin;
            for _ in 0..reader.count()? {
                bucket = bucket.wrapping_add((reader.varint()? as i64).wrapping_mul(width));
                block.buckets.push(bucket);
            }
        }
        block.starts.push(block.buckets.len() as u32);
        Ok(block)
    }

    /// The block, and each of its states.
    pub fn read_version_1<'a>(
        plain: &'a [u8],
        types: &[DataType],
    ) -> Result<(Self, Vec<&'a [u8]>), Corrupt> {
        let mut sections = Reader::new(plain);
        let keys = read_front_coded(&mut Reader::new(sections.bytes()?), usize::MAX)?;
        let mut block = Self { columns: split(&keys, types)?, ..Self::default() };
        let (mut rows, mut bucket) = (Reader::new(sections.bytes()?), 0_i64);
        while !rows.is_empty() {
            let packed = rows.varint()?;
            if packed & 1 == 1 {
                block.starts.push(block.buckets.len() as u32);
            }
            bucket = bucket.wrapping_add((packed >> 2) as i64 ^ -((packed >> 1 & 1) as i64));
            block.buckets.push(bucket);
        }
        if block.starts.len() != keys.len() || block.starts.first() != Some(&0) {
            return Err(Corrupt("a row has no key"));
        }
        block.starts.push(block.buckets.len() as u32);
        let mut states = Vec::new();
        while !sections.is_empty() {
            states.push(sections.bytes()?);
        }
        Ok((block, states))
    }

    pub fn key_count(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn rows_of(&self, key: usize) -> Range<usize> {
        self.starts[key] as usize..self.starts[key + 1] as usize
    }

    /// The keys that have these rows.
    pub fn keys_of(&self, rows: &Range<usize>) -> Range<usize> {
        let started_by = |row: usize| self.starts.partition_point(|start| *start as usize <= row);
        if rows.is_empty() { 0..0 } else { started_by(rows.start) - 1..started_by(rows.end - 1) }
    }

    /// Puts a whole key in `name`.
    pub fn name(&self, key: usize, name: &mut Vec<u8>) {
        name.clear();
        self.columns.iter().for_each(|column| name.extend_from_slice(column.cell(key)));
    }

    /// With no slice, all of them.
    pub fn rows_in(&self, slice: Option<&Slice>) -> Range<usize> {
        let (start, end) = (slice.map(Slice::start), slice.and_then(Slice::end));
        start.map_or(0, |it| self.rows_before(it))
            ..end.map_or(self.buckets.len(), |it| self.rows_before(it))
    }

    fn rows_before(&self, (wanted, bucket): Place<'_>) -> usize {
        let (mut low, mut high, mut name) = (0, self.key_count(), Vec::new());
        while low < high {
            let key = low.midpoint(high);
            self.name(key, &mut name);
            match name.as_slice().cmp(wanted) {
                std::cmp::Ordering::Less => low = key + 1,
                std::cmp::Ordering::Greater => high = key,
                std::cmp::Ordering::Equal => {
                    let rows = self.rows_of(key);
                    return rows.start + self.buckets[rows].partition_point(|own| *own < bucket);
                }
            }
        }
        self.starts[low] as usize
    }
}

fn code_bytes(cells: usize, keys: usize) -> usize {
    match cells {
        _ if cells == 1 || cells == keys => 0,
        ..=256 => 1,
        _ => 2,
    }
}

/// Splits sorted keys into columns.
fn split(keys: &Keys, types: &[DataType]) -> Result<Vec<KeyColumn>, Corrupt> {
    let (hasher, mut rests) = (GroupHasher::new(), Vec::from_iter(keys.iter().map(Reader::new)));
    let mut columns = Vec::new();
    for data_type in types {
        let (mut cells, mut codes, mut slots) = (Keys::default(), Vec::new(), Slots::default());
        for rest in &mut rests {
            let cell = key::cell(rest, *data_type)?;
            let is_it = |code: u32| cells.get(code) == cell;
            codes.push(match codes.last() {
                Some(code) if is_it(*code) => *code,
                // The first column is sorted, so no earlier cell comes again.
                _ if columns.is_empty() => cells.push(cell),
                _ => slots.find(hasher.hash(cell) as u32, is_it).unwrap_or_else(|vacancy| {
                    slots.fill(vacancy, cells.len() as u32);
                    cells.push(cell)
                }),
            });
        }
        columns.push(KeyColumn { cells, codes });
    }
    Ok(columns)
}

pub(super) fn shared_bytes(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

fn put_front_coded(all: &Keys, out: &mut Vec<u8>) {
    let mut previous: &[u8] = &[];
    for bytes in all.iter() {
        let shared = shared_bytes(bytes, std::mem::replace(&mut previous, bytes));
        out.put_varint(shared as u64);
        out.put_bytes(&bytes[shared..]);
    }
}

/// Reads up to `count` of them.
fn read_front_coded(reader: &mut Reader<'_>, count: usize) -> Result<Keys, Corrupt> {
    /// Far beyond a full block of the longest keys, and short of what a `Keys` can hold.
    const MAX_BYTES: usize = 1 << 30;
    let likely = count.min(reader.rest().len() / 4);
    let (mut all, mut previous) = (Keys::with_capacity(likely, likely * 16), 0);
    while all.len() < count && !reader.is_empty() {
        let (start, shared) = (all.bytes.len(), reader.varint()?);
        if shared > (start - previous) as u64 || start > MAX_BYTES {
            return Err(Corrupt("a key shares more than there is"));
        }
        all.bytes.extend_from_within(previous..previous + shared as usize);
        all.push(reader.bytes()?);
        previous = start;
    }
    Ok(all)
}
