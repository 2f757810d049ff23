//! Segments: a view's groups, sorted by key and then time, immutable and compressed.
//!
//! A segment is a run of [blocks](block) and then their [index](Index). It has the same bytes in
//! memory and in a store. The same group may be in many segments, or twice in one: readers merge.

pub(crate) mod amend;
mod block;
pub(crate) mod fold;
mod index;
mod memory;
mod merge;
pub(crate) mod packing;
pub(crate) mod regroup;
pub mod roll_ups;
pub(crate) mod slice;
mod survey;
pub(crate) mod writer;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use cougar_sql::codec::Corrupt;
use serde::{Deserialize, Serialize};

pub use self::amend::{Amender, Amendment, Amendments};
pub use self::index::Index;
pub use self::memory::MemorySegment;
pub use self::merge::{Merge, Merged};
use crate::span::Span;

pub trait Segment: Send + Sync {
    /// Says which segment is meant in a message about damage.
    fn name(&self) -> &str;

    fn index(&self) -> Result<Arc<Index>, ReadError>;

    fn read(&self, bytes: Range<u64>) -> Result<Cow<'_, [u8]>, ReadError>;

    /// What a reader has yet to do to its blocks. Its index has had that done.
    fn amendment(&self) -> Option<&Amendment> {
        None
    }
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

/// Of a segment's format. The first is written only for nodes that read no other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u8", try_from = "u8")]
pub enum Version {
    #[default]
    One = 1,
    Two = 2,
}

impl From<Version> for u8 {
    fn from(version: Version) -> Self {
        version as Self
    }
}

impl TryFrom<u8> for Version {
    type Error = String;

    fn try_from(number: u8) -> Result<Self, String> {
        let known = [Self::One, Self::Two].into_iter().find(|version| *version as u8 == number);
        known.ok_or_else(|| format!("a segment has version {number}, which needs a later Cougar"))
    }
}

/// What is known of a segment without reading it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    #[serde(default)]
    pub version: Version,
    /// Holds the start of every row's bucket.
    pub span: Span,
    pub rows: u64,
    /// Only version 1 has this. The first release chooses roll-ups by it, and opens no store without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rolled_up_rows: Option<[u64; 2]>,
    /// Where the index starts. It runs to the end.
    pub index_at: u64,
}

/// What a roll-up keeps of its view.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub bucket_seconds: i64,
    /// By their places in the view, in ascending order.
    pub keys: Vec<usize>,
    /// The ids of the states that it lacks.
    pub left_out: Vec<u64>,
}

impl Shape {
    /// Whether `other` can be made from this.
    pub fn covers(&self, other: &Self) -> bool {
        other.bucket_seconds.checked_rem(self.bucket_seconds) == Some(0)
            && other.keys.iter().all(|key| self.keys.contains(key))
            && self.left_out.iter().all(|state| other.left_out.contains(state))
    }
}

/// Some of a view's data, perhaps with coarser copies of the same.
#[derive(Clone)]
pub struct Source {
    /// Holds the start of every bucket in `segment`.
    pub span: Span,
    pub segment: Arc<dyn Segment>,
    /// Those with the fewest rows come first.
    pub roll_ups: Vec<RollUp>,
}

#[derive(Clone)]
pub struct RollUp {
    pub bucket_seconds: i64,
    /// `None` if it has every key and state.
    pub shape: Option<Arc<Shape>>,
    pub segment: Arc<dyn Segment>,
}
