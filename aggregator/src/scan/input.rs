//! What a scan reads, and which copy of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Coverage, QueryError, Scan};
use crate::segment::fold::SegmentRange;
use crate::segment::slice::Slice;
use crate::segment::{RollUp, Segment, Source};
use crate::span::{self, Span};

/// A view's data at one position in the log of each partition.
pub struct Input {
    pub data: Data,
    /// Holds the start of every bucket in `data`.
    pub span: Span,
    pub coverage: Coverage,
    /// How it falls short of all that has been acknowledged.
    pub warnings: Vec<String>,
}

pub enum Data {
    Sources(Vec<Source>),
    /// What [`Stream::write_partial`](super::Stream::write_partial) made of the same scan on each node.
    Partials(Vec<Arc<dyn Segment>>),
}

impl Input {
    pub fn new(sources: Vec<Source>, coverage: Coverage) -> Self {
        let span = sources.iter().map(|source| source.span).fold(Span::NONE, Span::union);
        let span = Span { start: coverage.tiers.floor(span.start), ..span };
        Self { data: Data::Sources(sources), span, coverage, warnings: Vec::new() }
    }
}

/// Covers `read` with the smallest copies that can answer the scan: their buckets lie whole in one
/// step, in the range, and on one side of each of `cuts`.
pub(super) fn choose_ranges<'a>(
    sources: &'a [Source],
    (scan, read): (&Scan, Span),
    cuts: impl Iterator<Item = i64>,
) -> Result<Vec<SegmentRange<'a>>, QueryError> {
    let mut edges: Vec<i64> =
        cuts.filter(|cut| read.contains(*cut)).chain([read.start, read.end]).collect();
    edges.sort_unstable();
    let (mut ranges, mut wanted) = (Vec::new(), BTreeMap::new());
    let mut add = |segment: &'a dyn Segment, span| {
        let mut range = SegmentRange::new(segment, span, scan.view.keys.len())?;
        let slices = wanted.entry(range.keys.clone()).or_insert_with(|| {
            scan.pinned_keys(&range.keys).0.into_iter().map(Slice::with_prefix).collect()
        });
        range.wanted = Arc::clone(slices);
        ranges.push(range);
        Ok::<_, QueryError>(())
    };
    for source in sources.iter().filter(|source| source.span.overlaps(read)) {
        let mut left: Vec<Span> =
            edges.windows(2).map(|pair| Span { start: pair[0], end: pair[1] }).collect();
        for RollUp { bucket_seconds: width, shape, segment } in &source.roll_ups {
            left.retain(|range| range.overlaps(source.span));
            if left.is_empty() || shape.as_ref().is_some_and(|shape| !scan.is_answered_by(shape)) {
                continue;
            }
            let held = Span {
                start: span::floor(source.span.start, *width),
                end: span::ceil(source.span.end, *width),
            };
            let fits = |range| scan.steps.as_ref().is_none_or(|it| it.cut_cleanly(*width, range));
            for range in std::mem::take(&mut left) {
                let whole = Span {
                    start: span::ceil(range.start, *width),
                    end: span::floor(range.end, *width),
                };
                if whole.overlaps(held) && fits(whole.intersection(held)) {
                    add(segment.as_ref(), whole)?;
                    left.push(Span { start: range.start, end: whole.start });
                    left.push(Span { start: whole.end, end: range.end });
                } else {
                    left.push(range);
                }
            }
        }
        for range in left.into_iter().filter(|range| range.overlaps(source.span)) {
            add(source.segment.as_ref(), range)?;
        }
    }
    Ok(ranges)
}
