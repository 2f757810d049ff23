//! How the rows that a statement read may differ from those that it asked for.

use cougar_aggregator::calendar::{self, DAY, Steps, spell};
use cougar_aggregator::query::PRESENT_SECONDS;
use cougar_aggregator::scan::{Input, Scan};
use cougar_sql::batch::{Column, Values};
use cougar_sql::expr::{Expr, TimeUse};
use cougar_sql::span::{self, Span};
use cougar_sql::value::{DataType, MICROS_PER_SECOND, Value};
use jiff::tz::TimeZone;

use crate::EventLog;
use crate::chunk::Chunk;
use crate::operator::{EventScan, ViewScan};

/// Every zone's offset is a multiple of this.
const ZONE_STEP_SECONDS: i64 = 900;

fn in_utc(second: i64) -> String {
    calendar::write(second, &TimeZone::UTC)
}

pub(crate) fn of_view(
    asked: &ViewScan,
    scan: &Scan,
    input: &Input,
    now_micros: i64,
) -> Vec<String> {
    let (view, data) = (&scan.view, input.span.intersection(scan.range));
    let mut warnings = scan.warnings(input, asked.measures(), in_utc);
    if asked.range.start < scan.range.start
        && (asked.range.start != Span::ALL.start || picks_times_before(asked, scan.range.start))
    {
        warnings.push(format!(
            "the view's retention keeps nothing before {}",
            in_utc(scan.range.start)
        ));
    }
    let (width, bucket) = (view.bucket_seconds, spell(view.bucket_seconds));
    for used in asked.over_time.iter().flat_map(|expr| expr.time_uses(asked.time)) {
        match &used {
            TimeUse::AnyZone if !data.is_empty() && ZONE_STEP_SECONDS % width != 0 => {
                warnings.push(format!(
                    "the zone is not one constant, and its days and hours may cut through the view's buckets of \
                     {bucket}, each of which counts whole where it starts; use a view with buckets of 15m"
                ));
            }
            &TimeUse::Bound { written, micros, is_upper: true }
                if micros == written + 1
                    && written % (width * MICROS_PER_SECOND) == 0
                    && cuts(micros, true, width, now_micros) =>
            {
                warnings.push(format!(
                    "BETWEEN or <= takes in the whole bucket of {bucket} that starts at {}; to end before it, use <",
                    Value::Time(written)
                ));
            }
            &TimeUse::Bound { written, micros, is_upper }
                if cuts(micros, is_upper, width, now_micros) =>
            {
                warnings.push(format!(
                    "the bound {} falls inside one of the view's buckets of {bucket}, and was read as {}",
                    Value::Time(written),
                    in_utc(span::ceil(micros, width * MICROS_PER_SECOND) / MICROS_PER_SECOND),
                ));
            }
            TimeUse::Step(grain)
                if !data.is_empty() && !Steps::from(grain).cut_cleanly(width, data) =>
            {
                warnings.push(format!(
                    "steps of time in {} cut through the view's buckets of {bucket}, and each bucket counts \
                     whole where it starts; use whole buckets, or a view with a smaller one, such as 15m",
                    grain.zone.iana_name().unwrap_or("this zone"),
                ));
            }
            _ => {}
        }
    }
    let named = warnings.into_iter().map(|warning| format!("{}: {warning}", view.name));
    named.chain(input.warnings.iter().cloned()).collect()
}

/// Whether a condition on `time` that is no plain bound, such as `time::date = ...`, has a start before `second`.
///
/// It is tried on each day of the ten years before that, and at its own constants. One that holds in 1900 too, as
/// for Mondays, has no start, and like no condition at all asks for whatever there is.
fn picks_times_before(asked: &ViewScan, second: i64) -> bool {
    const START_OF_1900: i64 = -2_208_988_800;
    let holds_at = |condition: &Expr, micros: Vec<i64>| {
        let mut chunk = Chunk::new(micros.len());
        chunk.set(asked.time, Column::from(Values::Time(micros)));
        !chunk.matching(Some(condition)).is_empty()
    };
    let days_to =
        |last: i64, days: i64| (0..days).map(move |day| (last - day * DAY) * MICROS_PER_SECOND);
    let conditions = asked.over_time.iter().filter(|expr| expr.data_type() == DataType::Bool);
    let mut conditions = conditions.flat_map(|condition| {
        Expr::all_of(condition.conjuncts().into_iter().filter(|it| it.columns() == [asked.time]))
    });
    let last = second - asked.view.bucket_seconds;
    conditions.any(|condition| {
        let own = condition.compared_times().filter(|micros| *micros < second * MICROS_PER_SECOND);
        holds_at(&condition, days_to(last, 3_660).chain(own).collect())
            && !holds_at(&condition, days_to(START_OF_1900 + last.rem_euclid(DAY), 366).collect())
    })
}

/// Whether a bound, with `micros` the first instant on its later side, parts a bucket's events.
fn cuts(micros: i64, is_upper: bool, bucket_seconds: i64, now_micros: i64) -> bool {
    let width = bucket_seconds * MICROS_PER_SECOND;
    let next_edge = span::ceil(micros, width);
    // Tools end a day at 23:59:59, and mean all of it.
    let is_at_edge = next_edge - micros < if is_upper { MICROS_PER_SECOND } else { 2 };
    // As `from=-5m` does on the query route, this asks for so many buckets, the open one among them.
    let is_whole_buckets = (micros - now_micros).rem_euclid(width) <= 1;
    // What follows the present in an open bucket is empty.
    let is_present = is_upper
        && next_edge > now_micros
        && micros >= now_micros - PRESENT_SECONDS * MICROS_PER_SECOND;
    !(is_at_edge || is_whole_buckets || is_present)
}

pub(crate) fn of_events(scan: &EventScan, log: &dyn EventLog) -> Vec<String> {
    let lost = log.lost().within(scan.range).reduce(Span::union).map(|lost| {
        format!(
            "{}: the log no longer holds all the events dated before {}; a view has their totals",
            scan.stream.name,
            in_utc(lost.end)
        )
    });
    lost.into_iter().chain(log.warnings()).collect()
}
