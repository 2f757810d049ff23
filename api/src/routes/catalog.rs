//! Defining streams and views, and looking at them.

use axum::Json;
use axum::extract::{Request, State};
use cougar_engine::{Error, ErrorKind, StreamReport, ViewReport};

use super::Shared;
use super::extract::Names;
use crate::app::Lane;
use crate::body::{self, Encoding};
use crate::error::ApiError;
use crate::wire::{Done, RejectsReply, SourcesReply, SqlReply, StreamsReply, ViewsReply};

type Reply<T> = Result<Json<T>, ApiError>;

/// Applies statements, all or none.
#[utoipa::path(
    post,
    path = "/v1/sql",
    request_body(content = String, content_type = "text/plain", description = "Statements, separated by semicolons"),
    responses((status = 200, description = "All were applied", body = SqlReply)),
)]
pub(super) async fn sql(State(app): Shared, request: Request) -> Reply<SqlReply> {
    let encoding = Encoding::of(request.headers())?;
    let (limit, wait) = (app.limits.sql_bytes, app.limits.memory_wait);
    let body = body::read(&app, request.into_body(), limit).await?;
    let results = app.call(Lane::Change, move |service| {
        // A copy, so that the memory for bodies is free during a long backfill.
        let text = String::from_utf8(encoding.unpack(body, service, limit, wait)?.joined().into());
        let text = text.map_err(|error| {
            ErrorKind::Invalid.because(format!("statements must be UTF-8 text: {error}"))
        })?;
        // Data loss is allowed: whoever sends DROP by hand means it. Only the `--sql` file is guarded.
        service.sql(text.trim_start_matches('\u{feff}'), true)
    });
    Ok(Json(SqlReply { results: results.await? }))
}

/// Every stream, with its definition and ledger.
#[utoipa::path(get, path = "/v1/streams", responses((status = 200, description = "The streams", body = StreamsReply)))]
pub(super) async fn streams(State(app): Shared) -> Reply<StreamsReply> {
    let streams = app.call(Lane::Report, |service| service.streams()).await?;
    Ok(Json(StreamsReply { streams }))
}

/// One stream, with its definition and ledger.
#[utoipa::path(
    get,
    path = "/v1/streams/{stream}",
    params(("stream" = String, Path)),
    responses((status = 200, description = "The stream", body = StreamReport)),
)]
pub(super) async fn stream(State(app): Shared, Names(name): Names<String>) -> Reply<StreamReport> {
    let streams = app.call(Lane::Report, |service| service.streams()).await?;
    pick("stream", &name, streams, |report| &report.name)
}

/// The position of each of a stream's sources.
#[utoipa::path(
    get,
    path = "/v1/streams/{stream}/sources",
    params(("stream" = String, Path)),
    responses((status = 200, description = "The sources", body = SourcesReply)),
)]
pub(super) async fn sources(State(app): Shared, Names(name): Names<String>) -> Reply<SourcesReply> {
    let sources = app.call(Lane::Report, move |service| service.sources(&name)).await?;
    Ok(Json(SourcesReply { sources }))
}

/// Forgets a source's position. Its events stay, and would count again if they were sent again.
#[utoipa::path(
    delete,
    path = "/v1/streams/{stream}/sources/{id}",
    params(("stream" = String, Path), ("id" = String, Path)),
    responses((status = 200, description = "It is forgotten", body = Done)),
)]
pub(super) async fn forget_source(
    State(app): Shared,
    Names((name, id)): Names<(String, String)>,
) -> Reply<Done> {
    app.call(Lane::Change, move |service| service.forget_source(&name, &id)).await?;
    Ok(Json(Done::OK))
}

/// A stream's latest rejected lines, with the reasons.
#[utoipa::path(
    get,
    path = "/v1/streams/{stream}/rejects",
    params(("stream" = String, Path)),
    responses((status = 200, description = "The lines", body = RejectsReply)),
)]
pub(super) async fn rejects(State(app): Shared, Names(name): Names<String>) -> Reply<RejectsReply> {
    let rejects = app.call(Lane::Report, move |service| service.rejects(&name)).await?;
    Ok(Json(RejectsReply { rejects }))
}

/// Every view, with its keys and measures.
#[utoipa::path(get, path = "/v1/views", responses((status = 200, description = "The views", body = ViewsReply)))]
pub(super) async fn views(State(app): Shared) -> Reply<ViewsReply> {
    let views = app.call(Lane::Report, |service| service.views()).await?;
    Ok(Json(ViewsReply { views }))
}

/// One view, with its keys and measures.
#[utoipa::path(
    get,
    path = "/v1/views/{view}",
    params(("view" = String, Path)),
    responses((status = 200, description = "The view", body = ViewReport)),
)]
pub(super) async fn view(State(app): Shared, Names(name): Names<String>) -> Reply<ViewReport> {
    let views = app.call(Lane::Report, |service| service.views()).await?;
    pick("view", &name, views, |report| &report.name)
}

pub(super) fn pick<T>(
    kind: &str,
    name: &str,
    mut reports: Vec<T>,
    name_of: fn(&T) -> &str,
) -> Reply<T> {
    match reports.iter().position(|report| name_of(report) == name) {
        Some(index) => Ok(Json(reports.swap_remove(index))),
        None => Err(Error::not_found(kind, name, reports.iter().map(name_of)).into()),
    }
}
