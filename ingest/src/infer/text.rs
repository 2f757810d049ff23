//! Patterns for programs' own logs: a time, perhaps a level, and a message that may take several lines.

use cougar_aggregator::catalog::StreamColumn;
use cougar_sql::value::DataType;
use regex::Regex;

use super::detect::lines;
use super::{Draft, Sample, fits, layouts};
use crate::format::time::ABBREVIATIONS;

/// The forms of a date and its time of day. Only the one that a sample has goes into its pattern.
const TIMES: [&str; 5] = [
    r"\d{4}[-/.]\d\d?[-/.]\d\d?[T :_]+CLOCK",
    r"\d\d?[-/. ]\w{1,3}[-/. ]\d{4},?[T :]CLOCK",
    r"(?:\w{3},? )?(?:\w{3} +\d\d?,?|\d\d? \w{3}) \d{4},? CLOCK",
    r"(?:\w{3} )?[A-Z][a-z]{2} +\d\d? CLOCK(?:SHARED (?:19|20)\d\d\b)?",
    r"\d\d?[-/]\d\d?[-/]\d\d,? CLOCK",
];
const CLOCK: &str =
    r"\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:(?: |(?u:[\x{a0}\x{202f}]))?[AaPp](?:[Mm]\b|\.[Mm]\.))?";
const OFFSET: &str = r"Z| ?[+-]\d\d(?::?\d\d)?\b| (?:UTC|GMT)(?:[+-]\d\d?(?::?\d\d)?)?\b";
/// What may be the rest of a time, or its zone, where a message would start.
const REST_OF_TIME: &str = r"(?-u)^(?::\d|[+-]\d\d\b|[AaPp]\.?[Mm]\b|[A-Z]{1,3}T\b|WI[BT]A?\b)";
const ZONE_NAME: &str = r"\b(?:Africa|America|Antarctica|Asia|Atlantic|Australia|Etc|Europe|Indian|Pacific|US)/[\w/+-]+";
/// Names that several zones share, each with its likeliest.
const SHARED_ZONES: [(&str, &str); 8] = [
    ("E[SD]T", "America/New_York"),
    ("C[SD]T", "America/Chicago"),
    ("M[SD]T", "America/Denver"),
    ("P[SD]T", "America/Los_Angeles"),
    ("A[SD]T", "America/Halifax"),
    ("BST", "Europe/London"),
    ("IST", "Asia/Kolkata"),
    ("BRT", "America/Sao_Paulo"),
];
const LEVEL: &str = concat!(
    r"\[?(?P<level>(?i:trace|debug|fine|info|notice|warn|warning|err|error|severe|crit|critical|",
    r"fatal|panic)|LOG|DBG|INF|WRN|FTL)\b\]?[\s:|-]*",
);
/// A thread, process or logger, as in `[main] INFO`, `app.db - INFO`, `production.INFO` and `PHP Warning`.
const BEFORE_LEVEL: &str = r"(?:[\[#][^\]]*\] +|[^ ]+ - |[a-z]+\.|PHP )??";
/// Ruby's `I, ` or a few words, with no delimiter that would make the line a table's row.
const BEFORE_TIME: &str = r"(?:[A-Z], |[^,;|\t]{1,64}? )";
const MESSAGE: &str = "(?P<message>.*)";
/// The first line of a joined record, after its own, that names an exception.
const EXCEPTION: &str = r"(?:(?s:.*?)\n(?P<exception>[\w.$]*(?:Error|Exception))\b)?";
/// A sample that has fewer records than this for its lines is not read by their pattern.
const MAX_LINES_PER_RECORD: u64 = 200;

/// What a line starts with.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Time,
    Level,
    TimeAndComma,
    Words,
    /// As a table's row does, so it is tried only after tables.
    Cell,
}

pub(super) fn timed_lines(sample: Sample) -> Option<Draft> {
    best(sample, &[Start::Time, Start::Level, Start::TimeAndComma])
        .or_else(|| best(sample, &[Start::Words]))
}

pub(super) fn any_lines(sample: Sample) -> Draft {
    let known = layouts::detect(sample).or_else(|| timed_lines(sample));
    known.or_else(|| best(sample, &[Start::Cell])).unwrap_or_else(whole_lines)
}

pub(super) fn whole_lines() -> Draft {
    let note = "No known format fits. Add named groups to the pattern for more columns.";
    Draft { notes: vec![note.into()], ..regex("^(?P<message>.*)$").unwrap_or_default() }
}

/// The pattern that most lines match.
fn best(sample: Sample, starts: &[Start]) -> Option<Draft> {
    let head = Vec::from_iter(lines(sample.head()));
    let (zones, shared) = zones(&head);
    let patterns = TIMES.iter().flat_map(|time| starts.iter().map(move |start| (time, *start)));
    let found = patterns.filter_map(|(time, start)| {
        let name = shared.map(|(name, _)| format!("(?: {name})?")).unwrap_or_default();
        let time = time.replace("CLOCK", &format!("{CLOCK}(?:{zones})?")).replace("SHARED", &name);
        let regex = Regex::new(&start.pattern(&format!(r"\[?(?P<ts>{time}){name}\]?"))).ok()?;
        let is_match = |line: &&&str| match start {
            // An earlier time of day is the line's own, in a form that is not known.
            Start::Words => regex
                .captures(line)
                .and_then(|it| it.name("ts"))
                .is_some_and(|it| !has_clock(&line[..it.start()])),
            _ => regex.is_match(line),
        };
        Some((head.iter().filter(is_match).count(), start, regex))
    });
    let (count, start, pattern) = found.rev().max_by_key(|(count, ..)| *count)?;
    let unindented = unindented_lines(sample.head());
    (count > 0 && (start != Start::Words || count * 3 > unindented)).then_some(())?;
    let mut draft = fitting(regex(&format!("{pattern}{MESSAGE}"))?, sample)?;
    if start == Start::Words {
        draft.notes.push(
            "The time is taken from within each line. Check that it is the event's own.".into(),
        );
    }
    if let Some((_, zone)) = shared {
        draft.notes.push(format!(
            "The times give their zone a name that several zones share. They are read as {zone}."
        ));
        draft = draft.with("timezone", zone);
    }
    draft.notes.extend(doubt_about_the_end(&pattern, &head, shared.is_some()));
    Some(draft)
}

/// The lines that are no part of a stack trace's body.
pub(super) fn unindented_lines(sample: Sample) -> usize {
    let is_start = |line: &&str| line.starts_with(|it: char| !it.is_whitespace() && it != '#');
    sample.text.lines().filter(is_start).count()
}

/// A note, if most times may have been ended too soon or too late.
fn doubt_about_the_end(pattern: &Regex, lines: &[&str], has_shared_zone: bool) -> Option<String> {
    let rest_of_time = Regex::new(REST_OF_TIME).ok().filter(|_| !has_shared_zone)?;
    let times =
        lines.iter().take(200).filter_map(|line| Some((line, pattern.captures(line)?.name("ts")?)));
    let doubts = Vec::from_iter(times.map(|(line, time)| {
        let word = line[time.end()..].split_whitespace().next().unwrap_or_default();
        match time.as_str().rsplit_once(' ') {
            Some((_, hours)) if hours.len() == 3 && hours.starts_with(['+', '-']) => {
                Some(format!("The {hours} after the time is read as its zone."))
            }
            _ => rest_of_time.is_match(word).then(|| {
                format!(
                    "The {word:.20} after the time is not read as a part of it, or as its zone."
                )
            }),
        }
    }));
    let is_usual = doubts.iter().flatten().count() * 2 > doubts.len();
    doubts.into_iter().flatten().next().filter(|_| is_usual)
}

impl Start {
    fn pattern(self, time: &str) -> String {
        // Unicode's digits and letters would make the pattern many times larger, and slower.
        let [time, level] = [time, LEVEL].map(|part| format!("(?-u:{part})"));
        let time_first = format!(r"{time}[\s:|-]+(?:{BEFORE_LEVEL}{level})?");
        match self {
            Self::Time => format!("^{time_first}"),
            Self::Level => format!(r"^{level}{time}[\s:|-]+"),
            Self::TimeAndComma => format!("^{time}[,;] +{level}"),
            Self::Words => format!("^{BEFORE_TIME}{time_first}"),
            Self::Cell => format!("^{time}[,;] *"),
        }
    }
}

fn has_clock(text: &str) -> bool {
    text.as_bytes()
        .windows(7)
        .any(|it| matches!(it, [b'0'..=b'9', b':', _, _, b':', _, b'0'..=b'9']))
}

/// A pattern for the zones that may follow a time, and a shared name if the lines have one there.
fn zones(lines: &[&str]) -> (String, Option<(&'static str, &'static str)>) {
    let follows_clock = |name: &str| {
        let regex = Regex::new(&format!(r"(?-u)^[ -~]{{0,48}}?{CLOCK} (?:{name})\b"));
        regex.is_ok_and(|regex| lines.iter().take(20).any(|line| regex.is_match(line)))
    };
    // A zone's name changes with the season, so all are taken if one is seen.
    let names = format!(r"(?:{})\b", ABBREVIATIONS.map(|(name, _)| name).join("|"));
    let seen = [&names[..], ZONE_NAME].into_iter().filter(|name| follows_clock(name));
    let all = seen.fold(OFFSET.to_owned(), |all, name| format!("{all}| {name}"));
    (all, SHARED_ZONES.into_iter().find(|(name, _)| follows_clock(name)))
}

/// `draft`, if its pattern reads the sample. Lines that do not match it are joined to the one before.
pub(super) fn fitting(mut draft: Draft, sample: Sample) -> Option<Draft> {
    let counts =
        |draft: &Draft, sample| draft.decode(sample, &mut drop).ok().filter(|it| it.accepted > 0);
    let first = counts(&draft, sample.head())?;
    (first.accepted * MAX_LINES_PER_RECORD >= first.rejected).then_some(())?;
    let all = counts(&draft, sample)?;
    let pattern = draft.option("pattern").to_owned();
    if let Some((start, other)) = pattern.strip_suffix(MESSAGE).zip(all.rejects.last()) {
        draft.notes.push(format!(
            "{} of the sample's lines start no record, and are read as a part of the one before, as \
             a stack trace is. Line {}: {:.80}",
            all.rejected, other.line, other.text
        ));
        let pattern = format!("{pattern}{EXCEPTION}");
        draft.columns = regex(&pattern)?.columns;
        draft = draft.with("pattern", &pattern).with("record_start", start);
    }
    fits(&draft, sample).then_some(draft)
}

/// With a TEXT column for each group, the time first.
pub(super) fn regex(pattern: &str) -> Option<Draft> {
    let regex = Regex::new(pattern).ok()?;
    let mut names = Vec::from_iter(regex.capture_names().flatten());
    names.sort_by_key(|name| *name != "ts");
    let column =
        |name: &str| StreamColumn { name: name.into(), data_type: DataType::Text, from: None };
    Some(Draft {
        columns: names.into_iter().map(column).collect(),
        ..Draft::new("regex").with("pattern", pattern)
    })
}
