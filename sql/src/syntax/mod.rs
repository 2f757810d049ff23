//! From SQL text to statements.
//!
//! `script` checks the limits and splits the text, `statement` and `select` read Cougar's own
//! statements, and `sqlparser` reads the expressions in them.

pub mod address;
pub mod alter;
pub(crate) mod dialect;
mod duration;
mod interval;
mod name;
pub mod parameter;
pub mod query;
mod respell;
mod script;
pub mod select;
pub mod session;
pub mod statement;
pub mod table;
mod tokens;

pub use duration::parse_duration;
pub use interval::{Interval, interval_micros};
pub use name::{Name, start};
pub use respell::subquery;
pub use script::each_statement;
pub(crate) use script::fragment;

use crate::SqlError;
