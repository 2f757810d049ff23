//! Finishes a scan's groups into a query's answer.

use std::collections::BTreeMap;

use cougar_sql::value::Value;

use super::answer::{Approximation, Rows};
use super::rows::Collector;
use super::window::Rolling;
use super::{Answer, Query, QueryError};
use crate::scan::{Allowance, Groups, Input, Stream};
use crate::{key, table};

/// Bounds the time that `fill` and `window` can take when `limit` or `having` keeps the reply small.
const MAX_MADE_ROWS: usize = 20_000_000;

impl Query {
    /// Answers from `input`, holding no more than `memory` allows.
    pub fn run(&self, input: &Input, memory: &mut Allowance<'_>) -> Result<Answer, QueryError> {
        let timeline = &self.timeline;
        timeline.check_zone(input.span)?;
        let makes_rows = self.fill || timeline.window > 1;
        let steps = makes_rows.then(|| timeline.list_steps(input.span, self.fill)).transpose()?;
        let mut stream = Stream::open(&self.scan, &input.data, &input.coverage, memory.limit())?;
        if timeline.window <= 1 {
            stream.only_finish();
        }
        let results = vec![Value::Null; self.scan.view.states.len()];
        let mut run =
            Run { query: self, steps, made_rows: 0, rows: Collector::new(self, memory), results };
        while let Some(groups) = stream.next(|bytes| run.rows.check(bytes))? {
            run.finish_groups(groups)?;
        }

        let (steps, memory) = run.rows.finish();
        let [from, to] = timeline.bounds(input.span);
        let time = |start| self.step.as_ref().map(|_| timeline.write(start));
        Ok(Answer {
            from,
            to,
            step: self.step.clone(),
            approximate: self.approximate(),
            partial: timeline.partial(input.span, steps.iter().map(|(start, _)| *start)),
            warnings: [self.warnings(input), input.warnings.clone()].concat(),
            rows: Rows {
                columns: self.columns(),
                keys: self.by.len(),
                steps: steps.into_iter().map(|(start, rows)| (time(start), rows)).collect(),
                _memory: memory,
            },
        })
    }

    fn approximate(&self) -> BTreeMap<String, Approximation> {
        let errors = self.selected_measures().filter_map(|measure| {
            let relative_error = self.scan.view.relative_error(measure)?;
            Some((measure.name.clone(), Approximation { relative_error }))
        });
        errors.collect()
    }

    fn warnings(&self, input: &Input) -> Vec<String> {
        // A measure that is only tested or sorted by changes the rows too.
        let mut warnings =
            self.scan.warnings(input, self.needed_measures(), |it| self.timeline.write(it));
        warnings.extend(self.timeline.warnings());
        warnings
    }
}

/// A query under way.
struct Run<'a, 'm> {
    query: &'a Query,
    /// With `fill` or `window`: every step, and how many of them are before the range.
    steps: Option<(Vec<i64>, usize)>,
    made_rows: usize,
    rows: Collector<'a, 'm>,
    /// The results of the view's states for the row in hand.
    results: Vec<Value>,
}

impl Run<'_, '_> {
    fn finish_groups(&mut self, mut groups: Groups) -> Result<(), QueryError> {
        // With no `by` there is one group whatever the data, as in SQL.
        if self.query.by.is_empty() && groups.ids().is_empty() {
            if self.query.step.is_some() {
                return self.finish_series(&groups, &[], &[]);
            }
            groups.table.groups.push(&[0; 8]);
            groups.table.grow_states();
        }
        groups.table.stop_growing();
        let (table, mut key) = (&groups.table, Vec::new());
        if self.steps.is_some() {
            let key_bytes = |id: &u32| key::split_bucket(table.groups.get(*id)).0;
            let sorted: Vec<u32> = table::sort(&[table]).iter().map(|entry| entry.id).collect();
            for series in sorted.chunk_by(|a, b| key_bytes(a) == key_bytes(b)) {
                groups.key(series[0], &mut key)?;
                self.finish_series(&groups, &key, series)?;
            }
            return Ok(());
        }
        let (table_bytes, mut finished) = (table.heap_bytes(), Vec::new());
        for id in groups.ids() {
            groups.key(id, &mut key)?;
            finished.extend(table.states.iter().map(|states| states.finish(id)));
            groups.place(&mut finished, &mut self.results);
            self.rows.add(groups.step(id), &key, &self.results);
            self.rows.check(table_bytes)?;
        }
        Ok(())
    }

    /// Makes one key's row for each step, from its groups in time order.
    fn finish_series(
        &mut self,
        groups: &Groups,
        key: &[Value],
        series: &[u32],
    ) -> Result<(), QueryError> {
        let Some((steps, lead)) = &self.steps else { return Ok(()) };
        let (table, query) = (&groups.table, self.query);
        let (length, table_bytes) = (query.timeline.window, table.heap_bytes());
        let mut windows: Vec<Rolling<'_>> = (groups.aggregates().zip(&table.states))
            .map(|(aggregate, merged)| Rolling::new(aggregate, merged.as_ref(), series))
            .collect();
        let start = |id: &u32| groups.step(*id);
        let (mut place, mut finished) = (*lead, Vec::new());
        while let Some(step) = steps.get(place) {
            let first = steps[(place + 1).saturating_sub(length)];
            let covered = series.partition_point(|id| start(id) < first)
                ..series.partition_point(|id| start(id) <= *step);
            if covered.is_empty() && !query.fill {
                let next = series.get(covered.end).map_or(i64::MAX, start);
                place = steps.partition_point(|step| *step < next);
                continue;
            } else if covered.is_empty() {
                finished.extend(groups.aggregates().map(|aggregate| aggregate.filled()));
            } else if length == 1 {
                finished.extend(table.states.iter().map(|it| it.finish(series[covered.start])));
            } else {
                for window in &mut windows {
                    let reserve = |bytes| self.rows.check(table_bytes + bytes);
                    finished.push(window.over(covered.clone(), reserve)?);
                }
            }
            groups.place(&mut finished, &mut self.results);
            self.rows.add(*step, key, &self.results);
            self.rows.check(table_bytes)?;
            (place, self.made_rows) = (place + 1, self.made_rows + 1);
            if self.made_rows > MAX_MADE_ROWS {
                return Err(QueryError::TooLarge(format!(
                    "fill and window would make more than {MAX_MADE_ROWS} rows; shorten the range, \
                     use a longer step, or add `where`"
                )));
            }
        }
        Ok(())
    }
}
