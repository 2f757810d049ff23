//! Has a scan merge the rows that the aggregate above it cannot tell apart.
//!
//! Merging is sound through filters, joins and unions, if nothing between reads a finished measure, and each
//! call either merges this view's states or does not mind how often a row comes. Where the scan's groups are
//! then just the aggregate's, the aggregate goes.

use cougar_sql::expr::Expr;

use super::time_uses;
use crate::operator::{Aggregate, AggregateCall, AggregateFunction, Finished, ViewScan};
use crate::plan::{Operator, Plan};

pub(super) fn rewrite(plan: &mut Plan) {
    let Operator::Aggregate(aggregate) = &mut plan.operator else { return };
    let seen = aggregate.exprs().into_iter().map(|expr| expr.clone()).collect();
    coarsen(&mut plan.inputs[0], &aggregate.calls, seen);
    if let Some(scan) = into_scan(aggregate, &plan.inputs[0], &plan.needed) {
        *plan = scan;
    }
}

fn coarsen(plan: &mut Plan, calls: &[AggregateCall], seen: Vec<Expr>) {
    match &mut plan.operator {
        Operator::View(scan) => {
            let is_sound = |call: &AggregateCall| {
                merged_measure(call, scan).is_some() || call.ignores_repeats()
            };
            if scan.finished.is_empty() && calls.iter().all(is_sound) {
                scan.group_by.retain(|(id, _)| plan.needed.contains(id));
                let grain = time_uses::common_grain(
                    &time_uses::of(&seen, scan.time),
                    scan.view.bucket_seconds,
                );
                scan.steps = grain.as_ref().map(Into::into);
            }
        }
        Operator::Filter(_)
        | Operator::Project(_)
        | Operator::Join(_)
        | Operator::Unnest(_)
        | Operator::Union(_) => {
            let seen = time_uses::below(&mut plan.operator, seen);
            plan.inputs.iter_mut().for_each(|input| coarsen(input, calls, seen.clone()));
        }
        _ => {}
    }
}

fn merged_measure(call: &AggregateCall, scan: &ViewScan) -> Option<Finished> {
    match &call.function {
        AggregateFunction::Measure { measure, is_null_if_empty }
            if measure.states == scan.states =>
        {
            Some(Finished {
                id: call.id,
                place: measure.place,
                is_null_if_empty: *is_null_if_empty,
            })
        }
        _ => None,
    }
}

/// The plan in which the scan does all of the aggregate's work, if it can.
fn into_scan(aggregate: &Aggregate, input: &Plan, needed: &[usize]) -> Option<Plan> {
    let Operator::View(scan) = &input.operator else { return None };
    let finished = aggregate
        .calls
        .iter()
        .map(|call| merged_measure(call, scan).filter(|_| call.filter.is_none()));
    let finished = finished
        .collect::<Option<_>>()
        .filter(|_| scan.finished.is_empty() && aggregate.sets.len() == 1)?;
    let (mut group_by, mut of_time) = (Vec::new(), Vec::new());
    for (id, key) in &aggregate.keys {
        match scan.over_keys(key) {
            Some(key) => group_by.push((*id, key)),
            None if key.columns() == [scan.time] => of_time.push((*id, key.clone())),
            None => return None,
        }
    }
    // One key must differ from each step to the next, as a day does and a day of the week does not.
    let keys = Vec::from_iter(of_time.iter().map(|(_, key)| key.clone()));
    let grain = time_uses::common_grain(&time_uses::of(&keys, scan.time), scan.view.bucket_seconds);
    let names_steps = |key: &Expr| {
        let own = time_uses::common_grain(&key.time_uses(scan.time), scan.view.bucket_seconds);
        key.tells_steps_apart(scan.time) && own == grain
    };
    if !keys.is_empty() && !keys.iter().any(names_steps) {
        return None;
    }
    let is_total = aggregate.keys.is_empty();
    let scan =
        ViewScan { group_by, finished, merged: Default::default(), is_total, ..(**scan).clone() };
    let time = scan.time;
    let mut plan = Plan { needed: needed.to_vec(), ..Plan::new(Operator::View(scan.into()), []) };
    of_time.retain(|(id, _)| needed.contains(id));
    if of_time.is_empty() {
        return Some(plan);
    }
    plan.needed.retain(|id| of_time.iter().all(|(own, _)| own != id));
    plan.needed.push(time);
    Some(Plan { needed: needed.to_vec(), ..plan.under(Operator::Project(of_time)) })
}
