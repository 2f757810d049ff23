//! A cursor over the lines of a body, which numbers them.

use std::ops::Range;

/// Where a record lies in the text, without its line end, and its number from 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Line {
    pub number: u32,
    pub start: u32,
    pub end: u32,
}

impl Line {
    pub fn new(number: u32, range: Range<usize>) -> Self {
        Self { number, start: range.start as u32, end: range.end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

pub struct Lines<'a> {
    bytes: &'a [u8],
    at: usize,
    number: u32,
    /// Lines taken out of envelopes keep their envelope's number, and may hold line breaks.
    listed: Option<&'a [Line]>,
}

impl<'a> Lines<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0, number: 1, listed: None }
    }

    /// The given lines of `bytes`, in which each is followed by a newline.
    pub fn listed(bytes: &'a [u8], lines: &'a [Line]) -> Self {
        Self { listed: Some(lines), ..Self::new(bytes) }
    }

    pub fn numbered_from(self, number: u32) -> Self {
        Self { number, ..self }
    }

    pub fn is_listed(&self) -> bool {
        self.listed.is_some()
    }

    /// Where the next line starts, past any padding; `None` at the end.
    #[inline]
    pub fn start(&mut self) -> Option<usize> {
        if matches!(*self.bytes.get(self.at)?, 0 | 0xEF) {
            self.at += padding(&self.bytes[self.at..]);
        }
        (self.at < self.bytes.len()).then_some(self.at)
    }

    /// The next line's number.
    #[inline]
    pub fn number(&self) -> u32 {
        self.listed.and_then(<[Line]>::first).map_or(self.number, |line| line.number)
    }

    /// The rest of the current line, without moving on.
    #[inline]
    pub fn peek(&mut self) -> Option<Line> {
        let start = self.start()?;
        let end = match self.listed {
            Some(lines) => lines.first()?.end as usize,
            None => memchr::memchr(b'\n', &self.bytes[start..])
                .map_or(self.bytes.len(), |length| start + length),
        };
        let end = end - usize::from(end > start && self.bytes[end - 1] == b'\r');
        Some(Line::new(self.number(), start..end))
    }

    /// Takes the text up to `end` as a line, if a line ends there. This spares formats that find
    /// their own end a search for the newline.
    #[inline]
    pub fn take_line(&mut self, end: usize) -> Option<Line> {
        let next = match self.bytes[end..] {
            [b'\n', ..] | [b'\r'] => end + 1,
            [b'\r', b'\n', ..] => end + 2,
            [] => end,
            _ => return None,
        };
        if self.listed.and_then(<[Line]>::first).is_some_and(|line| next <= line.end as usize) {
            return None;
        }
        let line = Line::new(self.number(), self.at..end);
        self.move_to(next, 1);
        Some(line)
    }

    /// Moves on to `at`, which is `lines` lines further.
    #[inline]
    pub fn move_to(&mut self, at: usize, lines: u32) {
        self.at = at;
        self.number += lines;
        if let Some(listed) = &mut self.listed {
            while listed.first().is_some_and(|line| (line.end as usize) < at) {
                *listed = &listed[1..];
            }
        }
    }
}

impl Iterator for Lines<'_> {
    type Item = Line;

    #[inline]
    fn next(&mut self) -> Option<Line> {
        let line = self.peek()?;
        self.take_line(line.end as usize)
    }
}

/// The length of the NULs that `copytruncate` leaves before a line, and of the byte-order mark of
/// a file that was joined to another.
pub fn padding(bytes: &[u8]) -> usize {
    let nuls = bytes.iter().take_while(|byte| **byte == 0).count();
    nuls + if bytes[nuls..].starts_with("\u{feff}".as_bytes()) { 3 } else { 0 }
}

pub fn is_comment(trimmed_line: &[u8]) -> bool {
    matches!(trimmed_line, [b'#', ..] | [b'/', b'/', ..])
}

/// The length of `bytes` through its last newline.
pub fn whole_lines(bytes: &[u8]) -> usize {
    memchr::memrchr(b'\n', bytes).map_or(0, |at| at + 1)
}

/// The length of `bytes` through its first complete line that is neither blank nor a comment.
pub fn first_line_end(bytes: &[u8]) -> Option<usize> {
    let mut end = 0;
    bytes[..whole_lines(bytes)].split_inclusive(|byte| *byte == b'\n').find_map(|line| {
        end += line.len();
        let content = line[padding(line)..].trim_ascii_start();
        (!content.is_empty() && !is_comment(content)).then_some(end)
    })
}
