//! Reads the times that logs hold, as microseconds since the Unix epoch.

mod epoch;
mod minute;
#[cfg(test)]
mod tests;
mod zone;

pub use cougar_sql::value::MICROS_PER_DAY;
use cougar_sql::value::MICROS_PER_SECOND;
use cougar_sql::written_time::{self, Civil};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};

pub use self::epoch::compact_date_pattern;
use self::minute::Minute;
pub use self::zone::ABBREVIATIONS;
use crate::format::field::Field;
use crate::format::rows::quoted;

/// A stream's `timezone` and `time_format`.
#[derive(Debug, Clone)]
pub struct TimeRules {
    zone: TimeZone,
    pattern: Option<String>,
    /// Whether a small number may be a spreadsheet's count of days.
    spreadsheet: bool,
}

impl Default for TimeRules {
    fn default() -> Self {
        Self { zone: TimeZone::UTC, pattern: None, spreadsheet: false }
    }
}

impl TimeRules {
    pub fn new(
        zone: Option<&str>,
        pattern: Option<&str>,
        spreadsheet: bool,
    ) -> Result<Self, String> {
        let zone = match zone {
            None => TimeZone::UTC,
            Some(name) => written_time::offset(name)
                .map(TimeZone::fixed)
                .or_else(|| TimeZone::get(name).ok())
                .ok_or_else(|| {
                    let name = quoted(name);
                    format!(
                        "unknown timezone {name}; use a name such as 'Europe/Paris', or '+02:00'"
                    )
                })?,
        };
        pattern.map(check_pattern).transpose()?;
        Ok(Self { zone, pattern: pattern.map(str::to_owned), spreadsheet })
    }
}

/// A pattern must be able to read a date out of what it writes.
fn check_pattern(pattern: &str) -> Result<(), String> {
    let example = jiff::Timestamp::constant(1_709_632_800, 0).to_zoned_datetime(TimeZone::UTC);
    let read = jiff::fmt::strtime::format(pattern, &example)
        .and_then(|text| BrokenDownTime::parse(pattern, text));
    let problem = match read {
        Ok(time) if time.timestamp().is_some() || time.to_date().is_ok() => return Ok(()),
        Ok(time) if time.month().is_some() && time.day().is_some() => return Ok(()),
        Ok(_) => "it has no day and month".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(format!(
        "time_format {} cannot be used: {problem}; write a strftime pattern such as \
         '%d/%m/%Y %H:%M:%S'",
        quoted(pattern)
    ))
}

/// Reads one column of one body.
pub struct TimeReader<'a> {
    rules: &'a TimeRules,
    now_micros: i64,
    last: Minute,
}

impl<'a> TimeReader<'a> {
    pub fn new(rules: &'a TimeRules, now_micros: i64) -> Self {
        Self { rules, now_micros, last: Minute::NONE }
    }

    /// The quick cases: a time in the same minute and form as the last one, and a whole epoch of
    /// today's size. Whatever this gives, [`read`](Self::read) gives too.
    #[inline(always)]
    pub fn read_usual(&self, field: Field) -> Option<i64> {
        match self.last.read(field) {
            None if self.rules.pattern.is_none() => epoch::read_usual(field),
            found => found,
        }
    }

    /// The error completes a sentence that starts with the value.
    pub fn read(&mut self, text: &str) -> Result<i64, String> {
        let pattern = self.rules.pattern.as_deref();
        let mismatch = match pattern.map(|pattern| self.read_pattern(pattern, text)) {
            Some(Ok(micros)) => return Ok(micros),
            Some(Err(mismatch)) => Some(mismatch),
            None => None,
        };
        // A stream's other time columns may well be in a standard form.
        self.read_unaided(text).map_err(|problem| match (pattern, mismatch) {
            (Some(pattern), Some(why)) => format!("does not fit time_format '{pattern}': {why}"),
            _ => problem,
        })
    }

    fn read_unaided(&mut self, text: &str) -> Result<i64, String> {
        let is_patterned = self.rules.pattern.is_some();
        let dated = zone::before_year(text, &self.rules.zone);
        let (local, named_zone) = match &dated {
            Some((local, zone)) => (&local[..], Some(zone.clone())),
            None => zone::split_off(text),
        };
        let Some(written) = written_time::parse(local, !is_patterned)? else {
            return epoch::read(text, self.rules.spreadsheet);
        };
        let zone = named_zone.as_ref().unwrap_or(&self.rules.zone);
        let minute_micros =
            self.minute_micros(written.civil, zone).ok_or("is not a date that exists")?;
        if let Some(seconds) = written.seconds.filter(|_| !is_patterned) {
            self.last = Minute::new(text, seconds, minute_micros);
        }
        Ok(minute_micros + written.civil.micros)
    }

    fn read_pattern(&self, pattern: &str, text: &str) -> Result<i64, String> {
        let mut time = BrokenDownTime::parse(pattern, text).map_err(|error| error.to_string())?;
        if let Some(timestamp) = time.timestamp() {
            return Ok(timestamp.as_microsecond());
        }
        // `%Y` would take the 25 of 01/02/25 for the first century.
        if time.year().is_some_and(|year| year < 1_000 && !text.contains(&format!("{year:04}"))) {
            return Err("the year does not have four digits; %y reads one of two".into());
        }
        if time.iana_time_zone().is_some() {
            let zoned = time.to_zoned_datetime().map_err(|error| error.to_string())?;
            return Ok(zoned.timestamp().as_microsecond());
        }
        let has_year = time.year().is_some() || time.iso_week_year().is_some();
        if !has_year {
            time.set_weekday(None);
            time.set_year(Some(2000)).map_err(|error| error.to_string())?;
        }
        let whole = time.to_datetime().map_err(|error| error.to_string())?;
        let civil = Civil {
            year: has_year.then_some(whole.year()),
            month: whole.month(),
            day: whole.day(),
            hour: whole.hour(),
            minute: whole.minute(),
            micros: i64::from(whole.second()) * MICROS_PER_SECOND
                + i64::from(whole.subsec_nanosecond() / 1_000),
            offset: time.offset(),
        };
        Ok(self.minute_micros(civil, &self.rules.zone).ok_or("no such date")? + civil.micros)
    }

    /// The start of the minute. A missing year is the latest that is at most a day ahead.
    fn minute_micros(&self, civil: Civil, zone: &TimeZone) -> Option<i64> {
        let in_year = |year| civil.minute_micros(year, zone);
        if let Some(year) = civil.year {
            return in_year(year);
        }
        let latest = self.now_micros.saturating_add(MICROS_PER_DAY);
        let year = Offset::UTC.to_datetime(jiff::Timestamp::from_microsecond(latest).ok()?).year();
        // Leap days are at most eight years apart.
        (year - 8..=year + 1).rev().filter_map(in_year).find(|micros| *micros <= latest)
    }
}
