//! Shares of the memory budget, and reservations that give themselves back.
//!
//! Holders that each keep a part while they wait for more would wait for ever. There are two ways round
//! that: [`resize_towards`](Reservation::resize_towards) for holders that go at a client's pace, and
//! [`wait_for`](Reservation::wait_for) for those that need only the node's own work to finish.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// A number of bytes that many holders draw on.
#[derive(Debug, Clone)]
pub struct Pool {
    limit: usize,
    shared: Arc<Shared>,
    /// One that its bytes count in too, and whose free room it may use.
    lender: Option<Arc<Pool>>,
}

#[derive(Debug, Default)]
struct Shared {
    used: AtomicUsize,
    /// Threads that wait on `freed`. Without any, a release takes no lock.
    waiting: AtomicUsize,
    /// Whether a holder has leave to pass the limit.
    is_overdrawn: Mutex<bool>,
    freed: Condvar,
    /// Those that hold nothing yet queue here, so that a release wakes only the first of them.
    newcomers: Mutex<()>,
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self { limit, shared: Arc::default(), lender: None }
    }

    /// A pool that always has `limit`, and more while its other borrowers leave more of this one. When they
    /// come back it is over its limit, so it suits holders that look at that and then make room.
    #[must_use]
    pub fn borrower(&self, limit: usize) -> Self {
        Self { lender: Some(Arc::new(self.clone())), ..Self::new(limit) }
    }

    pub fn limit(&self) -> usize {
        let left = |lender: &Arc<Self>| {
            lender.limit.saturating_sub(lender.used().saturating_sub(self.used()))
        };
        self.lender.as_ref().map_or(0, left).max(self.limit)
    }

    /// Without what it borrows.
    pub fn own_limit(&self) -> usize {
        self.limit
    }

    fn tell_lender(&self, from_bytes: usize, to_bytes: usize) {
        if let Some(lender) = &self.lender {
            lender.shared.used.fetch_add(to_bytes.wrapping_sub(from_bytes), SeqCst);
        }
    }

    pub fn used(&self) -> usize {
        self.shared.used.load(SeqCst)
    }

    /// A reservation of nothing yet.
    pub fn reservation(&self) -> Reservation {
        Reservation { pool: self.clone(), bytes: 0, may_overdraw: false, linked: None }
    }

    /// Waits until the pool is within its limit, and says whether it came to that in time.
    pub fn wait_for_room(&self, timeout: Duration) -> bool {
        let Shared { waiting, is_overdrawn, freed, .. } = &*self.shared;
        let mut lock = is_overdrawn.lock();
        waiting.fetch_add(1, SeqCst);
        let waited = freed.wait_while_for(&mut lock, |_| self.used() > self.limit(), timeout);
        waiting.fetch_sub(1, SeqCst);
        !waited.timed_out()
    }
}

#[derive(Debug)]
pub struct Reservation {
    pool: Pool,
    bytes: usize,
    may_overdraw: bool,
    linked: Option<Box<Self>>,
}

impl Reservation {
    /// Has `other`, of another pool, given back when this is.
    pub fn link(&mut self, other: Self) {
        self.linked = Some(Box::new(other));
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn limit(&self) -> usize {
        self.pool.limit()
    }

    /// Holds `bytes` from now on, unless others leave no room. A sole holder may pass the limit,
    /// so that one large request is slow rather than impossible.
    #[must_use]
    pub fn resize(&mut self, bytes: usize) -> bool {
        self.resize_beside(bytes, self.limit().saturating_sub(bytes))
    }

    /// As [`resize`](Self::resize), for a holder that may come to need `most_bytes`. It grows only while
    /// all of that would fit, so whoever grew last can always finish: the banker's algorithm.
    ///
    /// One that needs nearly all of the pool, or more, goes on beside others who hold up to a quarter.
    #[must_use]
    pub fn resize_towards(&mut self, bytes: usize, most_bytes: usize) -> bool {
        let left = self.limit().saturating_sub(most_bytes.max(bytes));
        self.resize_beside(bytes, left.max(self.limit() / 4))
    }

    /// Holds `bytes` from now on, once that fits or it is this holder's turn to pass the limit. One
    /// holder at a time has that turn, and never waits again.
    pub fn wait_for(&mut self, bytes: usize) {
        if self.may_overdraw || bytes <= self.bytes {
            return self.force(bytes);
        }
        let room = self.limit().checked_sub(bytes);
        if room.is_some_and(|room| self.resize_beside(bytes, room)) {
            return;
        }
        let shared = self.pool.shared.clone();
        let _place = (self.bytes == 0).then(|| shared.newcomers.lock());
        let mut is_overdrawn = shared.is_overdrawn.lock();
        shared.waiting.fetch_add(1, SeqCst);
        while !room.is_some_and(|room| self.resize_beside(bytes, room)) {
            if !std::mem::replace(&mut *is_overdrawn, true) {
                self.may_overdraw = true;
                self.force(bytes);
                break;
            }
            shared.freed.wait(&mut is_overdrawn);
        }
        shared.waiting.fetch_sub(1, SeqCst);
    }

    /// Records memory that is already in use, whatever the limit.
    pub fn force(&mut self, bytes: usize) {
        let shared = &*self.pool.shared;
        shared.used.fetch_add(bytes.wrapping_sub(self.bytes), SeqCst);
        self.pool.tell_lender(self.bytes, bytes);
        let has_freed = std::mem::replace(&mut self.bytes, bytes) > bytes;
        if has_freed && (self.may_overdraw || shared.waiting.load(SeqCst) > 0) {
            let mut is_overdrawn = shared.is_overdrawn.lock();
            if self.may_overdraw && (bytes == 0 || self.pool.used() <= self.limit()) {
                (*is_overdrawn, self.may_overdraw) = (false, false);
            }
            shared.freed.notify_all();
        }
    }

    /// Grows only if the other holders have at most `others_bytes` between them.
    fn resize_beside(&mut self, bytes: usize, others_bytes: usize) -> bool {
        if bytes <= self.bytes {
            self.force(bytes);
            return true;
        }
        let grown = self.pool.shared.used.fetch_update(SeqCst, SeqCst, |used| {
            let others = Some(used - self.bytes).filter(|others| *others <= others_bytes);
            others?.checked_add(bytes)
        });
        if grown.is_ok() {
            self.pool.tell_lender(self.bytes, bytes);
            self.bytes = bytes;
        }
        grown.is_ok()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.force(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sole_holder_may_pass_the_limit() {
        let pool = Pool::new(10);
        let (mut first, mut second) = (pool.reservation(), pool.reservation());
        assert!(first.resize(15));
        assert!(!second.resize(1));
        assert!(first.resize(6) && second.resize(4));
        assert!(!first.resize(7));
        drop(first);
        assert_eq!(pool.used(), 4);
    }

    #[test]
    fn a_borrower_has_its_own_limit_or_what_the_others_leave() {
        let lender = Pool::new(100);
        let [busy, quiet] = [(); 2].map(|()| lender.borrower(10));
        let (mut much, mut little) = (busy.reservation(), quiet.reservation());
        assert!(much.resize(95));
        assert_eq!((busy.limit(), quiet.limit()), (100, 10));
        little.force(8);
        assert!(busy.used() > busy.limit() && quiet.used() < quiet.limit());
        drop(much);
        assert_eq!((lender.used(), busy.limit(), quiet.limit()), (8, 92, 100));
    }

    #[test]
    fn of_holders_that_name_their_most_one_can_always_go_on() {
        for seed in 0..200 {
            let (mut random, pool) = (fastrand::Rng::with_seed(seed), Pool::new(100));
            let mut holders =
                Vec::from_iter((0..12).map(|_| (pool.reservation(), random.usize(1..150))));
            while !holders.is_empty() {
                random.shuffle(&mut holders);
                let has_grown = holders.iter_mut().any(|(held, most)| {
                    held.resize_towards((held.bytes() + random.usize(1..20)).min(*most), *most)
                });
                let largest = holders.iter().map(|(held, _)| held.bytes()).max().unwrap();
                assert!(has_grown && pool.used() <= 100.max(largest + 25), "seed {seed}");
                holders.retain(|(held, most)| held.bytes() < *most);
            }
        }
    }

    #[test]
    fn holders_that_wait_all_finish_and_one_at_a_time_passes_the_limit() {
        let pool = &Pool::new(100);
        std::thread::scope(|scope| {
            for mut random in (0..16).map(fastrand::Rng::with_seed) {
                scope.spawn(move || {
                    for mut held in (0..200).map(|_| pool.reservation()) {
                        for _ in 0..3 {
                            held.wait_for(random.usize(..=120));
                            assert!(pool.used() <= 220);
                        }
                    }
                });
            }
        });
        assert!(pool.used() == 0 && !*pool.shared.is_overdrawn.lock());
    }
}
