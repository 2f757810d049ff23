//! Checkpoints in HBase or a folder: stores, the manifest, compaction and the cache.

pub mod store;
