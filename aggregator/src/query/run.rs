//! Runs a planned query over a snapshot of a view.

use std::collections::{BTreeMap, BTreeSet};

use cougar_sql::measure::{self, Aggregate, Argument};
use cougar_sql::value::{DataType, Value};

use super::answer::{Approximation, Rows};
use super::rows::Collector;
use super::window::Window;
use super::{Answer, Coverage, Query, QueryError, Source, sources};
use crate::key;
use crate::memory::Reservation;
use crate::segment::fold::{BUCKET_STATE, Regroup, Scan, Slice};
use crate::span::Span;
use crate::table::{self, Table};

/// A slice's table stays about this small, so that it works in the CPU's cache.
const MAX_SLICE_BYTES: usize = 32 << 20;

/// Bounds the time that `fill` and `window` can take when `limit` or `having` keeps the reply small.
const MAX_MADE_ROWS: usize = 20_000_000;

impl Query {
    /// Merges `sources` into the answer, holding no more than `memory` allows.
    pub fn run(
        &self,
        sources: &[Source],
        coverage: &Coverage,
        memory: Reservation,
    ) -> Result<Answer, QueryError> {
        let data = sources.iter().map(|source| source.span).fold(Span::NONE, Span::union);
        let run = Run::new(self, coverage, data, memory)?;
        let cuts = run.complete_from.iter().flatten().copied();
        let scans = sources::scans(sources, &self.timeline, cuts)?;
        run.over(&scans, &self.wanted_keys(), self, coverage, data)
    }

    /// Ranges of keys whose rows never merge with another's, each of which fits in memory if any does.
    pub(super) fn slices(
        &self,
        wanted: &[Slice],
        scans: &[Scan<'_>],
        memory_bytes: usize,
    ) -> Vec<Slice> {
        let slice_bytes = MAX_SLICE_BYTES.min(memory_bytes / 4);
        match &self.key_types[..self.streamed_keys()] {
            [] => vec![Slice::all()],
            leading => Slice::cut(wanted, scans, slice_bytes, |(key, _)| {
                (key::prefix(key, leading).unwrap_or_default(), i64::MIN)
            }),
        }
    }

    /// The view's states that the query needs, by their places.
    fn needed_states(&self) -> BTreeSet<usize> {
        let needed = self.needed_measures().into_iter();
        needed.flat_map(|measure| self.view.measures[measure].expr.columns()).collect()
    }

    /// The needed states. If any has a `complete_from`, one more finds each group's first bucket.
    pub(super) fn merged_states(&self, coverage: &Coverage) -> Vec<(u64, Aggregate)> {
        let states = self.needed_states().into_iter().map(|place| &self.view.states[place]);
        let mut states: Vec<_> = states.map(|state| (state.id, state.aggregate.clone())).collect();
        if states.iter().any(|(id, _)| coverage.states.contains_key(id)) {
            let bucket = Argument { data_type: DataType::Int, constant: None };
            let aggregate = measure::bind("min", false, &[bucket]).expect("min takes an integer");
            states.push((BUCKET_STATE, aggregate));
        }
        states
    }

    fn answer(&self, rows: Collector<'_>, coverage: &Coverage, data: Span) -> Answer {
        let timeline = &self.timeline;
        let (steps, memory) = rows.finish();
        let (from, to) = timeline.range(data);
        let time = |start| self.step.as_ref().map(|_| timeline.write(start));
        Answer {
            from: from.map(|from| timeline.write(from)),
            to: to.map(|to| timeline.write(to)),
            step: self.step.clone(),
            approximate: self.approximate(),
            partial: timeline.partial(data, steps.iter().map(|(start, _)| *start)),
            warnings: self.warnings(coverage),
            rows: Rows {
                columns: self.columns(),
                keys: self.by.len(),
                steps: steps.into_iter().map(|(start, rows)| (time(start), rows)).collect(),
                _memory: memory,
            },
        }
    }

    fn approximate(&self) -> BTreeMap<String, Approximation> {
        let errors = self.selected_measures().filter_map(|measure| {
            let relative_error = self.view.relative_error(measure)?;
            Some((measure.name.clone(), Approximation { relative_error }))
        });
        errors.collect()
    }

    fn warnings(&self, coverage: &Coverage) -> Vec<String> {
        let timeline = &self.timeline;
        let reached = |bound: Option<i64>| {
            bound.filter(|bound| timeline.read.start < *bound).map(|bound| timeline.write(bound))
        };
        let view = reached(coverage.view).map(|time| {
            format!(
                "the view is complete from {time} (complete_from); earlier buckets may lack events"
            )
        });
        let measures = self.selected_measures().filter_map(|measure| {
            let (name, time) = (&measure.name, reached(coverage.added_measure(&self.view, measure))?);
            Some(format!("{name} is complete from {time} (complete_from); it is null in rows that reach earlier"))
        });
        view.into_iter().chain(measures).chain(timeline.retention_warning()).collect()
    }
}

/// A query under way.
pub(super) struct Run<'a> {
    query: &'a Query,
    states: Vec<(u64, Aggregate)>,
    /// For each of the view's states among those: its place in the view, and its bound.
    places: Vec<usize>,
    complete_from: Vec<Option<i64>>,
    /// With `fill` or `window`: every step, and how many of them are before the range.
    steps: Option<(Vec<i64>, usize)>,
    made_rows: usize,
    memory_bytes: usize,
    rows: Collector<'a>,
    /// The results of the view's states for the row in hand.
    results: Vec<Value>,
}

impl<'a> Run<'a> {
    pub fn new(
        query: &'a Query,
        coverage: &Coverage,
        data: Span,
        memory: Reservation,
    ) -> Result<Self, QueryError> {
        query.timeline.check_zone(data)?;
        let (view, places) = (&query.view, query.needed_states());
        let bound = |place: &usize| coverage.states.get(&view.states[*place].id).copied();
        let complete_from = places.iter().map(bound).collect();
        let makes_rows = query.fill || query.timeline.window > 1;
        Ok(Self {
            query,
            states: query.merged_states(coverage),
            places: places.into_iter().collect(),
            complete_from,
            steps: makes_rows.then(|| query.timeline.list_steps(data, query.fill)).transpose()?,
            made_rows: 0,
            memory_bytes: memory.limit(),
            rows: Collector::new(query, memory),
            results: vec![Value::Null; view.states.len()],
        })
    }

    pub fn over(
        mut self,
        scans: &[Scan<'_>],
        wanted: &[Slice],
        regroup: &impl Regroup,
        coverage: &Coverage,
        data: Span,
    ) -> Result<Answer, QueryError> {
        for slice in self.query.slices(wanted, scans, self.memory_bytes) {
            let check = |bytes| self.rows.check(bytes);
            let table = slice.fold(wanted, scans, regroup, &self.states, check)?;
            self.finish_groups(table)?;
        }
        Ok(self.query.answer(self.rows, coverage, data))
    }

    fn finish_groups(&mut self, mut table: Table) -> Result<(), QueryError> {
        let query = self.query;
        // With no `by` there is one group whatever the data, as in SQL.
        if query.by.is_empty() && table.len() == 0 {
            if query.step.is_some() {
                return self.finish_series(&table, &[], &[]);
            }
            table.groups.push(&[0; 8]);
            table.grow_states();
        }
        table.stop_growing();
        let by_types: Vec<DataType> = query.by.iter().map(|by| by.expr.data_type()).collect();
        let group = |id: u32| key::split_bucket(table.groups.get(id));
        let mut key = Vec::new();
        let read_key = |id: u32, key: &mut Vec<Value>| {
            key.clear();
            key::decode(group(id).0, &by_types, key)
        };
        if self.steps.is_some() {
            let sorted: Vec<u32> = table::sort(&[&table]).iter().map(|entry| entry.id).collect();
            for series in sorted.chunk_by(|a, b| group(*a).0 == group(*b).0) {
                read_key(series[0], &mut key)?;
                self.finish_series(&table, &key, series)?;
            }
            return Ok(());
        }
        let (table_bytes, mut merged) = (table.heap_bytes(), Vec::new());
        for id in 0..table.len() as u32 {
            read_key(id, &mut key)?;
            merged.extend(table.states.iter().map(|states| states.finish(id)));
            self.add_row(group(id).1, &key, &mut merged);
            self.rows.check(table_bytes)?;
        }
        Ok(())
    }

    /// Makes one key's row for each step, from its groups in time order.
    fn finish_series(
        &mut self,
        table: &Table,
        key: &[Value],
        series: &[u32],
    ) -> Result<(), QueryError> {
        let Some((steps, lead)) = self.steps.take() else { return Ok(()) };
        let (states, query) = (self.states.clone(), self.query);
        let (length, table_bytes) = (query.timeline.window, table.heap_bytes());
        let mut windows: Vec<Window<'_>> = (states.iter().zip(&table.states))
            .map(|((_, aggregate), merged)| Window::new(aggregate, merged.as_ref(), series))
            .collect();
        let start = |id: &u32| key::split_bucket(table.groups.get(*id)).1;
        let (mut place, mut merged) = (lead, Vec::new());
        while let Some(step) = steps.get(place) {
            let first = steps[(place + 1).saturating_sub(length)];
            let covered = series.partition_point(|id| start(id) < first)
                ..series.partition_point(|id| start(id) <= *step);
            if covered.is_empty() && !query.fill {
                let next = series.get(covered.end).map_or(i64::MAX, start);
                place = steps.partition_point(|step| *step < next);
                continue;
            } else if covered.is_empty() {
                merged.extend(states.iter().map(|(_, aggregate)| aggregate.filled()));
            } else if length == 1 {
                merged
                    .extend(table.states.iter().map(|states| states.finish(series[covered.start])));
            } else {
                for window in &mut windows {
                    merged.push(
                        window
                            .over(covered.clone(), |bytes| self.rows.check(table_bytes + bytes))?,
                    );
                }
            }
            self.add_row(*step, key, &mut merged);
            self.rows.check(table_bytes)?;
            (place, self.made_rows) = (place + 1, self.made_rows + 1);
            if self.made_rows > MAX_MADE_ROWS {
                return Err(QueryError::TooLarge(format!(
                    "fill and window would make more than {MAX_MADE_ROWS} rows; shorten the range, \
                     use a longer step, or add `where`"
                )));
            }
        }
        self.steps = Some((steps, lead));
        Ok(())
    }

    /// Takes the results of `self.states` out of `merged`.
    fn add_row(&mut self, step: i64, key: &[Value], merged: &mut Vec<Value>) {
        let first_bucket = match merged.get(self.places.len()) {
            Some(Value::Int(bucket)) => *bucket as i64,
            _ => i64::MAX,
        };
        for ((place, bound), result) in
            self.places.iter().zip(&self.complete_from).zip(merged.drain(..))
        {
            let short = bound.is_some_and(|bound| first_bucket < bound);
            self.results[*place] = if short { Value::Null } else { result };
        }
        self.rows.add(step, key, &self.results);
    }
}
