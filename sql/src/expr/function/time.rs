//! Parts of a time.

use jiff::ToSpan;
use jiff::civil::Date;

use super::calendar::{micros_of, reading_of, time};
use super::zone::{instant_of, offset_micros};
use super::{Arguments, Call, Scalar};
use crate::expr::{Built, Expr, TimeKind};
use crate::span::floor;
use crate::suggest::hint;
use crate::value::DataType::{Float, Int, Text, Time};
use crate::value::{MICROS_PER_DAY, MICROS_PER_SECOND, Value};

#[rustfmt::skip]
const UNITS: [&str; 13] = [
    "millennium", "century", "decade", "year", "quarter", "month", "week", "day", "hour", "minute",
    "second", "millisecond", "microsecond",
];
const OTHER_FIELDS: [&str; 5] = ["epoch", "dow", "isodow", "doy", "isoyear"];

impl Expr {
    /// `extract(epoch FROM self - earlier)`.
    pub(crate) fn seconds_since(self, earlier: Self) -> Built {
        Call::new("seconds_since", seconds_since).over(vec![self, earlier], &[Time, Time], Float)
    }
}

/// Puts the first argument into its one spelling, and gives that.
fn field(arguments: &mut [Expr], known: &[&'static str]) -> Result<&'static str, String> {
    let written =
        arguments[0].as_constant().map(Value::to_string).unwrap_or_default().to_lowercase();
    let singular = written.strip_suffix('s').unwrap_or(&written);
    let Some(field) = known.iter().find(|field| **field == singular) else {
        return Err(format!(
            "there is no field '{written:.60}'{}",
            hint(&written, known.iter().copied())
        ));
    };
    arguments[0] = Expr::constant(Value::Text((*field).into()), Text);
    Ok(field)
}

pub(super) fn date_part(mut arguments: Vec<Expr>) -> Built {
    let field = field(&mut arguments, &[&UNITS[..], &OTHER_FIELDS].concat())?;
    let gives = if matches!(field, "epoch" | "second" | "millisecond") { Float } else { Int };
    Call::new("date_part", part).over(arguments, &[Text, Time], gives)
}

pub(super) fn date_trunc(mut arguments: Vec<Expr>) -> Built {
    field(&mut arguments, &UNITS)?;
    let (call, kind) = match (arguments.get(2), arguments[1].time_kind()) {
        (Some(zone), _) => {
            (Call::new("date_trunc", truncate_in_zone).in_zone(zone)?, TimeKind::Instant)
        }
        (None, TimeKind::Local) => (Call::new("date_trunc", truncate), TimeKind::Local),
        (None, _) => (Call::new("date_trunc", truncate), TimeKind::Instant),
    };
    Ok(call.over(arguments, &[Text, Time, Text], Time)?.with_time_kind(kind))
}

fn seconds(micros: i64) -> Scalar<'static> {
    Scalar::Float(micros as f64 / MICROS_PER_SECOND as f64)
}

fn part<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let [Scalar::Text(field), Scalar::Time(micros)] = *arguments.values else { return None };
    let (time, in_minute) = (reading_of(micros)?, micros.rem_euclid(60 * MICROS_PER_SECOND));
    Some(Scalar::Int(match field {
        "millennium" => ((time.year() + 999) / 1_000).into(),
        "century" => ((time.year() + 99) / 100).into(),
        "decade" => (time.year() / 10).into(),
        "year" => time.year().into(),
        "isoyear" => time.date().iso_week_date().year().into(),
        "quarter" => ((time.month() + 2) / 3).into(),
        "month" => time.month().into(),
        "week" => time.date().iso_week_date().week().into(),
        "day" => time.day().into(),
        "doy" => time.day_of_year().into(),
        "dow" => time.weekday().to_sunday_zero_offset().into(),
        "isodow" => time.weekday().to_monday_one_offset().into(),
        "hour" => time.hour().into(),
        "minute" => time.minute().into(),
        "second" => return Some(seconds(in_minute)),
        "millisecond" => return Some(Scalar::Float(in_minute as f64 / 1e3)),
        "microsecond" => in_minute.into(),
        _ => return Some(seconds(micros)),
    }))
}

fn start_of(unit: &str, micros: i64) -> Option<i64> {
    let date = || reading_of(micros).map(|time| time.date());
    // Centuries and millennia start with a year that ends in 1.
    let years = |count: i16, first: i16| {
        let year = date()?.year();
        Date::new(year - (year - first).rem_euclid(count), 1, 1).ok()
    };
    let start = match unit {
        "microsecond" => return Some(micros),
        "millisecond" => return Some(floor(micros, 1_000)),
        "second" => return Some(floor(micros, MICROS_PER_SECOND)),
        "minute" => return Some(floor(micros, 60 * MICROS_PER_SECOND)),
        "hour" => return Some(floor(micros, 3_600 * MICROS_PER_SECOND)),
        "day" => return Some(floor(micros, MICROS_PER_DAY)),
        "week" => date()?.checked_sub(date()?.weekday().to_monday_zero_offset().days()).ok()?,
        "month" => date()?.first_of_month(),
        "quarter" => {
            date()?.first_of_month().checked_sub(((date()?.month() - 1) % 3).months()).ok()?
        }
        "year" => years(1, 0)?,
        "decade" => years(10, 0)?,
        "century" => years(100, 1)?,
        _ => years(1_000, 1)?,
    };
    micros_of(start.into())
}

fn truncate<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    start_of(arguments.text(0)?, arguments.time(1)?).map(Scalar::Time)
}

fn truncate_in_zone<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let (unit, instant, zone) = (arguments.text(0)?, arguments.time(1)?, arguments.zone_at(2)?);
    let offset = offset_micros(&zone, instant)?;
    let start = start_of(unit, instant + offset)?;
    // Short units keep the offset, so the hour that clocks repeat stays two hours.
    let is_short = matches!(unit, "hour" | "minute") || unit.ends_with("second");
    time(if is_short { start - offset } else { instant_of(&zone, start)? })
}

fn seconds_since<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let [Scalar::Time(later), Scalar::Time(earlier)] = *arguments.values else { return None };
    later.checked_sub(earlier).map(seconds)
}

pub(super) fn from_epoch<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let micros = (arguments.float(0)? * MICROS_PER_SECOND as f64).round() as i64;
    time(micros)
}
