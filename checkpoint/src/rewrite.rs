//! Writes what compaction makes of some segments: their merge, and its roll-ups.

use std::ops::Range;
use std::sync::Arc;

use cougar_aggregator::catalog::View;
use cougar_aggregator::segment::{Amender, Merge, Segment, Shape, Version, roll_ups};

use crate::pages::Pages;
use crate::progress::{Watched, share_read};
use crate::segment::{Layer, Shaped};
use crate::{Error, StoredSegment, Upload};

/// The part of a job that its merge is taken to be. Which roll-ups follow is known only afterwards.
const MERGE_PART: f64 = 0.6;

pub(crate) struct Rewrite<'a, 'u> {
    pub view: &'a View,
    pub merge: Merge,
    pub amender: &'a Amender,
    /// The version of the catalog that `amender` brings segments up to.
    pub as_of: u64,
    pub pages: &'a Arc<Pages>,
    pub upload: &'a mut Upload<'u>,
    /// The least that a roll-up must spare a query, in bytes read.
    pub min_saving: u64,
    pub check: &'a dyn Fn() -> Result<(), Error>,
    /// Is told how far the job has come, from 0 to 1.
    pub progress: &'a dyn Fn(f64),
}

pub(crate) fn lacks_roll_ups(segment: &StoredSegment, min_saving: u64) -> bool {
    let Layer { blob, summary } = &*segment.rows;
    summary.version == Version::Two
        && segment.shaped.is_none()
        && roll_ups::may_pay(summary.rows, blob.bytes, min_saving)
}

impl Rewrite<'_, '_> {
    /// `None` if no row is left.
    pub fn merge(&mut self, old: &[&StoredSegment]) -> Result<Option<StoredSegment>, Error> {
        let inputs = Vec::from_iter(old.iter().map(|it| self.amended(it)));
        let newest = old.iter().map(|segment| segment.newest()).max().unwrap_or_default();
        let (rows, _) = self.write(&self.merge.clone(), &inputs, newest, 0.0..MERGE_PART)?;
        let mut new = StoredSegment::new(rows);
        (new.as_of, new.tiers) = (self.as_of, self.merge.tiers.within(new.span()));
        let is_coarser = !new.tiers.is_empty();
        old.iter().for_each(|segment| new.tiers.merge(&segment.tiers));
        if lacks_roll_ups(&new, self.min_saving) {
            // The old roll-ups still have what retention, downsampling or an amendment has just taken.
            let keep = self.merge.keep;
            let is_whole = !is_coarser
                && old
                    .iter()
                    .all(|it| it.span().union(keep) == keep && !self.amender.is_due(it.as_of));
            new = self.roll_up(new, if is_whole { old } else { &[] }, MERGE_PART)?;
        }
        Ok((new.rows.summary.rows > 0).then_some(new))
    }

    pub fn amended(&self, segment: &StoredSegment) -> Arc<dyn Segment> {
        self.amender.segment(segment.as_of, segment.open(&segment.rows, self.pages))
    }

    /// Makes each roll-up from the fewest rows that cover it: the segment's own, or those of its `parts`.
    /// So much of the job is `done` already.
    pub fn roll_up(
        &mut self,
        mut segment: StoredSegment,
        parts: &[&StoredSegment],
        done: f64,
    ) -> Result<StoredSegment, Error> {
        self.upload.send()?;
        let rows = segment.open(&segment.rows, self.pages);
        let shapes = roll_ups::choose(self.view, &*rows, self.min_saving, &mut || (self.check)())?;
        // They were chosen by estimates, which may be too low.
        let (mut made, mut room) = (Vec::new(), segment.rows.blob.bytes / 2 * 3);
        let each = (1.0 - done) / shapes.len() as f64;
        for (number, shape) in shapes.into_iter().enumerate() {
            let [start, end] = [number, number + 1].map(|it| done + each * it as f64);
            let own = vec![(&segment, smallest(&segment.rows, &made, &shape))];
            let theirs = parts.iter().map(|it| (*it, smallest(&it.rows, it.shaped(), &shape)));
            let choices = [own, theirs.collect()].into_iter().filter(|it| !it.is_empty());
            let inputs =
                choices.min_by_key(|it| it.iter().map(|(_, it)| it.summary.rows).sum::<u64>());
            let inputs =
                inputs.iter().flatten().map(|(owner, layer)| owner.open(layer, self.pages));
            let (merge, inputs) = (self.merge.roll_up(&shape), Vec::from_iter(inputs));
            let (mut layer, has_repeats) =
                self.write(&merge, &inputs, segment.newest(), start..end)?;
            if has_repeats {
                let inputs = [segment.open(&layer, self.pages)];
                layer = self.write(&merge, &inputs, segment.newest(), end..end)?.0;
            }
            if let Some(left) = room.checked_sub(layer.blob.bytes) {
                room = left;
                made.push(Shaped { shape: Arc::new(shape), layer });
            }
        }
        made.sort_by_key(|it| it.layer.summary.rows);
        segment.shaped = Some(made.into());
        Ok(segment)
    }

    /// The new layer, and whether it has groups more than once. Writing it is this `part` of the job.
    fn write(
        &mut self,
        merge: &Merge,
        inputs: &[Arc<dyn Segment>],
        newest: i64,
        part: Range<f64>,
    ) -> Result<(Arc<Layer>, bool), Error> {
        // An input may be of this upload, and the cache may have no room for it.
        self.upload.send()?;
        let watched = inputs.iter().map(|it| Watched::new(&**it)).collect::<Result<Vec<_>, _>>()?;
        let inputs = Vec::from_iter(watched.iter().map(|it| it as &dyn Segment));
        let mut has_repeats = false;
        let layer = self.upload.layer(newest, |write| {
            let merged = merge.run(&inputs, &mut |piece| {
                (self.progress)(part.start + (part.end - part.start) * share_read(&watched));
                (self.check)().and_then(|()| write(piece))
            })?;
            has_repeats = merged.has_repeats;
            Ok(merged.summary)
        })?;
        Ok((layer, has_repeats))
    }
}

fn smallest<'a>(rows: &'a Arc<Layer>, roll_ups: &'a [Shaped], shape: &Shape) -> &'a Arc<Layer> {
    let covering = roll_ups.iter().filter(|it| it.shape.covers(shape)).map(|it| &it.layer);
    covering.min_by_key(|layer| layer.summary.rows).unwrap_or(rows)
}
