//! Tells a sample's format, and the fields in it. All columns are still TEXT.

use cougar_aggregator::catalog::StreamColumn;
use cougar_sql::value::DataType;
use jiter::{Jiter, JiterResult, Peek};

use super::name::{column_name, unused};
use super::{Draft, MAX_COLUMNS, Sample, fits, text};
use crate::format::csv::header::{self, Candidate};
use crate::format::lines::{Lines, padding};
use crate::format::names::alike;
use crate::format::number::{self, Spelling};
use crate::format::time::{TimeReader, TimeRules};
use crate::format::unwrap::Envelope;
use crate::format::{json, logfmt};

const MAX_FIELD_NAME_BYTES: usize = 200;
const MAX_JSON_DEPTH: usize = 4;

/// Debian's layout for virtual hosts, and the same without the port.
const VHOST_LAYOUTS: [&str; 2] = [
    r#"%v:%p %h %l %u %t "%r" %>s %O "%{Referer}i" "%{User-Agent}i""#,
    r#"%v %h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i""#,
];

/// Behind proxies, the list of addresses that a request came through stands for its client.
pub(super) const FORWARDED_LAYOUT: &str =
    r#"%{X-Forwarded-For}i %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i""#;

pub(super) fn detect(sample: Sample) -> Draft {
    // A container runtime's envelope is always removed. A shipper's is removed only if the lines inside
    // have a known format.
    for (unwrap, needs_format) in [("cri", false), ("docker", false), ("/message", true)] {
        let inner = Envelope::new(unwrap).ok().and_then(|it| it.contents(sample.text));
        let Some(inner) = inner else { continue };
        let inner = Sample { text: &inner, ..sample };
        let draft = match needs_format {
            true => json(inner).or_else(|| fixed_layout(inner)),
            false => {
                json(inner).or_else(|| line_format(inner)).or_else(|| Some(text::any_lines(inner)))
            }
        };
        if let Some(draft) = draft {
            return draft.with("unwrap", unwrap);
        }
    }
    json(sample)
        .or_else(|| fixed_layout(sample))
        .or_else(|| {
            table(sample, true).filter(|_| logfmt(sample).is_none() && !starts_timed(sample))
        })
        .or_else(|| logfmt(sample))
        .or_else(|| table(sample, false).filter(|draft| is_more_than_text(draft, sample)))
        .unwrap_or_else(|| text::any_lines(sample))
}

fn line_format(sample: Sample) -> Option<Draft> {
    fixed_layout(sample).or_else(|| logfmt(sample))
}

fn fixed_layout(sample: Sample) -> Option<Draft> {
    let access = Draft::new("access");
    let mut drafts = vec![access.clone()];
    let is_forwarded = |line: &str| line.split(' ').take(1).any(|word| word.ends_with(','));
    let is_forwarded = lines(sample).take(100).any(is_forwarded);
    let layouts = if is_forwarded { &[FORWARDED_LAYOUT][..] } else { &VHOST_LAYOUTS };
    drafts.extend(layouts.iter().map(|layout| access.clone().with("log_format", layout)));
    drafts.extend(text::w3c_extended(sample));
    // Any line that starts with a time reads as syslog, so look for its priority or its tag.
    let is_syslog = |line: &&str| {
        let words =
            line.split_whitespace().skip(if line.starts_with(char::is_numeric) { 2 } else { 4 });
        line.starts_with(['<'])
            || line.starts_with("1 ")
            || words.take(1).any(|it| it.ends_with(':'))
    };
    let lines: Vec<&str> = lines(sample).take(100).collect();
    let is_timed_text = |line: &&str| line.split_whitespace().nth(1).is_some_and(is_level);
    if lines.iter().filter(|line| is_syslog(line) && !is_timed_text(line)).count() * 2 > lines.len()
    {
        drafts.push(Draft::new("syslog"));
    }
    drafts.into_iter().find(|draft| fits(draft, sample))
}

fn is_level(word: &str) -> bool {
    let word = word.trim_matches(['[', ']']);
    ["trace", "debug", "info", "warn", "warning", "error", "fatal"].iter().any(|it| alike(it, word))
}

/// The lines that are neither blank nor comments.
fn lines(sample: Sample<'_>) -> impl Iterator<Item = &str> {
    let all = Lines::new(sample.text.as_bytes()).map(move |line| sample.text[line.range()].trim());
    all.filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn json(sample: Sample) -> Option<Draft> {
    /// Passes over values unread, since a number may be too long for any type.
    fn add(fields: &mut Fields, json: &mut Jiter, parent: &str, depth: usize) -> JiterResult<()> {
        let mut next = json.next_object()?.map(str::to_owned);
        while let Some(key) = next {
            let pointer = format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"));
            if json.peek()? == Peek::Object && depth < MAX_JSON_DEPTH {
                add(fields, json, &pointer, depth + 1)?;
            } else {
                fields.add(if depth == 1 && !key.starts_with('/') { &key } else { &pointer });
                json.next_skip()?;
            }
            next = json.next_key()?.map(str::to_owned);
        }
        Ok(())
    }
    let draft = Draft::new("json");
    fits(&draft, sample).then_some(())?;
    let mut fields = Fields::default();
    json::for_each_record(sample.text, |record| {
        // A record with a fault still shows the fields before it.
        add(&mut fields, &mut Jiter::new(record.as_bytes()), "", 1).ok();
    });
    Some(fields.into_columns(draft))
}

fn logfmt(sample: Sample) -> Option<Draft> {
    let (mut fields, mut paired_lines, mut other_lines) = (Fields::default(), 0, 0);
    for line in lines(sample) {
        let (mut keys, mut bare) = (Vec::new(), 0);
        let is_key =
            |key: &str| key.chars().all(|it| it.is_alphanumeric() || "_-.@#/".contains(it));
        let time_length = logfmt::leading_time(line.as_bytes());
        let rest = time_length.unwrap_or(0)..line.len();
        let read = logfmt::pairs(line.as_bytes(), rest, |key, value| match &line[key] {
            key if value != logfmt::Value::Bare && is_key(key) => keys.push(key),
            _ => bare += 1,
        });
        if read.is_ok() && keys.len() > bare {
            time_length.map(|_| "ts").into_iter().chain(keys).for_each(|key| fields.add(key));
            paired_lines += 1;
        } else {
            other_lines += 1;
        }
    }
    (paired_lines > other_lines).then(|| fields.into_columns(Draft::new("logfmt")))
}

/// The delimiter is the one that most often gives the same number of fields.
fn table(sample: Sample, with_header: bool) -> Option<Draft> {
    let bytes = sample.text.as_bytes();
    let rules = TimeRules::default();
    let is_value = |text: &str| {
        let is_time = TimeReader::new(&rules, sample.now_micros).read(text).is_ok();
        is_time || number::float(text, Spelling { local: true, mark: None }).is_ok()
    };
    let is_header = |row: &Candidate| {
        let mut names = row.names.iter().map(|name| name.trim());
        names.all(|name| name.len() <= MAX_FIELD_NAME_BYTES && !is_value(name))
    };
    let (delimiters, start) = header::delimiters(bytes, None, b',');
    let tables = delimiters.into_iter().filter_map(|delimiter| {
        let rows = header::rows(bytes, start, delimiter).filter(|row| row.record.fault.is_none());
        let mut rows: Vec<Candidate> = rows.filter(|row| !row.names[0].starts_with("# ")).collect();
        // Titles are narrower than what follows them.
        let width = rows.iter().skip(rows.len() / 2).map(Candidate::filled).max()?;
        let first = rows.iter().position(|row| row.filled() >= width.max(2)).unwrap_or(0);
        let unnamed_index = |row: &Candidate| row.filled() + 1 == width && row.names[0].is_empty();
        let is_above = first > 0 && unnamed_index(&rows[first - 1]) && !is_header(&rows[first]);
        let rows = rows.split_off(if with_header { first - usize::from(is_above) } else { 0 });
        let alike = rows.iter().filter(|row| row.names.len() == rows[0].names.len()).count();
        let is_table = rows[0].filled() > 1 && alike * 4 >= rows.len() * 3;
        let first = rows.into_iter().next()?;
        (is_table && is_header(&first) == with_header).then_some((alike, first))
    });
    let (_, first) = tables.rev().max_by_key(|(alike, first)| (*alike, first.names.len()))?;
    let mut fields = Fields::default();
    let mut draft = match first.dialect.delimiter {
        b'\t' => Draft::new("tsv"),
        b',' => Draft::new("csv"),
        other => Draft::new("csv").with("delimiter", &char::from(other).to_string()),
    };
    if with_header {
        first.names.iter().for_each(|name| fields.add(name.trim()));
    } else {
        (1..=first.names.len()).for_each(|number| fields.add(&format!("field_{number}")));
        draft = draft.with("header", "false");
    }
    Some(fields.into_columns(draft))
}

/// Whether `table` is a real table, and not log lines with a comma in their time or message.
fn is_more_than_text(table: &Draft, sample: Sample) -> bool {
    table.option("format") == "tsv" || text::timed_lines(sample).is_none()
}

/// Whether the sample starts with timed log lines, so that its first line is no header. A table's title
/// may hold a time too, but the header under it does not.
fn starts_timed(sample: Sample) -> bool {
    text::timed_lines(sample).is_some_and(|draft| {
        let is_timed = |text| fits(&draft, Sample { text, ..sample });
        let mut lines = lines(sample);
        lines.next().is_some_and(is_timed)
            && lines.next().is_none_or(|second| is_timed(second) || !second.contains(['\t', '|']))
    })
}

/// Fields' names and pointers, in order of first appearance.
#[derive(Default)]
struct Fields {
    names: Vec<String>,
    left_out: bool,
}

impl Fields {
    fn add(&mut self, name: &str) {
        let is_known = self.names.iter().any(|known| known.eq_ignore_ascii_case(name));
        let is_usable = !name.trim().is_empty() && padding(name.as_bytes()) == 0;
        if is_known || !is_usable || name.len() > MAX_FIELD_NAME_BYTES {
            return;
        }
        // Common fields appear early in the sample, so those that are left out are the rare ones.
        self.left_out |= self.names.len() == MAX_COLUMNS;
        self.names.extend((!self.left_out).then(|| name.to_owned()));
    }

    fn into_columns(self, mut draft: Draft) -> Draft {
        for field in self.names {
            let is_taken = |name: &str| draft.columns.iter().any(|column| column.name == name);
            let name = unused(column_name(&field.replace("~1", "/").replace("~0", "~")), is_taken);
            let from = (name != field).then_some(field);
            draft.columns.push(StreamColumn { name, data_type: DataType::Text, from });
        }
        if self.left_out {
            draft.notes.push(format!("Only the first {MAX_COLUMNS} fields are declared."));
        }
        draft
    }
}
