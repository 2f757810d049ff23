//! Times written as a count since 1970. The unit is inferred from the count's magnitude.

use cougar_sql::value::MICROS_PER_SECOND;
use cougar_sql::written_time::UNRECOGNISED;

use crate::format::field::Field;
use crate::format::number::{ZEROS, eight_digits, scaled, short_int};
use crate::format::simd;

/// A count below this is in seconds (it reaches the year 5138); a thousand times that in
/// milliseconds (from 1973); and so on.
const MAX_SECONDS: i128 = 100_000_000_000;

/// Whole seconds, milliseconds or microseconds since September 2001, or seconds with a fraction.
#[inline(always)]
pub fn read_usual(field: Field) -> Option<i64> {
    let text: [u8; 32] = field.load(0);
    if text[10] == b'.' && field.length > 10 {
        return with_fraction(&text, field.length);
    }
    let (min_count, micros_per_unit) = match field.length {
        10 => (1_000_000_000, MICROS_PER_SECOND),
        13 => (1_000_000_000_000, 1_000),
        16 => (1_000_000_000_000_000, 1),
        _ => return None,
    };
    short_int(field).filter(|count| *count >= min_count).map(|count| count * micros_per_unit)
}

/// Ten digits, a point and more digits, as Caddy, zap and Fluent Bit write.
#[inline(always)]
fn with_fraction(text: &[u8; 32], length: usize) -> Option<i64> {
    const POINT: u64 = 1 << 10;
    if length > text.len() || simd::non_digits_of_pair(text) & ((1 << length) - 1) != POINT {
        return None;
    }
    let word = |at: usize| u64::from_le_bytes(simd::padded(text, at));
    // The last two digits of the seconds and six of the fraction, with zeros for those that it lacks.
    let low = word(8) & 0xffff | word(11) << 16;
    let written = u64::MAX >> (8 * 17_usize.saturating_sub(length));
    let low = eight_digits(low & written | ZEROS & !written)?;
    Some((eight_digits(word(0))? * 100_000_000 + low) as i64)
}

pub fn read(text: &str, spreadsheet: bool) -> Result<i64, String> {
    let with_point;
    let mut text = text;
    if spreadsheet && text.contains(',') {
        with_point = text.replace(',', ".");
        text = &with_point;
    }
    let (millionths, _) = scaled(text, 6).ok_or(UNRECOGNISED)?;
    let count = millionths / 1_000_000;
    // The days from 1900 to the years 2000 and 2050.
    if spreadsheet && (36_526..54_789).contains(&count) {
        return Err(
            "may be a spreadsheet's day number; format the column as dates before saving, \
                    or set time_format = '%s' if it is seconds since 1970"
                .into(),
        );
    }
    if let Some(pattern) = compact_date_pattern(text) {
        return Err(format!(
            "may be a date or an epoch; if it is a date, set time_format = '{pattern}'"
        ));
    }
    let units = [1, 1_000, 1_000_000, 1_000_000_000];
    let per_second = units.into_iter().find(|per_second| count.abs() < MAX_SECONDS * per_second);
    per_second
        .and_then(|per_second| i64::try_from(millionths / per_second).ok())
        .filter(|micros| jiff::Timestamp::from_microsecond(*micros).is_ok())
        .ok_or_else(|| "is too large for an epoch in any unit".into())
}

/// The pattern of `text` if it reads as a date with no separators, such as 20240305.
pub fn compact_date_pattern(text: &str) -> Option<&'static str> {
    let pattern = match text.len() {
        8 => "%Y%m%d",
        12 => "%Y%m%d%H%M",
        14 => "%Y%m%d%H%M%S",
        _ => return None,
    };
    let is_date = text.starts_with("20")
        && jiff::fmt::strtime::parse(pattern, text).is_ok_and(|time| time.to_date().is_ok());
    is_date.then_some(pattern)
}
