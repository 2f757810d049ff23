//! A query's answer or a SELECT's rows, in each of the formats.

mod csv;
pub(crate) mod json;
mod pieces;
pub(crate) mod prometheus;

use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use cougar_aggregator::query::{Answer, Format};
use cougar_select::Selection;

pub(crate) use self::pieces::Pieces;
use crate::wire;

pub(crate) const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
const MAX_WARNING_HEADERS: usize = 8;

fn headers(format: Format, warnings: &[String]) -> HeaderMap {
    let content_type = match format {
        Format::Json => "application/json",
        Format::Csv => "text/csv; charset=utf-8",
        Format::Prometheus => PROMETHEUS_TEXT,
    };
    let mut headers = HeaderMap::new();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    // Only JSON has a place for them in its body, and there they follow rows of any length.
    let warnings = warnings.iter().filter_map(|text| HeaderValue::from_bytes(text.as_bytes()).ok());
    for warning in warnings.take(MAX_WARNING_HEADERS) {
        headers.append(wire::WARNING, warning);
    }
    headers
}

pub(crate) async fn answer(view: String, answer: Answer, format: Format) -> Response {
    let headers = headers(format, &answer.warnings);
    let body = Pieces::body(async move |mut out| {
        match format {
            Format::Json => json::write(&answer, &mut out).await?,
            Format::Csv => csv::write(&answer, &mut out).await?,
            Format::Prometheus => prometheus::write(&view, &answer, &mut out).await?,
        }
        out.finish().await
    });
    (headers, body.await).into_response()
}

/// As CSV, or else as JSON.
pub(crate) async fn selection(selection: Selection, format: Format) -> Response {
    let headers = headers(format, &selection.warnings);
    let body = Pieces::body(async move |mut out| {
        match format {
            Format::Csv => csv::write_selection(&selection, &mut out).await?,
            _ => json::write_selection(&selection, &mut out).await?,
        }
        out.finish().await
    });
    (headers, body.await).into_response()
}
