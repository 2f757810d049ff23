//! How far a merge has come, by how far it has read its inputs.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cougar_aggregator::segment::{Amendment, Index, ReadError, Segment};

/// An input of a merge.
pub(crate) struct Watched<'a> {
    segment: &'a dyn Segment,
    bytes: u64,
    /// The furthest that it has been read. A merge goes from front to back, with small steps backwards.
    read_to: AtomicU64,
}

impl<'a> Watched<'a> {
    pub fn new(segment: &'a dyn Segment) -> Result<Self, ReadError> {
        Ok(Self { segment, bytes: segment.index()?.packed_bytes(), read_to: 0.into() })
    }
}

/// From 0 to 1.
pub(crate) fn share_read(inputs: &[Watched<'_>]) -> f64 {
    let read: f64 = inputs.iter().map(|it| it.read_to.load(Relaxed) as f64).sum();
    read / inputs.iter().map(|it| it.bytes as f64).sum::<f64>().max(1.0)
}

impl Segment for Watched<'_> {
    fn name(&self) -> &str {
        self.segment.name()
    }

    fn index(&self) -> Result<Arc<Index>, ReadError> {
        self.segment.index()
    }

    fn read(&self, bytes: Range<u64>) -> Result<Cow<'_, [u8]>, ReadError> {
        self.read_to.fetch_max(bytes.end, Relaxed);
        self.segment.read(bytes)
    }

    fn amendment(&self) -> Option<&Amendment> {
        self.segment.amendment()
    }
}
