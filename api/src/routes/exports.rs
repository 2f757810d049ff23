//! Views' running totals, for Prometheus.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use super::Shared;
use crate::app::Lane;
use crate::error::ApiError;
use crate::reply::{PROMETHEUS_TEXT, Pieces, prometheus};

/// The counts, sums and histograms of the views that have `export = true`, as counters that never fall.
#[utoipa::path(get, path = "/metrics/views", responses((status = 200, description = "The metrics", body = String)))]
pub(super) async fn exports(State(app): Shared) -> Result<impl IntoResponse, ApiError> {
    let views = app.call(Lane::Report, |service| service.exports()).await?;
    let body = Pieces::body(async move |mut out| {
        prometheus::write_totals(&views, &mut out).await?;
        out.finish().await
    });
    Ok(([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], body.await))
}
