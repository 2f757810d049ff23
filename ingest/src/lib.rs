//! Log formats, the synced log, source positions and the file tailer.

pub mod format;
pub mod infer;
pub mod ledger;
pub mod log;
pub mod record;
pub mod tail;
mod time;
