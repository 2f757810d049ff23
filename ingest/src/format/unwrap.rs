//! Takes lines out of the envelopes of container runtimes and log shippers.
//!
//! An envelope is itself a [`Format`], whose fields are the line and what says if it was split.
//! A runtime splits long lines, and may interleave the parts of its two output streams.

use std::ops::Range;

use super::field::Field;
use super::json::Json;
use super::lines::{Line, Lines};
use super::names::Projection;
use super::rows::{Cell, Chunk, RowBuilder, Rows, Sink, Slot, quoted};
use super::{Decoded, DecoderState, Format, MAX_LINE_BYTES, simd};

const CONTENT: Slot = 1;
const OUTPUT_STREAM: Slot = 2;
const TAG: Slot = 3;
const WIDTH: usize = 4;

/// A split line that is still unfinished after this many bytes is given up on.
const MAX_SPLIT_BYTES: usize = 4 * MAX_LINE_BYTES;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Cri,
    Docker,
    Pointer,
}

pub struct Envelope {
    kind: Kind,
    format: Box<dyn Format>,
    field: String,
}

/// Lines end to end, each followed by a newline.
#[derive(Default)]
pub(super) struct Unwrapped {
    pub text: String,
    pub lines: Vec<Line>,
}

impl Envelope {
    pub fn new(option: &str) -> Result<Self, String> {
        let (kind, field) = match &*option.to_lowercase() {
            "cri" => (Kind::Cri, "log"),
            "docker" => (Kind::Docker, "log"),
            _ if option.starts_with('/') => (Kind::Pointer, option),
            _ => {
                let option = quoted(option);
                return Err(format!(
                    "unwrap is 'cri', 'docker' or a JSON Pointer such as '/message', not {option}"
                ));
            }
        };
        let mut projection = Projection::default();
        projection.add(field);
        if kind == Kind::Docker {
            projection.add("stream");
        }
        let format: Box<dyn Format> =
            if kind == Kind::Cri { Box::new(Cri) } else { Box::new(Json::new(&projection)?) };
        Ok(Self { kind, format, field: field.into() })
    }

    pub(super) fn format(&self) -> &dyn Format {
        &*self.format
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

    /// The lines within `text`. Only blank and faulty envelopes are counted here.
    pub(super) fn open(
        &self,
        text: &str,
        decoder_state: &mut DecoderState,
        counts: &mut Decoded,
    ) -> Result<Unwrapped, String> {
        let mut joiner = Joiner { envelope: self, all: Unwrapped::default(), split: [None, None] };
        joiner.all.text.reserve(text.len());
        self.read(text, &mut joiner, decoder_state, counts)?;
        for (number, part) in std::mem::take(&mut joiner.split).into_iter().flatten() {
            match self.kind {
                // A container's last output need not end with a newline.
                Kind::Docker => joiner.all.push(number, &part),
                _ => counts.reject(
                    number,
                    &part,
                    "the last part of this split line is missing".into(),
                ),
            }
        }
        Ok(joiner.all)
    }

    /// The lines within a sample, if most of its own lines are in this envelope.
    pub fn contents(&self, sample: &str) -> Option<String> {
        let is_docker = sample.contains(r#""stdout""#) || sample.contains(r#""stderr""#);
        let mut counts = Decoded::default();
        let inner = self.open(sample, &mut DecoderState::default(), &mut counts).ok()?;
        let fits = inner.lines.len() as u64 > counts.rejected;
        (fits && (is_docker || self.kind != Kind::Docker)).then_some(inner.text)
    }

    /// As [`Format::whole_records`], and never between the parts of a line.
    pub fn whole_records(&self, head: &[u8], bytes: &[u8]) -> usize {
        let whole = self.format.whole_records(head, bytes);
        if self.kind == Kind::Pointer {
            return whole;
        }
        // Replaces byte for byte, so that offsets in the text are offsets in `bytes`.
        let ascii = || bytes[..whole].iter().map(|byte| char::from(*byte.min(&0x7F))).collect();
        let text = simdutf8::basic::from_utf8(&bytes[..whole])
            .map_or_else(|_| std::borrow::Cow::Owned(ascii()), Into::into);
        let mut cutter = Cutter { kind: self.kind, is_split: [false; 2], split_from: 0 };
        let read =
            self.read(&text, &mut cutter, &mut DecoderState::default(), &mut Decoded::default());
        let is_waiting = read.is_ok() && cutter.is_split.contains(&true);
        if is_waiting && whole - cutter.split_from <= MAX_SPLIT_BYTES {
            cutter.split_from
        } else {
            whole
        }
    }

    fn read(
        &self,
        text: &str,
        sink: &mut dyn Sink,
        decoder_state: &mut DecoderState,
        counts: &mut Decoded,
    ) -> Result<(), String> {
        let mut rows = Rows::new(text, WIDTH, sink, counts);
        self.format.read(&mut Lines::new(text.as_bytes()), &mut rows, decoder_state)?;
        rows.flush();
        Ok(())
    }
}

impl Unwrapped {
    fn push(&mut self, number: u32, line: &str) {
        let start = self.text.len();
        self.text.push_str(line.strip_suffix('\n').unwrap_or(line));
        self.lines.push(Line::new(number, start..self.text.len()));
        self.text.push('\n');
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
            Kind::Pointer => true,
        };
        Some(Self { text, output: usize::from(field(OUTPUT_STREAM) == Some("stderr")), is_last })
    }
}

struct Joiner<'a> {
    envelope: &'a Envelope,
    all: Unwrapped,
    /// For each output stream, the number of a split line's first part, and its text so far.
    split: [Option<(u32, String)>; 2],
}

impl Sink for Joiner<'_> {
    fn take(&mut self, chunk: &mut Chunk, counts: &mut Decoded) {
        for (row, line) in chunk.lines.iter().enumerate() {
            let Some(part) = Fragment::of(self.envelope.kind, chunk, row) else {
                let field = quoted(&self.envelope.field);
                let reason = format!("the envelope has no {field}; check the stream's unwrap");
                counts.reject(line.number, &chunk.text[line.range()], reason);
                continue;
            };
            let split = &mut self.split[part.output];
            if part.is_last && split.is_none() {
                self.all.push(line.number, part.text);
                continue;
            }
            split.get_or_insert_with(|| (line.number, String::new())).1.push_str(part.text);
            if let Some((number, text)) = split.take_if(|_| part.is_last) {
                self.all.push(number, &text);
            }
        }
    }
}

/// Finds the last place at which no line is split.
struct Cutter {
    kind: Kind,
    is_split: [bool; 2],
    split_from: usize,
}

impl Sink for Cutter {
    fn take(&mut self, chunk: &mut Chunk, _: &mut Decoded) {
        for (row, line) in chunk.lines.iter().enumerate() {
            if let Some(part) = Fragment::of(self.kind, chunk, row) {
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
    let fields = cri_fields(row.text.as_bytes(), line)?;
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
