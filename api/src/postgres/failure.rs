//! Errors and notices, with PostgreSQL's codes.

use std::io;

use cougar_sql::SqlError;

use crate::error::ApiError;

pub(super) const PROTOCOL_VIOLATION: &str = "08P01";
pub(super) const NOT_SUPPORTED: &str = "0A000";
pub(super) const INVALID_VALUE: &str = "22023";
pub(super) const BAD_PASSWORD: &str = "28P01";
pub(super) const SYNTAX_ERROR: &str = "42601";
pub(super) const OUT_OF_MEMORY: &str = "53200";
pub(super) const CANCELLED: &str = "57014";
pub(super) const NOT_NOW: &str = "57P03";

/// Clients refuse a much longer message.
const MAX_MESSAGE_CHARS: usize = 4_000;

pub(super) enum Failure {
    /// The client is told, with this code, and the session goes on.
    Refused(&'static str, String),
    Broken(io::Error),
}

pub(super) fn refuse<T>(code: &'static str, message: impl Into<String>) -> Result<T, Failure> {
    Err(Failure::Refused(code, message.into()))
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

impl From<SqlError> for Failure {
    fn from(error: SqlError) -> Self {
        Self::Refused(SYNTAX_ERROR, error.to_string())
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        let code = match error.status.as_u16() {
            400 if error.reply.error.line.is_some() => SYNTAX_ERROR,
            400 => INVALID_VALUE,
            401 => BAD_PASSWORD,
            403 => "42501",
            404 => "42P01",
            408 => CANCELLED,
            413 | 422 => OUT_OF_MEMORY,
            503 => NOT_NOW,
            _ => "XX000",
        };
        Self::Refused(code, error.reply.error.message)
    }
}

/// The fields of an error or a notice.
pub(super) fn fields(severity: &str, code: &str, message: &str) -> Vec<(u8, String)> {
    let message = without_nul(&format!("{message:.MAX_MESSAGE_CHARS$}"));
    vec![(b'S', severity.into()), (b'V', severity.into()), (b'C', code.into()), (b'M', message)]
}

/// A NUL ends a string on the wire, so the rest would be read as the protocol's own.
pub(super) fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
