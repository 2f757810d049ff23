//! Lines of `key=value` pairs, as Heroku and many Go programs write them.

use std::ops::Range;

use super::field::Field;
use super::lines::Lines;
use super::names::{KeyCache, Keys, Projection};
use super::options::{OWN_TIME, Options};
use super::rows::{Cell, RowBuilder, Rows, UNUSED_SLOT};
use super::{DecoderState, Format, simd};

struct Logfmt {
    slots: Keys,
    /// A joined record has its pairs in its first line, and a stack trace after that.
    reads_first_line: bool,
}

pub(super) fn build(options: &Options, projection: &Projection) -> Result<Box<dyn Format>, String> {
    let mut slots = Keys::default();
    projection.iter().for_each(|(name, slot)| slots.insert(name, slot));
    Ok(Box::new(Logfmt { slots, reads_first_line: options.get("record_start").is_some() }))
}

impl Format for Logfmt {
    fn read(&self, lines: &mut Lines, rows: &mut Rows, _: &mut DecoderState) -> Result<(), String> {
        let mut cache = KeyCache::default();
        let time_slot = self.slots.exact(OWN_TIME).unwrap_or(UNUSED_SLOT);
        rows.read_lines(lines, |mut line, row| {
            let text = row.text;
            if self.reads_first_line {
                line.end = simd::find(text.as_bytes(), line.start, line.end, b'\n', b'\n');
            }
            if let Some(length) = leading_time(&text.as_bytes()[line.clone()]) {
                row.cells[time_slot] = Cell::new(line.start..line.start + length);
                line.start += length;
            }
            let mut is_logfmt = false;
            pairs(text.as_bytes(), line, |key, value| {
                let key = Field { source: text, start: key.start, length: key.len() };
                let found = cache.find(&self.slots, 0, key);
                let slot = found.target(found.index, row.cells);
                is_logfmt |= slot != UNUSED_SLOT || value != Value::Bare;
                row.cells[slot] = match value {
                    _ if slot == UNUSED_SLOT => Cell::NULL,
                    Value::Bare => row.rewritten(|out| out.push_str("true")),
                    Value::Plain(range) => Cell::new(range),
                    Value::Escaped(range) => unescape(range, row),
                };
            })?;
            is_logfmt.then_some(()).ok_or_else(|| NO_PAIR.into())
        });
        Ok(())
    }
}

const NO_PAIR: &str = "the line has no key=value pair; check the stream's format";

#[derive(Debug, PartialEq)]
pub enum Value {
    /// The key stands alone.
    Bare,
    Plain(Range<usize>),
    /// Within quotes, with backslashes.
    Escaped(Range<usize>),
}

/// The length of the time that many loggers write before the pairs, with no key: `2024-03-05T10:00Z`
/// or `2024/03/05 10:00:00`.
#[inline(always)]
pub fn leading_time(line: &[u8]) -> Option<usize> {
    let [b'1' | b'2', _, _, _, b'-' | b'/', _, _, b'-' | b'/', _, _, b'T' | b' ', _, _, b':', ..] =
        line
    else {
        return None;
    };
    let end = simd::find(line, 13, line.len(), b' ', b'\t');
    (!line[..end].contains(&b'=')).then_some(end)
}

/// Calls `visit` with each key of `line` and its value.
#[inline(always)]
pub fn pairs(
    bytes: &[u8],
    line: Range<usize>,
    mut visit: impl FnMut(Range<usize>, Value),
) -> Result<(), String> {
    let (mut at, limit) = (line.start, line.end);
    if matches!(bytes[line].trim_ascii_start(), [b'#', ..] | [b'{', b'"', ..]) {
        return Err(NO_PAIR.into());
    }
    loop {
        at += bytes[at..limit].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        if at == limit {
            return Ok(());
        }
        let word_end = simd::find(bytes, at, limit, b' ', b'\t');
        let key = at..simd::find(bytes, at, word_end, b'=', b'=');
        at = word_end;
        let value = match bytes[key.end..word_end] {
            [] => Value::Bare,
            [_, b'"', ..] => {
                let start = key.end + 2;
                let (end, has_escapes) = simd::find_closing_quote(bytes, start, limit)
                    .ok_or_else(|| unclosed(&bytes[key.clone()]))?;
                at = end + 1;
                if has_escapes { Value::Escaped(start..end) } else { Value::Plain(start..end) }
            }
            _ => Value::Plain(key.end + 1..word_end),
        };
        visit(key, value);
    }
}

#[cold]
fn unclosed(key: &[u8]) -> String {
    let key = String::from_utf8_lossy(&key[..key.len().min(80)]);
    format!("{key}: its quote is never closed; is the line cut off?")
}

/// Undoes the escapes that logfmt shares with JSON. Any other backslash stays, as in `C:\data`.
fn unescape(range: Range<usize>, row: &mut RowBuilder) -> Cell {
    let mut rest = &row.text[range];
    row.rewritten(|out| {
        while let Some((before, after)) = rest.split_once('\\') {
            let coded = || {
                let digits = after.get(1..5).filter(|it| !it.starts_with('+'))?;
                char::from_u32(u32::from_str_radix(digits, 16).ok()?)
            };
            let (letter, length) = match after.as_bytes().first() {
                Some(byte @ (b'"' | b'\\')) => (char::from(*byte), 1),
                Some(b'n') => ('\n', 1),
                Some(b'r') => ('\r', 1),
                Some(b't') => ('\t', 1),
                Some(b'u') => coded().map_or(('\\', 0), |letter| (letter, 5)),
                _ => ('\\', 0),
            };
            out.push_str(before);
            out.push(letter);
            rest = &after[length..];
        }
        out.push_str(rest);
    })
}
