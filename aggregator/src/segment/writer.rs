//! Turns tables into a segment.

use super::block::{BLOCK_BYTES, BlockBuilder};
use super::index::{BlockEntry, Index};
use super::{ROLL_UP_SECONDS, Summary};
use crate::key;
use crate::span::Span;
use crate::table::{self, FETCHED_TOGETHER, Table};

pub(crate) struct Writer {
    /// Finished blocks that the caller has not taken yet.
    pub out: Vec<u8>,
    block: BlockBuilder,
    entry: BlockEntry,
    index: Index,
    summary: Summary,
    /// The last row, and the coarser buckets that it falls in.
    key: Vec<u8>,
    bucket: i64,
    coarser: [Span; ROLL_UP_SECONDS.len()],
}

impl Writer {
    pub fn new(state_ids: &[u64]) -> Self {
        Self {
            out: Vec::new(),
            block: BlockBuilder::new(state_ids.len()),
            entry: BlockEntry::default(),
            index: Index::new(state_ids),
            summary: Summary::default(),
            key: Vec::new(),
            bucket: 0,
            coarser: Default::default(),
        }
    }

    /// Adds the groups of `tables`, none of which may sort before a group added earlier.
    pub fn add(&mut self, tables: &[&Table]) {
        let mut ids = Vec::new();
        for entries in table::sort(tables).chunks(FETCHED_TOGETHER) {
            for (number, table) in (0..).zip(tables) {
                ids.clear();
                ids.extend(
                    entries.iter().filter(|entry| entry.table == number).map(|entry| entry.id),
                );
                table.states.iter().for_each(|states| states.prefetch(&ids));
                table.groups.prefetch(&ids);
            }
            entries.iter().for_each(|entry| self.add_group(tables[entry.table as usize], entry.id));
        }
    }

    /// The rest of the segment's bytes, and its summary.
    pub fn finish(mut self) -> (Vec<u8>, Summary) {
        if self.entry.rows > 0 {
            self.finish_block();
        }
        self.index.push_edge((&self.key, self.bucket));
        self.index.write(&mut self.out);
        (self.out, self.summary)
    }

    #[inline]
    fn add_group(&mut self, table: &Table, id: u32) {
        let (key, bucket) = key::split_bucket(table.groups.get(id));
        self.add_row(key, bucket);
        for (states, out) in table.states.iter().zip(&mut self.block.states) {
            states.store(id, out);
        }
        if self.block.bytes() >= BLOCK_BYTES {
            self.finish_block();
        }
    }

    #[inline]
    fn add_row(&mut self, key: &[u8], bucket: i64) {
        if self.entry.rows == 0 {
            self.index.push_edge((key, bucket));
        }
        let shared = key.iter().zip(&self.key).take_while(|(a, b)| a == b).count();
        self.block.push(key, shared, bucket);
        self.entry.rows += 1;
        self.entry.span = self.entry.span.union(Span::bucket(bucket, 1));
        for (level, coarser) in self.coarser.iter_mut().enumerate() {
            let moved = !coarser.contains(bucket);
            if moved {
                *coarser = Span::bucket(bucket, ROLL_UP_SECONDS[level]);
            }
            self.summary.rolled_up_rows[level] += u64::from(moved || shared < key.len());
        }
        self.key.truncate(shared);
        self.key.extend_from_slice(&key[shared..]);
        self.bucket = bucket;
    }

    fn finish_block(&mut self) {
        let mut entry = std::mem::take(&mut self.entry);
        let before = self.out.len();
        entry.plain_bytes = self.block.finish(&mut self.out) as u64;
        entry.bytes =
            self.summary.index_at..self.summary.index_at + (self.out.len() - before) as u64;
        self.summary.index_at = entry.bytes.end;
        self.summary.rows += entry.rows;
        self.summary.span = self.summary.span.union(entry.span);
        self.index.blocks.push(entry);
    }
}
