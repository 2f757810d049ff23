//! Says how a rule's rows fall short, to those who read them through a view or replace the rule.

use std::collections::BTreeMap;

use cougar_aggregator::catalog::{Catalog, Rule};
use cougar_rules::Gaps;
use cougar_sql::span::{Span, SpanSet, ceil_seconds};
use cougar_sql::value::{MICROS_PER_SECOND, Value};

use crate::RuleReport;

/// The start of the year 1. A span that begins before it has no known start.
const EARLIEST_SECOND: i64 = -62_135_596_800;

/// What a rule's rows lack.
pub(super) struct Shortfall<'a> {
    pub gaps: &'a Gaps,
    pub stopped: Option<&'a str>,
    /// Its watermark, while it has much of the log to read or is unable to read it.
    pub held_up_at_micros: Option<i64>,
    /// Its watermark, while it waits for a source that is far behind.
    pub waits_at_micros: Option<i64>,
}

/// By id, the rules that `stream` is made from, with the event times of the rows that its `range` depends on.
pub(super) fn chain(catalog: &Catalog, stream: u64, range: Span) -> BTreeMap<u64, (&Rule, Span)> {
    let (mut found, mut unvisited) = (BTreeMap::new(), vec![(stream, range)]);
    while let Some((stream, range)) = unvisited.pop() {
        let Some(rule) = catalog.rule_by_id(stream) else { continue };
        let time_of = |id| catalog.streams().find(|stream| stream.id == id)?.time;
        // Gaps are in event time, which says nothing of a time that is worked out.
        let range = if rule.plan.keeps_time(time_of) { range } else { Span::ALL };
        let (_, known) = found.entry(stream).or_insert((&**rule, Span::NONE));
        if known.union(range) != *known {
            *known = known.union(range);
            unvisited.extend(rule.streams().into_iter().map(|it| (it, events_for(rule, *known))));
        }
    }
    found
}

/// The times of the events that the rule's rows in `range` can depend on, through a window or a join.
fn events_for(rule: &Rule, range: Span) -> Span {
    let reach = ceil_seconds(rule.plan.timed_reach_micros());
    // A frame that counts rows, or a pattern, may go back to any age.
    let start =
        rule.plan.reach_micros().map_or(Span::ALL.start, |_| range.start.saturating_sub(reach));
    Span { start, end: range.end.saturating_add(reach) }
}

/// For an answer that is made of the rule's rows in `range`.
pub(super) fn about(rule: &Rule, shortfall: &Shortfall<'_>, range: Span) -> Vec<String> {
    let (Shortfall { gaps, stopped, held_up_at_micros, waits_at_micros }, name) =
        (shortfall, &rule.name);
    let during = |times: &SpanSet, range: Span, what: &str| {
        let Span { start, end } = times.within(range).reduce(Span::union)?;
        let time = |second: i64| Value::Time(second.saturating_mul(MICROS_PER_SECOND));
        Some(if start < EARLIEST_SECOND {
            format!("rule {name} {what} before {}", time(end))
        } else {
            format!("rule {name} {what} between {} and {}", time(start), time(end))
        })
    };
    let events = events_for(rule, range);
    let [is_held_up, waits] = [held_up_at_micros, waits_at_micros]
        .map(|at| at.is_some_and(|it| Span::of_micros(it).start < events.end));
    let unfilled = if rule.plan.reach_micros().is_some() { range } else { events };
    let warnings = [
        match stopped {
            Some(why) => Some(format!("rule {name} has stopped, so its rows are missing: {why}")),
            None if waits => Some(format!(
                "rule {name} is waiting for a source that is behind, so some of its rows are still to come"
            )),
            None => is_held_up.then(|| {
                format!("rule {name} is behind its input, so some of its rows are still to come")
            }),
        },
        during(&gaps.late, events, "dropped late events, which are dated"),
        during(&gaps.stopped, range, "was stopped, so its rows are missing"),
        during(&gaps.unfilled, unfilled, "could not refill its state, so its rows may be wrong"),
    ];
    warnings.into_iter().flatten().collect()
}

/// What to add to the result of a statement that has replaced a rule, if its state is not known to be whole.
pub(crate) fn describe_replacement(report: Option<&RuleReport>) -> Option<String> {
    match report {
        Some(RuleReport { whole_from: Some(time), .. }) => Some(format!(
            "the log no longer has all the events of its state, so it is whole from {time}"
        )),
        Some(RuleReport { replacing: false, clock, error, .. })
            if clock.is_some() || error.is_none() =>
        {
            None
        }
        _ => {
            Some("it has yet to take over, and /v1/rules will say if its state is not whole".into())
        }
    }
}
