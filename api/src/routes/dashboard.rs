//! The dashboard's files, which are part of the binary.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::extract::Names;
use crate::error::ApiError;

/// By their paths under `api/dashboard/`.
const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/dashboard.rs"));

pub(super) async fn page() -> Result<Response, ApiError> {
    serve("index.html")
}

pub(super) async fn file(Names(path): Names<String>) -> Result<Response, ApiError> {
    serve(&path)
}

fn serve(path: &str) -> Result<Response, ApiError> {
    let (_, content) = FILES.iter().find(|(name, _)| *name == path).ok_or_else(|| {
        let message = format!("the dashboard has no file \"{path}\"; its page is at /");
        ApiError::new(StatusCode::NOT_FOUND, "not_found", message)
    })?;
    let content_type = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, content_type)], *content).into_response())
}
