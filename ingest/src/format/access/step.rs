//! Reads one variable of an access log's line.

use std::ops::Range;

use super::layout::{Kind, Variable};
use super::request;
use crate::format::rows::{Cell, RowBuilder, Slot, UNUSED_SLOT};
use crate::format::simd;

/// One variable, and the text that ends it.
pub struct Step {
    kind: Kind,
    pub is_quoted: bool,
    pub after: Vec<u8>,
    /// How often the first byte of `after` comes within the value.
    inner_stops: usize,
    /// A value that is no number is NULL. A client must not be able to hide a request with a bad header.
    is_lenient: bool,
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
    /// `is_text` if no column reads it as a number.
    pub fn new(variable: &Variable, before: &str, after: &str, is_text: bool) -> Self {
        let is_quoted = before.ends_with('"') && after.starts_with('"');
        let stop = after.bytes().next().unwrap_or(b' ');
        let (kind, is_lenient) =
            match variable.kind {
                Kind::Hexadecimal if is_text => (Kind::Plain, false),
                kind @ (Kind::Integer | Kind::SecondsList) if variable.is_free_text() => {
                    if is_text { (Kind::Plain, false) } else { (kind, true) }
                }
                kind => (kind, false),
            };
        let inner_stops = match &variable.time {
            Some(time) => time.count(stop),
            None if kind == Kind::Request && stop == b' ' => 2,
            None => 0,
        };
        let has_usual_form = match kind {
            _ if is_lenient || inner_stops > 0 => false,
            Kind::Plain | Kind::Integer | Kind::Time | Kind::Seconds(0) | Kind::Target => true,
            Kind::Prose | Kind::Request | Kind::List => stop != b' ',
            Kind::Seconds(_) | Kind::SecondsList | Kind::Query | Kind::Hexadecimal => false,
        };
        let usual = (has_usual_form && after.len() < 8).then(|| Usual {
            stop,
            after: u64::from_le_bytes(simd::padded(after.as_bytes(), 0)),
            after_mask: (1 << (8 * after.len())) - 1,
        });
        let (after, slot) = (after.into(), UNUSED_SLOT);
        Self { kind, is_quoted, after, inner_stops, is_lenient, usual, slot, parts: None }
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

    /// Stores a value that was found by other means.
    #[cold]
    pub fn put(&self, value: Range<usize>, row: &mut RowBuilder) {
        let has_escapes = self.is_quoted && row.text[value.clone()].contains('\\');
        self.store(value, has_escapes, row);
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
        let mut inner_stops = self.inner_stops;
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
            // `%e` pads a day with a space.
            let is_padding = self.kind == Kind::Time && at > start && bytes[at - 1] == b' ';
            if inner_stops == 0 && !is_padding && starts_with(rest, &self.after) {
                return Some((at, false));
            }
            (at, inner_stops) = (at + 1, inner_stops.saturating_sub(usize::from(!is_padding)));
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
            _ if self.is_lenient => {
                let text = &row.text[range.clone()];
                let is_number = text.parse::<i64>().is_ok()
                    || self.kind != Kind::Integer && text.parse().is_ok_and(f64::is_finite);
                row.cells[self.slot] = if is_number { Cell::new(range) } else { Cell::NULL };
            }
            Kind::SecondsList => row.cells[self.slot] = sum(range, row),
            Kind::Hexadecimal => {
                row.cells[self.slot] = match u64::from_str_radix(&row.text[range.clone()], 16) {
                    Ok(number) => row.formatted(number),
                    Err(_) => Cell::new(range),
                };
            }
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
