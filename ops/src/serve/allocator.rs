//! Has mimalloc keep less free memory than it would, where the budget has no room for it.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// mimalloc keeps freed memory for four seconds, to use it again. That is more than a smaller budget has room
/// for: the soak at 128 MiB peaks a quarter higher with it.
const ROOMY_MEMORY_BYTES: u64 = 512 << 20;
const SHORT_PURGE_DELAY_MILLIS: std::ffi::c_long = 10;
/// What a busy thread releases it must soon fault in again, so it does so no more often than this.
const RELEASE_EVERY: Duration = Duration::from_millis(250);

thread_local! {
    static RELEASED: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn fit_to(memory_bytes: u64) {
    if memory_bytes < ROOMY_MEMORY_BYTES {
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, SHORT_PURGE_DELAY_MILLIS);
        cougar_aggregator::spare::release_with(release);
    }
}

fn release() {
    if RELEASED.get().is_none_or(|last| last.elapsed() >= RELEASE_EVERY) {
        mimalloc::collect(true);
        RELEASED.set(Some(Instant::now()));
    }
}

#[cfg(test)]
mod tests {
    use cougar_engine::Notify;

    use super::*;

    #[test]
    fn with_a_small_budget_a_thread_that_waits_releases_but_not_each_time() {
        fit_to(128 << 20);
        let wait = || {
            Notify::default().wait(&mut 0, Duration::from_millis(1));
            RELEASED.get().expect("it has released")
        };
        let first = wait();
        let second = std::iter::repeat_with(wait).take(10_000).find(|at| *at != first).unwrap();
        assert!(second - first >= RELEASE_EVERY);
    }
}
