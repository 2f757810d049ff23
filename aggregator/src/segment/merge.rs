//! Merges segments into one, for compaction and roll-ups.

use std::sync::Arc;

use cougar_sql::expr::Expr;
use cougar_sql::measure::HashRange;
use cougar_sql::value::DataType;

use super::fold::{Fold, Folder, SegmentRange};
use super::packing::Codec;
use super::regroup::{Buckets, Regroup};
use super::slice::Slice;
use super::writer::{Write, Writer};
use super::{Amendment, ReadError, Segment, Shape, Summary, Version};
use crate::catalog::View;
use crate::downsample::Tiers;
use crate::key;
use crate::span::{self, Span};
use crate::table::{Schema, Table};

#[derive(Clone)]
pub struct Merge {
    /// Of the result. A state that a segment lacks is empty there.
    pub(super) schema: Arc<Schema>,
    /// Of the view's own rows.
    key_types: Vec<DataType>,
    bucket_seconds: i64,
    pub(super) sketch_codec: Codec,
    /// Buckets that start outside this are dropped.
    pub keep: Span,
    pub tiers: Tiers,
    /// About how much memory to work in.
    pub table_bytes: usize,
    /// Version 1 has no room for a roll-up.
    pub version: Version,
}

pub struct Merged {
    pub summary: Summary,
    /// A roll-up's table did not fit in memory, so groups are there more than once. Merging the result
    /// alone joins them.
    pub has_repeats: bool,
}

impl Merge {
    /// Keeps all of a view.
    pub fn new(view: &View, table_bytes: usize) -> Self {
        Self::of(Arc::new(Schema::of(view)), table_bytes)
    }

    pub(super) fn of(schema: Arc<Schema>, table_bytes: usize) -> Self {
        let (key_types, bucket_seconds) = (schema.key_types(), schema.bucket_seconds);
        let (sketch_codec, keep, version) = (Codec::Zstd, Span::ALL, Version::Two);
        let tiers = Tiers::default();
        Self { schema, key_types, bucket_seconds, sketch_codec, keep, tiers, table_bytes, version }
    }

    /// The same, into a coarser shape. Each segment that it is given must cover that.
    #[must_use]
    pub fn roll_up(&self, shape: &Shape) -> Self {
        let kept = self.schema.states.iter().filter(|(id, _)| !shape.left_out.contains(id));
        let schema = Schema {
            keys: shape.keys.iter().map(|place| self.schema.keys[*place]).collect(),
            bucket_seconds: shape.bucket_seconds,
            states: kept.cloned().collect(),
        };
        Self { schema: Arc::new(schema), keep: Span::ALL, tiers: Tiers::default(), ..self.clone() }
    }

    /// Whether the segment's amendment changes any of its rows. It reads only keys to find out.
    pub fn would_amend(&self, segment: &dyn Segment) -> Result<bool, ReadError> {
        SegmentRange::new(segment, Span::ALL, self.key_types.len())?.is_amended(&self.key_types)
    }

    /// Hands the merged segment's bytes to `write`, a piece at a time. While it has none, it hands over an
    /// empty piece now and then, so that `write` can stop it.
    pub fn run<E: From<ReadError>>(
        &self,
        segments: &[&dyn Segment],
        write: Write<'_, E>,
    ) -> Result<Merged, E> {
        let (keys, width) = (&self.schema.keys, self.schema.bucket_seconds);
        let ranges =
            segments.iter().map(|it| SegmentRange::new(*it, self.keep, self.key_types.len()));
        let ranges = ranges.collect::<Result<Vec<_>, _>>()?;
        // Rows that differ in this many leading keys never merge.
        let is_kept = |at: &usize| ranges.iter().all(|it| it.keys.get(*at) == Some(&keys[*at].0));
        let leading = &self.schema.key_types()[..(0..keys.len()).take_while(is_kept).count()];
        let has_same_keys = ranges.iter().all(|range| range.keys.len() == leading.len());
        let has_same_groups = has_same_keys
            && !segments.iter().filter_map(|it| it.amendment()).any(Amendment::reorders)
            && ranges.iter().all(|range| {
                let header = range.index.header.as_ref();
                header.map_or(self.bucket_seconds, |header| header.bucket_seconds) == width
            });
        let regroup = Regroup {
            key_types: self.key_types.clone(),
            filter: None,
            by: keys.iter().map(|(place, data_type)| Expr::column(*place, *data_type)).collect(),
            tiers: self.tiers.clone(),
            buckets: Buckets::Seconds(width),
        };
        let fold = Fold::new(ranges, regroup, self.schema.clone())?;
        let slices = fold.slices(self.table_bytes, |(key, bucket)| match has_same_keys {
            true => (key, span::floor(self.tiers.floor(bucket), width)),
            false => (key::prefix(key, leading).unwrap_or_default(), i64::MIN),
        });
        let mut writer = Writer::new(&self.schema, self.version, self.sketch_codec);
        let mut has_repeats = false;
        for slice in &slices {
            if has_same_groups {
                self.join(&fold, slice, &mut writer, write)?;
            } else {
                has_repeats |= self.coarsen(&fold, slice, &mut writer, write)?;
            }
        }
        Ok(Merged { summary: writer.finish(write)?, has_repeats })
    }

    /// A slice is small unless a set in it is large, and then it takes a pass for each range of hashes.
    fn join<E: From<ReadError>>(
        &self,
        fold: &Fold<'_>,
        slice: &Slice,
        writer: &mut Writer,
        write: Write<'_, E>,
    ) -> Result<(), E> {
        let set_bytes = if self.version == Version::One { usize::MAX } else { self.table_bytes };
        let (visits, mut next) = (fold.visits(slice), Some(HashRange::ALL));
        while let Some(hashes) = next {
            let mut folder = Folder::new(fold, Table::for_storing(&self.schema), set_bytes);
            folder.keep_only(hashes);
            folder.add_all(&visits, &mut |_| write(&[]))?;
            writer.add(&[&folder.table], folder.hashes, write)?;
            next = folder.next_hashes();
        }
        Ok(())
    }

    /// A slice may have any number of groups, so the table is written whenever it fills. Says if it did.
    fn coarsen<E: From<ReadError>>(
        &self,
        fold: &Fold<'_>,
        slice: &Slice,
        writer: &mut Writer,
        write: Write<'_, E>,
    ) -> Result<bool, E> {
        let empty = || Folder::new(fold, Table::new(&self.schema), usize::MAX);
        let (mut folder, mut has_filled) = (empty(), false);
        for visit in fold.visits(slice) {
            if folder.table.heap_bytes() > 2 * self.table_bytes {
                writer.add(&[&folder.table], HashRange::ALL, write)?;
                (folder, has_filled) = (empty(), true);
            }
            folder.add(&visit, &mut |_| write(&[]))?;
        }
        writer.add(&[&folder.table], HashRange::ALL, write)?;
        Ok(has_filled)
    }
}
