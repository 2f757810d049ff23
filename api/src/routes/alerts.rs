//! Looking at alerts and receivers.

use axum::extract::State;
use axum::{Extension, Json};
use cougar_engine::AlertsReport;

use super::{Shared, Who};
use crate::app::Lane;
use crate::error::ApiError;
use crate::secrets::Secrets;

/// Every alert, with what is pending and firing, and every receiver.
#[utoipa::path(get, path = "/v1/alerts", responses((status = 200, description = "The alerts", body = AlertsReport)))]
pub(super) async fn alerts(
    State(app): Shared,
    Extension(caller): Who,
) -> Result<Json<AlertsReport>, ApiError> {
    let mut report = app.call(Lane::Report, |service| service.alerts()).await?;
    report.receivers = report.receivers.shown_to(&caller);
    Ok(Json(report))
}
