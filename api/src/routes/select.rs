//! Asking in SQL.

use std::collections::BTreeMap;
use std::time::Instant;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::Uri;
use axum::response::Response;
use cougar_aggregator::query::Format;
use cougar_engine::{Error, ErrorKind};
use cougar_select::Parameter;
use serde::Deserialize;
use utoipa::ToSchema;

use super::extract::pairs;
use super::{Shared, Who};
use crate::Role;
use crate::body::{self, Encoding};
use crate::error::ApiError;
use crate::reply;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Statement {
    sql: String,
    /// The values of `$1`, `$2` and so on.
    #[serde(default)]
    params: Option<Vec<serde_json::Value>>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes how the engine's `Selection` is written")]
pub(super) struct Selection {
    /// Each has a `name` and a `type`.
    columns: Vec<BTreeMap<String, String>>,
    #[schema(value_type = Vec<Object>)]
    rows: (),
    /// The columns that are estimates, each with its `relative_error`.
    approximate: BTreeMap<String, BTreeMap<String, f64>>,
    warnings: Vec<String>,
}

/// Runs one SELECT, EXPLAIN, SHOW or DESCRIBE.
#[utoipa::path(
    post,
    path = "/v1/select",
    params(("format" = Option<String>, Query, description = "`json` or `csv`")),
    request_body(content((String = "text/plain"), (Statement = "application/json"))),
    responses((status = 200, description = "The rows, in the format asked for",
        content((Selection = "application/json"), (String = "text/csv")))),
)]
pub(super) async fn select(
    State(app): Shared,
    Extension(caller): Who,
    request: Request,
) -> Result<Response, ApiError> {
    let (began, format) = (Instant::now(), format(request.uri())?);
    let (may_read_events, tenant) = (caller.has(Role::Events), caller.tenant());
    let encoding = Encoding::of(request.headers())?;
    let (limit, shared) = (app.limits.sql_bytes, app.clone());
    let body = body::read(&app, request.into_body(), encoding, limit).await?;
    let selection = app.query(&caller, move |service, until| {
        let Statement { sql, params } =
            statement(encoding.unpack(body, &shared, service, limit)?.joined().into())?;
        let parameters = params.iter().flatten().map(Parameter::from).collect();
        Ok(service
            .select(&cougar_select::Request { sql, parameters, may_read_events, tenant }, until))
    });
    let selection = selection.await??;
    app.query_latency.record(began.elapsed());
    Ok(reply::selection(selection, format).await)
}

fn format(address: &Uri) -> Result<Format, ApiError> {
    pairs(address)?.into_iter().try_fold(Format::Json, |_, (name, value)| match (&*name, &*value) {
        ("format", "json") => Ok(Format::Json),
        ("format", "csv") => Ok(Format::Csv),
        _ => Err(ApiError::invalid(
            "this route takes only format=json or format=csv; the SQL goes in the body",
        )),
    })
}

/// No SQL starts with a brace, so the body says what it is whatever its `Content-Type`.
fn statement(body: Vec<u8>) -> Result<Statement, Error> {
    let invalid = |message: String| ErrorKind::Invalid.because(message);
    let sql = String::from_utf8(body)
        .map_err(|it| invalid(format!("a statement must be UTF-8 text: {it}")))?;
    match sql.trim_start_matches('\u{feff}').trim_start() {
        json if json.starts_with('{') => serde_json::from_str(json).map_err(|it| {
            invalid(format!(r#"the body is not like {{"sql": "...", "params": [...]}}: {it}"#))
        }),
        _ => Ok(Statement { sql, params: None }),
    }
}
