//! Why a scan, or a query above it, has no answer.

use cougar_sql::codec::Corrupt;

use crate::memory::Reservation;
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

/// Makes sure that `memory` covers `bytes`.
pub(crate) fn hold(memory: &mut Reservation, bytes: usize) -> Result<(), QueryError> {
    /// Reserving ahead keeps the shared counter out of the loop over rows.
    const STEP_BYTES: usize = 64 << 10;
    if bytes > memory.limit() {
        return Err(QueryError::TooLarge(format!(
            "the query needs more than its {} MiB share of --memory; {REMEDY}",
            memory.limit() >> 20
        )));
    }
    if bytes > memory.bytes() && !memory.resize(bytes.next_multiple_of(STEP_BYTES)) {
        return Err(QueryError::Unavailable(
            "other queries are using the memory that this one needs; try again".into(),
        ));
    }
    Ok(())
}
