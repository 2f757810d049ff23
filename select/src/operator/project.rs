//! Computed columns.

use cougar_sql::expr::Expr;

use crate::columns::Id;
use crate::execution::{Execution, Halt, Item, Sink};
use crate::plan::Plan;

pub(crate) fn project(
    columns: &[(Id, Expr)],
    plan: &Plan,
    execution: &Execution<'_>,
    sink: Sink<'_>,
) -> Result<(), Halt> {
    execution.pipe(&plan.inputs[0], sink, |mut chunk, sink| {
        let (mut held, mut bytes) = (execution.held(), 0);
        for (id, expr) in columns {
            let column = chunk.eval(expr);
            bytes += column.heap_bytes();
            execution.hold(&mut held, bytes)?;
            chunk.set(*id, column);
        }
        sink(Item::Rows(chunk))
    })
}
