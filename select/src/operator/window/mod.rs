//! Window functions that share a PARTITION BY and an ORDER BY: the rows are sorted once for all of them.

mod frame;
mod function;

use std::ops::Range;

use cougar_sql::expr::Expr;
pub(crate) use frame::{Bound, Frame};
pub(crate) use function::{WindowCall, WindowFunction};

use crate::chunk::{self, Buffer, Chunk};
use crate::execution::{Execution, Halt, Held, Item, Sink};
use crate::key_table::KeyTable;
use crate::order::{RowOrder, SortKey};
use crate::plan::Plan;

#[derive(Clone)]
pub(crate) struct Window {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub calls: Vec<WindowCall>,
    /// Whether its partitions are complete at each boundary.
    pub is_streaming: bool,
}

/// Rows in the window's order.
struct Sorted<'a> {
    chunk: Chunk,
    order_by: &'a [SortKey],
    /// The first row of each run of peers, which ORDER BY does not tell apart; then the number of rows.
    peers: Vec<u32>,
    /// Each partition, as a range of those runs.
    partitions: Vec<Range<u32>>,
}

/// Where one row stands.
#[derive(Clone)]
struct Position {
    row: usize,
    /// Its run of peers, and those of its partition.
    run: usize,
    runs: Range<usize>,
    partition: Range<usize>,
}

impl Window {
    pub fn exprs(&mut self) -> Vec<&mut Expr> {
        let keys =
            self.partition_by.iter_mut().chain(self.order_by.iter_mut().map(|it| &mut it.expr));
        keys.chain(self.calls.iter_mut().flat_map(WindowCall::exprs)).collect()
    }

    pub fn run(&self, plan: &Plan, execution: &Execution<'_>, sink: Sink<'_>) -> Result<(), Halt> {
        let input = &plan.inputs[0];
        let (mut buffer, mut held) =
            (Buffer::new(&input.needed, execution.columns), execution.held());
        execution.run(input, &mut |item| match item {
            Item::Rows(chunk) => {
                buffer.append(&chunk, &chunk::picks(0..chunk.rows));
                Ok(execution.hold(&mut held, buffer.heap_bytes())?)
            }
            Item::Boundary if self.is_streaming => {
                self.emit(plan, buffer.drain(), &mut held, execution, sink)?;
                sink(Item::Boundary)
            }
            Item::Boundary => Ok(()),
        })?;
        self.emit(plan, buffer.drain(), &mut held, execution, sink)
    }

    fn emit(
        &self,
        plan: &Plan,
        rows: Chunk,
        held: &mut Held,
        execution: &Execution<'_>,
        sink: Sink<'_>,
    ) -> Result<(), Halt> {
        /// Its partition and its place in the order, the table that finds the first, and a call's frames.
        const WORKING_BYTES_PER_ROW: usize = 48;
        let working_bytes = rows.rows * WORKING_BYTES_PER_ROW;
        execution.hold(held, 2 * rows.heap_bytes() + working_bytes)?;
        let mut sorted = self.sort(rows, plan);
        for call in &self.calls {
            let column = call.evaluate(&sorted, execution)?;
            sorted.chunk.set(call.id, column);
            execution.hold(held, sorted.chunk.heap_bytes() + working_bytes)?;
        }
        execution.emit(&sorted.chunk, &plan.needed, &chunk::picks(0..sorted.chunk.rows), sink)?;
        Ok(execution.hold(held, 0)?)
    }

    fn sort(&self, rows: Chunk, plan: &Plan) -> Sorted<'_> {
        let mut table = KeyTable::new(self.partition_by.iter().map(Expr::data_type));
        let numbers = table.insert(&rows.eval_all(&self.partition_by), rows.rows);
        drop(table);
        let partition = |row: &u32| numbers[*row as usize];
        let (order, mut picks) = (RowOrder::new(&self.order_by, &rows), chunk::picks(0..rows.rows));
        picks.sort_by(|a, b| partition(a).cmp(&partition(b)).then_with(|| order.compare(*a, *b)));
        let (mut peers, mut partitions, mut end) = (vec![0], Vec::new(), 0);
        for rows in picks.chunk_by(|a, b| partition(a) == partition(b)) {
            let first = peers.len() as u32 - 1;
            for run in rows.chunk_by(|a, b| order.compare(*a, *b).is_eq()) {
                end += run.len() as u32;
                peers.push(end);
            }
            partitions.push(first..peers.len() as u32 - 1);
        }
        let chunk = rows.take(&plan.inputs[0].needed, &picks);
        Sorted { chunk, order_by: &self.order_by, peers, partitions }
    }
}

impl Sorted<'_> {
    fn first_of(&self, run: usize) -> usize {
        self.peers[run] as usize
    }

    fn positions(&self) -> impl Iterator<Item = Position> {
        self.partitions.iter().flat_map(move |runs| {
            let runs = runs.start as usize..runs.end as usize;
            let partition = self.first_of(runs.start)..self.first_of(runs.end);
            let first = Position { row: 0, run: 0, runs: runs.clone(), partition };
            runs.flat_map(move |run| {
                let first = first.clone();
                let rows = self.first_of(run)..self.first_of(run + 1);
                rows.map(move |row| Position { row, run, ..first.clone() })
            })
        })
    }
}
