//! A zone's name after a time, as PHP and PostgreSQL write it.

use cougar_sql::written_time;
use jiff::tz::{Offset, TimeZone};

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
