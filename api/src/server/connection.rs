//! One connection, from its handshake to a close that lets the client read the last reply.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, HeaderValue, Request, header};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Tls;
use super::timeouts::{PacedBody, TimedSocket};
use crate::app::App;
use crate::intake::{Intake, READ_BYTES};

const HEADER_BYTES: usize = 64 << 10;
/// A refused client that has been silent for this long has stopped sending.
const LINGER_SILENCE: Duration = Duration::from_secs(2);

/// No other site may embed a reply.
const SECURITY_HEADERS: [(&str, &str); 4] = [
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

#[derive(Clone)]
pub(super) struct Connection {
    pub app: Arc<App>,
    pub router: Router,
    /// Its `Content-Security-Policy`.
    pub policy: HeaderValue,
    pub tls: Option<Tls>,
    pub header_timeout: Duration,
    pub keep_alive: bool,
}

impl Connection {
    pub async fn serve(self, socket: TcpStream) {
        // Without this a small reply can wait 40 ms for an acknowledgement. A failure means that
        // the peer has gone, which the first read finds too.
        let _ = socket.set_nodelay(true);
        let socket = TimedSocket::new(socket, self.app.limits.stall_timeout);
        let Some(Tls { acceptor, .. }) = &self.tls else {
            return self.speak_http(socket).await;
        };
        let handshake = tokio::select! {
            handshake = timeout(self.header_timeout, acceptor.accept(socket)) => handshake,
            () = self.app.stopping() => return,
        };
        match handshake {
            Ok(Ok(socket)) => self.speak_http(socket).await,
            Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
            Err(_) => tracing::debug!("a TLS handshake timed out"),
        }
    }

    async fn speak_http(self, mut socket: impl AsyncRead + AsyncWrite + Unpin) {
        let intake = Arc::new(Mutex::new(Intake::new(self.app.idle_buffers.reservation())));
        let router = TowerToHyperService::new(self.router);
        let service = service_fn(|request: Request<Incoming>| {
            let paced = |body| PacedBody::new(body, &self.app.limits, intake.clone());
            let reply = router.call(request.map(paced));
            let (intake, policy) = (intake.clone(), self.policy.clone());
            Box::pin(async move {
                let mut reply = reply.await?;
                reply.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy);
                finish_headers(reply.headers_mut(), intake.lock().try_keep_alive());
                Ok::<_, Infallible>(reply)
            })
        });
        let mut connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.header_timeout)
            .keep_alive(self.keep_alive)
            .max_buf_size(READ_BYTES)
            .max_header_size(HEADER_BYTES)
            .serve_connection(TokioIo::new(&mut socket), service);
        let outcome = tokio::select! {
            biased;
            outcome = &mut connection => outcome,
            () = self.app.stopping() => {
                std::pin::Pin::new(&mut connection).graceful_shutdown();
                (&mut connection).await
            }
        };
        drop(connection);
        if let Err(error) = &outcome {
            tracing::debug!(%error, "a connection ended badly");
        }
        let is_unread = intake.lock().is_unread;
        if is_unread || outcome.is_err_and(|error| error.is_parse()) {
            let _ = timeout(self.app.limits.stall_timeout, linger(socket)).await;
        }
    }
}

fn finish_headers(headers: &mut HeaderMap, keep_alive: bool) {
    for (name, value) in SECURITY_HEADERS {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    if !keep_alive {
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
}

/// Discards what a refused client still sends. Closing a socket with bytes unread resets the
/// connection, and most clients then report a broken pipe in place of the refusal.
async fn linger(mut socket: impl AsyncRead + AsyncWrite + Unpin) {
    let _ = socket.shutdown().await;
    let mut discarded = vec![0; 64 << 10];
    while let Ok(Ok(1..)) = timeout(LINGER_SILENCE, socket.read(&mut discarded)).await {}
}
