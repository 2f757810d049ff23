//! Downsampling: a view's older buckets are kept only at coarser widths.
//!
//! Scans and compaction both round a row's bucket down by the same [`Tiers`], so an answer does not depend on
//! how far compaction has come.

use cougar_sql::parse_duration;
use serde::{Deserialize, Serialize};

use crate::calendar::{DAY, Steps, spell};
use crate::span::{self, Span};

const HOUR: i64 = 3_600;

/// One `1h after 7d` of a view's option.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Downsample {
    pub bucket_seconds: i64,
    pub after_seconds: i64,
}

impl Downsample {
    /// Reads the whole option, for a view with buckets of this width.
    pub(crate) fn parse_all(text: &str, bucket_seconds: i64) -> Result<Vec<Self>, String> {
        let (mut all, mut last) = (Vec::new(), Self { bucket_seconds, after_seconds: -1 });
        for part in text.to_ascii_lowercase().split(',') {
            let (width, age) =
                part.split_once(" after ").ok_or("write '1h after 7d, 1d after 90d'")?;
            let [bucket_seconds, after_seconds] =
                [parse_duration(width)?, parse_duration(age)?].map(|it| it.as_secs() as i64);
            let (width, finer) = (width.trim(), spell(last.bucket_seconds));
            if bucket_seconds <= last.bucket_seconds || bucket_seconds % last.bucket_seconds != 0 {
                return Err(format!("{width} must be a larger multiple of the {finer} before it"));
            }
            // Each of a roll-up's hours and days is then within one bucket, or made of whole ones.
            if HOUR % bucket_seconds != 0
                && (bucket_seconds % HOUR != 0 || DAY % bucket_seconds != 0)
            {
                return Err(format!(
                    "a width divides an hour, or is whole hours that divide a day; {width} is neither"
                ));
            }
            if after_seconds <= last.after_seconds {
                return Err(format!("{width} must come after a longer time than {finer} does"));
            }
            last = Self { bucket_seconds, after_seconds };
            all.push(last);
        }
        Ok(all)
    }
}

/// Widths in ascending order, each with the second before which buckets are no finer.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tiers(Vec<(i64, i64)>);

impl Tiers {
    pub(crate) fn at(option: &[Downsample], now: i64) -> Self {
        let tier = |it: &Downsample| {
            (
                it.bucket_seconds,
                span::floor(now.saturating_sub(it.after_seconds), it.bucket_seconds),
            )
        };
        Self(option.iter().map(tier).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each width, with the second before which buckets are no finer.
    pub fn iter(&self) -> impl Iterator<Item = (i64, i64)> {
        self.0.iter().copied()
    }

    /// No bucket from here on is coarse.
    pub fn end(&self) -> i64 {
        self.0.iter().map(|(_, before)| *before).max().unwrap_or(i64::MIN)
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.extend(&other.0);
        self.0.sort_unstable_by_key(|(width, before)| (*width, std::cmp::Reverse(*before)));
        self.0.dedup_by_key(|(width, _)| *width);
    }

    /// What they do to the buckets that start in `span`.
    #[must_use]
    pub fn within(&self, span: Span) -> Self {
        let reached = self.0.iter().filter(|(_, before)| span.start < *before);
        Self(
            reached
                .map(|&(width, before)| (width, before.min(span::ceil(span.end, width))))
                .collect(),
        )
    }

    /// Whether to rewrite a segment with buckets in `span` that has had `done` applied. It waits until half of
    /// what is still fine is due, so that a large one is rewritten a few times and not every hour.
    pub fn are_due(&self, span: Span, done: &Self) -> bool {
        self.0.iter().any(|&(width, before)| {
            let as_coarse = done.0.iter().filter(|(own, _)| *own >= width).map(|(_, end)| *end);
            let fine = Span { start: as_coarse.fold(span.start, i64::max), ..span };
            let due = Span { end: fine.end.min(before), ..fine };
            !due.is_empty() && 2 * due.seconds() >= fine.seconds()
        })
    }

    #[inline]
    fn width_at(&self, second: i64) -> i64 {
        self.0.iter().rfind(|(_, before)| second < *before).map_or(1, |(width, _)| *width)
    }

    #[inline]
    pub fn floor(&self, second: i64) -> i64 {
        span::floor(second, self.width_at(second))
    }

    fn ceil(&self, second: i64) -> i64 {
        span::ceil(second, self.width_at(second))
    }

    /// The width of a coarse bucket that `second` lies inside, and not at the start of.
    pub fn cut_by(&self, second: i64) -> Option<i64> {
        let cuts =
            |(width, before): &&(i64, i64)| second < *before && second.rem_euclid(*width) != 0;
        self.0.iter().rfind(cuts).map(|(width, _)| *width).filter(|_| second > Span::ALL.start)
    }

    /// The fine buckets of those coarse ones that start in `range`.
    pub fn starting_in(&self, range: Span) -> Span {
        let round = |second| self.cut_by(second).map_or(second, |_| self.ceil(second));
        Span { start: round(range.start), end: round(range.end) }
    }

    /// The buckets that `range` touches.
    pub fn around(&self, range: Span) -> Span {
        if range.is_empty() {
            return range;
        }
        Span { start: self.floor(range.start), end: self.ceil(range.end) }
    }

    /// The buckets that lie wholly in `range`.
    pub fn inside(&self, mut range: Span) -> Span {
        while let Some(width) = self.cut_by(range.start) {
            range.start = span::ceil(range.start, width);
        }
        while let Some(width) = self.cut_by(range.end) {
            range.end = span::floor(range.end, width);
        }
        range
    }

    /// Where coarse buckets with `data` cannot follow the bounds of `range`, or the `steps`.
    pub(crate) fn warnings(
        &self,
        (range, data): (Span, Span),
        steps: Option<&Steps>,
        write: impl Fn(i64) -> String,
    ) -> Vec<String> {
        let mut warnings = Vec::new();
        for (width, before) in self.0.iter().rev().copied() {
            let data = data.in_buckets(width).intersection(Span { end: before, ..Span::ALL });
            let cause = || {
                format!("before {} the view keeps only buckets of {}", write(before), spell(width))
            };
            for bound in [range.start, range.end] {
                if self.cut_by(bound) == Some(width) && data.contains(bound) {
                    let [bound, read_as] = [bound, self.ceil(bound)].map(&write);
                    warnings
                        .push(format!("{}, so the bound {bound} was read as {read_as}", cause()));
                }
            }
            let read = data.intersection(self.starting_in(range));
            if !read.is_empty() && steps.is_some_and(|steps| !steps.cut_cleanly(width, read)) {
                warnings.push(format!(
                    "{}, and each counts whole in the step where it starts",
                    cause()
                ));
            }
        }
        warnings
    }
}
