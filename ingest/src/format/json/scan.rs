//! Reads a JSON object whose keys come in any order, and notes its [`Shape`] for the next one.
//!
//! It accepts only what `reference` accepts, with the same fields, and gives `None` for the rest
//! and for rare forms (an escape in a key, a pointer into a long array).

use jiter::Jiter;

use super::shape::{Kind, Shape, read_plain};
use super::tree::{ROOT, Tree, UNKNOWN};
use super::{MAX_DEPTH, skip};
use crate::format::field::Field;
use crate::format::names::{Found, KeyCache};
use crate::format::rows::{Cell, RowBuilder, Slot, UNUSED_SLOT};
use crate::format::simd;
use crate::format::structural::StructuralIndex;

/// Each method takes the place where something starts, and gives the place after it.
pub struct Scanner<'a> {
    pub tree: &'a Tree,
    pub text: &'a str,
    /// Whether a record may span lines.
    pub multiline: bool,
    /// The shape being noted, if one is.
    pub noting: Option<Shape>,
    /// Whether a shape spells out the keys of objects that no column wants. That is the fastest way over
    /// them, unless their keys vary, as a request's headers do.
    pub notes_unwanted: bool,
    pub structural: StructuralIndex,
    keys: KeyCache,
    tape: Vec<u8>,
}

impl<'a> Scanner<'a> {
    pub fn new(tree: &'a Tree, text: &'a str) -> Self {
        let (keys, tape) = Default::default();
        let structural = StructuralIndex::new(text.as_bytes(), b'"', b'\\');
        Self {
            tree,
            text,
            multiline: false,
            noting: None,
            notes_unwanted: true,
            structural,
            keys,
            tape,
        }
    }

    /// Reads the record at `at` if it has this shape, and gives its end.
    #[inline(always)]
    pub fn record_of_shape(
        &mut self,
        shape: &Shape,
        mut at: usize,
        row: &mut RowBuilder,
    ) -> Option<usize> {
        let mut steps = shape.steps().iter();
        loop {
            let step;
            (step, at) =
                read_plain(&mut steps, self.text.as_bytes(), &self.structural, at, row.cells)?;
            at = match step.kind {
                Kind::End => return Some(at),
                Kind::String => self.escaped_string(at, step.slot, row)?,
                Kind::Bare => self.bare(at, step.slot, row)?,
                Kind::Opaque { depth } => self.opaque(at, step.slot, depth.into(), row)?,
            };
        }
    }

    pub fn record(&mut self, at: usize, row: &mut RowBuilder) -> Option<usize> {
        let at = self.expect(at, b'{')?;
        self.members(at, Found { index: ROOT, exact: true }, 1, row)
    }

    /// Reads an object's members. `at` is just after its opening brace.
    fn members(
        &mut self,
        at: usize,
        object: Found,
        depth: usize,
        row: &mut RowBuilder,
    ) -> Option<usize> {
        let (text, nodes) = (self.text, &self.tree.nodes);
        let bytes = text.as_bytes();
        let Some(mut start) = self.expect(at, b'"') else { return self.expect(at, b'}') };
        loop {
            let end = self.structural.next(start);
            let mut at = match simd::window(bytes, end) {
                Some(b"\":") => end + 2,
                Some([b'"', _]) => self.expect(end + 1, b':')?,
                _ => return None,
            };
            let key = Field { source: text, start, length: end - start };
            let found = match object.index {
                UNKNOWN => Found::default(),
                index => self.keys.find(&nodes[index].children, index, key).within(object),
            };
            at = self.value(self.skip_space(at), found, depth + 1, row)?;
            start = match simd::window(bytes, at) {
                Some(b",\"") => at + 2,
                _ => match self.expect(at, b',') {
                    Some(at) => self.expect(at, b'"')?,
                    None => return self.expect(at, b'}'),
                },
            };
        }
    }

    /// Reads a short array that a column points into. `at` is just after its opening bracket.
    #[inline(never)]
    fn elements(
        &mut self,
        mut at: usize,
        array: Found,
        depth: usize,
        row: &mut RowBuilder,
    ) -> Option<usize> {
        if let Some(end) = self.expect(at, b']') {
            return Some(end);
        }
        for index in ["0", "1", "2", "3", "4", "5", "6", "7"] {
            let found = self.tree.nodes[array.index].children.find(index).within(array);
            let end = self.value(self.skip_space(at), found, depth + 1, row)?;
            let Some(next) = self.expect(end, b',') else { return self.expect(end, b']') };
            at = next;
        }
        None
    }

    #[inline(always)]
    fn value(
        &mut self,
        at: usize,
        found: Found,
        depth: usize,
        row: &mut RowBuilder,
    ) -> Option<usize> {
        let slot = found.target(self.tree.nodes[found.index].slot, row.cells);
        let (kind, span) = match *self.text.as_bytes().get(at)? {
            b'"' => (Kind::String, at + 1..self.string(at + 1, slot, row)?),
            b'{' | b'[' => return self.container(at, found, slot, depth, row),
            _ => (Kind::Bare, at..self.bare(at, slot, row)?),
        };
        let end = span.end + usize::from(kind == Kind::String);
        if let Some(shape) = &mut self.noting {
            shape.note(self.text.as_bytes(), &self.structural, span, kind, slot);
        }
        Some(end)
    }

    #[inline(never)]
    fn container(
        &mut self,
        at: usize,
        found: Found,
        slot: Slot,
        depth: usize,
        row: &mut RowBuilder,
    ) -> Option<usize> {
        let is_object = self.text.as_bytes()[at] == b'{';
        let has_children = !self.tree.nodes[found.index].children.is_empty();
        if depth > MAX_DEPTH {
            return None;
        } else if has_children && !is_object {
            return (slot == UNUSED_SLOT).then(|| self.elements(at + 1, found, depth, row))?;
        }
        let is_spelt_out = self.notes_unwanted && self.noting.is_some();
        if is_object && slot == UNUSED_SLOT && (has_children || is_spelt_out) {
            return self.members(at + 1, found, depth, row);
        }
        if has_children {
            // Columns read both this value and fields inside it, which a shape cannot express.
            self.noting = None;
            let end = self.members(at + 1, found, depth, row)?;
            row.cells[slot] = Cell::new(at..end);
            return Some(end);
        }
        let end = self.opaque(at, slot, depth, row)?;
        if let Some(shape) = &mut self.noting {
            shape.note(
                self.text.as_bytes(),
                &self.structural,
                at..end,
                Kind::Opaque { depth: depth as u8 },
                slot,
            );
        }
        Some(end)
    }

    /// Skips an object or array that has no projected field inside it.
    #[inline(never)]
    fn opaque(
        &self,
        start: usize,
        slot: Slot,
        depth: usize,
        row: &mut RowBuilder,
    ) -> Option<usize> {
        let bytes = self.text.as_bytes();
        matches!(bytes.get(start)?, b'{' | b'[').then_some(())?;
        let end = skip::value_end(bytes, &self.structural, start, depth, |at| self.skip_space(at))?;
        row.cells[slot] = Cell::new(start..end);
        Some(end)
    }

    /// Reads a string from just after its opening quote, and gives the place of its closing one.
    #[inline(always)]
    pub fn string(&mut self, start: usize, slot: Slot, row: &mut RowBuilder) -> Option<usize> {
        let end = self.structural.next(start);
        if self.text.as_bytes().get(end) != Some(&b'"') {
            return self.escaped_string(start, slot, row);
        }
        row.cells[slot] = Cell::new(start..end);
        Some(end)
    }

    #[inline(never)]
    pub fn escaped_string(
        &mut self,
        start: usize,
        slot: Slot,
        row: &mut RowBuilder,
    ) -> Option<usize> {
        if slot == UNUSED_SLOT {
            return Some(skip::string_end(self.text.as_bytes(), &self.structural, start)? - 1);
        }
        let quoted = &self.text.as_bytes()[start - 1..];
        let mut json = Jiter::with_tape(quoted, std::mem::take(&mut self.tape));
        let text = json.next_str().ok()?;
        row.cells[slot] = row.rewritten(|out| out.push_str(text));
        let end = start + json.current_index() - 2;
        self.tape = json.into_tape();
        Some(end)
    }

    /// A number, `true`, `false` or `null`.
    #[inline(always)]
    pub fn bare(&mut self, start: usize, slot: Slot, row: &mut RowBuilder) -> Option<usize> {
        let (end, cell) = bare_value(self.text.as_bytes(), start)?;
        row.cells[slot] = cell;
        Some(end)
    }

    #[inline(always)]
    fn expect(&self, at: usize, byte: u8) -> Option<usize> {
        let at = self.skip_space(at);
        (self.text.as_bytes().get(at) == Some(&byte)).then_some(at + 1)
    }

    #[inline(always)]
    pub fn skip_space(&self, mut at: usize) -> usize {
        while let Some(&byte @ ..=b' ') = self.text.as_bytes().get(at)
            && (matches!(byte, b' ' | b'\t') || self.multiline && matches!(byte, b'\n' | b'\r'))
        {
            at += 1;
        }
        at
    }
}

/// The end and the cell of the number, `true`, `false` or `null` at `start`.
#[inline(always)]
pub fn bare_value(bytes: &[u8], start: usize) -> Option<(usize, Cell)> {
    match simd::window(bytes, start).and_then(plain_number_length) {
        Some(length) => Some((start + length, Cell::new(start..start + length))),
        None => other_bare(bytes, start),
    }
}

/// A number with no exponent that ends within `block`: one mask gives both runs of digits. It is two
/// vectors long because a float that is printed in full has up to 20 digits.
#[inline(always)]
fn plain_number_length(block: &[u8; 32]) -> Option<usize> {
    let mut structural = simd::non_digits_of_pair(block);
    let mut first = 0;
    if block[0] == b'-' {
        (first, structural) = (1, structural & !1);
    }
    let mut length = structural.trailing_zeros() as usize;
    if length == first || (block[first] == b'0') & (length > first + 1) {
        return None;
    }
    if *block.get(length)? == b'.' {
        let point = length;
        length = (structural & (structural - 1)).trailing_zeros() as usize;
        (length > point + 1).then_some(())?;
    }
    (*block.get(length)? | 0x20 != b'e').then_some(length)
}

#[inline(never)]
fn other_bare(bytes: &[u8], start: usize) -> Option<(usize, Cell)> {
    let rest = bytes.get(start..)?;
    let length = match rest {
        [b'n', b'u', b'l', b'l', ..] => return Some((start + 4, Cell::NULL)),
        [b't', b'r', b'u', b'e', ..] => 4,
        [b'f', b'a', b'l', b's', b'e', ..] => 5,
        [b'-' | b'0'..=b'9', ..] => Jiter::new(rest).next_number_bytes().ok()?.len(),
        _ => return None,
    };
    Some((start + length, Cell::new(start..start + length)))
}
