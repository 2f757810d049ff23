//! Lengths of time: `5m` in an option or a flag, and INTERVAL in an expression.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use sqlparser::ast;

use super::{SqlError, start};

const DAY_MILLIS: u64 = 86_400_000;

/// Far less than overflows a time in microseconds, and more than anyone keeps a log.
const MAX_DAYS: u64 = 1_000_000;

const UNITS: [(&str, &str, u64); 6] = [
    ("ms", "millisecond", 1),
    ("s", "second", 1_000),
    ("m", "minute", 60_000),
    ("h", "hour", 3_600_000),
    ("d", "day", DAY_MILLIS),
    ("w", "week", 7 * DAY_MILLIS),
];

/// A whole number and a unit: `100ms`, `10s`, `5m`, `1h`, `400d`, `1w`, or `5 minutes`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let (count, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let unit = unit.trim_start();
    let word = unit.strip_suffix(['s', 'S']).unwrap_or(unit);
    let unit =
        UNITS.iter().find(|(short, long, _)| unit == *short || word.eq_ignore_ascii_case(long));
    let Some((.., unit_millis)) = unit.filter(|_| !count.is_empty()) else {
        return Err(format!(
            "\"{text:.60}\" is not a duration; write a whole number and ms, s, m, h, d or w, such as 5m"
        ));
    };
    let millis = count.parse().ok().and_then(|count: u64| count.checked_mul(*unit_millis));
    match millis {
        Some(millis) if millis <= MAX_DAYS * DAY_MILLIS => Ok(Duration::from_millis(millis)),
        _ => Err(format!("\"{text:.60}\" is too long; write at most {MAX_DAYS}d")),
    }
}

/// The length of `INTERVAL '30' SECOND` or `INTERVAL '30 seconds'`.
pub fn interval_micros(interval: &ast::Interval) -> Result<i64, SqlError> {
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
    length_micros(&format!("{count} {unit}")).filter(|_| is_clear).ok_or_else(|| {
        let message = "an INTERVAL has units from MILLISECOND to WEEK; \
                       write one like INTERVAL '30' SECOND or INTERVAL '1 hour 30 minutes'";
        SqlError::at(start(&interval.value), message)
    })
}

/// PostgreSQL's spellings of a fixed length: `90 min`, `1.5 hours`, `1 day 01:30:00`, `PT1H`, or `30`
/// for seconds.
pub(crate) fn length_micros(text: &str) -> Option<i64> {
    let text = text.trim().to_lowercase();
    let (sign, size) = text.strip_prefix('-').map_or((1, &*text), |size| (-1, size));
    if let Ok(length) = parse_duration(size) {
        return Some(sign * length.as_micros() as i64);
    }
    let span: Span = size.parse().or_else(|_| format!("{size}s").parse()).ok()?;
    let length = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    // In PostgreSQL a minus belongs to the first number alone.
    let numbers = size.split(|it: char| !it.is_ascii_digit() && !matches!(it, '.' | ':'));
    let is_plain = sign > 0 || numbers.filter(|number| !number.is_empty()).count() == 1;
    (is_plain && length.as_millis().unsigned_abs() <= (MAX_DAYS * DAY_MILLIS).into())
        .then(|| sign * length.as_micros() as i64)
}
