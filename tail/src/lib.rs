//! Follows files, and delivers each of their lines to a node exactly once.
//!
//! A *source* is a run of bytes, not a file: a log, its copy and its archive are one source. The node
//! holds each source's position with a checksum of the bytes before it, and takes a body only at that
//! position. So the tailer stores nothing, and whenever it is in doubt it asks again.
//!
//! `patterns` and `wakeups` find the files that changed, `files` queues them, `reader` gives one its
//! turn, `search` says which source it continues, `cut` ends the body on a record, and `link` sends it.
//! `timeouts` deals with files that have gone quiet.

mod archive;
mod compression;
mod content;
mod cut;
mod destination;
mod disk;
mod files;
mod fingerprint;
mod followed;
mod labels;
mod link;
mod notice;
mod patterns;
mod pipe;
mod reader;
mod search;
mod sources;
mod tailer;
#[cfg(test)]
#[allow(
    clippy::disallowed_methods,
    reason = "their clocks start at the time of the files that they write"
)]
mod tests;
mod timeouts;
mod wakeups;

use std::time::{Duration, SystemTime};

pub use compression::decompressed;
pub use content::sample;
pub use destination::{Counted, Destination, Failure, Parcel, Position, StreamState};
pub use link::decoder_for;
pub use notice::Notice;
pub use patterns::{matching_files, original};
pub use pipe::Pipe;
pub use tailer::{Options, Tailer};

/// How long to sleep after [`Step::Idle`], and how often the tailer looks for changes.
pub const TICK: Duration = Duration::from_millis(100);

/// What the caller of a step should do next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Step again at once.
    Busy,
    /// Step again after a [`TICK`].
    Idle,
    /// All is delivered that ever will be.
    Done,
}

/// What this run has delivered. A request whose reply was lost is counted by the node, but not here.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Totals {
    pub accepted: u64,
    pub rejected: u64,
    pub bytes: u64,
}

impl std::ops::Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            accepted: self.accepted + other.accepted,
            rejected: self.rejected + other.rejected,
            bytes: self.bytes + other.bytes,
        }
    }
}

/// Sizes that tests make tiny, to reach the rare paths.
#[derive(Debug, Clone, Copy)]
struct Limits {
    /// Large enough that a request's sync is a small part of its time.
    body_bytes: usize,
    /// More than the decoder ever holds back for one record, so what has no end by then is too long.
    max_body_bytes: usize,
    /// How much of standard input is kept for resending, should the node lose acknowledged data.
    kept_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { body_bytes: 4 << 20, max_body_bytes: 8 << 20, kept_bytes: 64 << 20 }
    }
}

fn elapsed(since: SystemTime, now: SystemTime) -> Duration {
    now.duration_since(since).unwrap_or_default()
}
