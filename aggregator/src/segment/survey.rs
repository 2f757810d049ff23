//! Estimates how a segment's rows would fall into the groups of each roll-up, from keys and buckets alone.

use ahash::AHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::block::Block;
use super::packing::unpack;
use super::{ReadError, Segment};
use crate::span::Span;

/// Gives a count within about 5%.
const MAX_SAMPLED: usize = 1_024;

/// The groups whose hashes are below a bound, each with its number of rows (Gibbons's distinct sampling).
#[derive(Clone)]
pub(super) struct Sample {
    bound: u64,
    rows: AHashMap<u64, u64>,
}

impl Sample {
    #[inline]
    fn add(&mut self, hash: u64, rows: u64) {
        if hash <= self.bound {
            *self.rows.entry(hash).or_default() += rows;
            if self.rows.len() > MAX_SAMPLED {
                self.bound /= 2;
                self.rows.retain(|hash, _| *hash <= self.bound);
            }
        }
    }

    /// The sum over all groups of what `of_rows` makes of each one's number of rows.
    pub fn total(&self, of_rows: impl Fn(u64) -> u64) -> u64 {
        let sampled = self.rows.values().map(|rows| of_rows(*rows)).fold(0, u64::saturating_add);
        sampled.saturating_mul(1 << self.bound.leading_zeros().min(63))
    }
}

/// For each of `widths`, a sample for each of `key_sets`. The segment must have version 2 and every key.
pub(super) fn survey<E: From<ReadError>>(
    segment: &dyn Segment,
    key_sets: &[Vec<usize>],
    widths: &[i64],
    check: &mut dyn FnMut() -> Result<(), E>,
) -> Result<Vec<Vec<Sample>>, E> {
    let empty = Sample { bound: u64::MAX, rows: AHashMap::new() };
    let mut samples = vec![vec![empty; key_sets.len()]; widths.len()];
    let (index, mut buffer) = (segment.index()?, Vec::new());
    let Some(header) = &index.header else { return Ok(samples) };
    for (number, entry) in index.blocks.iter().enumerate().filter(|(_, it)| !it.is_overflow) {
        check()?;
        let (bytes, plain_bytes) = index.column(number, 0);
        let block = unpack(&segment.read(bytes)?, plain_bytes, &mut buffer)
            .and_then(|it| {
                Block::read(it, header.keys.len(), entry.span.start, header.bucket_seconds)
            })
            .map_err(|cause| ReadError::corrupt(segment.name(), cause))?;
        add_block(&block, key_sets, widths, &mut samples);
    }
    Ok(samples)
}

fn add_block(block: &Block, key_sets: &[Vec<usize>], widths: &[i64], samples: &mut [Vec<Sample>]) {
    let cell_hashes = Vec::from_iter((0..).zip(&block.columns).map(|(seed, column)| {
        Vec::from_iter(column.cells.iter().map(|cell| xxh3_64_with_seed(cell, seed)))
    }));
    let mut key_hashes = Vec::new();
    for key in 0..block.key_count() {
        let cell = |at: &usize| Some(cell_hashes.get(*at)?[block.columns[*at].codes[key] as usize]);
        key_hashes.clear();
        key_hashes
            .extend(key_sets.iter().map(|set| set.iter().filter_map(cell).fold(0, |a, b| a ^ b)));
        for (width, samples) in widths.iter().zip(&mut *samples) {
            let mut rest = &block.buckets[block.rows_of(key)];
            while let Some(first) = rest.first() {
                let bucket = Span::bucket(*first, *width);
                let rows = 1 + rest[1..].iter().take_while(|it| bucket.contains(**it)).count();
                let time_hash = xxh3_64_with_seed(&bucket.start.to_le_bytes(), u64::MAX);
                for (sample, key_hash) in samples.iter_mut().zip(&key_hashes) {
                    // Without the product, whether a group is sampled would be far from independent.
                    sample.add(
                        (key_hash ^ time_hash).wrapping_mul(0x9e37_79b9_7f4a_7c15),
                        rows as u64,
                    );
                }
                rest = &rest[rows..];
            }
        }
    }
}
