//! Writes a stream and some useful views for a sample of a log.
//!
//! `envelope` finds what is around the lines, `detect` their format and its fields, `profile` their types, and `views` what is worth
//! counting. Each judges by running the real decoder, so what is printed reads its sample.

mod access;
mod detect;
mod envelope;
mod layouts;
mod name;
mod profile;
#[cfg(test)]
mod tests;
mod text;
mod views;

use cougar_aggregator::catalog::{Formats as _, Stream, StreamColumn};
use cougar_sql::batch::Batch;

pub use self::name::sql_name;
use crate::format::lines::whole_lines;
use crate::format::time::MICROS_PER_DAY;
use crate::format::{Decoded, Decoder, Encoding, Formats};

const MAX_COLUMNS: usize = 64;
/// A format is tried on this much of the sample.
const TRIAL_BYTES: usize = 128 << 10;

/// SQL for `sample`, the start of a file. Times that name no zone are taken to be in `local_zone`,
/// or else in UTC.
pub fn infer(
    stream_name: &str,
    sample: &[u8],
    now_micros: i64,
    local_zone: Option<&str>,
) -> Result<String, String> {
    let text = Encoding::of_readable(sample).map_err(|error| error.to_string())?.decode(sample);
    if text.trim_matches(|it: char| it.is_whitespace() || "\0\u{feff}".contains(it)).is_empty() {
        return Err("the sample is empty; give a file with at least one line".into());
    }
    let sample = Sample { text: &text, now_micros };
    let mut draft = envelope::open(sample);
    let mut profiles = profile::settle_types(&mut draft, sample)?;
    envelope::drop_unused_time(&mut draft).map(|index| profiles.remove(index));
    access::name_the_client(&mut draft)?;
    draft = draft.with("on_bad_value", "null");
    if let Some(zone) = local_zone.filter(|zone| draft.depends_on_zone(zone, sample)) {
        draft = draft.with("timezone", zone);
        draft
            .notes
            .push(format!("The times name no zone, and are read as {zone}, this machine's."));
    }
    if text.contains(char::REPLACEMENT_CHARACTER) {
        let note = "Some bytes are not UTF-8, so their letters are lost. Save the file as UTF-8.";
        draft.notes.push(note.into());
    }
    let counts = draft.decode(sample, &mut drop)?;
    if counts.accepted == 0 {
        return Err(match counts.rejects.first() {
            Some(first) => format!("no line can be read; line {}: {}", first.line, first.reason),
            None => "the sample has no events, only a header or comments".into(),
        });
    }
    if let Some(first) = counts.rejects.first() {
        draft.notes.push(format!(
            "{} of the sample's lines will be rejected. Line {}: {}",
            counts.rejected, first.line, first.reason
        ));
    }
    let name = sql_name(stream_name);
    let views = views::for_stream(&name, &draft, &profiles, sample.text);
    Ok([draft.sql(&name)].into_iter().chain(views).collect::<Vec<_>>().join("\n"))
}

#[derive(Clone, Copy)]
struct Sample<'a> {
    text: &'a str,
    now_micros: i64,
}

impl Sample<'_> {
    /// The whole lines at its start, on which a format is tried.
    fn head(self) -> Self {
        let head = &self.text.as_bytes()[..self.text.len().min(TRIAL_BYTES)];
        let end = if head.len() < self.text.len() { whole_lines(head) } else { 0 };
        if end == 0 { self } else { Self { text: &self.text[..end], ..self } }
    }
}

/// Whether `draft` reads most lines at the start of the sample.
fn fits(draft: &Draft, sample: Sample) -> bool {
    let counts = draft.decode(sample.head(), &mut drop);
    counts.is_ok_and(|counts| counts.accepted > 0 && counts.accepted >= counts.rejected)
}

/// A stream's definition in the making.
#[derive(Debug, Clone, Default)]
struct Draft {
    /// Empty where the format brings its own.
    columns: Vec<StreamColumn>,
    options: Vec<(&'static str, String)>,
    /// What the user should know, as comments.
    notes: Vec<String>,
}

impl Draft {
    fn new(format: &str) -> Self {
        Self::default().with("format", format)
    }

    fn with(mut self, option: &'static str, value: &str) -> Self {
        match self.options.iter_mut().find(|(known, _)| *known == option) {
            Some((_, old)) => *old = value.to_owned(),
            None => self.options.push((option, value.to_owned())),
        }
        self
    }

    fn option(&self, name: &str) -> &str {
        self.options.iter().find(|(option, _)| *option == name).map_or("", |(_, value)| value)
    }

    fn stream(&self) -> Result<Stream, String> {
        let mut stream = Stream {
            columns: self.columns.clone(),
            options: self.options.iter().map(|(name, it)| (name.to_string(), it.clone())).collect(),
            ..Stream::default()
        };
        Formats.complete(&mut stream).map(|()| stream)
    }

    fn decode(&self, sample: Sample, emit: &mut dyn FnMut(Batch)) -> Result<Decoded, String> {
        let decoded = Decoder::new(&self.stream()?)?.decode(
            sample.text.as_bytes(),
            sample.now_micros,
            None,
            emit,
        );
        decoded.map_err(|error| error.to_string())
    }

    /// Whether `zone` moves the events. Dates alone take it only west of UTC: the later of the two
    /// midnights is on the right day for a reader in either zone.
    fn depends_on_zone(&self, zone: &str, sample: Sample) -> bool {
        if !self.option("timezone").is_empty() {
            return false;
        }
        let times = |draft: &Self| {
            let mut times = Vec::new();
            let read = draft.decode(sample, &mut |batch| times.extend_from_slice(batch.micros()));
            read.map(|_| times)
        };
        let (Ok(plain), Ok(zoned)) = (times(self), times(&self.clone().with("timezone", zone)))
        else {
            return false;
        };
        let has_clocks = plain.iter().any(|micros| micros % MICROS_PER_DAY != 0);
        if has_clocks { plain != zoned } else { plain < zoned }
    }

    fn sql(&self, name: &str) -> String {
        let literal = |text: &str| format!("'{}'", text.replace('\'', "''"));
        let column = |StreamColumn { name, data_type, from }: &StreamColumn| match from {
            Some(from) => format!("  {name} {data_type} FROM {from}"),
            None => format!("  {name} {data_type}"),
        };
        let columns: Vec<_> = self.columns.iter().map(column).collect();
        let columns = if columns.is_empty() {
            String::new()
        } else {
            format!(" (\n{}\n)", columns.join(",\n"))
        };
        let options: Vec<_> = self
            .options
            .iter()
            .map(|(name, value)| format!("{name} = {}", literal(value)))
            .collect();
        // A note may quote the sample, which must not be able to end the comment.
        let comment = |note: &String| format!("-- {}\n", note.replace(char::is_control, " "));
        let notes: String = self.notes.iter().map(comment).collect();
        format!("{notes}CREATE STREAM {name}{columns} WITH ({});\n", options.join(", "))
    }
}
