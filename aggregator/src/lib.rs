//! The catalog, view plans, tables, shards, segments and scans, with no I/O and no clock.

pub mod calendar;
pub mod catalog;
pub mod downsample;
pub mod erasure;
pub mod export;
mod key;
pub mod memory;
pub mod query;
pub mod route;
pub mod scan;
pub mod segment;
pub mod shard;
mod slots;
pub mod spare;
mod table;
pub mod tenant;
pub mod turns;
mod unnest;
mod verbatim;
pub mod wait;

pub use cougar_sql::span;
// Programs that embed a node know these by the paths that they had in the first release.
#[doc(hidden)]
pub use {
    cougar_rules::plan as rule,
    cougar_sql::{self as sql, batch, codec, expr, measure, suggest, value},
};
