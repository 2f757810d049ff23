//! Times written as a date, a clock time and a zone: one small grammar for all the usual forms.
//!
//! `jiff` does the calendar. Its parsers each take one standard strictly, and logs keep to none.
//! Both TIMESTAMP columns and casts use this.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};

use crate::value::MICROS_PER_SECOND;

pub const UNRECOGNISED: &str =
    "is not a recognised TIMESTAMP; describe its form with the stream's time_format option";

pub(crate) const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
pub(crate) const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The zone names of RFC 2822, with their hours east of Greenwich.
const ZONES: [(&str, i32); 12] = [
    ("Z", 0),
    ("UTC", 0),
    ("GMT", 0),
    ("UT", 0),
    ("EST", -5),
    ("EDT", -4),
    ("CST", -6),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
];

/// A time as it is written, before the year and zone that it may lack are supplied.
#[derive(Debug, Default, Clone, Copy)]
pub struct Civil {
    pub year: Option<i16>,
    pub month: i8,
    pub day: i8,
    pub hour: i8,
    pub minute: i8,
    /// Within the minute.
    pub micros: i64,
    pub offset: Option<Offset>,
}

impl Civil {
    /// The start of the minute in `year`, if there is such a time. `zone` stands in for a missing offset.
    pub fn minute_micros(self, year: i16, zone: &TimeZone) -> Option<i64> {
        let time = Time::new(self.hour, self.minute, 0, 0).ok()?;
        let local = DateTime::from_parts(Date::new(year, self.month, self.day).ok()?, time);
        let instant = match self.offset {
            Some(offset) => offset.to_timestamp(local),
            None => zone.to_timestamp(local),
        };
        Some(instant.ok()?.as_microsecond())
    }
}

#[derive(Default)]
pub struct Written {
    pub civil: Civil,
    pub seconds: Option<Seconds>,
}

/// Where the two digits of the seconds are, and how many digits follow their decimal mark.
#[derive(Clone, Copy)]
pub struct Seconds {
    pub at: usize,
    pub fraction_digits: usize,
}

/// `None` if `text` is in no written form. A date in numbers with its year last is read only if
/// `year_last` allows, and only if day and month cannot be confused.
pub fn parse(text: &str, year_last: bool) -> Result<Option<Written>, String> {
    let mut parser = Parser { bytes: text.as_bytes(), year_last, ..Parser::default() };
    // As Apache's `%t` writes it.
    if let [b'[', .., b']'] = parser.bytes {
        (parser.bytes, parser.at) = (&parser.bytes[..text.len() - 1], 1);
    }
    if parser.all().is_none() {
        return Ok(None);
    }
    if let Some(separator) = parser.unsettled.map(char::from) {
        let clock = match (parser.written.seconds, text.contains(':')) {
            (Some(seconds), _) if seconds.fraction_digits > 0 => " %H:%M:%S%.f",
            (Some(_), _) => " %H:%M:%S",
            (None, true) => " %H:%M",
            (None, false) => "",
        };
        let [day, month] = ["%d", "%m"].map(|part| format!("{part}{separator}"));
        return Err(format!(
            "may have its day or its month first; settle that with time_format = \
             '{day}{month}%Y{clock}' or '{month}{day}%Y{clock}'"
        ));
    }
    match parser.bytes[parser.at..].trim_ascii() {
        [] => Ok(Some(parser.written)),
        rest if rest.iter().all(u8::is_ascii_uppercase) => Err(format!(
            "ends in a zone name that may stand for several offsets; put \"{}\" in the stream's \
             time_format as plain text, and name the zone with timezone",
            String::from_utf8_lossy(&rest[..rest.len().min(8)])
        )),
        _ => Err(UNRECOGNISED.into()),
    }
}

/// A whole text such as `+02:00`.
pub fn offset(text: &str) -> Option<Offset> {
    let mut parser = Parser { bytes: text.as_bytes(), ..Parser::default() };
    parser.numeric_offset().filter(|_| parser.at == text.len())
}

#[derive(Default)]
struct Parser<'a> {
    bytes: &'a [u8],
    at: usize,
    year_last: bool,
    written: Written,
    /// The separator of a date whose day and month could be swapped.
    unsettled: Option<u8>,
    has_month_name: bool,
}

impl<'a> Parser<'a> {
    fn all(&mut self) -> Option<()> {
        if self.attempt(|parser| parser.name(&WEEKDAYS)).is_some() {
            self.skip(b", ");
        }
        self.date()?;
        let has_clock = self.attempt(Self::clock).is_some();
        if has_clock {
            self.written.civil.offset = self.attempt(Self::zone);
        }
        if self.written.civil.year.is_none() {
            // The year comes last, as `date` and `ctime` write it, or is missing, as in syslog.
            self.written.civil.year = self.attempt(|parser| parser.skip(b" ").year());
            has_clock.then_some(())?;
        }
        Some(())
    }

    fn date(&mut self) -> Option<()> {
        let (year, month, day);
        if let Some(named) = self.attempt(Self::month_name) {
            (month, day) = (named, self.skip(b". ").number(1, 2)?);
            year = self.attempt(|parser| parser.skip(b", ").year());
        } else if let Some(first) = self.attempt(Self::year) {
            let separator = self.take(b"-/.")?;
            year = Some(first);
            month = self.attempt(Self::month_name).or_else(|| self.number(1, 2))?;
            self.take(&[separator])?;
            day = self.number(1, 2)?;
        } else if self.digits_ahead() == 8 && self.bytes.get(self.at + 8) == Some(&b'T') {
            year = Some(self.fixed(4)? as i16);
            (month, day) = (self.fixed(2)?, self.fixed(2)?);
        } else {
            (month, day) = self.day_and_month()?;
            year = Some(self.attempt(Self::year).or_else(|| self.short_year())?);
        }
        self.written.civil = Civil { year, month: month as i8, day: day as i8, ..Civil::default() };
        Some(())
    }

    /// Reads up to the year.
    fn day_and_month(&mut self) -> Option<(i32, i32)> {
        let first = self.number(1, 2)?;
        let separator = self.take(b"-/. ")?;
        if let Some(month) = self.attempt(|parser| parser.skip(b" ").month_name()) {
            self.skip(b"-/., ");
            return Some((month, first));
        }
        let second = self.number(1, 2).filter(|_| self.year_last)?;
        self.take(&[separator])?;
        // A date with dots between its numbers always has the day first.
        if first > 12 || first == second || separator == b'.' {
            return Some((second, first));
        }
        self.unsettled = (second <= 12).then_some(separator);
        Some((first, second))
    }

    fn year(&mut self) -> Option<i16> {
        self.number(4, 4).map(|year| year as i16)
    }

    /// RFC 2822's old two-digit year, which follows a month's name and a space.
    fn short_year(&mut self) -> Option<i16> {
        (self.has_month_name && self.bytes[self.at - 1] == b' ').then_some(())?;
        let year = self.number(2, 2).filter(|_| self.bytes.get(self.at) != Some(&b':'))? as i16;
        Some(year + if year < 50 { 2000 } else { 1900 })
    }

    fn month_name(&mut self) -> Option<i32> {
        let month = self.name(&MONTHS)?;
        self.has_month_name = true;
        Some(month as i32 + 1)
    }

    fn clock(&mut self) -> Option<()> {
        self.take(b"Tt :_,\t")?;
        let is_compact = matches!(self.skip(b" ").digits_ahead(), 6);
        let mut hour = if is_compact { self.fixed(2)? } else { self.number(1, 2)? };
        (is_compact || self.take(b":").is_some()).then_some(())?;
        let minute = self.fixed(2)?;
        if is_compact || self.take(b":").is_some() {
            self.seconds()?;
        }
        if let Some(half) = self.attempt(Self::half_of_day) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half)?;
        }
        (self.written.civil.hour, self.written.civil.minute) = (hour as i8, minute as i8);
        Some(())
    }

    /// Java writes a narrow no-break space before it.
    fn half_of_day(&mut self) -> Option<i32> {
        let half = self.skip(" \u{a0}\u{202f}".as_bytes()).word_among(&["am", "pm", "a", "p"])?;
        if half >= 2 {
            self.take(b".").and(self.take(b"mM")).and(self.take(b"."))?;
        }
        Some(half as i32 % 2)
    }

    fn seconds(&mut self) -> Option<()> {
        let at = self.at;
        // A leap second counts as the one before it.
        let seconds = self.fixed(2).filter(|seconds| *seconds <= 60)?.min(59);
        let has_mark = |parser: &mut Self| parser.take(b".,").filter(|_| parser.digits_ahead() > 0);
        let fraction_digits = self.attempt(has_mark).map_or(0, |_| self.digits_ahead());
        let kept = fraction_digits.min(6);
        let micros = self.fixed(kept)? * 10_i32.pow(6 - kept as u32);
        self.at += fraction_digits - kept;
        self.written.civil.micros = i64::from(seconds) * MICROS_PER_SECOND + i64::from(micros);
        self.written.seconds = Some(Seconds { at, fraction_digits });
        Some(())
    }

    fn zone(&mut self) -> Option<Offset> {
        self.skip(b" ");
        let named = self.attempt(|parser| parser.word_among(&ZONES.map(|(name, _)| name)));
        let Some(offset) = self.attempt(Self::numeric_offset) else {
            // CST is also China's, so these names count only in RFC 2822's own kind of date.
            let hours = Some(ZONES[named?].1).filter(|hours| *hours == 0 || self.has_month_name)?;
            return Offset::from_seconds(hours * 3_600).ok();
        };
        // What follows an offset only names it: Go's "CET", "(Central European Time)", "[Europe/Paris]".
        match self.skip(b" ").bytes[self.at..] {
            [b'(', .., b')'] | [b'[', .., b']'] => self.at = self.bytes.len(),
            _ => drop(self.word()),
        }
        Some(offset)
    }

    fn numeric_offset(&mut self) -> Option<Offset> {
        let sign = if self.take(b"+-")? == b'-' { -1 } else { 1 };
        // PostgreSQL takes `+2` and `-5:30`. After a name it reads `UTC+2` as west, and others as east.
        let is_short = self.digits_ahead() == 1
            && !self.bytes[..self.at - 1].last().is_some_and(u8::is_ascii_alphabetic);
        let hours = self.fixed(if is_short { 1 } else { 2 }).filter(|hours| *hours < 24)?;
        let minutes = self.attempt(|parser| parser.skip(b":").fixed(2)).unwrap_or(0);
        Offset::from_seconds(sign * (hours * 3_600 + minutes * 60)).ok().filter(|_| minutes < 60)
    }

    /// Runs `parse`, and goes back if it fails.
    fn attempt<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.at;
        let parsed = parse(self);
        if parsed.is_none() {
            self.at = start;
        }
        parsed
    }

    fn take(&mut self, any: &[u8]) -> Option<u8> {
        let byte = *self.bytes.get(self.at).filter(|byte| any.contains(byte))?;
        self.at += 1;
        Some(byte)
    }

    fn skip(&mut self, any: &[u8]) -> &mut Self {
        while self.take(any).is_some() {}
        self
    }

    fn digits_ahead(&self) -> usize {
        self.bytes[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    /// A whole run of `min` to `max` digits.
    fn number(&mut self, min: usize, max: usize) -> Option<i32> {
        let digits = self.digits_ahead();
        if (min..=max).contains(&digits) { self.fixed(digits) } else { None }
    }

    fn fixed(&mut self, digits: usize) -> Option<i32> {
        let value =
            self.bytes.get(self.at..self.at + digits)?.iter().try_fold(0, |value, byte| {
                byte.is_ascii_digit().then(|| value * 10 + i32::from(byte - b'0'))
            })?;
        self.at += digits;
        Some(value)
    }

    fn word(&mut self) -> &'a [u8] {
        let rest = &self.bytes[self.at..];
        let length = rest.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        self.at += length;
        &rest[..length]
    }

    fn word_among(&mut self, words: &[&str]) -> Option<usize> {
        let word = self.word();
        words.iter().position(|known| known.as_bytes().eq_ignore_ascii_case(word))
    }

    /// One of `names`, whole or cut to three letters or more.
    fn name(&mut self, names: &[&str]) -> Option<usize> {
        let word = Some(self.word()).filter(|word| word.len() >= 3)?;
        let begins = |name: &&str| {
            name.as_bytes().get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word))
        };
        names.iter().position(begins)
    }
}
