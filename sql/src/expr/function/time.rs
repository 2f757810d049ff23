//! Parts of a time, in UTC.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};

use super::{Arguments, Call, Scalar};
use crate::expr::{Built, Expr};
use crate::suggest::hint;
use crate::value::DataType::{Float, Int, Text, Time};
use crate::value::{MICROS_PER_SECOND, Value};

const UNITS: [&str; 8] = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"];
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
    let gives = if matches!(field, "epoch" | "second") { Float } else { Int };
    Call::new("date_part", part).over(arguments, &[Text, Time], gives)
}

pub(super) fn date_trunc(mut arguments: Vec<Expr>) -> Built {
    field(&mut arguments, &UNITS)?;
    Call::new("date_trunc", truncate).over(arguments, &[Text, Time], Time)
}

fn in_utc(micros: i64) -> Option<DateTime> {
    Some(Offset::UTC.to_datetime(Timestamp::from_microsecond(micros).ok()?))
}

fn seconds(micros: i64) -> Scalar<'static> {
    Scalar::Float(micros as f64 / MICROS_PER_SECOND as f64)
}

fn part<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let [Scalar::Text(field), Scalar::Time(micros)] = *arguments.values else { return None };
    let time = in_utc(micros)?;
    Some(Scalar::Int(match field {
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
        "second" => return Some(seconds(micros.rem_euclid(60 * MICROS_PER_SECOND))),
        _ => return Some(seconds(micros)),
    }))
}

fn truncate<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let [Scalar::Text(unit), Scalar::Time(micros)] = *arguments.values else { return None };
    let floor =
        |seconds| Some(Scalar::Time(micros - micros.rem_euclid(seconds * MICROS_PER_SECOND)));
    let date = || in_utc(micros).map(|time| time.date());
    let start = match unit {
        "second" => return floor(1),
        "minute" => return floor(60),
        "hour" => return floor(3_600),
        "day" => return floor(86_400),
        "week" => date()?.checked_sub(date()?.weekday().to_monday_zero_offset().days()).ok()?,
        "month" => date()?.first_of_month(),
        "quarter" => {
            date()?.first_of_month().checked_sub(((date()?.month() - 1) % 3).months()).ok()?
        }
        _ => date()?.first_of_year(),
    };
    Some(Scalar::Time(Offset::UTC.to_timestamp(start.into()).ok()?.as_microsecond()))
}

fn seconds_since<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let [Scalar::Time(later), Scalar::Time(earlier)] = *arguments.values else { return None };
    later.checked_sub(earlier).map(seconds)
}

pub(super) fn from_epoch<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let micros = (arguments.float(0)? * MICROS_PER_SECOND as f64).round() as i64;
    Timestamp::from_microsecond(micros).is_ok().then_some(Scalar::Time(micros))
}
