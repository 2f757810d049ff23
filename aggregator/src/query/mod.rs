//! The query route's language: parameters in, an [`Answer`] out.
//!
//! [`Query::plan`] binds the parameters into a [`Scan`](crate::scan::Scan) and what is left to do above
//! it. [`Query::run`] finishes the scan's groups into rows: windows, fill, `having`, order and limit.

mod answer;
mod instant;
mod parameters;
mod plan;
mod rows;
mod run;
mod timeline;
mod window;

pub use answer::{Answer, Approximation, Row};
pub use instant::parse_time;
pub use parameters::{Format, Parameters};
pub use plan::Query;
pub use timeline::{Now, PRESENT_SECONDS};
pub use window::Rolling;

pub use crate::scan::{Coverage, LookUp, QueryError};
pub use crate::segment::Source;

/// In one reply, to a query or a SELECT.
pub const MAX_ROWS: usize = 1_000_000;
