//! Segments: a view's groups, sorted by key and then time, immutable and compressed.
//!
//! A segment is a run of [blocks](block) and then their [index](Index). It has the same bytes in
//! memory and in a store. The same group may be in many segments, or twice in one: readers merge.

mod block;
pub(crate) mod fold;
mod index;
mod merge;
pub(crate) mod writer;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::index::Index;
pub use self::merge::Merge;
use self::writer::Writer;
use crate::memory::{Pool, Reservation};
use crate::span::Span;
use crate::table::Table;
use cougar_sql::codec::Corrupt;

/// The widths, in seconds, of the coarser copies that a segment may be given.
pub const ROLL_UP_SECONDS: [i64; 2] = [3_600, 86_400];

pub trait Segment: Send + Sync {
    /// Says which segment is meant in a message about damage.
    fn name(&self) -> &str;

    fn index(&self) -> Result<Arc<Index>, ReadError>;

    fn read(&self, bytes: Range<u64>) -> Result<Cow<'_, [u8]>, ReadError>;
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Damaged(String),
}

impl ReadError {
    pub fn corrupt(segment: &str, cause: Corrupt) -> Self {
        Self::Damaged(format!("segment {segment} is damaged: {cause}"))
    }
}

/// What is known of a segment without reading it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// Holds the start of every row's bucket.
    pub span: Span,
    pub rows: u64,
    /// The rows that each of [`ROLL_UP_SECONDS`] would leave.
    pub rolled_up_rows: [u64; 2],
    /// Where the index starts. It runs to the end.
    pub index_at: u64,
}

pub struct MemorySegment {
    bytes: Vec<u8>,
    summary: Summary,
    index: Arc<Index>,
    _memory: Reservation,
}

impl MemorySegment {
    /// Takes the bytes that a [`Merge`] wrote, or those of another segment.
    pub fn new(mut bytes: Vec<u8>, summary: Summary, memory: &Pool) -> Result<Self, Corrupt> {
        let index = usize::try_from(summary.index_at).ok().and_then(|at| bytes.get(at..));
        let index = Index::read(index.ok_or(Corrupt("the index is missing"))?)?;
        bytes.shrink_to_fit();
        let mut memory = memory.reservation();
        memory.force(bytes.len() + index.heap_bytes());
        Ok(Self { bytes, summary, index: Arc::new(index), _memory: memory })
    }

    /// The tables must all have the same states.
    pub(crate) fn of_tables(tables: &[&Table], memory: &Pool) -> Self {
        let mut writer = Writer::new(tables.first().map_or(&[], |table| &table.state_ids));
        writer.add(tables);
        let (bytes, summary) = writer.finish();
        Self::new(bytes, summary, memory).expect("a segment reads as it was written")
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn summary(&self) -> Summary {
        self.summary
    }
}

impl Segment for MemorySegment {
    fn name(&self) -> &str {
        "in memory"
    }

    fn index(&self) -> Result<Arc<Index>, ReadError> {
        Ok(self.index.clone())
    }

    fn read(&self, bytes: Range<u64>) -> Result<Cow<'_, [u8]>, ReadError> {
        let found = self.bytes.get(bytes.start as usize..bytes.end as usize);
        found
            .map(Cow::Borrowed)
            .ok_or(ReadError::corrupt(self.name(), Corrupt("a block is missing")))
    }
}

/// Some of a view's data, perhaps with coarser copies of the same.
#[derive(Clone)]
pub struct Source {
    /// Holds the start of every bucket in `segment`.
    pub span: Span,
    pub segment: Arc<dyn Segment>,
    /// The width of each copy's buckets in seconds, finest first.
    pub roll_ups: Vec<(i64, Arc<dyn Segment>)>,
}
