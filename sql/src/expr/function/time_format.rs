//! PostgreSQL's templates for times, such as `YYYY-MM-DD HH24:MI`: `to_char`, `to_timestamp` and `to_date`.

use std::fmt::Write;

use jiff::civil::{Date, DateTime, Time as Clock};

use super::calendar::{micros_of, reading_of, time};
use super::text::growth_limit;
use super::{Arguments, Call, Scalar, number_format};
use crate::expr::{Built, Expr, TimeKind};
use crate::value::DataType::{Float, Text, Time};
use crate::value::{MICROS_PER_SECOND, Value};
use crate::written_time::{MONTHS, WEEKDAYS};

/// Each comes before any that it starts with.
#[rustfmt::skip]
const PATTERNS: &[&str] = &[
    "A.D.", "A.M.", "AD", "AM", "B.C.", "BC", "CC", "DAY", "DDD", "DD", "DY", "D", "FF1", "FF2", "FF3",
    "FF4", "FF5", "FF6", "FX", "HH24", "HH12", "HH", "IDDD", "ID", "IW", "IYYY", "IYY", "IY", "I", "J",
    "MI", "MM", "MONTH", "MON", "MS", "OF", "P.M.", "PM", "Q", "RM", "SSSSS", "SSSS", "SS", "TZH", "TZM",
    "TZ", "US", "WW", "W", "Y,YYY", "YYYY", "YYY", "YY", "Y",
];
const READABLE: &[&str] = &[
    "AM", "DAY", "DD", "DY", "FF3", "FF6", "HH24", "HH12", "HH", "MI", "MM", "MONTH", "MON", "MS",
    "PM", "SS", "TZH", "TZM", "US", "YYYY", "YY",
];
const ROMAN: [&str; 12] =
    ["i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii"];

enum Piece<'a> {
    Plain(char),
    Field(Field<'a>),
}

struct Field<'a> {
    pattern: &'static str,
    /// Its case sets that of a name.
    written: &'a str,
    padded: bool,
    /// `TH` or `th`.
    ordinal: Option<&'a str>,
}

fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    let mut quoted = false;
    std::iter::from_fn(move || {
        loop {
            if !quoted && let Some(field) = field(&mut rest) {
                return Some(Piece::Field(field));
            }
            let mut letters = rest.chars();
            let mut letter = letters.next()?;
            let escapes = letter == '\\' && (quoted || letters.as_str().starts_with('"'));
            if escapes {
                letter = letters.next().unwrap_or(letter);
            }
            rest = letters.as_str();
            if escapes || letter != '"' {
                return Some(Piece::Plain(letter));
            }
            quoted = !quoted;
        }
    })
}

fn field<'a>(rest: &mut &'a str) -> Option<Field<'a>> {
    let prefix = ["FM", "fm", "TM", "tm"].iter().find_map(|prefix| rest.strip_prefix(prefix));
    let text = prefix.unwrap_or(rest);
    let (pattern, written) = PATTERNS.iter().find_map(|pattern| {
        let written = text.get(..pattern.len()).filter(|it| it.eq_ignore_ascii_case(pattern))?;
        let is_spelt = written == *pattern
            || !written.bytes().any(|byte| byte.is_ascii_uppercase())
            || matches!(written, "Day" | "Dy" | "Month" | "Mon");
        is_spelt.then_some((*pattern, written))
    })?;
    let after = &text[pattern.len()..];
    let ordinal = after.get(..2).filter(|suffix| matches!(*suffix, "TH" | "th"));
    *rest = &after[ordinal.map_or(0, str::len)..];
    Some(Field { pattern, written, padded: prefix.is_none(), ordinal })
}

impl Field<'_> {
    /// Its value and how many digits it is padded to, unless it is a word.
    fn number(&self, at: DateTime) -> Option<(i64, usize)> {
        let (year, week) = (i64::from(at.year()), || at.date().iso_week_date());
        let (day, micros) =
            (i64::from(at.day_of_year()), i64::from(at.subsec_nanosecond() / 1_000));
        let last_digits =
            |year: i64| (year % 10_i64.pow(self.pattern.len() as u32), self.pattern.len());
        Some(match self.pattern {
            "YYYY" | "YYY" | "YY" | "Y" => last_digits(year),
            "IYYY" | "IYY" | "IY" | "I" => last_digits(week().year().into()),
            "CC" => ((year + 99) / 100, 2),
            "Q" => (i64::from(at.month() + 2) / 3, 1),
            "MM" => (at.month().into(), 2),
            "WW" => ((day + 6) / 7, 2),
            "IW" => (week().week().into(), 2),
            "W" => (i64::from(at.day() + 6) / 7, 1),
            "DDD" => (day, 3),
            "IDDD" => (
                i64::from(week().week() - 1) * 7 + i64::from(at.weekday().to_monday_one_offset()),
                3,
            ),
            "DD" => (at.day().into(), 2),
            "D" => (at.weekday().to_sunday_one_offset().into(), 1),
            "ID" => (at.weekday().to_monday_one_offset().into(), 1),
            "J" => (micros_of(at)?.div_euclid(86_400 * MICROS_PER_SECOND) + 2_440_588, 1),
            "HH24" => (at.hour().into(), 2),
            "HH12" | "HH" => (i64::from(at.hour() + 11) % 12 + 1, 2),
            "MI" => (at.minute().into(), 2),
            "SS" => (at.second().into(), 2),
            "SSSS" | "SSSSS" => (at.time().duration_since(Clock::midnight()).as_secs(), 1),
            _ => {
                let digits = self.fraction_digits()?;
                (micros / 10_i64.pow(6 - digits as u32), digits)
            }
        })
    }

    fn fraction_digits(&self) -> Option<usize> {
        match self.pattern {
            "MS" => Some(3),
            "US" => Some(6),
            pattern => pattern.strip_prefix("FF")?.parse().ok(),
        }
    }

    fn write(&self, at: DateTime, zone: &str, out: &mut String) -> std::fmt::Result {
        if let Some((number, digits)) = self.number(at) {
            let digits = if self.padded || self.fraction_digits().is_some() { digits } else { 0 };
            write!(out, "{number:0digits$}")?;
            let suffix = self.ordinal.map(|case| (case, number_format::ordinal(number.into())));
            suffix.inspect(|(case, suffix)| push_in_case(suffix, case, out));
            return Ok(());
        }
        let month = at.month() as usize - 1;
        let weekday = WEEKDAYS[at.weekday().to_monday_zero_offset() as usize];
        let (word, width) = match self.pattern {
            "MONTH" => (MONTHS[month], 9),
            "MON" => (&MONTHS[month][..3], 0),
            "RM" => (ROMAN[month], 4),
            "DAY" => (weekday, 9),
            "DY" => (&weekday[..3], 0),
            "AM" | "PM" => (if at.hour() < 12 { "am" } else { "pm" }, 0),
            "A.M." | "P.M." => (if at.hour() < 12 { "a.m." } else { "p.m." }, 0),
            "AD" | "BC" => ("ad", 0),
            "A.D." | "B.C." => ("a.d.", 0),
            "TZ" => (zone, 0),
            "OF" | "TZH" => ("+00", 0),
            "TZM" => ("00", 0),
            "Y,YYY" => return write!(out, "{},{:03}", at.year() / 1_000, at.year() % 1_000),
            _ => ("", 0),
        };
        push_in_case(word, self.written, out);
        write!(
            out,
            "{:1$}",
            "",
            if self.padded { usize::saturating_sub(width, word.len()) } else { 0 }
        )
    }
}

/// Appends `word` in capitals, with one capital, or as it is, as `model` is written.
pub(super) fn push_in_case(word: &str, model: &str, out: &mut String) {
    let capitals = if model.contains(char::is_lowercase) {
        usize::from(model.starts_with(char::is_uppercase)).min(word.len())
    } else {
        word.len()
    };
    out.extend(word[..capitals].chars().map(|letter| letter.to_ascii_uppercase()));
    out.push_str(&word[capitals..]);
}

pub(super) fn to_char(arguments: Vec<Expr>) -> Built {
    if arguments[0].data_type().is_number() {
        return number_format::to_char(arguments);
    }
    let call = match arguments[0].time_kind() {
        TimeKind::Local => Call::new("local_to_char", |arguments, out| write(arguments, "", out)),
        _ => Call::new("to_char", |arguments, out| write(arguments, "utc", out)),
    };
    call.over(arguments, &[Time, Text], Text)
}

fn write<'a>(arguments: Arguments<'a>, zone: &str, out: &'a mut String) -> Option<Scalar<'a>> {
    let at = reading_of(arguments.time(0)?).filter(|at| at.year() > 0)?;
    let template = arguments.text(1).filter(|template| !template.is_empty())?;
    for piece in pieces(template) {
        match piece {
            Piece::Plain(letter) => out.push(letter),
            Piece::Field(field) => field.write(at, zone, out).ok()?,
        }
    }
    out.truncate(out.floor_char_boundary(growth_limit(template.len())));
    Some(Scalar::Text(out))
}

pub(super) fn to_timestamp(arguments: Vec<Expr>) -> Built {
    let Some(template) = arguments.get(1) else {
        return Call::new("to_timestamp", super::time::from_epoch).over(arguments, &[Float], Time);
    };
    let Some(Value::Text(template)) = template.as_constant() else {
        return Err("the template must be a constant; write it in single quotes".into());
    };
    for piece in pieces(template) {
        if let Piece::Field(Field { pattern, .. }) = piece
            && !READABLE.contains(&pattern)
        {
            return Err(format!("{pattern} cannot be read; choose from {}", READABLE.join(", ")));
        }
    }
    Call::new("read_time", read).over(arguments, &[Text, Text], Time)
}

pub(super) fn to_date(arguments: Vec<Expr>) -> Built {
    to_timestamp(arguments)?.cast_time(TimeKind::Date)
}

/// Takes up to `most` digits, and gives their value and how many there were.
fn digits(rest: &mut &str, most: usize) -> Option<(i32, usize)> {
    let count = rest.bytes().take(most).take_while(u8::is_ascii_digit).count();
    let number = rest[..count].parse().ok()?;
    *rest = &rest[count..];
    Some((number, count))
}

/// Takes one of `words`, each cut to `length`, and gives its place.
fn word(rest: &mut &str, words: &[&str], length: usize) -> Option<i32> {
    words.iter().zip(0..).find_map(|(word, place)| {
        let word = &word[..word.len().min(length)];
        rest.get(..word.len()).filter(|found| found.eq_ignore_ascii_case(word))?;
        *rest = &rest[word.len()..];
        Some(place)
    })
}

fn read<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let rest = &mut arguments.text(0)?;
    let [mut year, mut month, mut day] = [1; 3];
    let [mut hour, mut minute, mut second, mut micros, mut offset_minutes] = [0; 5];
    let (mut half, mut east) = (None, 1);
    for piece in pieces(arguments.text(1)?) {
        let field = match piece {
            _ if rest.is_empty() => break,
            Piece::Field(field) => field,
            Piece::Plain(letter) => {
                // Any separator stands for any other, but a sign before an offset is not one.
                let matches = |found: char| {
                    found.is_alphanumeric() == letter.is_alphanumeric()
                        && (letter != ' '
                            || !matches!(found, '+' | '-')
                            || second + minute + hour == 0)
                };
                *rest = rest.strip_prefix(matches).unwrap_or(rest);
                continue;
            }
        };
        *rest = rest.trim_start();
        match field.pattern {
            "YYYY" => year = digits(rest, 4)?.0,
            "YY" => year = (digits(rest, 2)?.0 + 30) % 100 + 1_970,
            "MM" => month = digits(rest, 2)?.0,
            "MONTH" | "MON" => {
                month = word(rest, &MONTHS, if field.pattern == "MON" { 3 } else { 9 })? + 1
            }
            "DAY" | "DY" => drop(word(rest, &WEEKDAYS, if field.pattern == "DY" { 3 } else { 9 })?),
            "DD" => day = digits(rest, 2)?.0,
            "HH24" => hour = digits(rest, 2)?.0,
            "HH12" | "HH" => {
                hour = Some(digits(rest, 2)?.0).filter(|hour| (1..=12).contains(hour))?;
                half = half.or(Some(0));
            }
            "AM" | "PM" => half = Some(word(rest, &["am", "pm"], 2)?),
            "MI" => minute = digits(rest, 2)?.0,
            "SS" => second = digits(rest, 2)?.0,
            "TZH" => {
                east = 1 - 2 * word(rest, &["+", "-"], 1).unwrap_or(0);
                offset_minutes += 60 * digits(rest, 2)?.0;
            }
            "TZM" => offset_minutes += digits(rest, 2)?.0,
            _ => {
                let (fraction, count) = digits(rest, field.fraction_digits()?)?;
                micros = fraction * 10_i32.pow(6 - count as u32);
            }
        }
        field.ordinal.inspect(|_| *rest = rest.get(2..).unwrap_or_default());
    }
    let hour = half.map_or(hour, |half| hour % 12 + 12 * half);
    let date = Date::new(year as i16, month as i8, day as i8).ok()?;
    let clock = Clock::new(hour as i8, minute as i8, second as i8, micros * 1_000).ok()?;
    let offset = i64::from(east * offset_minutes) * 60 * MICROS_PER_SECOND;
    time(micros_of(DateTime::from_parts(date, clock))? - offset)
}
