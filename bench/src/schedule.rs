//! When requests are sent, and what their latency is counted from.
//!
//! At a fixed rate, request `n` is due at `n / rate` whatever became of those before it, and its
//! latency runs from then. A stall so shows in every request that it held up, not only in the few
//! that were in flight. Flat out, a request is due when a client is free.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use hdrhistogram::Histogram;
use parking_lot::Mutex;

use crate::harness::NAP;
use crate::report::Latency;

/// How long after the end a backlog may take to clear.
const OVERTIME: Duration = Duration::from_secs(10);

pub(crate) trait Clock: Sync {
    /// The time since the start of the run.
    fn now(&self) -> Duration;
    fn sleep(&self, time: Duration);
}

impl Clock for Instant {
    fn now(&self) -> Duration {
        self.elapsed()
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }
}

pub(crate) struct Schedule {
    per_second: Option<f64>,
    requests: u64,
    /// Nothing is due from then on.
    end: Mutex<Duration>,
    next: AtomicU64,
    failed: AtomicBool,
    latency_micros: Mutex<Histogram<u64>>,
    unsent: AtomicU64,
}

impl Schedule {
    /// Without `per_second`, flat out. It ends at the first limit that is reached.
    pub fn new(per_second: Option<f64>, requests: Option<u64>, end: Option<Duration>) -> Self {
        Self {
            per_second,
            requests: requests.unwrap_or(u64::MAX),
            end: Mutex::new(end.unwrap_or(Duration::MAX)),
            next: 0.into(),
            failed: false.into(),
            latency_micros: Mutex::new(Histogram::new(3).expect("three digits are allowed")),
            unsent: 0.into(),
        }
    }

    pub fn end_at(&self, time: Duration) {
        *self.end.lock() = time;
    }

    /// The number of the request that was taken up last.
    pub fn latest(&self) -> u64 {
        self.next.load(Relaxed).saturating_sub(1)
    }

    /// Runs a thread for each client, which is called with the numbers of the requests to make.
    /// The first error ends them all.
    pub fn drive<C: FnMut(u64) -> Result<()> + Send>(
        &self,
        clock: &impl Clock,
        clients: impl IntoIterator<Item = C>,
        interrupted: &AtomicBool,
    ) -> Result<Latency> {
        std::thread::scope(|scope| {
            let fail = |_: &anyhow::Error| self.failed.store(true, Relaxed);
            let start = |client| {
                let serve = move || self.serve(clock, client, interrupted).inspect_err(fail);
                let thread = std::thread::Builder::new().spawn_scoped(scope, serve);
                thread.context("cannot start a client's thread").inspect_err(fail)
            };
            let threads = clients.into_iter().map(start).collect::<Result<Vec<_>>>()?;
            threads.into_iter().try_for_each(join)
        })?;
        anyhow::ensure!(!interrupted.load(Relaxed), "interrupted");
        Ok(Latency::new(&self.latency_micros.lock(), self.unsent.load(Relaxed)))
    }

    fn serve(
        &self,
        clock: &impl Clock,
        mut client: impl FnMut(u64) -> Result<()>,
        interrupted: &AtomicBool,
    ) -> Result<()> {
        loop {
            let request = self.next.fetch_add(1, Relaxed);
            let due = self.per_second.map_or(clock.now(), |rate| {
                Duration::try_from_secs_f64(request as f64 / rate).unwrap_or(Duration::MAX)
            });
            let is_overtime = loop {
                let (now, end) = (clock.now(), *self.end.lock());
                let is_stopped = self.failed.load(Relaxed) || interrupted.load(Relaxed);
                if request >= self.requests || due >= end || is_stopped {
                    return Ok(());
                } else if now >= due {
                    break now > end.saturating_add(OVERTIME);
                }
                clock.sleep((due - now).min(NAP));
            };
            // A request that is given up still counts, with what it has waited so far.
            if is_overtime {
                self.unsent.fetch_add(1, Relaxed);
            } else {
                client(request)?;
            }
            let micros = (clock.now() - due).as_micros() as u64;
            self.latency_micros.lock().record(micros).map_err(|error| anyhow!("{error:?}"))?;
        }
    }
}

pub(crate) fn join<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Clock for Mutex<Duration> {
        fn now(&self) -> Duration {
            *self.lock()
        }

        fn sleep(&self, time: Duration) {
            *self.lock() += time;
        }
    }

    /// Ten seconds of one client, on a clock that only its requests and its sleep move.
    fn simulate(per_second: Option<f64>, millis_of: impl Fn(u64) -> u64 + Sync) -> Latency {
        let clock = Mutex::new(Duration::ZERO);
        let client = |request| {
            clock.sleep(Duration::from_millis(millis_of(request)));
            Ok(())
        };
        let schedule = Schedule::new(per_second, None, Some(Duration::from_secs(10)));
        schedule.drive(&clock, [client], &false.into()).unwrap()
    }

    #[test]
    fn a_stall_shows_in_every_request_that_it_held_up() {
        let one_stall = |request| if request == 300 { 2_000 } else { 1 };
        let open = simulate(Some(100.0), one_stall);
        assert_eq!((open.count, open.unsent), (1_000, 0));
        // A fifth of the requests fell due during the stall.
        assert!(open.p50_ms < 1.1 && open.p90_ms > 1_000.0 && open.p99_ms > 1_900.0, "{open:?}");
        assert!(simulate(None, one_stall).p99_ms < 1.1, "flat out, only one request sees it");
    }

    #[test]
    fn a_backlog_that_never_clears_is_given_up_and_counted() {
        let latency = simulate(Some(100.0), |_| 100);
        assert_eq!((latency.count, latency.unsent), (1_000, 799));
        assert!(latency.p50_ms > 10_000.0, "{latency:?}");
    }

    #[test]
    fn one_error_ends_every_client() {
        let client = |request| if request == 5 { Err(anyhow!("refused")) } else { Ok(()) };
        let endless = Schedule::new(None, None, None);
        let error = endless.drive(&Instant::now(), [client; 3], &false.into()).unwrap_err();
        assert_eq!(error.to_string(), "refused");
    }
}
