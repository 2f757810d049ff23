//! Replacing a range of history with what files say of it.

use axum::Json;
use axum::extract::{Request, State};
use cougar_engine::{BackfillReport, BackfillRequest, Body, Framing, Receipt};

use super::Shared;
use super::extract::Names;
use super::ingest::{delivery, labels};
use crate::app::Lane;
use crate::body::{self, Encoding};
use crate::error::ApiError;
use crate::wire::{Done, SourcesReply};

type Reply<T> = Result<Json<T>, ApiError>;

/// Begins a backfill. Nothing changes until it is committed.
#[utoipa::path(
    post,
    path = "/v1/backfills",
    request_body = BackfillRequest,
    responses((status = 200, description = "It is ready for lines", body = BackfillReport)),
)]
pub(super) async fn begin_backfill(State(app): Shared, request: Request) -> Reply<BackfillReport> {
    let encoding = Encoding::of(request.headers())?;
    let body = body::read(&app, request.into_body(), encoding, app.limits.sql_bytes).await?;
    let asked: BackfillRequest = serde_json::from_slice(&body.joined()).map_err(|cause| {
        ApiError::invalid(format!("send JSON with stream, from, to and perhaps views: {cause}"))
    })?;
    drop(body);
    Ok(Json(app.call(Lane::Change, move |service| service.backfills()?.begin(&asked)).await?))
}

/// What a backfill has read, and what its commit would destroy.
#[utoipa::path(
    get,
    path = "/v1/backfills/{id}",
    params(("id" = String, Path)),
    responses((status = 200, description = "The backfill", body = BackfillReport)),
)]
pub(super) async fn backfill(
    State(app): Shared,
    Names(id): Names<String>,
) -> Reply<BackfillReport> {
    Ok(Json(app.call(Lane::Report, move |service| service.backfills()?.report(&id)).await?))
}

/// The positions of a backfill's own sources.
#[utoipa::path(
    get,
    path = "/v1/backfills/{id}/sources",
    params(("id" = String, Path)),
    responses((status = 200, description = "The sources", body = SourcesReply)),
)]
pub(super) async fn backfill_sources(
    State(app): Shared,
    Names(id): Names<String>,
) -> Reply<SourcesReply> {
    let sources =
        app.call(Lane::Report, move |service| service.backfills()?.positions(&id)).await?;
    Ok(Json(SourcesReply { sources }))
}

/// Gives a backfill some lines. It takes the same bodies and headers as ingest does.
#[utoipa::path(
    post,
    path = "/v1/backfills/{id}/lines",
    params(("id" = String, Path)),
    request_body(content = String, content_type = "text/plain", description = "Any Content-Type; plain, gzip or zstd"),
    responses((status = 200, description = "What became of the lines, in the range or not", body = Receipt)),
)]
pub(super) async fn backfill_lines(
    State(app): Shared,
    Names(id): Names<String>,
    request: Request,
) -> Reply<Receipt> {
    let (delivery, encoding) = (delivery(request.headers())?, Encoding::of(request.headers())?);
    let (labels, limit, shared) = (labels(request.headers())?, app.limits.body_bytes, app.clone());
    let body = body::read(&app, request.into_body(), encoding, limit).await?;
    let receipt = app.call(Lane::Ingest, move |service| {
        let body = encoding.unpack(body, &shared, service, limit)?;
        let body = Body { pieces: &body.pieces(), framing: Framing::Lines, labels: &labels };
        service.backfills()?.add(&id, body, delivery)
    });
    Ok(Json(receipt.await?))
}

/// Replaces the range in one step. Events that are acknowledged afterwards count on top.
#[utoipa::path(
    post,
    path = "/v1/backfills/{id}/commit",
    params(("id" = String, Path)),
    responses((status = 200, description = "Every later query has the new range", body = BackfillReport)),
)]
pub(super) async fn commit_backfill(
    State(app): Shared,
    Names(id): Names<String>,
) -> Reply<BackfillReport> {
    Ok(Json(app.call(Lane::Change, move |service| service.backfills()?.commit(&id)).await?))
}

/// Gives a backfill up.
#[utoipa::path(
    delete,
    path = "/v1/backfills/{id}",
    params(("id" = String, Path)),
    responses((status = 200, description = "Nothing has changed", body = Done)),
)]
pub(super) async fn cancel_backfill(State(app): Shared, Names(id): Names<String>) -> Reply<Done> {
    app.call(Lane::Report, move |service| service.backfills()?.cancel(&id)).await?;
    Ok(Json(Done::OK))
}
