//! Why a scan, or a query above it, has no answer.

use cougar_sql::codec::Corrupt;

use crate::segment::ReadError;

pub(crate) const REMEDY: &str = "shorten the range, use a longer step or fewer `by` columns, or add \
                              `where`, or `limit` with `by` on the view's leading keys";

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
    pub(crate) fn invalid(parameter: &str, cause: impl std::fmt::Display) -> Self {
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
