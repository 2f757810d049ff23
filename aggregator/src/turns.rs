//! Lets only so many threads do one kind of work at once, in the order that they asked.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Nothing wakes a waiter whose work is no longer wanted, so each looks this often.
const LOOK_EVERY: Duration = Duration::from_millis(25);

pub struct Turns {
    at_once: usize,
    /// Those whose turn it is, and then those who wait.
    queue: Mutex<VecDeque<u64>>,
    moved: Condvar,
}

pub struct Turn<'a> {
    turns: &'a Turns,
    ticket: u64,
}

impl Turns {
    pub fn new(at_once: usize) -> Self {
        Self { at_once, queue: Mutex::default(), moved: Condvar::new() }
    }

    /// Waits for a turn. `None` once it is not wanted.
    pub fn take(&self, is_wanted: impl Fn() -> bool) -> Option<Turn<'_>> {
        let mut queue = self.queue.lock();
        let turn = Turn { turns: self, ticket: queue.back().map_or(0, |last| last + 1) };
        queue.push_back(turn.ticket);
        while is_wanted() && !queue.iter().take(self.at_once).any(|it| *it == turn.ticket) {
            self.moved.wait_for(&mut queue, LOOK_EVERY);
        }
        drop(queue);
        is_wanted().then_some(turn)
    }

    #[cfg(test)]
    pub(crate) fn queued(&self) -> usize {
        self.queue.lock().len()
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.turns.queue.lock().retain(|ticket| *ticket != self.ticket);
        self.turns.moved.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scan::Cancellation;

    #[test]
    fn turns_come_in_order_and_a_cancellation_ends_the_wait() {
        let (turns, [kept, abandoned]) = (Turns::new(2), <[Cancellation; 2]>::default());
        let (order, _long, short) = (Mutex::new(vec![]), turns.take(|| true), turns.take(|| true));
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for (number, work) in [&kept, &abandoned, &kept].into_iter().enumerate() {
                let (turns, order) = (&turns, &order);
                threads.push(scope.spawn(move || {
                    turns.take(|| work.check().is_ok()).map(|_turn| order.lock().push(number))
                }));
                while turns.queued() < 3 + number {
                    std::thread::yield_now();
                }
            }
            abandoned.cancel();
            assert_eq!(threads.remove(1).join().unwrap(), None);
            assert!(order.lock().is_empty());
            drop(short);
        });
        assert_eq!(*order.lock(), [0, 2]);
    }
}
