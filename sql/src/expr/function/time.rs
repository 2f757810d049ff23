//! Parts of a time, in UTC.

use jiff::Timestamp;
use jiff::tz::Offset;

use super::{Arguments, Call, Scalar};
use crate::expr::{Built, Expr};
use crate::suggest::hint;
use crate::value::DataType::{Float, Int, Text, Time};
use crate::value::{MICROS_PER_SECOND, Value};

const FIELDS: [&str; 7] = ["epoch", "year", "month", "day", "dow", "hour", "minute"];

pub(super) fn date_part(mut arguments: Vec<Expr>) -> Built {
    let field = arguments[0].as_constant().map(Value::to_string).unwrap_or_default().to_lowercase();
    if !FIELDS.contains(&field.as_str()) {
        return Err(format!("there is no field '{field:.60}'{}", hint(&field, FIELDS)));
    }
    let gives = if field == "epoch" { Float } else { Int };
    arguments[0] = Expr::constant(Value::Text(field), Text);
    Call::new("date_part", part).over(arguments, &[Text, Time], gives)
}

fn part<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let [Scalar::Text(field), Scalar::Time(micros)] = *arguments.values else { return None };
    let time = Offset::UTC.to_datetime(Timestamp::from_microsecond(micros).ok()?);
    Some(Scalar::Int(match field {
        "year" => time.year().into(),
        "month" => time.month().into(),
        "day" => time.day().into(),
        "dow" => time.weekday().to_sunday_zero_offset().into(),
        "hour" => time.hour().into(),
        "minute" => time.minute().into(),
        _ => return Some(Scalar::Float(micros as f64 / MICROS_PER_SECOND as f64)),
    }))
}
