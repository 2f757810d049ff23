//! Log formats, the synced log, source positions and the file tailer.

pub mod format;
pub mod infer;
pub mod log;
mod time;
