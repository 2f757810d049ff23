//! Queries.

mod answer;
mod parameters;

pub use answer::{Answer, Approximation, Row};
pub use parameters::{Format, Parameters};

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
