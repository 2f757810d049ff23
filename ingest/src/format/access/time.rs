//! Times that a layout writes in several parts, as Apache must to log milliseconds:
//! `%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t`. The parts are joined into one text, which is read as any time is.

use std::ops::Range;

use jiff::tz::TimeZone;

use super::layout::Layout;
use crate::format::rows::{Cell, RowBuilder};

/// What a pattern writes, in the order that a joined time has them.
const YEAR: u16 = 1;
const MONTH: u16 = 1 << 1;
const DAY: u16 = 1 << 2;
const HOUR: u16 = 1 << 3;
const MINUTE: u16 = 1 << 4;
const SECOND: u16 = 1 << 5;
const FRACTION: u16 = 1 << 6;
const AM_OR_PM: u16 = 1 << 7;
const ZONE: u16 = 1 << 8;
const DATE: u16 = YEAR | MONTH | DAY;
const CLOCK: u16 = HOUR | MINUTE | SECOND;

/// A variable that writes a time, or some of one.
#[derive(Debug)]
pub struct TimePart {
    /// In strftime's notation, with `%f` for the digits of a fraction.
    pattern: String,
    /// Whether it is when the request ended, and not when it began.
    is_end: bool,
}

impl TimePart {
    pub fn of_nginx(variable: &str) -> Option<Self> {
        let pattern = match variable {
            "time_local" => "%d/%b/%Y:%T %z",
            "time_iso8601" => "%FT%T%:z",
            "msec" => "%s.%f",
            _ => return None,
        };
        Some(Self { pattern: pattern.into(), is_end: false })
    }

    pub fn of_apache(argument: &str) -> Self {
        let of_end = argument.strip_prefix("end:");
        let pattern = match of_end.or(argument.strip_prefix("begin:")).unwrap_or(argument) {
            "sec" => "%s",
            "msec" | "usec" => "%s%f",
            "msec_frac" | "usec_frac" => "%f",
            pattern => pattern,
        };
        Self { pattern: pattern.into(), is_end: of_end.is_some() }
    }

    pub fn append(&mut self, next: &Self) {
        self.pattern += &next.pattern;
    }

    /// How often `byte` comes within a value.
    pub fn count(&self, byte: u8) -> usize {
        // 2024-11-25T22:10:10Z, in which no number needs padding.
        let time = jiff::Timestamp::constant(1_732_572_610, 0).to_zoned_datetime(TimeZone::UTC);
        let example = jiff::fmt::strtime::format(&self.pattern, &time);
        example.as_ref().unwrap_or(&self.pattern).bytes().filter(|it| *it == byte).count()
    }

    fn starts_with(&self, component: u16) -> bool {
        self.writes().trailing_zeros() == component.trailing_zeros()
    }

    fn writes(&self) -> u16 {
        let letter = |rest: &str| rest.chars().find(|it| it.is_alphabetic() && !"EO".contains(*it));
        let writes = |letter| match letter {
            'Y' | 'y' => YEAR,
            'm' | 'b' | 'B' | 'h' => MONTH,
            'd' | 'e' => DAY,
            'F' | 'D' | 'x' => DATE,
            'H' | 'I' | 'k' | 'l' => HOUR,
            'M' => MINUTE,
            'S' => SECOND,
            'R' => HOUR | MINUTE,
            'T' | 'X' | 'r' => CLOCK,
            'c' => DATE | CLOCK,
            's' => DATE | CLOCK | ZONE,
            'f' => FRACTION,
            'p' | 'P' => AM_OR_PM,
            'z' | 'Z' => ZONE,
            _ => 0,
        };
        self.pattern.split('%').skip(1).filter_map(letter).map(writes).fold(0, |all, it| all | it)
    }
}

/// The variables that together make a line's time.
#[derive(Default)]
pub struct LineTime {
    /// Each one's index, and the text that goes before it.
    parts: Vec<(usize, String)>,
    pattern: String,
}

impl LineTime {
    /// Starts from the layout's first time. One that repeats any of it is another time.
    pub fn of(layout: &Layout) -> Self {
        let variables = layout.variables.iter().enumerate();
        let mut parts =
            Vec::from_iter(variables.filter_map(|(at, it)| Some((at, it.time.as_ref()?))));
        let is_end = parts.first().is_some_and(|(_, part)| part.is_end);
        // An offset is preferred to a zone's name, which may be ambiguous.
        parts.sort_by_key(|(_, part)| part.pattern == "%Z");
        let mut written = 0;
        parts.retain(|(_, part)| {
            let adds = part.is_end == is_end && part.writes() != 0 && part.writes() & written == 0;
            written |= if adds { part.writes() } else { 0 };
            adds
        });
        // The parts of a date keep their order.
        parts.sort_by_key(|(_, part)| part.writes().trailing_zeros().max(DAY.trailing_zeros()));

        let mut time = Self::default();
        for (index, part) in parts {
            let between =
                time.parts.last().map(|(before, _)| match &*layout.variables[*before].after {
                    _ if part.starts_with(FRACTION) => ".",
                    mark @ ("/" | "-" | ".") if part.writes() & DATE != 0 => mark,
                    _ if part.starts_with(MINUTE) || part.starts_with(SECOND) => ":",
                    _ => " ",
                });
            let follows_seconds = ["%T", "%S", "%s"].iter().any(|it| time.pattern.ends_with(it));
            if part.writes() != FRACTION || follows_seconds {
                time.pattern.extend([between.unwrap_or_default(), &part.pattern]);
                time.parts.push((index, between.unwrap_or_default().into()));
            }
        }
        time
    }

    pub fn is_split(&self) -> bool {
        self.parts.len() > 1
    }

    pub fn variables(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().map(|(index, _)| *index)
    }

    /// The strftime pattern to read it by, if that must be used. Only the pattern tells a day from a month
    /// in numbers; and a stream's `time_format` may describe the first part alone.
    pub fn pattern(&self, has_time_format: bool) -> Option<&str> {
        let year_first = self.pattern.starts_with("%Y-%m") || self.pattern.starts_with("%Y/%m");
        let is_doubtful = self.pattern.contains("%m") && !year_first || self.pattern.contains("%D");
        (if has_time_format { self.is_split() } else { is_doubtful }).then_some(&self.pattern)
    }

    /// `values` are where each of the line's variables lies.
    pub fn join(&self, values: &[Range<usize>], row: &mut RowBuilder) -> Cell {
        let text = row.text;
        row.rewritten(|out| {
            for (index, before) in &self.parts {
                out.extend([before, &text[values[*index].clone()]]);
            }
        })
    }
}
