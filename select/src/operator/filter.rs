//! WHERE, HAVING and QUALIFY.

use cougar_sql::expr::Expr;

use crate::execution::{Execution, Halt, Item, Sink};
use crate::plan::Plan;

pub(crate) fn filter(
    condition: &Expr,
    plan: &Plan,
    execution: &Execution<'_>,
    sink: Sink<'_>,
) -> Result<(), Halt> {
    execution.pipe(&plan.inputs[0], sink, |chunk, sink| match chunk.matching(Some(condition)) {
        all if all.len() == chunk.rows => sink(Item::Rows(chunk)),
        some => execution.emit(&chunk, &plan.needed, &some, sink),
    })
}
