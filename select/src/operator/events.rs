//! A stream as a table: the events that its log still holds.

use std::ops::ControlFlow;
use std::sync::Arc;

use cougar_aggregator::catalog::Stream;
use cougar_sql::batch::{Batch, Column};
use cougar_sql::expr::Expr;
use cougar_sql::span::Span;

use super::{Limit, Sort};
use crate::chunk::Chunk;
use crate::columns::Id;
use crate::execution::{Execution, Halt, Sink};
use crate::plan::{Operator, Plan};
use crate::source::SourceInput;

#[derive(Clone)]
pub(crate) struct EventScan {
    pub stream: Arc<Stream>,
    /// Its place among the statement's sources.
    pub source: usize,
    /// One for each of the stream's columns.
    pub ids: Vec<Id>,
    /// Each event's time: one of `ids`, unless it is the time of arrival.
    pub time: Id,
    pub filter: Option<Expr>,
    /// The seconds in which `filter` can hold.
    pub range: Span,
    /// If a LIMIT above it wants only some first rows, another node need send no more than its own.
    pub first: Option<Sort>,
}

impl EventScan {
    pub fn defines(&self) -> Vec<Id> {
        let arrival = (!self.ids.contains(&self.time)).then_some(self.time);
        self.ids.iter().copied().chain(arrival).collect()
    }

    pub fn run(&self, plan: &Plan, execution: &Execution<'_>, sink: Sink<'_>) -> Result<(), Halt> {
        let SourceInput::Events(log) = &execution.inputs[self.source] else {
            unreachable!("each source has an input of its kind");
        };
        let (read, mut held, mut outcome) = (self.columns_read(plan), execution.held(), Ok(()));
        log.read(&mut |batch| {
            outcome =
                execution.hold(&mut held, batch.heap_bytes()).map_err(Halt::from).and_then(|()| {
                    let chunk = self.to_chunk(&batch, &read);
                    execution.emit(
                        &chunk,
                        &plan.needed,
                        &chunk.matching(self.filter.as_ref()),
                        sink,
                    )
                });
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome
    }

    /// The plan for the part of a node's events that the statement can use.
    pub fn reduction(&self, plan: &Plan) -> Plan {
        let mut reduced = plan.clone();
        if let Some(first) = self.first.clone() {
            reduced = match first.keys[..] {
                [] => reduced.under(Operator::Limit(Limit { offset: 0, count: first.first })),
                _ => reduced.under(Operator::Sort(first)),
            };
        }
        let read = self.columns_read(plan);
        reduced.visit_mut(&mut |part| part.needed.clone_from(&read));
        reduced
    }

    /// A chunk of the [`reduction`](Self::reduction) as events again. Columns that are not read are NULL.
    pub fn to_batch(&self, chunk: &Chunk, read: &[Id]) -> Batch {
        let column = |(place, id): (usize, &Id)| match read.contains(id) {
            true => chunk.get(*id).clone(),
            false => self.nulls(place, chunk.rows),
        };
        let columns = self.ids.iter().enumerate().map(column).collect();
        Batch { times: chunk.get(self.time).clone(), columns }
    }

    fn columns_read(&self, plan: &Plan) -> Vec<Id> {
        let tested = self.filter.as_ref().map(Expr::columns).unwrap_or_default();
        let is_read = |id: &Id| *id == self.time || plan.needed.contains(id) || tested.contains(id);
        self.defines().into_iter().filter(is_read).collect()
    }

    /// An event that came before a column was added lacks it.
    fn to_chunk(&self, batch: &Batch, read: &[Id]) -> Chunk {
        let mut chunk = Chunk::new(batch.rows());
        for (place, id) in self.ids.iter().enumerate().filter(|(_, id)| read.contains(id)) {
            let column = batch.columns.get(place).cloned();
            chunk.set(*id, column.unwrap_or_else(|| self.nulls(place, batch.rows())));
        }
        chunk.set(self.time, batch.times.clone());
        chunk
    }

    fn nulls(&self, place: usize, rows: usize) -> Arc<Column> {
        Arc::new(Column::nulls(self.stream.columns[place].data_type, rows))
    }
}
