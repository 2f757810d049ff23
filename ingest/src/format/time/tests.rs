use super::*;
use crate::format::tests::NOW;

fn read_with(zone: Option<&str>, pattern: Option<&str>, now: i64, text: &str) -> String {
    let rules = TimeRules::new(zone, pattern, true).unwrap();
    let read = TimeReader::new(&rules, now).read(text);
    read.map_or_else(
        |problem| problem,
        |at| jiff::Timestamp::from_microsecond(at).unwrap().to_string(),
    )
}

fn read(text: &str) -> String {
    read_with(None, None, NOW, text)
}

const SAME_INSTANT: [&str; 34] = [
    "2024-03-25T10:00:00Z",
    "2024-03-25t10:00:00z",
    "2024-03-25T10:00:00.000000000+00:00",
    "2024-03-25 10:00:00,000",
    "2024-03-25T12:00:00+0200",
    "2024-03-25T12:00:00+02",
    "2024-03-25 04:30:00 -0530",
    "2024-03-25 10:00:00 UTC",
    "2024-03-25 11:00:00 +0100 CET",
    "2024-03-25T11:00:00+01:00[Europe/Paris]",
    "2024-03-25 10:00",
    "2024/03/25 10:00:00",
    "20240325T100000Z",
    "25/Mar/2024:11:00:00 +0100",
    "[25/Mar/2024:11:00:00 +0100]",
    "2024-03-25\t10:00:00",
    "Mon, 25 Mar 2024 10:00:00 GMT",
    "25 Mar 24 06:00 EDT",
    "Mon Mar 25 10:00:00.000000 2024",
    "Mon Mar 25 10:00:00 UTC 2024",
    "Mon Mar 25 2024 11:00:00 GMT+0100 (Central European Time)",
    "March 25, 2024 10:00 AM",
    "25-MAR-2024 10:00:00",
    "25.03.2024 10:00",
    "25/03/2024 10:00:00",
    "3/25/2024 10:00:00 am",
    "1711360800",
    "1711360800000",
    "1711360800000000",
    "1711360800000000000",
    "1711360800.0",
    "1711360800.000",
    "1711360800.0000003333",
    "1.7113608E+9",
];

#[test]
fn every_usual_form_is_recognised() {
    for text in SAME_INSTANT {
        assert_eq!(read(text), "2024-03-25T10:00:00Z", "{text}");
    }
    assert_eq!(read("2024-03-05"), "2024-03-05T00:00:00Z");
    assert_eq!(read("5 March 2024 12:30 am"), "2024-03-05T00:30:00Z");
    assert_eq!(read("2016-12-31T23:59:60.1234567891Z"), "2016-12-31T23:59:59.123456Z");
    assert_eq!(read("1711360800123.456"), "2024-03-25T10:00:00.123456Z");
    assert_eq!(read("-1.5"), "1969-12-31T23:59:58.5Z");
}

#[test]
fn what_is_doubtful_or_wrong_is_explained() {
    for (text, wanted) in [
        ("01/02/2024 10:00", "'%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'"),
        ("20240305", "time_format = '%Y%m%d'"),
        ("45356.5", "spreadsheet"),
        ("2024-03-05 10:00:00 CST", "timezone"),
        ("2023-02-29", "not a date that exists"),
        ("2024-03-05T25:00:00Z", "not a date that exists"),
        ("1e30", "too large"),
        ("2024-03-05T10:00:00+01:00x1", "time_format"),
        ("5/3/24", "time_format"),
        ("Mar 5", "time_format"),
    ] {
        assert!(read(text).contains(wanted), "{text}: {}", read(text));
    }
}

#[test]
fn a_missing_year_is_right_on_both_sides_of_new_year() {
    assert_eq!(read("Dec 31 23:59:59"), "2025-12-31T23:59:59Z");
    assert_eq!(read("Jan  1 23:00:00"), "2026-01-01T23:00:00Z");
    assert_eq!(read("Jan  2 01:00:00"), "2025-01-02T01:00:00Z");
    assert_eq!(read("Feb 29 00:00:00"), "2024-02-29T00:00:00Z");
    let eve = NOW - MICROS_PER_SECOND;
    assert_eq!(read_with(None, None, eve, "Jan  1 00:00:05"), "2026-01-01T00:00:05Z");
}

#[test]
fn the_zone_applies_only_to_times_without_one() {
    let in_paris = |text| read_with(Some("Europe/Paris"), None, NOW, text);
    assert_eq!(in_paris("2024-07-10 08:30:00"), "2024-07-10T06:30:00Z");
    assert_eq!(in_paris("2024-07-10 08:30:00Z"), "2024-07-10T08:30:00Z");
    assert_eq!(in_paris("2024-03-31 02:30:00"), "2024-03-31T01:30:00Z");
    assert_eq!(in_paris("2024-10-27 02:30:00"), "2024-10-27T00:30:00Z");
    assert_eq!(read_with(Some("-05:00"), None, NOW, "2024-07-10"), "2024-07-10T05:00:00Z");
}

#[test]
fn a_pattern_settles_a_form() {
    let with = |pattern, text| read_with(Some("+01:00"), Some(pattern), NOW, text);
    assert_eq!(with("%d/%m/%Y %H:%M", "01/02/2024 10:00"), "2024-02-01T09:00:00Z");
    assert_eq!(with("%m%d %H:%M:%S%.f", "1231 10:00:00.25"), "2025-12-31T09:00:00.25Z");
    assert_eq!(with("%Y%m%d", "20240305"), "2024-03-04T23:00:00Z");
    assert_eq!(with("%s", "45356"), "1970-01-01T12:35:56Z");
    assert_eq!(with("%d/%m/%Y", "2024-03-05T10:00:00Z"), "2024-03-05T10:00:00Z");
    assert!(with("%d/%m/%Y", "03/25/2024").starts_with("does not fit time_format"));
    assert!(with("%d/%m/%Y", "01/02/24").ends_with("%y reads one of two"));
    assert_eq!(with("%d/%m/%y", "02/02/24"), "2024-02-01T23:00:00Z");
    assert_eq!(with("%d/%m/%Y", "02/02/0024"), "0024-02-01T23:00:00Z");
}

#[test]
fn the_fast_path_equals_the_general_one() {
    let rules = TimeRules::new(Some("Australia/Lord_Howe"), None, false).unwrap();
    let random = &mut fastrand::Rng::with_seed(1);
    let mut hits = 0;
    for first in SAME_INSTANT {
        let mut reader = TimeReader::new(&rules, NOW);
        reader.read(first).unwrap();
        for _ in 0..1_000 {
            let mut source = format!("{first}123456789").into_bytes();
            for _ in 0..random.usize(1..3) {
                source[random.usize(..first.len())] = *random.choice(b"0123456789:/ Z").unwrap();
            }
            let field =
                Field { source: str::from_utf8(&source).unwrap(), start: 0, length: first.len() };
            if let Some(micros) = reader.read_usual(field) {
                assert_eq!(
                    TimeReader::new(&rules, NOW).read(field.text()),
                    Ok(micros),
                    "{}",
                    field.text()
                );
                hits += 1;
            }
        }
    }
    assert!(hits > 2_000, "{hits}");
}
