//! A view as a table: the groups of a scan, turned into rows.
//!
//! As bound, it gives a row for each group in each bucket. The optimiser then has it merge all the rows that
//! nothing above it tells apart.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use cougar_aggregator::calendar::Steps;
use cougar_aggregator::catalog::View;
use cougar_aggregator::scan::{Groups, QueryError, Scan, Stream};
use cougar_aggregator::tenant::Tenant;
use cougar_sql::batch::{Column, Values};
use cougar_sql::expr::{Expr, Grain, Width};
use cougar_sql::span::Span;
use cougar_sql::value::{MICROS_PER_SECOND, Value};
use jiff::tz::TimeZone;

use crate::chunk::{self, Chunk};
use crate::columns::Id;
use crate::execution::{Execution, Halt, Item, Sink};
use crate::plan::Plan;
use crate::source::{Source, SourceInput};

#[derive(Clone)]
pub(crate) struct ViewScan {
    pub view: Arc<View>,
    /// Its place among the statement's sources.
    pub source: usize,
    pub time: Id,
    /// The hidden column that says where each row's unfinished states are.
    pub states: Id,
    /// Over the view's keys by their places, as is `filter`.
    pub group_by: Vec<(Id, Expr)>,
    pub filter: Option<Expr>,
    /// As asked, whatever retention has kept.
    pub range: Span,
    pub steps: Option<Steps>,
    pub finished: Vec<Finished>,
    /// The places of the measures whose states are merged above it.
    pub merged: BTreeSet<usize>,
    /// Whether an operator holds rows back before those are merged, so that every batch must be kept.
    pub keeps_states: bool,
    /// Whether it stands for an aggregate with no GROUP BY, which has a row even if there is no data.
    pub is_total: bool,
    /// How many leading keys decide where its boundaries may fall.
    pub keys_together: Option<usize>,
    /// All of the statement's expressions that read `time`.
    pub over_time: Vec<Expr>,
}

/// A column of one measure's results.
#[derive(Clone)]
pub(crate) struct Finished {
    pub id: Id,
    pub place: usize,
    pub is_null_if_empty: bool,
}

impl ViewScan {
    pub fn new(view: &Arc<View>, [time, states]: [Id; 2], keys: &[Id], measures: &[Id]) -> Self {
        let key = |(place, id): (usize, &Id)| {
            (*id, Expr::column(place, view.keys[place].expr.data_type()))
        };
        let finished =
            |(place, id): (usize, &Id)| Finished { id: *id, place, is_null_if_empty: false };
        Self {
            view: view.clone(),
            source: 0,
            time,
            states,
            group_by: keys.iter().enumerate().map(key).collect(),
            filter: None,
            range: Span::ALL,
            steps: Some(Steps::from(&Grain {
                width: Width::Seconds(view.bucket_seconds),
                zone: TimeZone::UTC,
            })),
            finished: measures.iter().enumerate().map(finished).collect(),
            merged: BTreeSet::new(),
            keeps_states: false,
            is_total: false,
            keys_together: None,
            over_time: Vec::new(),
        }
    }

    pub fn defines(&self) -> Vec<Id> {
        let (keys, measures) =
            (self.group_by.iter().map(|it| it.0), self.finished.iter().map(|it| it.id));
        keys.chain(measures).chain([self.time, self.states]).collect()
    }

    /// `expr` over the view's keys by their places, if it reads nothing else.
    pub fn over_keys(&self, expr: &Expr) -> Option<Expr> {
        let place = |id| self.group_by.iter().find(|(own, _)| *own == id)?.1.as_column();
        let is_over_keys = expr.columns().into_iter().all(|id| place(id).is_some());
        is_over_keys.then(|| expr.clone().renumbered(|id| place(id).unwrap_or_default()))
    }

    /// The columns that have the view's first key, its second, and so on.
    pub fn leading_keys(&self) -> Vec<Id> {
        let column = |place| self.group_by.iter().find(|(_, key)| key.as_column() == Some(place));
        (0..).map_while(column).map(|(id, _)| *id).collect()
    }

    /// The places of the measures that it reads.
    pub fn measures(&self) -> BTreeSet<usize> {
        self.finished.iter().map(|it| it.place).chain(self.merged.iter().copied()).collect()
    }

    pub fn to_scan(&self, tenant: Option<&Tenant>, retention_micros: i64) -> Result<Scan, String> {
        let states =
            self.measures().into_iter().flat_map(|it| self.view.measures[it].expr.columns());
        let mut scan = Scan::new(self.view.clone(), tenant, self.filter.clone())?;
        scan.group_by = self.group_by.iter().map(|(_, key)| key.clone()).collect();
        scan.range = self.range.intersection(self.view.retained(retention_micros));
        scan.steps.clone_from(&self.steps);
        scan.states = BTreeSet::from_iter(states).into_iter().collect();
        Ok(scan)
    }

    pub fn run(&self, plan: &Plan, execution: &Execution<'_>, sink: Sink<'_>) -> Result<(), Halt> {
        let (Source::View(scan), SourceInput::View(input)) =
            (&execution.sources[self.source], &execution.inputs[self.source])
        else {
            unreachable!("each source has an input of its kind");
        };
        let mut stream = Stream::open(scan, &input.data, &input.coverage, execution.limit_bytes)?;
        self.keys_together.into_iter().for_each(|keys| stream.keep_together(keys));
        if self.merged.is_empty() {
            stream.only_finish();
        }
        let mut has_rows = false;
        for batch in 0.. {
            let mut held = execution.held();
            let Some(groups) = stream.next(|bytes| execution.hold(&mut held, bytes))? else {
                break;
            };
            let groups = Rc::new(groups);
            execution.batches.borrow_mut().insert((self.states, batch), (groups.clone(), held));
            has_rows |= !groups.ids().is_empty();
            let outcome = self.emit(plan, (batch, &groups), execution, sink);
            if !self.keeps_states {
                execution.batches.borrow_mut().remove(&(self.states, batch));
            }
            outcome?;
        }
        if has_rows || !self.is_total {
            return Ok(());
        }
        let mut total = Chunk::new(1);
        self.add_measures(&mut total, execution, |finished, finisher, _| {
            if finished.is_null_if_empty { Value::Null } else { finisher.of_nothing() }
        })?;
        execution.push(total, sink)
    }

    fn emit(
        &self,
        plan: &Plan,
        (batch, groups): (u32, &Groups),
        execution: &Execution<'_>,
        sink: Sink<'_>,
    ) -> Result<(), Halt> {
        for rows in chunk::pieces(groups.ids().len()) {
            let (ids, mut made) = (rows.start as u32..rows.end as u32, Chunk::new(rows.len()));
            for (place, (id, _)) in self.group_by.iter().enumerate() {
                if plan.needed.contains(id) {
                    made.set(*id, groups.key_column(place, ids.clone()).map_err(QueryError::from)?);
                }
            }
            if plan.needed.contains(&self.time) {
                let starts =
                    ids.clone().map(|id| groups.step(id).saturating_mul(MICROS_PER_SECOND));
                made.set(self.time, Column::from(Values::Time(starts.collect())));
            }
            if plan.needed.contains(&self.states) {
                let places = ids.clone().map(|id| i64::from(batch) << 32 | i64::from(id));
                made.set(self.states, Column::from(Values::Int(places.collect())));
            }
            self.add_measures(&mut made, execution, |_, finisher, row| {
                finisher.finish(|state| groups.result(ids.start + row, state))
            })?;
            execution.push(made, sink)?;
        }
        sink(Item::Boundary)
    }

    fn add_measures(
        &self,
        chunk: &mut Chunk,
        execution: &Execution<'_>,
        result: impl Fn(&Finished, &mut Finisher<'_>, u32) -> Value,
    ) -> Result<(), QueryError> {
        for finished in &self.finished {
            let mut column = chunk::empty(execution.columns[finished.id].of_type.data_type());
            let mut finisher = Finisher::new(&self.view, finished.place);
            for row in 0..chunk.rows as u32 {
                chunk::push_result(&mut column, result(finished, &mut finisher, row))?;
            }
            chunk.set(finished.id, column);
        }
        Ok(())
    }
}

/// The batch, and the group in it, that a row of the hidden column refers to.
pub(super) fn states_at(column: &Column, row: usize) -> Option<(u32, u32)> {
    let Values::Int(places) = &column.values else { return None };
    column.is_valid(row).then(|| ((places[row] >> 32) as u32, places[row] as u32))
}

/// Works out one measure from the results of its states.
pub(super) struct Finisher<'a> {
    view: &'a View,
    measure: &'a Expr,
    states: Vec<usize>,
    results: Vec<Value>,
}

impl<'a> Finisher<'a> {
    pub fn new(view: &'a View, place: usize) -> Self {
        let (measure, results) = (&view.measures[place].expr, vec![Value::Null; view.states.len()]);
        Self { view, measure, states: measure.columns(), results }
    }

    /// By their places in the view.
    pub fn states(&self) -> &[usize] {
        &self.states
    }

    pub fn finish(&mut self, result: impl Fn(usize) -> Value) -> Value {
        if let Some(state) = self.measure.as_column() {
            return result(state);
        }
        self.states.iter().for_each(|state| self.results[*state] = result(*state));
        self.measure.eval_row(&self.results)
    }

    /// The measure of no events.
    pub fn of_nothing(&mut self) -> Value {
        let view = self.view;
        self.finish(|state| {
            let mut states = view.states[state].aggregate.states();
            states.resize(1);
            states.finish(0)
        })
    }
}
