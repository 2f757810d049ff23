//! Routes for operators and their probes.

use axum::extract::State;
use axum::{Extension, Json};
use cougar_engine::Member;

use super::{Shared, Who};
use crate::app::Lane;
use crate::error::ApiError;
use crate::secrets::Secrets;
use crate::wire::{Done, StatusReply};

/// Whether the process is alive. It is during recovery too.
#[utoipa::path(get, path = "/healthz", responses((status = 200, description = "Alive", body = Done)))]
pub(super) async fn healthz() -> Json<Done> {
    Json(Done::OK)
}

/// Whether the node has recovered and is serving.
#[utoipa::path(get, path = "/readyz", responses((status = 200, description = "Ready", body = Done)))]
pub(super) async fn readyz(State(app): Shared) -> Result<Json<Done>, ApiError> {
    match app.service()?.failure() {
        // This route needs no token, so the cause goes only to the log.
        Some(_) => Err(ApiError::unavailable("the node has stopped; its log says why")),
        None => Ok(Json(Done::OK)),
    }
}

/// The ledger, log, checkpoint, store, memory and latencies.
#[utoipa::path(get, path = "/v1/status", responses((status = 200, description = "The status", body = StatusReply)))]
pub(super) async fn status(
    State(app): Shared,
    Extension(caller): Who,
) -> Result<Json<StatusReply>, ApiError> {
    // At once, since each may have to wait for the same silent node.
    let (mut node, streams, rules, views, alerts, cluster) = tokio::try_join!(
        app.call(Lane::Report, |service| Ok(service.status())),
        app.call(Lane::Report, |service| service.streams()),
        app.call(Lane::Report, |service| service.rules()),
        app.call(Lane::Report, |service| service.views()),
        app.call(Lane::Report, |service| service.alerts()),
        app.call(Lane::Report, |service| Ok(service.member().map(Member::report))),
    )?;
    app.refusals.show_in(&mut node);
    let (ingest_latency, query_latency) = (app.ingest_latency.report(), app.query_latency.report());
    let (streams, rules) = (streams.shown_to(&caller), rules.shown_to(&caller));
    let (alerts, receivers) = (alerts.alerts, alerts.receivers.shown_to(&caller));
    Ok(Json(StatusReply {
        node,
        streams,
        rules,
        views,
        alerts,
        receivers,
        ingest_latency,
        query_latency,
        cluster,
    }))
}

/// Returns once all that was acknowledged before it is in the store.
#[utoipa::path(post, path = "/v1/checkpoint", responses((status = 200, description = "It is stored", body = Done)))]
pub(super) async fn checkpoint(State(app): Shared) -> Result<Json<Done>, ApiError> {
    app.call(Lane::Change, |service| service.checkpoint()).await?;
    Ok(Json(Done::OK))
}
