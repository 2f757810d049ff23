//! Turns merged states into rows: measures, `having`, `order` and `limit`, within the memory allowed.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use cougar_sql::value::Value;

use super::answer::Cells;
use super::plan::Order;
use super::{MAX_ROWS, Query, QueryError};
use crate::memory::Reservation;
use crate::scan::{Allowance, REMEDY};

pub(super) struct Collector<'a, 'm> {
    query: &'a Query,
    needed: Vec<usize>,
    steps: BTreeMap<i64, Step>,
    rows: usize,
    row_bytes: usize,
    memory: &'a mut Allowance<'m>,
    /// The view's measures and the row in hand, kept to save allocations.
    measures: Vec<Value>,
    cells: Vec<Value>,
}

#[derive(Default)]
struct Step {
    rows: Vec<Cells>,
    /// The first `limit` rows are in order, and only a row before the last of them can still get in.
    full: bool,
}

impl<'a, 'm> Collector<'a, 'm> {
    pub fn new(query: &'a Query, memory: &'a mut Allowance<'m>) -> Self {
        Self {
            query,
            needed: query.needed_measures(),
            steps: BTreeMap::new(),
            rows: 0,
            row_bytes: 0,
            memory,
            measures: vec![Value::Null; query.scan.view.measures.len()],
            cells: Vec::new(),
        }
    }

    /// Takes a group's `by` values and the results of the view's states.
    pub fn add(&mut self, step: i64, key: &[Value], states: &[Value]) {
        let query = self.query;
        for measure in &self.needed {
            self.measures[*measure] = query.scan.view.measures[*measure].expr.eval_row(states);
        }
        let fails =
            |having: &cougar_sql::expr::Expr| having.eval_row(&self.measures) != Value::Bool(true);
        if query.limit == Some(0) || query.having.as_ref().is_some_and(fails) {
            return;
        }
        self.cells.clear();
        self.cells.extend_from_slice(key);
        self.cells.extend(
            query.measures.iter().map(|measure| std::mem::take(&mut self.measures[*measure])),
        );

        let step = self.steps.entry(step).or_default();
        let limit = query.limit.unwrap_or(usize::MAX);
        if step.full && compare(&query.order, &self.cells, &step.rows[limit - 1]).is_ge() {
            return;
        }
        self.rows += usize::from(step.rows.len() < limit);
        self.row_bytes += row_bytes(&self.cells);
        step.rows.push(self.cells.drain(..).collect());
        if step.rows.len() / 2 >= limit {
            self.row_bytes -= step.sort_and_cut(&query.order, limit);
        }
    }

    /// Fails unless the rows so far, and `working_bytes` besides, are within the limits.
    pub fn check(&mut self, working_bytes: usize) -> Result<(), QueryError> {
        if self.rows > MAX_ROWS {
            return Err(QueryError::TooLarge(format!(
                "the reply would pass {MAX_ROWS} rows; {REMEDY}"
            )));
        }
        self.memory.hold(self.row_bytes + working_bytes)
    }

    /// Each step's start and rows, in order, and the memory that they hold.
    pub fn finish(mut self) -> (Vec<(i64, Vec<Cells>)>, Reservation) {
        for step in self.steps.values_mut() {
            self.row_bytes -=
                step.sort_and_cut(&self.query.order, self.query.limit.unwrap_or(usize::MAX));
        }
        let kept = self.memory.keep(self.row_bytes);
        (self.steps.into_iter().map(|(start, step)| (start, step.rows)).collect(), kept)
    }
}

impl Step {
    /// Returns the bytes freed.
    fn sort_and_cut(&mut self, order: &[Order], limit: usize) -> usize {
        self.rows.sort_unstable_by(|a, b| compare(order, a, b));
        self.full = self.rows.len() >= limit;
        self.rows.drain(limit.min(self.rows.len())..).map(|cells| row_bytes(&cells)).sum()
    }
}

/// NULL comes last in either direction, so that a top ten is of groups that have the measure.
fn compare(order: &[Order], a: &[Value], b: &[Value]) -> Ordering {
    let orderings = order.iter().map(|term| {
        let (a, b) = (&a[term.cell], &b[term.cell]);
        if term.descending && !a.is_null() && !b.is_null() { b.order(a) } else { a.order(b) }
    });
    orderings.into_iter().find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}

fn row_bytes(cells: &[Value]) -> usize {
    2 * size_of::<Cells>() + size_of_val(cells) + cells.iter().map(Value::heap_bytes).sum::<usize>()
}
