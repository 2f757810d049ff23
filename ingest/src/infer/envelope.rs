//! Finds what is around a sample's lines: colours, a runtime's or a shipper's envelope, or one document.

use cougar_aggregator::catalog::StreamColumn;
use cougar_sql::stream::Origin;
use cougar_sql::value::{DataType, Value};
use jiter::{Jiter, Peek};

use super::name::{column_name, unused};
use super::{Draft, Sample, access, detect, text};
use crate::format::ansi;

/// The name for an envelope's time. The column stays only if the lines have no better one.
const TIME_COLUMN: &str = "logged_at";

struct Envelope {
    unwrap: &'static str,
    /// What a sample must hold for this to be tried.
    sign: fn(Sample) -> bool,
    /// A runtime's envelope is always removed. Any other is, only if the lines inside have a known format.
    holds_any_text: bool,
    labels: &'static [&'static str],
}

const ENVELOPES: [Envelope; 8] = [
    Envelope { unwrap: "cri", sign: |_| true, holds_any_text: true, labels: &["time", "stream"] },
    Envelope {
        unwrap: "docker",
        sign: |sample| [r#""stdout""#, r#""stderr""#].iter().any(|it| sample.text.contains(it)),
        holds_any_text: true,
        labels: &["time", "stream"],
    },
    Envelope { unwrap: "/message", sign: |_| true, holds_any_text: false, labels: &[] },
    // `docker compose logs`
    Envelope {
        unwrap: r"^(?P<service>[A-Za-z][\w.-]*[-_]\d+) +\| (?:(?P<time>\d{4}-[\d-]+T\S+Z) )?",
        sign: |_| true,
        holds_any_text: true,
        labels: &["time", "service"],
    },
    // The same, where a container has a name of its own
    Envelope {
        unwrap: r"^(?P<service>[A-Za-z][\w.-]*) +\| (?:(?P<time>\d{4}-[\d-]+T\S+Z) )?",
        sign: |_| true,
        holds_any_text: false,
        labels: &["time", "service"],
    },
    // `kubectl logs --prefix`
    Envelope {
        unwrap: r"^\[pod/(?P<pod>[^/\]]+)/(?P<container>[^\]]+)\] (?:(?P<time>\d{4}-[\d-]+T\S+Z) )?",
        sign: |_| true,
        holds_any_text: true,
        labels: &["time", "pod", "container"],
    },
    // `--timestamps`, of either
    Envelope {
        unwrap: r"^(?P<time>\d{4}-[\d-]+T\S+) ",
        sign: |_| true,
        holds_any_text: false,
        labels: &["time"],
    },
    Envelope {
        unwrap: "syslog",
        sign: detect::is_syslog,
        holds_any_text: false,
        labels: &["time", "host", "app"],
    },
];

/// The stream for a sample, with all that is around its lines removed.
pub(super) fn open(sample: Sample) -> Draft {
    let draft = without_colours(sample, |sample| {
        let enveloped = || ENVELOPES.iter().find_map(|envelope| envelope.open(sample));
        Some(document(sample).or_else(enveloped).unwrap_or_else(|| detect::detect(sample)))
    });
    draft.unwrap_or_default()
}

/// Once the time is settled, drops what only served an envelope's time if that was not chosen.
pub(super) fn drop_unused_time(draft: &mut Draft) -> Option<usize> {
    let is_envelopes = |column: &StreamColumn| column.from == Some(Origin::Label("time".into()));
    let index = draft.columns.iter().position(is_envelopes)?;
    (draft.columns[index].name != draft.option("time")).then_some(())?;
    draft.columns.remove(index);
    draft.options.retain(|(option, _)| *option != "unmatched");
    Some(index)
}

fn without_colours(sample: Sample, detect: impl Fn(Sample) -> Option<Draft>) -> Option<Draft> {
    let plain = ansi::strip(sample.text);
    let draft = detect(Sample { text: &plain, ..sample })?;
    Some(if plain.len() < sample.text.len() { draft.with("ansi", "strip") } else { draft })
}

impl Envelope {
    fn open(&self, sample: Sample) -> Option<Draft> {
        (self.sign)(sample).then_some(())?;
        contents("unwrap", self.unwrap, sample.head())?;
        let inner = contents("unwrap", self.unwrap, sample)?;
        let mut draft = without_colours(Sample { text: &inner, ..sample }, |inner| {
            let known = detect::json(inner).or_else(|| access::detect(inner));
            match self.holds_any_text {
                true => {
                    let any = || text::any_lines(inner);
                    let draft = known.or_else(|| detect::line_format(inner)).unwrap_or_else(any);
                    Some(if joins_too_much(&draft, inner) { text::whole_lines() } else { draft })
                }
                false if self.unwrap == "/message" => known.or_else(|| detect::syslog(inner)),
                false => known,
            }
        })?;
        // A format that brings its own columns has a time too.
        if !draft.columns.is_empty() {
            self.labels.iter().for_each(|label| add_label(&mut draft, label));
            if let Some(inside) = self.unwrap.strip_prefix('/') {
                let outer = detect::json(sample).into_iter().flat_map(|it| it.columns);
                for column in outer {
                    let field = column.field().filter(|it| *it != inside && !it.starts_with('/'));
                    field.into_iter().for_each(|field| add_label(&mut draft, field));
                }
            }
            if self.labels.contains(&"time") && matches!(draft.option("format"), "json" | "logfmt")
            {
                // A panic among the lines is an event too.
                draft = draft.with("unmatched", "keep");
            }
        }
        Some(draft.with("unwrap", self.unwrap))
    }
}

/// Whether most lines that would be joined to a record are no stack trace, but events that the envelope dates.
fn joins_too_much(draft: &Draft, sample: Sample) -> bool {
    const MAX_UNINDENTED_PER_RECORD: usize = 10;
    let records = || draft.decode(sample, &mut drop).map_or(0, |it| it.accepted as usize);
    !draft.option("record_start").is_empty()
        && text::unindented_lines(sample) > records() * MAX_UNINDENTED_PER_RECORD
}

fn add_label(draft: &mut Draft, label: &str) {
    let is_taken = |name: &str| draft.columns.iter().any(|column| column.name == name);
    let name = unused(column_name(if label == "time" { TIME_COLUMN } else { label }), is_taken);
    let from = Some(Origin::Label(label.into()));
    draft.columns.push(StreamColumn { name, data_type: DataType::Text, from });
}

/// The records that `option` brings out, one to a line, if it reads most of the sample.
fn contents(option: &'static str, value: &str, sample: Sample) -> Option<String> {
    let line = StreamColumn {
        name: "line".into(),
        data_type: DataType::Text,
        from: Some(Origin::Line {}),
    };
    let draft = Draft { columns: vec![line], ..Draft::new("json") };
    let mut all = String::new();
    let counts = draft.with(option, value).with("unmatched", "keep").decode(sample, &mut |batch| {
        for row in 0..batch.rows() {
            if let Value::Text(record) = batch.columns[0].value(row) {
                all.extend([&record.replace('\n', " "), "\n"]);
            }
        }
    });
    counts.is_ok_and(|counts| counts.accepted > counts.rejected).then_some(all)
}

/// An export whose events are in an array of one JSON document, as CloudTrail's are.
fn document(sample: Sample) -> Option<Draft> {
    let mut json = Jiter::new(sample.text.trim_start_matches('\u{feff}').as_bytes());
    let (mut key, mut members) = (json.next_object().ok()??.to_owned(), 0);
    let mut array = None;
    // A sample may end within its document.
    let is_alone = loop {
        members += 1;
        let peek = json.peek().ok()?;
        let start = json.current_index();
        let is_cut = json.known_skip(peek).is_err();
        let rest = &sample.text.trim_start_matches('\u{feff}').as_bytes()[start..];
        let bytes = if is_cut { rest.len() } else { json.current_index() - start };
        if peek == Peek::Array && rest[1..].trim_ascii_start().starts_with(b"{") {
            array = array.max(Some((bytes, key)));
        }
        match json.next_key() {
            Ok(Some(next)) if !is_cut => key = next.to_owned(),
            _ => {
                break is_cut && bytes > crate::format::MAX_LINE_BYTES
                    || !is_cut && json.finish().is_ok();
            }
        }
    };
    // In a log with an object on each line, an array is a part of an event.
    let (_, key) =
        array.filter(|(bytes, _)| members == 1 || is_alone && bytes * 2 > sample.text.len())?;
    let pointer = format!("/{}", key.replace('~', "~0").replace('/', "~1"));
    let elements = contents("records", &pointer, sample)?;
    let mut draft = detect::json(Sample { text: &elements, ..sample })?.with("records", &pointer);
    if members > 1 {
        draft.notes.push(format!("Each element of {pointer} is taken for an event."));
    }
    Some(draft)
}
