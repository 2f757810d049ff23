//! From SQL text to statements and bound expressions.
//!
//! `script` checks the limits and splits the text, `statement` and `select` read Cougar's own
//! statements, `sqlparser` reads the expressions in them, and `bind` gives those their meaning.

mod bind;
mod call;
mod dialect;
mod duration;
mod error;
mod query;
mod reader;
mod respell;
mod scope;
mod script;
pub(crate) mod select;
pub(crate) mod statement;

pub(crate) use bind::time_gap;
pub use bind::{bind, condition, start};
pub use call::{Call, Measure};
pub use duration::{interval_micros, parse_duration};
pub use error::SqlError;
pub use query::{predicate, projection};
pub(crate) use respell::subquery;
pub use scope::{Fields, Name, Scope};
pub(crate) use script::each_statement;
pub use sqlparser::ast;

#[cfg(test)]
mod tests;
