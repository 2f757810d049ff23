//! Which types go together, and CAST. A cast that fails gives NULL.
//!
//! As in PostgreSQL, a quoted constant or NULL takes the type that its place calls for.

use std::fmt::Write;

use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, civil};

use super::arithmetic::finite;
use super::function::{Arguments, Call, Scalar};
use super::kernel::{map, mistyped, try_map};
use super::{Built, Expr, Operation, TimeKind};
use crate::batch::{Column, Values};
use crate::value::{DataType, Value};
use crate::written_time;

impl Expr {
    /// The same value as a `wanted`, where SQL needs no CAST for that.
    pub fn coerce(self, wanted: DataType) -> Result<Self, String> {
        match (self.data_type, self.as_constant()) {
            (found, _) if found == wanted => Ok(self),
            (DataType::Int, _) if wanted == DataType::Float => self.cast(wanted),
            (DataType::Text, Some(Value::Text(text))) => match self.clone().cast(wanted)? {
                cast if cast.as_constant() != Some(&Value::Null) => Ok(cast),
                _ => Err(format!(
                    "'{text:.60}' is not a {wanted}; write one like {}",
                    example(wanted)
                )),
            },
            (DataType::Text, Some(_)) => Ok(Self::constant(Value::Null, wanted)),
            (found, _) if wanted == DataType::Bool => {
                Err(format!("a condition is needed here, not a {found}; compare it with something"))
            }
            (found, _) => {
                Err(format!("a {wanted} is needed here, not a {found}{}", remedy(found, wanted)))
            }
        }
    }

    pub fn into_number(self) -> Built {
        match self.as_constant() {
            _ if self.data_type.is_number() => Ok(self),
            Some(_) => self.clone().coerce(DataType::Int).or_else(|_| self.coerce(DataType::Float)),
            None => {
                let found = self.data_type;
                Err(format!(
                    "a number is needed here, not a {found}{}",
                    remedy(found, DataType::Int)
                ))
            }
        }
    }

    /// The type that all of `operands` can take, to be compared or chosen among.
    pub fn common_type<'a>(
        operands: impl IntoIterator<Item = &'a Self>,
    ) -> Result<DataType, String> {
        let adapts = |operand: &&Self| {
            operand.data_type == DataType::Text && operand.as_constant().is_some()
        };
        let mut types =
            operands.into_iter().filter(|operand| !adapts(operand)).map(Self::data_type);
        let first = types.next().unwrap_or(DataType::Text);
        types.chain([first]).try_fold(first, |common, next| match (common, next) {
            (DataType::Top, _) | (_, DataType::Top) => {
                Err("a topk list can only be selected as it is; use another measure here".into())
            }
            _ if common == next => Ok(common),
            _ if common.is_number() && next.is_number() => Ok(DataType::Float),
            _ => Err(format!(
                "{common} and {next} do not go together; CAST one side, or quote a constant"
            )),
        })
    }

    pub fn cast(self, wanted: DataType) -> Built {
        use DataType::{Bool, Float, Int, Text, Time, Top};
        let operation = match (self.data_type, wanted) {
            (found, _) if found == wanted => return Ok(self),
            (Bool | Float, Int) | (Int, Bool | Float) => Operation::Convert,
            (Text, Bool) => Operation::Call(Call::new("boolean", text_to_boolean)),
            (Text, Int) => Operation::Call(Call::new("bigint", text_to_integer)),
            (Text, Float) => Operation::Call(Call::new("double", text_to_float)),
            (Text, Time) => Operation::Call(Call::new("timestamp", text_to_time)),
            (Time, Text) if self.time_kind != TimeKind::Instant => return self.civil_text(),
            (found, Text) if found != Top => Operation::Call(Call::new("text", to_text)),
            (found, _) => {
                return Err(format!(
                    "a {found} cannot be cast to {wanted}{}",
                    remedy(found, wanted)
                ));
            }
        };
        Self::apply(operation, [self], wanted)
    }

    /// For telling DOUBLEs apart in a state that began with BIGINTs: a whole number is that BIGINT, and
    /// any other stands as its bits.
    pub fn into_identity(self) -> Built {
        Self::apply(Operation::Call(Call::new("identity", identity)), [self], DataType::Int)
    }
}

pub(super) fn example(data_type: DataType) -> &'static str {
    match data_type {
        DataType::Bool => "true",
        DataType::Time => "'2026-03-01T12:00:00Z' or '2026-03-01'",
        DataType::Float => "2.5",
        _ => "200",
    }
}

fn remedy(found: DataType, wanted: DataType) -> String {
    use DataType::{Bool, Float, Int, Text, Time, Top};
    match (found, wanted) {
        (Top, _) => "; a topk list can only be selected as it is".into(),
        (Time, Int | Float) => "; use extract(epoch FROM ...) or add an INTERVAL".into(),
        (Text, _) | (_, Text) | (Bool | Float, Int) => format!("; use CAST(... AS {wanted})"),
        (_, Time) => "; declare the column as a TIMESTAMP".into(),
        _ => "; use CASE".into(),
    }
}

/// As in PostgreSQL, any start of a word will do if it tells which.
fn text_to_boolean<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let text = arguments.text(0)?.trim_ascii();
    let starts =
        |word: &&str| word.get(..text.len()).is_some_and(|it| it.eq_ignore_ascii_case(text));
    let truth = ["true", "yes", "on", "1"].iter().any(starts);
    (truth != ["false", "no", "off", "0"].iter().any(starts)).then_some(Scalar::Bool(truth))
}

fn text_to_integer<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    arguments.text(0)?.trim_ascii().parse().ok().map(|value: i64| Scalar::Int(value.into()))
}

fn text_to_float<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    finite(arguments.text(0)?.trim_ascii().parse().ok()?).map(Scalar::Float)
}

/// ISO 8601, or any written form that a TIMESTAMP column takes, if it has a year.
pub(super) fn text_to_time<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let text = arguments.text(0)?.trim_ascii();
    let in_utc = || {
        let time: civil::DateTime = text.trim_end_matches(" UTC").parse().ok()?;
        Offset::UTC.to_timestamp(time).ok()
    };
    let iso = text.parse::<Timestamp>().ok().or_else(in_utc).map(|time| time.as_microsecond());
    let written = |text, zone| {
        let civil = written_time::parse(text, true).ok()??.civil;
        Some(civil.minute_micros(civil.year?, &zone)? + civil.micros)
    };
    let in_named_zone = || {
        let (local, name) = text.rsplit_once(' ').filter(|(_, name)| name.contains('/'))?;
        written(local, TimeZone::get(name).ok()?)
    };
    iso.or_else(|| written(text, TimeZone::UTC)).or_else(in_named_zone).map(Scalar::Time)
}

fn to_text<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    write!(out, "{}", Value::from(arguments.values[0])).ok()?;
    Some(Scalar::Text(out))
}

fn identity<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let number = Value::from(arguments.values[0]).as_f64()?;
    let whole = nearest_integer(number).filter(|_| number.fract() == 0.0);
    Some(Scalar::Int(whole.unwrap_or(number.to_bits() as i64).into()))
}

/// Halves go to the even neighbour, as PostgreSQL casts a double.
fn nearest_integer(value: f64) -> Option<i64> {
    const LIMIT: f64 = -(i64::MIN as f64);
    (-LIMIT..LIMIT).contains(&value).then(|| value.round_ties_even() as i64)
}

pub(super) fn convert_row(value: &Value, wanted: DataType) -> Value {
    match *value {
        Value::Bool(value) => Value::Int(value.into()),
        Value::Int(value) if wanted == DataType::Bool => Value::Bool(value != 0),
        Value::Int(value) => Value::Float(value as f64),
        Value::Float(value) => {
            nearest_integer(value).map_or(Value::Null, |value| Value::Int(value.into()))
        }
        _ => Value::Null,
    }
}

pub(super) fn convert_batch(values: &Values, wanted: DataType) -> Column {
    match values {
        Values::Bool(all) => Values::Int(map(all, i64::from)).into(),
        Values::Int(all) if wanted == DataType::Bool => {
            Values::Bool(map(all, |value| value != 0)).into()
        }
        Values::Int(all) => Values::Float(map(all, |value| value as f64)).into(),
        Values::Float(all) => try_map(all, Values::Int, nearest_integer),
        _ => mistyped(),
    }
}
