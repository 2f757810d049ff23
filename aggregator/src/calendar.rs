//! Steps of time in a zone, through its clock changes. Times here are seconds since the epoch.

use cougar_sql::expr::{Grain, Width};
use cougar_sql::parse_duration;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::span::{self, Span};

pub const DAY: i64 = 86_400;

/// How long a step or a window is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Seconds(i64),
    Months(i64),
}

impl Length {
    pub fn parse(text: &str) -> Result<Self, String> {
        let months = |unit, each: i64| {
            let count = text.strip_suffix(unit)?.parse::<u16>().ok()?;
            Some(Self::Months(i64::from(count) * each))
        };
        if let Some(months) = months("mo", 1).or_else(|| months("y", 12)) {
            return Ok(months);
        }
        let duration = parse_duration(text)?;
        if duration.subsec_nanos() != 0 {
            return Err(format!("\"{text}\" is not a whole number of seconds"));
        }
        Ok(Self::Seconds(duration.as_secs().min(Span::ALL.end as u64) as i64))
    }

    /// How many times `part` goes into this, if it does so evenly and at least once.
    pub fn multiple_of(self, part: Self) -> Option<i64> {
        match (self, part) {
            (Self::Seconds(whole), Self::Seconds(part))
            | (Self::Months(whole), Self::Months(part)) => {
                (part > 0 && whole > 0 && whole % part == 0).then(|| whole / part)
            }
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Steps {
    pub length: Length,
    zone: TimeZone,
}

const WEEK: Length = Length::Seconds(7 * DAY);
/// Steps of several days count from this Monday, as `date_bin` does, and those of months from its January.
const ORIGIN: Date = Date::constant(2000, 1, 3);
const MAX_YEARS: i64 = 100;

impl From<&Grain> for Steps {
    fn from(Grain { width, zone }: &Grain) -> Self {
        let length = match width {
            Width::Seconds(seconds) => Length::Seconds(*seconds),
            Width::Week => WEEK,
            Width::Month => Length::Months(1),
        };
        Self { length, zone: zone.clone() }
    }
}

impl std::fmt::Display for Steps {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.length {
            Length::Seconds(seconds) => write!(out, "{}", spell(seconds))?,
            Length::Months(months) => write!(out, "{months}mo")?,
        }
        write!(out, " in {}", self.zone.iana_name().unwrap_or("a fixed zone"))
    }
}

impl Steps {
    pub fn new(text: &str, zone: TimeZone, bucket_seconds: i64) -> Result<Self, String> {
        let steps = Self { length: Length::parse(text)?, zone };
        if !steps.holds_whole(bucket_seconds) {
            return Err(format!(
                "{text} is not a multiple of the view's bucket of {}; use one that is",
                spell(bucket_seconds)
            ));
        }
        let (fits_the_calendar, years) = match steps.length {
            Length::Seconds(width) => (DAY % width == 0 || width % DAY == 0, width / (366 * DAY)),
            Length::Months(months) => (months > 0, months / 12),
        };
        match (fits_the_calendar, years) {
            (false, _) => Err(format!(
                "{text} does not divide a day; use a step that does, such as 5m or 1h, or whole days \
                 or months, such as 1d, 2w or 3mo"
            )),
            (true, MAX_YEARS..) => Err(format!("a step is less than {MAX_YEARS} years")),
            (true, _) => Ok(steps),
        }
    }

    /// The step that holds `second`.
    pub fn at(&self, second: i64) -> Span {
        let step = match self.length {
            Length::Seconds(width) if self.zone == TimeZone::UTC && width <= DAY => {
                Some(Span::bucket(second, width))
            }
            Length::Seconds(width) if width < DAY => Some(Span {
                start: self.clock_start(second, width),
                end: self.clock_end(second, width),
            }),
            _ => self.dates_at(second),
        };
        // Beyond the years that a calendar covers, a step is as good as any other.
        step.filter(|step| step.contains(second)).unwrap_or_else(|| Span::bucket(second, DAY))
    }

    /// The steps that overlap `range`.
    pub fn over(&self, range: Span) -> impl Iterator<Item = Span> {
        let first = (!range.is_empty()).then(|| self.at(range.start));
        std::iter::successors(first, move |step| (step.end < range.end).then(|| self.at(step.end)))
    }

    /// Whether no step's edge in `range` falls inside a bucket of this width.
    pub fn cut_cleanly(&self, width: i64, range: Span) -> bool {
        let clean = |second: i64| self.offset(second) % width == 0;
        let mut changes = self.changes_after(range.start).take_while(|change| *change < range.end);
        self.holds_whole(width)
            && clean(range.start)
            && changes.all(|change| clean(change) && self.at(change).start % width == 0)
    }

    fn holds_whole(&self, width: i64) -> bool {
        matches!(self.length, Length::Months(_))
            || self.length.multiple_of(Length::Seconds(width)).is_some()
    }

    fn dates_at(&self, second: i64) -> Option<Span> {
        let date = self.zone.to_datetime(timestamp(second)).date();
        let (first, length) = match self.length {
            Length::Months(months) => {
                let since =
                    i64::from(date.year() - ORIGIN.year()) * 12 + i64::from(date.month() - 1);
                let into = since.rem_euclid(months).months();
                (date.first_of_month().checked_sub(into).ok()?, months.months())
            }
            Length::Seconds(width) => {
                let (since, days) = (date.duration_since(ORIGIN).as_secs() / DAY, width / DAY);
                (date.checked_sub(since.rem_euclid(days).days()).ok()?, days.days())
            }
        };
        let start = |date: Date| Some(self.zone.to_timestamp(date.into()).ok()?.as_second());
        let next = first.checked_add(length).ok()?;
        let step = Span { start: start(first)?, end: start(next)? };
        if second < step.end {
            return Some(step);
        }
        // Clocks went back across midnight: the next day had already begun.
        Some(Span { start: step.end, end: start(next.checked_add(length).ok()?)? })
    }

    /// Within a day, a step starts whenever the clock reads a multiple of `width`, or jumps to
    /// another step's time.
    fn clock_start(&self, mut second: i64, width: i64) -> i64 {
        loop {
            let start = second - (second + self.offset(second)).rem_euclid(width);
            let mut changes = self.zone.preceding(timestamp(second + 1));
            match changes.next().map(|change| change.timestamp().as_second()) {
                Some(change) if start < change && change <= second => {
                    if self.jumps_a_step(change, width) {
                        return change;
                    }
                    second = change - 1;
                }
                _ => return start,
            }
        }
    }

    fn clock_end(&self, mut second: i64, width: i64) -> i64 {
        loop {
            let end = second + width - (second + self.offset(second)).rem_euclid(width);
            match self.changes_after(second).next() {
                Some(change) if second < change && change <= end => {
                    if self.clock_start(change, width) == change {
                        return change;
                    }
                    second = change;
                }
                _ => return end,
            }
        }
    }

    fn jumps_a_step(&self, change: i64, width: i64) -> bool {
        let reading = |second: i64| span::floor(second + self.offset(second), width);
        reading(change - 1) != reading(change)
    }

    fn offset(&self, second: i64) -> i64 {
        self.zone.to_offset(timestamp(second)).seconds().into()
    }

    fn changes_after(&self, second: i64) -> impl Iterator<Item = i64> {
        self.zone.following(timestamp(second)).map(|change| change.timestamp().as_second())
    }
}

fn timestamp(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or(if second < 0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    })
}

/// RFC 3339 in `zone`, with `Z` for no offset.
pub fn write(second: i64, zone: &TimeZone) -> String {
    let time = timestamp(second);
    match zone.to_offset(time) {
        // RFC 3339 cannot write the seconds in an old local mean time.
        offset if offset.is_zero() || offset.seconds() % 60 != 0 => time.to_string(),
        offset => time.display_with_offset(offset).to_string(),
    }
}

/// A length as users write it.
pub fn spell(seconds: i64) -> String {
    let units = [(DAY, "d"), (3_600, "h"), (60, "m")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds % size == 0).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(step: &str, zone: &str, from: &str, hours: i64) -> Vec<String> {
        let zone = TimeZone::get(zone).unwrap();
        let start = from.parse::<Timestamp>().unwrap().as_second();
        let steps = Steps::new(step, zone.clone(), 60).unwrap();
        let range = Span { start, end: start + hours * 3_600 };
        steps.over(range).map(|step| write(step.start, &zone)[8..].to_owned()).collect()
    }

    #[test]
    fn steps_follow_clock_changes() {
        assert_eq!(
            starts("1h", "Europe/Paris", "2026-10-25T00:00Z", 3),
            ["25T02:00:00+02:00", "25T02:00:00+01:00", "25T03:00:00+01:00"]
        );
        assert_eq!(
            starts("6h", "Europe/Paris", "2026-03-29T02:00Z", 3),
            ["29T00:00:00+01:00", "29T06:00:00+02:00"]
        );
        assert_eq!(
            starts("1d", "America/Sao_Paulo", "2018-11-03T12:00Z", 24),
            ["03T00:00:00-03:00", "04T01:00:00-02:00"]
        );
        assert_eq!(starts("1w", "UTC", "2026-03-01T00:00Z", 25), ["23T00:00:00Z", "02T00:00:00Z"]);
    }

    #[test]
    fn long_steps_count_from_a_monday_or_from_january() {
        let zone = TimeZone::get("America/New_York").unwrap();
        let second = "2026-05-20T12:00Z".parse::<Timestamp>().unwrap().as_second();
        let holding = |step| {
            let Span { start, end } = Steps::new(step, zone.clone(), 3_600)?.at(second);
            Ok::<_, String>(format!("{} {}", write(start, &zone), &write(end, &zone)[..10]))
        };
        assert_eq!(holding("14d").unwrap(), "2026-05-18T00:00:00-04:00 2026-06-01");
        assert_eq!(holding("3mo").unwrap(), "2026-04-01T00:00:00-04:00 2026-07-01");
        assert_eq!(holding("1y").unwrap(), "2026-01-01T00:00:00-05:00 2027-01-01");
        for (step, cause) in
            [("36h", "divide"), ("0mo", "divide"), ("9999y", "100"), ("0s", "multiple")]
        {
            assert!(holding(step).unwrap_err().contains(cause), "{step}");
        }
    }

    #[test]
    fn steps_tile_time_in_awkward_zones() {
        let zones = ["Australia/Lord_Howe", "America/Havana", "Pacific/Apia", "America/St_Johns"];
        for (zone, step) in zones
            .iter()
            .flat_map(|zone| ["90m", "1h", "8h", "1d", "3d", "1mo", "1y"].map(|s| (zone, s)))
        {
            let steps = Steps::new(step, TimeZone::get(zone).unwrap(), 60).unwrap();
            for change in steps.changes_after(1_262_304_000).take(8) {
                let around = Span { start: change - 2 * DAY, end: change + 2 * DAY };
                let all: Vec<Span> = steps.over(around).collect();
                assert!(all.windows(2).all(|pair| pair[0].end == pair[1].start), "{zone} {step}");
                for each in all {
                    let inside = [each.start, each.start.midpoint(each.end), each.end - 1];
                    assert_eq!(inside.map(|second| steps.at(second)), [each; 3], "{zone} {step}");
                }
            }
        }
    }
}
