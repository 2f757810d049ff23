//! The fast path for a JSON record that has the same keys, in the same order, as the one before.
//!
//! All that lies between two values, such as `","status":`, is then a known literal. One vector
//! comparison checks it, and no key is searched for, hashed or looked up.

use std::ops::Range;

use super::scan::Scanner;
use crate::format::rows::{Row, Slot};
use crate::format::simd::{self, Block};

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
struct Step {
    head: Block,
    /// The bytes of `head` that are past the literal's end.
    ignored: u32,
    /// Where the literal lies in the body, for any part of it that `head` cannot hold.
    literal: Range<u32>,
    kind: Kind,
    slot: Slot,
}

#[derive(Default)]
pub struct Shape {
    steps: Vec<Step>,
    noted_to: usize,
}

impl Shape {
    /// Forgets the last record, to note the one at `start`.
    pub fn restart(&mut self, start: usize) {
        self.steps.clear();
        self.noted_to = start;
    }

    pub fn note(&mut self, bytes: &[u8], value: Range<usize>, kind: Kind, slot: Slot) {
        if self.steps.len() < MAX_STEPS {
            self.steps.push(Step {
                head: simd::padded(bytes, self.noted_to),
                ignored: u32::MAX << (value.start - self.noted_to).min(16),
                literal: self.noted_to as u32..value.start as u32,
                kind,
                slot,
            });
        }
        self.noted_to = value.end;
    }

    /// Reads the record at `at` if it has this shape, and gives its end.
    #[inline(always)]
    pub fn read(&self, scanner: &mut Scanner, mut at: usize, row: &mut Row) -> Option<usize> {
        let bytes = scanner.text.as_bytes();
        for step in &self.steps {
            let length = (step.literal.end - step.literal.start) as usize;
            if simd::equal(simd::window(bytes, at)?, &step.head) | step.ignored != u32::MAX
                || length > 16 && !step.has_same_rest(bytes, at, length)
            {
                return None;
            }
            at += length;
            at = match step.kind {
                Kind::String => scanner.string(at, step.slot, row)?,
                Kind::Bare => scanner.bare(at, step.slot, row)?,
                Kind::Opaque { depth } => scanner.opaque(at, step.slot, depth.into(), row)?,
                Kind::End => return Some(at),
            };
        }
        None
    }
}

impl Step {
    /// Compares a long literal after its head. The last block overlaps the one before it.
    #[inline(always)]
    fn has_same_rest(&self, bytes: &[u8], at: usize, length: usize) -> bool {
        let is_same = |offset| {
            let known = simd::window::<16>(bytes, self.literal.start as usize + offset);
            known == simd::window(bytes, at + offset)
        };
        is_same(length - 16) && (1..length / 16).all(|block| is_same(block * 16))
    }
}
