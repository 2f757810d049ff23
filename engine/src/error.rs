//! Errors, sorted by what the caller should do about them.

use cougar_aggregator::query::QueryError;
use cougar_aggregator::suggest;
use serde::{Deserialize, Serialize};

/// The message names the cause and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// A statement is wrong, at this line and column if known.
    Sql {
        position: Option<(u32, u32)>,
    },
    /// A parameter or setting is wrong.
    Invalid,
    NotFound,
    /// The body is not where its source stands: resume from `offset`.
    WrongOffset {
        offset: u64,
    },
    /// The body is in a binary format.
    Unsupported,
    /// The body as a whole cannot be read in the stream's format.
    Unreadable,
    BodyTooLarge,
    QueryTooLarge,
    /// A passing condition: try again.
    Unavailable,
    /// Stored bytes are missing or fail their checksum.
    Damaged,
    /// The node cannot go on, and its process should end.
    Fatal,
}

impl ErrorKind {
    pub fn because(self, message: impl ToString) -> Error {
        Error { kind: self, message: message.to_string() }
    }
}

impl Error {
    /// There is no `kind` (such as "view") of this name.
    pub fn not_found<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        ErrorKind::NotFound.because(format!("no {kind} \"{name}\"{}", suggest::hint(name, known)))
    }
}

impl From<QueryError> for Error {
    fn from(error: QueryError) -> Self {
        let kind = match error {
            QueryError::Invalid(_) => ErrorKind::Invalid,
            QueryError::TooLarge(_) => ErrorKind::QueryTooLarge,
            QueryError::Unavailable(_) => ErrorKind::Unavailable,
            QueryError::Damaged(_) => ErrorKind::Damaged,
        };
        kind.because(error)
    }
}
