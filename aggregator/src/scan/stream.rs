//! A scan under way.

use std::ops::Range;
use std::sync::Arc;

use cougar_sql::batch;
use cougar_sql::codec::Corrupt;
use cougar_sql::expr::Expr;
use cougar_sql::measure::{self, Aggregate, Argument, Growth, HashRange};
use cougar_sql::value::{DataType, Value};

use super::input::choose_ranges;
use super::{Allowance, Coverage, Data, QueryError, Scan, parallel};
use crate::key::{self, Keys};
use crate::segment::fold::{BUCKET_STATE, Fold, Folder, Reserve, SegmentRange, Visit};
use crate::segment::packing::Codec;
use crate::segment::slice::Slice;
use crate::segment::writer::Writer;
use crate::segment::{ReadError, Summary, Version};
use crate::span::Span;
use crate::table::{Schema, Table};

pub struct Stream<'a> {
    scan: &'a Scan,
    fold: Fold<'a>,
    slices: std::vec::IntoIter<Slice>,
    memory_bytes: usize,
    /// Sets that take more than this are worked through a range of hashes at a time.
    set_bytes: usize,
    layout: Arc<Layout>,
}

/// What each batch of one stream holds.
pub(super) struct Layout {
    key_types: Vec<DataType>,
    /// The table's states are these, and then those that tell where these are incomplete.
    pub columns: Vec<Column>,
}

/// One of the scan's states.
pub(super) struct Column {
    /// In the view.
    pub place: usize,
    /// It is incomplete in a group where any of these states, by index, finds a bucket before its bound.
    short_before: Vec<(usize, i64)>,
}

impl Layout {
    /// `finish` gives the result of the table's state at an index.
    pub fn result(&self, place: usize, finish: impl Fn(usize) -> Value) -> Value {
        let at = self.columns.partition_point(|column| column.place < place);
        if self.columns[at].is_short(&finish) { Value::Null } else { finish(at) }
    }
}

impl Column {
    fn is_short(&self, finish: impl Fn(usize) -> Value) -> bool {
        self.short_before.iter().any(|(first, bound)| {
            matches!(finish(*first), Value::Int(bucket) if bucket < (*bound).into())
        })
    }
}

/// The id of the state that is fed only the single buckets in which this one is incomplete.
fn flag_of(state: u64) -> u64 {
    BUCKET_STATE - 1 - state
}

/// One batch: a column of unfinished states for each state scanned. No other batch has any of its keys.
pub struct Groups {
    pub(crate) table: Table,
    pub(super) layout: Arc<Layout>,
}

impl<'a> Stream<'a> {
    /// Batches will fit in `memory_bytes`, unless one key alone does not. The bounds in `coverage` are
    /// those of all the view's partitions, even if `data` has only some.
    pub fn open(
        scan: &'a Scan,
        data: &'a Data,
        coverage: &Coverage,
        memory_bytes: usize,
    ) -> Result<Self, QueryError> {
        let state = |place: &usize| &scan.view.states[*place];
        let mut states =
            Vec::from_iter(scan.states.iter().map(state).map(|it| (it.id, it.aggregate.clone())));
        // A state that no segment stores finds the first of some buckets in each group.
        let mut first_bucket = |id| {
            states.iter().position(|(known, _)| *known == id).unwrap_or_else(|| {
                let bucket = Argument { data_type: DataType::Int, constant: None };
                states.push((
                    id,
                    measure::bind("min", false, &[bucket]).expect("min takes an integer"),
                ));
                states.len() - 1
            })
        };
        let (mut columns, mut cuts, mut flagged) = (Vec::new(), Vec::new(), Vec::new());
        let (tiers, read) = (&coverage.tiers, coverage.tiers.starting_in(scan.range));
        for place in &scan.states {
            let (id, mut short_before) = (state(place).id, Vec::new());
            if let Some(bound) = coverage.states.get(&id) {
                short_before.push((first_bucket(BUCKET_STATE), *bound));
                cuts.push(*bound);
            }
            let buckets =
                coverage.state_buckets.get(&id).into_iter().flat_map(|it| it.within(read));
            for buckets in buckets.map(|it| tiers.around(it)) {
                short_before.push((first_bucket(flag_of(id)), i64::MAX));
                cuts.extend([buckets.start, buckets.end]);
                flagged.push((flag_of(id), buckets));
            }
            short_before.dedup();
            columns.push(Column { place: *place, short_before });
        }
        let (ranges, regroup) = match data {
            Data::Sources(sources) => {
                let mut ranges = choose_ranges(sources, (scan, read), cuts.into_iter())?;
                for range in &mut ranges {
                    let flags = flagged.iter().filter(|(_, buckets)| buckets.overlaps(range.span));
                    range.flags = flags.map(|(flag, _)| *flag).collect();
                }
                (ranges, scan.regroup(tiers))
            }
            Data::Partials(partials) => {
                let (all, regroup) =
                    (Span { start: i64::MIN, end: i64::MAX }, scan.regroup_partials());
                let range = |it: &'a Arc<_>| SegmentRange::new(&**it, all, regroup.key_types.len());
                (partials.iter().map(range).collect::<Result<_, _>>()?, regroup)
            }
        };
        let schema = schema(&scan.group_by, states);
        let layout = Arc::new(Layout { key_types: schema.key_types(), columns });
        let fold = Fold::new(ranges, regroup, schema)?;
        let slices = scan.slices(&fold, usize::MAX, memory_bytes).into_iter();
        Ok(Self { scan, fold, slices, memory_bytes, set_bytes: usize::MAX, layout })
    }

    /// Promises that the batches' states will be finished without being merged further. An exact distinct
    /// count can then be of more values than fit in memory.
    pub fn only_finish(&mut self) {
        self.set_bytes = self.memory_bytes / 3;
    }

    /// Puts groups that agree in so many of the view's leading keys in one batch. Call it first.
    pub fn keep_together(&mut self, keys: usize) {
        self.slices = self.scan.slices(&self.fold, keys, self.memory_bytes).into_iter();
    }

    /// The next batch. `reserve` is told its size before each block adds to it, and can stop the scan.
    pub fn next(
        &mut self,
        mut reserve: impl FnMut(usize) -> Result<(), QueryError>,
    ) -> Result<Option<Groups>, QueryError> {
        let Some(slice) = self.slices.next() else { return Ok(None) };
        let (visits, mut folder) = (self.fold.visits(&slice), self.folder());
        self.pass(&mut folder, &visits, &mut reserve)?;
        while let Some(hashes) = folder.next_hashes() {
            folder.table.sets().for_each(|sets| sets.tally());
            folder.keep_only(hashes);
            self.pass(&mut folder, &visits, &mut reserve)?;
        }
        Ok(Some(Groups { table: folder.table, layout: self.layout.clone() }))
    }

    /// Runs the scan into a segment of unfinished states for [`Data::Partials`], and hands its bytes to
    /// `write`. Whoever merges those must read `version`.
    pub fn write_partial<E: From<QueryError> + From<ReadError>>(
        mut self,
        version: Version,
        memory: &mut Allowance<'_>,
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<Summary, E> {
        if version == Version::Two {
            self.set_bytes = self.memory_bytes / 3;
        }
        self.fold.regroup.by = self.scan.partial_keys();
        self.fold.schema = schema(&self.fold.regroup.by, self.fold.schema.states.clone());
        let mut writer = Writer::new(&self.fold.schema, version, Codec::Lz4);
        for slice in self.slices.as_slice() {
            let (visits, mut next) = (self.fold.visits(slice), Some(HashRange::ALL));
            while let Some(hashes) = next {
                let mut folder = self.folder();
                folder.keep_only(hashes);
                self.pass(&mut folder, &visits, &mut |bytes| memory.hold(bytes))?;
                memory.commit();
                writer.add(&[&folder.table], folder.hashes, &mut write)?;
                next = folder.next_hashes();
            }
        }
        writer.finish(&mut write)
    }

    fn folder(&self) -> Folder<'_> {
        Folder::new(&self.fold, Table::new(&self.fold.schema), self.set_bytes)
    }

    fn pass(
        &self,
        folder: &mut Folder<'_>,
        visits: &[Visit],
        reserve: Reserve<'_, QueryError>,
    ) -> Result<(), QueryError> {
        // Threads would have to agree on a range of hashes.
        if self.fold.schema.states.iter().any(|(_, it)| it.growth() == Growth::Unbounded) {
            return folder.add_all(visits, reserve);
        }
        parallel::add_all(&self.fold, folder, visits, self.memory_bytes / 16, reserve)
    }
}

/// Steps need not be of one width, so they count in seconds.
fn schema(keys: &[Expr], states: Vec<(u64, Aggregate)>) -> Arc<Schema> {
    let keys = keys.iter().map(Expr::data_type).enumerate().collect();
    Arc::new(Schema { keys, bucket_seconds: 1, states })
}

impl Groups {
    pub fn ids(&self) -> Range<u32> {
        0..self.table.len() as u32
    }

    /// Puts a group's `group_by` values in `key`.
    pub fn key(&self, id: u32, key: &mut Vec<Value>) -> Result<(), Corrupt> {
        key.clear();
        key::decode(key::split_bucket(self.table.groups.get(id)).0, &self.layout.key_types, key)
    }

    /// One of the `group_by` values of each of these groups.
    pub fn key_column(&self, place: usize, ids: Range<u32>) -> Result<batch::Column, Corrupt> {
        let (types, mut cells) = (&self.layout.key_types, Keys::default());
        for id in ids {
            let group = self.table.groups.get(id);
            let rest = &group[key::prefix(group, &types[..place])?.len()..];
            cells.push(key::prefix(rest, &types[place..=place])?);
        }
        key::to_column(&cells, &Vec::from_iter(0..cells.len() as u32), types[place])
    }

    /// The result in one group of the state at this `place` in the view, as in [`place`](Self::place).
    pub fn result(&self, id: u32, place: usize) -> Value {
        self.layout.result(place, |at| self.table.states[at].finish(id))
    }

    /// The start of a group's step.
    pub fn step(&self, id: u32) -> i64 {
        key::split_bucket(self.table.groups.get(id)).1
    }

    /// The aggregate of each column of states.
    pub(crate) fn aggregates(&self) -> impl Iterator<Item = &Aggregate> {
        self.table.schema.states.iter().map(|(_, aggregate)| aggregate)
    }

    /// Moves the `finished` value of each column to its state's place among the view's `results`. A
    /// state is NULL in a group that has a bucket in which the state is incomplete.
    pub(crate) fn place(&self, finished: &mut Vec<Value>, results: &mut [Value]) {
        for (at, column) in self.layout.columns.iter().enumerate() {
            let is_short = column.is_short(|first| finished[first].clone());
            results[column.place] =
                if is_short { Value::Null } else { std::mem::take(&mut finished[at]) };
        }
        finished.clear();
    }
}
