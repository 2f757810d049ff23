//! Clusters of real nodes on the real servers that `ops/services` starts.

mod access;
mod alerts;
mod answers;
mod cable;
mod definitions;
mod failures;
mod kafka;
mod load;
mod metrics;
mod repairs;
mod rig;
mod rules;
mod select;
mod soak;
mod topics;
