//! Reads a query's `from` and `to`.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::calendar::{DAY, Length};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Instant {
    Absolute(Timestamp),
    Now(Timestamp),
    /// So long before now.
    Relative(Timestamp, Length),
}

impl Instant {
    pub fn parse(text: &str, zone: &TimeZone, now: Timestamp) -> Result<Self, String> {
        // As seconds it is in 1970, which would quietly select all the data or none.
        if text.len() == 8
            && text.starts_with("20")
            && let Ok(date) = text.parse::<Date>()
        {
            return Err(format!("{text} may be a date or epoch seconds; write the date as {date}"));
        }
        let relative = || match text.strip_prefix("now").unwrap_or(text) {
            "" => Some(Self::Now(now)),
            ago => {
                let length = Length::parse(ago.strip_prefix('-')?).ok()?;
                Some(Self::Relative(before(now, length, zone)?, length))
            }
        };
        let absolute = epoch(text).or_else(|| written(text, zone));
        absolute.map(Self::Absolute).or_else(relative).ok_or_else(|| {
            format!(
                "\"{text}\" is not a time; write 2026-03-01T12:00:00Z, 2026-03-01, epoch seconds or \
                 milliseconds, now, or -7d"
            )
        })
    }

    /// Buckets start on whole seconds, so rounding up changes no comparison with one.
    pub fn second(self) -> i64 {
        self.time().as_second() + i64::from(self.time().subsec_nanosecond() > 0)
    }

    pub fn time(self) -> Timestamp {
        let (Self::Absolute(time) | Self::Now(time) | Self::Relative(time, _)) = self;
        time
    }
}

/// A time as `from` and `to` take it, in UTC unless it has an offset. It is rounded up to a second.
pub fn parse_time(text: &str, now_micros: i64) -> Result<i64, String> {
    let now = Timestamp::from_microsecond(now_micros).unwrap_or_default();
    Instant::parse(text, &TimeZone::UTC, now).map(Instant::second)
}

fn epoch(text: &str) -> Option<Timestamp> {
    /// As seconds this is the year 5138, and as milliseconds 1973.
    const MIN_MILLIS: f64 = 1e11;
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let millis = if number.abs() < MIN_MILLIS { number * 1e3 } else { number };
    Timestamp::from_millisecond(millis.round() as i64).ok()
}

fn written(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    // An offset's `+` that was not escaped in the address arrives as a space.
    let with_plus = || {
        let (time, offset) = text.rsplit_once(' ').filter(|(time, _)| time.contains(':'))?;
        format!("{time}+{offset}").parse().ok()
    };
    let local = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    // The usual way to write "no end" lies a day past the last instant that can be held.
    let last = || Timestamp::from_second(Timestamp::MAX.as_second()).ok();
    let no_end = || text.starts_with("9999-12-31").then(last)?;
    text.parse().ok().or_else(with_plus).or_else(local).or_else(no_end)
}

/// Days and months go by the calendar, so that `-7d` is this time of day whatever the clocks did.
fn before(now: Timestamp, length: Length, zone: &TimeZone) -> Option<Timestamp> {
    let span = match length {
        Length::Months(months) => 0.days().try_months(months),
        Length::Seconds(seconds) if seconds % DAY == 0 => 0.days().try_days(seconds / DAY),
        Length::Seconds(seconds) => 0.days().try_seconds(seconds),
    };
    Some(now.to_zoned_datetime(zone.clone()).checked_sub(span.ok()?).ok()?.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form() {
        let zone = TimeZone::get("Europe/Paris").unwrap();
        let now = "2026-03-30T10:00:00Z".parse().unwrap();
        let read = |text| Instant::parse(text, &zone, now).map(Instant::second);
        for text in [
            "2026-02-28T23:00:00Z",
            "2026-03-01T00:00:00+01:00",
            "2026-03-01T00:00:00 01:00",
            "2026-03-01 00:00",
            "2026-03-01",
            "1772319600",
            "1772319599001",
        ] {
            assert_eq!(read(text), Ok(1_772_319_600), "{text}");
        }
        assert_eq!(read("now"), Ok(now.as_second()));
        assert_eq!(read("now-90m"), Ok(now.as_second() - 5_400));
        assert_eq!(read("-2d"), Ok(now.as_second() - 47 * 3_600));
        assert!(["yesterday", "7d", "NaN", "-99999999999d"].iter().all(|text| read(text).is_err()));
    }
}
