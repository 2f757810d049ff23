//! Arithmetic on times and dates.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{Span, Timestamp};

use super::{Arguments, Call, Scalar};
use crate::expr::{Arithmetic, Built, Expr, TimeKind};
use crate::syntax::Interval;
use crate::value::DataType::{Float, Int, Text, Time};
use crate::value::{MICROS_PER_DAY, Value};

/// What a clock in UTC reads at this time.
pub(in crate::expr) fn reading_of(micros: i64) -> Option<DateTime> {
    Some(Offset::UTC.to_datetime(Timestamp::from_microsecond(micros).ok()?))
}

pub(in crate::expr) fn micros_of(reading: DateTime) -> Option<i64> {
    Some(Offset::UTC.to_timestamp(reading).ok()?.as_microsecond())
}

/// NULL outside the calendar's years.
pub(super) fn time<'a>(micros: i64) -> Option<Scalar<'a>> {
    Timestamp::from_microsecond(micros).is_ok().then_some(Scalar::Time(micros))
}

pub(super) fn integer(value: i64) -> Expr {
    Expr::constant(Value::Int(value.into()), Int)
}

impl Interval {
    /// `micros` plus `times` of this. Months come first, and stop at a shorter month's last day.
    pub fn add_to(self, micros: i64, times: i64) -> Option<i64> {
        let moved = match self.months.checked_mul(times)? {
            0 => micros,
            months => {
                let months = Span::new().try_months(months).ok()?;
                micros_of(reading_of(micros)?.checked_add(months).ok()?)?
            }
        };
        let moved = moved.checked_add(self.micros.checked_mul(times)?)?;
        Timestamp::from_microsecond(moved).is_ok().then_some(moved)
    }
}

impl Expr {
    /// A time plus an interval, which may be multiplied by `factor`.
    pub fn plus(self, interval: Interval, factor: Option<Self>) -> Built {
        let time = self.coerce(Time)?;
        let kind = time.time_kind().min(TimeKind::Local);
        let moved = match factor {
            None if interval.months == 0 => time.shift(interval.micros)?,
            _ => {
                let factor = factor.unwrap_or_else(|| integer(1)).into_number()?;
                if interval.months != 0 && factor.data_type() != Int {
                    return Err("months can be multiplied only by a BIGINT; add a CAST".into());
                }
                let operands =
                    vec![time, integer(interval.months), integer(interval.micros), factor];
                Call::new("plus", plus).over(operands, &[Time, Int, Int, Float], Time)?
            }
        };
        Ok(moved.with_time_kind(kind))
    }

    /// `+` or `-` with a time on a side: a date and a number of days, or the days between two dates.
    pub(in crate::expr) fn date_arithmetic(self, arithmetic: Arithmetic, right: Self) -> Built {
        // In a view, `DATE '...'` is an instant.
        let is_day = |operand: &Self| match operand.as_constant() {
            Some(Value::Time(micros)) => micros % MICROS_PER_DAY == 0,
            Some(Value::Text(text)) => text.trim().parse::<i64>().is_err(),
            _ => operand.is_date(),
        };
        let (date, days) = match (arithmetic, self.data_type(), right.data_type()) {
            (Arithmetic::Subtract, Time | Text, Time | Text) if is_day(&self) && is_day(&right) => {
                let dates = [self, right].map(|date| date.coerce_as(Time, TimeKind::Date));
                let dates = dates.into_iter().collect::<Result<_, _>>()?;
                return Call::new("days_since", days_since).over(dates, &[Time, Time], Int);
            }
            (Arithmetic::Subtract, Time, Time) => {
                return Err("the difference of two times can only be compared with an INTERVAL; \
                            for a number, write extract(epoch FROM a - b) or a::date - b::date"
                    .into());
            }
            (Arithmetic::Subtract, ..) if self.is_date() => {
                (self, integer(0).arithmetic(arithmetic, right.coerce(Int)?)?)
            }
            (Arithmetic::Add, ..) if self.is_date() => (self, right.coerce(Int)?),
            (Arithmetic::Add, ..) if right.is_date() => (right, self.coerce(Int)?),
            _ => return self.into_number().and(right.into_number()),
        };
        let moved = date.plus(Interval { months: 0, micros: MICROS_PER_DAY }, Some(days))?;
        Ok(moved.with_time_kind(TimeKind::Date))
    }

    /// `date_bin`: the start of this time's step of `stride`, with a step starting at `origin`.
    pub fn binned(self, stride: Interval, origin: Self) -> Built {
        if stride.months != 0 || stride.micros <= 0 {
            return Err(
                "date_bin needs a fixed length above zero; for months use date_trunc".into()
            );
        }
        let kind = match TimeKind::common([&self, &origin]) {
            TimeKind::Date => TimeKind::Instant,
            kind => kind,
        };
        let operands = vec![
            integer(stride.micros),
            self.coerce_as(Time, kind)?,
            origin.coerce_as(Time, kind)?,
        ];
        Ok(Call::new("date_bin", bin)
            .over(operands, &[Int, Time, Time], Time)?
            .with_time_kind(kind))
    }
}

fn plus<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let (months, micros) = (arguments.integer(1)? as i64, arguments.integer(2)? as i64);
    let (interval, times) = match arguments.float(3)? {
        whole if whole.fract() == 0.0 => (Interval { months, micros }, whole as i64),
        factor => (Interval { months, micros: (micros as f64 * factor).round() as i64 }, 1),
    };
    interval.add_to(arguments.time(0)?, times).map(Scalar::Time)
}

fn days_since<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    Some(Scalar::Int((arguments.time(0)?.checked_sub(arguments.time(1)?)? / MICROS_PER_DAY).into()))
}

fn bin<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let (stride, micros) = (arguments.integer(0)? as i64, arguments.time(1)?);
    time(micros.checked_sub(micros.checked_sub(arguments.time(2)?)?.rem_euclid(stride))?)
}

/// With the stride in quotes. The binder takes the calls that have an INTERVAL.
pub(super) fn date_bin(mut arguments: Vec<Expr>) -> Built {
    let stride = Interval::of(&arguments.remove(0))?;
    let origin = arguments.get(1).cloned().unwrap_or_else(|| {
        // A Monday, so that weeks start as in `date_trunc`.
        Expr::constant(Value::Text("2000-01-03".into()), Text)
    });
    arguments.remove(0).binned(stride, origin)
}

pub(super) fn date(mut arguments: Vec<Expr>) -> Built {
    arguments.remove(0).cast_time(TimeKind::Date)
}

pub(super) fn make_date(arguments: Vec<Expr>) -> Built {
    let call = Call::new("make_date", |parts, _| {
        let part = |index| i8::try_from(parts.integer(index)?).ok();
        let year = i16::try_from(parts.integer(0)?).ok().filter(|year| *year > 0)?;
        micros_of(jiff::civil::Date::new(year, part(1)?, part(2)?).ok()?.into()).map(Scalar::Time)
    });
    Ok(call.over(arguments, &[Int; 3], Time)?.with_time_kind(TimeKind::Date))
}
