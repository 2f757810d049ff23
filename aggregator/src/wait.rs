//! Waiting on a channel without spinning.

use crossbeam::channel::{Receiver, RecvError, Select};

/// As `recv`, which first yields the core several times. A batch takes far longer than that to
/// come, and on a busy node each yield is a switch of threads.
pub fn receive<T>(channel: &Receiver<T>) -> Result<T, RecvError> {
    let mut select = Select::new();
    select.recv(channel);
    select.select().recv(channel)
}
