//! The fast path for a JSON record that has the same keys, in the same order, as the one before.
//!
//! All that lies between two values, such as `","status":`, is then a known literal. One vector
//! comparison checks it, and no key is searched for, hashed or looked up. Measured on lines of
//! 275 bytes and 11 keys, decoding six columns takes 90 ns with this and 200 ns with `scan` alone.

use std::ops::Range;

use crate::format::rows::{Cell, Slot};
use crate::format::simd::{self, Block};
use crate::format::structural::StructuralIndex;

/// A record with more values than this has no shape.
const MAX_STEPS: usize = 1 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Its quotes belong to the literals around it.
    String,
    Bare,
    Opaque {
        depth: u8,
    },
    /// The literal that closes the record has no value after it.
    End,
}

/// A literal, and the value after it.
#[derive(Clone, Copy)]
pub struct Step {
    head: Block,
    /// The bytes of `head` that are past the literal's end.
    ignored: u32,
    pub kind: Kind,
    /// Where the literal lies in the body, for any part of it that `head` cannot hold.
    literal_at: usize,
    pub literal_bytes: usize,
    /// From the value's end to the next structural byte: 0 for a string, 1 for a number before `,"`.
    gap: usize,
    pub slot: Slot,
}

#[derive(Default)]
pub struct Shape {
    steps: Vec<Step>,
    noted_to: usize,
}

impl Shape {
    /// Clears the shape, to record that of the record at `start`.
    pub fn restart(&mut self, start: usize) {
        self.steps.clear();
        self.noted_to = start;
    }

    pub fn note(
        &mut self,
        bytes: &[u8],
        structural: &StructuralIndex,
        value: Range<usize>,
        kind: Kind,
        slot: Slot,
    ) {
        let literal_at = std::mem::replace(&mut self.noted_to, value.end);
        if self.steps.len() == MAX_STEPS {
            return;
        }
        let literal_bytes = value.start - literal_at;
        let gap = if kind == Kind::Bare { structural.next(value.end) - value.end } else { 0 };
        let (head, ignored) = (simd::padded(bytes, literal_at), u32::MAX << literal_bytes.min(16));
        self.steps.push(Step { head, ignored, kind, literal_at, literal_bytes, gap, slot });
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Whether the shape is complete, and has only scalar values.
    pub fn is_flat(&self) -> bool {
        self.steps.last().is_some_and(|step| step.kind == Kind::End)
            && !self.steps.iter().any(|step| matches!(step.kind, Kind::Opaque { .. }))
    }
}

/// Takes steps for as long as their values are strings with no escape or plain numbers. Gives the
/// first other step and the start of its value. It calls nothing, so its state stays in registers.
#[inline(never)]
pub fn read_plain<'a>(
    steps: &mut std::slice::Iter<'a, Step>,
    bytes: &[u8],
    structural: &StructuralIndex,
    mut at: usize,
    cells: &mut [Cell],
) -> Option<(&'a Step, usize)> {
    let mut rest = steps.clone();
    loop {
        let step = rest.next()?;
        if !step.has_literal(bytes, at) {
            return None;
        }
        let start = at + step.literal_bytes;
        let is_plain = if step.kind == Kind::String {
            at = structural.next(start);
            bytes.get(at) == Some(&b'"')
        } else if step.kind == Kind::Bare {
            // The next step depends only on the index, so the CPU checks the digits in parallel.
            at = structural.next(start).wrapping_sub(step.gap);
            simd::window(bytes, start).is_some_and(|it| is_plain_number(it, at.wrapping_sub(start)))
        } else {
            false
        };
        if !is_plain {
            *steps = rest;
            return Some((step, start));
        }
        *cells.get_mut(step.slot)? = Cell::new(start..at);
    }
}

/// Whether the first `length` bytes are all of a number with no sign or exponent.
#[inline(always)]
fn is_plain_number(block: &Block, length: usize) -> bool {
    if !(1..16).contains(&length) {
        return false;
    }
    let end = 1 << length;
    let others = simd::non_digits(block) & (2 * end - 1);
    let points = others ^ end;
    let has_leading_zero = (block[0] == b'0') & (others & 2 == 0);
    let may_be_points = simd::equal(block, &[b'.'; 16]) & (end / 2 - 1) & !1;
    // The byte after the number is checked as the next literal, and no literal starts with a byte that
    // could continue a number.
    (points & !may_be_points | points & points.wrapping_sub(1) == 0) & !has_leading_zero
}

impl Step {
    #[inline(always)]
    pub fn has_literal(&self, bytes: &[u8], at: usize) -> bool {
        simd::window(bytes, at).is_some_and(|it| simd::equal(it, &self.head) | self.ignored == !0)
            && (self.literal_bytes <= 16 || self.has_same_rest(bytes, at))
    }

    /// Compares a long literal after its head. The last block overlaps the one before it.
    #[inline(always)]
    fn has_same_rest(&self, bytes: &[u8], at: usize) -> bool {
        let is_same = |offset| {
            simd::window::<16>(bytes, self.literal_at + offset) == simd::window(bytes, at + offset)
        };
        let length = self.literal_bytes;
        is_same(length - 16) && (1..length / 16).all(|block| is_same(block * 16))
    }
}
