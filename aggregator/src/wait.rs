//! Waiting on a channel without spinning.

use crossbeam::channel::{Receiver, RecvError, Select};

/// As `recv`, but blocks at once. `recv` first yields the core several times, which on a busy node
/// costs a context switch each, and a batch takes far longer than that to arrive.
pub fn receive<T>(channel: &Receiver<T>) -> Result<T, RecvError> {
    crate::spare::release();
    let mut select = Select::new();
    select.recv(channel);
    select.select().recv(channel)
}
