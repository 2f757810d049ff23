//! Checkpoints in HBase or a folder: stores, the manifest, compaction and the cache.
//!
//! From the bottom up: a [`store`] holds pages and one manifest. A blob is a run of pages. The
//! manifest names a blob of [`Contents`], which names the blobs of the node's state and of every
//! segment. [`Checkpoints`] is the one writer that may swap the manifest.

mod blob;
mod cache;
mod checkpoints;
mod cleanup;
mod compaction;
mod disk_cache;
mod extract;
mod manifest;
mod pages;
mod progress;
mod registry;
mod rewrite;
mod segment;
mod shared;
pub mod store;
pub mod tools;
mod upload;

pub use blob::Blob;
pub use cache::{Cache, SetAside};
pub use checkpoints::{Checkpoints, Owner};
pub use compaction::{Compactor, Round, SavedView};
pub use disk_cache::DiskCache;
pub use manifest::{Checkpoint, Contents, LogPosition, Staged};
pub use pages::Traffic;
pub use segment::StoredSegment;
pub use shared::SharedBlobs;
pub use upload::Upload;

use cougar_aggregator::segment::ReadError;

use crate::store::StoreError;

/// Sorted by what the caller should do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The store is away or full. Try again.
    #[error("{0}")]
    Unavailable(String),
    /// Stored bytes are missing or changed.
    #[error("{0}")]
    Damaged(String),
    /// Another node has taken the store over. Stop.
    #[error("{0}")]
    Fenced(String),
    /// The store does not hold what the caller needs it to.
    #[error("{0}")]
    Refused(String),
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(format!("the store is not available: {error}"))
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Unavailable(message) => Self::Unavailable(message),
            ReadError::Damaged(message) => Self::Damaged(message),
        }
    }
}

impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        match error {
            Error::Damaged(message) => Self::Damaged(message),
            other => Self::Unavailable(other.to_string()),
        }
    }
}
