//! Batches, SQL, measures, shard threads and queries, with no I/O and no clock.

pub mod batch;
pub mod catalog;
pub mod codec;
pub mod expr;
mod key;
pub mod measure;
pub mod memory;
pub mod query;
pub mod route;
pub mod rule;
pub mod segment;
pub mod shard;
mod slots;
pub mod span;
pub mod sql;
pub mod suggest;
mod table;
pub mod value;
pub mod wait;
