//! Errors, sorted by what the caller should do about them.

use cougar_aggregator::query::QueryError;
use cougar_aggregator::segment::ReadError;
use cougar_aggregator::shard::ShardLost;
use cougar_ingest::log::LogError;
use cougar_sql::SqlError;
use cougar_sql::codec::Corrupt;
use cougar_sql::suggest;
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
    pub fn unavailable(message: impl ToString) -> Self {
        ErrorKind::Unavailable.because(message)
    }

    /// There is no `kind` (such as "view") of this name.
    pub fn not_found<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        ErrorKind::NotFound.because(format!("no {kind} \"{name}\"{}", suggest::hint(name, known)))
    }

    /// The node shut down before it could answer.
    pub fn stopping() -> Self {
        ErrorKind::Unavailable.because("the node is stopping; try again when it is back")
    }
}

/// Why a SELECT has no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SelectError {
    /// The statement is sound, but not this caller's to run.
    #[error("{0}")]
    Forbidden(String),
    #[error(transparent)]
    Failed(#[from] Error),
}

impl From<cougar_select::Error> for SelectError {
    fn from(error: cougar_select::Error) -> Self {
        match error {
            cougar_select::Error::Sql(error) => Self::Failed(error.into()),
            cougar_select::Error::Forbidden(message) => Self::Forbidden(message),
        }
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

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Self {
        ErrorKind::Sql { position: error.position() }.because(error)
    }
}

impl From<LogError> for Error {
    fn from(error: LogError) -> Self {
        let kind = match error {
            LogError::Full(_) | LogError::Unavailable(_) => ErrorKind::Unavailable,
            LogError::TooLarge(_) => ErrorKind::BodyTooLarge,
            LogError::Damaged(_) => ErrorKind::Damaged,
            LogError::Failed(_) => ErrorKind::Fatal,
        };
        kind.because(error)
    }
}

impl From<cougar_checkpoint::Error> for Error {
    fn from(error: cougar_checkpoint::Error) -> Self {
        let kind = match error {
            cougar_checkpoint::Error::Unavailable(_) => ErrorKind::Unavailable,
            cougar_checkpoint::Error::Damaged(_) => ErrorKind::Damaged,
            cougar_checkpoint::Error::Fenced(_) | cougar_checkpoint::Error::Refused(_) => {
                ErrorKind::Fatal
            }
        };
        kind.because(error)
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        QueryError::from(error).into()
    }
}

impl From<Corrupt> for Error {
    fn from(cause: Corrupt) -> Self {
        ErrorKind::Damaged.because(format!("stored data is damaged: {cause}"))
    }
}

impl From<ShardLost> for Error {
    fn from(error: ShardLost) -> Self {
        ErrorKind::Fatal.because(error)
    }
}
