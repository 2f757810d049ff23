//! Where checkpoints live: immutable pages, and one manifest that is swapped atomically.
//!
//! A store may fail at any time, and a write that failed may still land much later. Callers are safe
//! under both because they never reuse a page's name and never write the same manifest twice.

use bytes::Bytes;

/// The largest page or manifest that a store must take.
pub const MAX_PAGE_BYTES: usize = 512 << 10;

/// The store could not be reached, or refused. Whether a write applied is unknown.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// Names are ASCII letters, digits and `-`. Every call ends within a bounded time.
pub trait Store: Send + Sync {
    /// Writes pages durably. On an error, any of them may have been written.
    fn put(&self, pages: &[(String, Bytes)]) -> Result<(), StoreError>;

    /// One entry for each name, `None` where there is no such page.
    fn get(&self, names: &[String]) -> Result<Vec<Option<Bytes>>, StoreError>;

    /// The first `limit` names greater than `after`, in byte order.
    fn list(&self, after: &str, limit: usize) -> Result<Vec<String>, StoreError>;

    /// Deletes the pages that exist.
    fn delete(&self, names: &[String]) -> Result<(), StoreError>;

    fn manifest(&self) -> Result<Option<Bytes>, StoreError>;

    /// Durably replaces the manifest if it is `expected`. `true` means that `new` went in. After
    /// `false` or an error it may have gone in all the same: read the manifest to find out.
    fn swap(&self, expected: Option<&[u8]>, new: &[u8]) -> Result<bool, StoreError>;
}
