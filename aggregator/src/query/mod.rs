//! Queries: a view's segments, merged into the rows that were asked for.
//!
//! [`Query::plan`] checks the parameters. [`Query::run`] picks what to read (`sources`), folds it into
//! a table by step and `by` key, and finishes each group into a row (`rows`).

mod answer;
mod calendar;
mod instant;
mod look_up;
mod parameters;
mod partial;
mod plan;
mod rows;
mod run;
mod sources;
mod timeline;
mod window;

pub use answer::{Answer, Approximation, Row};
pub use look_up::LookUp;
pub use parameters::{Format, Parameters};
pub use plan::Query;
pub use sources::Coverage;

use crate::segment::ReadError;
pub use crate::segment::Source;
use cougar_sql::codec::Corrupt;

const MAX_ROWS: usize = 1_000_000;

/// Why a query has no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum QueryError {
    /// A parameter is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The answer does not fit the reply's limit or the queries' share of memory.
    #[error("{0}")]
    TooLarge(String),
    /// Other queries hold the memory, or the store is away: the same query may work later.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Damaged(String),
}

impl QueryError {
    fn invalid(parameter: &str, cause: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("{parameter}: {cause}"))
    }
}

impl From<ReadError> for QueryError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Unavailable(message) => Self::Unavailable(message),
            ReadError::Damaged(message) => Self::Damaged(message),
        }
    }
}

impl From<Corrupt> for QueryError {
    fn from(cause: Corrupt) -> Self {
        Self::Damaged(format!("the view's data is damaged: {cause}"))
    }
}
