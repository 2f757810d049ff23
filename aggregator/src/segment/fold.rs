//! The one way that segments are read: rows are regrouped and merged into a table.
//!
//! A query, a compaction and a roll-up differ only in their [`Regroup`]. To bound memory, each works
//! through the key space a [`Slice`] at a time.

use std::sync::Arc;

use cougar_sql::batch::{Column, Values};
use cougar_sql::codec::Corrupt;
use cougar_sql::measure::{Aggregate, Hit, SKIP};

use super::block::Block;
use super::index::{Index, Place};
use super::{ReadError, Segment};
use crate::key::{self, Keys};
use crate::span::Span;
use crate::table::{GroupHasher, Table};

/// The id of a state that no segment stores. It is fed each row's bucket instead.
pub(crate) const BUCKET_STATE: u64 = u64::MAX;

/// The rows of a segment whose buckets start in `span`.
pub(crate) struct SegmentRange<'a> {
    pub segment: &'a dyn Segment,
    pub index: Arc<Index>,
    pub span: Span,
    /// The ids of states that no segment stores, and that are fed these rows' buckets too.
    pub flags: Vec<u64>,
}

impl<'a> SegmentRange<'a> {
    pub fn new(segment: &'a dyn Segment, span: Span) -> Result<Self, ReadError> {
        Ok(Self { segment, index: segment.index()?, span, flags: Vec::new() })
    }

    fn blocks(&self, slice: &Slice) -> impl Iterator<Item = usize> {
        let blocks = self.index.blocks_between(slice.start(), slice.end());
        blocks.filter(|number| self.index.blocks[*number].span.overlaps(self.span))
    }
}

/// The rows from one place in the order up to another.
#[derive(Debug, Clone)]
pub(crate) struct Slice {
    start: (Vec<u8>, i64),
    end: Option<(Vec<u8>, i64)>,
}

impl Slice {
    /// The rows whose keys start with `prefix`.
    pub fn with_prefix(prefix: Vec<u8>) -> Self {
        let end = prefix.iter().rposition(|byte| *byte < u8::MAX).map(|last| {
            let mut end = prefix[..=last].to_vec();
            end[last] += 1;
            (end, i64::MIN)
        });
        Self { start: (prefix, i64::MIN), end }
    }

    pub fn all() -> Self {
        Self::with_prefix(Vec::new())
    }

    fn start(&self) -> Place<'_> {
        (&self.start.0, self.start.1)
    }

    fn end(&self) -> Option<Place<'_>> {
        self.end.as_ref().map(|(key, bucket)| (key.as_slice(), *bucket))
    }

    fn contains(&self, place: Place<'_>) -> bool {
        self.start() <= place && self.end().is_none_or(|end| place < end)
    }

    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let start = (&self.start).max(&other.start);
        let end = self.end.iter().chain(&other.end).min();
        end.is_none_or(|end| start < end).then(|| Self { start: start.clone(), end: end.cloned() })
    }

    /// A table of the `wanted` rows in this slice. `check` is told its size as it grows.
    pub fn fold<E: From<ReadError>>(
        &self,
        wanted: &[Self],
        ranges: &[SegmentRange<'_>],
        regroup: &(impl Regroup + ?Sized),
        states: &[(u64, Aggregate)],
        mut check: impl FnMut(usize) -> Result<(), E>,
    ) -> Result<Table, E> {
        let mut table = Table::with(states.iter().map(|(id, aggregate)| (*id, aggregate)));
        for part in wanted.iter().filter_map(|wanted| wanted.intersection(self)) {
            fold(ranges, &part, regroup, &mut table, |table| check(table.heap_bytes()))?;
        }
        Ok(table)
    }

    /// Cuts all the rows into slices, such that the `wanted` rows of each would take about
    /// `table_bytes` in a table. `round` moves a cut back to where it parts no rows that must meet.
    pub fn cut<'a>(
        wanted: &[Self],
        ranges: &'a [SegmentRange<'_>],
        table_bytes: usize,
        round: impl Fn(Place<'a>) -> Place<'a>,
    ) -> Vec<Self> {
        let mut blocks: Vec<(Place<'a>, u64)> = Vec::new();
        for range in ranges {
            // A state that is stored in one byte can take dozens in a table.
            let row_bytes = 48 + 32 * range.index.state_ids.len() as u64;
            blocks.extend(wanted.iter().flat_map(|slice| range.blocks(slice)).map(|number| {
                let block = &range.index.blocks[number];
                // A table holds each row's key in full. The block's edges are a sample of them.
                let [first, next] = [number, number + 1].map(|at| range.index.edge(at).0.len());
                let rows = block.rows.saturating_mul(row_bytes + first.max(next) as u64);
                (range.index.edge(number), rows.saturating_add(block.plain_bytes.saturating_mul(4)))
            }));
        }
        blocks.sort_unstable();
        let (mut slices, mut rest, mut bytes) = (Vec::new(), Self::all(), 0_u64);
        for (edge, block_bytes) in blocks {
            let (key, bucket) = round(edge);
            if bytes >= table_bytes as u64 && rest.start() < (key, bucket) {
                let start = std::mem::replace(&mut rest.start, (key.to_vec(), bucket));
                slices.push(Self { start, end: Some(rest.start.clone()) });
                bytes = 0;
            }
            bytes = bytes.saturating_add(block_bytes);
        }
        slices.push(rest);
        slices
    }
}

/// Says which group of the result each row joins.
pub(crate) trait Regroup {
    /// What becomes of a block's keys.
    fn keys(&self, keys: &Keys) -> Result<Rekeyed, Corrupt>;

    /// The result's bucket that holds this one.
    fn bucket(&self, start: i64) -> Span;
}

#[derive(Default)]
pub(crate) struct Rekeyed {
    /// One for each of the block's keys; `None` leaves them as they are.
    pub keys: Option<Keys>,
    /// Keys for which this is not true are left out.
    pub filter: Option<Arc<Column>>,
}

/// Merges the rows of `ranges` that lie in `slice` into `table`, calling `check` after each block.
pub(crate) fn fold<E: From<ReadError>>(
    ranges: &[SegmentRange<'_>],
    slice: &Slice,
    regroup: &(impl Regroup + ?Sized),
    table: &mut Table,
    mut check: impl FnMut(&Table) -> Result<(), E>,
) -> Result<(), E> {
    let mut plain = Vec::new();
    for range in ranges {
        for number in range.blocks(slice) {
            let entry = &range.index.blocks[number];
            let compressed = range.segment.read(entry.bytes.clone())?;
            let inside =
                [number, number + 1].iter().all(|at| slice.contains(range.index.edge(*at)));
            Block::read(&compressed, entry.plain_bytes, &mut plain)
                .and_then(|block| {
                    let rows = if inside { 0..block.rows.len() } else { rows_in(&block, slice) };
                    let groups = find_groups(&block, rows, range.span, regroup, table)?;
                    merge_states(&block, range, &groups, table)
                })
                .map_err(|cause| ReadError::corrupt(range.segment.name(), cause))?;
            check(table)?;
        }
    }
    Ok(())
}

fn rows_in(block: &Block<'_>, slice: &Slice) -> std::ops::Range<usize> {
    let before = |place: Place<'_>| {
        block.rows.partition_point(|row| (block.keys.get(row.key), row.bucket) < place)
    };
    before(slice.start())..slice.end().map_or(block.rows.len(), before)
}

/// The group in `table` of each of the block's rows, or `SKIP`.
fn find_groups(
    block: &Block<'_>,
    rows: std::ops::Range<usize>,
    span: Span,
    regroup: &(impl Regroup + ?Sized),
    table: &mut Table,
) -> Result<Vec<u32>, Corrupt> {
    let mut groups = vec![SKIP; block.rows.len()];
    let found = block.rows.get(rows.clone()).unwrap_or_default();
    let (Some(first), Some(last)) = (found.first(), found.last()) else { return Ok(groups) };
    // Expressions are worked out for the wanted keys alone, which a look-up makes very few.
    let mut wanted = Keys::default();
    let keys = if rows.len() == block.rows.len() {
        &block.keys
    } else {
        for key in first.key..=last.key {
            wanted.push(block.keys.get(key));
        }
        &wanted
    };
    let rekeyed = regroup.keys(keys)?;
    let keys = rekeyed.keys.as_ref().unwrap_or(keys);
    // As for a total. With AVX-512, `memcmp` of two unallocated slices takes about 200 ns.
    let all_empty = keys.bytes.is_empty();

    let hasher = GroupHasher::new();
    let (mut name, mut bucket) = (Vec::new(), Span::NONE);
    let (mut previous_key, mut group) = (None, SKIP);
    for at in rows {
        let row = block.rows[at];
        let key = row.key - first.key;
        let kept = rekeyed.filter.as_ref().is_none_or(|filter| filter.is_true(key as usize));
        if !kept || !span.contains(row.bucket) {
            continue;
        }
        // Rows are sorted, so most join the same group as the row before.
        let same_bucket = bucket.contains(row.bucket);
        let same_key = previous_key
            .is_some_and(|other| other == key || all_empty || keys.get(other) == keys.get(key));
        if !(same_bucket && same_key) {
            if !same_bucket {
                bucket = regroup.bucket(row.bucket);
            }
            name.clear();
            name.extend_from_slice(keys.get(key));
            key::encode_bucket(bucket.start, &mut name);
            group = table.id(&name, hasher.hash(&name));
        }
        previous_key = Some(key);
        groups[at] = group;
    }
    table.grow_states();
    Ok(groups)
}

fn merge_states(
    block: &Block<'_>,
    range: &SegmentRange<'_>,
    groups: &[u32],
    table: &mut Table,
) -> Result<(), Corrupt> {
    let stored_ids = &range.index.state_ids;
    if block.states.len() != stored_ids.len() {
        return Err(Corrupt("a block and its index disagree on the states"));
    }
    for (id, states) in table.state_ids.iter().zip(&mut table.states) {
        if let Some(stored) = stored_ids.iter().position(|stored| stored == id) {
            states.merge_stored(block.states[stored], groups)?;
        } else if *id == BUCKET_STATE || range.flags.contains(id) {
            let buckets = Values::Int(block.rows.iter().map(|row| row.bucket).collect());
            let hits = (0..).zip(groups).filter(|(_, group)| **group != SKIP);
            let hits: Vec<Hit> = hits.map(|(row, group)| Hit { row, group: *group }).collect();
            states.update(&hits, &[Arc::new(buckets.into())]);
        }
    }
    Ok(())
}
