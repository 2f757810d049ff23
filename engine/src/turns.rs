//! Lets only so many of a process's partitions do one kind of job at once, in the order that they asked.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::Tasks;

/// A partition's stop does not wake those who wait, so they look this often.
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub(crate) struct Turns {
    at_once: usize,
    /// Those whose turn it is, and then those who wait.
    queue: Mutex<VecDeque<u64>>,
    moved: Condvar,
}

pub(crate) struct Turn<'a> {
    turns: &'a Turns,
    ticket: u64,
}

impl Turns {
    pub fn new(at_once: usize) -> Self {
        Self { at_once, queue: Mutex::default(), moved: Condvar::new() }
    }

    /// Waits for a turn. `None` once `tasks` are stopping.
    pub fn take(&self, tasks: &Tasks) -> Option<Turn<'_>> {
        let mut queue = self.queue.lock();
        let turn = Turn { turns: self, ticket: queue.back().map_or(0, |last| last + 1) };
        queue.push_back(turn.ticket);
        while tasks.is_running() && !queue.iter().take(self.at_once).any(|it| *it == turn.ticket) {
            self.moved.wait_for(&mut queue, LOOK_EVERY);
        }
        drop(queue);
        tasks.is_running().then_some(turn)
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

    #[test]
    fn turns_come_in_order_and_a_stop_ends_the_wait() {
        let (turns, running, stopping) = (Turns::new(2), Tasks::default(), Tasks::default());
        let (order, _long, short) =
            (Mutex::new(vec![]), turns.take(&running), turns.take(&running));
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for (number, tasks) in [&running, &stopping, &running].into_iter().enumerate() {
                let (turns, order) = (&turns, &order);
                threads.push(
                    scope.spawn(move || turns.take(tasks).map(|_turn| order.lock().push(number))),
                );
                while turns.queue.lock().len() < 3 + number {
                    std::thread::yield_now();
                }
            }
            stopping.stop();
            assert_eq!(threads.remove(1).join().unwrap(), None);
            assert!(order.lock().is_empty());
            drop(short);
        });
        assert_eq!(*order.lock(), [0, 2]);
    }
}
