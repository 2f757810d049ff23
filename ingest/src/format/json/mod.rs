//! JSON objects: one to a line, in arrays, or indented over many lines.
//!
//! Four readers give the same result, each falling back on the next: `run` for many lines alike,
//! `shape` for a record like the one before, `scan` for keys in any order, and `reference` for
//! whatever is left. The first three are written by hand because `jiter` takes about 240 ns just
//! to pick six fields from a line.

mod extent;
pub mod records;
mod reference;
mod run;
mod scan;
mod shape;
mod skip;
mod tree;

use self::extent::End;
use self::run::RUN_LINES;
use self::scan::Scanner;
use self::shape::{Kind, Shape};
use self::tree::Tree;
use super::lines::{self, Line, Lines};
use super::names::Projection;
use super::options::Options;
use super::pieces::SplitPoints;
use super::rows::{Chunk, Rows, Sink, UNUSED_SLOT};
use super::{Decoded, DecoderState, Format};

const MAX_DEPTH: usize = 128;

/// After this many records in a row that differ in shape, the shape fast path is off for a while.
const MAX_MISSES: u32 = 3;
const RECORDS_WITHOUT_SHAPES: u32 = 32;
/// If shapes miss more often than this, they stop spelling out objects that no column wants.
const BYTES_PER_MISS: usize = 8 << 10;
/// A run that ends sooner than this has cost more than it saved.
const MIN_USEFUL_RUN: usize = RUN_LINES / 4;
const MAX_LINES_BETWEEN_RUNS: u32 = 256;

pub struct Json {
    tree: Tree,
}

pub(super) fn build(_: &Options, projection: &Projection) -> Result<Box<dyn Format>, String> {
    Ok(Box::new(Json::new(projection)?))
}

impl Json {
    pub fn new(projection: &Projection) -> Result<Self, String> {
        Ok(Self { tree: Tree::new(projection)? })
    }
}

impl Format for Json {
    fn read(
        &self,
        lines: &mut Lines,
        rows: &mut Rows,
        decoder_state: &mut DecoderState,
    ) -> Result<(), String> {
        let scanner = Scanner::new(&self.tree, rows.text());
        let mut reader = JsonReader { scanner, shape: Shape::default(), misses: 0, scans: 0 };
        // An envelope holds one line, so it is neither an array nor part of an indented object.
        let is_body = !lines.is_listed();
        if is_body && let Some(start) = lines.start() {
            let text = rows.text()[start..].trim_ascii();
            if decoder_state.in_array {
                decoder_state.in_array = reader.elements(start, lines, rows);
            } else if text.starts_with('[') && is_one_array(text) {
                let start = start + rows.text()[start..].find('[').unwrap_or_default();
                decoder_state.in_array = reader.elements(start + 1, lines, rows);
            }
        }
        let (mut next_run, mut pause) = (lines.number() + 1, 1);
        while let Some(start) = lines.start() {
            if lines.number() >= next_run && is_body && !self.tree.has_copies() {
                let max_lines = RUN_LINES.min(rows.room());
                let count = run::read(&reader.shape, &reader.scanner.structural, lines, rows);
                if count < max_lines {
                    let was_useful = count >= MIN_USEFUL_RUN;
                    pause = if was_useful { 1 } else { MAX_LINES_BETWEEN_RUNS.min(2 * pause) };
                    next_run = lines.number() + pause;
                }
                continue;
            }
            let end = reader.quick(start, rows).map(|end| reader.scanner.skip_space(end));
            if let Some(line) = end.and_then(|end| lines.take_line(end)) {
                rows.accept(line);
                continue;
            }
            let start = reader.scanner.skip_space(start);
            let rest = &rows.text().as_bytes()[start..];
            if is_body && extent::starts_array(rest) {
                decoder_state.in_array = reader.elements(start + 1, lines, rows);
            } else if !(is_body && reader.indented_object(start, lines, rows))
                && let Some(line) = lines.next()
            {
                rows.read_line(line, |range, row| reference::read(&self.tree, range, row));
            }
        }
        Ok(())
    }

    fn split_points(&self, head: &[u8], decoder_state: &DecoderState) -> SplitPoints {
        if head.starts_with(b"{") && !decoder_state.in_array {
            SplitPoints::BetweenObjects
        } else {
            SplitPoints::Nowhere
        }
    }

    fn whole_records(&self, head: &[u8], bytes: &[u8]) -> usize {
        match extent::is_bracketed(head) {
            true => extent::record_ends(bytes).last().unwrap_or(0),
            false => lines::whole_lines(bytes),
        }
    }

    fn first_record_end(&self, head: &[u8]) -> Option<usize> {
        if !extent::is_bracketed(head) {
            return lines::first_line_end(head);
        }
        // What follows the record may not have been written yet, and must not change the answer.
        let end = extent::record_ends(head).next()?;
        Some(head[..end].iter().rposition(|byte| !b" \t\r\n,]".contains(byte))? + 1)
    }
}

/// Calls `visit` with the text of each object in `text`.
pub fn for_each_record(text: &str, visit: impl FnMut(&str)) {
    struct Visitor<F>(F);
    impl<F: FnMut(&str)> Sink for Visitor<F> {
        fn take(&mut self, chunk: &mut Chunk, _: &mut Decoded) {
            chunk.lines.iter().for_each(|line| self.0(&chunk.text[line.range()]));
        }
    }
    let (projection, mut visitor, mut counts) =
        (Projection::default(), Visitor(visit), Decoded::default());
    let mut rows = Rows::new(text, projection.width(), &mut visitor, &mut counts);
    let lines = &mut Lines::new(text.as_bytes());
    if Json::new(&projection)
        .and_then(|it| it.read(lines, &mut rows, &mut DecoderState::default()))
        .is_ok()
    {
        rows.flush();
    }
}

/// Whether a body whose first element may not be an object is nevertheless one array.
fn is_one_array(text: &str) -> bool {
    !extent::starts_array(text.as_bytes())
        && extent::value_end(text.as_bytes(), 0) == End::Closed(text.len())
}

struct JsonReader<'a> {
    scanner: Scanner<'a>,
    shape: Shape,
    misses: u32,
    /// How many records did not have the shape of the one before.
    scans: usize,
}

impl JsonReader<'_> {
    /// Begins a row with the object at `start`, and gives its end, if a fast reader can.
    #[inline(always)]
    fn quick(&mut self, start: usize, rows: &mut Rows) -> Option<usize> {
        if self.misses <= MAX_MISSES {
            let mut row = rows.begin();
            if let Some(end) = self.scanner.record_of_shape(&self.shape, start, &mut row) {
                self.scanner.tree.finish(row.cells);
                self.misses = 0;
                return Some(end);
            }
        }
        self.scan(start, rows)
    }

    fn scan(&mut self, start: usize, rows: &mut Rows) -> Option<usize> {
        self.scans += 1;
        if self.scanner.notes_unwanted && self.scans > MAX_MISSES as usize + start / BYTES_PER_MISS
        {
            (self.scanner.notes_unwanted, self.misses) = (false, 0);
        }
        self.misses = (self.misses + 1) % RECORDS_WITHOUT_SHAPES;
        if self.misses <= MAX_MISSES {
            self.shape.restart(start);
            self.scanner.noting = Some(std::mem::take(&mut self.shape));
        }
        let mut row = rows.begin();
        let end = self.scanner.record(start, &mut row);
        if let Some(shape) = self.scanner.noting.take() {
            // An unfinished shape has no `End` step, so it matches no record.
            self.shape = shape;
            if let Some(end) = end {
                self.shape.note(
                    row.text.as_bytes(),
                    &self.scanner.structural,
                    end..end,
                    Kind::End,
                    UNUSED_SLOT,
                );
            }
        }
        self.scanner.tree.finish(row.cells);
        end
    }

    /// Reads an array from within its brackets, each element as a line. Gives whether the body
    /// ended before the array did.
    fn elements(&mut self, mut at: usize, lines: &mut Lines, rows: &mut Rows) -> bool {
        let bytes = rows.text().as_bytes();
        self.set_multiline(true);
        let is_open = loop {
            at = self.scanner.skip_space(at);
            match bytes.get(at) {
                None => break true,
                Some(b']') => break false,
                Some(b',') => at += 1,
                Some(_) => {
                    at = self.bracketed(at, lines.number(), rows);
                    lines.move_to(at, 1);
                }
            }
        };
        // The rest of the closing bracket's line is no line of its own.
        lines.move_to(if is_open { at } else { self.scanner.skip_space(at + 1) }, 0);
        self.set_multiline(false);
        is_open
    }

    /// Reads the object at `start`, if it is one that is laid out over many lines.
    fn indented_object(&mut self, start: usize, lines: &mut Lines, rows: &mut Rows) -> bool {
        let bytes = rows.text().as_bytes();
        let is_indented = extent::starts_indented_object(&bytes[start..]);
        if is_indented {
            self.set_multiline(true);
            let end = self.bracketed(start, lines.number(), rows);
            let end = self.scanner.skip_space(end);
            lines.move_to(end, memchr::memchr_iter(b'\n', &bytes[start..end]).count() as u32);
            self.set_multiline(false);
        }
        is_indented
    }

    /// Reads one value that ends by its brackets, and gives its end.
    #[inline(always)]
    fn bracketed(&mut self, start: usize, number: u32, rows: &mut Rows) -> usize {
        if let Some(end) = self.quick(start, rows) {
            rows.accept(Line::new(number, start..end));
            return end;
        }
        let end = match extent::value_end(rows.text().as_bytes(), start) {
            End::Closed(end) | End::Interrupted(end) => end,
            End::Open => rows.text().strip_suffix('\n').unwrap_or(rows.text()).len(),
        };
        let tree = self.scanner.tree;
        rows.read_line(Line::new(number, start..end), |range, row| {
            reference::read(tree, range, row)
        });
        end
    }

    /// A shape noted in one mode may hold line breaks that the other forbids.
    fn set_multiline(&mut self, multiline: bool) {
        self.scanner.multiline = multiline;
        self.shape.restart(0);
        self.misses = 0;
    }
}
