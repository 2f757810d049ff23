//! OTLP/HTTP for logs, with the protocol's own replies.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use cougar_engine::{ErrorKind, Framing, Receipt};
use cougar_sql::codec::Put;
use serde_json::json;

use super::Shared;
use super::extract::Names;
use super::ingest::receive;
use crate::error::ApiError;
use crate::wire::PROTOBUF;

/// Both replies have a number in field 1 and a text in field 2, and `partial_success` is field 1.
const NUMBER_TAG: u8 = 1 << 3;
const TEXT_TAG: u8 = 2 << 3 | 2;
const PARTIAL_SUCCESS_TAG: u8 = 1 << 3 | 2;

/// Counts OpenTelemetry's log records. Each one's body is a line, and its attributes are labels.
#[utoipa::path(
    post,
    path = "/v1/otlp/{stream}/v1/logs",
    params(("stream" = String, Path)),
    request_body(content = Object, description = "An ExportLogsServiceRequest, as application/x-protobuf or application/json"),
    responses((status = 200, description = "An ExportLogsServiceResponse. A refusal of either type is a google.rpc.Status", body = Object)),
)]
pub(super) async fn logs(
    State(app): Shared,
    Names(stream): Names<String>,
    request: Request,
) -> Response {
    let Some(framing) = framing(request.headers()) else {
        let message = format!("send Content-Type: {PROTOBUF} or application/json");
        return ApiError::from(ErrorKind::Unsupported.because(message)).into_response();
    };
    match receive(&app, stream, framing, request).await {
        Ok((receipt, _)) => success(framing, &receipt),
        Err(error) => failure(framing, error),
    }
}

/// For a request that is refused before it reaches the handler.
pub(super) fn refusal(error: ApiError, headers: &HeaderMap) -> Response {
    match framing(headers) {
        Some(framing) => failure(framing, error),
        None => error.into_response(),
    }
}

fn framing(headers: &HeaderMap) -> Option<Framing> {
    let media_type = headers.get(header::CONTENT_TYPE)?.to_str().ok()?.split(';').next()?;
    match &*media_type.trim().to_ascii_lowercase() {
        PROTOBUF => Some(Framing::OtlpProtobuf),
        "application/json" => Some(Framing::OtlpJson),
        _ => None,
    }
}

fn success(framing: Framing, Receipt { rejected, errors, .. }: &Receipt) -> Response {
    let (mut object, mut protobuf) = (json!({}), Vec::new());
    if let Some(first) = errors.first() {
        let message = format!("record {}: {}", first.line, first.reason);
        protobuf.push(PARTIAL_SUCCESS_TAG);
        protobuf.put_bytes(&number_and_text(*rejected, &message));
        object["partialSuccess"] =
            json!({"rejectedLogRecords": rejected.to_string(), "errorMessage": message});
    }
    reply(framing, object, protobuf)
}

fn failure(framing: Framing, mut error: ApiError) -> Response {
    // A sender drops its batch on any status but 429, 502, 503 and 504. The numbers are gRPC's codes.
    let (status, code) = match error.status.as_u16() {
        408 | 500.. => (StatusCode::SERVICE_UNAVAILABLE, 14),
        422 => (StatusCode::BAD_REQUEST, 3),
        401 => (error.status, 16),
        403 => (error.status, 7),
        404 => (error.status, 5),
        413 => (error.status, 8),
        _ => (error.status, 3),
    };
    error.status = status;
    let message = &error.reply.error.message;
    let body =
        reply(framing, json!({"code": code, "message": message}), number_and_text(code, message));
    // The usual refusal has the headers that go with the status, such as Retry-After.
    let (mut parts, _) = error.into_response().into_parts();
    parts.headers.extend(body.headers().clone());
    Response::from_parts(parts, body.into_body())
}

fn number_and_text(number: u64, text: &str) -> Vec<u8> {
    let mut message = vec![NUMBER_TAG];
    message.put_varint(number);
    message.push(TEXT_TAG);
    message.put_bytes(text.as_bytes());
    message
}

fn reply(framing: Framing, object: serde_json::Value, protobuf: Vec<u8>) -> Response {
    match framing {
        Framing::OtlpJson => Json(object).into_response(),
        _ => ([(header::CONTENT_TYPE, PROTOBUF)], protobuf).into_response(),
    }
}
