//! A segment's index: what its rows hold, and where each block lies in key and time.
//!
//! Version 2 is all varints, after [`MARK`] and the version's byte:
//!
//! 1. The width of the buckets.
//! 2. The keys: their number, and each one's place in the view and type.
//! 3. The states: their number, and each one's id and the type of its input.
//! 4. The blocks: their number, and for each its rows, span, kind, range of hashes, first and last row,
//!    and the packed and plain size of each column.

use std::ops::Range;

use cougar_sql::codec::{Corrupt, Put, Reader};
use cougar_sql::measure::HashRange;
use cougar_sql::value::DataType;

use super::Version;
use crate::key::Keys;
use crate::span::Span;
use crate::table::Schema;

/// Version 1 starts with its number of states, and could never have this many.
const MARK: [u8; 5] = [0xff, 0xff, 0xff, 0xff, 0x0f];
/// A type is stored as its place in this.
const TYPES: [Option<DataType>; 7] = {
    use DataType::*;
    [None, Some(Bool), Some(Int), Some(Float), Some(Text), Some(Time), Some(Top)]
};

/// A row's place in a segment's order: its key, then its bucket.
pub(crate) type Place<'a> = (&'a [u8], i64);

#[derive(Debug, Clone)]
pub struct Index {
    /// Version 1 has none: its keys are the view's, and it does not say what its states were made of.
    pub(crate) header: Option<Header>,
    pub(crate) state_ids: Vec<u64>,
    pub(crate) blocks: Vec<BlockEntry>,
    /// Those of all the blocks, end to end.
    columns: Vec<ColumnEntry>,
    /// No row of block `n` is before edge `2 n`, or after edge `2 n + 1`.
    edge_keys: Keys,
    edge_buckets: Vec<i64>,
}

#[derive(Debug, Clone)]
pub(crate) struct Header {
    pub bucket_seconds: i64,
    pub keys: Vec<(usize, DataType)>,
    pub input_types: Vec<Option<DataType>>,
}

#[derive(Debug, Clone)]
pub(crate) struct BlockEntry {
    pub rows: u64,
    /// Holds the start of every row's bucket.
    pub span: Span,
    /// Holds every value of its sets.
    pub hashes: HashRange,
    /// It only adds values to the sets of groups that other blocks have.
    pub is_overflow: bool,
    /// Blocks may overlap. These are the lowest edge from this block on, and the highest up to it.
    reach: [u32; 2],
}

/// A block's keys and buckets, or one state of all its rows. In version 1, the whole block.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ColumnEntry {
    end: u64,
    plain_bytes: u64,
}

impl BlockEntry {
    pub fn new(hashes: HashRange, is_overflow: bool) -> Self {
        Self { rows: 0, span: Span::NONE, hashes, is_overflow, reach: [0; 2] }
    }
}

impl Index {
    pub(super) fn new(schema: &Schema, version: Version) -> Self {
        let header = (version == Version::Two).then(|| Header {
            bucket_seconds: schema.bucket_seconds,
            keys: schema.keys.clone(),
            input_types: schema.states.iter().map(|(_, it)| it.input_type()).collect(),
        });
        Self::empty(header, schema.states.iter().map(|(id, _)| *id).collect())
    }

    fn empty(header: Option<Header>, state_ids: Vec<u64>) -> Self {
        let (blocks, columns, edge_keys, edge_buckets) = Default::default();
        Self { header, state_ids, blocks, columns, edge_keys, edge_buckets }
    }

    /// Adds a block, after its columns.
    pub(super) fn push_block(&mut self, entry: BlockEntry, edges: [Place<'_>; 2]) {
        self.blocks.push(entry);
        for (key, bucket) in edges {
            self.edge_keys.push(key);
            self.edge_buckets.push(bucket);
        }
    }

    pub(super) fn push_column(&mut self, packed_bytes: u64, plain_bytes: u64) {
        let end = self.packed_bytes().saturating_add(packed_bytes);
        self.columns.push(ColumnEntry { end, plain_bytes });
    }

    /// Which of the view's keys it has. Version 1 has all `key_count` of them.
    pub(crate) fn key_places(&self, key_count: usize) -> Vec<usize> {
        match &self.header {
            Some(header) => header.keys.iter().map(|(place, _)| *place).collect(),
            None => (0..key_count).collect(),
        }
    }

    /// `rewrite` is given each edge's key, and whether it is a block's last. It appends the new one.
    pub(super) fn rewrite_edges(
        &mut self,
        rewrite: impl Fn(&[u8], bool, &mut Vec<u8>) -> Result<(), Corrupt>,
    ) -> Result<(), Corrupt> {
        for (number, edge) in std::mem::take(&mut self.edge_keys).iter().enumerate() {
            rewrite(edge, number % 2 == 1, &mut self.edge_keys.bytes)?;
            self.edge_keys.finish();
        }
        self.note_reach();
        Ok(())
    }

    /// Of all the blocks.
    pub fn packed_bytes(&self) -> u64 {
        self.columns.last().map_or(0, |column| column.end)
    }

    fn columns_per_block(&self) -> usize {
        1 + self.header.as_ref().map_or(0, |_| self.state_ids.len())
    }

    /// Where a column lies, and its plain size. Column 0 has the keys, and those after it the states.
    pub(crate) fn column(&self, block: usize, column: usize) -> (Range<u64>, u64) {
        let at = block * self.columns_per_block() + column;
        (self.column_at(at), self.columns[at].plain_bytes)
    }

    /// Where each column lies that has any of these bytes of the segment, in order.
    pub fn columns_in(&self, bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.columns.partition_point(|column| column.end <= bytes.start);
        let all = (first..self.columns.len()).map(|at| self.column_at(at));
        all.take_while(move |column| column.start < bytes.end).filter(|column| !column.is_empty())
    }

    fn column_at(&self, at: usize) -> Range<u64> {
        at.checked_sub(1).map_or(0, |before| self.columns[before].end)..self.columns[at].end
    }

    /// A block has no row outside these two.
    pub(crate) fn edges(&self, block: usize) -> [Place<'_>; 2] {
        [0, 1].map(|side| self.edge(2 * block as u32 + side))
    }

    fn edge(&self, number: u32) -> Place<'_> {
        (self.edge_keys.get(number), self.edge_buckets[number as usize])
    }

    /// The blocks that may have rows from `start` up to `end`.
    pub(crate) fn blocks_between(
        &self,
        start: Place<'_>,
        end: Option<Place<'_>>,
    ) -> impl Iterator<Item = usize> {
        let before = |side: usize, place: Place<'_>| {
            self.blocks.partition_point(|block| self.edge(block.reach[side]) < place)
        };
        let near = before(1, start)..end.map_or(self.blocks.len(), |end| before(0, end));
        near.filter(move |block| {
            let [first, last] = self.edges(*block);
            start <= last && end.is_none_or(|end| first < end)
        })
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>()
            + self.edge_keys.heap_bytes()
            + self.edge_buckets.capacity() * size_of::<i64>()
            + self.blocks.capacity() * size_of::<BlockEntry>()
            + self.columns.capacity() * size_of::<ColumnEntry>()
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let Some(header) = &self.header else { return self.write_version_1(out) };
        let tag = |data_type| TYPES.iter().position(|it| *it == data_type).unwrap_or(0) as u8;
        out.extend(MARK);
        out.push(Version::Two.into());
        out.put_varint(header.bucket_seconds as u64);
        out.put_varint(header.keys.len() as u64);
        for (place, data_type) in &header.keys {
            out.put_varint(*place as u64);
            out.push(tag(Some(*data_type)));
        }
        out.put_varint(self.state_ids.len() as u64);
        for (id, input_type) in self.state_ids.iter().zip(&header.input_types) {
            out.put_varint(*id);
            out.push(tag(*input_type));
        }
        out.put_varint(self.blocks.len() as u64);
        for (number, block) in self.blocks.iter().enumerate() {
            out.put_varint(block.rows);
            out.put_signed(block.span.start);
            out.put_signed(block.span.end);
            out.push(block.is_overflow.into());
            out.put_varint(block.hashes.start.into());
            out.put_varint((HashRange::ALL.end - block.hashes.end).into());
            self.edges(number).into_iter().for_each(|edge| put_place(edge, out));
            for column in 0..self.columns_per_block() {
                let (bytes, plain_bytes) = self.column(number, column);
                out.put_varint(bytes.end - bytes.start);
                out.put_varint(plain_bytes);
            }
        }
    }

    /// The ids of the states; each block's sizes, rows and span; each one's first row; the last row of all.
    fn write_version_1(&self, out: &mut Vec<u8>) {
        out.put_varint(self.state_ids.len() as u64);
        self.state_ids.iter().for_each(|id| out.put_varint(*id));
        out.put_varint(self.blocks.len() as u64);
        for (number, block) in self.blocks.iter().enumerate() {
            let (bytes, plain_bytes) = self.column(number, 0);
            out.put_varint(bytes.end - bytes.start);
            out.put_varint(plain_bytes);
            out.put_varint(block.rows);
            out.put_signed(block.span.start);
            out.put_signed(block.span.end);
        }
        (0..self.blocks.len()).for_each(|block| put_place(self.edges(block)[0], out));
        let last = self.blocks.len().checked_sub(1).map(|block| self.edges(block)[1]);
        put_place(last.unwrap_or_default(), out);
    }

    pub fn read(bytes: &[u8]) -> Result<Self, Corrupt> {
        let mut reader = Reader::new(bytes.strip_prefix(&MARK).unwrap_or(bytes));
        let mut index = match bytes.starts_with(&MARK) {
            false => Self::read_version_1(&mut reader)?,
            true if reader.byte()? == u8::from(Version::Two) => Self::read_version_2(&mut reader)?,
            true => return Err(Corrupt("its format's version needs a later Cougar")),
        };
        if !reader.is_empty() {
            return Err(Corrupt("the index has bytes left over"));
        }
        index.note_reach();
        Ok(index)
    }

    fn read_version_1(reader: &mut Reader<'_>) -> Result<Self, Corrupt> {
        let state_ids = (0..reader.count()?).map(|_| reader.varint()).collect::<Result<_, _>>()?;
        let (mut index, mut blocks) = (Self::empty(None, state_ids), Vec::new());
        for _ in 0..reader.count()? {
            index.push_column(reader.varint()?, reader.varint()?);
            let (rows, span) = (reader.varint()?, read_span(reader)?);
            blocks.push(BlockEntry { rows, span, ..BlockEntry::new(HashRange::ALL, false) });
        }
        let mut first = read_place(reader)?;
        for block in blocks {
            let next = read_place(reader)?;
            index.push_block(block, [std::mem::replace(&mut first, next), next]);
        }
        Ok(index)
    }

    fn read_version_2(reader: &mut Reader<'_>) -> Result<Self, Corrupt> {
        const NO_TYPE: Corrupt = Corrupt("a column has an unknown type");
        let read_type = |reader: &mut Reader<'_>| {
            TYPES.get(usize::from(reader.byte()?)).copied().ok_or(NO_TYPE)
        };
        let bucket_seconds = reader.varint()? as i64;
        let keys = (0..reader.count()?)
            .map(|_| Ok((reader.varint()? as usize, read_type(reader)?.ok_or(NO_TYPE)?)))
            .collect::<Result<_, _>>()?;
        let (state_ids, input_types) = (0..reader.count()?)
            .map(|_| Ok((reader.varint()?, read_type(reader)?)))
            .collect::<Result<_, _>>()?;
        let mut index = Self::empty(Some(Header { bucket_seconds, keys, input_types }), state_ids);
        for _ in 0..reader.count()? {
            let (rows, span, is_overflow) = (reader.varint()?, read_span(reader)?, reader.byte()?);
            let start = reader.varint()? as u32;
            let end = HashRange::ALL.end.saturating_sub(reader.varint()? as u32);
            let block = BlockEntry::new(HashRange { start, end }, is_overflow != 0);
            let edges = [read_place(reader)?, read_place(reader)?];
            index.push_block(BlockEntry { rows, span, ..block }, edges);
            for _ in 0..index.columns_per_block() {
                index.push_column(reader.varint()?, reader.varint()?);
            }
        }
        Ok(index)
    }

    fn note_reach(&mut self) {
        let count = self.blocks.len() as u32;
        let (mut lowest, mut highest) = (2 * count.saturating_sub(1), 1);
        for (up, down) in (0..count).zip((0..count).rev()) {
            lowest = std::cmp::min_by_key(lowest, 2 * down, |edge| self.edge(*edge));
            highest = std::cmp::max_by_key(highest, 2 * up + 1, |edge| self.edge(*edge));
            self.blocks[down as usize].reach[0] = lowest;
            self.blocks[up as usize].reach[1] = highest;
        }
    }
}

fn put_place((key, bucket): Place<'_>, out: &mut Vec<u8>) {
    out.put_bytes(key);
    out.put_signed(bucket);
}

fn read_place<'a>(reader: &mut Reader<'a>) -> Result<Place<'a>, Corrupt> {
    Ok((reader.bytes()?, reader.signed()?))
}

fn read_span(reader: &mut Reader<'_>) -> Result<Span, Corrupt> {
    Ok(Span { start: reader.signed()?, end: reader.signed()? })
}
