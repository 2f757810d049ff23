//! EXPLAIN: a line for each operator, above those that feed it.

use cougar_aggregator::calendar;
use cougar_sql::expr::Expr;
use cougar_sql::span::Span;
use jiff::tz::TimeZone;

use crate::columns::{Columns, Id};
use crate::operator::{AggregateFunction, ViewScan};
use crate::order::SortKey;
use crate::plan::{Operator, Plan};

pub(crate) fn lines(plan: &Plan, columns: &Columns, depth: usize, out: &mut Vec<String>) {
    let (title, details) = describe(plan, columns);
    out.push(format!("{}{title}", "  ".repeat(depth)));
    let details = details.into_iter().filter(|(_, text)| !text.is_empty());
    out.extend(details.map(|(label, text)| format!("{}  | {label}: {text}", "  ".repeat(depth))));
    plan.inputs.iter().for_each(|input| lines(input, columns, depth + 1, out));
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

fn describe(plan: &Plan, columns: &Columns) -> (String, Vec<(&'static str, String)>) {
    let name = |id: &Id| columns[*id].name.clone();
    let text = |expr: &Expr| expr.describe(|id| name(&id));
    let order = |keys: &[SortKey]| {
        list(keys.iter().map(|key| text(&key.expr) + if key.is_descending { " DESC" } else { "" }))
    };
    let in_slices = |is_streaming| if is_streaming { ", a slice of keys at a time" } else { "" };
    match &plan.operator {
        Operator::View(scan) => view(scan),
        Operator::Events(scan) => (
            format!("Read the log of {}", scan.stream.name),
            vec![
                ("columns", list(plan.needed.iter().map(name))),
                ("where", list(scan.filter.iter().map(text))),
            ],
        ),
        Operator::Table(scan) => (
            format!("Read the table {}", scan.rows.table().name),
            vec![("columns", list(plan.needed.iter().map(name)))],
        ),
        Operator::Values(values) => (format!("Values, {} rows", values.rows.len()), vec![]),
        Operator::Series(series) => {
            (format!("Series from {} to {}", text(&series.start), text(&series.stop)), vec![])
        }
        Operator::Filter(condition) => (format!("Filter {}", text(condition)), vec![]),
        Operator::Project(made) => {
            (format!("Compute {}", list(made.iter().map(|(_, it)| text(it)))), vec![])
        }
        Operator::Join(join) => {
            let kept = ["", "the first input's", "the second input's", "both inputs'"];
            let keys = join.keys.iter().map(|[a, b]| format!("{} = {}", text(a), text(b)));
            let kept = kept[usize::from(join.is_outer[0]) + 2 * usize::from(join.is_outer[1])];
            let details =
                vec![("keys", list(keys)), ("where", list(join.conditions.iter().map(text)))];
            (
                "Join, holding the second input in memory".into(),
                [details, vec![("unmatched rows kept", kept.into())]].concat(),
            )
        }
        Operator::Unnest(unnest) => (format!("Unnest {}", text(&unnest.list)), vec![]),
        Operator::Aggregate(aggregate) => {
            let calls = aggregate.calls.iter().map(|call| match call.function {
                AggregateFunction::Measure { .. } => format!("MEASURE({})", name(&call.id)),
                _ => format!("{}({})", name(&call.id), list(call.arguments.iter().map(text))),
            });
            let keys = list(aggregate.keys.iter().map(|(_, key)| text(key)));
            (
                format!("Aggregate{}", in_slices(aggregate.is_streaming)),
                vec![("by", keys), ("calls", list(calls))],
            )
        }
        Operator::Window(window) => (
            format!(
                "Window {}{}",
                list(window.calls.iter().map(|it| name(&it.id))),
                in_slices(window.is_streaming)
            ),
            vec![
                ("partition by", list(window.partition_by.iter().map(text))),
                ("order by", order(&window.order_by)),
            ],
        ),
        Operator::Sort(sort) => (
            format!("Sort by {}", order(&sort.keys)),
            vec![("keeps", list(sort.first.map(|it| format!("the first {it}"))))],
        ),
        Operator::Limit(limit) => {
            let count = limit.count.map_or("ALL".into(), |count| count.to_string());
            (
                format!("Limit {count}"),
                vec![("offset", list((limit.offset > 0).then(|| limit.offset.to_string())))],
            )
        }
        Operator::Union(_) => ("Union".into(), vec![]),
        Operator::SetOperation(it) => {
            (if it.is_intersection { "Intersect" } else { "Except" }.into(), vec![])
        }
    }
}

fn view(scan: &ViewScan) -> (String, Vec<(&'static str, String)>) {
    let view = &scan.view;
    let text = |expr: &Expr| expr.describe(|place| view.keys[place].name.clone());
    let bound =
        |second, open| list((second != open).then(|| calendar::write(second, &TimeZone::UTC)));
    let details = vec![
        ("where", list(scan.filter.iter().map(text))),
        ("from", bound(scan.range.start, Span::ALL.start)),
        ("to", bound(scan.range.end, Span::ALL.end)),
        ("by", list(scan.group_by.iter().map(|(_, key)| text(key)))),
        ("step", list(scan.steps.iter().map(ToString::to_string))),
        (
            "measures",
            list(scan.measures().into_iter().map(|place| view.measures[place].name.clone())),
        ),
    ];
    (format!("Scan {}", view.name), details)
}
