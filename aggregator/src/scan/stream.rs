//! A scan under way.

use cougar_sql::codec::Corrupt;
use cougar_sql::measure::{self, Aggregate, Argument};
use cougar_sql::value::{DataType, Value};

use super::input::choose_ranges;
use super::partial::{FinalGrouping, PartialGrouping};
use super::{Allowance, Coverage, Data, QueryError, Scan};
use crate::key;
use crate::segment::Summary;
use crate::segment::fold::{BUCKET_STATE, Regroup, SegmentRange, Slice};
use crate::segment::writer::Writer;
use crate::span::Span;
use crate::table::Table;

pub struct Stream<'a> {
    scan: &'a Scan,
    ranges: Vec<SegmentRange<'a>>,
    is_final: bool,
    wanted: Vec<Slice>,
    slices: std::vec::IntoIter<Slice>,
    layout: Layout,
}

/// What each batch of one stream holds.
#[derive(Clone)]
struct Layout {
    key_types: Vec<DataType>,
    /// The scan's states, then those that tell where they are incomplete.
    states: Vec<(u64, Aggregate)>,
    columns: Vec<Column>,
}

/// One of the scan's states.
#[derive(Clone)]
struct Column {
    /// In the view.
    place: usize,
    /// It is incomplete in a group where any of these states, by index, finds a bucket before its bound.
    short_before: Vec<(usize, i64)>,
}

/// The id of the state that is fed only the single buckets in which this one is incomplete.
fn flag_of(state: u64) -> u64 {
    BUCKET_STATE - 1 - state
}

/// One batch: a column of unfinished states for each state scanned. No other batch has any of its keys.
pub struct Groups {
    pub(crate) table: Table,
    layout: Layout,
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
        for place in &scan.states {
            let (id, mut short_before) = (state(place).id, Vec::new());
            if let Some(bound) = coverage.states.get(&id) {
                short_before.push((first_bucket(BUCKET_STATE), *bound));
                cuts.push(*bound);
            }
            for buckets in
                coverage.state_buckets.get(&id).into_iter().flat_map(|it| it.within(scan.range))
            {
                short_before.push((first_bucket(flag_of(id)), i64::MAX));
                cuts.extend([buckets.start, buckets.end]);
                flagged.push((flag_of(id), buckets));
            }
            short_before.dedup();
            columns.push(Column { place: *place, short_before });
        }
        let (ranges, wanted) = match data {
            Data::Sources(sources) => {
                let mut ranges = choose_ranges(sources, scan, cuts.into_iter())?;
                for range in &mut ranges {
                    let flags = flagged.iter().filter(|(_, buckets)| buckets.overlaps(range.span));
                    range.flags = flags.map(|(flag, _)| *flag).collect();
                }
                (ranges, scan.wanted_keys())
            }
            Data::Partials(partials) => {
                let all = Span { start: i64::MIN, end: i64::MAX };
                let ranges = partials.iter().map(|partial| SegmentRange::new(&**partial, all));
                (ranges.collect::<Result<_, _>>()?, vec![Slice::all()])
            }
        };
        let key_types = scan.group_by.iter().map(|by| by.data_type()).collect();
        let layout = Layout { key_types, states, columns };
        let slices = scan.slices(&wanted, &ranges, memory_bytes).into_iter();
        Ok(Self {
            scan,
            ranges,
            is_final: matches!(data, Data::Partials(_)),
            wanted,
            slices,
            layout,
        })
    }

    /// The next batch. `reserve` is told its size as it grows, and can stop the scan.
    pub fn next(
        &mut self,
        reserve: impl FnMut(usize) -> Result<(), QueryError>,
    ) -> Result<Option<Groups>, QueryError> {
        let (scan, last) = (self.scan, FinalGrouping(self.scan));
        let table = self.fold(if self.is_final { &last } else { scan }, reserve)?;
        Ok(table.map(|table| Groups { table, layout: self.layout.clone() }))
    }

    /// Runs the scan into a segment for [`Data::Partials`], and hands its bytes to `write`.
    pub fn write_partial<E: From<QueryError>>(
        mut self,
        memory: &mut Allowance<'_>,
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<Summary, E> {
        let mut writer = Writer::new(&Vec::from_iter(self.layout.states.iter().map(|(id, _)| *id)));
        while let Some(table) =
            self.fold(&PartialGrouping(self.scan), |bytes| memory.hold(bytes))?
        {
            writer.add(&[&table]);
            memory.commit();
            write(&writer.out)?;
            writer.out.clear();
        }
        let (rest, summary) = writer.finish();
        write(&rest)?;
        Ok(summary)
    }

    fn fold(
        &mut self,
        regroup: &dyn Regroup,
        reserve: impl FnMut(usize) -> Result<(), QueryError>,
    ) -> Result<Option<Table>, QueryError> {
        let fold = |slice: Slice| {
            slice.fold(&self.wanted, &self.ranges, regroup, &self.layout.states, reserve)
        };
        self.slices.next().map(fold).transpose()
    }
}

impl Groups {
    pub fn ids(&self) -> std::ops::Range<u32> {
        0..self.table.len() as u32
    }

    /// Puts a group's `group_by` values in `key`.
    pub fn key(&self, id: u32, key: &mut Vec<Value>) -> Result<(), Corrupt> {
        key.clear();
        key::decode(key::split_bucket(self.table.groups.get(id)).0, &self.layout.key_types, key)
    }

    /// The start of a group's step.
    pub fn step(&self, id: u32) -> i64 {
        key::split_bucket(self.table.groups.get(id)).1
    }

    /// The aggregate of each column of states.
    pub(crate) fn aggregates(&self) -> impl Iterator<Item = &Aggregate> {
        self.layout.states.iter().map(|(_, aggregate)| aggregate)
    }

    /// Moves the `finished` value of each column to its state's place among the view's `results`. A
    /// state is NULL in a group that has a bucket in which the state is incomplete.
    pub(crate) fn place(&self, finished: &mut Vec<Value>, results: &mut [Value]) {
        for (at, Column { place, short_before }) in self.layout.columns.iter().enumerate() {
            let is_short = short_before.iter().any(|(first, bound)| {
                matches!(finished[*first], Value::Int(bucket) if bucket < (*bound).into())
            });
            results[*place] =
                if is_short { Value::Null } else { std::mem::take(&mut finished[at]) };
        }
        finished.clear();
    }
}
