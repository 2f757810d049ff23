//! Takes lines out of the envelopes of container runtimes, syslog and log shippers.
//!
//! An envelope is itself a [`Format`], whose fields are the line, its labels, and what says if it was
//! split. A runtime splits long lines, and may interleave the parts of its two output streams.

use std::ops::Range;

use super::field::Field;
use super::json::Json;
use super::labels::{Label, LabelTable};
use super::lines::Lines;
use super::names::Projection;
use super::options::{OWN_TIME, Options};
use super::rows::{Cell, Chunk, RowBuilder, Rows, Sink, Slot, quoted};
use super::stage::{Output, Stage, Window};
use super::{Decoded, DecoderState, Format, MAX_LINE_BYTES, regex, simd, syslog};

const CONTENT: Slot = 1;
const OUTPUT_STREAM: Slot = 2;
const TAG: Slot = 3;
const CRI_TIME: Slot = 4;

/// A split line or a joined record that is still unfinished after this many bytes is given up on.
pub const MAX_SPLIT_BYTES: usize = 4 * MAX_LINE_BYTES;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Cri,
    Docker,
    /// It never splits a line.
    Whole,
}

pub struct Envelope {
    kind: Kind,
    format: Box<dyn Format>,
    field: String,
    width: usize,
    /// Each label that it may give: its index, and its slot.
    labels: Vec<(usize, Slot)>,
}

impl Envelope {
    /// `labels` names those that columns read. `None` if the stream has no `unwrap`.
    pub fn new(options: &Options, labels: &[String]) -> Result<Option<Self>, String> {
        let Some(option) = options.get("unwrap") else { return Ok(None) };
        let name = option.to_lowercase();
        let (kind, fields): (_, &[&str]) = match &*name {
            "cri" => (Kind::Cri, &["log", "stream", "tag", "time"]),
            "docker" => (Kind::Docker, &["log", "stream"]),
            "syslog" => (Kind::Whole, &["message"]),
            _ if option.starts_with(['/', '^']) => (Kind::Whole, &[option]),
            _ => {
                return Err(format!(
                    "unwrap is 'cri', 'docker', 'syslog', a JSON Pointer such as '/message', or a \
                     regular expression that starts with ^, not {}",
                    quoted(option)
                ));
            }
        };
        let field_of = |label: &str| match (&*name, option.rsplit_once('/')) {
            ("cri", _) => matches!(label, "time" | "stream").then(|| label.to_owned()),
            ("syslog", _) if label == "time" => Some(OWN_TIME.to_owned()),
            (_, Some((parent, _))) if option.starts_with('/') && !label.starts_with('/') => {
                Some(format!("{parent}/{}", label.replace('~', "~0").replace('/', "~1")))
            }
            _ => Some(label.to_owned()),
        };
        let mut projection = Projection::default();
        for field in fields {
            projection.add(field);
        }
        let slot = |(index, label): (_, &String)| Some((index, projection.add(&field_of(label)?)));
        let labels = labels.iter().enumerate().filter_map(slot).collect();
        let format: Box<dyn Format> = match &*name {
            "cri" => Box::new(Cri),
            "syslog" => syslog::with_fields(&projection),
            _ => match option.starts_with('^').then(|| options.regex("unwrap")).transpose()? {
                Some(Some(prefix)) => {
                    let mismatch = "the line does not start as the stream's unwrap says";
                    regex::with_groups(prefix, &projection, CONTENT, mismatch)
                }
                _ => Box::new(Json::new(&projection)?),
            },
        };
        Ok(Some(Self { kind, format, field: fields[0].into(), width: projection.width(), labels }))
    }

    pub(super) fn format(&self) -> &dyn Format {
        &*self.format
    }

    /// Whether it is a JSON object with the line in a field that the stream names.
    pub fn is_pointer(&self) -> bool {
        self.field.starts_with('/')
    }

    /// `body` with each character in one part, if any had been split. containerd cuts a long line at a
    /// count of bytes, so the start of a character that ends a part moves to the next part.
    pub(super) fn with_whole_characters(&self, body: &[u8]) -> Option<Vec<u8>> {
        (self.kind == Kind::Cri && simdutf8::basic::from_utf8(body).is_err()).then_some(())?;
        let mut mended = Vec::with_capacity(body.len());
        let mut carried: [&[u8]; 2] = [&[], &[]];
        for line in body.split_inclusive(|byte| *byte == b'\n') {
            let end = line.len() - usize::from(line.ends_with(b"\n"));
            let Some([output, tag, content]) = cri_fields(line, 0..end) else {
                mended.extend_from_slice(line);
                continue;
            };
            let carried = &mut carried[usize::from(&line[output] == b"stderr")];
            let last_bytes = &line[content.start.max(end.saturating_sub(3))..end];
            let invalid = last_bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
            let lead = last_bytes.iter().rposition(|byte| *byte >= 0xC0);
            let started = lead.filter(|_| !invalid.is_empty() && line[tag.start] == b'P');
            let started = started.map_or(&[][..], |lead| &last_bytes[lead..]);
            let kept = &line[content.start..end - started.len()];
            let before = std::mem::replace(carried, started);
            // An empty part may lack the space after its tag.
            let space: &[u8] = if line[..content.start].ends_with(b" ") { b"" } else { b" " };
            for bytes in [&line[..content.start], space, before, kept, &line[end..]] {
                mended.extend_from_slice(bytes);
            }
        }
        Some(mended)
    }

    /// As [`Format::whole_records`], and never between the parts of a line.
    pub fn whole_records(&self, head: &[u8], bytes: &[u8]) -> usize {
        let whole = self.format.whole_records(head, bytes);
        if self.kind == Kind::Whole {
            return whole;
        }
        // Replaces byte for byte, so that offsets in the text are offsets in `bytes`.
        let ascii = || bytes[..whole].iter().map(|byte| char::from(*byte.min(&0x7F))).collect();
        let text = simdutf8::basic::from_utf8(&bytes[..whole])
            .map_or_else(|_| std::borrow::Cow::Owned(ascii()), Into::into);
        let mut cutter = Cutter { envelope: self, is_split: [false; 2], split_from: 0 };
        let (state, counts) = &mut Default::default();
        self.read(Window::of_lines(&text), &mut cutter, state, counts);
        let is_waiting = cutter.is_split.contains(&true);
        if is_waiting && whole - cutter.split_from <= MAX_SPLIT_BYTES {
            cutter.split_from
        } else {
            whole
        }
    }

    fn read(
        &self,
        window: Window,
        sink: &mut dyn Sink,
        state: &mut DecoderState,
        counts: &mut Decoded,
    ) {
        let mut rows = Rows::of_window(window, self.width, sink, counts);
        let read = self.format.read(&mut window.lines(), &mut rows, state);
        read.expect("only a table refuses a whole body");
        rows.flush();
    }
}

/// What one envelope holds.
struct Fragment<'a> {
    text: &'a str,
    /// 0 for standard output, 1 for standard error.
    output: usize,
    is_last: bool,
}

impl<'a> Fragment<'a> {
    fn of(kind: Kind, chunk: &'a Chunk, row: usize) -> Option<Self> {
        let field = |slot| chunk.field(row, slot).map(Field::text);
        let text = field(CONTENT)?;
        let is_last = match kind {
            Kind::Cri => field(TAG) != Some("P"),
            Kind::Docker => text.ends_with('\n'),
            Kind::Whole => return Some(Self { text, output: 0, is_last: true }),
        };
        Some(Self { text, output: usize::from(field(OUTPUT_STREAM) == Some("stderr")), is_last })
    }
}

/// The stage that unwraps. It counts only blank and faulty envelopes.
pub struct Unwrap<'a> {
    joiner: Joiner<'a>,
    state: &'a mut DecoderState,
}

impl<'a> Unwrap<'a> {
    pub(super) fn new(
        envelope: &'a Envelope,
        state: &'a mut DecoderState,
        output: Output<'a>,
    ) -> Self {
        Self { joiner: Joiner { envelope, output, split: [None, None] }, state }
    }
}

impl Stage for Unwrap<'_> {
    fn read(&mut self, window: Window, counts: &mut Decoded) {
        self.joiner.envelope.read(window, &mut self.joiner, self.state, counts);
    }

    fn finish(&mut self, counts: &mut Decoded) {
        let Joiner { envelope, output, split } = &mut self.joiner;
        for line in std::mem::take(split).into_iter().flatten() {
            match envelope.kind {
                // A container's last output need not end with a newline.
                Kind::Docker => line.push_to(output, counts),
                _ => {
                    let reason = "the last part of this split line is missing";
                    counts.reject(line.number, &line.text, reason.into());
                }
            }
        }
        output.finish(counts);
    }
}

/// A line whose last part has yet to come, with the number and the labels of its first.
struct SplitLine {
    number: u32,
    labels: LabelTable,
    text: String,
}

impl SplitLine {
    fn push_to(self, output: &mut Output, counts: &mut Decoded) {
        output.labels.copy_row(&self.labels, 0);
        output.push(self.number, &self.text, counts);
    }
}

struct Joiner<'a> {
    envelope: &'a Envelope,
    output: Output<'a>,
    /// For each output stream.
    split: [Option<SplitLine>; 2],
}

impl Sink for Joiner<'_> {
    fn take(&mut self, chunk: &mut Chunk, counts: &mut Decoded) {
        let Self { envelope, output, split } = self;
        for (row, line) in chunk.lines.iter().enumerate() {
            let Some(part) = Fragment::of(envelope.kind, chunk, row) else {
                let field = quoted(&envelope.field);
                let reason = format!("the envelope has no {field}; check the stream's unwrap");
                counts.reject(line.number, &chunk.text[line.range()], reason);
                continue;
            };
            let begin_labels = |labels: &mut LabelTable| {
                chunk.copy_labels(row, labels);
                for (index, slot) in &envelope.labels {
                    labels.set(*index, chunk.field(row, *slot).map_or(Label::Missing, Label::Text));
                }
            };
            let split = &mut split[part.output];
            if part.is_last && split.is_none() {
                begin_labels(&mut output.labels);
                output.push(line.number, part.text, counts);
                continue;
            }
            let begin = || {
                let mut labels = LabelTable::new(output.labels.width());
                begin_labels(&mut labels);
                SplitLine { number: line.number, labels, text: String::new() }
            };
            split.get_or_insert_with(begin).text.push_str(part.text);
            if let Some(line) = split.take_if(|_| part.is_last) {
                line.push_to(output, counts);
            }
        }
    }
}

/// Finds the last place at which no line is split.
struct Cutter<'a> {
    envelope: &'a Envelope,
    is_split: [bool; 2],
    split_from: usize,
}

impl Sink for Cutter<'_> {
    fn take(&mut self, chunk: &mut Chunk, _: &mut Decoded) {
        for (row, line) in chunk.lines.iter().enumerate() {
            if let Some(part) = Fragment::of(self.envelope.kind, chunk, row) {
                if !self.is_split.contains(&true) {
                    let before = &chunk.text.as_bytes()[..line.start as usize];
                    self.split_from = super::lines::whole_lines(before);
                }
                self.is_split[part.output] = !part.is_last;
            }
        }
    }
}

/// `2024-03-05T10:00:00Z stdout F the line`, where `P` for `F` marks a part that is not the last.
struct Cri;

impl Format for Cri {
    fn read(&self, lines: &mut Lines, rows: &mut Rows, _: &mut DecoderState) -> Result<(), String> {
        rows.read_lines(lines, |line, row| {
            read_cri(line, row).ok_or_else(|| {
                "the line is not in a CRI envelope (time, stdout or stderr, F or P); check the \
                 stream's unwrap"
                    .into()
            })
        });
        Ok(())
    }
}

fn read_cri(line: Range<usize>, row: &mut RowBuilder) -> Option<()> {
    let (start, fields) = (line.start, cri_fields(row.text.as_bytes(), line)?);
    row.cells[CRI_TIME] = Cell::new(start..fields[0].start - 1);
    [row.cells[OUTPUT_STREAM], row.cells[TAG], row.cells[CONTENT]] = fields.map(Cell::new);
    Some(())
}

/// Where the output stream, the tag and the content are.
#[inline(always)]
fn cri_fields(bytes: &[u8], line: Range<usize>) -> Option<[Range<usize>; 3]> {
    let output = simd::find(bytes, line.start, line.end, b' ', b' ') + 1;
    let tag = output + "stdout ".len();
    let start = bytes[..line.end].get(output..=tag)?;
    if !matches!(start.split_last()?, (b'F' | b'P', b"stdout " | b"stderr ")) {
        return None;
    }
    let tags_end = simd::find(bytes, tag, line.end, b' ', b' ');
    Some([output..tag - 1, tag..tag + 1, line.end.min(tags_end + 1)..line.end])
}
