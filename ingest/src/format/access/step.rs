//! Reads one variable of an access log's line.

use std::ops::Range;

use super::layout::Kind;
use super::request;
use crate::format::rows::{Cell, RowBuilder, Slot, UNUSED_SLOT};
use crate::format::simd;

/// One variable, and the text that ends it.
pub struct Step {
    kind: Kind,
    pub is_quoted: bool,
    pub after: Vec<u8>,
    usual: Option<Usual>,
    pub slot: Slot,
    /// Method, path, query and protocol, if any of them is wanted from this variable.
    pub parts: Option<[Slot; 4]>,
}

/// The fast path for a value that needs no conversion: the text after it, as one word to compare.
struct Usual {
    stop: u8,
    after: u64,
    after_mask: u64,
}

/// The texts between variables are a byte or two, for which a call to `memcmp` is slow.
#[inline(always)]
pub fn starts_with(bytes: &[u8], text: &[u8]) -> bool {
    bytes.len() >= text.len() && text.iter().zip(bytes).all(|(a, b)| a == b)
}

impl Step {
    pub fn new(kind: Kind, before: &str, after: &str) -> Self {
        let is_quoted = before.ends_with('"') && after.starts_with('"');
        let stop = after.bytes().next().unwrap_or(b' ');
        let has_usual_form = match kind {
            Kind::Plain | Kind::Integer | Kind::Time(0) | Kind::Seconds(0) | Kind::Target => true,
            Kind::Prose | Kind::Request | Kind::Time(_) | Kind::List => stop != b' ',
            Kind::Seconds(_) | Kind::SecondsList | Kind::Query => false,
        };
        let usual = (has_usual_form && after.len() < 8).then(|| Usual {
            stop,
            after: u64::from_le_bytes(simd::padded(after.as_bytes(), 0)),
            after_mask: (1 << (8 * after.len())) - 1,
        });
        Self { kind, is_quoted, after: after.into(), usual, slot: UNUSED_SLOT, parts: None }
    }

    /// Reads the value at `start` and gives its end, if the first candidate for its end is the real
    /// one.
    #[inline(always)]
    pub fn read_usual(&self, start: usize, limit: usize, row: &mut RowBuilder) -> Option<usize> {
        let (bytes, usual) = (row.text.as_bytes(), self.usual.as_ref()?);
        let end = simd::find(bytes, start, limit, usual.stop, b'\\');
        let after = u64::from_le_bytes(*simd::window(bytes, end)?);
        if after & usual.after_mask != usual.after
            || after as u8 == b'\\'
            || end + self.after.len() > limit
        {
            return None;
        }
        if self.parts.is_some() {
            self.store(start..end, false, row);
        } else {
            let is_dash = (end == start + 1) & (bytes[start] == b'-');
            row.cells[self.slot] = if is_dash { Cell::NULL } else { Cell::new(start..end) };
        }
        Some(end)
    }

    /// Reads the value at `start`, and gives its end.
    #[inline(never)]
    pub fn read(&self, start: usize, limit: usize, row: &mut RowBuilder) -> Option<usize> {
        let (end, has_escapes) = self.find_end(row.text.as_bytes(), start, limit)?;
        self.store(start..end, has_escapes, row);
        Some(end)
    }

    /// Where the value at `start` ends, and whether it has escapes. An unquoted value ends at the
    /// literal text that the layout has after it.
    #[inline(always)]
    fn find_end(&self, bytes: &[u8], start: usize, limit: usize) -> Option<(usize, bool)> {
        if self.is_quoted {
            return simd::find_closing_quote(bytes, start, limit);
        }
        let mut at = start;
        let stop = match (self.after.first(), self.kind) {
            (Some(first), _) => *first,
            (None, Kind::Prose | Kind::Request) => return Some((limit, false)),
            // Further fields at the end of the line are ignored.
            (None, _) => b' ',
        };
        let mut inner_spaces = match self.kind {
            _ if stop != b' ' => 0,
            Kind::Time(spaces) => spaces,
            Kind::Request => 2,
            _ => 0,
        };
        loop {
            at = simd::find(bytes, at, limit, stop, stop);
            let rest = &bytes[at..limit];
            if rest.is_empty() {
                return self.after.is_empty().then_some((at, false));
            } else if matches!(self.kind, Kind::List | Kind::SecondsList) && stop == b' ' {
                // nginx separates servers with ", ", and groups of them with " : ".
                if rest.starts_with(b" : ") || at > start && bytes[at - 1] == b',' {
                    at += if rest.starts_with(b" : ") { 3 } else { 1 };
                    continue;
                }
            }
            if inner_spaces == 0 && starts_with(rest, &self.after) {
                return Some((at, false));
            }
            (at, inner_spaces) = (at + 1, inner_spaces.saturating_sub(1));
        }
    }

    #[inline(always)]
    fn store(&self, range: Range<usize>, has_escapes: bool, row: &mut RowBuilder) {
        let bytes = row.text.as_bytes();
        if self.slot == UNUSED_SLOT && self.parts.is_none() || bytes[range.clone()] == *b"-" {
            return;
        }
        let mut put = |slot: Slot, range: Option<Range<usize>>| {
            row.cells[slot] = match range {
                Some(range) if has_escapes => unescape(range, row),
                Some(range) => Cell::new(range),
                None => Cell::NULL,
            };
        };
        match (self.parts, self.kind) {
            (None, _) => {}
            (Some(slots), Kind::Request) => {
                let parts = request::split(bytes, range.clone());
                slots.into_iter().zip(parts).for_each(|(slot, part)| put(slot, part));
            }
            (Some([_, path_slot, query_slot, _]), _) => {
                let [path, query] = request::split_target(bytes, range.clone());
                put(path_slot, path);
                put(query_slot, query);
            }
        }
        match self.kind {
            Kind::Query => {
                put(
                    self.slot,
                    bytes[range.clone()].starts_with(b"?").then(|| range.start + 1..range.end),
                );
            }
            Kind::Seconds(power @ 1..) => {
                let count = &row.text[range];
                row.cells[self.slot] = row.formatted(format_args!("{count}e-{power}"));
            }
            Kind::SecondsList => row.cells[self.slot] = sum(range, row),
            _ => put(self.slot, Some(range)),
        }
    }
}

/// Undoes the escaping of quotes and backslashes, in Apache's way and in nginx's. Other escapes
/// stand for bytes that may not be text, and stay as written.
#[cold]
fn unescape(range: Range<usize>, row: &mut RowBuilder) -> Cell {
    const ESCAPES: [(&str, char); 4] = [("\"", '"'), ("\\", '\\'), ("x22", '"'), ("x5C", '\\')];
    let mut rest = &row.text[range];
    row.rewritten(|out| {
        while let Some((before, after)) = rest.split_once('\\') {
            let known = ESCAPES.into_iter().find(|(escape, _)| after.starts_with(escape));
            let (escape, letter) = known.unwrap_or(("", '\\'));
            out.push_str(before);
            out.push(letter);
            rest = &after[escape.len()..];
        }
        out.push_str(rest);
    })
}

/// The total of a list such as `0.010, - : 0.002`. Other text is left as it is, for conversion to
/// reject.
fn sum(range: Range<usize>, row: &mut RowBuilder) -> Cell {
    let list = &row.text[range.clone()];
    let mut times = list.split([',', ':']).map(str::trim).filter(|time| *time != "-").peekable();
    if times.peek().is_none() {
        return Cell::NULL;
    }
    if !list.contains([',', ':']) {
        return Cell::new(range);
    }
    match times.map(str::parse::<f64>).sum::<Result<f64, _>>() {
        Ok(total) => row.formatted(format_args!("{total:.6}")),
        Err(_) => Cell::new(range),
    }
}
