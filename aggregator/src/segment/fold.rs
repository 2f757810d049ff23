//! The one way that segments are read: rows are regrouped and merged into a table.
//!
//! A query, a compaction and a roll-up differ only in their [`Regroup`]. To bound memory, each works
//! through the key space a [`Slice`] at a time, and through large sets a range of hashes at a time.

use std::sync::Arc;

use cougar_sql::batch::Values;
use cougar_sql::codec::Corrupt;
use cougar_sql::measure::{Growth, HashRange, Hit, SKIP};
use cougar_sql::value::DataType;

use super::block::Block;
use super::index::{Index, Place};
use super::packing::{unpack, unpack_lz4};
use super::regroup::Regroup;
use super::slice::Slice;
use super::{Amendment, ReadError, Segment};
use crate::span::Span;
use crate::table::{Schema, Table};

/// The id of a state that no segment stores. It is fed each row's bucket instead.
pub(crate) const BUCKET_STATE: u64 = u64::MAX;

/// Is told the memory that a fold is about to hold, and can stop it.
pub(crate) type Reserve<'a, E> = &'a mut dyn FnMut(usize) -> Result<(), E>;

/// The rows of a segment whose buckets start in `span`.
pub(crate) struct SegmentRange<'a> {
    pub segment: &'a dyn Segment,
    pub index: Arc<Index>,
    pub span: Span,
    /// The ids of states that no segment stores, and that are fed these rows' buckets too.
    pub flags: Vec<u64>,
    /// Which of the key's columns it has.
    pub keys: Vec<usize>,
    /// No other rows can pass the filter.
    pub wanted: Arc<[Slice]>,
}

impl<'a> SegmentRange<'a> {
    /// A segment that does not name its keys has all `key_count` of them.
    pub fn new(segment: &'a dyn Segment, span: Span, key_count: usize) -> Result<Self, ReadError> {
        let index = segment.index()?;
        let keys = index.key_places(key_count);
        Ok(Self { segment, index, span, flags: Vec::new(), keys, wanted: [Slice::all()].into() })
    }

    /// Whether its amendment changes any row. `key_types` are the view's.
    pub fn is_amended(&self, key_types: &[DataType]) -> Result<bool, ReadError> {
        let Some(amendment) = self.segment.amendment() else { return Ok(false) };
        if amendment.stored_key_types().is_some() {
            return Ok(true);
        }
        let (mut buffer, mut whole) = (Vec::new(), Vec::new());
        for (number, entry) in self.index.blocks.iter().enumerate() {
            if amendment.may_erase_in(entry.span) {
                let (block, _) = self.read_keys(number, key_types, &mut buffer, &mut whole)?;
                let erased = amendment.erased_rows(&block, &self.keys, key_types);
                if !erased.map_err(|cause| self.corrupt(cause))?.is_empty() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// A block's rows, by the `key_types` that the view had then. Version 1 also gives its states, in `whole`.
    fn read_keys<'b>(
        &self,
        block: usize,
        key_types: &[DataType],
        buffer: &mut Vec<u8>,
        whole: &'b mut Vec<u8>,
    ) -> Result<(Block, Vec<&'b [u8]>), ReadError> {
        let (bytes, plain_bytes) = self.index.column(block, 0);
        let packed = self.segment.read(bytes)?;
        match &self.index.header {
            Some(header) => unpack(&packed, plain_bytes, buffer).and_then(|plain| {
                let keys = self.keys.partition_point(|place| *place < key_types.len());
                let origin = self.index.blocks[block].span.start;
                Ok((Block::read(plain, keys, origin, header.bucket_seconds)?, vec![]))
            }),
            None => unpack_lz4(&packed, plain_bytes, whole)
                .and_then(|plain| Block::read_version_1(plain, key_types)),
        }
        .map_err(|cause| self.corrupt(cause))
    }

    fn corrupt(&self, cause: Corrupt) -> ReadError {
        ReadError::corrupt(self.segment.name(), cause)
    }
}

pub(crate) struct Fold<'a> {
    ranges: Vec<SegmentRange<'a>>,
    /// For each range, where it stores each of the result's states.
    stored: Vec<Vec<Option<usize>>>,
    pub regroup: Regroup,
    pub schema: Arc<Schema>,
}

/// One block to read.
pub(crate) struct Visit {
    range: usize,
    block: usize,
    /// If not all its rows are wanted.
    only: Option<Slice>,
}

impl<'a> Fold<'a> {
    /// Fails if a segment's types are not those that are asked of it.
    pub fn new(
        ranges: Vec<SegmentRange<'a>>,
        regroup: Regroup,
        schema: Arc<Schema>,
    ) -> Result<Self, ReadError> {
        let mut stored = Vec::new();
        for range in &ranges {
            let find = |(id, _): &(u64, _)| range.index.state_ids.iter().position(|it| it == id);
            let places = Vec::from_iter(schema.states.iter().map(find));
            let fits = range.index.header.as_ref().is_none_or(|header| {
                let mut states = places.iter().zip(&schema.states);
                header.keys.iter().all(|(place, it)| regroup.key_types.get(*place) == Some(it))
                    && states.all(|(at, (_, aggregate))| {
                        at.is_none_or(|at| header.input_types[at] == aggregate.input_type())
                    })
            });
            if !fits {
                return Err(range.corrupt(Corrupt("its types are not the view's")));
            }
            stored.push(places);
        }
        Ok(Self { ranges, stored, regroup, schema })
    }

    /// The blocks that may have wanted rows in `slice`.
    pub fn visits(&self, slice: &Slice) -> Vec<Visit> {
        let mut visits = Vec::new();
        for (number, range) in self.ranges.iter().enumerate() {
            for part in range.wanted.iter().filter_map(|wanted| wanted.intersection(slice)) {
                let blocks = range.index.blocks_between(part.start(), part.end());
                for block in blocks.filter(|it| range.index.blocks[*it].span.overlaps(range.span)) {
                    let is_inside = range.index.edges(block).iter().all(|it| part.contains(*it));
                    let only = (!is_inside).then(|| part.clone());
                    visits.push(Visit { range: number, block, only });
                }
            }
        }
        visits
    }

    /// Cuts all the rows into slices whose tables would take about `table_bytes`. `round` moves a cut back
    /// to where it parts no rows that must meet.
    pub fn slices<'b>(
        &'b self,
        table_bytes: usize,
        round: impl Fn(Place<'b>) -> Place<'b>,
    ) -> Vec<Slice> {
        let weights = self.visits(&Slice::all()).into_iter().map(|visit| {
            let first = self.ranges[visit.range].index.edges(visit.block)[0];
            (round(first), self.table_bytes(&visit))
        });
        Slice::cut(weights.collect(), table_bytes as u64)
    }

    /// About the most that a block can add to a table.
    pub fn table_bytes(&self, visit: &Visit) -> u64 {
        let index = &self.ranges[visit.range].index;
        // A table holds each row's key in full, and the block's edges are a sample of them. A state that
        // is stored in one byte can take dozens.
        let [first, last] = index.edges(visit.block).map(|(key, _)| key.len());
        let row_bytes = 48 + 32 * self.schema.states.len() + first.max(last);
        let rows = index.blocks[visit.block].rows.saturating_mul(row_bytes as u64);
        rows.saturating_add(self.plain_bytes(visit).saturating_mul(4))
    }

    /// Of the columns that are read.
    pub fn plain_bytes(&self, visit: &Visit) -> u64 {
        let index = &self.ranges[visit.range].index;
        let states = self.stored[visit.range].iter().flatten().filter(|_| index.header.is_some());
        let columns = states.map(|at| at + 1).chain([0]);
        columns.map(|column| index.column(visit.block, column).1).fold(0, u64::saturating_add)
    }
}

/// A fold under way.
pub(crate) struct Folder<'a> {
    fold: &'a Fold<'a>,
    pub table: Table,
    /// The sets hold only values in this. After the first range, no other state is merged.
    pub hashes: HashRange,
    /// When the sets take more, the range of hashes is halved.
    set_bytes: usize,
    buffer: Vec<u8>,
}

impl<'a> Folder<'a> {
    pub fn new(fold: &'a Fold<'a>, table: Table, set_bytes: usize) -> Self {
        Self { fold, table, hashes: HashRange::ALL, set_bytes, buffer: Vec::new() }
    }

    pub fn add_all<E: From<ReadError>>(
        &mut self,
        visits: &[Visit],
        reserve: Reserve<'_, E>,
    ) -> Result<(), E> {
        visits.iter().try_for_each(|visit| self.add(visit, reserve))?;
        reserve(self.table.heap_bytes())
    }

    pub fn add<E: From<ReadError>>(
        &mut self,
        visit: &Visit,
        reserve: Reserve<'_, E>,
    ) -> Result<(), E> {
        let (range, count) = (&self.fold.ranges[visit.range], self.table.states.len());
        let adds_groups = !range.index.blocks[visit.block].is_overflow && self.hashes.start == 0;
        if !adds_groups && (0..count).all(|state| self.stored_at(visit, state).is_none()) {
            return Ok(());
        }
        // The packed bytes, the plain ones, and what the table keeps of them.
        let block_bytes = self.fold.plain_bytes(visit).saturating_mul(3) as usize;
        reserve(self.table.heap_bytes().saturating_add(block_bytes))?;
        self.merge_block(visit, adds_groups)?;
        while self.held_by_sets() > self.set_bytes
            && let Some(half) = self.hashes.first_half()
        {
            self.keep_only(half);
        }
        Ok(())
    }

    /// The range of hashes that the next pass over the same blocks is for, if any is left.
    pub fn next_hashes(&self) -> Option<HashRange> {
        self.hashes.next(if self.held_by_sets() < self.set_bytes / 4 { 2 } else { 1 })
    }

    pub fn keep_only(&mut self, hashes: HashRange) {
        self.hashes = hashes;
        self.table.sets().for_each(|sets| sets.keep_only(hashes));
    }

    fn held_by_sets(&self) -> usize {
        self.table.states.iter().filter_map(|it| it.sets()).map(|sets| sets.value_bytes()).sum()
    }

    /// Which of the block's states is to be merged into this one of the table's.
    fn stored_at(&self, visit: &Visit, state: usize) -> Option<usize> {
        let index = &self.fold.ranges[visit.range].index;
        let is_due = match self.fold.schema.states[state].1.growth() {
            Growth::Unbounded => index.blocks[visit.block].hashes.overlaps(self.hashes),
            _ => self.hashes.start == 0,
        };
        let is_there =
            |at: &usize| index.header.is_none() || index.column(visit.block, at + 1).1 > 0;
        self.fold.stored[visit.range][state].filter(|at| is_due && is_there(at))
    }

    fn merge_block(&mut self, visit: &Visit, adds_groups: bool) -> Result<(), ReadError> {
        let (range, regroup) = (&self.fold.ranges[visit.range], &self.fold.regroup);
        let (index, corrupt) = (&range.index, |cause| range.corrupt(cause));
        let (mut buffer, mut whole) = (std::mem::take(&mut self.buffer), Vec::new());
        let (amendment, only) = (range.segment.amendment(), visit.only.as_ref());
        let types = amendment.and_then(Amendment::stored_key_types).unwrap_or(&regroup.key_types);
        let (mut block, sections) = range.read_keys(visit.block, types, &mut buffer, &mut whole)?;
        let rows = match amendment {
            Some(it) => it.apply(&mut block, (&range.keys, types), only).map_err(corrupt)?,
            None => block.rows_in(only),
        };
        let groups =
            regroup.find_groups((&block, &range.keys), (rows, range.span), &mut self.table);
        let groups = groups.map_err(corrupt)?;
        for (state, (id, _)) in self.fold.schema.states.iter().enumerate() {
            let merge = |table: &mut Table, stored: &[u8]| match amendment {
                Some(it) => table.merge_stored(state, &it.states(*id, stored)?, &groups),
                None => table.merge_stored(state, stored, &groups),
            };
            match self.stored_at(visit, state) {
                _ if groups.is_empty() => {}
                Some(at) if index.header.is_some() => {
                    let (bytes, plain_bytes) = index.column(visit.block, at + 1);
                    unpack(&range.segment.read(bytes)?, plain_bytes, &mut buffer)
                        .and_then(|stored| merge(&mut self.table, stored))
                        .map_err(corrupt)?;
                }
                Some(at) => (sections.get(at).ok_or(Corrupt("a block lacks a state")))
                    .and_then(|stored| merge(&mut self.table, stored))
                    .map_err(corrupt)?,
                None if adds_groups && (*id == BUCKET_STATE || range.flags.contains(id)) => {
                    let hits = (0..).zip(&groups).filter(|(_, group)| **group != SKIP);
                    let hits = Vec::from_iter(hits.map(|(row, group)| Hit { row, group: *group }));
                    let buckets = Arc::new(Values::Int(block.buckets.clone()).into());
                    self.table.states[state].update(&hits, &[buckets]);
                }
                None => {}
            }
        }
        self.buffer = buffer;
        Ok(())
    }
}
