//! Asking a view.

use std::collections::BTreeMap;
use std::time::Instant;

use axum::Extension;
use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use utoipa::{IntoParams, ToSchema};

use super::extract::{Names, query_parameters};
use super::{Shared, Who};
use crate::error::ApiError;
use crate::reply;

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it only describes what `Parameters` parses")]
pub(super) struct QueryParameters {
    /// The first bucket: RFC 3339, a date, epoch seconds or milliseconds, `now`, or such as `-7d`.
    from: Option<String>,
    /// Buckets that start at or after this are left out. Written like `from`.
    to: Option<String>,
    /// The time that a row covers, such as `5m`, `1d`, `1w` or `1mo`. Without it, one total.
    step: Option<String>,
    /// The zone that steps and dates follow, such as `Europe/Paris`.
    tz: Option<String>,
    /// Keys to group by, or expressions over keys with an alias.
    by: Option<String>,
    /// A condition on keys.
    r#where: Option<String>,
    /// The measures to return.
    select: Option<String>,
    /// A condition on measures.
    having: Option<String>,
    /// Columns to sort each step by; a leading `-` puts the largest first.
    order: Option<String>,
    /// The most rows for each step.
    limit: Option<u64>,
    /// Each step merges this much time, ending with the step.
    window: Option<String>,
    /// Whether steps without events appear.
    fill: Option<bool>,
    /// `committed` counts only what is checkpointed.
    read: Option<String>,
    /// `json`, `csv` or `prometheus`.
    format: Option<String>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes how the engine's `Answer` is written")]
pub(super) struct Answer {
    from: Option<String>,
    to: Option<String>,
    step: Option<String>,
    /// In time order. Each has `time` if there are steps, then the `by` columns and the measures.
    #[schema(value_type = Vec<Object>)]
    rows: (),
    /// The measures that are estimates, each with its `relative_error`.
    approximate: BTreeMap<String, BTreeMap<String, f64>>,
    /// The steps that the range cuts short, or that are still open.
    partial: Vec<String>,
    warnings: Vec<String>,
}

/// Merges a view's buckets into rows.
#[utoipa::path(
    get,
    path = "/v1/query/{view}",
    params(("view" = String, Path), QueryParameters),
    responses((status = 200, description = "The rows, in the format asked for",
        content((Answer = "application/json"), (String = "text/csv"), (String = "text/plain")))),
)]
pub(super) async fn query(
    State(app): Shared,
    Names(view): Names<String>,
    Extension(caller): Who,
    address: Uri,
) -> Result<Response, ApiError> {
    let parameters = query_parameters(&address, &caller, false)?;
    let (began, format, name) = (Instant::now(), parameters.format(), view.clone());
    let answer = app
        .query(&caller, move |service, until| service.query_until(&name, &parameters, until))
        .await?;
    app.query_latency.record(began.elapsed());
    Ok(reply::answer(view, answer, format).await)
}
