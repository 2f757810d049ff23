//! Compresses replies for clients that ask.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::{self, Next};
use axum::response::Response;
use http_body_util::BodyExt;
use tokio::sync::Semaphore;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;
use tower_http::compression::predicate::{DefaultPredicate, Predicate, SizeAbove};

/// A smaller reply fits one packet as it is.
const MIN_BYTES: u16 = 1_024;
/// Each takes about 300 KiB until its client has read it. Further replies go as they are.
const AT_ONCE: usize = 16;

pub(super) fn compressing(router: Router) -> Router {
    // It runs on the threads that move every socket's bytes.
    let layer = CompressionLayer::new().quality(CompressionLevel::Fastest);
    router
        .layer(layer.compress_when(DefaultPredicate::new().and(SizeAbove::new(MIN_BYTES.into()))))
        .layer(middleware::from_fn_with_state(Arc::new(Semaphore::new(AT_ONCE)), bounded))
}

async fn bounded(
    State(places): State<Arc<Semaphore>>,
    mut request: Request,
    next: Next,
) -> Response {
    if places.available_permits() == 0 {
        request.headers_mut().remove(header::ACCEPT_ENCODING);
    }
    let reply = next.run(request).await;
    if !reply.headers().contains_key(header::CONTENT_ENCODING) {
        return reply;
    }
    let place = places.try_acquire_owned();
    reply.map(|body| {
        Body::new(body.map_frame(move |frame| {
            let _held = &place;
            frame
        }))
    })
}
