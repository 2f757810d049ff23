//! Lengths of time: `5m` in an option or a flag.

use std::time::Duration;

const DAY_MILLIS: u64 = 86_400_000;

/// Far less than overflows a time in microseconds, and more than anyone keeps a log.
pub(super) const MAX_DAYS: u64 = 1_000_000;

const UNITS: [(&str, &str, u64); 7] = [
    ("ms", "millisecond", 1),
    ("s", "second", 1_000),
    ("m", "minute", 60_000),
    ("h", "hour", 3_600_000),
    ("d", "day", DAY_MILLIS),
    ("w", "week", 7 * DAY_MILLIS),
    ("y", "year", 365 * DAY_MILLIS),
];

/// A whole number and a unit: `100ms`, `10s`, `5m`, `1h`, `400d`, `1w`, `1y` (365 days), or `5 minutes`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let (count, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let unit = unit.trim_start();
    let word = unit.strip_suffix(['s', 'S']).unwrap_or(unit);
    let unit =
        UNITS.iter().find(|(short, long, _)| unit == *short || word.eq_ignore_ascii_case(long));
    let Some((.., unit_millis)) = unit.filter(|_| !count.is_empty()) else {
        return Err(format!(
            "\"{text:.60}\" is not a duration; write a whole number and ms, s, m, h, d, w or y, such as 5m"
        ));
    };
    let millis = count.parse().ok().and_then(|count: u64| count.checked_mul(*unit_millis));
    match millis {
        Some(millis) if millis <= MAX_DAYS * DAY_MILLIS => Ok(Duration::from_millis(millis)),
        _ => Err(format!("\"{text:.60}\" is too long; write at most {MAX_DAYS}d")),
    }
}
