//! What joins and patterns have in common.

use cougar_sql::batch::Batch;

/// The most earlier events that one event may be tried against. It bounds the time that a batch takes,
/// for which the other rules and a checkpoint must wait.
pub(crate) const MAX_CANDIDATES: usize = 10_000;

/// Takes an operator's rows. An error is the reason for the rule to stop.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(Batch) -> Result<(), String>;
