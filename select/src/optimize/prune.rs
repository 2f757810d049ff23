//! Works out which columns each operator must hand on, and drops the making of all others.

use std::collections::BTreeSet;

use crate::columns::Id;
use crate::operator::AggregateFunction;
use crate::plan::{Operator, Plan};

#[derive(Clone, Default)]
struct Demand {
    /// It may have some that the plan does not provide.
    columns: BTreeSet<Id>,
    /// The measures that an aggregate merges: the column of their states, and their place in the view.
    merged: Vec<(Id, usize)>,
    /// Whether an operator holds rows back before they reach that aggregate.
    is_held_back: bool,
}

pub(super) fn prune(plan: &mut Plan, outputs: &[Id]) {
    meet(plan, Demand { columns: outputs.iter().copied().collect(), ..Demand::default() });
}

fn meet(plan: &mut Plan, demand: Demand) {
    let (wanted, mut below) = (&demand.columns, demand.clone());
    match &mut plan.operator {
        Operator::View(scan) => {
            scan.finished.retain(|measure| wanted.contains(&measure.id));
            scan.merged =
                demand.merged.iter().filter(|it| it.0 == scan.states).map(|it| it.1).collect();
            scan.keeps_states = demand.is_held_back && !scan.merged.is_empty();
        }
        Operator::Project(columns) => columns.retain(|(id, _)| wanted.contains(id)),
        Operator::Aggregate(aggregate) => {
            aggregate.calls.retain(|call| wanted.contains(&call.id));
            let merged = aggregate.calls.iter().filter_map(|call| match &call.function {
                AggregateFunction::Measure { measure, .. } => Some((measure.states, measure.place)),
                _ => None,
            });
            below = Demand { merged: merged.collect(), ..Demand::default() };
        }
        Operator::Window(window) => {
            window.calls.retain(|call| wanted.contains(&call.id));
            below.is_held_back = true;
        }
        Operator::Sort(_) => below.is_held_back = true,
        Operator::SetOperation(operation) => below.columns.extend(&operation.ids),
        _ => {}
    }
    let defined = plan.operator.defines();
    if defined.is_empty() && matches!(plan.operator, Operator::Project(_) | Operator::Window(_)) {
        *plan = plan.inputs.remove(0);
        return meet(plan, demand);
    }
    below.columns.extend(plan.operator.exprs().into_iter().flat_map(|expr| expr.columns()));
    for (place, input) in plan.inputs.iter_mut().enumerate() {
        let is_built = place == 1 && matches!(plan.operator, Operator::Join(_));
        meet(input, Demand { is_held_back: below.is_held_back || is_built, ..below.clone() });
    }
    let passed =
        plan.inputs.iter().filter(|_| plan.operator.passes_columns()).flat_map(|it| &it.needed);
    plan.needed = defined.iter().chain(passed).copied().filter(|id| wanted.contains(id)).collect();
}
