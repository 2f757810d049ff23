//! Keeps a view's segments few, rolled up, amended, downsampled, and within retention.
//!
//! Segments of like size are merged four or more at a time, so each row is rewritten a few times
//! in all. Large ones merge only within a day, so history settles into stretches of time that a query
//! can pass over and retention can drop whole. When nothing else is due, segments of version 1 are rewritten.

use std::collections::BTreeMap;

use cougar_aggregator::catalog::View;
use cougar_aggregator::downsample::Tiers;
use cougar_aggregator::segment::{Amendments, Merge, Version};
use cougar_aggregator::span::Span;
use cougar_sql::value::{MICROS_PER_SECOND, Value};

use crate::rewrite::{Rewrite, lacks_roll_ups};
use crate::{Checkpoints, Error, StoredSegment, Upload};

const MIN_MERGED: usize = 4;
const MAX_MERGED: usize = 12;
/// Bounds the time that one merge takes, and the size of a segment's index.
const MAX_MERGED_BYTES: u64 = 1 << 30;
/// A round is committed once it has written this much, so that little is lost if the node stops.
const ROUND_BYTES: u64 = 8 << 20;

pub struct Compactor<'a> {
    pub checkpoints: &'a Checkpoints,
    /// About how much memory a merge works in.
    pub table_bytes: usize,
    /// Segments below this are all of one size class. A roll-up must save a few times as much reading.
    pub small_bytes: u64,
    /// A merge is given up when this turns true.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// A view as one checkpoint has it. With parts of two, a state that only one of them has would be lost.
pub struct SavedView<'a> {
    pub view: &'a View,
    pub segments: &'a [StoredSegment],
    pub amendments: &'a Amendments,
    pub definitions_version: u64,
}

enum Job<'a> {
    Drop(Vec<&'a StoredSegment>),
    Merge(Vec<&'a StoredSegment>),
    RollUp(&'a StoredSegment),
}

/// The buckets of these segments that are too old to `keep`.
fn expired(view: &View, segments: &[&StoredSegment], keep: Span) -> Option<Span> {
    let held = segments.iter().map(|it| it.rows.summary.span).reduce(Span::union)?;
    let expired = Span { end: held.end.min(keep.start), ..held };
    (!expired.is_empty()).then(|| expired.in_buckets(view.bucket_seconds))
}

/// Jobs that are committed together. A commit rewrites the list of every view's segments, so with one for
/// each job, the bytes written would grow with the square of the number of views.
pub struct Round<'a> {
    compactor: &'a Compactor<'a>,
    upload: Upload<'a>,
    done: Vec<Done>,
}

struct Done {
    view: u64,
    view_name: String,
    old: Vec<StoredSegment>,
    new: Option<StoredSegment>,
    expired: Option<Span>,
}

impl Round<'_> {
    /// Does a view's most pressing job, and says whether there was one. Each view may have one a round.
    /// `progress` is told how far the job has come, from 0 to 1.
    pub fn step(
        &mut self,
        saved: &SavedView<'_>,
        now_micros: i64,
        progress: &dyn Fn(f64),
    ) -> Result<bool, Error> {
        let &SavedView { view, segments, amendments, definitions_version: as_of } = saved;
        let (compactor, keep, version) =
            (self.compactor, view.retained(now_micros), self.upload.version);
        let (amender, tiers) = (amendments.amender(view, view), view.tiers(now_micros));
        let mut merge = Merge::new(view, compactor.table_bytes);
        (merge.keep, merge.version, merge.tiers) = (keep, version, tiers.clone());
        let mut rewrite = Rewrite {
            view,
            merge,
            amender: &amender,
            as_of,
            pages: &compactor.checkpoints.pages,
            upload: &mut self.upload,
            min_saving: compactor.min_saving(),
            progress,
            check: &|| match (compactor.is_cancelled)() {
                true => Err(Error::Unavailable("the node is stopping".into())),
                false => Ok(()),
            },
        };
        let mut done = |old: Vec<&StoredSegment>, new, expired| {
            let (old, view_name) = (old.into_iter().cloned().collect(), view.name.clone());
            self.done.push(Done { view: view.id, view_name, old, new, expired });
        };
        // Amendments come first, since erased rows must leave the store soon. Most change few segments.
        let (due, mut job) =
            (Vec::from_iter(segments.iter().filter(|it| amender.is_due(it.as_of))), None);
        for &old in &due {
            (rewrite.check)()?;
            if amender.span(old.as_of, old.span()).is_empty() {
                done(vec![old], None, None);
            } else if rewrite.merge.would_amend(&*rewrite.amended(old))? {
                job = Some(Job::Merge(vec![old]));
                break;
            } else {
                done(vec![old], Some(StoredSegment { as_of, ..old.clone() }), None);
            }
        }
        if due.is_empty() {
            job = compactor.choose(segments, (keep, &tiers), version, now_micros);
        }
        let Some(job) = job else { return Ok(!due.is_empty()) };
        let (new, expired, old) = match job {
            Job::Drop(old) => (None, expired(view, &old, keep), old),
            Job::Merge(old) => (rewrite.merge(&old)?, expired(view, &old, keep), old),
            Job::RollUp(old) => (Some(rewrite.roll_up(old.clone(), &[], 0.0)?), None, vec![old]),
        };
        done(old, new, expired);
        Ok(true)
    }

    pub fn is_full(&self) -> bool {
        self.upload.bytes >= ROUND_BYTES
    }

    /// Returns the number of jobs.
    pub fn commit(self) -> Result<usize, Error> {
        if self.done.is_empty() {
            return Ok(0);
        }
        self.compactor.checkpoints.commit(self.upload, |contents, _| {
            for Done { view, old, new, expired, .. } in &self.done {
                // Meanwhile the view may have been dropped, or a merge that was in doubt may have landed.
                let Some(all) = contents.views.get_mut(view) else { continue };
                if old.iter().all(|old| all.iter().any(|segment| segment.is(old))) {
                    all.retain(|segment| !old.iter().any(|old| segment.is(old)));
                    all.extend(new.clone());
                    let bound = expired.map(|it| it.end).max(contents.expired.get(view).copied());
                    contents.expired.extend(bound.map(|bound| (*view, bound)));
                }
            }
        })?;
        for (view, span) in self.done.iter().filter_map(|it| Some((&it.view_name, it.expired?))) {
            let [from, to] = [span.start, span.end].map(|it| Value::Time(it * MICROS_PER_SECOND));
            tracing::info!(view, %from, %to, "retention has deleted buckets");
        }
        for Done { view_name: view, old, new, .. } in &self.done {
            let is_coarser = |new: &&StoredSegment| old.iter().all(|it| it.tiers != new.tiers);
            if let Some(new) = new.as_ref().filter(|new| !new.tiers.is_empty()).filter(is_coarser) {
                let before = Value::Time(new.tiers.end() * MICROS_PER_SECOND);
                tracing::info!(view, %before, "downsampling has merged buckets");
            }
        }
        Ok(self.done.len())
    }
}

impl Compactor<'_> {
    pub fn round(&self) -> Round<'_> {
        Round { compactor: self, upload: self.checkpoints.upload(), done: Vec::new() }
    }

    /// With the default `small_bytes`, about a quarter of a millisecond.
    fn min_saving(&self) -> u64 {
        4 * self.small_bytes
    }

    fn choose<'a>(
        &self,
        segments: &'a [StoredSegment],
        (keep, tiers): (Span, &Tiers),
        version: Version,
        now_micros: i64,
    ) -> Option<Job<'a>> {
        let span = StoredSegment::span;
        let expired: Vec<_> =
            segments.iter().filter(|segment| !span(segment).overlaps(keep)).collect();
        if !expired.is_empty() {
            return Some(Job::Drop(expired));
        }
        let half_expired = |segment: &&StoredSegment| {
            span(segment).intersection(keep).seconds() * 2 < span(segment).seconds()
        };
        let too_fine = |segment: &&StoredSegment| {
            let past = Span { end: Span::of_micros(now_micros).end, ..Span::ALL };
            tiers.are_due(span(segment).intersection(past), &segment.tiers)
        };
        let alone = || segments.iter().find(|it| half_expired(it) || too_fine(it));
        let merge = self.of_like_size(segments).or_else(|| Some(vec![alone()?]));
        if merge.is_some() || version == Version::One {
            return merge.map(Job::Merge);
        }
        let bare = segments.iter().find(|segment| lacks_roll_ups(segment, self.min_saving()));
        let outdated = segments.iter().filter(|segment| segment.version() != version);
        let outdated = outdated.max_by_key(|segment| segment.newest());
        bare.map(Job::RollUp).or(outdated.map(|segment| Job::Merge(vec![segment])))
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
}
