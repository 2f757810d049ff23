//! The synced log: what is appended here survives any crash, and is read again in the same order.

mod disk;
mod frame;
mod local;
#[cfg(any(test, feature = "fake-disk"))]
mod memory;
mod recover;
mod rewrite;
mod scan;
#[cfg(test)]
mod tests;
mod writer;

use std::ops::ControlFlow;

pub use disk::{Disk, DiskFile, FolderDisk};
pub use local::LocalLog;
#[cfg(any(test, feature = "fake-disk"))]
pub use memory::{MemoryDisk, Syncs};

/// Positions only grow, and their unit is the log's own.
pub trait Log: Send + Sync {
    /// Random, and made with the log.
    fn id(&self) -> String;

    /// Every record that ends after this position is still here. A new log starts at 0.
    fn start(&self) -> u64;

    /// The end of the last synced record.
    fn end(&self) -> u64;

    /// Brings [`end`](Log::end) up to date, in a log that others can write.
    fn look_for_end(&self) -> Result<(), LogError> {
        Ok(())
    }

    /// Appends the records with one sync for all. Readers and the other calls never wait for it.
    fn append(&self, records: &[&[u8]]) -> Result<Vec<Span>, LogError>;

    /// Visits the records that end in `from + 1 ..= to`, each with its end. A `from` before
    /// [`start`](Log::start) is an error, since records would be missing.
    fn read(
        &self,
        from: u64,
        to: u64,
        visit: &mut dyn FnMut(u64, &[u8]) -> ControlFlow<()>,
    ) -> Result<(), LogError>;

    /// Allows records that end at or before `needed_from` to be deleted, oldest first and only as room
    /// is needed. Each call replaces the one before, so `trim(0)` pins all that is left.
    fn trim(&self, needed_from: u64) -> Result<(), LogError>;

    /// Deletes the records that end at or before `position`, which nothing may need any more. Some later
    /// ones may go with them, as far as [`trim`](Log::trim) allows, and until it does those stay too.
    fn discard(&self, _position: u64) -> Result<(), LogError> {
        Ok(())
    }

    /// Keeps later records apart from those so far, so that [`discard`](Log::discard) need not take both.
    fn roll(&self) -> Result<(), LogError> {
        Ok(())
    }

    /// Durably replaces each record up to `to` for which `edit` gives other bytes, of the same length. False
    /// for a log whose records cannot change.
    fn rewrite(&self, _to: u64, _edit: Edit<'_>) -> Result<bool, LogError> {
        Ok(false)
    }

    /// The space taken now.
    fn bytes(&self) -> u64;

    /// The space taken by the records that end after `position`.
    fn bytes_after(&self, position: u64) -> u64;
}

/// Is given a record's end and its bytes.
pub type Edit<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<Option<Vec<u8>>, LogError>;

/// Where a record went: it ends at `end`, and no other record ends in `after + 1 ..= end`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub after: u64,
    pub end: u64,
}

/// Sorted by what the caller should do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LogError {
    /// There is no room now. Nothing was appended: try again later.
    #[error("{0}")]
    Full(String),
    /// These records can never fit together. Nothing was appended.
    #[error("{0}")]
    TooLarge(String),
    /// A log on other machines is out of reach. Any of the records may be, or may yet be, appended.
    #[error("{0}")]
    Unavailable(String),
    /// Synced records are missing or changed.
    #[error("{0}")]
    Damaged(String),
    /// What is on disk is unknown. The log refuses all further appends, and the process must end.
    #[error("{0}")]
    Failed(String),
}
