//! INTERVAL constants.

use jiff::{Span, SpanRelativeTo};
use sqlparser::ast;

use super::duration::{MAX_DAYS, parse_duration};
use super::{SqlError, start};
use crate::expr::Expr;
use crate::value::Value;

const FORM: &str = "an INTERVAL has units from MILLISECOND to YEAR; \
                    write one like INTERVAL '30' SECOND or INTERVAL '1 hour 30 minutes'";

/// Months, whose length depends on the date, and a fixed length. A day is 24 hours.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Interval {
    pub months: i64,
    pub micros: i64,
}

impl Interval {
    /// `INTERVAL '30' SECOND` or `INTERVAL '30 seconds'`.
    pub fn read(interval: &ast::Interval) -> Result<Self, SqlError> {
        let count = match &*interval.value {
            ast::Expr::Value(literal) if interval.last_field.is_none() => match &literal.value {
                ast::Value::SingleQuotedString(text) | ast::Value::Number(text, _) => text.trim(),
                _ => "",
            },
            _ => "",
        };
        let unit = interval.leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
        // PostgreSQL drops the fraction of `'1.5' HOUR`, which is seldom meant.
        let is_clear = !count.contains('.') || matches!(&*unit, "" | "SECOND");
        Self::parse(&format!("{count} {unit}"))
            .filter(|_| is_clear)
            .ok_or_else(|| SqlError::at(start(&interval.value), FORM))
    }

    /// From a text constant.
    pub fn of(text: &Expr) -> Result<Self, String> {
        match text.as_constant() {
            Some(Value::Text(text)) => Self::parse(text).ok_or_else(|| FORM.into()),
            _ => Err("an INTERVAL is a constant; multiply one, as in n * INTERVAL '1 day'".into()),
        }
    }

    /// PostgreSQL's spellings: `90 min`, `1.5 hours`, `1 year 2 mons`, `1 day 01:30:00`, `PT1H`, or `30`
    /// for seconds.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase();
        let (sign, size) = text.strip_prefix('-').map_or((1, &*text), |size| (-1, size));
        // A duration's year is 365 days, and an interval's follows the calendar.
        if let Ok(length) = parse_duration(size)
            && !size.trim_start_matches(|it: char| !it.is_alphabetic()).starts_with('y')
        {
            return Some(Self { months: 0, micros: sign * length.as_micros() as i64 });
        }
        let seconds =
            if size.matches(':').count() == 1 && !size.contains('.') { ":00" } else { "" };
        let spelt = size.replace("month", "mo").replace("mon", "mo") + seconds;
        let span: Span =
            spelt.parse().or_else(|_| format!("{spelt}s").parse()).ok().or_else(|| {
                let (count, unit) = spelt.split_once(' ')?;
                let days = match unit.trim().trim_end_matches('s') {
                    "day" => 1.0,
                    "week" => 7.0,
                    _ => return None,
                };
                format!("{:.6}s", count.parse::<f64>().ok()? * days * 86_400.0).parse().ok()
            })?;
        let months = i64::from(span.get_years()) * 12 + i64::from(span.get_months());
        let length =
            span.years(0).months(0).to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        // In PostgreSQL a minus belongs to the first number alone.
        let numbers = size.split(|it: char| !it.is_ascii_digit() && !matches!(it, '.' | ':'));
        let is_plain = sign > 0 || numbers.filter(|number| !number.is_empty()).count() == 1;
        (is_plain && length.as_secs().unsigned_abs() <= MAX_DAYS * 86_400)
            .then(|| Self { months: sign * months, micros: sign * length.as_micros() as i64 })
    }
}

impl std::ops::Neg for Interval {
    type Output = Self;

    fn neg(self) -> Self {
        Self { months: -self.months, micros: -self.micros }
    }
}

/// The length of an INTERVAL that must have a fixed one, as for a window.
pub fn interval_micros(interval: &ast::Interval) -> Result<i64, SqlError> {
    match Interval::read(interval)? {
        Interval { months: 0, micros } => Ok(micros),
        _ => Err(SqlError::at(
            start(&interval.value),
            "months and years have no fixed length; use units from MILLISECOND to WEEK here",
        )),
    }
}
