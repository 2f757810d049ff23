//! Lets an aggregate or a window over a view's leading keys work through one slice of them at a time.
//!
//! A scan gives its groups in slices of the leading keys, with a boundary after each. That is how cohorts of
//! millions of visitors fit in memory.

use cougar_sql::expr::Expr;

use crate::columns::Id;
use crate::plan::{Operator, Plan};

pub(super) fn mark(plan: &mut Plan) {
    let keys = grouped_keys(plan).len();
    match &mut plan.operator {
        Operator::Aggregate(aggregate) if keys > 0 => aggregate.is_streaming = true,
        Operator::Window(window) if keys > 0 => window.is_streaming = true,
        _ => return,
    }
    let mut source = plan;
    while !source.inputs.is_empty() {
        source = &mut source.inputs[0];
    }
    if let Operator::View(scan) = &mut source.operator {
        scan.keys_together = Some(scan.keys_together.map_or(keys, |others| others.min(keys)));
    }
}

/// The columns that have the leading keys of the view whose boundaries come through `plan`.
fn leading_keys(plan: &Plan) -> Vec<Id> {
    match &plan.operator {
        Operator::View(scan) => scan.leading_keys(),
        Operator::Filter(_) | Operator::Project(_) | Operator::Unnest(_) => {
            leading_keys(&plan.inputs[0])
        }
        // Rows of the second input that match nothing come at the end, out of any slice.
        Operator::Join(join) if !join.is_outer[1] => leading_keys(&plan.inputs[0]),
        _ => grouped_keys(plan),
    }
}

/// Those of its input's leading keys that an operator groups by, as its own columns.
fn grouped_keys(plan: &Plan) -> Vec<Id> {
    let keys: Vec<(Id, &Expr)> = match &plan.operator {
        Operator::Aggregate(aggregate) => {
            aggregate.common_keys().map(|(id, key)| (*id, key)).collect()
        }
        Operator::Window(window) => {
            window.partition_by.iter().filter_map(|key| Some((key.as_column()?, key))).collect()
        }
        _ => return Vec::new(),
    };
    let own =
        |leading| keys.iter().find(|(_, key)| key.as_column() == Some(leading)).map(|(id, _)| *id);
    leading_keys(&plan.inputs[0]).into_iter().map_while(own).collect()
}
