//! Syslog over TCP and UDP.
//!
//! The protocol has no acknowledgement, so all that a listener can do is hold what it has read until the
//! node takes it. TCP then slows its sender. What must be dropped is counted, and logged.

mod tcp;
mod udp;

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use cougar_aggregator::memory::Reservation;
use cougar_engine::{Body, Delivery, Framing, Labels, Service};
use cougar_ingest::format::Messages;
use ipnetwork::IpNetwork;
use parking_lot::Mutex;
use tokio::time::sleep;

pub(crate) use self::tcp::accept;
pub(crate) use self::udp::{bind, receive};
use crate::app::{App, Lane};

const RETRY_AFTER: Duration = Duration::from_millis(200);
const WARN_EVERY: Duration = Duration::from_secs(60);

/// Where to listen for syslog, and the stream that takes the messages.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Syslog {
    pub transport: Transport,
    pub address: SocketAddr,
    pub stream: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Tcp,
    Udp,
}

impl fmt::Display for Syslog {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.transport == Transport::Tcp { "tcp" } else { "udp" };
        write!(out, "{scheme}://{}", self.address)
    }
}

/// Why something reached no stream's ledger.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Loss {
    /// A datagram or a connection from a peer that is not allowed.
    Denied,
    /// A datagram that came while those before it filled their memory.
    Overflow,
    /// A message that the stream can never take.
    Refused,
}

impl Loss {
    pub const NAMES: [&str; 3] = ["denied", "overflow", "refused"];
}

#[derive(Debug)]
pub(crate) struct Listener {
    pub config: Syslog,
    /// If there are none, the address is a loopback one.
    allowed: Vec<IpNetwork>,
    /// By [`Loss`].
    pub losses: [AtomicU64; Loss::NAMES.len()],
    /// When each kind of trouble was last logged.
    warned: Mutex<Vec<(&'static str, Instant)>>,
}

impl Listener {
    pub fn new(config: Syslog, allowed: &[IpNetwork]) -> Self {
        Self {
            config,
            allowed: allowed.into(),
            losses: Default::default(),
            warned: Mutex::default(),
        }
    }

    /// The peer's label, if it may send.
    fn admit(&self, peer: SocketAddr) -> Option<IpAddr> {
        let peer = peer.ip().to_canonical();
        if self.allowed.is_empty() || self.allowed.iter().any(|network| network.contains(peer)) {
            return Some(peer);
        }
        self.lose(Loss::Denied, 1, format_args!("{peer} is in no --syslog-allow"));
        None
    }

    fn lose(&self, loss: Loss, count: u64, cause: impl fmt::Display) {
        self.losses[loss as usize].fetch_add(count, Relaxed);
        let what =
            ["refusing a syslog sender", "dropping syslog datagrams", "dropping syslog messages"];
        self.warn(what[loss as usize], cause);
    }

    fn warn(&self, what: &'static str, cause: impl fmt::Display) {
        let mut warned = self.warned.lock();
        warned.retain(|(_, when)| when.elapsed() < WARN_EVERY);
        if warned.iter().all(|(said, _)| *said != what) {
            warned.push((what, Instant::now()));
            tracing::warn!(listener = %self.config, %cause, "{what}");
        }
    }

    /// Returns once the stream has the messages, or never can. It waits for one that is yet to be made.
    async fn deliver(&self, app: &App, messages: Messages) {
        if messages.count == 0 {
            return;
        }
        let (bytes, delivery) = (Arc::new(messages.body), delivery(app));
        loop {
            let (bytes, stream, delivery) =
                (bytes.clone(), self.config.stream.clone(), delivery.clone());
            let ingest = move |service: &dyn Service| {
                let body =
                    Body { pieces: &[&bytes], framing: Framing::Messages, labels: &Labels::new() };
                service.ingest_body(&stream, body, delivery)
            };
            let Err(error) = app.call(Lane::Ingest, ingest).await else { return };
            let cause = error.reply.error.message;
            let may_pass =
                matches!(error.status, StatusCode::NOT_FOUND | StatusCode::SERVICE_UNAVAILABLE);
            if !may_pass || app.is_stopping() {
                return self.lose(Loss::Refused, messages.count, cause);
            }
            self.warn("holding syslog messages", cause);
            sleep(RETRY_AFTER).await;
        }
    }
}

/// In a cluster a request that has failed may yet count, so its repeats must be told from it.
fn delivery(app: &App) -> Delivery {
    let in_cluster = app.service().is_ok_and(|service| service.member().is_some());
    let random = || ring::rand::generate(&ring::rand::SystemRandom::new()).ok();
    in_cluster.then(random).flatten().map_or(Delivery::AtLeastOnce, |bytes| {
        Delivery::IdempotencyKey(format!("syslog-{:x}", u128::from_le_bytes(bytes.expose())))
    })
}

/// An empty claim on the memory for bodies, once the node has recovered. `None` if it stops first.
async fn reservation(app: &App) -> Option<Reservation> {
    while app.service().is_err() && !app.is_stopping() {
        sleep(RETRY_AFTER).await;
    }
    Some(app.service().ok()?.reserve())
}
