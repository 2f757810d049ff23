//! Background threads: starting them, waking them, and stopping them together.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use cougar_aggregator::spare;
use parking_lot::{Condvar, Mutex};

use crate::{Error, ErrorKind};

/// A group of threads that run until they are told to stop, or one meets a fatal error.
#[derive(Default)]
pub struct Tasks {
    threads: Mutex<Vec<JoinHandle<()>>>,
    is_stopping: AtomicBool,
    failure: OnceLock<Error>,
}

impl Tasks {
    /// With as much stack as the HTTP threads have, for nested SQL.
    pub fn builder(name: &str) -> thread::Builder {
        thread::Builder::new().name(name.into()).stack_size(8 << 20)
    }

    /// A panic in `work` is a fatal error.
    pub fn spawn(
        self: &Arc<Self>,
        name: &'static str,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<(), Error> {
        let tasks = self.clone();
        let thread = Self::builder(name).spawn(move || {
            if catch_unwind(AssertUnwindSafe(work)).is_err() {
                let crash = format!("the {name} thread has crashed; restart the node");
                tasks.note(ErrorKind::Fatal.because(crash));
            }
        });
        let mut threads = self.threads.lock();
        threads.retain(|thread| !thread.is_finished());
        threads.push(thread.map_err(no_thread)?);
        Ok(())
    }

    /// As [`spawn`](Self::spawn), for a method of a shared `owner`.
    pub fn spawn_on<T: Send + Sync + 'static>(
        self: &Arc<Self>,
        name: &'static str,
        owner: &Arc<T>,
        work: fn(&T),
    ) -> Result<(), Error> {
        let owner = owner.clone();
        self.spawn(name, move || work(&owner))
    }

    /// Stops the group for good if `error` is fatal, and hands the error back.
    pub fn note(&self, error: Error) -> Error {
        if error.kind == ErrorKind::Fatal {
            self.failure.get_or_init(|| error.clone());
        }
        error
    }

    /// Fails with the first fatal error, if there has been one.
    pub fn check(&self) -> Result<(), Error> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub fn is_running(&self) -> bool {
        !self.is_stopping.load(Relaxed) && self.failure.get().is_none()
    }

    /// Asks the threads to end. Those that are waiting must also be notified.
    pub fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    pub fn have_ended(&self) -> bool {
        self.threads.lock().iter().all(JoinHandle::is_finished)
    }

    pub fn join(&self) {
        // A panic has already been noted as the failure.
        self.threads.lock().drain(..).for_each(|thread| drop(thread.join()));
    }
}

pub fn no_thread(cause: std::io::Error) -> Error {
    ErrorKind::Unavailable.because(format!("cannot start a thread: {cause}"))
}

/// Wakes every thread that waits for something to change.
#[derive(Default)]
pub struct Notify {
    count: Mutex<u64>,
    waiters: Condvar,
}

impl Notify {
    pub fn notify(&self) {
        *self.count.lock() += 1;
        self.waiters.notify_all();
    }

    /// Returns at once if there has been a notification since the wait that last set `seen`.
    pub fn wait(&self, seen: &mut u64, timeout: Duration) {
        spare::release();
        let mut count = self.count.lock();
        self.waiters.wait_while_for(&mut count, |count| count == seen, timeout);
        *seen = *count;
    }
}
