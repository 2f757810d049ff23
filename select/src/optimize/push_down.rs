//! Moves each condition as far down as it can go, and gives each join its keys and its smaller side.

use cougar_sql::expr::{Comparison, Expr};
use cougar_sql::span::{self, Span};
use cougar_sql::value::Value;

use super::substituted;
use crate::columns::Id;
use crate::operator::{Join, Sort, ViewScan};
use crate::plan::{Operator, Plan};

/// `plan` with only the rows in which all of `conditions` hold.
pub(super) fn conditions(mut plan: Plan, conditions: Vec<Expr>) -> Plan {
    let (mut below, mut left_over) = (vec![Vec::new(); plan.inputs.len()], Vec::new());
    if let Operator::Filter(own) = &plan.operator {
        let all = conditions.into_iter().chain(own.conjuncts()).collect();
        return self::conditions(plan.inputs.remove(0), all);
    }
    for condition in conditions {
        if !push(&mut plan, &condition, &mut below) {
            left_over.push(condition);
        }
    }
    if let Operator::Join(join) = &mut plan.operator {
        split(join, &plan.inputs, &mut below);
    }
    let inputs = std::mem::take(&mut plan.inputs).into_iter().zip(below);
    plan.inputs = inputs.map(|(input, own)| self::conditions(input, own)).collect();
    if let Operator::Join(join) = &mut plan.operator
        && size_class(&plan.inputs[0]) < size_class(&plan.inputs[1])
    {
        plan.inputs.reverse();
        join.is_outer.reverse();
        join.keys.iter_mut().for_each(|pair| pair.reverse());
    }
    plan.filtered(left_over)
}

fn reads_only(expr: &Expr, plan: &Plan) -> bool {
    expr.columns().into_iter().all(|id| plan.provides(id))
}

/// Whether `plan`'s own operator takes the condition, for itself or for those `below`.
fn push(plan: &mut Plan, condition: &Expr, below: &mut [Vec<Expr>]) -> bool {
    let (read, is_own) = (condition.columns(), reads_only(condition, plan));
    let passed = match &mut plan.operator {
        Operator::View(scan) => return into_scan(scan, condition),
        Operator::Events(scan) if is_own => {
            scan.range =
                scan.range.intersection(seconds(condition, scan.time).map_or(Span::ALL, |it| it.0));
            return and_into(&mut scan.filter, condition.clone());
        }
        Operator::Join(join) if join.is_outer == [false; 2] => {
            join.conditions.push(condition.clone());
            return true;
        }
        Operator::Join(join) => {
            // The other side's rows that match nothing would come through with NULL for this one's columns.
            let fits = |side: &usize| {
                !join.is_outer[1 - side] && reads_only(condition, &plan.inputs[*side])
            };
            return (0..2).find(fits).map(|side| below[side].push(condition.clone())).is_some();
        }
        Operator::Project(definitions) => substituted(condition, definitions),
        Operator::Aggregate(aggregate) => {
            let keys = Vec::from_iter(aggregate.common_keys().cloned());
            let is_on_keys =
                !keys.is_empty() && read.iter().all(|id| keys.iter().any(|(own, _)| own == id));
            substituted(condition, &keys).filter(|_| is_on_keys)
        }
        Operator::Window(window) => {
            let is_partitioned =
                |id: &Id| window.partition_by.iter().any(|key| key.as_column() == Some(*id));
            read.iter().all(is_partitioned).then(|| condition.clone())
        }
        Operator::Unnest(_) => reads_only(condition, &plan.inputs[0]).then(|| condition.clone()),
        Operator::Sort(Sort { first: None, .. })
        | Operator::Union(_)
        | Operator::SetOperation(_) => Some(condition.clone()),
        _ => None,
    };
    passed.map(|passed| below.iter_mut().for_each(|own| own.extend(passed.conjuncts()))).is_some()
}

fn and_into(filter: &mut Option<Expr>, condition: Expr) -> bool {
    let both = match filter {
        Some(filter) => filter.clone().and(condition),
        None => Ok(condition),
    };
    both.map(|both| *filter = Some(both)).is_ok()
}

fn into_scan(scan: &mut ViewScan, condition: &Expr) -> bool {
    if let Some((_, starts)) = seconds(condition, scan.time) {
        scan.range = scan.range.intersection(starts);
        return true;
    }
    scan.over_keys(condition).is_some_and(|condition| and_into(&mut scan.filter, condition))
}

/// For a comparison of `time` with a constant: the seconds in which it can hold, and those at whose very
/// start it does.
fn seconds(condition: &Expr, time: Id) -> Option<(Span, Span)> {
    let (operand, comparison, Value::Time(micros)) = condition.as_comparison()? else {
        return None;
    };
    let (from, until) = match comparison {
        _ if operand != time => return None,
        Comparison::Equal => (Some(*micros), Some(micros + 1)),
        Comparison::Greater => (Some(micros + 1), None),
        Comparison::GreaterOrEqual => (Some(*micros), None),
        Comparison::Less => (None, Some(*micros)),
        Comparison::LessOrEqual => (None, Some(micros + 1)),
        Comparison::NotEqual => return None,
    };
    let end = until.map_or(Span::ALL.end, span::ceil_seconds);
    let touched = Span { start: from.map_or(Span::ALL.start, |it| Span::of_micros(it).start), end };
    Some((touched, Span { start: from.map_or(Span::ALL.start, span::ceil_seconds), end }))
}

/// Sorts a join's conditions into those for one input alone, its keys, and the rest.
fn split(join: &mut Join, inputs: &[Plan], below: &mut [Vec<Expr>]) {
    for condition in std::mem::take(&mut join.conditions).iter().flat_map(Expr::conjuncts) {
        let side_of = |expr: &Expr| (0..2).find(|side| reads_only(expr, &inputs[*side]));
        if let Some(side) = side_of(&condition).filter(|side| !join.is_outer[*side]) {
            below[side].push(condition);
            continue;
        }
        match condition.as_equality().map(|pair| (pair.each_ref().map(side_of), pair)) {
            Some(([Some(0), Some(1)], pair)) => join.keys.push(pair),
            Some(([Some(1), Some(0)], [second, first])) => join.keys.push([first, second]),
            _ => join.conditions.push(condition),
        }
    }
}

/// A guess that needs no data: what reads a view or a stream whole is larger than a summary of one, and that
/// than anything else.
fn size_class(plan: &Plan) -> u8 {
    let inputs = plan.inputs.iter().map(size_class).max().unwrap_or(0);
    match &plan.operator {
        Operator::View(_) | Operator::Events(_) => 2,
        Operator::Aggregate(_) => inputs.min(1),
        Operator::Limit(limit) if limit.count.is_some() => 0,
        _ => inputs,
    }
}

/// Tells a stream's scan which first rows are all that a LIMIT above it can use.
pub(super) fn limit(plan: &mut Plan) {
    let first = match &plan.operator {
        Operator::Sort(sort) if sort.first.is_some() => sort.clone(),
        Operator::Limit(limit) => Sort { keys: Vec::new(), first: limit.end(), has_ties: false },
        _ => return,
    };
    let mut input = &mut plan.inputs[0];
    while let Operator::Project(_) = input.operator {
        input = &mut input.inputs[0];
    }
    let is_on_events = first.keys.iter().all(|key| reads_only(&key.expr, input));
    if let Operator::Events(scan) = &mut input.operator {
        scan.first = is_on_events.then_some(first);
    }
}
