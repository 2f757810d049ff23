//! Wakes every thread that waits for something to change.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub struct Bell {
    rings: Mutex<u64>,
    waiters: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        *self.rings.lock() += 1;
        self.waiters.notify_all();
    }

    /// Returns at once if it has rung since the wait that last set `heard`.
    pub fn wait(&self, heard: &mut u64, longest: Duration) {
        let mut rings = self.rings.lock();
        self.waiters.wait_while_for(&mut rings, |rings| rings == heard, longest);
        *heard = *rings;
    }
}
