//! Every refusal, as a status and the one JSON shape.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use cougar_aggregator::query::QueryError;
use cougar_engine::{Error, ErrorKind, SelectError};

use crate::wire::{ErrorReply, Problem};

#[derive(Debug)]
pub(crate) struct ApiError {
    pub status: StatusCode,
    pub reply: ErrorReply,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl Into<String>) -> Self {
        let error =
            Problem { code: code.into(), message: message.into(), line: None, column: None };
        Self { status, reply: ErrorReply { error, offset: None, lines: None } }
    }

    pub fn invalid(message: impl ToString) -> Self {
        ErrorKind::Invalid.because(message).into()
    }

    /// A temporary condition: the client should retry.
    pub fn unavailable(message: impl ToString) -> Self {
        ErrorKind::Unavailable.because(message).into()
    }
}

impl From<Error> for ApiError {
    fn from(Error { kind, message }: Error) -> Self {
        let (status, code) = match kind {
            ErrorKind::Sql { .. } => (StatusCode::BAD_REQUEST, "invalid_sql"),
            ErrorKind::Invalid => (StatusCode::BAD_REQUEST, "invalid_request"),
            ErrorKind::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            ErrorKind::WrongOffset { .. } => (StatusCode::CONFLICT, "wrong_offset"),
            ErrorKind::Unsupported => (StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_body"),
            ErrorKind::Unreadable => (StatusCode::UNPROCESSABLE_ENTITY, "unreadable_body"),
            ErrorKind::BodyTooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "body_too_large"),
            ErrorKind::QueryTooLarge => (StatusCode::UNPROCESSABLE_ENTITY, "query_too_large"),
            ErrorKind::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            ErrorKind::Damaged => (StatusCode::INTERNAL_SERVER_ERROR, "damaged"),
            ErrorKind::Fatal => (StatusCode::INTERNAL_SERVER_ERROR, "failed"),
        };
        let mut error = Self::new(status, code, message);
        match kind {
            ErrorKind::Sql { position } => {
                (error.reply.error.line, error.reply.error.column) = position.unzip();
            }
            ErrorKind::WrongOffset { offset } => error.reply.offset = Some(offset),
            _ => {}
        }
        error
    }
}

impl From<QueryError> for ApiError {
    fn from(error: QueryError) -> Self {
        Error::from(error).into()
    }
}

impl From<SelectError> for ApiError {
    fn from(error: SelectError) -> Self {
        match error {
            SelectError::Forbidden(message) => {
                Self::new(StatusCode::FORBIDDEN, "forbidden", message)
            }
            SelectError::Failed(error) => error.into(),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        if self.status == StatusCode::INTERNAL_SERVER_ERROR {
            tracing::error!(cause = self.reply.error.message, "a request failed");
        }
        let mut response = (self.status, Json(self.reply)).into_response();
        let (name, value) = match self.status {
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
