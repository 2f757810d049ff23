//! States that keep every value, and so may outgrow any block or any memory.
//!
//! Equal values have equal hashes, so a set can be stored, merged and counted one range of hashes at a time.

use xxhash_rust::xxh3::xxh3_64;

/// A range of the top 24 bits of the unseeded XXH3-64 of values' encodings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HashRange {
    pub start: u32,
    pub end: u32,
}

impl HashRange {
    pub(super) const BITS: u32 = 24;
    pub const ALL: Self = Self { start: 0, end: 1 << Self::BITS };

    #[inline]
    pub(super) fn hash(value: &[u8]) -> u32 {
        (xxh3_64(value) >> (u64::BITS - Self::BITS)) as u32
    }

    #[inline]
    pub(super) fn holds(self, value: &[u8]) -> bool {
        self == Self::ALL || (self.start..self.end).contains(&Self::hash(value))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    /// `None` if it has only one hash.
    pub fn first_half(self) -> Option<Self> {
        let end = self.start.midpoint(self.end);
        (end > self.start).then_some(Self { end, ..self })
    }

    /// The range that follows, `scale` times as wide. `None` after the last.
    pub fn next(self, scale: u32) -> Option<Self> {
        let end = (self.end + (self.end - self.start) * scale).min(Self::ALL.end);
        (end > self.end).then_some(Self { start: self.end, end })
    }
}

/// What [`States`](super::States) can also do when their growth is [unbounded](super::Growth::Unbounded).
pub trait Sets {
    /// The memory that the values take.
    fn value_bytes(&self) -> usize;

    /// Forgets the values outside `range`, and passes over them in what is merged from now on.
    fn keep_only(&mut self, range: HashRange);

    /// Counts the values and forgets them. A result includes that count, so none may come again.
    fn tally(&mut self);

    /// Stores a group as several states of about `bytes` each, which merge into it.
    fn store_in_parts(&self, group: u32, bytes: usize, write: &mut dyn FnMut(HashRange, &[u8]));
}
