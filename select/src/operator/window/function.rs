//! Works out one window function for every row.

use std::ops::Range;
use std::sync::Arc;

use cougar_aggregator::query::Rolling;
use cougar_aggregator::scan::QueryError;
use cougar_sql::batch::{Column, Values};
use cougar_sql::expr::Expr;
use cougar_sql::measure::{Aggregate, Hit};
use cougar_sql::value::{DataType, Value};

use super::{Bound, Frame, Position, Sorted};
use crate::chunk::{self, CHUNK_ROWS, NO_ROW};
use crate::columns::Id;
use crate::execution::Execution;

#[derive(Clone)]
pub(crate) struct WindowCall {
    pub id: Id,
    pub function: WindowFunction,
    pub arguments: Vec<Expr>,
    pub filter: Option<Expr>,
    pub frame: Frame,
}

#[derive(Clone)]
pub(crate) enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile,
    /// `lag` and `lead`, of a value, a distance and a default.
    Shift {
        sign: i128,
    },
    /// `nth_value`, and `first_value` as its first.
    Nth,
    Last,
    Aggregate(Aggregate),
}

impl WindowCall {
    pub fn exprs(&mut self) -> Vec<&mut Expr> {
        self.arguments.iter_mut().chain(&mut self.filter).chain(self.frame.exprs()).collect()
    }

    pub(super) fn evaluate(
        &self,
        sorted: &Sorted<'_>,
        execution: &Execution<'_>,
    ) -> Result<Column, QueryError> {
        let (arguments, rows) = (sorted.chunk.eval_all(&self.arguments), sorted.chunk.rows);
        let integers = |of: &dyn Fn(Position) -> usize| {
            Values::Int(sorted.positions().map(|at| of(at) as i64).collect()).into()
        };
        let shares = |of: &dyn Fn(Position) -> (usize, usize)| {
            let share = |(part, whole): (usize, usize)| part as f64 / whole.max(1) as f64;
            Values::Float(sorted.positions().map(of).map(share).collect()).into()
        };
        let before = |at: &Position, run| sorted.first_of(run) - at.partition.start;
        let frames = || self.frame.of_each_row(sorted).map(|(_, frame)| frame);
        let pick = |row: Option<usize>| row.map_or(NO_ROW, |row| row as u32);
        Ok(match &self.function {
            WindowFunction::RowNumber => integers(&|at| at.row - at.partition.start + 1),
            WindowFunction::Rank => integers(&|at| before(&at, at.run) + 1),
            WindowFunction::DenseRank => integers(&|at| at.run - at.runs.start + 1),
            WindowFunction::PercentRank => {
                shares(&|at| (before(&at, at.run), at.partition.len() - 1))
            }
            WindowFunction::CumeDist => shares(&|at| (before(&at, at.run + 1), at.partition.len())),
            WindowFunction::Ntile => {
                let tiles = sorted.positions().map(|at| {
                    let count = positive(&arguments[0], at.partition.start, "ntile")?;
                    Ok(count.map_or(Value::Null, |count| Value::Int(tile(&at, count) as i128)))
                });
                Column::from_values(DataType::Int, tiles.collect::<Result<Vec<_>, QueryError>>()?)
            }
            WindowFunction::Shift { sign } => {
                let picks = sorted.positions().map(|at| {
                    let Value::Int(by) = arguments[1].value(at.row) else { return NO_ROW };
                    let to = usize::try_from(at.row as i128 + sign * by).ok();
                    to.filter(|to| at.partition.contains(to)).unwrap_or(rows + at.row) as u32
                });
                // The values, and after them the defaults.
                let mut both = chunk::take(&arguments[0], &chunk::picks(0..rows));
                chunk::extend(&mut both, &arguments[2], &chunk::picks(0..rows));
                chunk::take(&both, &Vec::from_iter(picks))
            }
            WindowFunction::Nth => {
                let picks = frames().enumerate().map(|(row, mut frame)| {
                    let place = positive(&arguments[1], row, "nth_value")?;
                    Ok(pick(place.and_then(|place| frame.nth(place - 1))))
                });
                chunk::take(&arguments[0], &picks.collect::<Result<Vec<_>, QueryError>>()?)
            }
            WindowFunction::Last => chunk::take(
                &arguments[0],
                &Vec::from_iter(frames().map(|frame| pick(frame.last()))),
            ),
            WindowFunction::Aggregate(aggregate) => {
                self.aggregate(aggregate, &arguments, sorted, execution)?
            }
        })
    }

    fn aggregate(
        &self,
        aggregate: &Aggregate,
        arguments: &[Arc<Column>],
        sorted: &Sorted<'_>,
        execution: &Execution<'_>,
    ) -> Result<Column, QueryError> {
        let counts = self.filter.as_ref().map(|filter| sorted.chunk.eval(filter));
        let counted = |rows: Range<usize>| {
            rows.filter(|row| counts.as_ref().is_none_or(|it| it.is_true(*row)))
                .map(|row| row as u32)
        };
        let (mut held, mut running) = (execution.held(), aggregate.states());
        running.resize(1);
        let of_nothing = running.finish(0);
        // A frame that can only grow needs one running state. Any other is merged from a state for each row.
        let (only_grows, mut of_rows) =
            (matches!(self.frame.start, Bound::Unbounded), aggregate.states());
        for rows in chunk::pieces(if only_grows { 0 } else { sorted.chunk.rows }) {
            of_rows.resize(rows.end);
            of_rows.update(
                &Vec::from_iter(counted(rows).map(|row| Hit { row, group: row })),
                arguments,
            );
            execution.hold(&mut held, of_rows.heap_bytes())?;
        }
        let every_row = chunk::picks(0..if only_grows { 0 } else { sorted.chunk.rows });
        let mut rolling = Rolling::new(aggregate, &*of_rows, &every_row);
        let mut results = chunk::empty(execution.columns[self.id].of_type.data_type());
        let (mut last, mut picks, mut hits) =
            (None::<(usize, Range<usize>)>, Vec::new(), Vec::new());
        for (partition, frame) in self.frame.of_each_row(sorted) {
            if last.as_ref().is_none_or(|(_, last)| *last != frame) {
                // A RANGE of months can move back, since months differ in length.
                let earlier = last.filter(|(own, last)| {
                    *own == partition && last.start <= frame.start && last.end <= frame.end
                });
                let result = if only_grows {
                    if earlier.is_none() {
                        running.resize(0);
                        running.resize(1);
                    }
                    let added = earlier.map_or(frame.start, |(_, last)| last.end)..frame.end;
                    hits.clear();
                    hits.extend(counted(added).map(|row| Hit { row, group: 0 }));
                    running.update(&hits, arguments);
                    running.finish(0)
                } else {
                    if earlier.is_none() {
                        rolling = Rolling::new(aggregate, &*of_rows, &every_row);
                    }
                    let reserve = |bytes| execution.hold(&mut held, of_rows.heap_bytes() + bytes);
                    if frame.is_empty() {
                        of_nothing.clone()
                    } else {
                        rolling.over(frame.clone(), reserve)?
                    }
                };
                chunk::push_result(&mut results, result)?;
                if results.len() % CHUNK_ROWS == 1 {
                    let bytes =
                        of_rows.heap_bytes() + running.heap_bytes() + 2 * results.heap_bytes();
                    execution.hold(&mut held, bytes)?;
                }
                last = Some((partition, frame));
            }
            picks.push(results.len() as u32 - 1);
        }
        Ok(chunk::take(&results, &picks))
    }
}

/// An argument that counts from 1, or NULL.
fn positive(column: &Column, row: usize, function: &str) -> Result<Option<usize>, QueryError> {
    match column.value(row) {
        Value::Int(count) if count > 0 => Ok(Some(count as usize)),
        Value::Int(count) => {
            Err(QueryError::Invalid(format!("{function} counts from 1, and cannot take {count}")))
        }
        _ => Ok(None),
    }
}

/// The first tiles take a row more, until the rest divide evenly.
fn tile(at: &Position, tiles: usize) -> usize {
    let (place, size, larger) =
        (at.row - at.partition.start, at.partition.len() / tiles, at.partition.len() % tiles);
    match place.checked_sub(larger * (size + 1)) {
        Some(past) => larger + past / size + 1,
        None => place / (size + 1) + 1,
    }
}
