//! Splits delimited text into records and fields, by RFC 4180.
//!
//! It is written by hand because `csv-core` takes 113 ns to split a row of 11 fields that is split
//! and converted here in 90, and because it lets a stray quote swallow the lines after it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::format::simd;
use crate::format::structural::StructuralIndex;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: u8,
    /// Each delimiter has spaces after it, which are not part of the field.
    pub padded: bool,
}

/// A field within its quotes, if it has them.
#[derive(Debug, Clone)]
pub struct Piece {
    pub range: Range<usize>,
    pub has_doubled_quotes: bool,
}

/// Takes the fields of a record in order.
pub trait Visit {
    fn field(&mut self, index: usize, piece: Piece);

    /// After a stray quote, the record's fields come again from the first.
    fn restart(&mut self) {}
}

impl<F: FnMut(usize, Piece)> Visit for F {
    fn field(&mut self, index: usize, piece: Piece) {
        self(index, piece);
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    UnclosedQuote,
    TextAfterQuote,
}

/// A faulty record is one line long, so that the lines after it are still read.
pub struct Record {
    /// The record's bytes, without its line end.
    pub range: Range<usize>,
    pub next: usize,
    pub lines: u32,
    pub fields: usize,
    pub fault: Option<Fault>,
    /// More text could change it: it has no line end yet, or a quote that is still open.
    pub is_open: bool,
}

pub struct Splitter<'a> {
    bytes: &'a [u8],
    pub dialect: Dialect,
    structural: StructuralIndex,
    /// The end of the text that a stray quote ran over. Quotes before it may not span lines, which
    /// keeps parsing time linear.
    stray_until: usize,
}

impl<'a> Splitter<'a> {
    pub fn new(bytes: &'a [u8], dialect: Dialect) -> Self {
        Self {
            bytes,
            dialect,
            structural: StructuralIndex::new(bytes, dialect.delimiter, b'"'),
            stray_until: 0,
        }
    }

    /// Prepares to read records again that were read before.
    pub fn rewind(&mut self) {
        self.stray_until = 0;
    }

    /// The first `byte` or line end from `at` on, or the end of the text.
    #[inline(always)]
    fn find(&self, mut at: usize, byte: u8) -> usize {
        loop {
            at = self.structural.next(at);
            match self.bytes.get(at) {
                Some(found) if *found != byte && *found != b'\n' => at += 1,
                _ => return at,
            }
        }
    }

    /// Reads the record at `start`. Keeping `visit` inlined and faults apart saves 35 ns a row.
    #[inline(always)]
    pub fn record(&mut self, start: usize, visit: &mut impl Visit) -> Record {
        let limit = if start < self.stray_until { self.line_end(start) } else { self.bytes.len() };
        self.fields(start, limit, true, visit)
            .unwrap_or_else(|(fault, reached)| self.faulty_record(start, fault, reached, visit))
    }

    /// Reads the line at `start` again as if quotes meant nothing. `reached` is where the first attempt
    /// failed.
    #[cold]
    fn faulty_record(
        &mut self,
        start: usize,
        fault: Fault,
        reached: usize,
        visit: &mut impl Visit,
    ) -> Record {
        visit.restart();
        let limit = self.line_end(start);
        let before = memchr::memrchr(b'\n', &self.bytes[limit.min(reached)..reached]);
        self.stray_until = self.stray_until.max(before.map_or(0, |at| limit + at));
        let Ok(mut record) = self.fields(start, limit, false, visit) else {
            unreachable!("only quotes make faults")
        };
        record.is_open |= reached == self.bytes.len();
        // Most writers of TSV know nothing of quotes, so there a stray one is only text.
        record.fault = (self.dialect.delimiter != b'\t').then_some(fault);
        record
    }

    fn line_end(&self, start: usize) -> usize {
        let length = memchr::memchr(b'\n', &self.bytes[start..]);
        length.map_or(self.bytes.len(), |length| start + length)
    }

    #[inline(always)]
    fn fields(
        &self,
        start: usize,
        limit: usize,
        with_quotes: bool,
        visit: &mut impl Visit,
    ) -> Result<Record, (Fault, usize)> {
        let (bytes, Dialect { delimiter, padded, .. }) = (self.bytes, self.dialect);
        let (mut at, mut fields, mut lines) = (start, 0, 1);
        loop {
            while padded && bytes.get(at) == Some(&b' ') {
                at += 1;
            }
            let mut piece = Piece { range: at..at, has_doubled_quotes: false };
            let is_quoted = with_quotes && bytes.get(at) == Some(&b'"');
            if is_quoted {
                at = self.quoted(limit, &mut piece, &mut lines)?;
            } else {
                at = self.find(at, delimiter);
                piece.range.end = at;
            }
            fields += 1;
            if bytes.get(at) == Some(&delimiter) {
                visit.field(fields - 1, piece);
                at += 1;
                continue;
            }
            let end = at - usize::from(at > start && bytes[at - 1] == b'\r');
            piece.range.end = piece.range.end.min(end);
            visit.field(fields - 1, piece);
            let (next, is_open) = (bytes.len().min(at + 1), at == bytes.len());
            return Ok(Record { range: start..end, next, lines, fields, fault: None, is_open });
        }
    }

    /// Reads the quoted field at the start of `piece`, up to the delimiter or line end after it.
    #[inline(always)]
    fn quoted(
        &self,
        limit: usize,
        piece: &mut Piece,
        lines: &mut u32,
    ) -> Result<usize, (Fault, usize)> {
        let (bytes, Dialect { delimiter, .. }) = (self.bytes, self.dialect);
        piece.range.start += 1;
        let mut at = piece.range.start;
        loop {
            at = simd::find(bytes, at, limit, b'"', b'\n');
            match bytes[at..limit] {
                [] => return Err((Fault::UnclosedQuote, at)),
                [b'"', b'"', ..] => (piece.has_doubled_quotes, at) = (true, at + 1),
                [b'"', ..] => break,
                _ => *lines += 1,
            }
            at += 1;
        }
        piece.range.end = at;
        loop {
            at += 1;
            match bytes.get(at) {
                Some(byte) if *byte == delimiter || *byte == b'\n' => return Ok(at),
                None => return Ok(at),
                Some(b' ' | b'\r') => {}
                Some(_) if *lines > 1 => return Err((Fault::UnclosedQuote, at)),
                Some(_) => return Err((Fault::TextAfterQuote, at)),
            }
        }
    }

    /// The fields of the record at `start`, as text.
    pub fn strings(&mut self, start: usize) -> (Record, Vec<String>) {
        let (bytes, mut all) = (self.bytes, Vec::new());
        let record = self.record(start, &mut |index: usize, piece: Piece| {
            let text = String::from_utf8_lossy(&bytes[piece.range]);
            all.truncate(index);
            all.push(if piece.has_doubled_quotes {
                text.replace("\"\"", "\"")
            } else {
                text.into()
            });
        });
        (record, all)
    }
}
