//! The cluster's report, and the routes by which its nodes call each other.

use std::borrow::Cow;
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use cougar_engine::{ClusterReport, Error, ErrorKind, Member, Service};
use tokio::sync::mpsc;

use super::Shared;
use crate::app::{App, CancelOnDrop, Lane};
use crate::body::{self, Encoding, Payload};
use crate::error::ApiError;
use crate::frames::{Frame, HEARTBEAT_EVERY, MAX_BULK_BYTES};
use crate::reply::Pieces;

/// A call holds at most a query or a request's headers, escaped as JSON.
const MAX_CALL_BYTES: usize = 1 << 20;

/// The cluster's nodes and partitions, with their owners and lag.
#[utoipa::path(get, path = "/v1/cluster", responses((status = 200, description = "The cluster", body = ClusterReport)))]
pub(super) async fn cluster(State(app): Shared) -> Result<Json<ClusterReport>, ApiError> {
    Ok(Json(app.call(Lane::Report, |service| Ok(member(service)?.report())).await?))
}

/// A small call, which must get through even when bodies have taken all their memory.
pub(super) async fn ask(State(app): Shared, request: Request) -> Result<Body, ApiError> {
    admit(&app, request.headers())?;
    let call = to_bytes(request.into_body(), MAX_CALL_BYTES).await.map_err(ApiError::invalid)?;
    Ok(answer(app, Lane::Asked, call, |call| call[..].into()).await)
}

/// A call with an ingest request's body after it.
pub(super) async fn forward(State(app): Shared, request: Request) -> Result<Body, ApiError> {
    admit(&app, request.headers())?;
    let limit = app.limits.body_bytes + MAX_CALL_BYTES;
    let call = body::read(&app, request.into_body(), Encoding::Identity, limit).await?;
    Ok(answer(app, Lane::Forwarded, call, Payload::joined).await)
}

fn member(service: &dyn Service) -> Result<&dyn Member, Error> {
    let alone = "this node is in no cluster; to join one, start it with --kafka and --zookeeper";
    service.member().ok_or_else(|| ErrorKind::NotFound.because(alone))
}

fn admit(app: &App, headers: &HeaderMap) -> Result<(), ApiError> {
    let member = member(&**app.service()?)?;
    let secret = headers.get(header::AUTHORIZATION);
    let secret = secret.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if secret.is_some_and(|secret| member.admits(secret)) {
        return Ok(());
    }
    let message = "this route is for the nodes of this cluster, which know its secret";
    Err(ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message))
}

async fn answer<R: Send + 'static>(
    app: Arc<App>,
    lane: Lane,
    request: R,
    bytes: fn(&R) -> Cow<'_, [u8]>,
) -> Body {
    let (sender, mut frames) = mpsc::channel(1);
    let guard = CancelOnDrop::default();
    let until = guard.0.clone();
    let work = move |service: &dyn Service| {
        let send = |frame| {
            let gone = |_| ErrorKind::Unavailable.because("the node that asked has gone");
            sender.blocking_send(frame).map_err(gone)
        };
        let request = bytes(&request);
        let mut parts = request.splitn(2, |byte| *byte == b'\n');
        let (call, body) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let bulk = &mut |bulk: &[u8]| {
            bulk.chunks(MAX_BULK_BYTES).try_for_each(|piece| send(Frame::Bulk(piece.to_vec())))
        };
        send(Frame::Outcome(member(service)?.answer_until(call, body, bulk, &until)))
    };
    tokio::spawn(async move { app.call(lane, work).await });
    Pieces::body(async move |mut out| {
        let _guard = guard;
        loop {
            let frame = tokio::time::timeout(HEARTBEAT_EVERY, frames.recv()).await;
            let Some(frame) = frame.unwrap_or(Some(Frame::Bulk(Vec::new()))) else { return Ok(()) };
            frame.write(&mut out.buffer);
            match frame {
                Frame::Bulk(_) => out.send().await?,
                Frame::Outcome(_) => return out.finish().await,
            }
        }
    })
    .await
}
