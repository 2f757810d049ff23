//! Keeps a view's segments few, rolled up, and within retention.
//!
//! Segments of like size are merged four or more at a time, so each row is rewritten a few times
//! in all. Large ones merge only within a day, so history settles into stretches of time that a query
//! can pass over and retention can drop whole.

use std::collections::BTreeMap;

use cougar_aggregator::catalog::View;
use cougar_aggregator::segment::{Merge, ROLL_UP_SECONDS, Segment};
use cougar_aggregator::span::Span;
use cougar_sql::value::{MICROS_PER_SECOND, Value};

use crate::segment::Layer;
use crate::{Checkpoints, Error, StoredSegment, Upload};

const MIN_MERGED: usize = 4;
const MAX_MERGED: usize = 12;
/// Bounds the time that one merge takes, and the size of a segment's index.
const MAX_MERGED_BYTES: u64 = 1 << 30;
/// A roll-up is made when it has at most one row for this many.
const MIN_ROLL_UP_GAIN: u64 = 3;

pub struct Compactor<'a> {
    pub checkpoints: &'a Checkpoints,
    /// About how much memory a merge works in.
    pub table_bytes: usize,
    /// Segments below this are all of one size class, and too small to roll up.
    pub small_bytes: u64,
    /// A merge is given up when this turns true.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

enum Job<'a> {
    Drop(Vec<&'a StoredSegment>),
    Merge(Vec<&'a StoredSegment>),
    RollUp(&'a StoredSegment, i64),
}

/// The buckets of these segments that are too old to `keep`.
fn expired(view: &View, segments: &[&StoredSegment], keep: Span) -> Option<Span> {
    let held = segments.iter().map(|it| it.rows.summary.span).reduce(Span::union)?;
    let expired = Span { end: held.end.min(keep.start), ..held };
    (!expired.is_empty()).then(|| expired.in_buckets(view.bucket_seconds))
}

impl Compactor<'_> {
    /// Does and commits the most pressing job, and says whether there was one. `view` and
    /// `segments` must be of one checkpoint, or a state that only one of them has would be lost.
    pub fn step(
        &self,
        view: &View,
        segments: &[StoredSegment],
        now_micros: i64,
    ) -> Result<bool, Error> {
        let keep = view.retained(now_micros);
        let Some(job) = self.choose(view, segments, keep) else { return Ok(false) };
        let mut upload = self.checkpoints.upload();
        let merge = Merge {
            states: &view.states,
            bucket_seconds: view.bucket_seconds,
            keep,
            table_bytes: self.table_bytes,
        };
        let expired = match &job {
            Job::Drop(old) | Job::Merge(old) => expired(view, old, keep),
            Job::RollUp(..) => None,
        };
        let (old, new) = match job {
            Job::Drop(old) => (old, None),
            Job::Merge(old) => {
                let merged = self.write(&mut upload, merge, &old)?;
                (old, (merged.summary.rows > 0).then(|| StoredSegment::new(merged)))
            }
            Job::RollUp(old, width) => {
                let mut new = old.clone();
                let roll_up = Merge { bucket_seconds: width, keep: Span::ALL, ..merge };
                new.roll_ups.insert(width, self.write(&mut upload, roll_up, &[old])?);
                (vec![old], Some(new))
            }
        };
        self.checkpoints.commit(upload, |contents, _| {
            // Meanwhile the view may have been dropped, or a merge that was in doubt may have landed.
            let Some(all) = contents.views.get_mut(&view.id) else { return };
            if old.iter().all(|old| all.iter().any(|segment| segment.is(old))) {
                all.retain(|segment| !old.iter().any(|old| segment.is(old)));
                all.extend(new);
                let bound = expired.map(|it| it.end).max(contents.expired.get(&view.id).copied());
                contents.expired.extend(bound.map(|bound| (view.id, bound)));
            }
        })?;
        if let Some(span) = expired {
            let [from, to] = [span.start, span.end].map(|it| Value::Time(it * MICROS_PER_SECOND));
            tracing::info!(view = view.name, %from, %to, "retention has deleted buckets");
        }
        Ok(true)
    }

    fn write(
        &self,
        upload: &mut Upload<'_>,
        merge: Merge<'_>,
        old: &[&StoredSegment],
    ) -> Result<Layer, Error> {
        let sources: Vec<_> = old.iter().map(|segment| self.checkpoints.source(segment)).collect();
        let segments: Vec<&dyn Segment> =
            sources.iter().map(|source| source.segment.as_ref()).collect();
        let newest = old.iter().map(|segment| segment.newest()).max().unwrap_or_default();
        upload.layer(newest, |write| {
            merge.run(&segments, |piece| match (self.is_cancelled)() {
                true => Err(Error::Unavailable("the node is stopping".into())),
                false => write(piece),
            })
        })
    }

    fn choose<'a>(
        &self,
        view: &View,
        segments: &'a [StoredSegment],
        keep: Span,
    ) -> Option<Job<'a>> {
        let span = |segment: &StoredSegment| segment.rows.summary.span;
        let expired: Vec<_> =
            segments.iter().filter(|segment| !span(segment).overlaps(keep)).collect();
        if !expired.is_empty() {
            return Some(Job::Drop(expired));
        }
        let half_expired = |segment: &&StoredSegment| {
            span(segment).intersection(keep).seconds() * 2 < span(segment).seconds()
        };
        let roll_up = |segment| Some(Job::RollUp(segment, self.missing_roll_up(view, segment)?));
        let merge =
            self.of_like_size(segments).or_else(|| Some(vec![segments.iter().find(half_expired)?]));
        merge.map(Job::Merge).or_else(|| segments.iter().find_map(roll_up))
    }

    /// The smallest segments of which there are enough to merge, neighbours in time.
    fn of_like_size<'a>(&self, segments: &'a [StoredSegment]) -> Option<Vec<&'a StoredSegment>> {
        /// With the default `small_bytes`, this class starts at 16 MiB.
        const FIRST_DAILY_CLASS: u32 = 4;
        let mut classes: BTreeMap<(u32, Option<i64>), Vec<&StoredSegment>> = BTreeMap::new();
        for segment in segments {
            let class = (segment.rows.blob.bytes / self.small_bytes).max(1).ilog(4);
            let day =
                (class >= FIRST_DAILY_CLASS).then(|| (segment.newest() - 1).div_euclid(86_400));
            classes.entry((class, day)).or_default().push(segment);
        }
        classes.into_values().find_map(|mut class| {
            class.sort_by_key(|segment| segment.newest());
            let mut bytes = 0;
            class.truncate(MAX_MERGED);
            class.retain(|segment| {
                bytes += segment.rows.blob.bytes;
                bytes <= MAX_MERGED_BYTES
            });
            (class.len() >= MIN_MERGED).then_some(class)
        })
    }

    fn missing_roll_up(&self, view: &View, segment: &StoredSegment) -> Option<i64> {
        let Layer { blob, summary } = &segment.rows;
        let mut finer_rows = summary.rows;
        for (width, rows) in ROLL_UP_SECONDS.into_iter().zip(summary.rolled_up_rows) {
            let pays = blob.bytes >= self.small_bytes
                && width > view.bucket_seconds
                && width % view.bucket_seconds == 0
                && summary.span.seconds() * 2 >= width
                && rows * MIN_ROLL_UP_GAIN <= finer_rows;
            if pays && !segment.roll_ups.contains_key(&width) {
                return Some(width);
            } else if pays {
                finer_rows = rows;
            }
        }
        None
    }
}
