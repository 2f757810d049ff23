//! One run of a plan: what its operators share, and how they hand rows on.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use cougar_aggregator::scan::{Groups, QueryError};

use crate::chunk::{CHUNK_ROWS, Chunk};
use crate::columns::{Columns, Id};
use crate::operator;
use crate::plan::{Operator, Plan};
use crate::source::{Source, SourceInput};

/// Offsets into a column's text have 32 bits.
const MAX_HELD_BYTES: usize = 2 << 30;

pub(crate) enum Item {
    /// At least one row.
    Rows(Chunk),
    /// No later row has the leading keys of an earlier one, so an operator that groups by them may finish
    /// what it holds. See [`optimize`](crate::optimize).
    Boundary,
}

/// Why an operator is to give no more rows.
pub(crate) enum Halt {
    /// A LIMIT above it is full.
    Enough,
    Failed(QueryError),
}

impl From<QueryError> for Halt {
    fn from(error: QueryError) -> Self {
        Self::Failed(error)
    }
}

pub(crate) type Sink<'a> = &'a mut dyn FnMut(Item) -> Result<(), Halt>;

/// Is told all the memory that the run holds, and fails if that is too much or the run is cancelled.
pub(crate) type Reserve<'a> = &'a mut dyn FnMut(usize) -> Result<(), QueryError>;

type HeldStates = (Rc<Groups>, Held);

pub(crate) struct Execution<'a> {
    pub columns: &'a Columns,
    pub sources: &'a [Source],
    pub inputs: &'a [SourceInput<'a>],
    pub limit_bytes: usize,
    /// The unfinished states that rows refer to, by the column that does so and the scan's batch.
    pub batches: RefCell<BTreeMap<(Id, u32), HeldStates>>,
    reserve: RefCell<Reserve<'a>>,
    held_bytes: Rc<Cell<usize>>,
}

/// A part of the run's memory, which is given back when this is dropped.
pub(crate) struct Held {
    bytes: usize,
    total: Rc<Cell<usize>>,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.total.set(self.total.get() - self.bytes);
    }
}

impl<'a> Execution<'a> {
    pub fn new(
        columns: &'a Columns,
        (sources, inputs): (&'a [Source], &'a [SourceInput<'a>]),
        limit_bytes: usize,
        reserve: Reserve<'a>,
    ) -> Self {
        let (batches, held_bytes) = Default::default();
        Self { columns, sources, inputs, limit_bytes, batches, reserve: reserve.into(), held_bytes }
    }

    pub fn held(&self) -> Held {
        Held { bytes: 0, total: self.held_bytes.clone() }
    }

    /// Makes `held` cover `bytes`. Every loop that can be long comes here, to learn if it is still wanted.
    pub fn hold(&self, held: &mut Held, bytes: usize) -> Result<(), QueryError> {
        let total = self.held_bytes.get() - held.bytes + bytes;
        self.held_bytes.set(total);
        held.bytes = bytes;
        if total > self.limit_bytes || bytes > MAX_HELD_BYTES {
            return Err(QueryError::TooLarge(format!(
                "the statement needs more than its {} MiB share of --memory; shorten the range of time, \
                 add to WHERE, or group by less",
                self.limit_bytes.min(MAX_HELD_BYTES) >> 20
            )));
        }
        self.check()
    }

    /// Fails once the statement is no longer wanted.
    pub fn check(&self) -> Result<(), QueryError> {
        self.reserve.borrow_mut()(self.held_bytes.get())
    }

    pub fn run(&self, plan: &Plan, sink: Sink<'_>) -> Result<(), Halt> {
        match &plan.operator {
            Operator::View(scan) => scan.run(plan, self, sink),
            Operator::Events(scan) => scan.run(plan, self, sink),
            Operator::Table(scan) => scan.run(plan, self, sink),
            Operator::Values(values) => values.run(self, sink),
            Operator::Series(series) => series.run(self, sink),
            Operator::Filter(condition) => operator::filter(condition, plan, self, sink),
            Operator::Project(columns) => operator::project(columns, plan, self, sink),
            Operator::Join(join) => join.run(plan, self, sink),
            Operator::Unnest(unnest) => unnest.run(plan, self, sink),
            Operator::Aggregate(aggregate) => aggregate.run(plan, self, sink),
            Operator::Window(window) => window.run(plan, self, sink),
            Operator::Sort(sort) => sort.run(plan, self, sink),
            Operator::Limit(limit) => limit.run(plan, self, sink),
            Operator::Union(_) => plan.inputs.iter().try_for_each(|input| self.run(input, sink)),
            Operator::SetOperation(operation) => operation.run(plan, self, sink),
        }
    }

    /// Runs a plan for one who has no use for boundaries.
    pub fn each_chunk(
        &self,
        plan: &Plan,
        mut visit: impl FnMut(Chunk) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        self.run(plan, &mut |item| match item {
            Item::Rows(chunk) => visit(chunk),
            Item::Boundary => Ok(()),
        })
    }

    /// Runs the input of an operator that works a chunk at a time, and passes its boundaries on.
    pub fn pipe(
        &self,
        input: &Plan,
        sink: Sink<'_>,
        mut step: impl FnMut(Chunk, Sink<'_>) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        self.run(input, &mut |item| match item {
            Item::Rows(chunk) => step(chunk, sink),
            Item::Boundary => sink(Item::Boundary),
        })
    }

    /// Hands on these rows of these columns, a chunk at a time.
    pub fn emit(
        &self,
        from: &Chunk,
        ids: &[Id],
        picks: &[u32],
        sink: Sink<'_>,
    ) -> Result<(), Halt> {
        picks.chunks(CHUNK_ROWS).try_for_each(|picks| self.push(from.take(ids, picks), sink))
    }

    /// Hands on a chunk that an operator has made, and answers for its memory meanwhile.
    pub fn push(&self, chunk: Chunk, sink: Sink<'_>) -> Result<(), Halt> {
        let mut held = self.held();
        self.hold(&mut held, chunk.heap_bytes())?;
        if chunk.rows == 0 { Ok(()) } else { sink(Item::Rows(chunk)) }
    }
}
