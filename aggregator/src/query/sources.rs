//! What a query reads, and which copy of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::QueryError;
use super::timeline::Timeline;
use crate::catalog::{Named, View};
use crate::segment::Source;
use crate::segment::fold::Scan;
use crate::span::{self, Span};

/// From which bucket on a view and its states have counted every event. Absent means all of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// Earlier buckets may be short.
    pub view: Option<i64>,
    /// States that were added later, by id. They are NULL in any row that merges an earlier bucket.
    pub states: BTreeMap<u64, i64>,
}

impl Coverage {
    /// Becomes the coverage of its own data and `other`'s together.
    pub fn merge(&mut self, other: &Self) {
        self.view = self.view.max(other.view);
        for (state, bound) in &other.states {
            self.states.entry(*state).and_modify(|own| *own = *bound.max(own)).or_insert(*bound);
        }
    }

    /// The latest of the bounds on the states of one measure of `view`.
    pub fn added_measure(&self, view: &View, measure: &Named) -> Option<i64> {
        let states = measure.expr.columns().into_iter().map(|state| view.states[state].id);
        states.filter_map(|id| self.states.get(&id).copied()).max()
    }
}

/// Covers the query's range with the coarsest copies whose buckets lie whole in one step, in the
/// range, and on one side of each of `cuts`.
pub(super) fn scans<'a>(
    sources: &'a [Source],
    timeline: &Timeline,
    cuts: impl Iterator<Item = i64>,
) -> Result<Vec<Scan<'a>>, QueryError> {
    let read = timeline.read;
    let mut edges: Vec<i64> =
        cuts.filter(|cut| read.contains(*cut)).chain([read.start, read.end]).collect();
    edges.sort_unstable();
    let mut scans = Vec::new();
    for source in sources.iter().filter(|source| source.span.overlaps(read)) {
        let mut left: Vec<Span> =
            edges.windows(2).map(|pair| Span { start: pair[0], end: pair[1] }).collect();
        for (width, roll_up) in source.roll_ups.iter().rev() {
            let held = Span {
                start: span::floor(source.span.start, *width),
                end: span::ceil(source.span.end, *width),
            };
            for range in std::mem::take(&mut left) {
                let whole = Span {
                    start: span::ceil(range.start, *width),
                    end: span::floor(range.end, *width),
                };
                if whole.overlaps(held) && timeline.cut_cleanly(*width, whole.intersection(held)) {
                    scans.push(Scan::new(roll_up.as_ref(), whole)?);
                    left.push(Span { start: range.start, end: whole.start });
                    left.push(Span { start: whole.end, end: range.end });
                } else {
                    left.push(range);
                }
            }
        }
        for range in left.into_iter().filter(|range| range.overlaps(source.span)) {
            scans.push(Scan::new(source.segment.as_ref(), range)?);
        }
    }
    Ok(scans)
}
