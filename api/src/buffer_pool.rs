//! A few buffers kept between large bodies. Faulting in fresh pages for each body would cost about
//! 70 ns per event, a large part of all that ingest does.

use parking_lot::Mutex;

/// The allocator reuses smaller buffers well by itself.
const MIN_KEPT_BYTES: usize = 128 << 10;
/// The pool is outside the memory budget, so it stays small: one of Vector's 10 MB bodies.
const MAX_KEPT_BYTES: usize = 12 << 20;

pub(crate) struct BufferPool {
    limit_bytes: usize,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    buffers: Vec<Vec<u8>>,
    was_used: bool,
}

impl BufferPool {
    pub fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes: limit_bytes.min(MAX_KEPT_BYTES), kept: Mutex::default() }
    }

    /// An empty buffer with room for `bytes`, and for no more than about twice that.
    pub fn take(&self, bytes: usize) -> Vec<u8> {
        if bytes < MIN_KEPT_BYTES {
            return Vec::with_capacity(bytes);
        }
        // Bodies of one sender differ by a line or so, and should fit each other's buffers.
        let rounded = bytes.next_multiple_of(MIN_KEPT_BYTES);
        let mut kept = self.kept.lock();
        let fits = |buffer: &Vec<u8>| (bytes..=2 * rounded).contains(&buffer.capacity());
        // The latest is the likeliest to be in the CPU's cache.
        let found = kept.buffers.iter().rposition(fits).map(|index| kept.buffers.remove(index));
        drop(kept);
        found.unwrap_or_else(|| Vec::with_capacity(rounded))
    }

    pub fn give_back(&self, mut buffer: Vec<u8>) {
        if !(MIN_KEPT_BYTES..=self.limit_bytes).contains(&buffer.capacity()) {
            return;
        }
        buffer.clear();
        let mut kept = self.kept.lock();
        kept.was_used = true;
        kept.buffers.push(buffer);
        while kept.buffers.iter().map(Vec::capacity).sum::<usize>() > self.limit_bytes {
            kept.buffers.remove(0);
        }
    }

    /// Frees the buffers if none has come back since the previous call.
    pub fn release_if_idle(&self) {
        let mut kept = self.kept.lock();
        if !std::mem::take(&mut kept.was_used) {
            kept.buffers.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_reused_within_a_bound_and_freed_when_idle() {
        let pool = BufferPool::new(usize::MAX);
        let first = pool.take((2 << 20) + 100);
        let address = first.as_ptr();
        pool.give_back(first);
        assert!(pool.take(200 << 10).capacity() < 1 << 20);
        let second = pool.take((2 << 20) + 300);
        assert_eq!(second.as_ptr(), address);

        (0..20).for_each(|_| pool.give_back(Vec::with_capacity(2 << 20)));
        pool.release_if_idle();
        assert_eq!(pool.kept.lock().buffers.len(), 6);
        pool.release_if_idle();
        assert!(pool.kept.lock().buffers.is_empty());
    }
}
