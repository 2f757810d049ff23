//! Loading lookup tables, and looking at them.

use axum::Json;
use axum::extract::{Request, State};
use cougar_engine::{LoadReport, TableReport};

use super::Shared;
use super::catalog::{is_dry_run, pick};
use super::extract::Names;
use crate::app::Lane;
use crate::body::{self, Encoding};
use crate::error::ApiError;
use crate::wire::TablesReply;

/// The most that a format reads at once.
const MAX_FILE_BYTES: usize = 512 << 20;

/// Every lookup table, with its definition and size.
#[utoipa::path(get, path = "/v1/tables", responses((status = 200, description = "The tables", body = TablesReply)))]
pub(super) async fn tables(State(app): Shared) -> Result<Json<TablesReply>, ApiError> {
    let tables = app.call(Lane::Report, |service| service.tables()).await?;
    Ok(Json(TablesReply { tables }))
}

/// One lookup table, with its definition and size.
#[utoipa::path(
    get,
    path = "/v1/tables/{table}",
    params(("table" = String, Path)),
    responses((status = 200, description = "The table", body = TableReport)),
)]
pub(super) async fn table(
    State(app): Shared,
    Names(name): Names<String>,
) -> Result<Json<TableReport>, ApiError> {
    let tables = app.call(Lane::Report, |service| service.tables()).await?;
    pick("table", &name, tables, |report| &report.name)
}

/// Replaces all of a lookup table's rows at once. If any line does not fit, nothing changes.
#[utoipa::path(
    put,
    path = "/v1/tables/{table}",
    params(
        ("table" = String, Path),
        ("dry_run" = Option<bool>, Query, description = "Checks the file, and loads nothing"),
    ),
    request_body(content = String, content_type = "text/plain", description = "CSV with a header, or JSON lines; plain, gzip or zstd"),
    responses((status = 200, description = "Every later event sees these rows", body = LoadReport)),
)]
pub(super) async fn load(
    State(app): Shared,
    Names(name): Names<String>,
    request: Request,
) -> Result<Json<LoadReport>, ApiError> {
    let (dry_run, encoding) = (is_dry_run(request.uri())?, Encoding::of(request.headers())?);
    // A table cannot be sent in parts, so its file may take all the memory for bodies.
    let limit = app.service()?.reserve().limit().min(MAX_FILE_BYTES).max(app.limits.body_bytes);
    let (body, shared) =
        (body::read(&app, request.into_body(), encoding, limit).await?, app.clone());
    let report = app.call(Lane::Change, move |service| {
        service.load_table(
            &name,
            &encoding.unpack(body, &shared, service, limit)?.joined(),
            dry_run,
        )
    });
    Ok(Json(report.await?))
}
