//! A time with no zone and a DATE, as refinements of TIMESTAMP.
//!
//! All three kinds are microseconds since 1970, a clock's reading being held as if it were in UTC. So
//! they compare with each other as in a PostgreSQL session whose zone is UTC, and a kind matters only to
//! which operations apply and to how a value is written.

use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;

use super::cast::{example, text_to_time};
use super::function::calendar::{micros_of, reading_of};
use super::function::{Arguments, Call, Run, Scalar};
use super::{Built, Expr, Operation};
use crate::value::{DataType, MICROS_PER_DAY, Value};
use crate::written_time;

/// In order from the kind that the others are converted to when they meet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub enum TimeKind {
    /// PostgreSQL's `timestamptz`.
    #[default]
    Instant,
    /// What a clock reads somewhere: PostgreSQL's `timestamp`.
    Local,
    /// Always a midnight.
    Date,
}

impl TimeKind {
    /// RFC 3339 for an instant, the same with no offset for a local time, and `YYYY-MM-DD` for a date.
    pub fn text(self, micros: i64) -> String {
        match (self, reading_of(micros)) {
            (Self::Local, Some(reading)) => reading.to_string(),
            (Self::Date, Some(reading)) => reading.date().to_string(),
            _ => Value::Time(micros).to_string(),
        }
    }

    /// The kind that all the times among `operands` can take.
    pub fn common<'a>(operands: impl IntoIterator<Item = &'a Expr>) -> Self {
        let times = operands.into_iter().filter(|operand| operand.data_type == DataType::Time);
        times.map(Expr::time_kind).min().unwrap_or_default()
    }
}

impl Expr {
    /// `Instant` for whatever is not a time.
    pub fn time_kind(&self) -> TimeKind {
        self.time_kind
    }

    /// Declares what kind a time is, and leaves any other type alone. It converts nothing.
    #[must_use]
    pub fn with_time_kind(mut self, kind: TimeKind) -> Self {
        if self.data_type == DataType::Time {
            self.time_kind = kind;
        }
        self
    }

    pub(crate) fn is_date(&self) -> bool {
        self.time_kind == TimeKind::Date
    }

    /// A cast to a time of this kind.
    pub fn cast_time(self, kind: TimeKind) -> Built {
        let apply = |name, run: Run, operand| {
            Self::apply(Operation::Call(Call::new(name, run)), [operand], DataType::Time)
        };
        let mut time = match self.data_type {
            DataType::Text if kind != TimeKind::Instant => apply("local", text_to_local, self)?,
            _ => self.cast(DataType::Time)?,
        };
        if kind == TimeKind::Date && !time.is_date() {
            time = apply("date", midnight, time)?;
        }
        Ok(time.with_time_kind(kind))
    }

    /// As [`coerce`](Self::coerce), but a quoted constant that becomes a time is read as one of `kind`.
    pub fn coerce_as(self, wanted: DataType, kind: TimeKind) -> Built {
        let Some(Value::Text(text)) = self.as_constant().filter(|_| wanted == DataType::Time)
        else {
            return self.coerce(wanted);
        };
        match self.clone().cast_time(kind)? {
            time if time.as_constant() != Some(&Value::Null) => Ok(time),
            _ => Err(format!("'{text:.60}' is not a {wanted}; write one like {}", example(wanted))),
        }
    }

    /// The cast to text of a time that is not an instant.
    pub(super) fn civil_text(self) -> Built {
        let call = if self.is_date() {
            Call::new("date_text", |time, out| write(TimeKind::Date, time, out))
        } else {
            Call::new("local_text", |time, out| write(TimeKind::Local, time, out))
        };
        Self::apply(Operation::Call(call), [self], DataType::Text)
    }
}

fn write<'a>(kind: TimeKind, arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    out.push_str(&kind.text(arguments.time(0)?));
    Some(Scalar::Text(out))
}

fn midnight<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    Some(Scalar::Time(crate::span::floor(arguments.time(0)?, MICROS_PER_DAY)))
}

/// As in PostgreSQL, an offset or a zone in the text is ignored.
fn text_to_local<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    let text = arguments.text(0)?.trim_ascii();
    let zoned = text.rsplit_once(' ').filter(|(_, last)| {
        last.contains('/') && last.starts_with(|letter: char| letter.is_ascii_alphabetic())
    });
    let text = zoned.map_or(text, |(local, _)| local);
    let iso = || {
        let pieces = Pieces::parse(text).ok()?;
        micros_of(DateTime::from_parts(pieces.date(), pieces.time().unwrap_or_default()))
    };
    let written = || {
        let civil = written_time::parse(text, true).ok()??.civil;
        let civil = written_time::Civil { offset: None, ..civil };
        Some(civil.minute_micros(civil.year?, &jiff::tz::TimeZone::UTC)? + civil.micros)
    };
    iso().or_else(written).map(Scalar::Time).or_else(|| text_to_time(arguments, out))
}
