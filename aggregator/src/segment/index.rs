//! A segment's index: which states it holds, and where each block lies in key and time.

use std::ops::Range;

use cougar_sql::codec::{Corrupt, Put, Reader};

use crate::key::Keys;
use crate::span::Span;

/// A row's place in a segment's order: its key, then its bucket.
pub(crate) type Place<'a> = (&'a [u8], i64);

#[derive(Debug, Default)]
pub struct Index {
    pub(crate) state_ids: Vec<u64>,
    pub(crate) blocks: Vec<BlockEntry>,
    /// The first row of each block, then the last row of all.
    edge_keys: Keys,
    edge_buckets: Vec<i64>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct BlockEntry {
    pub bytes: Range<u64>,
    pub plain_bytes: u64,
    pub rows: u64,
    /// Holds the start of every row's bucket.
    pub span: Span,
}

impl Index {
    pub(super) fn new(state_ids: &[u64]) -> Self {
        Self { state_ids: state_ids.to_vec(), ..Self::default() }
    }

    pub(super) fn push_edge(&mut self, (key, bucket): Place<'_>) {
        self.edge_keys.push(key);
        self.edge_buckets.push(bucket);
    }

    /// Block `number` has no row before its edge, and none after the next edge.
    pub(crate) fn edge(&self, number: usize) -> Place<'_> {
        (self.edge_keys.get(number as u32), self.edge_buckets[number])
    }

    /// The blocks that may have rows from `start` up to `end`.
    pub(crate) fn blocks_between(&self, start: Place<'_>, end: Option<Place<'_>>) -> Range<usize> {
        let edges_before = |place: Place<'_>| {
            let (mut low, mut high) = (0, self.edge_buckets.len());
            while low < high {
                let middle = low.midpoint(high);
                if self.edge(middle) < place { low = middle + 1 } else { high = middle }
            }
            low
        };
        let blocks = self.blocks.len();
        edges_before(start).saturating_sub(1)..end.map_or(blocks, edges_before).min(blocks)
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>()
            + self.edge_keys.heap_bytes()
            + self.blocks.capacity() * (size_of::<BlockEntry>() + size_of::<i64>())
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.put_varint(self.state_ids.len() as u64);
        self.state_ids.iter().for_each(|id| out.put_varint(*id));
        out.put_varint(self.blocks.len() as u64);
        for block in &self.blocks {
            out.put_varint(block.bytes.end - block.bytes.start);
            out.put_varint(block.plain_bytes);
            out.put_varint(block.rows);
            out.put_signed(block.span.start);
            out.put_signed(block.span.end);
        }
        for (key, bucket) in self.edge_keys.iter().zip(&self.edge_buckets) {
            out.put_bytes(key);
            out.put_signed(*bucket);
        }
    }

    pub fn read(bytes: &[u8]) -> Result<Self, Corrupt> {
        let mut reader = Reader::new(bytes);
        let mut index = Self::default();
        for _ in 0..reader.count()? {
            index.state_ids.push(reader.varint()?);
        }
        let mut start = 0_u64;
        for _ in 0..reader.count()? {
            let end = start.checked_add(reader.varint()?).ok_or(Corrupt("a block is too long"))?;
            let (plain_bytes, rows) = (reader.varint()?, reader.varint()?);
            let span = Span { start: reader.signed()?, end: reader.signed()? };
            index.blocks.push(BlockEntry { bytes: start..end, plain_bytes, rows, span });
            start = end;
        }
        for _ in 0..=index.blocks.len() {
            index.push_edge((reader.bytes()?, reader.signed()?));
        }
        if reader.is_empty() { Ok(index) } else { Err(Corrupt("the index has bytes left over")) }
    }
}
