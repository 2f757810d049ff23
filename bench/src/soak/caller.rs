//! Repeats a request, on one node after another, until it is answered.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cougar_api::{Client, ClientError};

const RETRY_AFTER: Duration = Duration::from_millis(100);
/// Far longer than a restart or a failover takes.
const RETRY_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Caller {
    pub nodes: Vec<Client>,
    pub stopped: AtomicBool,
    pub retries: AtomicU64,
    turn: AtomicUsize,
}

impl Caller {
    pub fn new(nodes: Vec<Client>) -> Self {
        Self { nodes, stopped: false.into(), retries: 0.into(), turn: 0.into() }
    }

    /// Makes every request fail from now on.
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// A kill explains no reply, or a 503. It does not explain a 500, which is an error here.
    pub fn insist<T>(
        &self,
        what: &str,
        mut call: impl FnMut(&Client) -> Result<T, ClientError>,
    ) -> Result<T> {
        let began = Instant::now();
        loop {
            ensure!(!self.stopped.load(Relaxed), "interrupted");
            match call(&self.nodes[self.turn.fetch_add(1, Relaxed) % self.nodes.len()]) {
                Err(ClientError::Unreachable(_) | ClientError::Unavailable { .. })
                    if began.elapsed() < RETRY_TIMEOUT =>
                {
                    self.retries.fetch_add(1, Relaxed);
                    std::thread::sleep(RETRY_AFTER);
                }
                outcome => return outcome.with_context(|| format!("{what} failed")),
            }
        }
    }

    /// Repeats `look` until it passes, for what holds only once the nodes have caught up.
    pub fn eventually<T>(&self, mut look: impl FnMut() -> Result<T>) -> Result<T> {
        let began = Instant::now();
        loop {
            match look() {
                Err(_) if began.elapsed() < RETRY_TIMEOUT && !self.stopped.load(Relaxed) => {
                    std::thread::sleep(RETRY_AFTER);
                }
                outcome => return outcome,
            }
        }
    }
}
