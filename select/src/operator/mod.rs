//! The operators, a file for each. One runs its inputs, and pushes what it makes of their chunks to a sink.

mod accumulator;
mod aggregate;
mod events;
mod filter;
mod join;
mod limit;
mod project;
mod series;
mod set_operation;
mod sort;
mod table;
mod unnest;
mod values;
mod view;
mod window;

pub(crate) use accumulator::{AggregateCall, AggregateFunction};
pub(crate) use aggregate::Aggregate;
pub(crate) use events::EventScan;
pub(crate) use filter::filter;
pub(crate) use join::Join;
pub(crate) use limit::Limit;
pub(crate) use project::project;
pub(crate) use series::Series;
pub(crate) use set_operation::SetOperation;
pub(crate) use sort::Sort;
pub(crate) use table::TableScan;
pub(crate) use unnest::Unnest;
pub(crate) use values::Values;
pub(crate) use view::{Finished, ViewScan};
pub(crate) use window::{Bound, Frame, Window, WindowCall, WindowFunction};
