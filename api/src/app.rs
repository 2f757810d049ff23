//! What all requests share, and the way from a handler to the blocking `Service`.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use cougar_aggregator::scan::Cancellation;
use cougar_aggregator::{memory, spare};
use cougar_engine::{Error, ErrorKind, Service};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use crate::Limits;
use crate::access::{Caller, Gate, Shares};
use crate::body::Refusals;
use crate::buffer_pool::BufferPool;
use crate::error::ApiError;
use crate::latency::Latency;
use crate::scrapes::Scrapes;
use crate::syslog;

/// A kind of call. Each has its own threads, so that many calls of one kind cannot starve the others.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Lane {
    Ingest,
    Query,
    /// Queries that have proved long move here, so that short ones do not wait behind them.
    LongQuery,
    /// Statements and checkpoints, which may wait long for a backfill or the store.
    Change,
    Report,
    /// Pages of a rule's rows, each of which takes some memory while it is made.
    Rows,
    /// Calls from other nodes. The caller holds a thread while it waits, so sharing a lane with it
    /// could deadlock.
    Forwarded,
    Asked,
}

/// The threads of each `Lane`, in order. Ingest has many, since they mostly wait for one shared sync.
pub(crate) const LANE_THREADS: [usize; 8] = [128, 16, 112, 64, 8, 4, 128, 128];
const LONG_QUERY: Duration = Duration::from_millis(50);

pub(crate) struct App {
    pub limits: Limits,
    pub gate: Gate,
    pub shares: Shares,
    pub buffers: Arc<BufferPool>,
    pub refusals: Refusals,
    pub idle_buffers: memory::Pool,
    pub connections: Arc<Semaphore>,
    /// Syslog's senders stay connected, so half of the node's places are kept from them for HTTP.
    pub syslog_connections: Arc<Semaphore>,
    pub subscribers: Arc<Semaphore>,
    pub subscriber_memory: memory::Pool,
    pub ingest_latency: Latency,
    pub query_latency: Latency,
    pub scrapes: Scrapes,
    pub syslog: Mutex<Vec<Arc<syslog::Listener>>>,
    /// Until this time, small bodies too are decoded on ingest threads and not on the socket's.
    pub decoding_moves_until: Mutex<Instant>,
    /// Unset during recovery.
    service: OnceLock<Arc<dyn Service>>,
    lanes: [Arc<Semaphore>; LANE_THREADS.len()],
    stop: watch::Sender<bool>,
}

impl App {
    pub fn new(limits: Limits, gate: Gate) -> Self {
        Self {
            gate,
            shares: Shares::default(),
            buffers: Arc::new(BufferPool::new(limits.idle_buffer_bytes / 2)),
            refusals: Refusals::default(),
            idle_buffers: memory::Pool::new(limits.idle_buffer_bytes),
            connections: Arc::new(Semaphore::new(limits.connections)),
            syslog_connections: Arc::new(Semaphore::new(limits.connections.div_ceil(2))),
            subscribers: Arc::new(Semaphore::new(limits.subscribers)),
            subscriber_memory: memory::Pool::new(limits.subscriber_bytes),
            ingest_latency: Latency::default(),
            query_latency: Latency::default(),
            scrapes: Scrapes::default(),
            syslog: Mutex::default(),
            decoding_moves_until: Mutex::new(Instant::now()),
            service: OnceLock::new(),
            lanes: LANE_THREADS.map(|threads| Arc::new(Semaphore::new(threads))),
            stop: watch::Sender::new(false),
            limits,
        }
    }

    pub fn attach(&self, service: Arc<dyn Service>) {
        assert!(self.service.set(service).is_ok(), "a server serves one service");
    }

    /// For the calls that do not block. The rest go through `call`.
    pub fn service(&self) -> Result<&Arc<dyn Service>, ApiError> {
        let recovering = || ApiError::unavailable("the node is recovering; try again shortly");
        self.service.get().ok_or_else(recovering)
    }

    /// Runs `work` on a thread of `lane`, once one is free. It finishes even if the client leaves.
    pub async fn call<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl FnOnce(&dyn Service) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, ApiError> {
        let service = self.service()?.clone();
        let thread = self.lanes[lane as usize].clone().acquire_owned().await;
        let outcome = tokio::task::spawn_blocking(move || {
            let _thread = thread;
            and_release(work(&*service))
        });
        Ok(outcome.await.map_err(crashed)??)
    }

    /// As [`call`](Self::call) for a query, which is cancelled at its deadline or when its client leaves.
    pub async fn query<T: Send + 'static>(
        &self,
        caller: &Caller,
        work: impl FnOnce(&dyn Service, &Cancellation) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, ApiError> {
        let (service, guard) = (self.service()?.clone(), CancelOnDrop::default());
        let (cancellation, timeout) = (guard.0.clone(), self.limits.query_timeout);
        let thread_of = |lane: Lane| self.lanes[lane as usize].clone().acquire_owned();
        let run = async {
            let turn = match &caller.signed {
                Some((tenant, _)) => Some(self.shares.turn(tenant).await?),
                None => None,
            };
            // Shared with the thread, which keeps its place until it has noticed a cancellation.
            let place = Arc::new(Mutex::new(thread_of(Lane::Query).await));
            let held = place.clone();
            let task = tokio::task::spawn_blocking(move || {
                let _held = (held, turn);
                and_release(work(&*service, &cancellation))
            });
            let move_on = async {
                tokio::time::sleep(LONG_QUERY).await;
                let long = thread_of(Lane::LongQuery).await;
                *place.lock() = long;
                std::future::pending().await
            };
            let outcome = tokio::select! { outcome = task => outcome, never = move_on => never };
            Ok(outcome.map_err(crashed)??)
        };
        let late = |_| {
            let message = format!(
                "the query did not finish within the node's --query-timeout of {timeout:?}; shorten the range, or add `where`"
            );
            ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", message)
        };
        tokio::time::timeout(timeout, run).await.map_err(late)?
    }

    pub fn stop(&self) {
        self.stop.send_replace(true);
    }

    pub fn is_stopping(&self) -> bool {
        *self.stop.borrow()
    }

    /// Resolves once the server has begun to shut down.
    pub async fn stopping(&self) {
        // It fails only without a sender, which `self` holds.
        let _ = self.stop.subscribe().wait_for(|stopping| *stopping).await;
    }
}

/// Ends a call, after which its thread may be idle for long.
fn and_release<T>(outcome: T) -> T {
    spare::release();
    outcome
}

/// A handler is dropped when its client leaves.
#[derive(Default)]
pub(crate) struct CancelOnDrop(pub Cancellation);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// The error for a call that panicked.
pub(crate) fn crashed(cause: impl std::fmt::Display) -> Error {
    ErrorKind::Fatal.because(format!("a fault in Cougar itself: {cause}"))
}
