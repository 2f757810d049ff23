//! Time zones: `AT TIME ZONE`, and the names that it takes.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::calendar::{reading_of, time};
use super::{Arguments, Call, Scalar};
use crate::expr::{Built, Expr, TimeKind};
use crate::suggest::hint;
use crate::value::DataType::{Text, Time};
use crate::value::{MICROS_PER_SECOND, Value};

/// Hours east of Greenwich. As in PostgreSQL these are fixed, even where a zone has the same name.
#[rustfmt::skip]
const ABBREVIATIONS: [(&str, i8); 19] = [
    ("Z", 0), ("WET", 0), ("BST", 1), ("CET", 1), ("MET", 1), ("CEST", 2), ("EET", 2), ("EEST", 3),
    ("JST", 9), ("AEST", 10), ("AEDT", 11), ("EST", -5), ("EDT", -4), ("CST", -6), ("CDT", -5),
    ("MST", -7), ("MDT", -6), ("PST", -8), ("PDT", -7),
];

fn named(name: &str) -> Option<TimeZone> {
    let abbreviation = ABBREVIATIONS.iter().find(|(short, _)| short.eq_ignore_ascii_case(name));
    if let Some((_, hours)) = abbreviation {
        return Some(Offset::constant(*hours).to_time_zone());
    }
    // PostgreSQL reads `+02` and `UTC+2` as POSIX does: west of Greenwich.
    let posix = || TimeZone::posix(name).or_else(|_| TimeZone::posix(&format!("UTC{name}"))).ok();
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).or_else(posix)
}

impl Call {
    /// Looks the zone up once, if it is a constant.
    pub(super) fn in_zone(self, zone: &Expr) -> Result<Self, String> {
        let Some(Value::Text(name)) = zone.as_constant() else { return Ok(self) };
        named(name).map(|zone| self.with_zone(zone)).ok_or_else(|| {
            let known = Vec::from_iter(jiff::tz::db().available());
            let hint = hint(name, known.iter().map(|name| name.as_str()));
            let hint = if hint.is_empty() { "; name one like 'Europe/Paris'" } else { &hint };
            format!("there is no time zone '{name:.60}'{hint}")
        })
    }
}

impl<'a> Arguments<'a> {
    pub(super) fn zone_at(&self, index: usize) -> Option<Cow<'a, TimeZone>> {
        self.zone.map(Cow::Borrowed).or_else(|| named(self.text(index)?).map(Cow::Owned))
    }
}

impl Expr {
    /// What clocks in `zone` read at an instant, or the instant at which they read a local time.
    pub fn at_time_zone(self, zone: Self) -> Built {
        let (call, kind) = if self.time_kind() == TimeKind::Local {
            (Call::new("from_zone", from_zone), TimeKind::Instant)
        } else {
            (Call::new("to_zone", to_zone), TimeKind::Local)
        };
        Ok(call.in_zone(&zone)?.over(vec![self, zone], &[Time, Text], Time)?.with_time_kind(kind))
    }
}

pub(super) fn timezone(mut arguments: Vec<Expr>) -> Built {
    arguments.remove(1).at_time_zone(arguments.remove(0))
}

pub(super) fn offset_micros(zone: &TimeZone, instant: i64) -> Option<i64> {
    let second = Timestamp::from_second(instant.div_euclid(MICROS_PER_SECOND)).ok()?;
    Some(i64::from(zone.to_offset(second).seconds()) * MICROS_PER_SECOND)
}

/// A reading that clocks skip or repeat is the later of its two instants, as in PostgreSQL.
pub(in crate::expr) fn instant_of(zone: &TimeZone, local: i64) -> Option<i64> {
    Some(zone.to_ambiguous_timestamp(reading_of(local)?).later().ok()?.as_microsecond())
}

fn to_zone<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let instant = arguments.time(0)?;
    time(instant + offset_micros(&*arguments.zone_at(1)?, instant)?)
}

fn from_zone<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    instant_of(&*arguments.zone_at(1)?, arguments.time(0)?).map(Scalar::Time)
}
