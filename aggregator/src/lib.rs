//! Batches, SQL, measures, shard threads and queries, with no I/O and no clock.

pub mod batch;
pub mod catalog;
pub mod codec;
pub mod expr;
pub mod memory;
pub mod query;
pub mod measure;
pub mod sql;
pub mod suggest;
pub mod value;
