//! Shares of the memory budget, and reservations that give themselves back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A number of bytes that many holders draw on.
#[derive(Debug, Clone)]
pub struct Pool {
    limit: usize,
    used: Arc<AtomicUsize>,
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: Arc::default() }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// A reservation of nothing yet.
    pub fn reservation(&self) -> Reservation {
        Reservation { pool: self.clone(), bytes: 0 }
    }
}

#[derive(Debug)]
pub struct Reservation {
    pool: Pool,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn limit(&self) -> usize {
        self.pool.limit
    }

    /// Holds `bytes` from now on, unless others leave no room. A sole holder may pass the limit,
    /// so that one large request is slow rather than impossible.
    #[must_use]
    pub fn resize(&mut self, bytes: usize) -> bool {
        let resized = self.pool.used.fetch_update(Relaxed, Relaxed, |used| {
            let others = used - self.bytes;
            let total = others.checked_add(bytes)?;
            (bytes <= self.bytes || others == 0 || total <= self.pool.limit).then_some(total)
        });
        if resized.is_ok() {
            self.bytes = bytes;
        }
        resized.is_ok()
    }

    /// Records memory that is already in use, whatever the limit.
    pub fn force(&mut self, bytes: usize) {
        self.pool.used.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
        self.bytes = bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.force(0);
    }
}

#[cfg(test)]
mod tests {
    use super::Pool;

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
}
