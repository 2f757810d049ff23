//! `SELECT`: relational operators above the scan, with no I/O and no clock.
//!
//! [`Query::plan`] binds a statement to a tree of operators, and moves all the work that it can into the
//! tree's [`Source`]s. The caller fetches an input for each of those, and [`Query::run`] pushes chunks of
//! columns from them up the tree.

mod bind;
mod chunk;
mod columns;
mod execution;
mod explain;
mod key_table;
mod operator;
mod optimize;
mod order;
mod plan;
mod query;
mod request;
mod selection;
mod settings;
mod source;
mod types;
mod warnings;

pub use query::{Description, Query};
pub use request::{Error, Parameter, Request};
pub use selection::{Cell, OutputColumn, Row, Selection};
pub use settings::{SETTINGS, setting};
pub use source::{EventLog, Source, SourceInput};
pub use types::Type;
