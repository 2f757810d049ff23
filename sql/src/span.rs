//! Spans of time, and sets of them.

use serde::{Deserialize, Serialize};

use crate::value::MICROS_PER_SECOND;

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

    /// The buckets of this width that it touches.
    #[must_use]
    pub fn in_buckets(self, width: i64) -> Self {
        Self { start: floor(self.start, width), end: ceil(self.end, width) }
    }

    /// The buckets of this width that lie wholly in it.
    #[must_use]
    pub fn whole_buckets(self, width: i64) -> Self {
        Self { start: ceil(self.start, width), end: floor(self.end, width) }
    }

    /// The least span that holds what is left of it without `other`.
    #[must_use]
    pub fn without(self, other: Self) -> Self {
        let sides = [
            Self { end: self.end.min(other.start), ..self },
            Self { start: self.start.max(other.end), ..self },
        ];
        sides.into_iter().filter(|side| !side.is_empty()).fold(Self::NONE, Self::union)
    }

    /// The second that holds this time.
    pub fn of_micros(micros: i64) -> Self {
        Self::bucket(micros.div_euclid(MICROS_PER_SECOND), 1)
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

/// Some seconds, as spans in order with gaps between them. To stay small it closes its narrowest gaps,
/// so it may hold seconds that were never put in, but never loses one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpanSet(Vec<Span>);

impl SpanSet {
    const MAX_SPANS: usize = 64;

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Span> {
        self.0.iter().copied()
    }

    /// Its parts that lie in `range`.
    pub fn within(&self, range: Span) -> impl DoubleEndedIterator<Item = Span> {
        self.iter().map(move |span| span.intersection(range)).filter(|span| !span.is_empty())
    }

    pub fn insert(&mut self, span: Span) {
        if span.is_empty() {
            return;
        }
        let touched = self.0.partition_point(|own| own.end < span.start)
            ..self.0.partition_point(|own| own.start <= span.end);
        let joined = self.0[touched.clone()].iter().copied().fold(span, Span::union);
        self.0.splice(touched, [joined]);
        if self.0.len() > Self::MAX_SPANS {
            let gap = |at: &usize| self.0[*at].start.saturating_sub(self.0[at - 1].end);
            let narrowest = (1..self.0.len()).min_by_key(gap).unwrap_or(1);
            self.0[narrowest - 1].end = self.0.remove(narrowest).end;
        }
    }

    pub fn remove(&mut self, span: Span) {
        let around = [Span { end: span.start, ..Span::ALL }, Span { start: span.end, ..Span::ALL }];
        *self = around.into_iter().flat_map(|side| self.within(side)).collect();
    }
}

impl Extend<Span> for SpanSet {
    fn extend<I: IntoIterator<Item = Span>>(&mut self, spans: I) {
        spans.into_iter().for_each(|span| self.insert(span));
    }
}

impl FromIterator<Span> for SpanSet {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut set = Self::default();
        set.extend(spans);
        set
    }
}

#[inline]
pub fn floor(value: i64, unit: i64) -> i64 {
    value.saturating_sub(value.rem_euclid(unit))
}

pub fn ceil(value: i64, unit: i64) -> i64 {
    floor(value.saturating_add(unit - 1), unit)
}

/// A time or a length in whole seconds, rounded up.
pub fn ceil_seconds(micros: i64) -> i64 {
    ceil(micros, MICROS_PER_SECOND) / MICROS_PER_SECOND
}

/// The greatest common divisor, of which zero is a multiple like any other number.
pub fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_stays_small_and_loses_nothing() {
        let mut rng = fastrand::Rng::with_seed(1);
        let seconds = Vec::from_iter((0..500).map(|_| rng.i64(0..5_000)));
        let few: SpanSet = seconds[..40].iter().map(|second| Span::bucket(*second, 1)).collect();
        let many: SpanSet = seconds.iter().map(|second| Span::bucket(*second, 1)).collect();
        for second in 0..5_000 {
            let holds = |set: &SpanSet| set.iter().any(|span| span.contains(second));
            assert_eq!(holds(&few), seconds[..40].contains(&second));
            assert!(holds(&many) || !seconds.contains(&second));
        }
        assert!(many.0.len() <= SpanSet::MAX_SPANS);
        assert!(many.0.windows(2).all(|pair| pair[0].end < pair[1].start));
    }
}
