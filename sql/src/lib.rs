//! The language: values, columns, expressions, aggregate functions, the parser and the binder.
//!
//! [`syntax`] reads text into statements, and [`bind()`] turns the expressions in them into [`expr`]s and
//! [`measure`]s, which work on a [`batch`] of columns at a time.

pub mod batch;
mod bind;
pub mod codec;
mod error;
pub mod expr;
pub mod lookup;
pub mod measure;
pub mod span;
pub mod stored;
pub mod stream;
pub mod suggest;
pub mod syntax;
pub mod template;
#[cfg(test)]
mod tests;
pub mod value;
pub mod written_time;

pub use bind::*;
pub use error::SqlError;
pub use expr::TimeKind;
pub use sqlparser::ast;
pub use syntax::{Interval, Name, each_statement, interval_micros, parse_duration, start};
