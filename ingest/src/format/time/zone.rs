//! A zone's name after a time, as PHP and PostgreSQL write it.

use cougar_sql::written_time;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

/// Those that stand for only one offset, which is in minutes east of Greenwich.
pub const ABBREVIATIONS: [(&str, i32); 19] = [
    ("WET", 0),
    ("WEST", 60),
    ("CET", 60),
    ("CEST", 120),
    ("EET", 120),
    ("EEST", 180),
    ("SAST", 120),
    ("MSK", 180),
    ("HKT", 480),
    ("SGT", 480),
    ("AWST", 480),
    ("JST", 540),
    ("KST", 540),
    ("ACST", 570),
    ("ACDT", 630),
    ("AEST", 600),
    ("AEDT", 660),
    ("NZST", 720),
    ("NZDT", 780),
];

/// `text` without a last word that names a zone, and that zone.
pub fn split_off(text: &str) -> (&str, Option<TimeZone>) {
    // SQL's casts refuse `GMT+2`, which PostgreSQL reads as west. In a log it is east.
    let short = || {
        let (time, hours) = text.rsplit_once(" GMT").or_else(|| text.rsplit_once(" UTC"))?;
        Some((time, Some(TimeZone::fixed(written_time::offset(hours)?))))
    };
    let named = || {
        text.ends_with(|last: char| last.is_ascii_alphabetic() && last != 'Z').then_some(())?;
        let (time, name) = text.rsplit_once(' ')?;
        let zone = match ABBREVIATIONS.iter().find(|(known, _)| *known == name) {
            Some((_, minutes)) => TimeZone::fixed(Offset::from_seconds(minutes * 60).ok()?),
            None => name.contains('/').then(|| TimeZone::get(name).ok())??,
        };
        Some((time, Some(zone)))
    };
    named().or_else(short).unwrap_or((text, None))
}

/// As [`split_off`], for a name before the year, where `date` writes it. A name that several zones share is
/// taken if `own` has it at that time.
pub fn before_year(text: &str, own: &TimeZone) -> Option<(String, TimeZone)> {
    let (named, year) = text.rsplit_once(' ').filter(|(_, year)| year.len() == 4)?;
    let (clock, name) = named.rsplit_once(' ')?;
    name.bytes().all(|byte| byte.is_ascii_uppercase()).then_some(())?;
    let local = format!("{clock} {year}");
    let zone = split_off(named).1.or_else(|| {
        let civil = written_time::parse(&local, false).ok()??.civil;
        let time = Timestamp::from_microsecond(civil.minute_micros(civil.year?, own)?).ok()?;
        // When clocks go back, an hour has two names.
        let near = [time, time.checked_add(SignedDuration::from_hours(1)).ok()?];
        let mut near = near.into_iter().map(|time| own.to_offset_info(time));
        Some(TimeZone::fixed(near.find(|it| it.abbreviation() == name)?.offset()))
    })?;
    Some((local, zone))
}
