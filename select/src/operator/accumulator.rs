//! The aggregate calls of a GROUP BY, and what gathers each one's state for all the groups.

use std::sync::Arc;

use cougar_aggregator::scan::Merged;
use cougar_sql::batch::{Column, Values};
use cougar_sql::expr::Expr;
use cougar_sql::measure::{Aggregate, Hit, States};
use cougar_sql::value::{DataType, Value};

use super::view::{self, Finisher};
use crate::chunk::{self, Chunk};
use crate::columns::{Id, ViewMeasure};
use crate::execution::Execution;
use crate::key_table::KeyTable;
use crate::order::SortKey;

#[derive(Clone)]
pub(crate) struct AggregateCall {
    pub id: Id,
    pub function: AggregateFunction,
    pub arguments: Vec<Expr>,
    pub filter: Option<Expr>,
    /// Whether a group takes each value of the arguments once only.
    pub is_distinct: bool,
}

#[derive(Clone)]
pub(crate) enum AggregateFunction {
    /// One of the functions that views have, over the rows.
    Rows { aggregate: Aggregate, ignores_repeats: bool },
    /// `MEASURE`, whose argument is the column that says where the states are. A `sum` of a count is one
    /// too, except that it is NULL over no rows.
    Measure { measure: ViewMeasure, is_null_if_empty: bool },
    /// `string_agg`, with its ORDER BY.
    Concatenate(Vec<SortKey>),
    /// `grouping`, of the keys at these places.
    Grouping(Vec<usize>),
}

pub(super) trait Accumulator {
    fn resize(&mut self, groups: usize);
    fn add(&mut self, chunk: &Chunk, hits: Vec<Hit>, execution: &Execution<'_>);
    fn finish(&mut self, group: u32) -> Value;
    fn heap_bytes(&self) -> usize;
}

impl AggregateCall {
    pub fn exprs(&mut self) -> Vec<&mut Expr> {
        let mut exprs = Vec::from_iter(self.arguments.iter_mut().chain(&mut self.filter));
        if let AggregateFunction::Concatenate(order) = &mut self.function {
            exprs.extend(order.iter_mut().map(|key| &mut key.expr));
        }
        exprs
    }

    /// Whether its result is the same however often a row comes.
    pub fn ignores_repeats(&self) -> bool {
        use AggregateFunction::{Grouping, Rows};
        self.is_distinct
            || matches!(self.function, Rows { ignores_repeats: true, .. } | Grouping(_))
    }

    /// For the grouping set with the keys at these places.
    pub(super) fn accumulator(&self, set: &[usize]) -> Box<dyn Accumulator + '_> {
        let arguments = &self.arguments[..];
        let inner: Box<dyn Accumulator> = match &self.function {
            AggregateFunction::Rows { aggregate, .. } => {
                Box::new(OverRows { arguments, states: aggregate.states() })
            }
            AggregateFunction::Measure { measure, is_null_if_empty } => Box::new(OverStates {
                measure,
                is_null_if_empty: *is_null_if_empty,
                finisher: Finisher::new(&measure.view, measure.place),
                merged: None,
                has_rows: Vec::new(),
            }),
            AggregateFunction::Concatenate(order) => {
                let exprs = Vec::from_iter(arguments.iter().chain(order.iter().map(|it| &it.expr)));
                let columns = exprs.iter().map(|expr| chunk::empty(expr.data_type())).collect();
                Box::new(Concatenation { exprs, order, columns, rows: Vec::new() })
            }
            AggregateFunction::Grouping(places) => {
                let bit = |bits: i128, place| bits << 1 | i128::from(!set.contains(place));
                Box::new(Constant(Value::Int(places.iter().fold(0, bit))))
            }
        };
        if !self.is_distinct {
            return inner;
        }
        let seen = KeyTable::new(arguments.iter().map(Expr::data_type).chain([DataType::Int]));
        Box::new(Distinct { arguments, seen, inner })
    }
}

struct OverRows<'a> {
    arguments: &'a [Expr],
    states: Box<dyn States>,
}

impl Accumulator for OverRows<'_> {
    fn resize(&mut self, groups: usize) {
        self.states.resize(groups);
    }

    fn add(&mut self, chunk: &Chunk, hits: Vec<Hit>, _: &Execution<'_>) {
        self.states.update(&hits, &chunk.eval_all(self.arguments));
    }

    fn finish(&mut self, group: u32) -> Value {
        self.states.finish(group)
    }

    fn heap_bytes(&self) -> usize {
        self.states.heap_bytes()
    }
}

struct OverStates<'a> {
    measure: &'a ViewMeasure,
    is_null_if_empty: bool,
    finisher: Finisher<'a>,
    /// Made like the first batch that comes.
    merged: Option<Merged>,
    has_rows: Vec<bool>,
}

impl Accumulator for OverStates<'_> {
    fn resize(&mut self, groups: usize) {
        self.has_rows.resize(groups, false);
    }

    fn add(&mut self, chunk: &Chunk, hits: Vec<Hit>, execution: &Execution<'_>) {
        let (column, batches) = (chunk.get(self.measure.states), execution.batches.borrow());
        // An outer join makes rows that have no states.
        let located = hits.into_iter().filter_map(|hit| {
            let (batch, row) = view::states_at(column, hit.row as usize)?;
            Some((batch, Hit { row, ..hit }))
        });
        for run in Vec::from_iter(located).chunk_by(|a, b| a.0 == b.0) {
            let (groups, _) = &batches[&(self.measure.states, run[0].0)];
            let hits = Vec::from_iter(run.iter().map(|(_, hit)| *hit));
            hits.iter().for_each(|hit| self.has_rows[hit.group as usize] = true);
            let merged =
                self.merged.get_or_insert_with(|| Merged::new(groups, self.finisher.states()));
            merged.add(groups, &hits, self.has_rows.len());
        }
    }

    fn finish(&mut self, group: u32) -> Value {
        match &self.merged {
            Some(merged) if self.has_rows[group as usize] => {
                self.finisher.finish(|state| merged.result(group, state))
            }
            _ if self.is_null_if_empty => Value::Null,
            _ => self.finisher.of_nothing(),
        }
    }

    fn heap_bytes(&self) -> usize {
        self.has_rows.capacity() + self.merged.as_ref().map_or(0, Merged::heap_bytes)
    }
}

struct Concatenation<'a> {
    /// The text, the separator, and the keys of `order`; and a column for each.
    exprs: Vec<&'a Expr>,
    columns: Vec<Column>,
    order: &'a [SortKey],
    /// By group.
    rows: Vec<Vec<usize>>,
}

impl Accumulator for Concatenation<'_> {
    fn resize(&mut self, groups: usize) {
        self.rows.resize(groups, Vec::new());
    }

    fn add(&mut self, chunk: &Chunk, mut hits: Vec<Hit>, _: &Execution<'_>) {
        let inputs = chunk.eval_all(self.exprs.iter().copied());
        hits.retain(|hit| inputs[0].is_valid(hit.row as usize));
        for hit in hits {
            self.rows[hit.group as usize].push(self.columns[0].len());
            // A copy for each row, so that the memory held is that of the result too.
            let cells = self.columns.iter_mut().zip(&inputs);
            cells.for_each(|(column, input)| column.push(&input.value(hit.row as usize)));
        }
    }

    fn finish(&mut self, group: u32) -> Value {
        let mut rows = std::mem::take(&mut self.rows[group as usize]);
        rows.sort_by(|a, b| {
            let keys = self.order.iter().zip(&self.columns[2..]);
            let mut orders = keys.map(|(key, column)| key.compare(column, *a, column, *b));
            orders.find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
        });
        let pieces = rows.iter().flat_map(|row| [1, 0].map(|it| self.columns[it].value(*row)));
        let text = pieces.skip(1).map(|piece| piece.to_string()).collect();
        if rows.is_empty() { Value::Null } else { Value::Text(text) }
    }

    fn heap_bytes(&self) -> usize {
        let rows = self.rows.capacity() * size_of::<Vec<usize>>() + self.columns[0].len() * 32;
        rows + 2 * self.columns.iter().map(Column::heap_bytes).sum::<usize>()
    }
}

struct Constant(Value);

impl Accumulator for Constant {
    fn resize(&mut self, _: usize) {}

    fn add(&mut self, _: &Chunk, _: Vec<Hit>, _: &Execution<'_>) {}

    fn finish(&mut self, _: u32) -> Value {
        self.0.clone()
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}

/// Lets through the first row with each value of the arguments in each group.
struct Distinct<'a> {
    arguments: &'a [Expr],
    seen: KeyTable,
    inner: Box<dyn Accumulator + 'a>,
}

impl Accumulator for Distinct<'_> {
    fn resize(&mut self, groups: usize) {
        self.inner.resize(groups);
    }

    fn add(&mut self, chunk: &Chunk, hits: Vec<Hit>, execution: &Execution<'_>) {
        let rows = Vec::from_iter(hits.iter().map(|hit| hit.row));
        let groups = Values::Int(hits.iter().map(|hit| hit.group.into()).collect());
        let values =
            self.arguments.iter().map(|argument| chunk::take(&chunk.eval(argument), &rows));
        let keys = Vec::from_iter(values.chain([groups.into()]).map(Arc::new));
        let (mut next, mut firsts) = (self.seen.len() as u32, Vec::new());
        for (hit, number) in hits.into_iter().zip(self.seen.insert(&keys, rows.len())) {
            if number == next {
                firsts.push(hit);
                next += 1;
            }
        }
        self.inner.add(chunk, firsts, execution);
    }

    fn finish(&mut self, group: u32) -> Value {
        self.inner.finish(group)
    }

    fn heap_bytes(&self) -> usize {
        self.seen.heap_bytes() + self.inner.heap_bytes()
    }
}
