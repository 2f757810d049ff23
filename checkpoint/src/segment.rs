//! Segments in a store.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use cougar_aggregator::downsample::Tiers;
use cougar_aggregator::segment::{
    Index, ReadError, RollUp, Segment, Shape, Source, Summary, Version,
};
use cougar_aggregator::span::Span;
use serde::{Deserialize, Serialize};

use crate::Blob;
use crate::extract::SHORT_COLUMN_BYTES;
use crate::pages::Pages;

/// A segment and its coarser copies.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredSegment {
    pub(crate) rows: Arc<Layer>,
    /// Those of version 1, by the width of their buckets in seconds.
    pub(crate) roll_ups: BTreeMap<i64, Arc<Layer>>,
    /// Those of version 2, fewest rows first. `None` until they have been chosen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) shaped: Option<Arc<[Shaped]>>,
    /// It has had the amendments up to this version of the catalog.
    #[serde(default)]
    pub as_of: u64,
    /// What downsampling has done to it.
    #[serde(default, skip_serializing_if = "Tiers::is_empty")]
    pub tiers: Tiers,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Layer {
    pub blob: Blob,
    pub summary: Summary,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Shaped {
    pub shape: Arc<Shape>,
    pub layer: Arc<Layer>,
}

impl StoredSegment {
    pub(crate) fn new(rows: Arc<Layer>) -> Self {
        Self { rows, roll_ups: BTreeMap::new(), shaped: None, as_of: 0, tiers: Tiers::default() }
    }

    pub(crate) fn shaped(&self) -> &[Shaped] {
        self.shaped.as_deref().unwrap_or_default()
    }

    /// The smallest first, which are the most worth keeping in the cache.
    pub(crate) fn layers(&self) -> impl Iterator<Item = &Arc<Layer>> {
        let shaped = self.shaped().iter().map(|it| &it.layer);
        shaped.chain(self.roll_ups.values().rev()).chain([&self.rows])
    }

    pub fn bytes(&self) -> u64 {
        self.layers().map(|layer| layer.blob.bytes).sum()
    }

    /// Without those of its roll-ups.
    pub fn row_count(&self) -> u64 {
        self.rows.summary.rows
    }

    /// Holds the start of every row's bucket.
    pub fn span(&self) -> Span {
        self.rows.summary.span
    }

    pub fn version(&self) -> Version {
        self.rows.summary.version
    }

    /// Ranks the segment in the cache.
    pub(crate) fn newest(&self) -> i64 {
        self.rows.summary.span.end
    }

    /// A backfill that is committed twice brings the same blobs again, as of another version.
    pub(crate) fn is(&self, other: &Self) -> bool {
        (&self.rows.blob.name, self.as_of) == (&other.rows.blob.name, other.as_of)
    }

    /// One of its layers.
    pub(crate) fn open(&self, layer: &Arc<Layer>, pages: &Arc<Pages>) -> Arc<dyn Segment> {
        Arc::new(Opened { pages: pages.clone(), layer: layer.clone(), newest: self.newest() })
    }

    pub(crate) fn source(&self, pages: &Arc<Pages>) -> Source {
        let whole = self.roll_ups.iter().rev().map(|(width, layer)| (*width, None, layer));
        let shaped = self.shaped().iter();
        let shaped = shaped.map(|it| (it.shape.bucket_seconds, Some(it.shape.clone()), &it.layer));
        let roll_ups = whole.chain(shaped).map(|(bucket_seconds, shape, layer)| RollUp {
            bucket_seconds,
            shape,
            segment: self.open(layer, pages),
        });
        let (span, segment) = (self.rows.summary.span, self.open(&self.rows, pages));
        Source { span, segment, roll_ups: roll_ups.collect() }
    }
}

struct Opened {
    pages: Arc<Pages>,
    layer: Arc<Layer>,
    newest: i64,
}

impl Segment for Opened {
    fn name(&self) -> &str {
        &self.layer.blob.name
    }

    fn index(&self) -> Result<Arc<Index>, ReadError> {
        let Layer { blob, summary } = &*self.layer;
        let key = self.pages.cache.blob_key(&blob.name);
        if let Some(index) = self.pages.cache.lock().index(&key) {
            return Ok(index);
        }
        let bytes = self.pages.read(blob, self.newest, summary.index_at..blob.bytes, |_| vec![])?;
        let index = Index::read(&bytes);
        let index = Arc::new(index.map_err(|cause| ReadError::corrupt(self.name(), cause))?);
        self.pages.cache.lock().keep_index(key, index.clone());
        Ok(index)
    }

    fn read(&self, bytes: Range<u64>) -> Result<Cow<'_, [u8]>, ReadError> {
        let is_short = |it: &Range<u64>| it.end.saturating_sub(it.start) <= SHORT_COLUMN_BYTES;
        // Whoever fetches a page for one short column is likely to come back for others.
        let short_columns = |page| match is_short(&bytes).then(|| self.index()) {
            Some(Ok(index)) => index.columns_in(page).filter(is_short).collect(),
            _ => Vec::new(),
        };
        Ok(self.pages.read(&self.layer.blob, self.newest, bytes.clone(), short_columns)?.into())
    }
}
