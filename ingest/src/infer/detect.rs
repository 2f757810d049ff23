//! Tells a sample's format, and the fields in it. All columns are still TEXT.

use std::collections::HashMap;

use cougar_aggregator::catalog::StreamColumn;
use cougar_sql::stream::Origin;
use cougar_sql::value::DataType;
use jiter::{Jiter, JiterResult, Peek};

use super::name::{TELLING_WORDS, column_name, has_word, unused};
use super::{Draft, MAX_COLUMNS, Sample, access, fits, layouts, text};
use crate::format::csv::header::{self, Candidate};
use crate::format::lines::{Lines, padding};
use crate::format::names::alike;
use crate::format::number::{self, Spelling};
use crate::format::time::{TimeReader, TimeRules};
use crate::format::{json, logfmt, w3c};

const MAX_FIELD_NAME_BYTES: usize = 200;
const MAX_JSON_DEPTH: usize = 4;

/// So many fields are counted, to choose the columns from.
const MAX_FIELDS: usize = 16 * MAX_COLUMNS;

pub(super) fn detect(sample: Sample) -> Draft {
    json(sample)
        .or_else(|| w3c(sample))
        .or_else(|| access::detect(sample))
        .or_else(|| layouts::detect(sample))
        .or_else(|| syslog(sample))
        .or_else(|| {
            table(sample, true).filter(|_| logfmt(sample).is_none() && !starts_timed(sample))
        })
        .or_else(|| logfmt(sample))
        .or_else(|| table(sample, false).filter(|draft| is_more_than_text(draft, sample)))
        .unwrap_or_else(|| text::any_lines(sample))
}

pub(super) fn line_format(sample: Sample) -> Option<Draft> {
    layouts::detect(sample).or_else(|| syslog(sample)).or_else(|| logfmt(sample))
}

pub(super) fn syslog(sample: Sample) -> Option<Draft> {
    Some(Draft::new("syslog")).filter(|draft| is_syslog(sample) && fits(draft, sample))
}

/// Any line that starts with a time reads as syslog, so this looks for its priority or its tag.
pub(super) fn is_syslog(sample: Sample) -> bool {
    let has_mark = |line: &&str| {
        let words =
            line.split_whitespace().skip(if line.starts_with(char::is_numeric) { 2 } else { 4 });
        line.starts_with(['<'])
            || line.starts_with("1 ")
            || words.take(1).any(|it| it.ends_with(':'))
    };
    let lines: Vec<&str> = lines(sample).take(100).collect();
    let is_timed_text = |line: &&str| {
        let second = line.split_whitespace().nth(1).unwrap_or_default();
        is_level(second)
            || line.starts_with(char::is_numeric)
                && second.contains(':')
                && second.starts_with(char::is_numeric)
    };
    lines.iter().filter(|line| has_mark(line) && !is_timed_text(line)).count() * 2 > lines.len()
}

/// The logs of IIS, CloudFront and Zeek, with every field that any of their comments names.
fn w3c(sample: Sample) -> Option<Draft> {
    let text = sample.text.trim_start_matches('\u{feff}');
    text.starts_with('#').then_some(())?;
    let mut fields = Fields::default();
    for name in text.lines().filter_map(w3c::field_names).flatten() {
        fields.add(if matches!(name, "date" | "time") { "ts" } else { name });
    }
    // The standard has all times in UTC, but Windows' firewall does not keep to it.
    let is_local = text.contains("#Time Format: Local");
    let draft =
        if is_local { Draft::new("w3c") } else { Draft::new("w3c").with("timezone", "UTC") };
    let draft = fields.into_columns(draft);
    fits(&draft, sample).then_some(draft)
}

fn is_level(word: &str) -> bool {
    let word = word.trim_matches(['[', ']']);
    ["trace", "debug", "info", "warn", "warning", "error", "fatal"].iter().any(|it| alike(it, word))
}

/// The lines that are neither blank nor comments.
pub(super) fn lines(sample: Sample<'_>) -> impl Iterator<Item = &str> {
    let all = Lines::new(sample.text.as_bytes()).map(move |line| sample.text[line.range()].trim());
    all.filter(|line| !line.is_empty() && !line.starts_with('#'))
}

pub(super) fn json(sample: Sample) -> Option<Draft> {
    /// Passes over values unread, since a number may be too long for any type.
    fn add(fields: &mut Fields, json: &mut Jiter, parent: &str, depth: usize) -> JiterResult<()> {
        let mut next = json.next_object()?.map(str::to_owned);
        while let Some(key) = next {
            let pointer = format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"));
            if json.peek()? == Peek::Object && depth < MAX_JSON_DEPTH {
                add(fields, json, &pointer, depth + 1)?;
            } else if json.peek()? == Peek::Array && parent.ends_with("headers") {
                // Go's servers log each header as a list, which nearly always has one value.
                fields.add(&format!("{pointer}/0"));
                json.next_skip()?;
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
    let (mut fields, mut paired_lines) = (Fields::default(), 0);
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
        }
    }
    (paired_lines * 2 > text::unindented_lines(sample))
        .then(|| fields.into_columns(Draft::new("logfmt")))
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
        // With no header, the fields beyond the first row's would be dropped unseen.
        let is_cut =
            |row: &Candidate| row.names.iter().skip(rows[0].names.len()).any(|it| !it.is_empty());
        // A header may come again with each page, but not with every few rows.
        let repeats = rows[1..].iter().filter(|row| row.names == rows[0].names).count();
        let is_table = rows[0].filled() > 1
            && (!with_header || repeats < 2 || repeats * 3 < rows.len())
            && alike * 4 >= rows.len() * 3
            && (with_header || !rows.iter().any(is_cut));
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
    if let Some(label) = closing_total(sample, char::from(first.dialect.delimiter)) {
        draft
            .notes
            .push(format!("The row that starts with {label} is taken for a sum, and skipped."));
        let delimiter = regex::escape(&char::from(first.dialect.delimiter).to_string());
        let (label, delimiter) = (regex::escape(label), delimiter.replace('\t', r"\t"));
        draft = draft.with("skip", &format!(r#"^[{delimiter}" ]*{label}"? *{delimiter}"#));
    }
    Some(fields.into_columns(draft))
}

/// The label of the last row, if that is a sum of the others. A shop may be called Total too, so no other
/// row may have it.
fn closing_total(sample: Sample<'_>, delimiter: char) -> Option<&str> {
    const LABELS: [&str; 8] =
        ["total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"];
    let label = |line| {
        str::split(line, delimiter).map(|it| it.trim_matches(['"', ' '])).find(|it| !it.is_empty())
    };
    let is_sum = |label: &&str| {
        let words = label.split([':', '(']).next().unwrap_or_default().trim_end();
        LABELS.iter().any(|it| it.eq_ignore_ascii_case(words))
    };
    let rows = Vec::from_iter(lines(sample));
    // A footer may follow it, which fills one cell.
    let is_footer = |line: &&&str| !line.trim_end_matches(delimiter).contains(delimiter);
    let last =
        rows.iter().rev().skip_while(is_footer).find_map(|line| label(line)).filter(is_sum)?;
    (rows.iter().filter(|line| label(line) == Some(last)).count() == 1).then_some(last)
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

/// Fields' names and pointers in order of first appearance, each with how often it appears.
#[derive(Default)]
struct Fields {
    all: Vec<(String, usize)>,
    /// By a name in lower case.
    indexes: HashMap<String, usize>,
}

impl Fields {
    fn add(&mut self, name: &str) {
        let is_usable = !name.trim().is_empty() && padding(name.as_bytes()) == 0;
        let lower = name.to_ascii_lowercase();
        if let Some(index) = self.indexes.get(&lower) {
            self.all[*index].1 += 1;
        } else if is_usable && name.len() <= MAX_FIELD_NAME_BYTES && self.all.len() < MAX_FIELDS {
            self.indexes.insert(lower, self.all.len());
            self.all.push((name.to_owned(), 1));
        }
    }

    fn into_columns(self, mut draft: Draft) -> Draft {
        let name_of = |field: &str| {
            let field =
                if field.contains("headers/") { field.trim_end_matches("/0") } else { field };
            column_name(&field.replace("~1", "/").replace("~0", "~"))
        };
        let mut chosen = Vec::from_iter(self.all.into_iter().enumerate());
        if chosen.len() > MAX_COLUMNS {
            // An error is rare, and is what people look for. A table with no header is read by position.
            if draft.option("header").is_empty() {
                chosen.sort_by_cached_key(|(_, (field, count))| {
                    (!has_word(&name_of(field), TELLING_WORDS), usize::MAX - count)
                });
            }
            let left_out = chosen.split_off(MAX_COLUMNS);
            draft.notes.push(format!(
                "Only {MAX_COLUMNS} fields are declared. {} more are not, such as {}.",
                left_out.len(),
                left_out[0].1.0
            ));
            chosen.sort();
        }
        for (_, (field, _)) in chosen {
            let is_taken = |name: &str| draft.columns.iter().any(|column| column.name == name);
            let name = unused(name_of(&field), is_taken);
            let from = (name != field).then_some(Origin::Field(field));
            draft.columns.push(StreamColumn { name, data_type: DataType::Text, from });
        }
        draft
    }
}
