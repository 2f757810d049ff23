//! The stages between a body's text and its format, such as unwrapping and joining.
//!
//! Each takes records and hands on other records, a window at a time, so memory does not grow with the
//! body. A stage counts what it drops, as rejected or skipped, and the format counts the rest.

use super::labels::LabelTable;
use super::lines::{Line, Lines};
use super::rows::too_long;
use super::{Decoded, MAX_LINE_BYTES};

/// A window of this size stays in the second-level cache, and holds any table's header.
pub const WINDOW_BYTES: usize = 256 << 10;

/// Some records: the lines of `text`, unless they are listed.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub text: &'a str,
    pub listed: Option<Listed<'a>>,
}

/// Records that may hold line breaks, each followed by a newline, and a row of labels for each.
#[derive(Clone, Copy)]
pub struct Listed<'a> {
    pub lines: &'a [Line],
    pub labels: &'a LabelTable,
}

impl<'a> Window<'a> {
    pub fn of_lines(text: &'a str) -> Self {
        Self { text, listed: None }
    }

    pub fn lines(self) -> Lines<'a> {
        match self.listed {
            Some(listed) => Lines::listed(self.text.as_bytes(), listed.lines),
            None => Lines::new(self.text.as_bytes()),
        }
    }

    /// Begins a row of `labels` with those of the record at this index.
    pub fn copy_labels(self, index: usize, labels: &mut LabelTable) {
        match self.listed {
            Some(listed) => labels.copy_row(listed.labels, index),
            None => labels.begin_row(),
        }
    }
}

pub trait Stage {
    fn read(&mut self, window: Window, counts: &mut Decoded);

    /// The body has ended.
    fn finish(&mut self, _counts: &mut Decoded) {}
}

impl<S: Stage> Stage for &mut S {
    fn read(&mut self, window: Window, counts: &mut Decoded) {
        S::read(self, window, counts);
    }

    fn finish(&mut self, counts: &mut Decoded) {
        S::finish(self, counts);
    }
}

/// Gathers a stage's records into windows for the next.
pub struct Output<'a> {
    pub labels: LabelTable,
    text: String,
    lines: Vec<Line>,
    next: Box<dyn Stage + 'a>,
}

impl<'a> Output<'a> {
    pub fn new(labels: usize, next: Box<dyn Stage + 'a>) -> Self {
        Self { labels: LabelTable::new(labels), text: String::new(), lines: Vec::new(), next }
    }

    /// Adds the record whose row of labels was begun last.
    #[inline]
    pub fn push(&mut self, number: u32, record: &str, counts: &mut Decoded) {
        if record.len() > MAX_LINE_BYTES {
            return self.reject(number, record, too_long(), counts);
        }
        let start = self.text.len();
        self.text.push_str(record.strip_suffix('\n').unwrap_or(record));
        self.lines.push(Line::new(number, start..self.text.len()));
        self.text.push('\n');
        self.flush_if_full(counts);
    }

    /// Rejects the record whose row of labels was begun last.
    #[cold]
    pub fn reject(&mut self, number: u32, record: &str, reason: String, counts: &mut Decoded) {
        counts.reject(number, record, reason);
        self.labels.drop_row();
        self.flush_if_full(counts);
    }

    #[inline]
    pub fn flush_if_full(&mut self, counts: &mut Decoded) {
        if self.text.len() + size_of_val(&self.lines[..]) + self.labels.bytes() > WINDOW_BYTES {
            self.flush(counts);
        }
    }

    pub fn finish(&mut self, counts: &mut Decoded) {
        self.flush(counts);
        self.next.finish(counts);
    }

    fn flush(&mut self, counts: &mut Decoded) {
        if !self.lines.is_empty() {
            let listed = Some(Listed { lines: &self.lines, labels: &self.labels });
            self.next.read(Window { text: &self.text, listed }, counts);
        }
        self.text.clear();
        self.lines.clear();
        self.labels.clear();
    }
}
