//! Defining streams and views, and looking at them.

use axum::extract::{Request, State};
use axum::http::Uri;
use axum::{Extension, Json};
use cougar_engine::{Error, ErrorKind, SqlOptions, SqlReport, StreamReport, ViewReport};

use super::extract::{Names, pairs};
use super::{Shared, Who};
use crate::access::Caller;
use crate::app::{App, Lane};
use crate::body::{self, Encoding};
use crate::error::ApiError;
use crate::secrets::Secrets;
use crate::wire::{Done, RejectsReply, SourcesReply, StreamsReply, ViewsReply};

type Reply<T> = Result<Json<T>, ApiError>;

/// Applies statements, all or none.
#[utoipa::path(
    post,
    path = "/v1/sql",
    params(("dry_run" = Option<bool>, Query, description = "Says what would happen, and applies nothing")),
    request_body(content = String, content_type = "text/plain", description = "Statements, separated by semicolons"),
    responses((status = 200, description = "All were applied, or in a dry run can be", body = SqlReport)),
)]
pub(super) async fn sql(State(app): Shared, request: Request) -> Reply<SqlReport> {
    // Data loss is allowed: whoever sends DROP by hand means it. Only the `--sql` file is guarded.
    let options = SqlOptions { allow_data_loss: true, dry_run: is_dry_run(request.uri())? };
    let encoding = Encoding::of(request.headers())?;
    let (limit, shared) = (app.limits.sql_bytes, app.clone());
    let body = body::read(&app, request.into_body(), encoding, limit).await?;
    let report = app.call(Lane::Change, move |service| {
        // A copy, so that the memory for bodies is free during a long backfill.
        let text =
            String::from_utf8(encoding.unpack(body, &shared, service, limit)?.joined().into());
        let text = text.map_err(|error| {
            ErrorKind::Invalid.because(format!("statements must be UTF-8 text: {error}"))
        })?;
        service.execute(text.trim_start_matches('\u{feff}'), options)
    });
    Ok(Json(report.await?))
}

/// Other parameters are ignored, but not a misspelling of this one, which would apply the statements.
pub(super) fn is_dry_run(address: &Uri) -> Result<bool, ApiError> {
    let mut dry_run = false;
    for (name, value) in pairs(address)? {
        match (&*name, &*value.to_lowercase()) {
            ("dry_run", "true" | "1" | "") => dry_run = true,
            ("dry_run", "false" | "0") => {}
            _ if name.to_lowercase().contains("dry") => {
                return Err(ApiError::invalid("for a dry run, write dry_run=true"));
            }
            _ => {}
        }
    }
    Ok(dry_run)
}

/// Every stream, with its definition and ledger.
#[utoipa::path(get, path = "/v1/streams", responses((status = 200, description = "The streams", body = StreamsReply)))]
pub(super) async fn streams(State(app): Shared, Extension(caller): Who) -> Reply<StreamsReply> {
    let streams = app.call(Lane::Report, |service| service.streams()).await?.shown_to(&caller);
    Ok(Json(StreamsReply { streams }))
}

/// One stream, with its definition and ledger.
#[utoipa::path(
    get,
    path = "/v1/streams/{stream}",
    params(("stream" = String, Path)),
    responses((status = 200, description = "The stream", body = StreamReport)),
)]
pub(super) async fn stream(
    State(app): Shared,
    Extension(caller): Who,
    Names(name): Names<String>,
) -> Reply<StreamReport> {
    let streams = app.call(Lane::Report, |service| service.streams()).await?.shown_to(&caller);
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
pub(super) async fn views(State(app): Shared, Extension(caller): Who) -> Reply<ViewsReply> {
    let views = views_of(&app, &caller).await?;
    Ok(Json(ViewsReply { views }))
}

/// One view, with its keys and measures.
#[utoipa::path(
    get,
    path = "/v1/views/{view}",
    params(("view" = String, Path)),
    responses((status = 200, description = "The view", body = ViewReport)),
)]
pub(super) async fn view(
    State(app): Shared,
    Extension(caller): Who,
    Names(name): Names<String>,
) -> Reply<ViewReport> {
    let views = views_of(&app, &caller).await?;
    pick("view", &name, views, |report| &report.name)
}

async fn views_of(app: &App, caller: &Caller) -> Result<Vec<ViewReport>, ApiError> {
    match caller.tenant() {
        Some(tenant) => {
            app.query(caller, move |service, until| service.views_open_to(&tenant, until)).await
        }
        None => app.call(Lane::Report, |service| service.views()).await,
    }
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
