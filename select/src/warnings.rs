//! How the rows that a statement read may differ from those that it asked for.

use cougar_aggregator::calendar::{self, Steps, spell};
use cougar_aggregator::query::PRESENT_SECONDS;
use cougar_aggregator::scan::{Input, Scan};
use cougar_sql::expr::TimeUse;
use cougar_sql::span::{self, Span};
use cougar_sql::value::{MICROS_PER_SECOND, Value};
use jiff::tz::TimeZone;

use crate::EventLog;
use crate::operator::{EventScan, ViewScan};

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
    let mut warnings = input.coverage.warnings(view, asked.measures(), scan.range, in_utc);
    if asked.range.start != Span::ALL.start && asked.range.start < scan.range.start {
        warnings.push(format!(
            "the view's retention keeps nothing before {}",
            in_utc(scan.range.start)
        ));
    }
    let (width, bucket) = (view.bucket_seconds, spell(view.bucket_seconds));
    for used in &asked.time_uses {
        match used {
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
