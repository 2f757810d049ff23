//! Lookup tables: their definitions, their rows, and joining events to them.
//!
//! | File | Job |
//! |---|---|
//! | `table` | A definition, and what INSERT and DELETE mean for it |
//! | `rows` | Its rows at one moment, as immutable runs; the difference between two moments |
//! | `run`, `gather` | One run with its hash index; picking rows out of several |
//! | `join` | Plans a join on the key, and adds a table's columns to a batch |

mod gather;
mod join;
mod rows;
mod run;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use join::{JoinScope, Joined, Lookup};
pub use rows::{Delta, MAX_ROWS, Rows};
pub use run::Run;
pub use table::Table;

use crate::batch::Column;

/// How many tables one view or rule may join.
pub const MAX_JOINS: usize = 16;

/// Some tables' rows at one moment, by table id.
pub type Tables = BTreeMap<u64, Arc<Rows>>;

/// Some rows, with a column for each of their table's.
pub type Columns = Vec<Arc<Column>>;
