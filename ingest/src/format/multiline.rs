//! `record_start`: joins each line that does not match to the record before it, as in a stack trace.

use regex::Regex;

use super::lines::is_comment;
use super::stage::{Output, Stage, Window};
use super::{Decoded, MAX_LINE_BYTES};

/// Counting these lines as an event would count twice a record that a rotation has cut.
const NO_START: &str = "these lines do not match record_start, and the record that they belong to \
    did not come with them";
const TOO_LONG: &str = "the record is over the limit of 1 MiB; check the stream's record_start";

pub struct Join<'a> {
    start: &'a Regex,
    output: Output<'a>,
    /// The number of the open record's first line, and whether that matched. Its labels are begun.
    first: Option<(u32, bool)>,
    record: String,
}

impl<'a> Join<'a> {
    pub fn new(start: &'a Regex, output: Output<'a>) -> Self {
        Self { start, output, first: None, record: String::new() }
    }

    fn close(&mut self, counts: &mut Decoded) {
        let Some((number, has_start)) = self.first.take() else { return };
        let record = self.record.trim_end_matches('\n');
        match has_start {
            false => self.output.reject(number, record, NO_START.into(), counts),
            true if self.record.len() > MAX_LINE_BYTES + 1 => {
                self.output.reject(number, record, TOO_LONG.into(), counts);
            }
            true => self.output.push(number, record, counts),
        }
        self.record.clear();
    }
}

impl Stage for Join<'_> {
    fn read(&mut self, window: Window, counts: &mut Decoded) {
        for (index, line) in window.lines().enumerate() {
            let text = &window.text[line.range()];
            let is_start = self.start.is_match(text);
            if is_start {
                self.close(counts);
            }
            if self.first.is_none() {
                let content = text.as_bytes().trim_ascii_start();
                if !is_start && (content.is_empty() || is_comment(content)) {
                    counts.skipped += 1;
                    continue;
                }
                window.copy_labels(index, &mut self.output.labels);
                self.first = Some((line.number, is_start));
            }
            // Enough is kept to show that it is too long.
            let room = (MAX_LINE_BYTES + 8).saturating_sub(self.record.len());
            if room > 0 {
                self.record.extend([&text[..text.floor_char_boundary(room)], "\n"]);
            }
        }
    }

    fn finish(&mut self, counts: &mut Decoded) {
        self.close(counts);
        self.output.finish(counts);
    }
}

/// Finds the lines that start a record, and that come after every line before them has begun. A split
/// container line is handed on when it ends, and so may come after a later one.
pub struct Starts<'a> {
    start: &'a Regex,
    latest: u32,
    pub numbers: Vec<u32>,
}

impl<'a> Starts<'a> {
    pub fn new(start: &'a Regex) -> Self {
        Self { start, latest: 0, numbers: Vec::new() }
    }
}

impl Stage for Starts<'_> {
    fn read(&mut self, window: Window, _: &mut Decoded) {
        for line in window.lines() {
            if line.number > self.latest && self.start.is_match(&window.text[line.range()]) {
                self.numbers.push(line.number);
            }
            self.latest = self.latest.max(line.number);
        }
    }
}
