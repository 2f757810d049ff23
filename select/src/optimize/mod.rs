//! Moves work into the scans, where roll-ups and indexes can do it.
//!
//! No pass looks at data, so every node of a cluster makes the same scans of one statement.

mod pre_aggregate;
mod prune;
mod push_down;
mod streaming;
mod time_uses;

use crate::columns::{Columns, Id};
use crate::plan::Plan;

/// Putting a column's definition in its place can double an expression, so past this it is left alone.
const MAX_SUBSTITUTED_STEPS: usize = 256;

/// `outputs` are the columns that are wanted of `plan`.
pub(crate) fn optimize(mut plan: Plan, outputs: &[Id], columns: &Columns) -> Plan {
    // While the conditions on `time` are still in sight.
    let seen = outputs.iter().map(|id| columns.expr(*id)).collect();
    time_uses::note(&mut plan, seen);
    let mut plan = push_down::conditions(plan, Vec::new());
    prune::prune(&mut plan, outputs);
    plan.visit_mut(&mut pre_aggregate::rewrite);
    plan.visit_mut(&mut streaming::mark);
    plan.visit_mut(&mut push_down::limit);
    plan
}

/// `expr` over the inputs of the operator that has these `definitions`, unless that makes it large.
fn substituted(
    expr: &cougar_sql::expr::Expr,
    definitions: &[(Id, cougar_sql::expr::Expr)],
) -> Option<cougar_sql::expr::Expr> {
    let definition = |id| definitions.iter().find(|(own, _)| *own == id).map(|(_, it)| it.clone());
    if expr.columns().into_iter().all(|id| definitions.iter().all(|(own, _)| *own != id)) {
        return Some(expr.clone());
    }
    expr.substituted(definition).ok().filter(|it| it.size() <= MAX_SUBSTITUTED_STEPS)
}
