//! A stretch of time.

use serde::{Deserialize, Serialize};

/// Seconds since the epoch, from `start` up to but not including `end`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub start: i64,
    pub end: i64,
}

impl Span {
    /// Holds nothing, and changes no union.
    pub const NONE: Self = Self { start: i64::MAX, end: i64::MIN };
    /// Holds every time in microseconds, with room to spare for arithmetic.
    pub const ALL: Self = Self { start: -1 << 48, end: 1 << 48 };

    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    pub fn seconds(self) -> i64 {
        self.end.saturating_sub(self.start).max(0)
    }

    #[inline]
    pub fn contains(self, second: i64) -> bool {
        self.start <= second && second < self.end
    }

    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    #[must_use]
    pub fn intersection(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    pub fn overlaps(self, other: Self) -> bool {
        !self.intersection(other).is_empty()
    }

    /// The bucket of this width that holds `second`.
    #[inline]
    pub fn bucket(second: i64, width: i64) -> Self {
        let start = floor(second, width);
        Self { start, end: start.saturating_add(width) }
    }
}

impl Default for Span {
    fn default() -> Self {
        Self::NONE
    }
}

#[inline]
pub fn floor(value: i64, unit: i64) -> i64 {
    value.saturating_sub(value.rem_euclid(unit))
}

pub fn ceil(value: i64, unit: i64) -> i64 {
    floor(value.saturating_add(unit - 1), unit)
}
