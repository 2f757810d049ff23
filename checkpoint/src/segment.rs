//! Segments in a store.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use cougar_aggregator::segment::Source;
use cougar_aggregator::segment::{Index, ReadError, Segment, Summary};
use serde::{Deserialize, Serialize};

use crate::Blob;
use crate::pages::Pages;

/// A segment and its coarser copies.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredSegment {
    pub(crate) rows: Layer,
    /// By the width of their buckets in seconds.
    pub(crate) roll_ups: BTreeMap<i64, Layer>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Layer {
    pub blob: Blob,
    pub summary: Summary,
}

impl StoredSegment {
    pub(crate) fn new(rows: Layer) -> Self {
        Self { rows, roll_ups: BTreeMap::new() }
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = &Layer> {
        [&self.rows].into_iter().chain(self.roll_ups.values())
    }

    pub fn bytes(&self) -> u64 {
        self.layers().map(|layer| layer.blob.bytes).sum()
    }

    /// Ranks the segment in the cache.
    pub(crate) fn newest(&self) -> i64 {
        self.rows.summary.span.end
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.rows.blob.name == other.rows.blob.name
    }

    pub(crate) fn source(&self, pages: &Arc<Pages>) -> Source {
        let open = |layer: &Layer| -> Arc<dyn Segment> {
            Arc::new(Opened { pages: pages.clone(), layer: layer.clone(), newest: self.newest() })
        };
        Source {
            span: self.rows.summary.span,
            segment: open(&self.rows),
            roll_ups: self.roll_ups.iter().map(|(width, layer)| (*width, open(layer))).collect(),
        }
    }
}

struct Opened {
    pages: Arc<Pages>,
    layer: Layer,
    newest: i64,
}

impl Segment for Opened {
    fn name(&self) -> &str {
        &self.layer.blob.name
    }

    fn index(&self) -> Result<Arc<Index>, ReadError> {
        let Layer { blob, summary } = &self.layer;
        if let Some(index) = self.pages.cache.lock().index(&blob.name) {
            return Ok(index);
        }
        let index = Index::read(&self.read(summary.index_at..blob.bytes)?);
        let index = Arc::new(index.map_err(|cause| ReadError::corrupt(self.name(), cause))?);
        self.pages.cache.lock().keep_index(blob.name.clone(), index.clone());
        Ok(index)
    }

    fn read(&self, bytes: Range<u64>) -> Result<Cow<'_, [u8]>, ReadError> {
        Ok(self.pages.read(&self.layer.blob, self.newest, bytes)?.into())
    }
}
