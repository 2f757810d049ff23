//! What a statement does with each view's `time`. That decides how coarse a scan's steps can be, and
//! whether the view's buckets are too wide for the question.

use cougar_aggregator::calendar::DAY;
use cougar_sql::expr::{Expr, Grain, TimeUse, Width};
use cougar_sql::span;
use jiff::tz::TimeZone;

use super::substituted;
use crate::columns::Id;
use crate::plan::{Operator, Plan};

/// Tells each view under `plan` of the uses in it, and in the expressions that are `seen` above it.
pub(super) fn note(plan: &mut Plan, seen: Vec<Expr>) {
    let seen = below(&mut plan.operator, seen);
    if let Operator::View(scan) = &mut plan.operator {
        scan.over_time =
            seen.iter().filter(|it| it.columns().contains(&scan.time)).cloned().collect();
    }
    plan.inputs.iter_mut().for_each(|input| note(input, seen.clone()));
}

pub(super) fn of(seen: &[Expr], time: Id) -> Vec<TimeUse> {
    seen.iter().flat_map(|expr| expr.time_uses(time)).collect()
}

/// All that is worked out over an operator's inputs, by it or by those above it.
pub(super) fn below(operator: &mut Operator, mut seen: Vec<Expr>) -> Vec<Expr> {
    let definitions = match operator {
        Operator::Project(definitions) => definitions.as_slice(),
        Operator::Aggregate(aggregate) => &aggregate.keys,
        _ => &[],
    };
    if !definitions.is_empty() {
        let through: Option<Vec<Expr>> =
            seen.iter().map(|expr| substituted(expr, definitions)).collect();
        match through {
            // A definition that is only read coarsely is not itself a use.
            Some(through) if matches!(operator, Operator::Project(_)) => return through,
            Some(through) => seen = through,
            None => {}
        }
    }
    seen.extend(operator.exprs().into_iter().map(|expr| expr.clone()));
    seen.retain(|expr| expr.as_constant().is_none());
    seen
}

/// The widest steps that change no use's result if each bucket is given its step's start. `None` if
/// time is not used at all.
pub(super) fn common_grain(uses: &[TimeUse], bucket_seconds: i64) -> Option<Grain> {
    let in_utc = |seconds| Grain { width: Width::Seconds(seconds), zone: TimeZone::UTC };
    let grains = uses.iter().map(|used| match used {
        TimeUse::Exact | TimeUse::AnyZone => in_utc(bucket_seconds),
        TimeUse::Step(grain) => grain.clone(),
        TimeUse::Bound { micros, .. } => {
            let second = span::ceil_seconds(*micros);
            in_utc(span::gcd(span::ceil(second, bucket_seconds), DAY))
        }
    });
    grains.reduce(|a, b| a.common(&b).unwrap_or_else(|| in_utc(bucket_seconds)))
}
