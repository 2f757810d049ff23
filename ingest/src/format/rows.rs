//! What a format writes to: for each record, where its projected fields lie.
//!
//! A format copies and converts nothing. Rows gather in a small chunk, which a [`Sink`] converts a
//! column at a time while their text is still in the cache. Every record ends in exactly one of
//! `accept`, `reject` and `skip`.

use std::fmt::{self, Write};
use std::ops::Range;

use regex::Regex;

use super::field::Field;
use super::labels::{Label, LabelTable};
use super::lines::{Line, Lines, is_comment};
use super::number::DecimalMark;
use super::stage::{Listed, Window};
use super::{Decoded, MAX_LINE_BYTES, Reject};

/// 128 lines of a usual length fit the first-level cache.
pub const CHUNK_ROWS: usize = 128;
const CHUNK_BYTES: usize = 1 << 20;
const SLACK_BYTES: usize = 48;
const MAX_REJECTS: usize = 100;
const MAX_REJECT_TEXT_BYTES: usize = 1 << 10;

/// The index of a projected field in a row.
pub type Slot = usize;

/// The slot of every field that no column reads, so that formats need not branch on that.
pub const UNUSED_SLOT: Slot = 0;

/// A field's place in the body or, if it had to be rewritten, in the chunk's scratch text.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cell {
    start: u32,
    length: u32,
}

impl Cell {
    const IN_SCRATCH: u32 = 1 << 31;
    pub const MISSING: Self = Self { start: u32::MAX, length: 0 };
    /// Present, and written as having no value.
    pub const NULL: Self = Self { start: u32::MAX, length: 1 };

    #[inline(always)]
    pub fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, length: (range.end - range.start) as u32 }
    }
}

/// The record that a format is reading.
pub struct RowBuilder<'a> {
    pub text: &'a str,
    pub cells: &'a mut [Cell],
    scratch: &'a mut String,
}

impl RowBuilder<'_> {
    /// A cell for text that is not in the body as it stands.
    pub fn rewritten(&mut self, write: impl FnOnce(&mut String)) -> Cell {
        let start = self.scratch.len();
        write(self.scratch);
        let cell = Cell::new(start..self.scratch.len());
        Cell { start: cell.start | Cell::IN_SCRATCH, ..cell }
    }

    pub fn formatted(&mut self, value: impl fmt::Display) -> Cell {
        self.rewritten(|out| write!(out, "{value}").unwrap_or_default())
    }
}

/// Rows that are read but not yet converted.
pub struct Chunk<'a> {
    pub text: &'a str,
    pub lines: Vec<Line>,
    /// The decimal mark that the body's own numbers use, if they show one.
    pub decimal_mark: Option<DecimalMark>,
    width: usize,
    cells: Vec<Cell>,
    scratch: String,
    /// If the records have labels of their own: those, and each row's record.
    labelled: Option<(Listed<'a>, Vec<usize>)>,
}

impl Chunk<'_> {
    pub fn has_labels(&self) -> bool {
        self.labelled.is_some()
    }

    /// One of the labels of a row's own record.
    #[inline(always)]
    pub fn label(&self, row: usize, index: usize) -> Label<Field<'_>> {
        let labelled = self.labelled.as_ref();
        labelled.map_or(Label::Missing, |(listed, records)| listed.labels.get(records[row], index))
    }

    /// Begins a row of `labels` with those of a row's own record.
    pub fn copy_labels(&self, row: usize, labels: &mut LabelTable) {
        match &self.labelled {
            Some((listed, records)) => labels.copy_row(listed.labels, records[row]),
            None => labels.begin_row(),
        }
    }

    /// Makes each row's whole record one of its fields.
    pub fn mark_records(&mut self, slot: Slot) {
        for (cells, line) in self.cells.chunks_exact_mut(self.width).zip(&self.lines) {
            cells[slot] = Cell::new(line.range());
        }
    }

    /// Formats know nothing of labels, so a row's record is found by where the row lies.
    fn find_records(&mut self) {
        let Some((Listed { lines: all, .. }, records)) = &mut self.labelled else { return };
        let first = self.lines.first().map_or(0, |line| line.start);
        let mut record = all.partition_point(|it| it.end < first);
        records.clear();
        for line in &self.lines {
            record += all[record..].iter().take_while(|it| it.end < line.start).count();
            records.push(record.min(all.len() - 1));
        }
    }

    /// Fills `values` from one field of every row: by the fast path `usual` if it can, else by `other`
    /// from the row's number.
    ///
    /// `usual` sees only fields with [`SLACK_BYTES`] of the body from their start. That one test also
    /// rules out missing and rewritten fields, and lets the compiler drop the bounds checks in `load`.
    #[inline(always)]
    pub fn convert<T, State>(
        &self,
        slot: Slot,
        values: &mut [T],
        state: &mut State,
        usual: impl Fn(&mut State, Field) -> Option<T>,
        mut other: impl FnMut(&mut State, usize) -> T,
    ) {
        let (source, rows) = (self.text, self.cells.chunks_exact(self.width));
        for (row, (value, cells)) in values.iter_mut().zip(rows).enumerate() {
            let (start, length) = (cells[slot].start as usize, cells[slot].length as usize);
            let field = Some(Field { source, start, length });
            let found = field.filter(|_| start + SLACK_BYTES <= source.len());
            *value = found.and_then(|it| usual(state, it)).unwrap_or_else(|| other(state, row));
        }
    }

    /// `None` if it is missing or null.
    #[inline(always)]
    pub fn field(&self, row: usize, slot: Slot) -> Option<Field<'_>> {
        let cell = self.cells[row * self.width + slot];
        let (start, length) = (cell.start as usize, cell.length as usize);
        if cell.start < Cell::IN_SCRATCH {
            return Some(Field { source: self.text, start, length });
        }
        let start = start - Cell::IN_SCRATCH as usize;
        (cell.start != u32::MAX).then_some(Field { source: &self.scratch, start, length })
    }

    /// Takes out the rows for which `remove` holds.
    pub fn remove_rows(&mut self, remove: impl Fn(usize) -> bool) {
        let mut kept = 0;
        for row in (0..self.lines.len()).filter(|row| !remove(*row)) {
            self.lines[kept] = self.lines[row];
            self.cells.copy_within(row * self.width..(row + 1) * self.width, kept * self.width);
            kept += 1;
        }
        self.lines.truncate(kept);
        self.find_records();
    }
}

/// Takes chunks, and counts each of their rows as accepted or rejected.
pub trait Sink {
    fn take(&mut self, chunk: &mut Chunk, counts: &mut Decoded);
}

/// What becomes of records that are not simply events.
#[derive(Clone, Copy, Default)]
pub struct Policy<'a> {
    /// A record that does not parse counts, with its fields missing.
    pub keeps_unmatched: bool,
    /// Each record was sent as an event, so none is a blank line or a comment.
    pub are_messages: bool,
    /// Each record has matched `record_start`, so none is a comment.
    pub are_joined: bool,
    /// Records that match are skipped.
    pub skip: Option<&'a Regex>,
}

impl Policy<'_> {
    fn skips_comments(self) -> bool {
        !self.keeps_unmatched && !self.are_messages && !self.are_joined
    }
}

pub struct Rows<'a> {
    pub policy: Policy<'a>,
    chunk: Chunk<'a>,
    chunk_bytes: usize,
    /// The cells after these are all missing, so that a row seldom has to be cleared by itself.
    used_cells: usize,
    sink: &'a mut dyn Sink,
    counts: &'a mut Decoded,
}

impl<'a> Rows<'a> {
    pub fn new(
        text: &'a str,
        width: usize,
        sink: &'a mut dyn Sink,
        counts: &'a mut Decoded,
    ) -> Self {
        let (lines, cells, scratch, labelled) = Default::default();
        let chunk = Chunk { text, lines, decimal_mark: None, width, cells, scratch, labelled };
        Self { policy: Policy::default(), chunk, chunk_bytes: 0, used_cells: 0, sink, counts }
    }

    /// As [`new`](Self::new), for records that may have labels.
    pub fn of_window(
        window: Window<'a>,
        width: usize,
        sink: &'a mut dyn Sink,
        counts: &'a mut Decoded,
    ) -> Self {
        let mut rows = Self::new(window.text, width, sink, counts);
        let labelled = window.listed.filter(|listed| listed.labels.width() > 0);
        rows.chunk.labelled = labelled.map(|listed| (listed, Vec::new()));
        rows
    }

    #[inline]
    pub fn text(&self) -> &'a str {
        self.chunk.text
    }

    pub fn set_decimal_mark(&mut self, mark: Option<DecimalMark>) {
        self.chunk.decimal_mark = mark;
    }

    /// Starts a row with every field missing, in place of any that was begun and not accepted.
    #[inline(always)]
    pub fn begin(&mut self) -> RowBuilder<'_> {
        let row = self.clear_cells(1);
        let Chunk { text, cells, scratch, .. } = &mut self.chunk;
        RowBuilder { text, cells: &mut cells[row], scratch }
    }

    /// How many rows can be begun at once. Never 0.
    pub fn room(&self) -> usize {
        CHUNK_ROWS - self.chunk.lines.len()
    }

    /// As [`begin`](Self::begin), for several rows: their cells end to end, and how many each has.
    pub fn begin_many(&mut self, rows: usize) -> (&mut [Cell], usize) {
        let cells = self.clear_cells(rows);
        (&mut self.chunk.cells[cells], self.chunk.width)
    }

    #[inline(always)]
    fn clear_cells(&mut self, rows: usize) -> Range<usize> {
        let Chunk { lines, width, cells, scratch, .. } = &mut self.chunk;
        let (start, end) = (lines.len() * *width, (lines.len() + rows) * *width);
        if lines.is_empty() {
            scratch.clear();
        }
        if self.used_cells > start {
            cells[start..self.used_cells].fill(Cell::MISSING);
        }
        if cells.len() < end {
            cells.resize(2 * end, Cell::MISSING);
        }
        self.used_cells = end;
        start..end
    }

    /// Keeps the first of the rows that were begun last, none of which may be over the limit.
    #[inline]
    pub fn accept_many(&mut self, lines: impl Iterator<Item = Line>) {
        self.chunk.lines.extend(lines.inspect(|line| self.chunk_bytes += line.range().len()));
        self.flush_if_full();
    }

    /// Keeps the row that was begun last.
    #[inline(always)]
    pub fn accept(&mut self, line: Line) {
        let bytes = line.range().len();
        if bytes > MAX_LINE_BYTES {
            return self.reject(line, too_long());
        }
        self.chunk.lines.push(line);
        self.chunk_bytes += bytes;
        self.flush_if_full();
    }

    #[inline(always)]
    fn flush_if_full(&mut self) {
        if self.chunk.lines.len() == CHUNK_ROWS || self.chunk_bytes > CHUNK_BYTES {
            self.flush();
        }
    }

    #[cold]
    pub fn reject(&mut self, line: Line, reason: String) {
        self.counts.reject(line.number, &self.chunk.text[line.range()], reason);
        if self.chunk.scratch.len() > CHUNK_BYTES {
            self.flush();
        }
    }

    /// For a record that does not parse.
    #[cold]
    pub fn unmatched(&mut self, line: Line, reason: String) {
        if self.policy.keeps_unmatched {
            self.accept_unread(line);
        } else if self.policy.skip.is_some_and(|it| it.is_match(&self.chunk.text[line.range()])) {
            self.skip();
        } else {
            self.reject(line, reason);
        }
    }

    /// Counts a record with all its fields missing.
    #[inline]
    pub fn accept_unread(&mut self, line: Line) {
        self.begin();
        self.accept(line);
    }

    pub fn skip(&mut self) {
        self.counts.skipped += 1;
    }

    /// Reads one line with `parse`.
    #[inline]
    pub fn read_line(
        &mut self,
        line: Line,
        parse: impl FnOnce(Range<usize>, &mut RowBuilder) -> Result<(), String>,
    ) {
        let content = self.chunk.text.as_bytes()[line.range()].trim_ascii_start();
        if content.is_empty() {
            return if self.policy.are_messages { self.accept_unread(line) } else { self.skip() };
        }
        if content.len() > MAX_LINE_BYTES {
            return self.reject(line, too_long());
        }
        match parse(line.range(), &mut self.begin()) {
            Ok(()) => self.accept(line),
            Err(_) if is_comment(content) && self.policy.skips_comments() => self.skip(),
            Err(reason) => self.unmatched(line, reason),
        }
    }

    #[inline]
    pub fn read_lines(
        &mut self,
        lines: &mut Lines,
        mut parse: impl FnMut(Range<usize>, &mut RowBuilder) -> Result<(), String>,
    ) {
        lines.for_each(|line| self.read_line(line, &mut parse));
    }

    /// Hands the rows so far to the sink.
    pub fn flush(&mut self) {
        if let Some(skip) = self.policy.skip {
            let Chunk { text, lines, .. } = &self.chunk;
            let matches =
                Vec::from_iter(lines.iter().map(|line| skip.is_match(&text[line.range()])));
            self.counts.skipped += matches.iter().filter(|it| **it).count() as u64;
            self.chunk.remove_rows(|row| matches[row]);
        }
        if !self.chunk.lines.is_empty() {
            self.chunk.find_records();
            self.sink.take(&mut self.chunk, self.counts);
        }
        self.chunk.lines.clear();
        self.chunk_bytes = 0;
    }
}

pub fn too_long() -> String {
    "the line is over the limit of 1 MiB".into()
}

impl Decoded {
    /// Counts a rejected line. Values are checked later than syntax, so these come out of order.
    pub(super) fn reject(&mut self, line: u32, text: &str, reason: String) {
        self.rejected += 1;
        let line = u64::from(line);
        let place = self.rejects.partition_point(|earlier| earlier.line <= line);
        if place < MAX_REJECTS {
            let text = text[..text.floor_char_boundary(MAX_REJECT_TEXT_BYTES)].to_owned();
            self.rejects.truncate(MAX_REJECTS - 1);
            self.rejects.insert(place, Reject { line, reason, text });
        }
    }
}

/// A user's value as a message shows it: quoted, escaped and short.
pub fn quoted(value: &str) -> String {
    let shown = &value[..value.floor_char_boundary(80)];
    format!("{shown:?}{}", if shown.len() < value.len() { "..." } else { "" })
}
