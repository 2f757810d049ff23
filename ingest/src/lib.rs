//! All that comes before an acknowledgement: formats, inference, the log and deduplication.

pub mod alerts;
pub mod erase;
pub mod format;
pub mod infer;
pub mod ledger;
pub mod log;
pub mod record;
